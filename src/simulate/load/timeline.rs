//! Writes the steps of all jobs as one observed log. Only the unfinished jobs are held meanwhile, and nothing is scheduled.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    sync::Arc,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Load,
    cluster::Cluster,
    steps::{self, Step, StepKind},
};
use crate::{
    engine::{Engine, ObservedEvents, Origin},
    model::{
        Admission, Entry, Event, EvictionReason, FlavorResource, GapCause, LocalName, LogMode, Millis, PodSet,
        PodSetAssignment, PodSetName, Preempted, ReleaseCause, Submission, Time, WorkloadKey,
    },
    review::LOADER,
    simulate::{
        job_names::{self, JOB_ID_LABEL, PARTITION_LABEL, QOS_LABEL, USER_LABEL},
        script::nth_uid,
        trace::{RecordedJob, RecordedState, to_valid_name},
    },
    state::State,
    store,
};

/// The most events in one entry, so that a large job array makes no large entry.
const MAX_ENTRY_EVENTS: usize = 1000;
const NOT_MODELLED: &str = "the nodes, reservations and limits that can keep a job waiting beside idle capacity";
const NOT_ELIGIBLE: &str = "the records say that it is not yet eligible to start";

/// A job that has been submitted, and has steps left.
struct LiveJob<'a> {
    key: WorkloadKey,
    attempt: u32,
    steps: VecDeque<Step<'a>>,
}

/// Gives every entry of a load's log to `write`, in order.
pub fn write(load: &Load, write: &mut dyn FnMut(Entry) -> store::Result<()>) -> store::Result<()> {
    let mut log = LogWriter::start(load, write)?;
    let mut names_in_use = FxHashSet::default();
    let mut live = FxHashMap::<usize, LiveJob<'_>>::default();
    let mut due = BinaryHeap::<Reverse<(Time, StepKind, usize)>>::new();
    let mut jobs = load.jobs.iter().map(|runs| &load.runs[runs.clone()]).enumerate().peekable();
    loop {
        let is_next = |(index, runs): &(usize, &[RecordedJob])| {
            due.peek().is_none_or(|Reverse(first)| (runs[0].submit, StepKind::Submit, *index) < *first)
        };
        let (index, mut job) = if let Some((index, runs)) = jobs.next_if(is_next) {
            let key = unused_name(&runs[0], index, &mut names_in_use);
            (index, LiveJob { key, attempt: 0, steps: steps::of_job(runs, load.end) })
        } else if let Some(next) = due.pop().and_then(|Reverse((_, _, index))| live.remove_entry(&index)) {
            next
        } else {
            return log.finish(load.end);
        };
        while let Some(step) = job.steps.pop_front() {
            if step.kind == StepKind::Finish {
                names_in_use.remove(&job.key);
            }
            log.add(step, event(step, &mut job, index, &load.cluster))?;
            // A job must never be seen in line before it is eligible.
            if job.steps.front().is_none_or(|next| next.kind != StepKind::Withhold) {
                break;
            }
        }
        if let Some(next) = job.steps.front() {
            due.push(Reverse((next.time, next.kind, index)));
            live.insert(index, job);
        }
    }
}

/// A job's name or id in its account's namespace, with a number if an unfinished job has that name.
fn unused_name(run: &RecordedJob, index: usize, in_use: &mut FxHashSet<WorkloadKey>) -> WorkloadKey {
    let name = run.name.clone().or_else(|| to_valid_name(run.id.as_deref()?)).unwrap_or("job".into());
    let namespace = job_names::distinct(run.queue.as_str());
    let mut key = WorkloadKey::new(&namespace, &LocalName::trusted(&name));
    let mut number = index;
    while !in_use.insert(key.clone()) {
        number += 1;
        key = WorkloadKey::new(&namespace, &LocalName::trusted(format!("{name}.{number}")));
    }
    key
}

