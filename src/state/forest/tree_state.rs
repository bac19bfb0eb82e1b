//! What changes in a quota tree while its manifests stay the same: usage, history and workloads.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{Seq, Time, UsageIntegral},
    state::{
        amount::to_float,
        history::{AverageStep, BorrowingHistory, Smoothing, UsageMeter},
        tree::{Borrowing, CellId, QuotaNodeId, QuotaTree, Renumbering, ResourceVector, Share, ShareParts, TreeUsage},
        workloads::{Candidate, IndexEntry, PendingQueue, QueueState, Slot, Workload, WorkloadStatus},
    },
};

/// A quota tree with its usage, its history and its workloads.
#[derive(Debug, Clone)]
pub struct TreeState {
    /// The quota nodes and their quota.
    pub tree: Arc<QuotaTree>,
    /// The usage of Admitted workloads and claims, which the scheduling rules go by (rule K1).
    pub planned: TreeUsage,
    /// The usage of Admitted and Stopping workloads, which reports and history go by (rule K1).
    pub present: TreeUsage,
    /// The moving average of each cell's borrowing (rule H3).
    pub history: Vec<f64>,
    /// Each cell's present usage since the last sample.
    meters: Vec<UsageMeter>,
    /// The workloads of each quota node. Those of Cohorts stay empty.
    queues: Vec<QueueState>,
    /// The workloads that have a claim, by the event that made it.
    pub claims: BTreeMap<Seq, Slot>,
    /// The Stopping workloads, by the event that evicted each.
    pub(crate) stopping: BTreeMap<Seq, Slot>,
    /// Whether the last cycle found no head that could act. This only lets the next one skip work.
    pub(crate) was_blocked: bool,
}

/// What adding or removing a workload means for the scheduler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::state) enum CycleImpact {
    /// The usage has changed, so any queue may fare differently in the next cycle.
    Usage,
    /// Only the line of the workload's own queue has changed.
    Line,
    /// No cycle looks at the workload: it is withheld, or behind another of its equivalence class.
    Unchanged,
}

impl TreeState {
    /// An idle tree without history.
    pub(super) fn new(tree: QuotaTree, now: Time) -> Self {
        let cell_count = tree.cells().len();
        Self {
            planned: TreeUsage::idle(&tree),
            present: TreeUsage::idle(&tree),
            history: vec![0.0; cell_count],
            meters: vec![UsageMeter::new(UsageIntegral::default(), now); cell_count],
            queues: tree.node_ids().map(|node| QueueState::new(&tree[node])).collect(),
            claims: BTreeMap::new(),
            stopping: BTreeMap::new(),
            was_blocked: false,
            tree: Arc::new(tree),
        }
    }

    /// The workloads of a ClusterQueue. A Cohort has none.
    pub(crate) fn queue(&self, node: QuotaNodeId) -> &QueueState {
        &self.queues[node.index()]
    }

    /// The pending queue of a ClusterQueue, to change its order.
    pub(in crate::state) fn pending_queue_mut(&mut self, node: QuotaNodeId) -> &mut PendingQueue {
        &mut self.queues[node.index()].pending_queue
    }

    /// Moves the workloads and the usage of one queue here from an earlier build of the trees.
    pub(in crate::state) fn take_over_queue(
        &mut self,
        earlier: &mut Self,
        old: QuotaNodeId,
        renumbering: &Renumbering<'_>,
    ) {
        let mut queue = std::mem::take(&mut earlier.queues[old.index()]);
        queue.renumber(renumbering);
        self.queues[renumbering.location.node.index()] = queue;
        self.planned.add_renumbered(&earlier.planned, earlier.tree.cell_ids(old), renumbering);
        self.present.add_renumbered(&earlier.present, earlier.tree.cell_ids(old), renumbering);
    }

    /// Lists a workload of a queue that was taken over among the tree's claims or Stopping workloads, if it is one.
    pub(in crate::state) fn take_over_workload(&mut self, slot: Slot, workload: &Workload) {
        match workload.status {
            WorkloadStatus::Claiming { decision, .. } => drop(self.claims.insert(decision, slot)),
            WorkloadStatus::Stopping { eviction, .. } => drop(self.stopping.insert(eviction, slot)),
            WorkloadStatus::Waiting | WorkloadStatus::Admitted { .. } => {}
        }
    }

    /// The share that a quota node has under some usage, with its history.
    pub(crate) fn share(&self, usage: &TreeUsage, node: QuotaNodeId, smoothing: Smoothing) -> Share {
        self.tree[node].formula.share(smoothing, self.borrowing(usage, node))
    }

