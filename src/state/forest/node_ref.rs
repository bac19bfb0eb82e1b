//! Questions about one ClusterQueue or Cohort.

use std::collections::BTreeMap;

use super::tree_state::TreeState;
use crate::{
    model::{Admission, Figures, FlavorResource, QueueName, QueueSpec, QuotaNodeKey},
    state::{
        State,
        amount::{WideAmount, figure},
        tree::{
            CellId, Inactive, NodeLocation, QueueNode, QuotaNode, QuotaNodeId, QuotaTree, ResourceVector, ShareFormula,
            ShareParts,
        },
        workloads::{QueueState, Workload},
    },
};

/// The quota, usage and history of one quota node in one flavor resource. Amounts are in the resource's stored unit.
#[derive(Debug, Clone, Copy)]
pub struct FlavorResourceStatus<'a> {
    /// The flavor resource that the figures are about.
    pub flavor_resource: &'a FlavorResource,
    /// Whether the quota node, or one below it, lists the flavor resource.
    pub is_listed: bool,
    /// The quota node's own `nominalQuota`.
    pub nominal_quota: WideAmount,
    /// The nominal quota, and all that the children lend (rule Q1).
    pub subtree_quota: WideAmount,
    /// The most that the quota node could get in an idle tree (rule Q5).
    pub potential: WideAmount,
    /// The quota beyond which usage counts as borrowed, if any does (rule S1).
    pub borrows_beyond: Option<WideAmount>,
    /// What Admitted and Stopping workloads hold. Reports go by this (rule K1).
    pub present_usage: WideAmount,
    /// How much of the present usage is borrowed.
    pub present_borrowing: WideAmount,
    /// What Admitted workloads and claims take. The scheduling rules go by this (rule K1).
    pub planned_usage: WideAmount,
    /// How much of the planned usage is borrowed.
    pub planned_borrowing: WideAmount,
    /// The moving average of borrowing (rule H3).
    pub history: f64,
}

/// How many workloads are in each phase.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct QueueCounts {
    /// The Pending workloads: queued, claiming or withheld.
    pub pending: usize,
    /// The Admitted workloads.
    pub admitted: usize,
    /// The Stopping workloads.
    pub stopping: usize,
}

/// One ClusterQueue or Cohort of a state.
#[derive(Debug, Clone, Copy)]
pub struct QuotaNodeRef<'a> {
    pub(crate) state: &'a State,
    /// The tree that holds the quota node.
    pub tree_state: &'a TreeState,
    /// Where the quota node is.
    pub location: NodeLocation,
}

/// The quota node's settings, and its relatives.
impl<'a> QuotaNodeRef<'a> {
    /// The quota node's kind and name.
    pub fn key(self) -> &'a QuotaNodeKey {
        &self.node().key
    }

    /// Whether this is a ClusterQueue, and not a Cohort.
    pub fn is_queue(self) -> bool {
        self.queue().is_some()
    }

    /// The name of a ClusterQueue. A Cohort gives `None`.
    pub fn queue_name(self) -> Option<&'a QueueName> {
        Some(&self.queue()?.name)
    }

    /// The spec of a ClusterQueue, which is the default one if it has no manifest. A Cohort gives `None`.
    pub fn queue_spec(self) -> Option<&'a QueueSpec> {
        Some(&self.queue()?.spec)
    }

    /// Why a ClusterQueue admits nothing, if that is so (rule I1).
    pub fn inactive(self) -> Option<&'a Inactive> {
        self.queue()?.inactive.as_ref()
    }

    /// Whether this is a ClusterQueue that orders its workloads by the usage of their LocalQueues (section A).
    pub fn orders_by_usage(self) -> bool {
        self.node().orders_by_usage()
    }

    /// The quota node's `fairSharing.weight`.
    pub fn weight(self) -> f64 {
        self.share_formula().weight
    }

    /// How the share follows from borrowing. The formula's offsets count along [`Self::all_flavor_resources`].
    pub fn share_formula(self) -> &'a ShareFormula {
        &self.node().formula
    }

    /// The Cohort above this quota node.
    pub fn parent(self) -> Option<Self> {
        self.node().parent.map(|node| self.relative(node))
    }

    /// The quota nodes directly below this one: Cohorts first, in order of name.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.node().children.iter().map(move |node| self.relative(*node))
    }

    /// The quota nodes from this one up to its root.
    pub fn path(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    /// The root of this quota node's tree.
    pub fn root(self) -> Self {
        self.relative(QuotaTree::ROOT)
    }

    /// The ClusterQueues at or below this quota node, depth first.
    pub fn queues(self) -> Vec<Self> {
        if self.is_queue() { vec![self] } else { self.children().flat_map(Self::queues).collect() }
    }

    /// All ClusterQueues of this quota node's tree, those nearest to the root first.
    pub fn queues_in_tree(self) -> impl Iterator<Item = Self> {
        self.tree_state.tree.node_ids().map(move |node| self.relative(node)).filter(|node| node.is_queue())
    }

    /// Whether two references from one state are to the same quota node.
    pub fn is_same_node(self, other: Self) -> bool {
        self.location == other.location
    }

    /// Whether two quota nodes of one state have the same root.
    pub fn is_in_same_tree(self, other: Self) -> bool {
        self.location.tree == other.location.tree
    }

    /// The quota node as its tree holds it.
    pub fn node(self) -> &'a QuotaNode {
        &self.tree_state.tree[self.location.node]
    }

    /// The settings that only a ClusterQueue has.
    pub fn queue(self) -> Option<&'a QueueNode> {
        self.node().queue.as_ref()
    }

    fn relative(self, node: QuotaNodeId) -> Self {
        Self { location: NodeLocation { node, ..self.location }, ..self }
    }
}

