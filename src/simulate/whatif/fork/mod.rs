//! One alternative history, played in step with the recorded one.
//!
//! A workload follows its record for as long as it is admitted and evicted as it was there. From then on it has
//! *diverged*: its recorded releases and its finish no longer apply, and it runs until its recorded work is done. It
//! shrinks when it has done as much work as it had then.

mod jobs;
mod start;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jobs::ForkJobs;

use super::{
    plan::Plan,
    recorded::{Behaviour, RecordedEnd, RecordedWorkloads, StopTime},
};
use crate::{
    api::{Divergence, PolicyOutcome},
    engine::{Command, Decided, Engine, ObjectChanges, Origin, WorkloadTarget},
    model::{Entry, Event, Millis, Object, ObjectKey, Phase, PodCounts, Seq, Submission, Time},
    review::{Dimension, Ledger, Review},
    simulate::{
        error::{MAX_SAMPLES, Result, SimulateError},
        summary::summarize,
    },
    state::{PhaseChange, State, Transition, Workload},
};

/// The most notes that the answer has for one policy.
const MAX_NOTES: usize = 20;

/// An engine of its own, which is given the log's inputs under one policy.
///
/// Where a method takes `actual`, that is the state of the real log at the same time.
pub(super) struct Fork<'a> {
    review: &'a Review<'a>,
    plan: &'a Plan,
    recorded: &'a RecordedWorkloads,
    from: Time,
    engine: Engine,
    ledger: Ledger,
    jobs: ForkJobs,
    divergence: Divergence,
    /// How long each workload waited for its first admission, by the event that submitted it in the log.
    pub first_waits: HashMap<Seq, Millis>,
}

impl<'a> Fork<'a> {
    /// Forks the state `start` at the time `from`, and applies the plan's objects.
    pub fn new(
        review: &'a Review<'a>,
        start: &State,
        from: Time,
        plan: &'a Plan,
        recorded: &'a RecordedWorkloads,
    ) -> Result<Self> {
        let state = start::starting_state(review, start, plan, recorded)?;
        let mut fork = Self {
            review,
            plan,
            recorded,
            from,
            ledger: Ledger::new(&state, from, vec![Dimension::Queue], recorded.cost),
            engine: Engine::new(state),
            jobs: ForkJobs::default(),
            first_waits: HashMap::new(),
            divergence: Divergence {
                identical: true,
                diverged_workloads: 0,
                first_divergence: None,
                notes: Vec::new(),
            },
        };
        for workload in start.workloads().iter() {
            let job = fork.jobs.add(workload.submitted_seq, workload.key());
            job.is_running = workload.phase() == Phase::Admitted;
            job.evictions = usize::from(workload.phase() == Phase::Stopping);
        }
        // An object that the log applies at this very instant is replaced there, as if it had been written so.
        let objects: Vec<Object> =
            plan.objects.iter().filter(|object| !plan.applied_at_start.contains(&object.key)).cloned().collect();
        if !objects.is_empty() {
            let decided = fork.engine.decide(from, &Origin::new("what-if"), vec![Command::apply(objects)]);
            if let Some(Err(refusal)) = decided.results.first() {
                return Err(SimulateError::Refused { line: None, time: from, refusal: refusal.clone() });
            }
            fork.divergence.identical = decided.entry.is_none();
            fork.observe(from, &decided, BTreeSet::new(), start);
        }
        Ok(fork)
    }

    /// Fires the timers of the fork's engine and of its diverged workloads that are due before `end`.
    pub fn fire_timers_before(&mut self, end: Time, actual: &State) -> Result<()> {
        while self.engine.state().seq() > Seq(0) {
            let due = self.jobs.next_timer().unwrap_or(end).min(self.engine.next_timer()).max(self.from);
            if due >= end {
                break;
            }
            self.review.cancel.check()?;
            if (due - self.from).0 / self.engine.state().policy().sampling_interval.0 > MAX_SAMPLES {
                return Err(SimulateError::TooLong(end));
            }
            let commands = self.due_commands(due);
            let decided = self.engine.decide(due, &Origin::fairlog(), commands);
            self.divergence.identical &= decided.entry.is_none();
            self.observe(due, &decided, BTreeSet::new(), actual);
        }
        Ok(())
    }