    /// The same as [`Self::share`], with what the share is made of.
    pub(crate) fn share_parts(&self, usage: &TreeUsage, node: QuotaNodeId, smoothing: Smoothing) -> ShareParts<'_> {
        self.tree[node].formula.parts(smoothing, self.borrowing(usage, node))
    }

    /// A quota node's borrowing, by the offset among its cells.
    fn borrowing(&self, usage: &TreeUsage, node: QuotaNodeId) -> impl Fn(usize) -> Borrowing {
        let first_cell = self.tree[node].cells.start;
        move |offset| {
            let cell = CellId::new(first_cell + offset);
            Borrowing { now: to_float(self.tree[cell].borrowed(usage[cell])), history: self.history[cell.index()] }
        }
    }

    /// Enters a workload in the usage and in the lists that its status calls for.
    pub(in crate::state) fn add_workload(
        &mut self,
        slot: Slot,
        workload: &Workload,
        entry: &IndexEntry,
        now: Time,
    ) -> CycleImpact {
        if workload.held().is_some() {
            self.advance_meters(&entry.resources, now);
            self.present.add(&self.tree, &entry.resources);
        }
        let queue = &mut self.queues[entry.location.node.index()];
        match workload.status {
            WorkloadStatus::Waiting if entry.is_queued => {
                let is_class_head = queue.pending_queue.insert(slot, workload);
                return if is_class_head { CycleImpact::Line } else { CycleImpact::Unchanged };
            }
            WorkloadStatus::Waiting => {
                queue.withheld += 1;
                return CycleImpact::Unchanged;
            }
            WorkloadStatus::Claiming { decision, .. } => {
                self.planned.add(&self.tree, &entry.resources);
                self.claims.insert(decision, slot);
                queue.claims += 1;
            }
            WorkloadStatus::Admitted { .. } => {
                self.planned.add(&self.tree, &entry.resources);
                queue.add_candidate(candidate(&self.tree, slot, workload, entry));
            }
            WorkloadStatus::Stopping { eviction, .. } => {
                self.stopping.insert(eviction, slot);
                queue.stopping += 1;
            }
        }
        CycleImpact::Usage
    }

    /// The reverse of [`Self::add_workload`]. The workload must be as it was when it was added.
    pub(in crate::state) fn remove_workload(
        &mut self,
        workload: &Workload,
        entry: &IndexEntry,
        now: Time,
    ) -> CycleImpact {
        if workload.held().is_some() {
            self.advance_meters(&entry.resources, now);
            self.present.remove(&self.tree, &entry.resources);
        }
        let queue = &mut self.queues[entry.location.node.index()];
        match workload.status {
            WorkloadStatus::Waiting if entry.is_queued => {
                let was_class_head = queue.pending_queue.remove(workload);
                return if was_class_head { CycleImpact::Line } else { CycleImpact::Unchanged };
            }
            WorkloadStatus::Waiting => {
                queue.withheld -= 1;
                return CycleImpact::Unchanged;
            }
            WorkloadStatus::Claiming { decision, .. } => {
                self.planned.remove(&self.tree, &entry.resources);
                self.claims.remove(&decision);
                queue.claims -= 1;
            }
            WorkloadStatus::Admitted { .. } => {
                self.planned.remove(&self.tree, &entry.resources);
                queue.remove_candidate(workload.victim_order().expect("the workload is Admitted"));
            }
            WorkloadStatus::Stopping { eviction, .. } => {
                self.stopping.remove(&eviction);
                queue.stopping -= 1;
            }
        }
        CycleImpact::Usage
    }

    /// A cell's history, with its usage from the last sample up to `now`.
    pub(super) fn history_at(&self, cell: CellId, now: Time) -> BorrowingHistory {
        BorrowingHistory { history: self.history[cell.index()], integral: self.meter_reading(cell, now) }
    }

    /// Gives a cell the history that it had before the tree was built.
    pub(super) fn restore_history(&mut self, cell: CellId, saved: BorrowingHistory, now: Time) {
        self.history[cell.index()] = saved.history;
        self.meters[cell.index()] = UsageMeter::new(saved.integral, now);
    }

    /// Decays all history as for a sample in which nothing was borrowed, and sets the meters back to 0.
    pub(super) fn begin_sampling_interval(&mut self, step: AverageStep, now: Time) {
        for average in &mut self.history {
            *average = step.next(*average, 0);
        }
        self.meters.fill(UsageMeter::new(UsageIntegral::default(), now));
    }

    fn meter_reading(&self, cell: CellId, now: Time) -> UsageIntegral {
        let used = self.present[cell];
        self.meters[cell.index()].reading(used, self.tree[cell].borrowed(used), now)
    }

    /// Brings up to date the meters whose present usage these resources are about to change.
    fn advance_meters(&mut self, resources: &ResourceVector, now: Time) {
        for item in resources.iter() {
            for cell in self.tree.cell_path(item.cell) {
                self.meters[cell.index()] = UsageMeter::new(self.meter_reading(cell, now), now);
            }
        }
    }
}

fn candidate(tree: &QuotaTree, slot: Slot, workload: &Workload, entry: &IndexEntry) -> Candidate {
    let queue = tree[entry.location.node].queue.as_ref();
    let default_interval = queue.and_then(|queue| queue.spec.workload_defaults.checkpoint_interval);
    Candidate {
        slot,
        queue: entry.location.node,
        order: workload.victim_order().expect("only an Admitted workload is a candidate"),
        admitted_at: workload.since,
        resources: entry.resources.clone(),
        saved_at: workload.saved_at(),
        checkpoint_interval: workload.submission.checkpoint_interval.or(default_interval),
        loss: workload.loss,
    }
}
