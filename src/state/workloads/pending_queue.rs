//! The pending workloads of one ClusterQueue (rules P1 and P3).
//!
//! Workloads of the same priority and pod sets form an *equivalence class*: if the first cannot start, neither can the
//! others. So a cycle judges only the head of each class, and its cost follows the number of classes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    flavor_options::FlavorOptions,
    table::{Slot, Workloads},
    workload::{QueueOrder, Workload},
};
use crate::{
    model::{LocalQueueKey, PodSet, QueueName},
    state::{history::LocalQueueUsage, tree::Inactive},
};

/// Why a pending workload is in no ClusterQueue's pending queue (rule P1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Withheld {
    /// The workload has `active: false`.
    Deactivated,
    /// The workload's LocalQueue does not exist.
    LocalQueueNotFound {
        /// The LocalQueue that the workload names.
        local_queue: LocalQueueKey,
    },
    /// The workload's LocalQueue has a `stopPolicy`.
    LocalQueueStopped {
        /// The LocalQueue that the workload names.
        local_queue: LocalQueueKey,
    },
    /// The LocalQueue's ClusterQueue does not exist.
    ClusterQueueNotFound {
        /// The ClusterQueue that the LocalQueue names.
        cluster_queue: QueueName,
    },
    /// The ClusterQueue admits nothing.
    ClusterQueueInactive {
        /// The ClusterQueue that the LocalQueue names.
        cluster_queue: QueueName,
        /// Why the ClusterQueue admits nothing.
        because: Inactive,
    },
    /// The ClusterQueue's `namespaceSelector` leaves out the workload's namespace.
    NamespaceNotSelected {
        /// The ClusterQueue that the LocalQueue names.
        cluster_queue: QueueName,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct EquivalenceClass {
    priority: i32,
    pod_sets: Arc<[PodSet]>,
    /// Where LocalQueues are ordered by usage, each has classes of its own, because any of them may come to be first.
    local_queue: Option<LocalQueueKey>,
}

/// The first workload of an equivalence class.
#[derive(Debug, Clone)]
pub struct ClassHead {
    /// The workload's slot.
    pub slot: Slot,
    /// The class's flavor options. They are worked out when the scheduler first needs them, which a replay never does.
    pub(in crate::state) options: Arc<OnceLock<FlavorOptions>>,
}

/// The workloads that wait for their turn in one ClusterQueue.
#[derive(Debug, Clone, Default)]
pub struct PendingQueue {
    orders_by_usage: bool,
    classes: BTreeMap<EquivalenceClass, BTreeMap<QueueOrder, Slot>>,
    heads: BTreeMap<QueueOrder, ClassHead>,
    len: usize,
}

impl PendingQueue {
    /// An empty pending queue for a ClusterQueue that orders its workloads by the usage of their LocalQueues.
    pub(super) fn ordered_by_usage() -> Self {
        Self { orders_by_usage: true, ..Self::default() }
    }

    /// How many workloads are queued.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no workload is queued.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The head of each equivalence class: higher priority first, then older.
    pub fn class_heads(&self) -> impl Iterator<Item = &ClassHead> {
        self.heads.values()
    }

    /// The head of each equivalence class, those whose LocalQueue has used least first (rule A5). Of the classes that
    /// differ only in their LocalQueue, only the first is given (rule P3).
    pub(crate) fn class_heads_by_usage(
        &self,
        workloads: &Workloads,
        usage_of: impl Fn(&Workload) -> LocalQueueUsage,
    ) -> Vec<&ClassHead> {
        let mut heads: Vec<&ClassHead> = self.class_heads().collect();
        heads.sort_by_cached_key(|head| (usage_of(&workloads[head.slot]), workloads[head.slot].queue_order()));
        let mut seen = BTreeSet::new();
        heads.retain(|head| {
            let workload = &workloads[head.slot];
            seen.insert((workload.priority, &workload.submission.pod_sets))
        });
        heads
    }

    /// All queued workloads, in no useful order.
    pub fn members(&self) -> impl Iterator<Item = Slot> {
        self.classes.values().flat_map(BTreeMap::values).copied()
    }

    /// Adds a workload, and returns whether it is now the head of its class.
    pub(in crate::state) fn insert(&mut self, slot: Slot, workload: &Workload) -> bool {
        let order = workload.queue_order();
        let members = self.classes.entry(self.class_of(workload)).or_default();
        let old_head = members.keys().next().copied();
        members.insert(order, slot);
        self.len += 1;
        if old_head.is_some_and(|old_head| old_head < order) {
            return false;
        }
        let options = old_head.and_then(|old_head| self.heads.remove(&old_head)).map(|head| head.options);
        self.heads.insert(order, ClassHead { slot, options: options.unwrap_or_default() });
        true
    }

    /// Takes a workload out, and returns whether it was the head of its class.
    pub(in crate::state) fn remove(&mut self, workload: &Workload) -> bool {
        let class = self.class_of(workload);
        let order = workload.queue_order();
        let Some(members) = self.classes.get_mut(&class) else { return false };
        if members.remove(&order).is_some() {
            self.len -= 1;
        }
        let Some(ClassHead { options, .. }) = self.heads.remove(&order) else { return false };
        if let Some((next, slot)) = members.first_key_value() {
            self.heads.insert(*next, ClassHead { slot: *slot, options });
        } else {
            self.classes.remove(&class);
        }
        true
    }

    fn class_of(&self, workload: &Workload) -> EquivalenceClass {
        EquivalenceClass {
            priority: workload.priority,
            pod_sets: workload.submission.pod_sets.clone(),
            local_queue: self.orders_by_usage.then(|| workload.submission.local_queue()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::workload;

    fn queue_of(workloads: &Workloads) -> PendingQueue {
        let mut queue = PendingQueue::default();
        for slot in workloads.slots() {
            queue.insert(slot, &workloads[slot]);
        }
        queue
    }

    fn heads<'a>(queue: &PendingQueue, workloads: &'a Workloads) -> Vec<&'a str> {
        queue.class_heads().map(|head| workloads[head.slot].key().name()).collect()
    }

    #[test]
    fn p1_higher_priority_goes_first_and_then_the_older() {
        let workloads =
            Workloads::from(vec![workload("new", 0, 2, 1), workload("old", 0, 1, 2), workload("urgent", 5, 3, 3)]);
        assert_eq!(heads(&queue_of(&workloads), &workloads), ["urgent", "old", "new"]);
    }

    #[test]
    fn p3_only_the_first_of_equal_workloads_is_a_head_until_it_leaves() {
        let first = workload("b-first", 0, 1, 4);
        let workloads = Workloads::from(vec![workload("a-second", 0, 3, 4), first.clone(), workload("other", 0, 2, 8)]);
        let mut queue = queue_of(&workloads);
        assert_eq!(queue.len(), 3);
        assert_eq!(heads(&queue, &workloads), ["b-first", "other"]);

        assert!(queue.remove(&first));
        assert_eq!(heads(&queue, &workloads), ["other", "a-second"]);
    }
}
