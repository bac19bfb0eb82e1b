//! One alternative history, played in step with the recorded one.
//!
//! A workload follows its record for as long as it is admitted and evicted as it was there. From then on it has
//! *diverged*: its recorded releases and its finish no longer apply, and it runs until its recorded work is done.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    changes::Plan,
    record::{End, Record},
};
use crate::{
    api::{Divergence, PolicyOutcome},
    engine::{Change, Command, Decided, Engine, Origin, WorkloadTarget},
    model::{
        Configuration, Entry, Event, LocalName, Millis, Object, ObjectKey, Phase, Seq, Spec, Submission, Time,
        WorkloadKey,
    },
    review::{self, Dimension, Ledger, Review, WorkKept},
    simulate::{Result, SimulateError, player::MAX_SAMPLES, summarize},
    state::{PhaseChange, Refold, State, Transition, Workload},
};

const MAX_NOTES: usize = 20;

pub(super) struct Fork<'a> {
    review: &'a Review<'a>,
    plan: &'a Plan,
    record: &'a Record,
    from: Time,
    engine: Engine,
    ledger: Ledger,
    /// The workloads that are live here, by the recorded event that submitted them.
    jobs: HashMap<Seq, Job>,
    /// Those events, by the names that the workloads have in the record and here.
    recorded_names: HashMap<WorkloadKey, Seq>,
    own_names: HashMap<WorkloadKey, Seq>,
    /// When diverged workloads finish or release.
    timers: BTreeSet<(Time, Seq)>,
    divergence: Divergence,
    /// How long each workload waited for its first admission.
    pub first_waits: HashMap<Seq, Millis>,
}

struct Job {
    recorded_name: WorkloadKey,
    own_name: WorkloadKey,
    diverged: bool,
    /// The work that it has kept, before the present run.
    done: Millis,
    is_running: bool,
    evictions: usize,
    timer: Option<Time>,
}

impl Job {
    /// Ends the present run, of which the workload keeps `progress`.
    fn stop(&mut self, progress: Millis) {
        self.is_running = false;
        self.done += progress;
        self.evictions += 1;
    }
}

impl<'a> Fork<'a> {
    pub fn new(review: &'a Review<'a>, start: &State, from: Time, plan: &'a Plan, record: &'a Record) -> Result<Self> {
        let configuration = plan.objects.iter().find_map(|object| match &object.spec {
            Spec::Configuration(configuration) => Some(configuration),
            _ => None,
        });
        let refold = configuration.and_then(|new| {
            let of_local_queues =
                |it: &Configuration| it.admission_fair_sharing.as_ref().map(|sharing| sharing.usage_half_life_time);
            let (old, local) =
                (start.objects().configuration(), of_local_queues(new).filter(|half_life| *half_life > Millis::ZERO));
            Refold::new(
                Some(new.half_life()).filter(|it| *it != old.half_life()),
                local.filter(|it| Some(*it) != of_local_queues(&old)),
            )
        });
        let mut state = match refold {
            Some(refold) => review::refolded(review, start, refold)?.under_current_rules(),
            None => start.under_current_rules(),
        };
        if matches!(record.penalty.keeps, WorkKept::Checkpoints(_)) {
            let mut snapshot = state.snapshot();
            for workload in &mut snapshot.workloads {
                workload.submission = record.penalty.declared_by(workload.submission.clone());
            }
            state = snapshot.into();
        }
        let mut fork = Self {
            review,
            plan,
            record,
            from,
            ledger: Ledger::new(&state, from, vec![Dimension::Queue], record.penalty),
            engine: Engine::new(state),
            jobs: HashMap::new(),
            recorded_names: HashMap::new(),
            own_names: HashMap::new(),
            timers: BTreeSet::new(),
            first_waits: HashMap::new(),
            divergence: Divergence {
                identical: true,
                diverged_workloads: 0,
                first_divergence: None,
                notes: Vec::new(),
            },
        };
        for workload in start.workloads().iter() {
            let job = fork.add_job(workload.submitted_seq, workload.key(), workload.key().clone());
            job.is_running = workload.phase() == Phase::Admitted;
            job.evictions = usize::from(workload.phase() == Phase::Stopping);
        }
        // An object that the record applies at this very instant is replaced there, as if it had been written so.
        let changes: Vec<Object> =
            plan.objects.iter().filter(|object| !plan.applied_at_start.contains(&object.key)).cloned().collect();
        if !changes.is_empty() {
            let decided = fork.engine.decide(from, &Origin::new("what-if"), vec![Command::apply(changes)]);
            if let Some(Err(refusal)) = decided.results.first() {
                return Err(SimulateError::Refused { line: None, time: from, refusal: refusal.clone() });
            }
            fork.divergence.identical = decided.entry.is_none();
            fork.observe(from, &decided, [], start);
        }
        Ok(fork)
    }

