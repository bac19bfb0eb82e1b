//! The fixed part of a quota tree: its nodes, and the figures that follow from manifests alone.
//!
//! A *cell* is one pair at one node. Each cell knows the same pair's cell at the parent, so the
//! arithmetic of section Q follows dense ids and never looks up a name.

use std::{
    ops::{Index, Range},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ShareFormula;
use crate::model::{
    Figure, FlavorName, FlavorPreference, FlavorResource, QueueName, QueueSpec, QuotaNodeKey, ResourceName, StopPolicy,
};

macro_rules! id {
    ($($type:ident),+) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(u32);

        impl $type {
            pub const FIRST: Self = Self(0);

            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )+};
}

id!(TreeId, QuotaNodeId, CellId, FlavorResourceId, Slot);

/// A sum of amounts. It is wide enough that adding and removing requests is always exact.
pub type WideAmount = i128;

/// Stands for a quota or a limit without bound: no sum of requests comes near it.
pub const UNLIMITED: WideAmount = 1 << 100;

pub fn to_float(total: WideAmount) -> f64 {
    // The narrow conversion is one instruction, and the wide one a library call.
    i64::try_from(total).map_or_else(|_| total as f64, |narrow| narrow as f64)
}

/// A total in natural units.
pub fn figure(resource: &ResourceName, total: WideAmount) -> Figure {
    resource.natural(if total > UNLIMITED / 2 { f64::INFINITY } else { to_float(total) })
}

/// Where a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NodeLocation {
    pub tree: TreeId,
    pub node: QuotaNodeId,
}

#[derive(Debug)]
pub struct QuotaTree {
    /// The root first, and every node before its children.
    pub nodes: Vec<QuotaNode>,
    pub cells: Vec<Cell>,
    /// In order of name.
    pub flavor_resources: Vec<FlavorResource>,
    pub flavor_resource_ids: Vec<FlavorResourceId>,
}

#[derive(Debug)]
pub struct QuotaNode {
    pub key: QuotaNodeKey,
    pub parent: Option<QuotaNodeId>,
    pub children: Vec<QuotaNodeId>,
    pub depth: u32,
    /// Rule Q7.
    pub height: u32,
    /// In order of pair.
    pub cells: Range<usize>,
    pub formula: ShareFormula,
    /// `None` for a cohort.
    pub queue: Option<QueueNode>,
}

#[derive(Debug)]
pub struct QueueNode {
    pub name: QueueName,
    pub spec: Arc<QueueSpec>,
    pub inactive: Option<Inactive>,
    /// How it ranks flavors (rules F8, M8).
    pub preference: FlavorPreference,
    /// Whether section A applies to it.
    pub orders_by_usage: bool,
}

/// Why a ClusterQueue admits nothing (rule I1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Inactive {
    Stopped {
        stop_policy: StopPolicy,
    },
    FlavorNotFound {
        flavor: FlavorName,
    },
    CohortCycle,
    /// Only a log of another scheduler can hold workloads of a queue that has no manifest.
    NoManifest,
}

#[derive(Debug, Clone)]
pub struct Cell {
    pub flavor_resource: FlavorResourceId,
    pub parent: Option<CellId>,
    /// The height of its node.
    pub height: u32,
    /// Whether this node, or one below it, lists the pair. Otherwise it is only still in use.
    pub listed: bool,
    pub nominal: WideAmount,
    /// Subtree quota (rule Q1).
    pub total: WideAmount,
    /// Rule Q2.
    pub kept: WideAmount,
    pub borrowing_limit: WideAmount,
    /// The most that can be drawn from the parent: what is lent to it, and the borrowing limit.
    pub draw_limit: WideAmount,
    /// Rule Q5.
    pub potential: WideAmount,
}

impl QuotaNode {
    pub fn orders_by_usage(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.orders_by_usage)
    }
}

impl Cell {
    /// The quota beyond which usage counts as borrowed, if any does (rules S1, H1).
    pub fn borrows_beyond(&self) -> Option<WideAmount> {
        (self.listed && self.parent.is_some()).then_some(self.total)
    }

    pub fn borrowed(&self, used: WideAmount) -> WideAmount {
        self.borrows_beyond().map_or(0, |quota| (used - quota).max(0))
    }
}

impl QuotaTree {
    pub const ROOT: QuotaNodeId = QuotaNodeId::FIRST;

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = QuotaNodeId> + use<> {
        (0..self.nodes.len()).map(QuotaNodeId::new)
    }

    pub fn cell_ids(&self, node: QuotaNodeId) -> impl Iterator<Item = CellId> + use<> {
        self[node].cells.clone().map(CellId::new)
    }

    /// From a node up to the root.
    pub fn path(&self, node: QuotaNodeId) -> impl Iterator<Item = QuotaNodeId> {
        std::iter::successors(Some(node), |node| self[*node].parent)
    }

    /// The child of `cohort` that is or contains `node`.
    pub fn child_towards(&self, cohort: QuotaNodeId, node: QuotaNodeId) -> Option<QuotaNodeId> {
        self.path(node).find(|step| self[*step].parent == Some(cohort))
    }

    /// The two children of the lowest cohort above both queues (rule FP5).
    pub fn sides(&self, mut ours: QuotaNodeId, mut theirs: QuotaNodeId) -> (QuotaNodeId, QuotaNodeId) {
        while self[ours].parent != self[theirs].parent {
            let deeper = if self[ours].depth > self[theirs].depth { &mut ours } else { &mut theirs };
            *deeper = self[*deeper].parent.unwrap_or(Self::ROOT);
        }
        (ours, theirs)
    }

    pub fn cell(&self, node: QuotaNodeId, flavor_resource: FlavorResourceId) -> Option<CellId> {
        let cells = &self[node].cells;
        let offset =
            self.cells[cells.clone()].binary_search_by_key(&flavor_resource, |cell| cell.flavor_resource).ok()?;
        Some(CellId::new(cells.start + offset))
    }

    pub fn cell_named(&self, node: QuotaNodeId, flavor_resource: &FlavorResource) -> Option<CellId> {
        self.cell(node, FlavorResourceId::new(self.flavor_resources.binary_search(flavor_resource).ok()?))
    }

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
