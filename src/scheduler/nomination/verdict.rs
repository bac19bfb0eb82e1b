//! What one flavor resource can do for a pod set, and which of two such verdicts is the better (rules F5, F8, F10).

use std::cmp::Reverse;

use crate::{
    model::{FlavorFungibility, FlavorPreference, FlavorSearch},
    scheduler::trace::FlavorVerdict,
};

/// What one flavor resource can do for one pod set.
#[derive(Debug, Clone, Copy)]
pub(super) struct ResourceVerdict {
    pub kind: FlavorVerdict,
    /// How far up the tree the pod set would borrow, with the victims taken out.
    pub height: u32,
    /// For the kind `Preempt`: the highest priority among the victims in the preemptor's queue.
    pub highest_victim_priority: i32,
}

impl ResourceVerdict {
    /// A verdict without victims in the preemptor's queue.
    pub fn new(kind: FlavorVerdict, height: u32) -> Self {
        Self { kind, height, highest_victim_priority: 0 }
    }

    /// Whether the flavor cannot be assigned at all. A blocked one can be, so that the workload may hold room in it.
    pub fn rules_flavor_out(self) -> bool {
        self.kind < FlavorVerdict::Blocked
    }

    /// A key by which the greater verdict is the better (rule F8).
    ///
    /// A queue that would rather borrow goes first by whether it must preempt, and then by how far it borrows. A queue
    /// that would rather preempt goes by the same two the other way round.
    pub fn rank(self, preference: FlavorPreference) -> impl Ord + Copy {
        let before_height = match preference {
            // All kinds that let the workload start count alike here, so that the height decides between them.
            FlavorPreference::PreemptionOverBorrowing => self.kind.min(FlavorVerdict::Preempt),
            FlavorPreference::BorrowingOverPreemption => self.kind,
        };
        (before_height, Reverse(self.height), self.kind, Reverse(self.highest_victim_priority))
    }

    /// Whether a flavor with this verdict is taken without a look at the later ones (rule F10).
    pub fn stops_scan(self, fungibility: FlavorFungibility) -> bool {
        self.kind > FlavorVerdict::Blocked
            && (self.kind == FlavorVerdict::Fit || fungibility.when_can_preempt == FlavorSearch::MayStopSearch)
            && (self.height == 0 || fungibility.when_can_borrow == FlavorSearch::MayStopSearch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::trace::FlavorVerdict::{Blocked, Fit, Preempt, Reclaim, TooLarge};

    fn assert_worst_first(preference: FlavorPreference, verdicts: &[(FlavorVerdict, u32)]) {
        let rank = |(kind, height)| ResourceVerdict::new(kind, height).rank(preference);
        for neighbours in verdicts.windows(2) {
            assert!(rank(neighbours[0]) < rank(neighbours[1]), "{neighbours:?}");
        }
    }

    #[test]
    fn f8_a_queue_that_would_rather_borrow_ranks_by_kind_and_then_by_height() {
        let verdicts = [(TooLarge, 0), (Blocked, 0), (Preempt, 1), (Preempt, 0), (Reclaim, 0), (Fit, 2), (Fit, 0)];
        assert_worst_first(FlavorPreference::BorrowingOverPreemption, &verdicts);
    }

    #[test]
    fn f8_a_queue_that_would_rather_preempt_ranks_by_height_and_then_by_kind() {
        let verdicts = [(TooLarge, 0), (Blocked, 0), (Preempt, 1), (Fit, 1), (Preempt, 0), (Reclaim, 0), (Fit, 0)];
        assert_worst_first(FlavorPreference::PreemptionOverBorrowing, &verdicts);
    }

    #[test]
    fn f8_victims_of_lower_priority_win_a_tie() {
        let with_victim = |priority| ResourceVerdict { kind: Preempt, height: 0, highest_victim_priority: priority };
        for &preference in FlavorPreference::ALL {
            assert!(with_victim(1).rank(preference) > with_victim(5).rank(preference));
        }
    }
}
