//! What could preempt a running workload, and who stands in a claimant's way. Explanations ask this, and restate no rule.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::preemption::{least_share_ratio, protected_by_loss_until};
use crate::{
    model::{Figure, Millis, PreemptionPolicy, Time},
    state::{IndexEntry, State, TreeUsage, Workload, WorkloadStatus},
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
    /// `None` unless the workload is Admitted.
    pub fn of(state: &State, now: Time, workload: &Workload) -> Option<Self> {
        let candidate = state.candidate(workload)?;
        let node = state.queue(&workload.admission()?.cluster_queue)?;
        let queue = node.queue()?;
        let tree = &node.tree_state.tree;
        let others =
            tree.node_ids().filter(|other| *other != node.place.node).filter_map(|other| tree[other].queue.as_ref());
        let policies =
            others.filter(|other| other.inactive.is_none()).map(|other| other.spec.preemption.reclaim_within_cohort);
        let policy = state.policy();
        let protection = policy.protection.filter(|_| policy.fair_sharing);
        let unsaved_time = candidate.unsaved_time(now);
        let is_ahead = |until: &Time| now < *until;
        Some(Self {
            queue_inactive: queue.inactive.is_some(),
            queue_borrows: node.tree_state.planned.over_quota(
                tree,
                node.place.node,
                tree.flavor_resource_ids.iter().copied(),
            ),
            reclaim_within_cohort: policies.max().unwrap_or_default(),
            within_cluster_queue: queue.spec.preemption.within_cluster_queue,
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

/// The Stopping workloads that a claimant waits for.
pub struct ClaimBlockers<'a> {
    /// Those whose quota would go to a pair in which the claim does not fit yet.
    pub stopping: Vec<&'a Workload>,
    /// When all that hold any quota of the claim must have stopped. `None` if one of them has no deadline.
    pub latest: Option<Time>,
}

impl<'a> ClaimBlockers<'a> {
    /// `None` unless the workload has a claim.
    pub fn of(state: &'a State, claimant: &Workload) -> Option<Self> {
        let WorkloadStatus::Claiming { .. } = claimant.status else { return None };
        let IndexEntry { place, resources: claim, .. } =
            state.workloads().index_entry(state.workloads().find(claimant.key())?)?;
        let tree_state = state.tree(place.tree);
        let tree = &tree_state.tree;
        let short: Vec<_> = claim.positive().filter(|item| !tree_state.present.has_room_for(tree, item)).collect();
        let mut present = tree_state.present.clone();
        let mut all_stopped = tree_state.planned.clone();
        let mut in_the_way = Self { stopping: Vec::new(), latest: Some(state.time()) };
        for slot in tree_state.stopping.values() {
            let workload = &state.workloads()[*slot];
            let held = &state.workloads().index_entry(*slot)?.resources;
            // Quota that a queue keeps for itself helps nobody else. That can depend on who else has stopped by then.
            let mut helps = |cell| {
                let balance = |usage: &TreeUsage| usage.balance(tree, cell);
                balance(&present) != present.without(tree, held, balance)
                    || balance(&all_stopped) != all_stopped.with(tree, held, balance)
            };
            if short.iter().any(|item| helps(item.cell)) {
                in_the_way.stopping.push(workload);
            }
            if claim.positive().any(|item| helps(item.cell)) {
                in_the_way.latest = in_the_way.latest.zip(workload.deadline()).map(|(latest, own)| latest.max(own));
            }
        }
        Some(in_the_way)
    }
}
