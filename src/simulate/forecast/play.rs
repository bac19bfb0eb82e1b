//! One possible future of a quota tree, played through the engine.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fastrand::Rng;
use uuid::Uuid;

use super::{
    PLAYS,
    lengths::Lengths,
    past::{PastJob, RecentPast, SHORTEST_REPLAY},
};
use crate::{
    engine::{Command, Engine, Origin, Pacing, Progress},
    model::{LocalName, Millis, Phase, Seq, Submission, Time, WorkloadKey},
    review::{Cancel, Result},
    scheduler::DecisionTrace,
    state::{PhaseChange, State, Transition},
};

/// How far ahead a play looks.
const HORIZON: Millis = Millis::DAY.times(7);
/// The most events of one play. A step that records none counts as one.
const MAX_EVENTS: usize = 10_000;

/// What all plays of one forecast share.
pub(super) struct Future<'a> {
    pub start: &'a State,
    pub from: Time,
    pub past: &'a RecentPast,
    pub lengths: &'a Lengths,
    /// The workloads whose starts are wanted. A play ends once all have started.
    pub waiting: &'a HashSet<Seq>,
}

/// The result of one play.
pub(super) struct Played {
    /// When each waiting workload started, by the event that submitted it.
    pub starts: HashMap<Seq, Time>,
    /// How far the play came.
    pub end: Time,
}

/// What the owners of the workloads do in one play.
struct Owners<'a> {
    future: &'a Future<'a>,
    number: usize,
    /// The running time that each workload still needs, from the start of its present or next run.
    left: HashMap<Seq, Millis>,
    /// The finishes and releases to come.
    due: BTreeMap<(Time, Seq), Command>,
    due_at: HashMap<Seq, Time>,
}

impl Future<'_> {
    /// Plays the future that has this number. The same number always gives the same future.
    pub fn play(&self, number: usize, cancel: &Cancel) -> Result<Played> {
        let mut engine = Engine::new(self.start.clone());
        let mut owners = Owners::new(self, number);
        let mut arrivals = self.arrivals(number).enumerate().peekable();
        let mut played = Played { starts: HashMap::new(), end: self.from };
        let origin = Origin::fairlog();
        let mut budget = MAX_EVENTS;
        let mut now = self.from;
        while budget > 0 && played.starts.len() < self.waiting.len() && now <= self.from + HORIZON {
            cancel.check()?;
            let mut commands = owners.take_due(now);
            while commands.len() < budget
                && let Some((index, (_, job))) = arrivals.next_if(|(_, (time, _))| *time <= now)
            {
                commands.push(Command::Submit(copy_of(job, index)));
            }
            let should_pause = Box::new(move |progress: Progress| progress.events >= budget || cancel.check().is_err());
            let pacing = Pacing { skipped: Vec::new(), should_pause };
            let decided = engine.decide_with(now, &origin, commands, pacing, &mut DecisionTrace::default());
            budget = budget.saturating_sub(decided.entry.map_or(1, |entry| entry.events.len()));
            for transition in &decided.transitions {
                owners.follow(transition, now);
                if matches!(transition.change, PhaseChange::Admitted { .. })
                    && self.waiting.contains(&transition.submitted_seq)
                {
                    played.starts.entry(transition.submitted_seq).or_insert(now);
                }
            }
            played.end = now;
            let inputs = [owners.due.keys().next().map(|(time, _)| *time), arrivals.peek().map(|(_, (time, _))| *time)];
            now = inputs.into_iter().flatten().fold(engine.next_timer(), Time::min).max(now);
        }
        // A play that was cut short by a cancellation must not be kept.
        cancel.check()?;
        Ok(played)
    }

    /// The last days' submissions, repeated without end. Each play goes back one day more, which keeps the time of day.
    fn arrivals(&self, number: usize) -> impl Iterator<Item = (Time, &PastJob)> {
        let day = Millis::DAY.min(Millis((self.from - self.past.since).0 / PLAYS as i64));
        let period = day.times(number as i64 + 1).max(SHORTEST_REPLAY);
        let jobs = &self.past.jobs[self.past.jobs.partition_point(|job| job.submitted_at <= self.from - period)..];
        let rounds = if self.past.can_be_replayed() && !jobs.is_empty() { HORIZON.0 / period.0 + 1 } else { 0 };
        (1..=rounds).flat_map(move |round| jobs.iter().map(move |job| (job.submitted_at + period.times(round), job)))
    }
}

