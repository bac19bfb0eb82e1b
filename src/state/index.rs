//! Keeps the trees' books in step with the workloads and the objects.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    BorrowingHistory, Candidate, Inactive, IndexEntry, NodeLocation, QuotaNodeRef, ResourceVector, SchedulingPolicy,
    Slot, State, TreeId, TreeState, VictimOrder, Workload, WorkloadStatus, consumption, forest,
};
use crate::model::{FlavorResource, LocalQueueKey, QueueName, QuotaNodeKey, StopPolicy};

/// Why a pending workload is in no line (rule P1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Withheld {
    Deactivated,
    LocalQueueNotFound { local_queue: LocalQueueKey },
    LocalQueueStopped { local_queue: LocalQueueKey },
    ClusterQueueNotFound { cluster_queue: QueueName },
    ClusterQueueInactive { cluster_queue: QueueName, because: Inactive },
    NamespaceNotSelected { cluster_queue: QueueName },
}

impl State {
    /// The queue that a workload's LocalQueue points to, and what keeps the workload out of its line.
    pub fn queueing(&self, workload: &Workload) -> (Option<QuotaNodeRef<'_>>, Option<Withheld>) {
        let local_queue = workload.submission.local_queue();
        let Some(local) = self.objects.local_queue(&local_queue) else {
            return (None, Some(Withheld::LocalQueueNotFound { local_queue }));
        };
        let cluster_queue = || local.cluster_queue.clone();
        let Some((node, queue)) = self.queue(&local.cluster_queue).and_then(|node| Some((node, node.queue()?))) else {
            return (None, Some(Withheld::ClusterQueueNotFound { cluster_queue: cluster_queue() }));
        };
        let withheld = if !workload.active {
            Some(Withheld::Deactivated)
        } else if local.stop_policy != StopPolicy::None {
            Some(Withheld::LocalQueueStopped { local_queue })
        } else if let Some(because) = queue.inactive.clone() {
            Some(Withheld::ClusterQueueInactive { cluster_queue: cluster_queue(), because })
        } else if !self.objects.selects(&queue.spec, local_queue.namespace()) {
            Some(Withheld::NamespaceNotSelected { cluster_queue: cluster_queue() })
        } else {
            None
        };
        (Some(node), withheld)
    }

    /// The ClusterQueue whose quota a workload holds, claims or waits for.
    pub fn cluster_queue<'a>(&'a self, workload: &'a Workload) -> Option<&'a QueueName> {
        match workload.admission() {
            Some(admission) => Some(&admission.cluster_queue),
            None => Some(&self.objects.local_queue(&workload.submission.local_queue())?.cluster_queue),
        }
    }

    /// An Admitted workload as a search for victims sees it.
    pub fn candidate(&self, workload: &Workload) -> Option<&Candidate> {
        let WorkloadStatus::Admitted { admission, stamp, .. } = &workload.status else { return None };
        let order = VictimOrder {
            priority: workload.priority,
            admitted: Reverse(*stamp),
            submitted_seq: workload.submitted_seq,
        };
        self.queue(&admission.cluster_queue)?.workloads().running.get(&order)
    }

    fn find_seat(&self, workload: &Workload) -> Option<IndexEntry> {
        let Some(admission) = workload.admission() else {
            let (queue, withheld) = self.queueing(workload);
            return Some(IndexEntry {
                place: queue?.place,
                in_line: withheld.is_none(),
                resources: ResourceVector::default(),
            });
        };
        let QuotaNodeRef { tree_state, place, .. } = self.queue(&admission.cluster_queue)?;
        Some(IndexEntry {
            place,
            in_line: false,
            resources: ResourceVector::of(admission, &tree_state.tree, place.node)?,
        })
    }

    /// Enters a workload in every index that its status calls for.
    pub(super) fn index_entry(&mut self, slot: Slot) {
        let workload = &self.workloads[slot];
        self.timers.add(slot, workload, &self.policy);
        let Some(index_entry) = self.find_seat(workload) else {
            if workload.admission().is_some() {
                // Another scheduler can grant what no manifest lists. The rebuild makes room for it.
                self.rebuild(self.memories());
            }
            return;
        };
        let tree_state = &mut self.trees[index_entry.place.tree.index()];
        if workload.held().is_some() {
            tree_state.meter(&index_entry.resources, self.time);
            tree_state.present.add(&tree_state.tree, &index_entry.resources);
        }
        let by_usage = tree_state.tree[index_entry.place.node].orders_by_usage();
        if by_usage {
            consumption::resources(&mut self.tabs, workload, 1, self.time);
        }
        let queue = &mut tree_state.queues[index_entry.place.node.index()];
        let mut matters = true;
        match workload.status {
            WorkloadStatus::Waiting if index_entry.in_line => matters = queue.line.join(slot, workload, by_usage),
            WorkloadStatus::Waiting => (queue.withheld, matters) = (queue.withheld + 1, false),
            WorkloadStatus::Claiming { decision, .. } => {
                tree_state.planned.add(&tree_state.tree, &index_entry.resources);
                tree_state.claims.insert(decision, slot);
                queue.claims += 1;
            }
            WorkloadStatus::Admitted { stamp, .. } => {
                tree_state.planned.add(&tree_state.tree, &index_entry.resources);
                let order = VictimOrder {
                    priority: workload.priority,
                    admitted: Reverse(stamp),
                    submitted_seq: workload.submitted_seq,
                };
                let queue_default = tree_state.tree[index_entry.place.node]
                    .queue
                    .as_ref()
                    .and_then(|queue| queue.spec.workload_defaults.checkpoint_interval);
                queue.add_running(Candidate {
                    slot,
                    queue: index_entry.place.node,
                    order,
                    admitted_at: workload.since,
                    resources: index_entry.resources.clone(),
                    saved_at: workload.saved_at(),
                    checkpoint_interval: workload.submission.checkpoint_interval.or(queue_default),
                    loss: workload.loss,
                });
            }
            WorkloadStatus::Stopping { eviction, .. } => {
                tree_state.stopping.insert(eviction, slot);
                queue.stopping += 1;
            }
        }
        if matters {
            self.unsettled.insert(index_entry.place.tree);
        }
        self.workloads.replace_seat(slot, Some(index_entry));
    }

