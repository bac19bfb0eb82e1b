//! A few best cases that stand for all the Admitted workloads of a queue, when bounding what a search could take there.

use smallvec::SmallVec;

use super::queue_state::Candidate;
use crate::{
    model::{Millis, Time},
    state::tree::ResourceVector,
};

/// Once there are this many bounds, one is widened instead of adding another, if it has the same cells.
const MAX_BOUNDS: usize = 12;

/// A workload that is at least as easy to preempt as each of those that it stands for. They all use the same cells.
#[derive(Debug, Clone)]
pub struct VictimBound {
    /// The least that the workloads hold.
    pub resources: ResourceVector,
    /// When the one that has run longest was admitted.
    pub first_admission: Time,
    last_saved: Time,
    shortest_checkpoint_interval: Millis,
}

impl VictimBound {
    /// The bounds for some workloads, the smallest first.
    pub(super) fn of_all<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> SmallVec<[Self; 1]> {
        let mut bounds = SmallVec::<[Self; 1]>::new();
        for candidate in candidates {
            let mut new = Self::of(candidate);
            let is_full = bounds.len() >= MAX_BOUNDS;
            let mut of_same_cells = bounds.iter_mut().filter(|known| known.resources.has_same_cells(&new.resources));
            if let Some(known) = of_same_cells.rfind(|known| is_full || known.is_no_harder_than(&new)) {
                known.widen(&new);
                continue;
            }
            bounds.retain(|known| {
                let is_covered = known.resources.has_same_cells(&new.resources) && new.is_no_harder_than(known);
                if is_covered {
                    new.widen(known);
                }
                !is_covered
            });
            bounds.push(new);
        }
        bounds.sort_by(|left, right| left.resources.cmp(&right.resources));
        bounds
    }

    fn of(candidate: &Candidate) -> Self {
        Self {
            resources: candidate.resources.clone(),
            first_admission: candidate.admitted_at,
            last_saved: candidate.saved_at,
            shortest_checkpoint_interval: candidate.checkpoint_interval.unwrap_or(Millis::MAX),
        }
    }

    /// The least unsaved time among the workloads (rule W1).
    pub(crate) fn least_unsaved_time(&self, now: Time) -> Millis {
        (now - self.last_saved).min(self.shortest_checkpoint_interval)
    }

    fn is_no_harder_than(&self, other: &Self) -> bool {
        self.last_saved >= other.last_saved
            && self.shortest_checkpoint_interval <= other.shortest_checkpoint_interval
            && self.resources.is_within(&other.resources)
    }

    fn widen(&mut self, other: &Self) {
        self.resources.lower_to(&other.resources);
        self.first_admission = self.first_admission.min(other.first_admission);
        self.last_saved = self.last_saved.max(other.last_saved);
        self.shortest_checkpoint_interval = self.shortest_checkpoint_interval.min(other.shortest_checkpoint_interval);
    }
}
