//! The search for victims under fair sharing (section FP, and rules H7 and H8).
//!
//! The search keeps taking a workload from the side with the highest share, for as long as the preemptor's side would
//! not end up with the higher share itself.
//!
//! Shares are measured with the need added to the scratch usage, and fits without it (rule FP2).

use smallvec::SmallVec;

use super::{
    protection::{ProtectionWaiver, ShareVictim},
    request::Victim,
    search::{SearchGoal, VictimSearch},
    targets::{UnsafeSkip, VictimQueuePicker},
};
use crate::{
    model::{
        Figure, PreemptionReason,
        PreemptionStrategy::{self, LessThanInitialShare, LessThanOrEqualToFinalShare},
        VictimRule,
    },
    scheduler::{pruning::Pruning, trace::CandidateVerdict},
    state::{Candidate, QuotaNodeId, ResourceVector, Share},
};

/// How many victims one pass may take from one queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum VictimsPerQueue {
    Any,
    One,
}

/// What the comparison of shares makes of a candidate.
#[derive(Clone, Copy)]
enum ShareComparison {
    /// The preemptor's side stays within its own quota, so shares do not matter (rule FP6).
    WithinQuota,
    /// The shares allow the preemption. `ratio` is their share without the candidate, divided by ours (rule W3).
    Passed {
        rule: VictimRule,
        ratio: f64,
    },
    ShareTooLow {
        ours: Share,
        theirs: Share,
    },
    LookAheadGuard {
        ours: Share,
        theirs: Share,
    },
}

/// Leaves the victims in `search`, if there are enough.
pub(super) fn search<'a: 's, 's>(search: &mut VictimSearch<'a, 's>) {
    let pruning = if search.context.may_prune() && !search.within_nominal { Pruning::On } else { Pruning::Off };
    let mut fits = run_passes(search, pruning);
    if fits.is_err() {
        search.give_all_back();
        fits = run_passes(search, Pruning::Off);
    }
    if fits != Ok(true) {
        return search.give_all_back();
    }
    search.spare_unneeded_victims(SearchGoal::Fit);
    if !search.with_need(is_still_fair) {
        search.give_all_back();
        search.search_own_queue();
    }
}

/// Takes victims until the need fits, and returns whether it does.
///
/// - The first pass uses the first strategy (rule FP7).
/// - With two strategies, a second pass uses `LessThanInitialShare`. That test does not look at what the victim's side
///   keeps, so it may take only one victim from each queue (rule FP8).
/// - A victim in the preemptor's own queue lowers its share, so candidates that failed may pass now. Then the first
///   pass runs once more (rule FP9).
fn run_passes<'a: 's, 's>(search: &mut VictimSearch<'a, 's>, pruning: Pruning) -> Result<bool, UnsafeSkip> {
    let strategies = &search.view.policy.strategies;
    let first = strategies.first().copied().unwrap_or(LessThanOrEqualToFinalShare);
    if run_pass(search, first, VictimsPerQueue::Any, pruning)? {
        return Ok(true);
    }
    if strategies.len() > 1 && run_pass(search, LessThanInitialShare, VictimsPerQueue::One, pruning)? {
        return Ok(true);
    }
    let took_from_own_queue = search.victims.iter().any(|victim| victim.candidate.queue == search.request.queue);
    Ok(took_from_own_queue && run_pass(search, first, VictimsPerQueue::Any, pruning)?)
}

