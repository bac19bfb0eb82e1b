//! The fixed part of a quota tree: its quota nodes, and the figures that follow from manifests alone.

use std::{
    ops::{Index, Range},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::{
    ids::{CellId, FlavorResourceId, QuotaNodeId},
    share::ShareFormula,
};
use crate::{
    model::{FlavorName, FlavorPreference, FlavorResource, QueueName, QueueSpec, QuotaNodeKey, StopPolicy, Time},
    state::amount::WideAmount,
};

/// A root Cohort with all that is below it, or a ClusterQueue that has no Cohort. It is indexed by its ids.
#[derive(Debug)]
pub struct QuotaTree {
    /// The root comes first, and every quota node before its children.
    pub(super) nodes: Vec<QuotaNode>,
    pub(super) cells: Vec<Cell>,
    /// In order of name.
    pub(super) flavor_resources: Vec<FlavorResource>,
    /// The ids of all the tree's flavor resources, for callers that need them as a slice.
    pub(crate) flavor_resource_ids: Vec<FlavorResourceId>,
    /// Whether every ClusterQueue of the tree has `handedOver`.
    pub is_handed_over: bool,
}

/// A ClusterQueue or a Cohort.
#[derive(Debug)]
pub struct QuotaNode {
    pub(crate) key: QuotaNodeKey,
    pub(crate) parent: Option<QuotaNodeId>,
    pub(crate) children: Vec<QuotaNodeId>,
    /// How many Cohorts are above the node.
    pub(crate) depth: u32,
    /// The length of the longest path down from the node, without inactive queues (rule Q7).
    pub(super) height: u32,
    /// The indexes of the node's cells, in order of flavor resource.
    pub(in crate::state) cells: Range<usize>,
    /// How the node's share follows from its borrowing.
    pub formula: ShareFormula,
    /// What only a ClusterQueue has. It is `None` for a Cohort.
    pub queue: Option<QueueNode>,
}

impl QuotaNode {
    /// Whether this is a ClusterQueue that orders its workloads by the usage of their LocalQueues (section A).
    pub fn orders_by_usage(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.orders_by_usage)
    }
}

/// The settings of a quota node that is a ClusterQueue.
#[derive(Debug)]
pub struct QueueNode {
    /// The ClusterQueue's name.
    pub name: QueueName,
    /// The ClusterQueue's spec, or the default one if it has no manifest.
    pub spec: Arc<QueueSpec>,
    /// Why the queue admits nothing, if that is so.
    pub inactive: Option<Inactive>,
    /// How the queue ranks flavors (rules F8 and M8).
    pub(crate) preference: FlavorPreference,
    /// Whether the queue orders its workloads by the usage of their LocalQueues (section A).
    pub orders_by_usage: bool,
    /// The cells of each flavor of each resource group.
    pub(crate) resource_groups: SmallVec<[GroupCells; 1]>,
    /// The queue's flavors that are drained, each with the time from which it is (rule T8).
    pub(super) drains: Vec<(FlavorName, Time)>,
}

impl QuotaTree {
    /// The time from which the flavor of one of a queue's cells is drained, if it is.
    pub fn drain_time(&self, queue: QuotaNodeId, cell: CellId) -> Option<Time> {
        let mut drains = self[queue].queue.as_ref()?.drains.iter();
        drains.find(|(flavor, _)| *flavor == self.flavor_resource_of(cell).flavor).map(|(_, time)| *time)
    }
}

/// The cells of each flavor of one resource group.
pub(crate) type GroupCells = SmallVec<[SmallVec<[CellId; 4]>; 1]>;

/// Why a ClusterQueue admits nothing (rule I1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Inactive {
    /// The queue has a `stopPolicy`.
    Stopped {
        /// The policy that stops the queue.
        stop_policy: StopPolicy,
    },
    /// The queue is handed over, and has the annotation `fairlog.dev/hold` or is being deleted.
    Held,
    /// The queue lists a ResourceFlavor that does not exist.
    FlavorNotFound {
        /// The first such flavor.
        flavor: FlavorName,
    },
    /// The Cohorts above the queue form a cycle.
    CohortCycle,
    /// Only a log of another scheduler can hold workloads of a queue that has no manifest.
    NoManifest,
}