    fn add_job(&mut self, submitted_seq: Seq, recorded_name: &WorkloadKey, own_name: WorkloadKey) -> &mut Job {
        self.recorded_names.insert(recorded_name.clone(), submitted_seq);
        self.own_names.insert(own_name.clone(), submitted_seq);
        let (recorded_name, done) = (recorded_name.clone(), Millis::ZERO);
        self.jobs.entry(submitted_seq).or_insert(Job {
            recorded_name,
            own_name,
            diverged: false,
            done,
            is_running: false,
            evictions: 0,
            timer: None,
        })
    }

    /// Fires its own timers that are due before `end`. Meanwhile the record stood at `actual`.
    pub fn run_until(&mut self, end: Time, actual: &State) -> Result<()> {
        while self.engine.state().seq() > Seq(0) {
            let due = self.timers.first().map_or(end, |(time, _)| *time).min(self.engine.next_timer()).max(self.from);
            if due >= end {
                break;
            }
            self.review.cancel.check()?;
            if (due - self.from).0 / self.engine.state().policy().sampling_interval.0 > MAX_SAMPLES {
                return Err(SimulateError::TooLong(end));
            }
            let commands = self.own_commands(due);
            let decided = self.engine.decide(due, &Origin::fairlog(), commands);
            self.divergence.identical &= decided.entry.is_none();
            self.observe(due, &decided, [], actual);
        }
        Ok(())
    }

    /// Plays the inputs of a recorded entry. `actual` is the record's state after it.
    pub fn follow(&mut self, recorded: &Entry, actual: &State) {
        let mut commands = self.own_commands(recorded.time);
        let mut submitted_seqs = recorded
            .numbered()
            .filter(|(_, event)| matches!(event, Event::WorkloadSubmitted { .. }))
            .map(|(seq, _)| seq);
        commands.extend(
            Command::of_entry(recorded)
                .into_iter()
                .filter_map(|command| self.translate(command, (recorded, actual), &mut submitted_seqs)),
        );
        let decided = self.engine.decide(recorded.time, &Origin::of(recorded), commands);
        for refusal in decided.results.iter().filter_map(|result| result.as_ref().err()) {
            self.note(format!("At {}, a recorded input was refused: {refusal}", recorded.time));
        }
        self.divergence.identical &= decided.entry.as_ref().is_some_and(|entry| entry.events == recorded.events);
        let touched: Vec<Seq> = recorded
            .events
            .iter()
            .filter_map(|(_, event)| self.recorded_names.get(event.workload()?).copied())
            .collect();
        self.observe(recorded.time, &decided, touched, actual);
    }

    pub fn note(&mut self, note: String) {
        self.divergence.notes.extend((self.divergence.notes.len() < MAX_NOTES).then_some(note));
    }