    /// Plays the inputs of a logged entry. `actual` is the state after that entry.
    pub fn follow(&mut self, logged: &Entry, actual: &State) {
        let mut commands = self.due_commands(logged.time);
        let submissions = logged.numbered().filter(|(_, event)| matches!(event, Event::WorkloadSubmitted { .. }));
        let mut submitted_seqs = submissions.map(|(seq, _)| seq);
        for command in Command::of_entry(logged) {
            commands.extend(match command {
                Command::Submit(submission) => submitted_seqs.next().map(|seq| self.submit(seq, &submission, actual)),
                Command::ChangeObjects(change) => Some(Command::ChangeObjects(self.amended(change, logged))),
                other => self.translate(other),
            });
        }
        let decided = self.engine.decide(logged.time, &Origin::of_entry(logged), commands);
        for refusal in decided.results.iter().filter_map(|result| result.as_ref().err()) {
            self.note(format!("At {}, a recorded input was refused: {refusal}", logged.time));
        }
        self.divergence.identical &= decided.entry.as_ref().is_some_and(|entry| entry.events == logged.events);
        let in_log =
            logged.events.iter().filter_map(|(_, event)| self.jobs.with_recorded_name(event.workload()?)).collect();
        self.observe(logged.time, &decided, in_log, actual);
    }

    /// Adds a note to the answer, unless it has too many already.
    pub fn note(&mut self, note: String) {
        if self.divergence.notes.len() < MAX_NOTES {
            self.divergence.notes.push(note);
        }
    }

    /// Ends the fork at the time `to`.
    pub fn finish(self, to: Time) -> PolicyOutcome {
        let state = self.engine.state();
        PolicyOutcome {
            summary: summarize(&self.plan.name, self.ledger.finish(to, state), state),
            changes: self.plan.changes.clone(),
            divergence: self.divergence,
        }
    }

    /// The resizes, finishes and releases of diverged workloads that are due by `now`.
    fn due_commands(&mut self, now: Time) -> Vec<Command> {
        let mut commands = Vec::new();
        for submitted_seq in self.jobs.take_due(now) {
            while let Some((_, counts)) = self.next_resize(submitted_seq).filter(|(due, _)| *due <= now)
                && let Some(job) = self.jobs.get_mut(submitted_seq)
            {
                job.resizes += 1;
                commands.push(Command::Resize { target: job.own_name.clone().into(), counts: counts.clone() });
            }
            if self.end_of_phase(submitted_seq).is_none_or(|end| end > now) {
                self.set_timer(submitted_seq, now);
                continue;
            }
            let Some(job) = self.jobs.get(submitted_seq) else { continue };
            let target = WorkloadTarget::from(job.own_name.clone());
            commands.push(match self.recorded.of(submitted_seq).end {
                RecordedEnd::Completed(outcome) if job.is_running => Command::Finish { target, outcome },
                _ => Command::Release(target),
            });
        }
        commands
    }

    /// A logged submission as the fork takes it.
    fn submit(&mut self, submitted_seq: Seq, logged: &Submission, actual: &State) -> Command {
        let key = self.jobs.add(submitted_seq, &logged.key).own_name.clone();
        let pod_sets = self.recorded.of(submitted_seq).pod_sets.as_ref().unwrap_or(&logged.pod_sets).clone();
        let mut submission = Submission { key, pod_sets, ..logged.clone() };
        if self.recorded.is_loaded {
            let Behaviour { work, end, .. } = self.recorded.of(submitted_seq);
            submission.active = *end != RecordedEnd::NeverStarted;
            // A requeued job had its limit once for each run.
            submission.max_run_time = submission.max_run_time.map(|limit| limit.max(*work));
        }
        if self.review.is_observed() {
            // Kueue has copied the class's value. The class counts here only if both histories have it, and the copy is that value.
            let class = submission.priority_class_name.as_ref();
            let class_value = |state: &State| Some(state.objects().priority_class(class?)?.value);
            if class_value(self.engine.state()).and(class_value(actual)) == submission.priority {
                submission.priority = None;
            } else {
                submission.priority_class_name = None;
            }
        }
        Command::Submit(self.recorded.cost.declared_by(Arc::new(submission)))
    }