/// The quota of one quota node in one flavor resource.
#[derive(Debug, Clone)]
pub struct Cell {
    pub(crate) flavor_resource: FlavorResourceId,
    /// The cell of the same flavor resource at the parent.
    pub(in crate::state) parent: Option<CellId>,
    /// The height of the cell's quota node.
    pub(super) height: u32,
    /// Whether this quota node, or one below it, lists the flavor resource. Otherwise it is only still in use.
    pub listed: bool,
    /// The quota node's own `nominalQuota`.
    pub nominal: WideAmount,
    /// The subtree quota: the nominal quota, and all that the children lend (rule Q1).
    pub subtree_quota: WideAmount,
    /// The part of the subtree quota that a `lendingLimit` keeps from the parent (rule Q2).
    pub(super) kept: WideAmount,
    pub(crate) borrowing_limit: WideAmount,
    /// The most that can be drawn from the parent: what is lent to the parent, plus the borrowing limit.
    pub(super) draw_limit: WideAmount,
    /// The most that the quota node could get in an idle tree (rule Q5).
    pub potential: WideAmount,
}

impl Cell {
    /// The quota beyond which usage counts as borrowed. Nothing is borrowed at a root, or of what nobody lists (rules
    /// S1 and H1).
    pub fn borrows_beyond(&self) -> Option<WideAmount> {
        (self.listed && self.parent.is_some()).then_some(self.subtree_quota)
    }

    /// How much of a usage is borrowed.
    pub fn borrowed(&self, used: WideAmount) -> WideAmount {
        self.borrows_beyond().map_or(0, |quota| (used - quota).max(0))
    }
}

impl QuotaTree {
    /// The id of every tree's root.
    pub const ROOT: QuotaNodeId = QuotaNodeId::FIRST;

    /// All quota nodes, each before its children.
    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = QuotaNodeId> + ExactSizeIterator + use<> {
        (0..self.nodes.len()).map(QuotaNodeId::new)
    }

    /// The cells of one quota node, in order of flavor resource.
    pub fn cell_ids(&self, node: QuotaNodeId) -> impl Iterator<Item = CellId> + use<> {
        self[node].cells.clone().map(CellId::new)
    }

    /// The cells of all quota nodes, in order of id.
    pub(in crate::state) fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The quota nodes from one up to the root.
    pub(crate) fn path(&self, node: QuotaNodeId) -> impl Iterator<Item = QuotaNodeId> {
        std::iter::successors(Some(node), |node| self[*node].parent)
    }

    /// The cells of one flavor resource, from one quota node up to the root.
    pub(in crate::state) fn cell_path(&self, cell: CellId) -> impl Iterator<Item = CellId> {
        std::iter::successors(Some(cell), |cell| self[*cell].parent)
    }

    /// The child of `cohort` that is or contains `node`.
    pub(crate) fn child_towards(&self, cohort: QuotaNodeId, node: QuotaNodeId) -> Option<QuotaNodeId> {
        self.path(node).find(|ancestor| self[*ancestor].parent == Some(cohort))
    }

    /// The *sides* of two queues: the two children of their lowest common Cohort that contain them (rule FP5).
    pub(crate) fn sides(&self, mut ours: QuotaNodeId, mut theirs: QuotaNodeId) -> (QuotaNodeId, QuotaNodeId) {
        while self[ours].parent != self[theirs].parent {
            let deeper = if self[ours].depth > self[theirs].depth { &mut ours } else { &mut theirs };
            *deeper = self[*deeper].parent.unwrap_or(Self::ROOT);
        }
        (ours, theirs)
    }

    /// A quota node's cell for a flavor resource, if it has one.
    pub(super) fn cell(&self, node: QuotaNodeId, flavor_resource: FlavorResourceId) -> Option<CellId> {
        let cells = &self[node].cells;
        let offset =
            self.cells[cells.clone()].binary_search_by_key(&flavor_resource, |cell| cell.flavor_resource).ok()?;
        Some(CellId::new(cells.start + offset))
    }

    /// A quota node's cell for a flavor resource that is given by name, if it has one.
    pub fn cell_named(&self, node: QuotaNodeId, flavor_resource: &FlavorResource) -> Option<CellId> {
        self.cell(node, FlavorResourceId::new(self.flavor_resources.binary_search(flavor_resource).ok()?))
    }

    /// The name of a cell's flavor resource.
    pub fn flavor_resource_of(&self, cell: CellId) -> &FlavorResource {
        &self[self[cell].flavor_resource]
    }
}

macro_rules! index {
    ($id:ty, $field:ident, $item:ty) => {
        impl Index<$id> for QuotaTree {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }
    };
}

index!(QuotaNodeId, nodes, QuotaNode);
index!(CellId, cells, Cell);
index!(FlavorResourceId, flavor_resources, FlavorResource);
