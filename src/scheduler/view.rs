//! One quota tree at one moment: all that a cycle reads and never changes.

use crate::{
    model::{Millis, QueueName, Time},
    state::{
        CellId, CycleId, NodeLocation, QueueNode, QuotaNodeId, QuotaTree, SchedulingPolicy, Share, Slot, Smoothing,
        State, TreeId, TreeState, TreeUsage, Workload,
    },
};

/// One quota tree at the moment of one cycle.
#[derive(Clone, Copy)]
pub(super) struct TreeView<'a> {
    pub state: &'a State,
    pub id: TreeId,
    pub tree_state: &'a TreeState,
    pub tree: &'a QuotaTree,
    pub policy: &'a SchedulingPolicy,
    pub now: Time,
    /// The cycle under way. The workloads that it has admitted are no candidates (rule K5).
    pub cycle_id: CycleId,
}

impl<'a> TreeView<'a> {
    /// The view of a tree in a cycle.
    pub fn new(state: &'a State, id: TreeId, now: Time, cycle_id: CycleId) -> Self {
        let tree_state = state.tree(id);
        Self { state, id, tree_state, tree: &tree_state.tree, policy: state.policy(), now, cycle_id }
    }

    /// The settings of a quota node that is known to be a ClusterQueue.
    pub fn queue(&self, node: QuotaNodeId) -> &'a QueueNode {
        self.tree[node].queue.as_ref().expect("only queues have workloads")
    }

    /// The name of a quota node that is known to be a ClusterQueue.
    pub fn queue_name(&self, node: QuotaNodeId) -> QueueName {
        self.queue(node).name.clone()
    }

    /// Where a quota node of this tree is among all the trees.
    pub fn location(&self, node: QuotaNodeId) -> NodeLocation {
        NodeLocation { tree: self.id, node }
    }

    /// The live workload in a slot.
    pub fn workload(&self, slot: Slot) -> &'a Workload {
        &self.state.workloads()[slot]
    }

    /// The share that counts against a quota node. History counts only while the node borrows, so that past borrowing
    /// never costs a team its own quota (rule H6).
    pub fn effective_share(&self, usage: &TreeUsage, node: QuotaNodeId, smoothing: Smoothing) -> Share {
        if usage.borrows(self.tree, node) { self.tree_state.share(usage, node, smoothing) } else { Share::ZERO }
    }

    /// The time from which a cell's flavor is drained, if a workload that started now might still run then (rule T8).
    pub fn drain_in_the_way(
        &self,
        workload: &Workload,
        queue: QuotaNodeId,
        cell: CellId,
        recheck: &mut RecheckTime,
    ) -> Option<Time> {
        let from = self.tree.drain_time(queue, cell)?;
        match self.queue(queue).spec.longest_stay(&workload.submission) {
            Some(stay) if self.now + stay <= from => {
                recheck.no_later_than(from - stay + Millis(1));
                None
            }
            _ => Some(from),
        }
    }

    /// Whether any workload is boosted now.
    pub fn has_boosts(&self) -> bool {
        self.state.boosted_at(self.now).next().is_some()
    }

    /// When the minimum run time of a workload that was admitted at this time ends, if that is still ahead (rule H7).
    pub fn min_run_time_end(&self, admitted_at: Time) -> Option<Time> {
        self.policy.min_admit_duration.map(|span| admitted_at + span).filter(|end| self.now < *end)
    }
}

/// The earliest time at which a test that a cycle made could come out differently, although nothing has happened.
///
/// Until then, running the cycle again would be in vain. Every test that reads the time must report here.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RecheckTime(Option<Time>);

impl RecheckTime {
    /// Notes a time at which a test could come out differently.
    pub fn no_later_than(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }

    /// The earliest time that was noted.
    pub fn time(self) -> Option<Time> {
        self.0
    }
}
