//! One quota tree at one moment: all that a cycle reads and never changes.

use crate::{
    model::{QueueName, Time},
    state::{
        CycleId, NodeLocation, QueueNode, QuotaNodeId, QuotaTree, SchedulingPolicy, Share, Slot, Smoothing, State,
        TreeId, TreeState, TreeUsage, Workload,
    },
};

#[derive(Clone, Copy)]
pub(super) struct TreeView<'a> {
    pub state: &'a State,
    pub id: TreeId,
    pub tree_state: &'a TreeState,
    pub tree: &'a QuotaTree,
    pub policy: &'a SchedulingPolicy,
    pub now: Time,
    /// The cycle under way. The workloads that it has admitted are no candidates (rule K5).
    pub stamp: CycleId,
}

impl<'a> TreeView<'a> {
    pub fn new(state: &'a State, id: TreeId, now: Time, stamp: CycleId) -> Self {
        let tree_state = state.tree(id);
        Self { state, id, tree_state, tree: &tree_state.tree, policy: state.policy(), now, stamp }
    }

    pub fn queue(&self, node: QuotaNodeId) -> &'a QueueNode {
        self.tree[node].queue.as_ref().expect("only queues have workloads")
    }

    pub fn queue_name(&self, node: QuotaNodeId) -> QueueName {
        self.queue(node).name.clone()
    }

    pub fn place(&self, node: QuotaNodeId) -> NodeLocation {
        NodeLocation { tree: self.id, node }
    }

    pub fn workload(&self, slot: Slot) -> &'a Workload {
        &self.state.workloads()[slot]
    }

    /// The share that counts against a node. History counts only while the node borrows (rule H6).
    pub fn effective_share(&self, usage: &TreeUsage, node: QuotaNodeId, blend: Smoothing) -> Share {
        if usage.borrows(self.tree, node) { self.tree_state.share(usage, node, blend) } else { Share::ZERO }
    }

    /// When the minimum run time of a workload that was admitted at this time ends, unless it has (rule H7).
    pub fn min_run_time_end(&self, admitted_at: Time) -> Option<Time> {
        self.policy.min_admit_duration.map(|span| admitted_at + span).filter(|end| self.now < *end)
    }
}

/// The earliest time at which a test that a cycle made could come out differently, although nothing has happened.
///
/// Until then, running the cycle again would be in vain. Every test that reads the time must report here.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Recheck(Option<Time>);

impl Recheck {
    pub fn no_later_than(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn time(self) -> Option<Time> {
        self.0
    }
}
