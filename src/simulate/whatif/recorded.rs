//! What the log shows of each workload that no policy would change: how much running it needs, and how quickly it stops.

use std::{collections::HashMap, sync::Arc};

use crate::{
    model::{Event, Millis, Outcome, Phase, PodCounts, PodSet, ReleaseCause, Seq, WorkloadKey},
    review::{PreemptionCost, Result, Review},
    state::{CycleId, EventPosition, PhaseChange, State, Transition, Workload},
};

/// The behaviour of every workload of a span, as the log has it.
pub(super) struct RecordedWorkloads {
    /// By the event that submitted each workload.
    behaviours: HashMap<Seq, Behaviour>,
    /// The median over all stops, for a workload that was never seen to stop.
    usual_stop: StopTime,
    /// What a preempted job is taken to do again.
    pub cost: PreemptionCost,
    /// Whether the log was loaded from accounting records.
    pub is_loaded: bool,
}

/// How one workload behaved in the log.
#[derive(Default)]
pub(super) struct Behaviour {
    /// How the workload ended.
    pub end: RecordedEnd,
    /// The running time that the workload kept, counted from the admission that was under way at the start of the span.
    pub work: Millis,
    /// How long the workload waited for its first admission, if that came within the span.
    pub first_wait: Option<Millis>,
    /// Its pod sets with the requests that Kueue counted, if those are not the ones that it was submitted with.
    pub pod_sets: Option<Arc<[PodSet]>>,
    /// Each of its resizes, with the running time that it had kept by then.
    pub resizes: Vec<(Millis, PodCounts)>,
    /// How long each of its evictions took.
    stops: Vec<StopTime>,
    /// What its last preemption cost. If it ends before it runs again, it had lost nothing.
    last_loss: Millis,
}

/// How long a workload takes to give its quota back after an eviction. Shorter ones sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StopTime {
    /// Its owner releases it after this long.
    After(Millis),
    /// Its owner does not release it, and it holds the quota for its whole grace period.
    GracePeriod,
}

/// How a workload ended in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum RecordedEnd {
    /// The workload had not finished by the end of the log.
    #[default]
    Unknown,
    /// The workload's work was done, or it failed.
    Completed(Outcome),
    /// Somebody ended the workload, at a time that does not depend on its progress.
    Withdrawn,
    /// A loaded job ended before it ever started, so nothing says how long it would run. It is kept out of line.
    NeverStarted,
}

impl RecordedWorkloads {
    /// Reads the span from the state `start` to the event `last`, and on until all its workloads have finished.
    pub fn read(review: &Review<'_>, start: &State, last: Seq, cost: PreemptionCost) -> Result<Self> {
        let is_loaded = review.loaded_history()?.is_some();
        let mut live: HashMap<WorkloadKey, Workload> =
            start.workloads().iter().map(|workload| (workload.key().clone(), workload.clone())).collect();
        let mut behaviours: HashMap<Seq, Behaviour> =
            live.values().map(|workload| (workload.submitted_seq, Behaviour::default())).collect();
        for entry in review.entries(start.seq().next(), Seq(u64::MAX)) {
            let entry = entry?;
            if entry.first > last && live.is_empty() {
                break;
            }
            for ((seq, event), (cycle, _)) in entry.numbered().zip(&entry.events) {
                let Some(key) = event.workload() else { continue };
                if let Event::WorkloadSubmitted { submission, priority } = event
                    && seq <= last
                {
                    live.insert(key.clone(), Workload::new(submission.clone(), *priority, seq, entry.time));
                    behaviours.insert(seq, Behaviour::default());
                }
                let at =
                    EventPosition { seq, time: entry.time, cycle_id: CycleId { entry: entry.first, cycle: *cycle } };
                let Some(transition) = live.get_mut(key).and_then(|workload| workload.apply(event, at)) else {
                    continue;
                };
                let behaviour = behaviours.entry(transition.submitted_seq).or_default();
                if let Event::RequestsReported { pod_sets, .. } = event {
                    behaviour.pod_sets = Some(pod_sets.clone());
                    continue;
                }
                behaviour.follow(&transition, cost);
                // In accounting records, a job that ran needs the time that it had, however it ended.
                if is_loaded && let PhaseChange::Finished(outcome) = transition.change {
                    let has_run = live.get(key).is_some_and(|workload| workload.attempt > 0);
                    behaviour.end = if has_run { RecordedEnd::Completed(outcome) } else { RecordedEnd::NeverStarted };
                }
                if seq <= last && matches!(transition.change, PhaseChange::Admitted { attempt: 1, .. }) {
                    behaviour.first_wait = Some(transition.elapsed);
                }
                if matches!(transition.change, PhaseChange::Finished(_)) {
                    live.remove(key);
                }
            }
        }
        let mut stops: Vec<StopTime> = behaviours.values().flat_map(|behaviour| behaviour.stops.clone()).collect();
        stops.sort_unstable();
        let usual_stop = stops.get(stops.len() / 2).copied().unwrap_or(StopTime::GracePeriod);
        Ok(Self { behaviours, usual_stop, cost, is_loaded })
    }

