//! The workloads of one ClusterQueue, indexed for admission and for preemption.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::{pending_queue::PendingQueue, table::Slot, workload::VictimOrder};
use crate::{
    model::{Millis, Seq, Time},
    state::tree::{QuotaNode, QuotaNodeId, ResourceVector, UsageSum},
};

/// The workloads of one ClusterQueue.
#[derive(Debug, Clone, Default)]
pub struct QueueState {
    /// The pending workloads that wait for their turn.
    pub pending_queue: PendingQueue,
    /// The Admitted workloads, in the order in which they would be victims.
    pub running: BTreeMap<VictimOrder, Candidate>,
    /// The Admitted workloads by what they use. Bounds over these classes spare a search most of its candidates.
    pub(crate) size_classes: BTreeMap<ResourceVector, SizeClass>,
    /// What the Admitted workloads of each priority use together.
    usage_by_priority: BTreeMap<i32, UsageSum>,
    /// How many pending workloads have a claim.
    pub claims: usize,
    /// How many workloads are Stopping.
    pub stopping: usize,
    /// How many pending workloads have no claim, and are kept out of the pending queue.
    pub(in crate::state) withheld: usize,
}

impl QueueState {
    /// The state of a quota node that has no workloads.
    pub(in crate::state) fn new(node: &QuotaNode) -> Self {
        if node.orders_by_usage() {
            Self { pending_queue: PendingQueue::ordered_by_usage(), ..Self::default() }
        } else {
            Self::default()
        }
    }

    /// How many workloads are Pending: queued, claiming or withheld.
    pub fn pending(&self) -> usize {
        self.pending_queue.len() + self.claims + self.withheld
    }

    /// What the Admitted workloads of lower priorities than this use together.
    pub(crate) fn usage_below_priority(&self, priority: i32) -> UsageSum {
        let mut total = UsageSum::default();
        for (_, sum) in self.usage_by_priority.range(..priority) {
            total.add_sum(sum);
        }
        total
    }

    /// The Admitted workloads of one priority.
    pub(crate) fn running_at_priority(&self, priority: i32) -> impl Iterator<Item = &Candidate> {
        let from_first = self.running.range(VictimOrder::first_of(priority)..).map(|(_, candidate)| candidate);
        from_first.take_while(move |candidate| candidate.order.priority == priority)
    }

    /// Adds a workload that is Admitted.
    pub(in crate::state) fn add_candidate(&mut self, candidate: Candidate) {
        self.size_classes.entry(candidate.resources.clone()).or_default().insert(&candidate);
        self.usage_by_priority.entry(candidate.order.priority).or_default().add(&candidate.resources);
        self.running.insert(candidate.order, candidate);
    }

    /// The reverse of [`Self::add_candidate`].
    pub(in crate::state) fn remove_candidate(&mut self, order: VictimOrder) {
        let Some(mut candidate) = self.running.remove(&order) else { return };
        let resources = std::mem::take(&mut candidate.resources);
        if let btree_map::Entry::Occupied(mut sum) = self.usage_by_priority.entry(order.priority) {
            sum.get_mut().remove(&resources);
            if sum.get().is_zero() {
                sum.remove();
            }
        }
        if let btree_map::Entry::Occupied(mut class) = self.size_classes.entry(resources) {
            class.get_mut().remove(&candidate);
            if class.get().admissions.is_empty() {
                class.remove();
            }
        }
    }
}

/// An Admitted workload, with all that a search for victims reads.
#[derive(Debug, Clone)]
pub struct Candidate {
    /// The workload's slot.
    pub slot: Slot,
    pub(crate) queue: QuotaNodeId,
    pub(crate) order: VictimOrder,
    pub(crate) admitted_at: Time,
    /// What the workload holds.
    pub resources: ResourceVector,
    /// When the workload was admitted, or last reported a checkpoint.
    pub(crate) saved_at: Time,
    /// The workload's own `checkpointInterval`, or else its queue's default.
    pub(crate) checkpoint_interval: Option<Millis>,
    /// The sum of the workload's unsaved times at its preemptions so far (rule W5).
    pub(crate) loss: Millis,
}

impl Candidate {
    /// How long the workload may have run without saving its work (rule W1).
    pub fn unsaved_time(&self, now: Time) -> Millis {
        (now - self.saved_at).min(self.checkpoint_interval.unwrap_or(Millis::MAX))
    }
}

/// The Admitted workloads of one queue that use the same amounts. In each set, `submitted_seq` tells them apart.
#[derive(Debug, Clone, Default)]
pub struct SizeClass {
    admissions: BTreeSet<(Time, Seq)>,
    /// The last checkpoints of the members that have reported one.
    checkpoints: BTreeSet<(Time, Seq)>,
    /// The checkpoint intervals of the members that have one.
    intervals: BTreeSet<(Millis, Seq)>,
}

impl SizeClass {
    /// When the member that has run longest was admitted.
    pub(crate) fn first_admission(&self) -> Option<Time> {
        self.admissions.first().map(|(time, _)| *time)
    }

    /// The least unsaved time among the members (rule W1).
    pub(crate) fn least_unsaved_time(&self, now: Time) -> Millis {
        let last_saved = self.admissions.last().max(self.checkpoints.last());
        let shortest_interval = self.intervals.first().map_or(Millis::MAX, |(interval, _)| *interval);
        last_saved.map_or(Millis::MAX, |(time, _)| now - *time).min(shortest_interval)
    }

    fn insert(&mut self, candidate: &Candidate) {
        let submitted_seq = candidate.order.submitted_seq;
        self.admissions.insert((candidate.admitted_at, submitted_seq));
        if candidate.saved_at > candidate.admitted_at {
            self.checkpoints.insert((candidate.saved_at, submitted_seq));
        }
        if let Some(interval) = candidate.checkpoint_interval {
            self.intervals.insert((interval, submitted_seq));
        }
    }

    fn remove(&mut self, candidate: &Candidate) {
        let submitted_seq = candidate.order.submitted_seq;
        self.admissions.remove(&(candidate.admitted_at, submitted_seq));
        self.checkpoints.remove(&(candidate.saved_at, submitted_seq));
        if let Some(interval) = candidate.checkpoint_interval {
            self.intervals.remove(&(interval, submitted_seq));
        }
    }
}