/// The quota node's quota, usage and share.
impl<'a> QuotaNodeRef<'a> {
    /// The share by present usage, as reports show it.
    pub fn share(self) -> ShareParts<'a> {
        self.tree_state.share_parts(&self.tree_state.present, self.location.node, self.state.policy.present)
    }

    /// Whether the quota node borrows anything, by present usage (rule S1).
    pub fn is_borrowing(self) -> bool {
        self.tree_state.present.borrows(&self.tree_state.tree, self.location.node)
    }

    /// The flavor resources that are listed or in use, in order of name.
    pub fn flavor_resources(self) -> impl Iterator<Item = FlavorResourceStatus<'a>> {
        self.cells().map(move |cell| self.status_of(cell))
    }

    /// The same as [`Self::flavor_resources`], with those that are neither listed nor in use any more. This list keeps
    /// its length and order for as long as [`State::tree_generation`] stays equal.
    pub fn all_flavor_resources(self) -> impl Iterator<Item = FlavorResourceStatus<'a>> {
        self.tree_state.tree.cell_ids(self.location.node).map(move |cell| self.status_of(cell))
    }

    /// The figures of one flavor resource, if the quota node has it.
    pub fn flavor_resource(self, flavor_resource: &FlavorResource) -> Option<FlavorResourceStatus<'a>> {
        Some(self.status_of(self.tree_state.tree.cell_named(self.location.node, flavor_resource)?))
    }

    /// What the quota node could take now, by planned usage. It is negative where more is in use than there is.
    pub fn planned_balance(self, flavor_resource: &FlavorResource) -> Option<WideAmount> {
        let TreeState { tree, planned, .. } = self.tree_state;
        Some(planned.balance(tree, tree.cell_named(self.location.node, flavor_resource)?))
    }

    /// The subtree quota of each resource, summed over its flavors.
    pub fn subtree_quota_by_resource(self) -> Figures {
        self.by_resource(|cell| self.tree_state.tree[cell].subtree_quota)
    }

    /// Whether this queue, or a Cohort above it, has given out more than there is of anything that an admission uses.
    pub fn is_overdrawn_in(self, admission: &Admission) -> bool {
        let TreeState { tree, present, .. } = self.tree_state;
        let resources = ResourceVector::of(admission, tree, self.location.node).unwrap_or_default();
        resources.positive().any(|item| present.is_overdrawn(tree, item.cell))
    }

    /// The flavor resources of which the quota node holds more than it may, each with the amount held and the limit.
    pub fn usage_above_limit(self) -> impl Iterator<Item = (&'a FlavorResource, WideAmount, WideAmount)> {
        self.cells().filter_map(move |cell| {
            let limit = self.usage_limit(cell)?;
            let used = self.tree_state.present[cell];
            (used > limit).then(|| (self.tree_state.tree.flavor_resource_of(cell), used, limit))
        })
    }

    /// The quota plus the borrowing limit. A root borrows from nobody, and a queue may hold nothing of a flavor resource
    /// that it no longer lists. A Cohort has no limit in such a one, so that the excess is laid only to the queue.
    fn usage_limit(self, cell: CellId) -> Option<WideAmount> {
        let cell = &self.tree_state.tree[cell];
        if !cell.listed && !self.is_queue() {
            return None;
        }
        let may_borrow = cell.listed && cell.parent.is_some();
        Some(if may_borrow { cell.subtree_quota + cell.borrowing_limit } else { cell.subtree_quota })
    }

    /// The cells that are listed or in use.
    pub fn cells(self) -> impl Iterator<Item = CellId> {
        let TreeState { tree, present, .. } = self.tree_state;
        tree.cell_ids(self.location.node).filter(|cell| tree[*cell].listed || present[*cell] > 0)
    }

    /// An amount of each cell, summed over the flavors of each resource.
    pub fn by_resource(self, amount_of: impl Fn(CellId) -> WideAmount) -> Figures {
        let mut sums = BTreeMap::<_, WideAmount>::new();
        for cell in self.cells() {
            *sums.entry(&self.tree_state.tree.flavor_resource_of(cell).resource).or_default() += amount_of(cell);
        }
        sums.into_iter().map(|(resource, sum)| (resource.clone(), figure(resource, sum))).collect()
    }

    #[inline]
    fn status_of(self, id: CellId) -> FlavorResourceStatus<'a> {
        let TreeState { tree, present, planned, history, .. } = self.tree_state;
        let cell = &tree[id];
        FlavorResourceStatus {
            flavor_resource: tree.flavor_resource_of(id),
            is_listed: cell.listed,
            nominal_quota: cell.nominal,
            subtree_quota: cell.subtree_quota,
            potential: cell.potential,
            borrows_beyond: cell.borrows_beyond(),
            present_usage: present[id],
            present_borrowing: cell.borrowed(present[id]),
            planned_usage: planned[id],
            planned_borrowing: cell.borrowed(planned[id]),
            history: history[id.index()],
        }
    }
}

