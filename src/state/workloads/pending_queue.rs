//! The pending workloads of one ClusterQueue (rules P1 and P3).
//!
//! Workloads of the same priority and pod sets, and of similar run-time limits, form an *equivalence class*: the others wait
//! for the first. So a cycle judges only the head of each class, and of those only the ones that `line_search` cannot rule out.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    bounded_map::BoundedMap,
    flavor_options::FlavorOptions,
    least_requests::LeastRequests,
    line_search::{LineJudge, LineSearch, SearchLimit},
    table::{Slot, Workloads},
    workload::{QueueOrder, Workload},
};
use crate::{
    model::{LocalQueueKey, PodSet, Quantity, QueueName, ResourceName},
    state::{history::LocalQueueUsage, tree::Inactive},
};

/// Why a pending workload is in no ClusterQueue's pending queue (rule P1).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Withheld {
    /// The workload has `active: false`.
    Deactivated,
    /// The workload's owner, or something on a Kubernetes cluster, holds the workload back.
    HeldBack {
        /// What holds the workload back, as a clause that can follow "because".
        #[schema(value_type = String)]
        message: Arc<str>,
    },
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
    /// The workload would take its LocalQueue beyond its `usageLimit`.
    UsageLimit {
        /// The LocalQueue that the workload names.
        local_queue: LocalQueueKey,
        /// The resource that is limited.
        resource: ResourceName,
        /// The limit.
        limit: Quantity,
        /// Whether the workload asks for more than the limit by itself.
        is_too_large: bool,
    },
}

impl Withheld {
    /// Whether this ends by itself, once other workloads of the LocalQueue have finished.
    pub fn is_waiting_for_own_workloads(&self) -> bool {
        matches!(self, Self::UsageLimit { is_too_large: false, .. })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct EquivalenceClass {
    priority: i32,
    pod_sets: Arc<[PodSet]>,
    run_time_class: Option<u32>,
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

pub(super) type ClassHeads = BoundedMap<QueueOrder, ClassHead>;

/// Where a workload stands in a pending queue. The lesser is further ahead (rules P1 and A5).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinePosition {
    /// The usage of the workload's LocalQueue, or 0 if that does not count.
    pub usage: LocalQueueUsage,
    /// The workload's rank by priority and age.
    pub order: QueueOrder,
}

impl LinePosition {
    /// The position just behind this one.
    pub(crate) fn next(self) -> Self {
        Self { order: self.order.next(), ..self }
    }
}

/// The class heads of each LocalQueue that has any, ordered by the positions of their first ones (rule A5).
#[derive(Debug, Clone, Default)]
struct HeadsByUsage {
    positions: BTreeMap<LocalQueueKey, LinePosition>,
    local_queues: BoundedMap<LinePosition, ClassHeads>,
}

impl HeadsByUsage {
    /// Changes the heads of a LocalQueue, and gives it its new position. Without a `usage`, it keeps the one it has.
    fn change(
        &mut self,
        local_queue: LocalQueueKey,
        usage: Option<LocalQueueUsage>,
        change: impl FnOnce(&mut ClassHeads),
    ) {
        let old = self.positions.remove(&local_queue);
        let mut heads = old.and_then(|old| self.local_queues.remove(old)).unwrap_or_default();
        change(&mut heads);
        if let Some(&(order, _)) = heads.first() {
            let position = LinePosition { usage: usage.or(old.map(|old| old.usage)).unwrap_or_default(), order };
            self.positions.insert(local_queue, position);
            self.local_queues.insert(position, heads);
        }
    }
}

/// The workloads that wait for their turn in one ClusterQueue.
#[derive(Debug, Clone, Default)]
pub struct PendingQueue {
    classes: BTreeMap<EquivalenceClass, BTreeMap<QueueOrder, Slot>>,
    heads: ClassHeads,
    /// The same heads once more, if the ClusterQueue orders its workloads by the usage of their LocalQueues.
    by_usage: Option<Box<HeadsByUsage>>,
    len: usize,
}

impl PendingQueue {
    /// An empty pending queue for a ClusterQueue that orders its workloads by the usage of their LocalQueues.
    pub(super) fn ordered_by_usage() -> Self {
        Self { by_usage: Some(Box::default()), ..Self::default() }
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
            seen.insert((workload.priority, &workload.submission.pod_sets, workload.submission.run_time_class()))
        });
        heads
    }

