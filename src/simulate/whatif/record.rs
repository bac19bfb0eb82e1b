//! What the log shows of each workload's own nature: how much running it needs, and how quickly it stops.

use std::collections::HashMap;

use crate::{
    model::{Event, Millis, Outcome, Phase, ReleaseCause, Seq, WorkloadKey},
    review::{PreemptionCost, Result, Review},
    state::{CycleId, EventPosition, PhaseChange, State, Transition, Workload},
};

pub(super) struct Record {
    /// By the event that submitted each.
    natures: HashMap<Seq, Nature>,
    /// The median over all stops, for a workload that was never seen to stop. `None` is the whole grace period.
    usual_stop: Option<Millis>,
    pub penalty: PreemptionCost,
}

#[derive(Default)]
pub(super) struct Nature {
    pub end: End,
    /// The running time that it kept, counted from the admission under way at the fork.
    pub work: Millis,
    /// How long it waited for its first admission, if that came within the span.
    pub first_wait: Option<Millis>,
    /// How long each eviction took. `None` is the whole grace period.
    stops: Vec<Option<Millis>>,
    /// What its last preemption cost. If it ends before it runs again, it had lost nothing.
    last_loss: Millis,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    /// It had not finished by the end of the log.
    #[default]
    Unknown,
    /// Its work was done, or it failed.
    Completed(Outcome),
    /// Somebody ended it, at a time that does not depend on its progress.
    Withdrawn,
}

impl Record {
    /// Reads on past `last`, until every workload of the span has finished or the log ends.
    pub fn read(review: &Review<'_>, start: &State, last: Seq, penalty: PreemptionCost) -> Result<Self> {
        let mut live: HashMap<WorkloadKey, Workload> =
            start.workloads().iter().map(|it| (it.key().clone(), it.clone())).collect();
        let mut natures: HashMap<Seq, Nature> = live.values().map(|it| (it.submitted_seq, Nature::default())).collect();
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
                    natures.insert(seq, Nature::default());
                }
                let at = EventPosition { seq, time: entry.time, stamp: CycleId { entry: entry.first, cycle: *cycle } };
                let Some(transition) = live.get_mut(key).and_then(|workload| workload.apply(event, at)) else {
                    continue;
                };
                let nature = natures.entry(transition.submitted_seq).or_default();
                nature.follow(&transition, penalty);
                match transition.change {
                    PhaseChange::Admitted { attempt: 1, .. } if seq <= last => {
                        nature.first_wait = Some(transition.elapsed)
                    }
                    PhaseChange::Finished(_) => _ = live.remove(key),
                    _ => {}
                }
            }
        }
        let mut stops: Vec<Option<Millis>> = natures.values().flat_map(|nature| nature.stops.iter().copied()).collect();
        stops.sort_unstable_by_key(|stop| stop.unwrap_or(Millis::MAX));
        Ok(Self { natures, usual_stop: stops.get(stops.len() / 2).copied().flatten(), penalty })
    }

    pub fn nature(&self, submitted_seq: Seq) -> &Nature {
        static UNSEEN: Nature = Nature {
            end: End::Unknown,
            work: Millis::ZERO,
            first_wait: None,
            stops: Vec::new(),
            last_loss: Millis::ZERO,
        };
        self.natures.get(&submitted_seq).unwrap_or(&UNSEEN)
    }

    /// How long a workload takes to stop at its nth eviction, from 0.
    pub fn stop(&self, submitted_seq: Seq, nth: usize) -> Option<Millis> {
        let stops = &self.nature(submitted_seq).stops;
        stops.get(nth).or(stops.last()).copied().unwrap_or(self.usual_stop)
    }

    pub fn natures(&self) -> impl Iterator<Item = (&Seq, &Nature)> {
        self.natures.iter()
    }

    pub fn unknown_lengths(&self) -> usize {
        self.natures.values().filter(|nature| nature.end == End::Unknown).count()
    }
}

impl Nature {
    fn follow(&mut self, Transition { submission, was, elapsed, change, .. }: &Transition, penalty: PreemptionCost) {
        if *was == Phase::Admitted {
            self.work += *elapsed;
        }
        match change {
            PhaseChange::Submitted | PhaseChange::Evicted => {}
            PhaseChange::Admitted { .. } => self.work = self.work - std::mem::take(&mut self.last_loss),
            PhaseChange::Preempted(work) => self.last_loss = penalty.lost(submission, *work),
            PhaseChange::Released(cause) => self.stops.push((*cause == ReleaseCause::Owner).then_some(*elapsed)),
            PhaseChange::Finished(outcome) => {
                let was_withdrawn =
                    *was == Phase::Pending || matches!(outcome, Outcome::Deleted | Outcome::LeaseExpired);
                self.end = if was_withdrawn { End::Withdrawn } else { End::Completed(*outcome) };
            }
        }
    }
}