    /// A logged command about a pool or a live workload, as it applies in the fork. `None` if it does not apply.
    fn translate(&mut self, command: Command) -> Option<Command> {
        if let Command::SampleDemand { pool, mut demands } = command {
            let objects = self.engine.state().objects();
            let levels = objects.levels(objects.pool(&pool)?);
            demands.retain(|name, _| levels.iter().any(|level| level.name == *name));
            return Some(Command::SampleDemand { pool, demands });
        }
        // What Kueue said of a workload is no input to another history.
        if matches!(&command, Command::LogEvents(events) if events.iter().any(|event| event.workload().is_some())) {
            return None;
        }
        let Some(recorded_name) = command.workload() else { return Some(command) };
        let submitted_seq = self.jobs.with_recorded_name(recorded_name)?;
        let job = self.jobs.get(submitted_seq)?;
        let target = WorkloadTarget::from(job.own_name.clone());
        let was_withdrawn =
            matches!(self.recorded.of(submitted_seq).end, RecordedEnd::Withdrawn | RecordedEnd::NeverStarted);
        match command {
            Command::Update { priority, active, .. } => Some(Command::Update { target, priority, active }),
            Command::Withhold { reason, .. } => Some(Command::Withhold { target, reason }),
            Command::Boost { until, reason, .. } => Some(Command::Boost { target, until, reason }),
            Command::Cancel(_) => Some(Command::Cancel(target)),
            Command::Finish { outcome, .. } if was_withdrawn || !job.has_diverged => {
                // Its name is free at once, for a submission of the same entry.
                self.jobs.remove(submitted_seq);
                Some(Command::Finish { target, outcome })
            }
            // A release, a checkpoint, a resize or a finish belongs to the run that the log has.
            _ if job.has_diverged => None,
            Command::Release(_) => Some(Command::Release(target)),
            Command::Evict { reason, .. } => Some(Command::Evict { target, reason }),
            Command::ReportCommand { command, .. } => Some(Command::ReportCommand { target, command }),
            Command::Checkpoint(_) => Some(Command::Checkpoint(target)),
            Command::Resize { counts, .. } => {
                self.jobs.get_mut(submitted_seq)?.resizes += 1;
                Some(Command::Resize { target, counts })
            }
            other => Some(other),
        }
    }

    /// A logged change without what the plan leaves out. At the very start of the span, the plan's objects prevail.
    fn amended(&mut self, mut change: ObjectChanges, logged: &Entry) -> ObjectChanges {
        let left_out: BTreeSet<&ObjectKey> =
            self.plan.without.iter().filter_map(|seq| logged.get(*seq)?.1.object()).collect();
        change.apply.retain(|object| !left_out.contains(&object.key));
        change.delete.retain(|key| !left_out.contains(key) && self.engine.state().objects().get(key).is_some());
        for own in &self.plan.objects {
            let applied = change.apply.iter_mut().find(|object| object.key == own.key);
            if logged.time == self.from {
                if let Some(object) = applied {
                    *object = own.clone();
                }
                change.delete.retain(|key| *key != own.key);
            } else if change.delete.contains(&own.key) || applied.is_some_and(|object| object != own) {
                self.note(format!(
                    "At {}, a recorded change replaced the what-if's {}; begin after that to keep yours",
                    logged.time, own.key
                ));
            }
        }
        change
    }

