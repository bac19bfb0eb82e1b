//! All quota trees of the cluster, each with its usage, its history and its workloads.

mod node_ref;
mod tree_state;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use node_ref::{FlavorResourceStatus, QueueCounts, QuotaNodeRef};
use rustc_hash::FxHashMap;
pub(super) use tree_state::CycleImpact;
pub use tree_state::TreeState;

use super::{
    history::{AverageStep, BorrowingHistories, BorrowingHistory},
    tree::{CellId, NodeLocation, QuotaTree, TreeId},
};
use crate::model::{FlavorResource, Kind, ObjectKey, QueueName, QuotaNodeKey, Time, UsageIntegral, UsageSample};

/// Tells one build of the quota trees from another. While it stays equal, no quota, limit or weight has changed.
#[derive(Debug, Clone, Default)]
pub struct TreeGeneration(
    /// All trees are replaced together, so one stands for all. Holding it keeps its address from being reused.
    Option<Arc<QuotaTree>>,
);

impl PartialEq for TreeGeneration {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// The quota trees, with the maps that find a quota node by its name.
#[derive(Debug, Clone, Default)]
pub(super) struct Forest {
    trees: Vec<TreeState>,
    locations: Arc<BTreeMap<QuotaNodeKey, NodeLocation>>,
    /// Nearly every event looks up a queue. This map is never iterated, so its order cannot matter.
    queue_locations: Arc<FxHashMap<QueueName, NodeLocation>>,
    /// The history of the cells that no tree has at present. It returns if they do (rule H3).
    dormant: BorrowingHistories,
}

impl Forest {
    /// Trees that know this history, and no workload yet.
    pub fn new(trees: Vec<QuotaTree>, mut histories: BorrowingHistories, now: Time) -> Self {
        let mut locations = BTreeMap::new();
        let mut queue_locations = FxHashMap::default();
        for (index, tree) in trees.iter().enumerate() {
            for node in tree.node_ids() {
                let location = NodeLocation { tree: TreeId::new(index), node };
                locations.insert(tree[node].key.clone(), location);
                if let Some(queue) = &tree[node].queue {
                    queue_locations.insert(queue.name.clone(), location);
                }
            }
        }
        let mut forest = Self {
            trees: trees.into_iter().map(|tree| TreeState::new(tree, now)).collect(),
            locations: Arc::new(locations),
            queue_locations: Arc::new(queue_locations),
            dormant: BorrowingHistories::new(),
        };
        histories.retain(|(node, flavor_resource), history| {
            let Some((tree, cell)) = forest.find_cell(node, flavor_resource) else { return true };
            forest.tree_mut(tree).restore_history(cell, *history, now);
            false
        });
        forest.dormant = histories;
        forest
    }

    /// All trees, in order of id.
    pub fn trees(&self) -> &[TreeState] {
        &self.trees
    }

    /// The ids of all trees.
    pub fn tree_ids(&self) -> impl Iterator<Item = TreeId> + use<> {
        (0..self.trees.len()).map(TreeId::new)
    }

    /// One tree, to change its usage.
    pub fn tree_mut(&mut self, id: TreeId) -> &mut TreeState {
        &mut self.trees[id.index()]
    }

    /// The mark of this build of the trees.
    pub fn generation(&self) -> TreeGeneration {
        TreeGeneration(self.trees.first().map(|tree_state| tree_state.tree.clone()))
    }

    /// Where every quota node is: Cohorts first, in order of name.
    pub fn locations(&self) -> impl Iterator<Item = NodeLocation> {
        self.locations.values().copied()
    }

    /// Where a quota node is.
    pub fn location(&self, key: &QuotaNodeKey) -> Option<NodeLocation> {
        self.locations.get(key).copied()
    }

    /// Where a ClusterQueue is.
    pub fn queue_location(&self, name: &QueueName) -> Option<NodeLocation> {
        self.queue_locations.get(name).copied()
    }

    /// Whether a tree has a cell that no manifest lists, because a workload used it when the trees were built.
    pub fn has_unlisted_cells(&self) -> bool {
        self.trees.iter().flat_map(|tree_state| tree_state.tree.cells()).any(|cell| !cell.listed)
    }