/// A past submission under a name and a uid of its own.
fn copy_of(job: &PastJob, index: usize) -> Arc<Submission> {
    let key =
        WorkloadKey::new(job.submission.key.namespace(), &LocalName::trusted(format!("forecast.arrival-{index}")));
    let uid = Uuid::from_u64_pair(u64::MAX, index as u64);
    let active = job.submission.active || job.started_at.is_some();
    Arc::new(Submission { key, uid, active, ..Submission::clone(&job.submission) })
}

impl<'a> Owners<'a> {
    fn new(future: &'a Future<'a>, number: usize) -> Self {
        let mut owners = Self { future, number, left: HashMap::new(), due: BTreeMap::new(), due_at: HashMap::new() };
        for workload in future.start.workloads().iter() {
            let (seq, submission) = (workload.submitted_seq, &workload.submission);
            match workload.phase() {
                Phase::Admitted => owners.run(seq, submission, workload.since, future.from - workload.since),
                Phase::Stopping => owners.stop(seq, submission, future.from),
                Phase::Pending | Phase::Finished => {}
            }
        }
        owners
    }

    fn take_due(&mut self, now: Time) -> Vec<Command> {
        let mut commands = Vec::new();
        while let Some(first) = self.due.first_entry().filter(|first| first.key().0 <= now) {
            commands.push(first.remove());
        }
        commands
    }

    fn follow(&mut self, Transition { submission, submitted_seq, elapsed, change, .. }: &Transition, now: Time) {
        if let Some(time) = self.due_at.remove(submitted_seq) {
            self.due.remove(&(time, *submitted_seq));
        }
        match change {
            PhaseChange::Admitted { .. } => self.run(*submitted_seq, submission, now, Millis::ZERO),
            PhaseChange::Preempted(_) | PhaseChange::Evicted => {
                // A past job's length is the sum of its runs, so any work that it did twice is already counted.
                self.left.entry(*submitted_seq).and_modify(|left| *left = *left - *elapsed);
                self.stop(*submitted_seq, submission, now);
            }
            _ => {}
        }
    }

    /// Sets the end of a run that began at `since`. The engine itself stops one that reaches its limit first.
    fn run(&mut self, seq: Seq, submission: &Submission, since: Time, elapsed: Millis) {
        let left = self.left.get(&seq).copied().or_else(|| {
            let Future { start, past, lengths, .. } = self.future;
            // A seed for each workload keeps its draw, and so the estimate, steady while the log grows.
            let mut rng = Rng::with_seed(seq.0.wrapping_mul(PLAYS as u64).wrapping_add(self.number as u64));
            let earlier = past.earlier_work(seq);
            Some(lengths.draw(start, submission, earlier + elapsed, &mut rng)? - earlier)
        });
        if let Some(left) = left {
            self.left.insert(seq, left);
            self.set_due(seq, since + left, Command::finish(submission.key.clone()));
        }
    }

    /// Without a grace period, nothing but a release would end a stop.
    fn stop(&mut self, seq: Seq, submission: &Submission, now: Time) {
        if submission.grace_period.is_none() {
            self.set_due(seq, now, Command::Release(submission.key.clone().into()));
        }
    }

    fn set_due(&mut self, seq: Seq, time: Time, command: Command) {
        self.due_at.insert(seq, time);
        self.due.insert((time, seq), command);
    }
}