/// The workloads of a ClusterQueue. A Cohort has none of its own.
impl<'a> QuotaNodeRef<'a> {
    /// How many workloads the quota node itself has.
    pub fn counts(self) -> QueueCounts {
        let queue = self.workloads();
        QueueCounts { pending: queue.pending(), admitted: queue.running.len(), stopping: queue.stopping }
    }

    /// How many workloads all the ClusterQueues at or below the quota node have.
    pub fn subtree_counts(self) -> QueueCounts {
        let mut sum = self.counts();
        for child in self.children().map(Self::subtree_counts) {
            sum.pending += child.pending;
            sum.admitted += child.admitted;
            sum.stopping += child.stopping;
        }
        sum
    }

    /// The workloads of the pending queue, in no useful order.
    pub fn queued_workloads(self) -> impl Iterator<Item = &'a Workload> {
        self.workloads().pending_queue.members().map(move |slot| &self.state.workloads[slot])
    }

    /// The workloads of the pending queue, in the order of their turns (rule P1).
    pub fn queued_workloads_in_order(self) -> Vec<&'a Workload> {
        let mut queued: Vec<&Workload> = self.queued_workloads().collect();
        queued.sort_by_cached_key(|workload| {
            let usage = self.orders_by_usage().then(|| self.state.local_queue_usage_of(workload));
            (usage, workload.queue_order())
        });
        queued
    }

    /// The pending workloads that have a claim on the queue, the earliest claim first.
    pub fn claimants(self) -> impl Iterator<Item = &'a Workload> {
        let workloads = &self.state.workloads;
        let slots = self.tree_state.claims.values();
        slots
            .filter(move |slot| workloads.index_entry(**slot).is_some_and(|entry| entry.location == self.location))
            .map(|slot| &workloads[*slot])
    }

    /// The Admitted workloads, in the order in which they would be victims (rule V3).
    pub fn admitted_workloads(self) -> impl Iterator<Item = &'a Workload> {
        self.workloads().running.values().map(move |candidate| &self.state.workloads[candidate.slot])
    }

    /// The indexes of the queue's workloads.
    pub fn workloads(self) -> &'a QueueState {
        self.tree_state.queue(self.location.node)
    }
}