fn event(Step { kind, run, .. }: Step<'_>, job: &mut LiveJob<'_>, index: usize, cluster: &Cluster) -> Event {
    let (workload, attempt, cluster_queue) = (job.key.clone(), job.attempt, run.queue.clone());
    match kind {
        StepKind::Submit => {
            let submission = submission(run, workload, index, cluster);
            Event::WorkloadSubmitted { priority: submission.priority.unwrap_or(0), submission: Arc::new(submission) }
        }
        StepKind::Withhold => Event::WorkloadWithheld { workload, reason: Some(NOT_ELIGIBLE.into()) },
        StepKind::BecomeEligible => Event::WorkloadWithheld { workload, reason: None },
        StepKind::Start | StepKind::StartAndEnd => {
            job.attempt += 1;
            Event::WorkloadAdmitted {
                workload,
                attempt: job.attempt,
                admission: admission(run, cluster),
                evidence: None,
            }
        }
        StepKind::Resize => {
            let admission = admission(run, cluster);
            let counts = admission.pod_sets.iter().map(|pod_set| (pod_set.name.clone(), pod_set.count)).collect();
            Event::WorkloadResized { workload, counts, admission: Some(admission) }
        }
        StepKind::Stop if run.state == RecordedState::Preempted => {
            Event::WorkloadPreempted(Box::new(Preempted::by_unknown(workload, attempt, cluster_queue)))
        }
        StepKind::Stop => {
            let reason =
                if run.state == RecordedState::NodeFailed { EvictionReason::Other } else { EvictionReason::Requeued };
            Event::WorkloadEvicted { workload, attempt, cluster_queue, reason, stop_by: None }
        }
        StepKind::Release => Event::WorkloadReleased { workload, attempt, cluster_queue, cause: ReleaseCause::Owner },
        StepKind::Finish => Event::WorkloadFinished {
            workload,
            outcome: steps::outcome(run.state),
            cluster_queue: run.start.map(|_| cluster_queue),
        },
    }
}

fn submission(run: &RecordedJob, key: WorkloadKey, index: usize, cluster: &Cluster) -> Submission {
    let labels = job_names::labels([
        (JOB_ID_LABEL, run.id.as_deref().filter(|id| *id != key.name())),
        (USER_LABEL, run.user.as_deref()),
        (PARTITION_LABEL, run.partition.as_deref()),
        (QOS_LABEL, run.qos.as_deref()),
    ]);
    let class = cluster.priority_class(run);
    let queue = LocalName::trusted(job_names::local_queue(&run.queue, run.user.as_deref()).name());
    let pod_set = PodSet { placement: cluster.placement(run), ..PodSet::simple(1, run.requests.clone()) };
    Submission {
        labels,
        owner: run.user.as_deref().and_then(|user| user.parse().ok()),
        priority: class.as_ref().map(|(_, value)| *value).or(run.priority),
        priority_class_name: class.map(|(name, _)| name),
        max_run_time: run.max_run_time,
        grace_period: Some(Millis::ZERO),
        ..Submission::plain(key, nth_uid(index), queue, [pod_set].into())
    }
}

fn admission(run: &RecordedJob, cluster: &Cluster) -> Arc<Admission> {
    let flavor = cluster.flavor(run);
    let usage = (run.requests.iter())
        .map(|(resource, amount)| (FlavorResource { flavor: flavor.clone(), resource: resource.clone() }, *amount));
    let pod_set = PodSetAssignment { name: PodSetName::trusted("main"), count: 1, usage: usage.collect() };
    Arc::new(Admission { cluster_queue: run.queue.clone(), pod_sets: vec![pod_set] })
}

/// Groups events into entries, and has an engine add the usage samples between them.
struct LogWriter<'a> {
    engine: Engine,
    /// The scheduler whose records these are.
    origin: Origin,
    /// The events of the next entry, with the time and the kind of the last.
    batch: Vec<Event>,
    last: (Time, StepKind),
    /// The end of the period for which the log lacks jobs, until that is logged.
    incomplete_until: Option<Time>,
    /// The periods that no file covers and that are yet to be logged.
    uncovered: VecDeque<(Time, Time)>,
    write: &'a mut dyn FnMut(Entry) -> store::Result<()>,
}