/// Takes victims until the need fits, and returns whether it does.
fn run_pass<'a: 's, 's>(
    search: &mut VictimSearch<'a, 's>,
    strategy: PreemptionStrategy,
    per_queue: VictimsPerQueue,
    pruning: Pruning,
) -> Result<bool, UnsafeSkip> {
    let mut targets = VictimQueuePicker::new(search, strategy, pruning);
    while let Some(target) = search.with_need(|search| targets.pick(search))? {
        let victim = search.with_need(|search| first_victim_in(search, target, &mut targets, strategy));
        if per_queue == VictimsPerQueue::One {
            targets.exclude(target);
        }
        if let Some(victim) = victim {
            search.take(victim);
            if search.meets(SearchGoal::Fit) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The first candidate of the target queue that may be taken. Those before it are used up for this pass.
fn first_victim_in<'a: 's, 's>(
    search: &mut VictimSearch<'a, 's>,
    target: QuotaNodeId,
    targets: &mut VictimQueuePicker<'a, 's>,
    strategy: PreemptionStrategy,
) -> Option<Victim<'a>> {
    let list = targets.list(search, target);
    if target == search.request.queue {
        return list.next().map(|(_, candidate)| Victim::in_own_queue(candidate));
    }
    if search.within_nominal {
        let reason = PreemptionReason::InCohortReclamation;
        return list.next().map(|(_, candidate)| Victim { candidate, reason, rule: VictimRule::WithinNominalQuota });
    }
    // Two workloads of one size move the shares alike.
    let mut by_size = SmallVec::<[(&ResourceVector, ShareComparison); 8]>::new();
    for (_, candidate) in list {
        let known =
            by_size.iter().find(|(resources, _)| **resources == candidate.resources).map(|(_, comparison)| *comparison);
        let comparison = known.unwrap_or_else(|| compare_shares(search, candidate, strategy));
        if known.is_none() && by_size.len() < by_size.inline_size() && search.context.may_prune() {
            by_size.push((&candidate.resources, comparison));
        }
        if let Some(rule) = rule_met(search, candidate, strategy, comparison) {
            return Some(Victim { candidate, reason: PreemptionReason::InCohortFairSharing, rule });
        }
    }
    None
}

/// Whether taking a candidate makes the shares fairer. The scratch usage has the need, and still has the candidate.
///
/// A side that stays within its own quota may always take from one that does not (rule FP6). Otherwise the shares must
/// pass the strategy (rule FP5). With history, they must also not be the other way round by the end of the projection
/// horizon, or the victim would soon take its room back (rule H8).
fn compare_shares(
    search: &mut VictimSearch<'_, '_>,
    candidate: &Candidate,
    strategy: PreemptionStrategy,
) -> ShareComparison {
    let view = search.view;
    let policy = view.policy;
    let (our_side, their_side) = view.tree.sides(search.request.queue, candidate.queue);
    if !search.is_over_quota(our_side) && search.is_over_quota(their_side) {
        return ShareComparison::WithinQuota;
    }
    let context = &mut *search.context;
    let ours = context.effective_share(our_side, policy.present);
    let kept = context
        .scratch
        .without(view.tree, &candidate.resources, |usage| view.tree_state.share(usage, their_side, policy.present));
    let (rule, theirs) = match strategy {
        LessThanInitialShare => (VictimRule::LessThanInitialShare, context.share(their_side, policy.present)),
        LessThanOrEqualToFinalShare => (VictimRule::LessThanOrEqualToFinalShare, kept),
    };
    if !ours.passes(strategy, theirs) {
        return ShareComparison::ShareTooLow { ours, theirs };
    }
    if policy.historical {
        let ours = context.effective_share(our_side, policy.projected);
        let theirs = context.scratch.without(view.tree, &candidate.resources, |usage| {
            view.tree_state.share(usage, their_side, policy.projected)
        });
        if ours > theirs {
            return ShareComparison::LookAheadGuard { ours, theirs };
        }
    }
    ShareComparison::Passed { rule, ratio: kept.ratio_to(ours) }
}

/// The rule by which a candidate may be taken, if it passed the comparison and nothing protects it.
fn rule_met(
    search: &mut VictimSearch<'_, '_>,
    candidate: &Candidate,
    strategy: PreemptionStrategy,
    comparison: ShareComparison,
) -> Option<VictimRule> {
    let tree = search.view.tree;
    let own_queue = search.request.queue;
    let side_keys = || {
        let (ours, theirs) = tree.sides(own_queue, candidate.queue);
        (tree[ours].key.clone(), tree[theirs].key.clone())
    };
    let (rule, share_ratio) = match comparison {
        ShareComparison::WithinQuota => (VictimRule::WithinSubtreeQuota, None),
        ShareComparison::Passed { rule, ratio } => (rule, Some(ratio)),
        ShareComparison::ShareTooLow { ours: our_share, theirs: their_share } => {
            search.note(candidate, || {
                let (ours, theirs) = side_keys();
                CandidateVerdict::ShareTooLow {
                    strategy,
                    ours,
                    our_share: Figure(our_share.value()),
                    theirs,
                    their_share: Figure(their_share.value()),
                }
            });
            return None;
        }
        ShareComparison::LookAheadGuard { ours: our_share, theirs: their_share } => {
            search.note(candidate, || {
                let (ours, theirs) = side_keys();
                CandidateVerdict::LookAheadGuard {
                    ours,
                    our_share: Figure(our_share.value()),
                    theirs,
                    their_share: Figure(their_share.value()),
                }
            });
            return None;
        }
    };
    match check_protections(search, candidate, share_ratio) {
        Ok(()) => Some(rule),
        Err(verdict) => {
            search.note(candidate, || verdict);
            None
        }
    }
}

/// Checks a candidate that would be preempted for a fairer share.
///
/// The minimum run time always applies here (rule H7). Work protection and a boost apply only if shares were
/// compared, and so not to a candidate that passes by rule FP6 (section W and rule T10).
fn check_protections(
    search: &mut VictimSearch<'_, '_>,
    candidate: &Candidate,
    share_ratio: Option<f64>,
) -> Result<(), CandidateVerdict> {
    let VictimSearch { view, request, context, .. } = search;
    if share_ratio.is_some()
        && let Some(until) = view.workload(candidate.slot).boosted_until.filter(|until| view.now < *until)
    {
        context.recheck.no_later_than(until);
        return Err(CandidateVerdict::Boosted { until });
    }
    if request.waiver != ProtectionWaiver::All
        && let Some(protection) = &view.policy.protection
        && let Some(share_ratio) = share_ratio
    {
        let victim = ShareVictim { candidate, relative_size: request.relative_size(candidate), share_ratio };
        victim.check(protection, request.preemptor, view.now, context.recheck)?;
    }
    if request.waiver == ProtectionWaiver::None
        && let Some(until) = view.min_run_time_end(candidate.admitted_at)
    {
        context.recheck.no_later_than(until);
        return Err(CandidateVerdict::Protected { until });
    }
    Ok(())
}

/// Whether every victim that fell to fair sharing still passes, now that others have been spared (rule FP10).
///
/// Sparing a victim in the preemptor's queue raises the preemptor's share again. So the victims are put back and taken
/// once more, those of the preemptor's queue first. They are left in that order, each with the test that it met there.
fn is_still_fair(search: &mut VictimSearch<'_, '_>) -> bool {
    let view = search.view;
    let mut victims = std::mem::take(&mut search.victims);
    for victim in &victims {
        search.context.scratch.add(view.tree, &victim.candidate.resources);
    }
    victims.sort_by_key(|victim| victim.candidate.queue != search.request.queue);
    let mut is_fair = true;
    for victim in &mut victims {
        if is_fair && victim.reason == PreemptionReason::InCohortFairSharing {
            let rule = view.policy.strategies.iter().find_map(|strategy| {
                let comparison = compare_shares(search, victim.candidate, *strategy);
                rule_met(search, victim.candidate, *strategy, comparison)
            });
            search.note(victim.candidate, || CandidateVerdict::Taken);
            victim.rule = rule.unwrap_or(victim.rule);
            is_fair = rule.is_some();
        }
        search.context.scratch.remove(view.tree, &victim.candidate.resources);
    }
    search.victims = victims;
    is_fair
}