    /// The reverse of [`Self::seat`].
    pub(super) fn unindex(&mut self, slot: Slot) {
        self.timers.remove(slot, &self.workloads[slot], &self.policy);
        let Some(index_entry) = self.workloads.replace_seat(slot, None) else { return };
        let (workload, tree_state) = (&self.workloads[slot], &mut self.trees[index_entry.place.tree.index()]);
        if workload.held().is_some() {
            tree_state.meter(&index_entry.resources, self.time);
            tree_state.present.remove(&tree_state.tree, &index_entry.resources);
        }
        let by_usage = tree_state.tree[index_entry.place.node].orders_by_usage();
        if by_usage {
            consumption::resources(&mut self.tabs, workload, -1, self.time);
        }
        let queue = &mut tree_state.queues[index_entry.place.node.index()];
        let mut matters = true;
        match workload.status {
            WorkloadStatus::Waiting if index_entry.in_line => matters = queue.line.leave(workload, by_usage),
            WorkloadStatus::Waiting => (queue.withheld, matters) = (queue.withheld - 1, false),
            WorkloadStatus::Claiming { decision, .. } => {
                tree_state.planned.remove(&tree_state.tree, &index_entry.resources);
                tree_state.claims.remove(&decision);
                queue.claims -= 1;
            }
            WorkloadStatus::Admitted { stamp, .. } => {
                tree_state.planned.remove(&tree_state.tree, &index_entry.resources);
                queue.remove_running(VictimOrder {
                    priority: workload.priority,
                    admitted: Reverse(stamp),
                    submitted_seq: workload.submitted_seq,
                });
            }
            WorkloadStatus::Stopping { eviction, .. } => {
                tree_state.stopping.remove(&eviction);
                queue.stopping -= 1;
            }
        }
        if matters {
            self.unsettled.insert(index_entry.place.tree);
        }
    }

    /// Drops the cells that only finished workloads used, so that the trees are those that a snapshot would give.
    pub fn tidy(&mut self) {
        if self.trees.iter().flat_map(|tree_state| &tree_state.tree.cells).any(|cell| !cell.listed) {
            self.rebuild(self.memories());
        }
    }

    /// Builds the trees and every index afresh, from the objects and the workloads.
    pub(super) fn rebuild(&mut self, memories: BTreeMap<(QuotaNodeKey, FlavorResource), BorrowingHistory>) {
        let mut in_use = forest::InUse::new();
        // The workloads of a snapshot share their grants.
        let mut seen = FxHashSet::default();
        for admission in self
            .workloads
            .iter()
            .filter_map(Workload::admission)
            .filter(|admission| seen.insert(Arc::as_ptr(admission)))
        {
            in_use
                .entry(admission.cluster_queue.clone())
                .or_default()
                .extend(admission.usage().map(|(flavor_resource, _)| flavor_resource.clone()));
        }
        self.policy = Arc::new(SchedulingPolicy::new(&self.objects.configuration(), self.rules));
        let trees = forest::grow(&self.objects, &self.policy, &in_use);
        let places = trees.iter().enumerate().flat_map(|(index, tree)| {
            tree.node_ids().map(move |node| (tree[node].key.clone(), NodeLocation { tree: TreeId::new(index), node }))
        });
        self.places = Arc::new(places.collect());
        let queue_places = self.places.iter().filter_map(|(node, place)| match node {
            QuotaNodeKey::Queue(name) => Some((name.clone(), *place)),
            QuotaNodeKey::Cohort(_) => None,
        });
        self.queue_places = Arc::new(queue_places.collect());
        self.trees = trees.into_iter().map(|tree| TreeState::new(tree, self.time)).collect();

        self.dormant = memories;
        self.dormant.retain(|(node, flavor_resource), memory| {
            let Some(place) = self.places.get(node) else { return true };
            let tree_state = &mut self.trees[place.tree.index()];
            let Some(cell) = tree_state.tree.cell_named(place.node, flavor_resource) else { return true };
            (tree_state.history[cell.index()], tree_state.meters[cell.index()].area) = (memory.history, memory.area);
            false
        });

        self.reset_tabs(self.consumption(self.time));
        self.timers = Default::default();
        for slot in self.workloads.slots().collect::<Vec<_>>() {
            self.workloads.replace_seat(slot, None);
            self.index_entry(slot);
        }
        self.unsettle_all();
    }
}
