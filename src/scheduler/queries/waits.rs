//! Finds the waits that the rules should not let last: within nominal quota, beside idle quota, or for want of tries.
//!
//! An audit does not take the scheduler's word. So whether a workload has room is worked out here in a simple way of
//! its own, and not by the scheduler's assignment of flavors.

use super::examine::Examination;
use crate::{
    model::Time,
    scheduler::preemption::MAX_TRIES,
    state::{
        CellAmount, FlavorOptions, PodSetOptions, QuotaNodeId, QuotaNodeRef, QuotaTree, ResourceVector, TreeState,
        Workload,
    },
};

/// What is wrong about a workload's wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitAnomaly {
    /// The queue's nominal quota covers the workload.
    WithinNominalQuota,
    /// Idle quota would hold the workload.
    IdleCapacity,
    /// Idle quota would hold the workload, but only on a flavor that it is not eligible for.
    IdleOnOtherFlavor,
    /// The workload could preempt if it had not used up its tries (rule L1).
    OutOfTries,
}

/// What is wrong in a queue at one moment: first for its claimants, then for the head of each equivalence class.
pub fn wait_anomalies(queue: QuotaNodeRef<'_>, now: Time) -> Vec<(WaitAnomaly, &Workload)> {
    let mut anomalies = Vec::new();
    if queue.counts().pending == 0 {
        return anomalies;
    }
    let state = queue.state;
    let TreeState { tree, planned, present, .. } = queue.tree_state;
    // A drained flavor is meant to lie idle.
    let is_open = |item: &CellAmount| tree.drain_time(queue.location.node, item.cell).is_none();
    let is_idle =
        |item: &CellAmount| is_open(item) && planned.has_room_for(tree, item) && present.has_room_for(tree, item);
    let is_within_nominal =
        |item: &CellAmount| is_open(item) && (item.amount == 0 || planned.stays_within_nominal(tree, item));

    for claimant in queue.claimants() {
        if is_claim_within_nominal(queue, claimant) {
            anomalies.push((WaitAnomaly::WithinNominalQuota, claimant));
        }
        let options = state.flavor_options(queue, &claimant.submission.pod_sets);
        let first_fit = FirstFit { tree, queue: queue.location.node, workload: claimant, options: &options };
        if first_fit.succeeds(FlavorsTried::Eligible, is_idle) {
            anomalies.push((WaitAnomaly::IdleCapacity, claimant));
        }
    }
    for head in queue.workloads().pending_queue.class_heads() {
        let workload = &state.workloads()[head.slot];
        let first_fit = FirstFit {
            tree,
            queue: queue.location.node,
            workload,
            options: state.flavor_options_of(head, queue.location),
        };
        if first_fit.succeeds(FlavorsTried::Eligible, is_within_nominal) {
            anomalies.push((WaitAnomaly::WithinNominalQuota, workload));
        }
        if first_fit.succeeds(FlavorsTried::Eligible, is_idle) {
            anomalies.push((WaitAnomaly::IdleCapacity, workload));
        } else if first_fit.succeeds(FlavorsTried::All, is_idle) {
            anomalies.push((WaitAnomaly::IdleOnOtherFlavor, workload));
        }
        if lacks_only_tries(queue, workload, now) {
            anomalies.push((WaitAnomaly::OutOfTries, workload));
        }
    }
    anomalies
}

/// A claim is already part of the planned usage, so nothing is added to that.
fn is_claim_within_nominal(queue: QuotaNodeRef<'_>, claimant: &Workload) -> bool {
    let mut claimed = claimant.admission().into_iter().flat_map(|admission| admission.usage());
    claimed.all(|(flavor_resource, _)| {
        queue.flavor_resource(flavor_resource).is_some_and(|status| status.planned_usage <= status.nominal_quota)
    })
}

fn lacks_only_tries(queue: QuotaNodeRef<'_>, workload: &Workload, now: Time) -> bool {
    workload.tries >= MAX_TRIES
        && !Examination::new(queue, workload).could_act(now)
        && Examination::new(queue, &Workload { tries: 0, ..workload.clone() }).could_act(now)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FlavorsTried {
    /// The flavors that the pod set's node selector, affinity and tolerations allow.
    Eligible,
    All,
}

/// Gives each pod set of a workload the first flavor in which every amount passes a test.
struct FirstFit<'a> {
    tree: &'a QuotaTree,
    queue: QuotaNodeId,
    workload: &'a Workload,
    options: &'a FlavorOptions,
}

impl FirstFit<'_> {
    /// Whether all pod sets get flavors, with any one of them choosing first.
    fn succeeds(&self, flavors: FlavorsTried, passes: impl Fn(&CellAmount) -> bool) -> bool {
        let pod_sets = &self.workload.submission.pod_sets;
        (0..pod_sets.len()).any(|first| {
            let mut order = std::iter::once(first).chain((0..pod_sets.len()).filter(|index| *index != first));
            let usage = order.try_fold(ResourceVector::default(), |usage, index| {
                self.add_pod_set(usage, &self.options.0[index], pod_sets[index].count, flavors, &passes)
            });
            usage.is_some()
        })
    }

    fn add_pod_set(
        &self,
        mut usage: ResourceVector,
        options: &PodSetOptions,
        count: u32,
        flavors: FlavorsTried,
        passes: &impl Fn(&CellAmount) -> bool,
    ) -> Option<ResourceVector> {
        if options.uncovered.is_some() && count > 0 {
            return None;
        }
        for group in &options.groups {
            let tried = group.flavors.iter().filter(|flavor| flavors == FlavorsTried::All || flavor.mismatch.is_none());
            let mut usage_by_flavor = tried.map(|flavor| {
                let mut with_flavor = usage.clone();
                for (cell, per_pod) in flavor.cells(&self.tree[self.queue]).zip(&group.per_pod) {
                    with_flavor.add(self.tree, cell, per_pod.saturating_mul(count.into()));
                }
                with_flavor
            });
            usage = usage_by_flavor.find(|with_flavor| with_flavor.iter().all(passes))?;
        }
        Some(usage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::QueueName,
        state::fixtures::{admitted, cluster, entry_after, minute, queue, submitted},
    };

    #[test]
    fn a_wait_is_wrong_only_within_nominal_quota_or_beside_idle_quota() {
        // What `b` holds of the Cohort's 8 GPUs, what waits in `a`, and what is wrong about that.
        let expected: [(_, _, &[_]); 4] = [
            (1, 4, &[WaitAnomaly::WithinNominalQuota, WaitAnomaly::IdleCapacity]),
            (1, 7, &[WaitAnomaly::IdleCapacity]),
            (8, 4, &[WaitAnomaly::WithinNominalQuota]),
            (4, 5, &[]),
        ];
        for (held, asked, anomalies) in expected {
            let mut state = cluster(&[queue("a", "lab", "nominalQuota: 4"), queue("b", "lab", "nominalQuota: 4")]);
            let events =
                vec![submitted("runs", "b", held), admitted("runs", "b", held), submitted("waits", "a", asked)];
            state.apply_entry(&entry_after(&state, events));
            let found = wait_anomalies(state.queue(&QueueName::trusted("a")).unwrap(), minute(0));
            assert_eq!(found.iter().map(|(anomaly, _)| *anomaly).collect::<Vec<_>>(), anomalies);
        }
    }
}