    /// Takes in an entry of the fork's own, and compares with the log every workload that either history has just touched.
    fn observe(&mut self, now: Time, decided: &Decided, mut touched: BTreeSet<Seq>, actual: &State) {
        if let Some(entry) = &decided.entry {
            self.ledger.observe(entry, &decided.transitions, self.engine.state());
        }
        for Transition { submission, elapsed, change, .. } in &decided.transitions {
            let Some(submitted_seq) = self.jobs.with_own_name(&submission.key) else { continue };
            let Some(job) = self.jobs.get_mut(submitted_seq) else { continue };
            touched.insert(submitted_seq);
            match change {
                PhaseChange::Admitted { attempt, .. } => {
                    job.is_running = true;
                    if *attempt == 1 {
                        self.first_waits.insert(submitted_seq, *elapsed);
                    }
                }
                PhaseChange::Preempted(work) => job.stop(*elapsed - self.recorded.cost.lost(submission, *work)),
                PhaseChange::Evicted => job.stop(*elapsed),
                PhaseChange::Submitted
                | PhaseChange::Resized { .. }
                | PhaseChange::Released(_)
                | PhaseChange::Finished(_) => {}
            }
        }
        for submitted_seq in touched {
            self.compare(submitted_seq, now, actual);
        }
    }

    /// Notes whether a workload has diverged. One that has gets a timer for what its owner would do next.
    fn compare(&mut self, submitted_seq: Seq, now: Time, actual: &State) {
        let Some(job) = self.jobs.get_mut(submitted_seq) else { return };
        let own = self.engine.state().workload(&job.own_name);
        let logged = actual.workload(&job.recorded_name).filter(|logged| logged.submitted_seq == submitted_seq);
        let is_alike = match (own, logged) {
            (Some(own), Some(logged)) => fares_alike(own, logged),
            (own, logged) => own.is_none() && logged.is_none(),
        };
        if !is_alike && !job.has_diverged {
            job.has_diverged = true;
            self.divergence.diverged_workloads += 1;
            self.divergence.first_divergence.get_or_insert(now);
        }
        if own.is_none() {
            self.jobs.remove(submitted_seq);
        } else if job.has_diverged {
            self.set_timer(submitted_seq, now);
        }
    }

    fn set_timer(&mut self, submitted_seq: Seq, now: Time) {
        let resize = self.next_resize(submitted_seq).map(|(due, _)| due);
        let due = resize.into_iter().chain(self.end_of_phase(submitted_seq)).min();
        self.jobs.set_timer(submitted_seq, due.map(|due| due.max(now)));
    }

    /// The next recorded resize of a diverged workload, with when it is due. `None` while its work does not get there.
    fn next_resize(&self, submitted_seq: Seq) -> Option<(Time, &'a PodCounts)> {
        let job = self.jobs.get(submitted_seq)?;
        let own = self.engine.state().workload(&job.own_name)?;
        let (work, counts) = self.recorded.of(submitted_seq).resizes.get(job.resizes)?;
        (job.is_running || *work <= job.work_done).then(|| (own.since + (*work - job.work_done), counts))
    }

    /// When a diverged workload finishes or releases its quota, if its owner would do either.
    fn end_of_phase(&self, submitted_seq: Seq) -> Option<Time> {
        let job = self.jobs.get(submitted_seq)?;
        let own = self.engine.state().workload(&job.own_name)?;
        let behaviour = self.recorded.of(submitted_seq);
        let delay = match (own.phase(), behaviour.end) {
            (Phase::Admitted, RecordedEnd::Completed(_)) => Some(behaviour.work - job.work_done),
            (Phase::Stopping, _) => match self.recorded.stop_time(submitted_seq, job.evictions.saturating_sub(1)) {
                StopTime::After(delay) => Some(delay),
                // Without a grace period, nothing else would ever end the stop.
                StopTime::GracePeriod if own.submission.grace_period.is_none() => Some(Millis::ZERO),
                StopTime::GracePeriod => None,
            },
            _ => None,
        };
        delay.map(|delay| own.since + delay)
    }
}

fn fares_alike(own: &Workload, logged: &Workload) -> bool {
    own.phase() == logged.phase()
        && own.attempt == logged.attempt
        && own.since == logged.since
        && own.held() == logged.held()
}
