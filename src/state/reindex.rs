//! Brings the indexes up to date with changed objects. Only the workloads that a change bears on are indexed again.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    State,
    forest::Forest,
    index::flavor_resources_in_use,
    tree::{QuotaNodeId, QuotaTree, Renumbering, build_trees},
    workloads::Slot,
};
use crate::model::{Kind, ObjectKey, Phase};

impl State {
    /// Updates the indexes, after these objects were created, changed or deleted.
    pub(super) fn reindex_after(&mut self, changed: &[ObjectKey]) {
        let mut has_changed_trees = false;
        let mut namespaces = BTreeSet::new();
        let mut local_queues = BTreeSet::new();
        for key in changed {
            match key.kind {
                Kind::Configuration => return self.rebuild_indexes(),
                Kind::ResourceFlavor | Kind::Cohort | Kind::ClusterQueue => has_changed_trees = true,
                Kind::Namespace => drop(namespaces.insert(&*key.name)),
                Kind::LocalQueue => local_queues.extend(key.name.split_once('/')),
                Kind::WorkloadPriorityClass | Kind::ConcurrencyPool | Kind::PriorityLevelConfiguration => {}
            }
        }
        if !local_queues.is_empty() {
            self.count_limited_usage();
        }
        if has_changed_trees {
            self.rebuild_trees(changed);
        }
        for slot in self.pending_in(&namespaces, &local_queues) {
            self.unindex(slot);
            self.index(slot);
        }
        if self.policy.admission_sharing.is_some() && (has_changed_trees || !local_queues.is_empty()) {
            // A LocalQueue's weight may have changed, which orders victims too.
            self.order_all_by_usage();
            self.unsettle_all();
        }
    }

    /// The Pending workloads of some namespaces, and of some LocalQueues, which are given by namespace and name.
    fn pending_in(&self, namespaces: &BTreeSet<&str>, local_queues: &BTreeSet<(&str, &str)>) -> Vec<Slot> {
        let mut searched = namespaces.clone();
        searched.extend(local_queues.iter().map(|(namespace, _)| namespace));
        let mut slots = Vec::new();
        for namespace in searched {
            let is_whole = namespaces.contains(namespace);
            slots.extend(self.workloads.slots_in_namespace(namespace).filter(|slot| {
                let workload = &self.workloads[*slot];
                workload.phase() == Phase::Pending
                    && (is_whole || local_queues.contains(&(namespace, workload.submission.queue.as_str())))
            }));
        }
        slots
    }

    /// Builds the trees afresh. The workloads of a queue that is much as it was keep their indexes, under new ids.
    fn rebuild_trees(&mut self, changed: &[ObjectKey]) {
        let trees = build_trees(&self.objects, &self.policy, &flavor_resources_in_use(&self.workloads));
        let mut forest = Forest::new(trees, self.forest.histories(self.time), self.time);
        let new_trees: Vec<Arc<QuotaTree>> = forest.trees().iter().map(|tree_state| tree_state.tree.clone()).collect();
        let renumberings = self.renumberings(&forest, &new_trees, changed);

        for (old_tree, by_node) in self.forest.tree_ids().zip(&renumberings) {
            for (old, renumbering) in by_node.iter().enumerate() {
                let Some(renumbering) = renumbering else { continue };
                let tree_state = forest.tree_mut(renumbering.location.tree);
                tree_state.take_over_queue(self.forest.tree_mut(old_tree), QuotaNodeId::new(old), renumbering);
            }
        }
        let mut to_enter = Vec::new();
        for slot in self.workloads.unordered().map(|(slot, _)| slot).collect::<Vec<_>>() {
            let old = self.workloads.index_entry(slot).map(|entry| entry.location);
            if let Some(renumbering) = old.and_then(|old| renumberings[old.tree.index()][old.node.index()].as_ref()) {
                self.workloads.renumber(slot, renumbering);
                forest.tree_mut(renumbering.location.tree).take_over_workload(slot, &self.workloads[slot]);
                continue;
            }
            if let Some(old) = old {
                self.remove_from_meters(slot, old);
                self.workloads.replace_index_entry(slot, None);
            }
            to_enter.push(slot);
        }

        self.forest = forest;
        for slot in to_enter {
            self.enter_in_tree(slot);
        }
        self.timers.clear_recheck_times();
        self.unsettle_all();
    }

    /// For each quota node of each present tree, its ids in the new ones, if it is a queue that can keep its indexes.
    fn renumberings<'a>(
        &self,
        forest: &Forest,
        new_trees: &'a [Arc<QuotaTree>],
        changed: &[ObjectKey],
    ) -> Vec<Vec<Option<Renumbering<'a>>>> {
        let changed_flavors: BTreeSet<&str> =
            changed.iter().filter(|key| key.kind == Kind::ResourceFlavor).map(|key| &*key.name).collect();
        let renumbering = |tree: &QuotaTree, node: QuotaNodeId| {
            let mut flavors = tree.cell_ids(node).map(|cell| tree.flavor_resource_of(cell).flavor.as_str());
            if flavors.any(|flavor| changed_flavors.contains(flavor)) {
                return None;
            }
            let location = forest.location(&tree[node].key)?;
            Renumbering::between(tree, node, &new_trees[location.tree.index()], location)
        };
        let trees = self.trees().iter().map(|tree_state| &tree_state.tree);
        trees.map(|tree| tree.node_ids().map(|node| renumbering(tree, node)).collect()).collect()
    }
}