    /// Offers the class heads to a judge in the order of the line, until the first that it accepts is known.
    pub(crate) fn search_line<'a>(&'a self, judge: &mut impl LineJudge<'a>, limit: SearchLimit) {
        match &self.by_usage {
            Some(by_usage) => drop(by_usage.local_queues.scan(&mut LineSearch::new(judge, limit))),
            None => self.search_by_priority(judge, limit),
        }
    }

    /// Like [`Self::search_line`], but by priority and age alone.
    pub(crate) fn search_by_priority<'a>(&'a self, judge: &mut impl LineJudge<'a>, limit: SearchLimit) {
        let _ = self.heads.scan(&mut LineSearch::new(judge, limit));
    }

    /// The bound on all the workloads, given the bound on each class head. It is `None` if there are none.
    pub(in crate::state) fn least_requests(
        &self,
        of_head: impl Fn(&ClassHead) -> LeastRequests,
    ) -> Option<&LeastRequests> {
        self.heads.bound(&|head| Some(of_head(head)))
    }

    /// Whether a workload of another LocalQueue that asks for the same stands ahead of this class head (rule P3).
    pub(crate) fn has_equal_ahead(&self, workload: &Workload, position: LinePosition) -> bool {
        let Some(by_usage) = &self.by_usage else { return false };
        if by_usage.local_queues.first().is_some_and(|(first, _)| *first == position) {
            return false;
        }
        let shape = EquivalenceClass { local_queue: None, ..self.class_of(workload) };
        let mut equals = (self.classes.range(&shape..)).take_while(|(class, _)| {
            class.priority == shape.priority
                && class.pod_sets == shape.pod_sets
                && class.run_time_class == shape.run_time_class
        });
        equals.any(|(class, members)| {
            let usage = class.local_queue.as_ref().and_then(|local_queue| by_usage.positions.get(local_queue));
            let first = usage.zip(members.keys().next());
            first.is_some_and(|(LinePosition { usage, .. }, order)| {
                LinePosition { usage: *usage, order: *order } < position
            })
        })
    }

    /// All queued workloads, in no useful order.
    pub fn members(&self) -> impl Iterator<Item = Slot> {
        self.classes.values().flat_map(BTreeMap::values).copied()
    }

    /// The LocalQueues that have workloads here, if their usage orders the line.
    pub(in crate::state) fn local_queues(&self) -> impl Iterator<Item = &LocalQueueKey> {
        self.by_usage.iter().flat_map(|by_usage| by_usage.positions.keys())
    }

    /// Moves a LocalQueue's workloads to where its usage puts them. That must follow each change of the usage, and each
    /// [`Self::insert`].
    pub(in crate::state) fn set_usage(&mut self, local_queue: LocalQueueKey, usage: LocalQueueUsage) {
        if let Some(by_usage) = &mut self.by_usage
            && by_usage.positions.get(&local_queue).is_some_and(|position| position.usage != usage)
        {
            by_usage.change(local_queue, Some(usage), |_| {});
        }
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
        self.replace_head(workload, old_head, Some((order, slot)));
        true
    }

    /// Takes a workload out, and returns whether it was the head of its class.
    pub(in crate::state) fn remove(&mut self, workload: &Workload) -> bool {
        let order = workload.queue_order();
        let btree_map::Entry::Occupied(mut class) = self.classes.entry(self.class_of(workload)) else { return false };
        if class.get_mut().remove(&order).is_none() {
            return false;
        }
        self.len -= 1;
        let next = class.get().first_key_value().map(|(next, slot)| (*next, *slot));
        match next {
            Some((first, _)) if first < order => return false,
            Some(_) => {}
            None => drop(class.remove()),
        }
        self.replace_head(workload, Some(order), next);
        true
    }

    /// Gives the class of `member` another head, which takes over the flavor options.
    fn replace_head(&mut self, member: &Workload, old: Option<QueueOrder>, new: Option<(QueueOrder, Slot)>) {
        let options = old.and_then(|old| self.heads.remove(old)).map(|head| head.options);
        let new = new.map(|(order, slot)| (order, ClassHead { slot, options: options.unwrap_or_default() }));
        if let Some(by_usage) = &mut self.by_usage {
            by_usage.change(member.submission.local_queue(), None, |heads| {
                if let Some(old) = old {
                    heads.remove(old);
                }
                if let Some((order, head)) = &new {
                    heads.insert(*order, head.clone());
                }
            });
        }
        if let Some((order, head)) = new {
            self.heads.insert(order, head);
        }
    }

    fn class_of(&self, workload: &Workload) -> EquivalenceClass {
        EquivalenceClass {
            priority: workload.priority,
            pod_sets: workload.submission.pod_sets.clone(),
            run_time_class: workload.submission.run_time_class(),
            local_queue: self.by_usage.is_some().then(|| workload.submission.local_queue()),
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
