//! What the nominations of one cycle share.

use super::{
    pruning::{BorrowerIndex, Pruning},
    room_limit::RoomLimit,
    trace::DecisionTrace,
    view::{RecheckTime, TreeView},
};
use crate::state::{QuotaNodeId, Share, Smoothing, TreeUsage};

/// How a cycle is run, and what it reports besides its events.
pub(super) struct CycleRun<'r> {
    pub pruning: Pruning,
    pub trace: &'r mut DecisionTrace,
    pub recheck: RecheckTime,
    /// Whether any heads took turns. If none did, none could act.
    pub had_turns: bool,
}

impl<'r> CycleRun<'r> {
    /// A run in which no test has read the time yet.
    pub fn new(pruning: Pruning, trace: &'r mut DecisionTrace) -> Self {
        Self { pruning, trace, recheck: RecheckTime::default(), had_turns: false }
    }
}

/// A tree with the usage on which workloads are judged.
pub(super) struct CycleContext<'a> {
    pub view: TreeView<'a>,
    /// The usage that every nomination starts from (rule C2).
    pub base: TreeUsage,
    /// The usage with a search's victims taken out. It equals `base` between two searches.
    pub scratch: TreeUsage,
    /// The room that the search under way may use.
    pub room_limit: RoomLimit,
    /// Whether drained flavors are closed. They are not when asking whether a workload could ever fit.
    pub honours_drains: bool,
    /// Whether the workload that is judged may preempt borrowers whatever the shares (rule T9).
    pub is_boosted: bool,
    pub borrowers: BorrowerIndex<'a>,
    pub trace: &'a mut DecisionTrace,
    pub recheck: &'a mut RecheckTime,
    pruning: Pruning,
}

impl<'a> CycleContext<'a> {
    /// Begins to judge workloads on the usage `base`.
    pub fn new(view: TreeView<'a>, base: TreeUsage, run: &'a mut CycleRun<'_>) -> Self {
        run.trace.begin_cycle(view.cycle_id.cycle);
        Self {
            view,
            scratch: base.clone(),
            base,
            room_limit: RoomLimit::None,
            honours_drains: true,
            is_boosted: false,
            borrowers: BorrowerIndex::new(view),
            trace: run.trace,
            recheck: &mut run.recheck,
            pruning: run.pruning,
        }
    }

    /// Runs a search of one queue's line under a limit.
    pub fn within<T>(&mut self, limit: RoomLimit, search: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.room_limit, limit);
        let found = search(self);
        self.room_limit = outer;
        found
    }

    /// Whether work may be skipped for the workload that is being judged. A trace needs a verdict on every candidate,
    /// and the bounds know nothing of boosts.
    pub fn may_prune(&self) -> bool {
        self.pruning == Pruning::On && !self.trace.is_detailed() && !self.is_boosted
    }

    /// Whether whole ranges of a line may be passed over. A trace must see each workload in focus judged.
    pub fn may_skip_workloads(&self) -> bool {
        self.pruning == Pruning::On && !self.trace.is_on()
    }

    /// A quota node's share by the scratch usage, with its history whether or not it borrows.
    pub fn share(&self, node: QuotaNodeId, smoothing: Smoothing) -> Share {
        self.view.tree_state.share(&self.scratch, node, smoothing)
    }

    /// The share that counts against a quota node, by the scratch usage (rule H6).
    pub fn effective_share(&self, node: QuotaNodeId, smoothing: Smoothing) -> Share {
        self.view.effective_share(&self.scratch, node, smoothing)
    }
}
