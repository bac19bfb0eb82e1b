//! The fixed part of a quota tree: its nodes, and the figures that follow from manifests alone.
//!
//! A *cell* is one pair at one node. Each cell knows the same pair's cell at the parent, so the
//! arithmetic of section Q follows dense ids and never looks up a name.

use std::{
    ops::{Index, Range},
    sync::Arc,
};

use serde::Serialize;
use utoipa::ToSchema;

use super::Formula;
use crate::model::{
    Figure, FlavorName, FlavorPreference, NodeKey, Pair, QueueName, QueueSpec, ResourceName, StopPolicy,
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

id!(TreeId, NodeId, CellId, PairId, Slot);

/// A sum of amounts. It is wide enough that adding and removing requests is always exact.
pub type Total = i128;

/// Stands for a quota or a limit without bound: no sum of requests comes near it.
pub const UNLIMITED: Total = 1 << 100;

pub fn to_float(total: Total) -> f64 {
    // The narrow conversion is one instruction, and the wide one a library call.
    i64::try_from(total).map_or_else(|_| total as f64, |narrow| narrow as f64)
}

/// A total in natural units.
pub fn figure(resource: &ResourceName, total: Total) -> Figure {
    resource.natural(if total > UNLIMITED / 2 { f64::INFINITY } else { to_float(total) })
}

/// Where a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub tree: TreeId,
    pub node: NodeId,
}

#[derive(Debug)]
pub struct Tree {
    /// The root first, and every node before its children.
    pub nodes: Vec<Node>,
    pub cells: Vec<Cell>,
    /// In order of name.
    pub pairs: Vec<Pair>,
    pub pair_ids: Vec<PairId>,
}

#[derive(Debug)]
pub struct Node {
    pub key: NodeKey,
    pub parent: Option<NodeId>,
    pub children: Vec<NodeId>,
    pub depth: u32,
    /// Rule Q7.
    pub height: u32,
    /// In order of pair.
    pub cells: Range<usize>,
    pub formula: Formula,
    /// `None` for a cohort.
    pub queue: Option<Queue>,
}

#[derive(Debug)]
pub struct Queue {
    pub name: QueueName,
    pub spec: Arc<QueueSpec>,
    pub inactive: Option<Inactive>,
    /// How it ranks flavors (rules F8, M8).
    pub preference: FlavorPreference,
    /// Whether section A applies to it.
    pub orders_by_usage: bool,
}

/// Why a ClusterQueue admits nothing (rule I1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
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
    pub pair: PairId,
    pub parent: Option<CellId>,
    /// The height of its node.
    pub height: u32,
    /// Whether this node, or one below it, lists the pair. Otherwise it is only still in use.
    pub listed: bool,
    pub nominal: Total,
    /// Subtree quota (rule Q1).
    pub total: Total,
    /// Rule Q2.
    pub kept: Total,
    pub borrowing_limit: Total,
    /// The most that can be drawn from the parent: what is lent to it, and the borrowing limit.
    pub draw_limit: Total,
    /// Rule Q5.
    pub potential: Total,
}

impl Node {
    pub fn orders_by_usage(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.orders_by_usage)
    }
}

impl Cell {
    /// The quota beyond which usage counts as borrowed, if any does (rules S1, H1).
    pub fn borrows_beyond(&self) -> Option<Total> {
        (self.listed && self.parent.is_some()).then_some(self.total)
    }

    pub fn borrowed(&self, used: Total) -> Total {
        self.borrows_beyond().map_or(0, |quota| (used - quota).max(0))
    }
}

impl Tree {
    pub const ROOT: NodeId = NodeId::FIRST;

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn cell_ids(&self, node: NodeId) -> impl Iterator<Item = CellId> + use<> {
        self[node].cells.clone().map(CellId::new)
    }

    /// From a node up to the root.
    pub fn path(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |node| self[*node].parent)
    }

    /// The child of `cohort` that is or contains `node`.
    pub fn child_towards(&self, cohort: NodeId, node: NodeId) -> Option<NodeId> {
        self.path(node).find(|step| self[*step].parent == Some(cohort))
    }

    /// The two children of the lowest cohort above both queues (rule FP5).
    pub fn sides(&self, mut ours: NodeId, mut theirs: NodeId) -> (NodeId, NodeId) {
        while self[ours].parent != self[theirs].parent {
            let deeper = if self[ours].depth > self[theirs].depth { &mut ours } else { &mut theirs };
            *deeper = self[*deeper].parent.unwrap_or(Self::ROOT);
        }
        (ours, theirs)
    }

    pub fn cell(&self, node: NodeId, pair: PairId) -> Option<CellId> {
        let cells = &self[node].cells;
        let offset = self.cells[cells.clone()].binary_search_by_key(&pair, |cell| cell.pair).ok()?;
        Some(CellId::new(cells.start + offset))
    }

    pub fn cell_named(&self, node: NodeId, pair: &Pair) -> Option<CellId> {
        self.cell(node, PairId::new(self.pairs.binary_search(pair).ok()?))
    }

    pub fn pair_of(&self, cell: CellId) -> &Pair {
        &self[self[cell].pair]
    }
}

macro_rules! index {
    ($id:ty, $field:ident, $item:ty) => {
        impl Index<$id> for Tree {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }
    };
}

index!(NodeId, nodes, Node);
index!(CellId, cells, Cell);
index!(PairId, pairs, Pair);
