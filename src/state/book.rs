//! What changes in a tree between two manifests: usage, history, lines, candidates and claims.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Blend, Borrowing, CellId, Charge, Line, Node, NodeId, Place, Policy, Queue, Share, ShareParts, Slot, Stamp, Total,
    Tree, Usage, figure, memory::Meter, to_float,
};
use crate::model::{Area, Figures, NodeKey, Seq, Time};

#[derive(Debug, Clone)]
pub struct TreeBook {
    pub tree: Arc<Tree>,
    /// Admitted workloads and claims (rule K1).
    pub planned: Usage,
    /// Admitted and Stopping workloads.
    pub present: Usage,
    /// By cell (rule H3).
    pub history: Vec<f64>,
    pub(super) meters: Vec<Meter>,
    /// By node. Those of cohorts stay empty.
    pub(super) queues: Vec<QueueBook>,
    /// The earliest first.
    pub claims: BTreeMap<Seq, Slot>,
}

#[derive(Debug, Clone, Default)]
pub struct QueueBook {
    pub line: Line,
    /// The Admitted workloads, kept in the order in which they would be victims.
    pub running: BTreeMap<VictimOrder, Candidate>,
    /// Their admissions and ages, by charge. There are few distinct charges, so bounds over them are cheap.
    pub sizes: BTreeMap<Charge, BTreeSet<(Time, Seq)>>,
    pub claims: usize,
    pub stopping: usize,
    /// Pending workloads that have no claim and are in no line.
    pub withheld: usize,
}

impl QueueBook {
    pub fn pending(&self) -> usize {
        self.line.len() + self.claims + self.withheld
    }
}

/// Rule V3, among the workloads of queues other than the preemptor's, or among those of that queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimOrder {
    pub priority: i32,
    pub admitted: Reverse<Stamp>,
    pub age: Seq,
}

/// An Admitted workload, with all that a search for victims reads.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub slot: Slot,
    pub queue: NodeId,
    pub order: VictimOrder,
    pub admitted_at: Time,
    pub charge: Charge,
}

impl TreeBook {
    pub(super) fn new(tree: Tree, now: Time) -> Self {
        Self {
            planned: Usage::idle(&tree),
            present: Usage::idle(&tree),
            history: vec![0.0; tree.cells.len()],
            meters: vec![Meter { area: Area::default(), until: now }; tree.cells.len()],
            queues: vec![QueueBook::default(); tree.nodes.len()],
            claims: BTreeMap::new(),
            tree: Arc::new(tree),
        }
    }

    pub fn queue(&self, node: NodeId) -> &QueueBook {
        &self.queues[node.index()]
    }

    pub fn share(&self, usage: &Usage, node: NodeId, blend: Blend) -> Share {
        self.tree[node].formula.share(blend, self.borrowing(usage, node))
    }

    pub fn share_parts(&self, usage: &Usage, node: NodeId, blend: Blend) -> ShareParts<'_> {
        self.tree[node].formula.parts(blend, self.borrowing(usage, node))
    }

    fn borrowing(&self, usage: &Usage, node: NodeId) -> impl Fn(usize) -> Borrowing {
        let first = self.tree[node].cells.start;
        move |offset| {
            let cell = CellId::new(first + offset);
            Borrowing { now: to_float(self.tree[cell].borrowed(usage[cell])), history: self.history[cell.index()] }
        }
    }
}

/// A node as reports show it, by present usage.
#[derive(Debug, Clone, Copy)]
pub struct NodeRef<'a> {
    pub book: &'a TreeBook,
    pub(super) policy: &'a Policy,
    pub place: Place,
}

impl<'a> NodeRef<'a> {
    pub fn node(self) -> &'a Node {
        &self.book.tree[self.place.node]
    }

    pub fn key(self) -> &'a NodeKey {
        &self.node().key
    }

    pub fn queue(self) -> Option<&'a Queue> {
        self.node().queue.as_ref()
    }

    pub fn workloads(self) -> &'a QueueBook {
        self.book.queue(self.place.node)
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

    fn at(self, node: NodeId) -> Self {
        Self { place: Place { node, ..self.place }, ..self }
    }

    pub fn share(self) -> ShareParts<'a> {
        self.book.share_parts(&self.book.present, self.place.node, self.policy.present)
    }

    /// The cells that are listed or in use.
    pub fn cells(self) -> impl Iterator<Item = CellId> {
        let book = self.book;
        book.tree.cell_ids(self.place.node).filter(|cell| book.tree[*cell].listed || book.present[*cell] > 0)
    }

    /// A figure of each cell, summed over the flavors of each resource.
    pub fn by_resource(self, total: impl Fn(CellId) -> Total) -> Figures {
        let mut totals = BTreeMap::<_, Total>::new();
        for cell in self.cells() {
            *totals.entry(&self.book.tree.pair_of(cell).resource).or_default() += total(cell);
        }
        totals.into_iter().map(|(resource, total)| (resource.clone(), figure(resource, total))).collect()
    }
}
