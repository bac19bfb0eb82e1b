//! A queue's line, grouped by shape so that a cycle's cost follows the number of shapes (rules P1, P3).

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use super::{FlavorOptions, LocalQueueUsage, NodeLocation, Slot, State, Workload};
use crate::model::{LocalQueueKey, PodSet, Seq};

/// Higher priority first, then older.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueOrder(Reverse<i32>, Seq);

impl Workload {
    pub fn seniority(&self) -> QueueOrder {
        QueueOrder(Reverse(self.priority), self.submitted_seq)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct EquivalenceClass {
    priority: i32,
    pod_sets: Arc<[PodSet]>,
    /// Where LocalQueues are ordered by usage, any of them may come to have the shape's first.
    local_queue: Option<LocalQueueKey>,
}

impl EquivalenceClass {
    fn of(workload: &Workload, by_usage: bool) -> Self {
        let (priority, pod_sets) = (workload.priority, workload.submission.pod_sets.clone());
        Self { priority, pod_sets, local_queue: by_usage.then(|| workload.submission.local_queue()) }
    }
}

/// The first workload of a shape.
#[derive(Debug, Clone)]
pub struct ClassHead {
    pub slot: Slot,
    /// Made when the scheduler first needs it, which a reader's fold never does.
    pub options: Arc<OnceLock<FlavorOptions>>,
}

#[derive(Debug, Clone, Default)]
pub struct PendingQueue {
    shapes: BTreeMap<EquivalenceClass, BTreeMap<QueueOrder, Slot>>,
    firsts: BTreeMap<QueueOrder, ClassHead>,
    len: usize,
}

impl PendingQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first of each shape, by seniority.
    pub fn firsts(&self) -> impl Iterator<Item = &ClassHead> {
        self.firsts.values()
    }

    /// Everyone, in no useful order.
    pub fn members(&self) -> impl Iterator<Item = Slot> {
        self.shapes.values().flat_map(BTreeMap::values).copied()
    }

    /// Returns whether the workload is now the first of its shape.
    pub(super) fn join(&mut self, slot: Slot, workload: &Workload, by_usage: bool) -> bool {
        let (members, seniority) =
            (self.shapes.entry(EquivalenceClass::of(workload, by_usage)).or_default(), workload.seniority());
        let earlier_first = members.keys().next().copied();
        members.insert(seniority, slot);
        self.len += 1;
        if earlier_first.is_some_and(|first| first < seniority) {
            return false;
        }
        let options = earlier_first.and_then(|first| self.firsts.remove(&first)).map(|first| first.options);
        self.firsts.insert(seniority, ClassHead { slot, options: options.unwrap_or_default() });
        true
    }

    /// Returns whether the workload was the first of its shape.
    pub(super) fn leave(&mut self, workload: &Workload, by_usage: bool) -> bool {
        let (shape, seniority) = (EquivalenceClass::of(workload, by_usage), workload.seniority());
        let Some(members) = self.shapes.get_mut(&shape) else { return false };
        self.len -= usize::from(members.remove(&seniority).is_some());
        let Some(ClassHead { options, .. }) = self.firsts.remove(&seniority) else { return false };
        match members.first_key_value() {
            Some((next, slot)) => drop(self.firsts.insert(*next, ClassHead { slot: *slot, options })),
            None => drop(self.shapes.remove(&shape)),
        }
        true
    }
}

impl State {
    /// The menu of the first workload of a shape in the line of the queue at `place`.
    pub fn options_of<'a>(&self, first: &'a ClassHead, place: NodeLocation) -> &'a FlavorOptions {
        first.options.get_or_init(|| self.options(self.node_at(place), &self.workloads[first.slot].submission.pod_sets))
    }

    /// Rule P1.
    fn rank(&self, by_usage: bool, workload: &Workload) -> (Option<LocalQueueUsage>, QueueOrder) {
        (by_usage.then(|| self.rank_of_local_queue(workload)), workload.seniority())
    }

    /// Everyone in a queue's line, the first first.
    pub fn line_order(&self, place: NodeLocation) -> Vec<&Workload> {
        let node = self.node_at(place);
        let mut line: Vec<&Workload> = node.workloads().line.members().map(|slot| &self.workloads[slot]).collect();
        line.sort_by_cached_key(|workload| self.rank(node.node().orders_by_usage(), workload));
        line
    }

    /// The first of each shape in a line that is ordered by the usage of LocalQueues (rule A5).
    pub fn firsts_by_usage<'a>(&'a self, line: &'a PendingQueue) -> Vec<&'a ClassHead> {
        let (mut firsts, mut shapes) = (Vec::from_iter(line.firsts()), BTreeSet::new());
        firsts.sort_by_cached_key(|first| self.rank(true, &self.workloads[first.slot]));
        firsts.retain(|first| shapes.insert(EquivalenceClass::of(&self.workloads[first.slot], false)));
        firsts
    }
}