impl<'a> LogWriter<'a> {
    fn start(load: &Load, write: &'a mut dyn FnMut(Entry) -> store::Result<()>) -> store::Result<Self> {
        let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
        let first = Origin { message: load.source.scheduler.clone(), ..Origin::new(LOADER) };
        if let Some(entry) = engine.decide(load.start, &first, Vec::new()).entry {
            write(Entry { source_time: load.source.from, ..entry })?;
        }
        let mut log = Self {
            engine,
            origin: Origin::new(load.source.scheduler.as_deref().unwrap_or("scheduler")),
            batch: Vec::new(),
            last: (load.start, StepKind::Submit),
            incomplete_until: load.incomplete_until,
            uncovered: load.warnings.uncovered.clone().into(),
            write,
        };
        log.log(load.start, Origin::new(LOADER), load.cluster.objects.iter().cloned().map(Event::applied).collect())?;
        log.log(load.start, Origin::new(LOADER), vec![Event::FeatureNotModelled { feature: NOT_MODELLED.into() }])?;
        Ok(log)
    }

    /// Ends and arrivals of one instant share an entry, so that a what-if sees them all before it schedules. Each start
    /// and each stop has its own, so that the state before it is the one in which it was decided.
    fn add(&mut self, step: Step<'_>, event: Event) -> store::Result<()> {
        use StepKind::{BecomeEligible, Finish, Release, Submit, Withhold};
        let (last_time, last_kind) = self.last;
        let joins = match (last_kind, step.kind) {
            (Submit | Release, Withhold) => true,
            (Finish, Finish) | (Finish | Submit | Withhold | BecomeEligible, Submit | BecomeEligible) => {
                step.time == last_time && self.batch.len() < MAX_ENTRY_EVENTS
            }
            _ => false,
        };
        if !joins {
            self.flush(step.time)?;
        }
        self.last = (step.time, step.kind);
        if step.kind == StepKind::Stop && step.run.state == RecordedState::NodeFailed {
            let origin = Origin { message: Some("a node failed".into()), ..self.origin.clone() };
            return self.log(step.time, origin, vec![event]);
        }
        self.batch.push(event);
        Ok(())
    }

    /// Logs all that comes before the time `next`.
    fn flush(&mut self, next: Time) -> store::Result<()> {
        if !self.batch.is_empty() {
            let events = std::mem::take(&mut self.batch);
            self.log(self.last.0, self.origin.clone(), events)?;
        }
        if let Some(until) = self.incomplete_until.take_if(|until| *until <= next) {
            let gap = Event::GapRecorded { since: self.engine.state().started(), cause: GapCause::FilledIn };
            self.log(until, Origin::new(LOADER), vec![gap])?;
        }
        while let Some((since, until)) = self.uncovered.pop_front_if(|(_, until)| *until <= next) {
            self.log(until, Origin::new(LOADER), vec![Event::GapRecorded { since, cause: GapCause::Downtime }])?;
        }
        Ok(())
    }

    /// Brings the log up to the time `end`, which is then its present.
    fn finish(mut self, end: Time) -> store::Result<()> {
        self.flush(end)?;
        self.log(end, Origin::fairlog(), Vec::new())?;
        if self.engine.state().time() < end {
            let sample = Event::UsageSampled(self.engine.state().sample(end));
            self.log(end, Origin::fairlog(), vec![sample])?;
        }
        Ok(())
    }

    fn log(&mut self, time: Time, origin: Origin, events: Vec<Event>) -> store::Result<()> {
        let observed = ObservedEvents { at: None, source_time: None, origin, events };
        self.engine.observe(time, observed).into_iter().try_for_each(&mut *self.write)
    }
}