    /// The trees that these objects bear on: as the Configuration, as a quota node, or as a listed flavor (rule L2).
    pub fn trees_affected_by(&self, objects: &[ObjectKey]) -> BTreeSet<TreeId> {
        if objects.iter().any(|key| key.kind == Kind::Configuration) {
            return self.tree_ids().collect();
        }
        let nodes = objects.iter().filter_map(|key| self.location(&key.node()?));
        let mut affected: BTreeSet<TreeId> = nodes.map(|location| location.tree).collect();
        let flavors: BTreeSet<&str> =
            objects.iter().filter(|key| key.kind == Kind::ResourceFlavor).map(|key| &*key.name).collect();
        for (id, TreeState { tree, .. }) in self.tree_ids().zip(&self.trees) {
            let mut listed = tree.cells().iter().filter(|cell| cell.listed);
            if listed.any(|cell| flavors.contains(tree[cell.flavor_resource].flavor.as_str())) {
                affected.insert(id);
            }
        }
        affected
    }

    /// Every history that is not empty, as of `now`.
    pub fn histories(&self, now: Time) -> BorrowingHistories {
        self.all_histories(now)
            .filter(|(_, _, history)| *history != BorrowingHistory::default())
            .map(|(node, flavor_resource, history)| ((node.clone(), flavor_resource.clone()), history))
            .collect()
    }

    /// What has been used since the last sample, in order of quota node and flavor resource (rule H2).
    pub fn usage_since_last_sample(&self, now: Time) -> Vec<(QuotaNodeKey, FlavorResource, UsageIntegral)> {
        let mut used: Vec<_> =
            self.all_histories(now).filter(|(_, _, history)| history.integral != UsageIntegral::default()).collect();
        used.sort_by_key(|(node, flavor_resource, _)| (*node, *flavor_resource));
        used.into_iter()
            .map(|(node, flavor_resource, history)| (node.clone(), flavor_resource.clone(), history.integral))
            .collect()
    }

    fn all_histories(&self, now: Time) -> impl Iterator<Item = (&QuotaNodeKey, &FlavorResource, BorrowingHistory)> {
        let live = self.locations.iter().flat_map(move |(key, location)| {
            let tree_state = &self.trees[location.tree.index()];
            let cells = tree_state.tree.cell_ids(location.node);
            cells.map(move |cell| (key, tree_state.tree.flavor_resource_of(cell), tree_state.history_at(cell, now)))
        });
        let dormant = self.dormant.iter().map(|((node, flavor_resource), history)| (node, flavor_resource, *history));
        live.chain(dormant)
    }

    /// Takes a sample into the borrowing history of every quota node (rule H3).
    pub fn fold_sample(&mut self, sample: &UsageSample, step: AverageStep, now: Time) {
        let borrowers = || sample.nodes.iter().filter(|(_, _, integral)| integral.borrowing > 0);
        // The borrowers' averages follow from their old ones, so they are worked out before all the others decay.
        let mut sampled_averages = Vec::new();
        for (node, flavor_resource, integral) in borrowers() {
            sampled_averages.push(step.next(*self.average_mut(node, flavor_resource), integral.borrowing));
        }
        for tree_state in &mut self.trees {
            tree_state.begin_sampling_interval(step, now);
        }
        self.dormant.retain(|_, dormant| {
            *dormant = BorrowingHistory { history: step.next(dormant.history, 0), integral: UsageIntegral::default() };
            dormant.history > 0.0
        });
        for ((node, flavor_resource, _), average) in borrowers().zip(sampled_averages) {
            *self.average_mut(node, flavor_resource) = average;
        }
    }

    fn average_mut(&mut self, node: &QuotaNodeKey, flavor_resource: &FlavorResource) -> &mut f64 {
        match self.find_cell(node, flavor_resource) {
            Some((tree, cell)) => &mut self.tree_mut(tree).history[cell.index()],
            None => &mut self.dormant.entry((node.clone(), flavor_resource.clone())).or_default().history,
        }
    }

    fn find_cell(&self, node: &QuotaNodeKey, flavor_resource: &FlavorResource) -> Option<(TreeId, CellId)> {
        let location = self.location(node)?;
        let cell = self.trees[location.tree.index()].tree.cell_named(location.node, flavor_resource)?;
        Some((location.tree, cell))
    }
}
