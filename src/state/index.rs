//! Keeps the indexes in step with the workloads.
//!
//! A workload is taken out of every index before it changes, and entered again afterwards. So no index needs to know
//! what an event does.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{
    State,
    forest::{CycleImpact, Forest},
    history::{BorrowingHistories, LocalQueueMeters, UsageBasis},
    policy::SchedulingPolicy,
    tree::{FlavorResourcesInUse, NodeLocation, ResourceVector, build_trees},
    unsettled::UnsettledTrees,
    workloads::{IndexEntry, PendingQueue, Slot, Timers, Workload, Workloads},
};
use crate::model::{LocalQueueKey, Time};

impl State {
    /// Enters a workload in every index that its status calls for.
    pub(super) fn index(&mut self, slot: Slot) {
        self.timers.add(slot, &self.workloads[slot], &self.policy);
        if !self.enter_in_tree(slot) && self.workloads[slot].admission().is_some() {
            // Another scheduler can admit to what no manifest lists. Building the trees afresh makes room for it.
            self.rebuild_indexes();
        }
    }

    /// Enters a workload in its quota tree and in the meters of its LocalQueue. Returns whether it has a place there.
    pub(super) fn enter_in_tree(&mut self, slot: Slot) -> bool {
        let workload = &self.workloads[slot];
        let Some(entry) = self.locate(workload) else { return false };
        let tree_state = self.forest.tree_mut(entry.location.tree);
        let impact = tree_state.add_workload(slot, workload, &entry, self.time);
        // A boosted workload is judged wherever it stands in its line.
        let impact = if workload.boosted_until.is_some() { CycleImpact::Usage } else { impact };
        unsettle(&mut self.unsettled_trees, entry.location, impact);
        if tree_state.tree[entry.location.node].orders_by_usage() {
            let local_queue = workload.submission.local_queue();
            if let Some(admission) = workload.admission() {
                self.local_queue_meters.add(local_queue.clone(), admission, workload.phase(), self.time);
            }
            self.order_by_usage(local_queue);
        }
        self.workloads.replace_index_entry(slot, Some(entry));
        true
    }

    /// The reverse of [`Self::index`].
    pub(super) fn unindex(&mut self, slot: Slot) {
        self.timers.remove(slot, &self.workloads[slot], &self.policy);
        let Some(entry) = self.workloads.replace_index_entry(slot, None) else { return };
        let tree_state = self.forest.tree_mut(entry.location.tree);
        let impact = tree_state.remove_workload(&self.workloads[slot], &entry, self.time);
        unsettle(&mut self.unsettled_trees, entry.location, impact);
        self.remove_from_meters(slot, entry.location);
    }

    /// Stops counting what a workload uses in the queue at `location` as the usage of its LocalQueue.
    pub(super) fn remove_from_meters(&mut self, slot: Slot, location: NodeLocation) {
        let workload = &self.workloads[slot];
        if let Some(admission) = workload.admission()
            && self.tree(location.tree).tree[location.node].orders_by_usage()
        {
            let local_queue = workload.submission.local_queue();
            self.local_queue_meters.remove(local_queue.clone(), admission, workload.phase(), self.time);
            self.order_by_usage(local_queue);
        }
    }

    /// Moves a LocalQueue's pending workloads to where its usage now puts them (rule A5).
    fn order_by_usage(&mut self, local_queue: LocalQueueKey) {
        let spec = self.objects.local_queue(&local_queue);
        let Some(location) = spec.and_then(|spec| self.forest.queue_location(&spec.cluster_queue)) else { return };
        let usage = self.local_queue_usage(&local_queue, UsageBasis::Planned);
        self.forest.tree_mut(location.tree).pending_queue_mut(location.node).set_usage(local_queue, usage);
    }

    /// Puts every pending queue in order again, after the usage of all LocalQueues has changed.
    pub(super) fn order_all_by_usage(&mut self) {
        let queues = self.nodes().map(|node| &node.workloads().pending_queue);
        let local_queues: Vec<_> = queues.flat_map(PendingQueue::local_queues).cloned().collect();
        for local_queue in local_queues {
            self.order_by_usage(local_queue);
        }
    }

    /// Where a workload belongs in the trees. Returns `None` if they lack its queue, or a flavor resource that it uses.
    fn locate(&self, workload: &Workload) -> Option<IndexEntry> {
        let Some(admission) = workload.admission() else {
            let (queue, withheld) = self.queueing(workload);
            let resources = ResourceVector::default();
            return Some(IndexEntry { location: queue?.location, is_queued: withheld.is_none(), resources });
        };
        let queue = self.queue(&admission.cluster_queue)?;
        let resources = ResourceVector::of(admission, &queue.tree_state.tree, queue.location.node)?;
        Some(IndexEntry { location: queue.location, is_queued: false, resources })
    }

    /// Drops the cells that only finished workloads used, so that the trees are those that a snapshot would give.
    pub fn tidy(&mut self) {
        if self.forest.has_unlisted_cells() {
            self.rebuild_indexes();
        }
    }

    /// Builds the trees and every index afresh, and keeps the history.
    pub(super) fn rebuild_indexes(&mut self) {
        self.build_indexes(self.forest.histories(self.time));
    }

    /// Builds the trees and every index from the objects and the workloads, with this borrowing history.
    pub(super) fn build_indexes(&mut self, histories: BorrowingHistories) {
        self.policy = Arc::new(SchedulingPolicy::new(&self.objects.configuration(), self.rules));
        let trees = build_trees(&self.objects, &self.policy, &flavor_resources_in_use(&self.workloads));
        self.forest = Forest::new(trees, histories, self.time);
        self.local_queue_meters = LocalQueueMeters::from_history(self.local_queue_meters.history(self.time), self.time);
        self.timers = Timers::default();
        self.count_limited_usage();
        let slots: Vec<Slot> = self.workloads.slots().collect();
        for slot in slots {
            self.workloads.replace_index_entry(slot, None);
            self.index(slot);
        }
        self.unsettle_all();
    }

    /// Makes the next cycle run in every tree.
    pub fn unsettle_all(&mut self) {
        self.unsettled_trees = UnsettledTrees::all_of(self.forest.tree_ids());
    }

    /// Makes the next cycle run in the trees in which time alone may have changed something by `now`.
    pub fn unsettle_by_time(&mut self, now: Time) {
        for tree in self.timers.trees_to_recheck(now) {
            self.unsettled_trees.insert(tree);
        }
    }
}

fn unsettle(trees: &mut UnsettledTrees, queue: NodeLocation, impact: CycleImpact) {
    match impact {
        CycleImpact::Usage => trees.insert(queue.tree),
        CycleImpact::Line => trees.insert_line(queue),
        CycleImpact::Unchanged => {}
    }
}

/// What the workloads of each queue hold or claim.
pub(super) fn flavor_resources_in_use(workloads: &Workloads) -> FlavorResourcesInUse {
    let mut in_use = FlavorResourcesInUse::new();
    // The workloads of a snapshot share their equal admissions, so most need no look.
    let mut seen = FxHashSet::default();
    for admission in workloads.unordered().filter_map(|(_, workload)| workload.admission()) {
        if seen.insert(Arc::as_ptr(admission)) {
            let flavor_resources = admission.usage().map(|(flavor_resource, _)| flavor_resource.clone());
            in_use.entry(admission.cluster_queue.clone()).or_default().extend(flavor_resources);
        }
    }
    in_use
}
