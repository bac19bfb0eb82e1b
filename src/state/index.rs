//! Keeps the trees' books in step with the workloads and the objects.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Candidate, Charge, Inactive, Memory, NodeRef, Place, Policy, Seat, Slot, State, Status, TreeBook, TreeId,
    VictimOrder, Workload, consumption, forest,
};
use crate::model::{LocalQueueKey, NodeKey, Pair, QueueName, StopPolicy};

/// Why a pending workload is in no line (rule P1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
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
    pub fn queueing(&self, workload: &Workload) -> (Option<NodeRef<'_>>, Option<Withheld>) {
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
        match workload.grant() {
            Some(grant) => Some(&grant.cluster_queue),
            None => Some(&self.objects.local_queue(&workload.submission.local_queue())?.cluster_queue),
        }
    }

    /// An Admitted workload as a search for victims sees it.
    pub fn candidate(&self, workload: &Workload) -> Option<&Candidate> {
        let Status::Admitted { grant, stamp, .. } = &workload.status else { return None };
        let order = VictimOrder { priority: workload.priority, admitted: Reverse(*stamp), age: workload.age };
        self.queue(&grant.cluster_queue)?.workloads().running.get(&order)
    }

    fn find_seat(&self, workload: &Workload) -> Option<Seat> {
        let Some(grant) = workload.grant() else {
            let (queue, withheld) = self.queueing(workload);
            return Some(Seat { place: queue?.place, in_line: withheld.is_none(), charge: Charge::default() });
        };
        let NodeRef { book, place, .. } = self.queue(&grant.cluster_queue)?;
        Some(Seat { place, in_line: false, charge: Charge::of(grant, &book.tree, place.node)? })
    }

    /// Enters a workload in every index that its status calls for.
    pub(super) fn seat(&mut self, slot: Slot) {
        let workload = &self.workloads[slot];
        self.timers.add(slot, workload, &self.policy);
        let Some(seat) = self.find_seat(workload) else {
            if workload.grant().is_some() {
                // Another scheduler can grant what no manifest lists. The rebuild makes room for it.
                self.rebuild(self.memories());
            }
            return;
        };
        let book = &mut self.trees[seat.place.tree.index()];
        if workload.held().is_some() {
            book.meter(&seat.charge, self.time);
            book.present.add(&book.tree, &seat.charge);
        }
        let by_usage = book.tree[seat.place.node].orders_by_usage();
        if by_usage {
            consumption::charge(&mut self.tabs, workload, 1, self.time);
        }
        let queue = &mut book.queues[seat.place.node.index()];
        let mut matters = true;
        match workload.status {
            Status::Waiting if seat.in_line => matters = queue.line.join(slot, workload, by_usage),
            Status::Waiting => (queue.withheld, matters) = (queue.withheld + 1, false),
            Status::Claiming { decision, .. } => {
                book.planned.add(&book.tree, &seat.charge);
                book.claims.insert(decision, slot);
                queue.claims += 1;
            }
            Status::Admitted { stamp, .. } => {
                book.planned.add(&book.tree, &seat.charge);
                let order = VictimOrder { priority: workload.priority, admitted: Reverse(stamp), age: workload.age };
                let queue_default = book.tree[seat.place.node]
                    .queue
                    .as_ref()
                    .and_then(|queue| queue.spec.workload_defaults.checkpoint_interval);
                queue.add_running(Candidate {
                    slot,
                    queue: seat.place.node,
                    order,
                    admitted_at: workload.since,
                    charge: seat.charge.clone(),
                    saved_at: workload.saved_at(),
                    checkpoint_interval: workload.submission.checkpoint_interval.or(queue_default),
                    loss: workload.loss,
                });
            }
            Status::Stopping { eviction, .. } => {
                book.stopping.insert(eviction, slot);
                queue.stopping += 1;
            }
        }
        if matters {
            self.unsettled.insert(seat.place.tree);
        }
        self.workloads.replace_seat(slot, Some(seat));
    }

    /// The reverse of [`Self::seat`].
    pub(super) fn unseat(&mut self, slot: Slot) {
        self.timers.remove(slot, &self.workloads[slot], &self.policy);
        let Some(seat) = self.workloads.replace_seat(slot, None) else { return };
        let (workload, book) = (&self.workloads[slot], &mut self.trees[seat.place.tree.index()]);
        if workload.held().is_some() {
            book.meter(&seat.charge, self.time);
            book.present.remove(&book.tree, &seat.charge);
        }
        let by_usage = book.tree[seat.place.node].orders_by_usage();
        if by_usage {
            consumption::charge(&mut self.tabs, workload, -1, self.time);
        }
        let queue = &mut book.queues[seat.place.node.index()];
        let mut matters = true;
        match workload.status {
            Status::Waiting if seat.in_line => matters = queue.line.leave(workload, by_usage),
            Status::Waiting => (queue.withheld, matters) = (queue.withheld - 1, false),
            Status::Claiming { decision, .. } => {
                book.planned.remove(&book.tree, &seat.charge);
                book.claims.remove(&decision);
                queue.claims -= 1;
            }
            Status::Admitted { stamp, .. } => {
                book.planned.remove(&book.tree, &seat.charge);
                queue.remove_running(VictimOrder {
                    priority: workload.priority,
                    admitted: Reverse(stamp),
                    age: workload.age,
                });
            }
            Status::Stopping { eviction, .. } => {
                book.stopping.remove(&eviction);
                queue.stopping -= 1;
            }
        }
        if matters {
            self.unsettled.insert(seat.place.tree);
        }
    }

    /// Drops the cells that only finished workloads used, so that the trees are those that a snapshot would give.
    pub fn tidy(&mut self) {
        if self.trees.iter().flat_map(|book| &book.tree.cells).any(|cell| !cell.listed) {
            self.rebuild(self.memories());
        }
    }

    /// Builds the trees and every index afresh, from the objects and the workloads.
    pub(super) fn rebuild(&mut self, memories: BTreeMap<(NodeKey, Pair), Memory>) {
        let mut in_use = forest::InUse::new();
        // The workloads of a snapshot share their grants.
        let mut seen = FxHashSet::default();
        for grant in self.workloads.iter().filter_map(Workload::grant).filter(|grant| seen.insert(Arc::as_ptr(grant))) {
            in_use.entry(grant.cluster_queue.clone()).or_default().extend(grant.usage().map(|(pair, _)| pair.clone()));
        }
        self.policy = Arc::new(Policy::new(&self.objects.configuration(), self.rules));
        let trees = forest::grow(&self.objects, &self.policy, &in_use);
        let places = trees.iter().enumerate().flat_map(|(index, tree)| {
            tree.node_ids().map(move |node| (tree[node].key.clone(), Place { tree: TreeId::new(index), node }))
        });
        self.places = Arc::new(places.collect());
        let queue_places = self.places.iter().filter_map(|(node, place)| match node {
            NodeKey::Queue(name) => Some((name.clone(), *place)),
            NodeKey::Cohort(_) => None,
        });
        self.queue_places = Arc::new(queue_places.collect());
        self.trees = trees.into_iter().map(|tree| TreeBook::new(tree, self.time)).collect();

        self.dormant = memories;
        self.dormant.retain(|(node, pair), memory| {
            let Some(place) = self.places.get(node) else { return true };
            let book = &mut self.trees[place.tree.index()];
            let Some(cell) = book.tree.cell_named(place.node, pair) else { return true };
            (book.history[cell.index()], book.meters[cell.index()].area) = (memory.history, memory.area);
            false
        });

        self.reset_tabs(self.consumption(self.time));
        self.timers = Default::default();
        for slot in self.workloads.slots().collect::<Vec<_>>() {
            self.workloads.replace_seat(slot, None);
            self.seat(slot);
        }
        self.unsettle_all();
    }
}