    /// The finishes and releases of diverged workloads.
    fn own_commands(&mut self, now: Time) -> Vec<Command> {
        let later = self.timers.split_off(&(now + Millis(1), Seq(0)));
        let due = std::mem::replace(&mut self.timers, later).into_iter().filter_map(|(_, submitted_seq)| {
            let job = self.jobs.get(&submitted_seq)?;
            Some(match self.record.nature(submitted_seq).end {
                End::Completed(outcome) if job.is_running => {
                    Command::Finish { target: job.own_name.clone().into(), outcome }
                }
                _ => Command::Release(job.own_name.clone().into()),
            })
        });
        due.collect()
    }

    /// A recorded command as it applies here, if it does.
    fn translate(
        &mut self,
        command: Command,
        (recorded, actual): (&Entry, &State),
        submitted_seqs: &mut impl Iterator<Item = Seq>,
    ) -> Option<Command> {
        let job = command
            .workload()
            .and_then(|key| self.recorded_names.get(key))
            .and_then(|submitted_seq| Some((*submitted_seq, self.jobs.get(submitted_seq)?)));
        let target = job.map(|(_, job)| WorkloadTarget::from(job.own_name.clone()));
        match command {
            Command::Change(change) => Some(Command::Change(self.amended(change, recorded))),
            Command::Sample { pool, mut demands } => {
                let objects = self.engine.state().objects();
                let levels = objects.levels(objects.pool(&pool)?);
                demands.retain(|name, _| levels.iter().any(|level| level.name == *name));
                Some(Command::Sample { pool, demands })
            }
            Command::Submit(submission) => {
                let submitted_seq = submitted_seqs.next()?;
                // Here, the earlier workload of that name may not have finished yet.
                let renamed = || {
                    WorkloadKey::new(
                        submission.key.namespace(),
                        &LocalName::trusted(format!("{}.event-{submitted_seq}", submission.key.name())),
                    )
                };
                let key = if self.own_names.contains_key(&submission.key) { renamed() } else { submission.key.clone() };
                self.add_job(submitted_seq, &submission.key, key.clone());
                let mut submission = Submission { key, ..(*submission).clone() };
                if self.review.is_observed() {
                    // Kueue has copied the class's value, which the what-if may change, or the record may lack.
                    let class = submission.priority_class_name.as_ref();
                    let value = |state: &State| Some(state.objects().priority_class(class?)?.value);
                    match value(self.engine.state()).and(value(actual)) {
                        recorded if recorded == submission.priority => submission.priority = None,
                        _ => submission.priority_class_name = None,
                    }
                }
                Some(Command::Submit(self.record.penalty.declared_by(Arc::new(submission))))
            }
            Command::Update { priority, active, .. } => Some(Command::Update { target: target?, priority, active }),
            Command::Release(_) => target.filter(|_| job.is_some_and(|(_, job)| !job.diverged)).map(Command::Release),
            // A checkpoint is known to have been taken only in the run that the log has.
            Command::Checkpoint(_) => {
                target.filter(|_| job.is_some_and(|(_, job)| !job.diverged)).map(Command::Checkpoint)
            }
            Command::Finish { outcome, .. } => {
                let (submitted_seq, job) = job.filter(|(submitted_seq, job)| {
                    !job.diverged || self.record.nature(*submitted_seq).end == End::Withdrawn
                })?;
                // Its name is free at once, for a submission of the same entry.
                let own_name = job.own_name.clone();
                self.forget(submitted_seq);
                Some(Command::Finish { target: own_name.into(), outcome })
            }
            other => Some(other),
        }
    }

    /// A recorded change without what is left out. At the very start of the span, the what-if's objects prevail.
    fn amended(&mut self, mut change: Change, recorded: &Entry) -> Change {
        let Plan { objects: changes, without, .. } = self.plan;
        let left_out: BTreeSet<&ObjectKey> = without.iter().filter_map(|seq| recorded.get(*seq)?.1.object()).collect();
        change.apply.retain(|object| !left_out.contains(&object.key));
        change.delete.retain(|key| !left_out.contains(key) && self.engine.state().objects().get(key).is_some());
        for own in changes {
            let (applied, deleted) =
                (change.apply.iter_mut().find(|object| object.key == own.key), change.delete.contains(&own.key));
            if recorded.time == self.from {
                applied.into_iter().for_each(|object| *object = own.clone());
                change.delete.retain(|key| *key != own.key);
            } else if deleted || applied.is_some_and(|object| object != own) {
                self.note(format!(
                    "At {}, a recorded change replaced the what-if's {}; begin after that to keep yours",
                    recorded.time, own.key
                ));
            }
        }
        change
    }

