//! The trees in which something has changed since the scheduler last ran there.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::tree::{NodeLocation, QuotaNodeId, TreeId};

/// With more changed lines than this, the whole tree counts as changed.
const MAX_LINES: usize = 4;

/// What has changed in a tree since its last cycle.
#[derive(Debug, Clone)]
pub enum TreeChange {
    /// Workloads have joined or left the lines of these queues, and nothing else has happened.
    Lines(SmallVec<[QuotaNodeId; MAX_LINES]>),
    /// Anything may have changed.
    Any,
}

/// The trees in which the next cycle must run.
#[derive(Debug, Clone, Default)]
pub(super) struct UnsettledTrees(BTreeMap<TreeId, TreeChange>);

impl UnsettledTrees {
    /// These trees, and no others.
    pub fn all_of(trees: impl Iterator<Item = TreeId>) -> Self {
        Self(trees.map(|tree| (tree, TreeChange::Any)).collect())
    }

    /// Notes that anything may have changed in a tree.
    pub fn insert(&mut self, tree: TreeId) {
        self.0.insert(tree, TreeChange::Any);
    }

    /// Notes that a queue's line has changed.
    pub fn insert_line(&mut self, queue: NodeLocation) {
        let change = self.0.entry(queue.tree).or_insert_with(|| TreeChange::Lines(SmallVec::new()));
        match change {
            TreeChange::Lines(queues) if queues.contains(&queue.node) => {}
            TreeChange::Lines(queues) if queues.len() < MAX_LINES => queues.push(queue.node),
            TreeChange::Lines(_) | TreeChange::Any => *change = TreeChange::Any,
        }
    }

    /// Takes out all trees but some, in order of id.
    pub fn take_all_but(&mut self, kept: &BTreeSet<TreeId>) -> Vec<(TreeId, TreeChange)> {
        self.0.extract_if(.., |tree, _| !kept.contains(tree)).collect()
    }
}
