//! The workloads of one ClusterQueue, indexed for admission and for preemption.

use std::{
    collections::{BTreeMap, btree_map},
    sync::OnceLock,
};

use smallvec::SmallVec;

use super::{pending_queue::PendingQueue, table::Slot, victim_bounds::VictimBound, workload::VictimOrder};
use crate::{
    model::{Millis, Time},
    state::tree::{QuotaNode, QuotaNodeId, Renumbering, ResourceVector, UsageSum},
};

/// The workloads of one ClusterQueue.
#[derive(Debug, Clone, Default)]
pub struct QueueState {
    /// The pending workloads that wait for their turn.
    pub pending_queue: PendingQueue,
    /// The Admitted workloads, in the order in which they would be victims.
    pub running: BTreeMap<VictimOrder, Candidate>,
    /// Worked out when a search first needs them, and dropped when the Admitted workloads change.
    victim_bounds: OnceLock<SmallVec<[VictimBound; 1]>>,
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

    /// The best cases among the Admitted workloads, the smallest first. They spare a search most of its candidates.
    pub(crate) fn victim_bounds(&self) -> &[VictimBound] {
        self.victim_bounds.get_or_init(|| VictimBound::of_all(self.running.values()))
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
        self.victim_bounds.take();
        self.usage_by_priority.entry(candidate.order.priority).or_default().add(&candidate.resources);
        self.running.insert(candidate.order, candidate);
    }

    /// The reverse of [`Self::add_candidate`].
    pub(in crate::state) fn remove_candidate(&mut self, order: VictimOrder) {
        let Some(Candidate { resources, .. }) = self.running.remove(&order) else { return };
        self.victim_bounds.take();
        if let btree_map::Entry::Occupied(mut sum) = self.usage_by_priority.entry(order.priority) {
            sum.get_mut().remove(&resources);
            if sum.get().is_zero() {
                sum.remove();
            }
        }
    }

    /// Gives the workloads the ids that their queue and its cells have in a new build of the trees.
    pub(in crate::state) fn renumber(&mut self, renumbering: &Renumbering<'_>) {
        self.victim_bounds.take();
        self.usage_by_priority.clear();
        for candidate in self.running.values_mut() {
            candidate.queue = renumbering.location.node;
            candidate.resources.renumber(renumbering);
            self.usage_by_priority.entry(candidate.order.priority).or_default().add(&candidate.resources);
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
