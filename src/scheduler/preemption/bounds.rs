//! Shows, without listing candidates, that a search can find no victim in some part of the tree. It holds no rule.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{protection::ProtectionWaiver, request::VictimRequest, search::VictimSearch};
use crate::{
    model::{PreemptionPolicy, PreemptionStrategy},
    scheduler::pruning::{MinRunTime, RankedBorrowers, ShareThreshold, WorkLimit},
    state::{QuotaNodeId, UsageSum, WideAmount},
};

/// Whether the candidates of the preemptor's own queue are too few, and no other could be taken even with all those
/// gone. Most searches end here.
pub(super) fn is_hopeless(search: &mut VictimSearch<'_, '_>) -> bool {
    let tree = search.view.tree;
    let own_candidates = usage_of_own_candidates(search);
    search.context.scratch.remove_sum(tree, &own_candidates);
    let is_hopeless = !search.context.scratch.fits(tree, search.request.need) && has_no_victim_elsewhere(search);
    search.context.scratch.add_sum(tree, &own_candidates);
    is_hopeless
}

/// At least what the candidates in the preemptor's queue use together.
fn usage_of_own_candidates(search: &VictimSearch<'_, '_>) -> UsageSum {
    let VictimRequest { preemptor, queue, .. } = search.request;
    let policy = search.policies.within_cluster_queue;
    let workloads = search.view.tree_state.queue(queue);
    let mut usage = UsageSum::default();
    match policy {
        PreemptionPolicy::Never => {}
        PreemptionPolicy::LowerPriority => usage = workloads.usage_below_priority(preemptor.priority),
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            usage = workloads.usage_below_priority(preemptor.priority);
            for equal in workloads.running_at_priority(preemptor.priority) {
                if equal.order.submitted_seq > preemptor.submitted_seq {
                    usage.add(&equal.resources);
                }
            }
        }
        PreemptionPolicy::Any => workloads.running.values().for_each(|candidate| usage.add(&candidate.resources)),
    }
    usage
}

/// Whether no first victim can be found in another queue, by the scratch usage.
fn has_no_victim_elsewhere(search: &mut VictimSearch<'_, '_>) -> bool {
    if !search.may_reclaim() {
        return true;
    }
    let tree = search.view.tree;
    let policy = search.view.policy;
    if !policy.fair_sharing {
        return open_sides(search).iter().all(|open| open.borrowers.beside(open.side).next().is_none());
    }
    let mut sides = tree.path(search.request.queue).filter(|side| tree[*side].parent.is_some());
    search.with_need(|search| sides.all(|side| no_fair_victim_beside(search, side, &policy.strategies)))
}

/// The borrowers under a cohort, as the cycle found them.
pub(super) fn borrowers_under(search: &mut VictimSearch<'_, '_>, cohort: QuotaNodeId) -> Rc<RankedBorrowers> {
    let context = &mut *search.context;
    context.borrowers.under(&context.base, cohort, search.may_be_contested)
}

fn is_outranked_by_all(search: &VictimSearch<'_, '_>, borrowers: &RankedBorrowers) -> bool {
    search.policies.reclaim_within_cohort == PreemptionPolicy::LowerPriority
        && borrowers.lowest_priority >= search.request.preemptor.priority
}

/// Whether no candidate under the siblings of the preemptor's side can pass any of these strategies.
pub(super) fn no_fair_victim_beside(
    search: &mut VictimSearch<'_, '_>,
    side: QuotaNodeId,
    strategies: &[PreemptionStrategy],
) -> bool {
    if !search.context.may_prune() {
        return false;
    }
    let Some(cohort) = search.view.tree[side].parent else { return false };
    let borrowers = borrowers_under(search, cohort);
    if borrowers.beside(side).next().is_none() || is_outranked_by_all(search, &borrowers) {
        return true;
    }
    if search.within_nominal {
        return false;
    }
    let threshold = threshold(search, side);
    strategies
        .iter()
        .all(|strategy| next_reachable(search, &borrowers, 0, *strategy, &threshold) == borrowers.ranked.len())
}