    /// The behaviour of the workload that an event submitted.
    pub fn of(&self, submitted_seq: Seq) -> &Behaviour {
        static UNSEEN: Behaviour = Behaviour {
            end: RecordedEnd::Unknown,
            work: Millis::ZERO,
            first_wait: None,
            pod_sets: None,
            resizes: Vec::new(),
            stops: Vec::new(),
            last_loss: Millis::ZERO,
        };
        self.behaviours.get(&submitted_seq).unwrap_or(&UNSEEN)
    }

    /// How long a workload takes to stop at its nth eviction, from 0. Beyond those in the log, it takes as long as the last.
    pub fn stop_time(&self, submitted_seq: Seq, nth: usize) -> StopTime {
        let stops = &self.of(submitted_seq).stops;
        stops.get(nth).or(stops.last()).copied().unwrap_or(self.usual_stop)
    }

    /// Every workload's behaviour, with the event that submitted it.
    pub fn iter(&self) -> impl Iterator<Item = (&Seq, &Behaviour)> {
        self.behaviours.iter()
    }

    /// How many workloads ended in this way.
    pub fn count(&self, end: RecordedEnd) -> usize {
        self.behaviours.values().filter(|behaviour| behaviour.end == end).count()
    }
}

impl Behaviour {
    fn follow(&mut self, Transition { submission, was, elapsed, change, .. }: &Transition, cost: PreemptionCost) {
        let work = if *was == Phase::Admitted { self.work + *elapsed } else { self.work };
        // A resize does not end the run, whose whole length comes with the transition that does.
        if !matches!(change, PhaseChange::Resized { .. }) {
            self.work = work;
        }
        match change {
            PhaseChange::Resized { .. } => self.resizes.push((work, submission.pod_counts())),
            PhaseChange::Submitted | PhaseChange::Evicted => {}
            PhaseChange::Admitted { .. } => self.work = self.work - std::mem::take(&mut self.last_loss),
            PhaseChange::Preempted(work) => self.last_loss = cost.lost(submission, *work),
            PhaseChange::Released(ReleaseCause::Owner) => self.stops.push(StopTime::After(*elapsed)),
            PhaseChange::Released(_) => self.stops.push(StopTime::GracePeriod),
            // The log does not show how long the job would have run on.
            PhaseChange::Finished(Outcome::TimedOut) => {}
            PhaseChange::Finished(outcome) => {
                let was_withdrawn = *was == Phase::Pending
                    || matches!(outcome, Outcome::Deleted | Outcome::LeaseExpired | Outcome::Cancelled);
                self.end = if was_withdrawn { RecordedEnd::Withdrawn } else { RecordedEnd::Completed(*outcome) };
            }
        }
    }
}
