//! What could preempt a running workload.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::{Figure, Millis, PreemptionPolicy, Time},
    scheduler::preemption::{least_share_ratio, protected_by_loss_until},
    state::{QuotaNodeRef, State, TreeState, Workload},
};

/// How exposed an Admitted workload is to preemption, as things stand.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    /// Whether its queue is stopped or otherwise inactive. Nobody preempts the workloads of such a queue (rule I2).
    pub queue_inactive: bool,
    /// Whether its queue's admitted workloads and claims together exceed its nominal quota (rules K1 and CP1).
    pub queue_borrows: bool,
    /// The most permissive `reclaimWithinCohort` among the other active queues of its tree.
    pub reclaim_within_cohort: PreemptionPolicy,
    /// Its own queue's `withinClusterQueue`.
    pub within_cluster_queue: PreemptionPolicy,
    /// How long it may have run without saving its work (rule W1).
    pub unsaved_time: Millis,
    /// Its own `checkpointInterval`, or else its queue's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Millis>,
    /// The sum of its unsaved times at its preemptions so far (rule W5).
    pub loss: Millis,
    /// Until this time, its minimum run time keeps it from being preempted for a fairer share (rule H7).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_run_time_until: Option<Time>,
    /// Until this time, its loss keeps it from being preempted for a fairer share (rule W5).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected_by_loss_until: Option<Time>,
    /// Under work protection: how many times a preemptor's share its side must keep, for it to be worth stopping now
    /// (rule W3).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub least_share_ratio: Option<Figure>,
}

impl Exposure {
    /// The exposure of a workload at `now`. Returns `None` unless the workload is Admitted.
    pub fn of(state: &State, now: Time, workload: &Workload) -> Option<Self> {
        let candidate = state.candidate(workload)?;
        let queue = state.queue(&workload.admission()?.cluster_queue)?;
        let TreeState { tree, planned, .. } = queue.tree_state;
        let policy = state.policy();
        let protection = if policy.fair_sharing { policy.protection } else { None };
        let unsaved_time = candidate.unsaved_time(now);
        let is_ahead = |until: &Time| now < *until;
        Some(Self {
            queue_inactive: queue.inactive().is_some(),
            queue_borrows: planned.over_quota(tree, queue.location.node, tree.flavor_resource_ids.iter().copied()),
            reclaim_within_cohort: most_permissive_reclaim_policy_beside(queue),
            within_cluster_queue: queue.queue_spec()?.preemption.within_cluster_queue,
            unsaved_time,
            checkpoint_interval: candidate.checkpoint_interval,
            loss: candidate.loss,
            min_run_time_until: policy.min_admit_duration.map(|span| candidate.admitted_at + span).filter(is_ahead),
            protected_by_loss_until: protection
                .and_then(|protection| protected_by_loss_until(&protection, candidate.loss, candidate.admitted_at))
                .filter(is_ahead),
            least_share_ratio: protection.map(|protection| Figure(least_share_ratio(&protection, unsaved_time))),
        })
    }
}

fn most_permissive_reclaim_policy_beside(queue: QuotaNodeRef<'_>) -> PreemptionPolicy {
    let others = queue.queues_in_tree().filter(|other| !other.is_same_node(queue) && other.inactive().is_none());
    let specs = others.filter_map(QuotaNodeRef::queue_spec);
    specs.map(|spec| spec.preemption.reclaim_within_cohort).max().unwrap_or_default()
}

/// The running workloads that a queue would lose, in order, if all that it borrows were taken back (rules CP1 and V3).
pub fn reclaimable_workloads(queue: QuotaNodeRef<'_>) -> Vec<&Workload> {
    let tree = &queue.tree_state.tree;
    let mut usage = queue.tree_state.planned.clone();
    let mut reclaimable = Vec::new();
    for candidate in queue.workloads().running.values() {
        let flavor_resources = candidate.resources.positive().map(|item| item.flavor_resource);
        if usage.over_quota(tree, queue.location.node, flavor_resources) {
            usage.remove(tree, &candidate.resources);
            reclaimable.push(&queue.state.workloads()[candidate.slot]);
        }
    }
    reclaimable
}
