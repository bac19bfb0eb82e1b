//! What changes in a tree between two manifests: usage, history, lines, candidates and claims.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use super::{
    Borrowing, CellId, CycleId, NodeLocation, PendingQueue, QueueNode, QuotaNode, QuotaNodeId, QuotaTree,
    ResourceVector, SchedulingPolicy, Share, ShareParts, Slot, Smoothing, TreeUsage, WideAmount, figure, memory::Meter,
    to_float,
};
use crate::model::{Figures, FlavorResource, Millis, QuotaNodeKey, Seq, Time, UsageIntegral};

#[derive(Debug, Clone)]
pub struct TreeState {
    pub tree: Arc<QuotaTree>,
    /// Admitted workloads and claims (rule K1).
    pub planned: TreeUsage,
    /// Admitted and Stopping workloads.
    pub present: TreeUsage,
    /// By cell (rule H3).
    pub history: Vec<f64>,
    pub(super) meters: Vec<Meter>,
    /// By node. Those of cohorts stay empty.
    pub(super) queues: Vec<QueueState>,
    /// The earliest first.
    pub claims: BTreeMap<Seq, Slot>,
    /// The Stopping workloads, by the event that evicted each.
    pub stopping: BTreeMap<Seq, Slot>,
}

#[derive(Debug, Clone, Default)]
pub struct QueueState {
    pub line: PendingQueue,
    /// The Admitted workloads, kept in the order in which they would be victims.
    pub running: BTreeMap<VictimOrder, Candidate>,
    /// The same workloads by what they use. Bounds over these classes spare a search most of its candidates.
    pub sizes: BTreeMap<ResourceVector, SizeClass>,
    pub claims: usize,
    pub stopping: usize,
    /// Pending workloads that have no claim and are in no line.
    pub withheld: usize,
}

impl QueueState {
    pub fn pending(&self) -> usize {
        self.line.len() + self.claims + self.withheld
    }
}

/// Rule V3, among the workloads of queues other than the preemptor's, or among those of that queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimOrder {
    pub priority: i32,
    pub admitted: Reverse<CycleId>,
    pub submitted_seq: Seq,
}

/// An Admitted workload, with all that a search for victims reads.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub slot: Slot,
    pub queue: QuotaNodeId,
    pub order: VictimOrder,
    pub admitted_at: Time,
    pub resources: ResourceVector,
    /// When it was admitted, or last reported a checkpoint.
    pub saved_at: Time,
    /// Its own `checkpointInterval`, or else its queue's default.
    pub checkpoint_interval: Option<Millis>,
    /// The sum of its unsaved times at its preemptions so far (rule W5).
    pub loss: Millis,
}

impl Candidate {
    /// How long the workload may have run without saving its work (rule W1).
    pub fn unsaved_time(&self, now: Time) -> Millis {
        (now - self.saved_at).min(self.checkpoint_interval.unwrap_or(Millis::MAX))
    }
}

/// The Admitted workloads of one queue that use the same amounts. Each is told from the others by its age.
#[derive(Debug, Clone, Default)]
pub struct SizeClass {
    admissions: BTreeSet<(Time, Seq)>,
    /// Of those that have reported a checkpoint.
    checkpoints: BTreeSet<(Time, Seq)>,
    /// Of those that have a checkpoint interval.
    intervals: BTreeSet<(Millis, Seq)>,
}

impl SizeClass {
    /// When the member that has run longest was admitted.
    pub fn first_admission(&self) -> Option<Time> {
        self.admissions.first().map(|(time, _)| *time)
    }

    /// The least unsaved time among the members (rule W1).
    pub fn least_unsaved_time(&self, now: Time) -> Millis {
        let last_saved = self.admissions.last().max(self.checkpoints.last());
        let shortest_interval = self.intervals.first().map_or(Millis::MAX, |(interval, _)| *interval);
        last_saved.map_or(Millis::MAX, |(time, _)| now - *time).min(shortest_interval)
    }
}

impl QueueState {
    pub(super) fn add_running(&mut self, candidate: Candidate) {
        let class = self.sizes.entry(candidate.resources.clone()).or_default();
        let submitted_seq = candidate.order.submitted_seq;
        class.admissions.insert((candidate.admitted_at, submitted_seq));
        if candidate.saved_at > candidate.admitted_at {
            class.checkpoints.insert((candidate.saved_at, submitted_seq));
        }
        if let Some(interval) = candidate.checkpoint_interval {
            class.intervals.insert((interval, submitted_seq));
        }
        self.running.insert(candidate.order, candidate);
    }

