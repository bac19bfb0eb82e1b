//! Brings the indexes up to date with changed objects. Only the workloads that a change bears on are indexed again.

use std::collections::BTreeSet;

use super::{
    State,
    forest::Forest,
    index::flavor_resources_in_use,
    tree::{NodeLocation, QueueNode, build_trees},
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

    /// Builds the trees afresh. A queue keeps its workloads' indexes if neither it nor the ids of its tree have changed.
    fn rebuild_trees(&mut self, changed: &[ObjectKey]) {
        let trees = build_trees(&self.objects, &self.policy, &flavor_resources_in_use(&self.workloads));
        let mut forest = Forest::new(trees, self.forest.histories(self.time), self.time);
        let flavors: BTreeSet<&str> =
            changed.iter().filter(|key| key.kind == Kind::ResourceFlavor).map(|key| &*key.name).collect();
        let kept_queues = forest.take_over_queues(&mut self.forest, |old: &QueueNode, new: &QueueNode| {
            let mut listed = new.spec.resource_groups.iter().flat_map(|group| &group.flavors);
            old.spec == new.spec
                && old.inactive == new.inactive
                && !listed.any(|flavor| flavors.contains(flavor.name.as_str()))
        });

        let mut to_enter = Vec::new();
        for slot in self.workloads.unordered().map(|(slot, _)| slot).collect::<Vec<_>>() {
            let old = self.workloads.index_entry(slot).map(|entry| entry.location);
            match old.and_then(|old| kept_queues.new_tree_of(old)) {
                Some(tree) => self.workloads.move_to_tree(slot, tree),
                None => to_enter.push((slot, old)),
            }
        }
        for (slot, old) in &to_enter {
            self.leave_old_tree(*slot, *old);
        }
        self.forest = forest;
        for (slot, _) in to_enter {
            self.enter_in_tree(slot);
        }
        self.timers.clear_recheck_times();
        self.unsettle_all();
    }

    fn leave_old_tree(&mut self, slot: Slot, location: Option<NodeLocation>) {
        if let Some(location) = location {
            self.remove_from_meters(slot, location);
            self.workloads.replace_index_entry(slot, None);
        }
    }
}