    fn forget(&mut self, submitted_seq: Seq) {
        let Some(job) = self.jobs.remove(&submitted_seq) else { return };
        job.timer.map(|time| self.timers.remove(&(time, submitted_seq)));
        self.own_names.remove(&job.own_name);
        if self.recorded_names.get(&job.recorded_name) == Some(&submitted_seq) {
            self.recorded_names.remove(&job.recorded_name);
        }
    }

    /// Takes in an entry of its own, and compares with the record every workload that either has touched.
    fn observe(&mut self, now: Time, decided: &Decided, touched: impl IntoIterator<Item = Seq>, actual: &State) {
        let mut touched: BTreeSet<Seq> = touched.into_iter().collect();
        if let Some(entry) = &decided.entry {
            self.ledger.observe(entry, &decided.transitions, self.engine.state());
        }
        for Transition { submission, elapsed, change, .. } in &decided.transitions {
            let Some(submitted_seq) = self.own_names.get(&submission.key).copied() else { continue };
            let Some(job) = self.jobs.get_mut(&submitted_seq) else { continue };
            touched.insert(submitted_seq);
            match change {
                PhaseChange::Admitted { attempt, .. } => {
                    job.is_running = true;
                    if *attempt == 1 {
                        self.first_waits.insert(submitted_seq, *elapsed);
                    }
                }
                PhaseChange::Preempted(work) => job.stop(*elapsed - self.record.penalty.lost(submission, *work)),
                PhaseChange::Evicted => job.stop(*elapsed),
                PhaseChange::Submitted | PhaseChange::Released(_) | PhaseChange::Finished(_) => {}
            }
        }
        for submitted_seq in touched {
            self.compare(submitted_seq, now, actual);
        }
    }

    fn compare(&mut self, submitted_seq: Seq, now: Time, actual: &State) {
        let Some(job) = self.jobs.get_mut(&submitted_seq) else { return };
        let Some(own) = self.engine.state().workload(&job.own_name) else { return self.forget(submitted_seq) };
        let standing =
            |workload: &Workload| (workload.phase(), workload.attempt, workload.since, workload.held().cloned());
        if !job.diverged && actual.workload(&job.recorded_name).map(standing) != Some(standing(own)) {
            job.diverged = true;
            self.divergence.diverged_workloads += 1;
            self.divergence.first_divergence.get_or_insert(now);
        }
        let nature = self.record.nature(submitted_seq);
        let timer = match (own.phase(), nature.end) {
            _ if !job.diverged => None,
            (Phase::Admitted, End::Completed(_)) => Some(own.since + (nature.work - job.done)),
            (Phase::Stopping, _) => {
                // Without a grace period, nothing else would ever end the stop.
                let endless = own.submission.grace_period.is_none().then_some(Millis::ZERO);
                self.record
                    .stop(submitted_seq, job.evictions.saturating_sub(1))
                    .or(endless)
                    .map(|delay| own.since + delay)
            }
            _ => None,
        };
        std::mem::replace(&mut job.timer, timer.map(|time| time.max(now)))
            .map(|time| self.timers.remove(&(time, submitted_seq)));
        self.timers.extend(job.timer.map(|time| (time, submitted_seq)));
    }

    pub fn finish(self, to: Time) -> PolicyOutcome {
        PolicyOutcome {
            summary: summarize(&self.plan.name, self.ledger.finish(to, self.engine.state()), self.engine.state()),
            changes: self.plan.changes.clone(),
            divergence: self.divergence,
        }
    }
}