/// The first position from `from` on whose borrower may have a candidate that passes, or else the end of the list.
pub(super) fn next_reachable(
    search: &mut VictimSearch<'_, '_>,
    borrowers: &RankedBorrowers,
    from: usize,
    strategy: PreemptionStrategy,
    threshold: &ShareThreshold,
) -> usize {
    let context = &mut *search.context;
    context.borrowers.next_reachable(&context.base, borrowers, from, strategy, threshold, context.recheck)
}

/// What the siblings of the preemptor's side must measure up to, by the scratch usage with the need added.
pub(super) fn threshold(search: &mut VictimSearch<'_, '_>, side: QuotaNodeId) -> ShareThreshold {
    let policy = search.view.policy;
    // Rules V7 and FP6 let a candidate pass whatever the shares.
    let shares_decide = !search.within_nominal && search.is_over_quota(side);
    let honours_min_run_time = policy.min_admit_duration.is_some() && search.request.waiver == ProtectionWaiver::None;
    ShareThreshold {
        side,
        present: shares_decide.then(|| search.context.effective_share(side, policy.present)),
        projected: (shares_decide && policy.historical).then(|| search.context.effective_share(side, policy.projected)),
        min_run_time: if honours_min_run_time { MinRunTime::Honoured } else { MinRunTime::Ignored },
        work_limit: work_limit(search),
    }
}

fn work_limit(search: &mut VictimSearch<'_, '_>) -> WorkLimit {
    if search.request.waiver == ProtectionWaiver::All {
        return WorkLimit::None;
    }
    let Some(protection) = search.view.policy.protection else { return WorkLimit::None };
    let now = search.view.now;
    let delay_ends_at = search.request.preemptor.since + protection.preemption_delay;
    let overdue_at = search.request.preemptor.since + protection.hold_after;
    if now < delay_ends_at {
        search.context.recheck.no_later_than(delay_ends_at);
        WorkLimit::NoVictims
    } else if now < overdue_at {
        search.context.recheck.no_later_than(overdue_at);
        WorkLimit::Allowance
    } else {
        WorkLimit::Overdue { since: overdue_at, length: now - overdue_at }
    }
}

/// A node above the preemptor, or its queue, whose siblings may lose a workload in a classical search.
pub(super) struct OpenSide {
    pub side: QuotaNodeId,
    pub borrowers: Rc<RankedBorrowers>,
    /// Whether the quota of this side, or of a node below it, covers the need (rule CP2).
    pub is_entitled: bool,
}

/// The preemptor's sides, without those whose siblings a classical search can take nothing from.
pub(super) fn open_sides(search: &mut VictimSearch<'_, '_>) -> SmallVec<[OpenSide; 4]> {
    let tree = search.view.tree;
    let covering_node = search.context.base.covering_node(tree, search.request.queue, search.request.need);
    let guarded_may_fall =
        search.within_nominal || ((search.may_outrank() || !search.is_queue_full()) && could_avoid_borrowing(search));
    let mut sides = SmallVec::new();
    let mut is_entitled = false;
    for side in tree.path(search.request.queue) {
        let Some(cohort) = tree[side].parent else { break };
        is_entitled |= covering_node == Some(side);
        let borrowers = borrowers_under(search, cohort);
        let is_reachable = !is_outranked_by_all(search, &borrowers)
            && (is_entitled || guarded_may_fall || search.outranks(borrowers.lowest_priority));
        if is_reachable || !search.context.may_prune() {
            sides.push(OpenSide { side, borrowers, is_entitled });
        }
    }
    sides
}

/// Whether a strict attempt could succeed. Only victims in the preemptor's queue bring that back within nominal quota.
pub(super) fn could_avoid_borrowing(search: &VictimSearch<'_, '_>) -> bool {
    if !search.context.may_prune() {
        return true;
    }
    let freed = usage_of_own_candidates(search);
    search.request.need.iter().all(|item| {
        let least_usage = search.context.base[item.cell] - freed.amount(item.cell) + WideAmount::from(item.amount);
        least_usage <= search.view.tree[item.cell].nominal
    })
}