    pub(super) fn remove_running(&mut self, order: VictimOrder) {
        let Some(candidate) = self.running.remove(&order) else { return };
        let Entry::Occupied(mut class) = self.sizes.entry(candidate.resources) else { return };
        let SizeClass { admissions, checkpoints, intervals } = class.get_mut();
        admissions.remove(&(candidate.admitted_at, order.submitted_seq));
        checkpoints.remove(&(candidate.saved_at, order.submitted_seq));
        if let Some(interval) = candidate.checkpoint_interval {
            intervals.remove(&(interval, order.submitted_seq));
        }
        if admissions.is_empty() {
            class.remove();
        }
    }
}

impl TreeState {
    pub(super) fn new(tree: QuotaTree, now: Time) -> Self {
        Self {
            planned: TreeUsage::idle(&tree),
            present: TreeUsage::idle(&tree),
            history: vec![0.0; tree.cells.len()],
            meters: vec![Meter { area: UsageIntegral::default(), until: now }; tree.cells.len()],
            queues: vec![QueueState::default(); tree.nodes.len()],
            claims: BTreeMap::new(),
            stopping: BTreeMap::new(),
            tree: Arc::new(tree),
        }
    }

    pub fn queue(&self, node: QuotaNodeId) -> &QueueState {
        &self.queues[node.index()]
    }

    pub fn share(&self, usage: &TreeUsage, node: QuotaNodeId, blend: Smoothing) -> Share {
        self.tree[node].formula.share(blend, self.borrowing(usage, node))
    }

    pub fn share_parts(&self, usage: &TreeUsage, node: QuotaNodeId, blend: Smoothing) -> ShareParts<'_> {
        self.tree[node].formula.parts(blend, self.borrowing(usage, node))
    }

    fn borrowing(&self, usage: &TreeUsage, node: QuotaNodeId) -> impl Fn(usize) -> Borrowing {
        let first = self.tree[node].cells.start;
        move |offset| {
            let cell = CellId::new(first + offset);
            Borrowing { now: to_float(self.tree[cell].borrowed(usage[cell])), history: self.history[cell.index()] }
        }
    }
}

/// A node as reports show it, by present usage.
#[derive(Debug, Clone, Copy)]
pub struct QuotaNodeRef<'a> {
    pub tree_state: &'a TreeState,
    pub(super) policy: &'a SchedulingPolicy,
    pub place: NodeLocation,
}

impl<'a> QuotaNodeRef<'a> {
    pub fn node(self) -> &'a QuotaNode {
        &self.tree_state.tree[self.place.node]
    }

    pub fn key(self) -> &'a QuotaNodeKey {
        &self.node().key
    }

    pub fn queue(self) -> Option<&'a QueueNode> {
        self.node().queue.as_ref()
    }

    pub fn workloads(self) -> &'a QueueState {
        self.tree_state.queue(self.place.node)
    }

    pub fn parent(self) -> Option<Self> {
        self.node().parent.map(|node| self.at(node))
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.node().children.iter().map(move |node| self.at(*node))
    }

    /// From this node up to its root.
    pub fn path(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// The queues at or below this node.
    pub fn queues(self) -> Vec<Self> {
        if self.queue().is_some() { vec![self] } else { self.children().flat_map(Self::queues).collect() }
    }

    fn at(self, node: QuotaNodeId) -> Self {
        Self { place: NodeLocation { node, ..self.place }, ..self }
    }

    pub fn share(self) -> ShareParts<'a> {
        self.tree_state.share_parts(&self.tree_state.present, self.place.node, self.policy.present)
    }

    /// The cells that are listed or in use.
    pub fn cells(self) -> impl Iterator<Item = CellId> {
        let tree_state = self.tree_state;
        tree_state
            .tree
            .cell_ids(self.place.node)
            .filter(|cell| tree_state.tree[*cell].listed || tree_state.present[*cell] > 0)
    }

    /// The pairs in which this node holds more than its quota and its borrowing limit allow, each with the amount held
    /// and that limit. A root borrows from nobody, and a queue may hold nothing of a pair that it no longer lists.
    pub fn usage_above_limit(self) -> impl Iterator<Item = (&'a FlavorResource, WideAmount, WideAmount)> {
        let tree = &*self.tree_state.tree;
        self.cells().filter_map(move |id| {
            let cell = &tree[id];
            let limit = match cell.parent {
                _ if !cell.listed && self.queue().is_none() => return None,
                Some(_) if cell.listed => cell.total + cell.borrowing_limit,
                _ => cell.total,
            };
            let used = self.tree_state.present[id];
            (used > limit).then(|| (tree.flavor_resource_of(id), used, limit))
        })
    }

    /// A figure of each cell, summed over the flavors of each resource.
    pub fn by_resource(self, total: impl Fn(CellId) -> WideAmount) -> Figures {
        let mut totals = BTreeMap::<_, WideAmount>::new();
        for cell in self.cells() {
            *totals.entry(&self.tree_state.tree.flavor_resource_of(cell).resource).or_default() += total(cell);
        }
        totals.into_iter().map(|(resource, total)| (resource.clone(), figure(resource, total))).collect()
    }
}
