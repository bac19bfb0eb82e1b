//! Chooses the victims that make room for a workload, which is then called the *preemptor* (sections V, CP, FP and W).
//!
//! # Where a victim is chosen
//!
//! [`find_victims`] takes running workloads out of a scratch copy of the usage, one at a time, until the preemptor's
//! need fits. Then it spares each that turns out not to be needed.
//!
//! | step | where |
//! | --- | --- |
//! | who may be preempted at all, and in which order | `VictimSearch::candidates` in `search.rs` |
//! | without fair sharing: the next victim | `take_until_goal_is_met` in `classical.rs` |
//! | with fair sharing: the queue that loses next | `VictimQueuePicker::pick` in `targets.rs` |
//! | with fair sharing: the victim in that queue | `first_victim_in` in `fair.rs` |
//! | whether a fairer share is worth the victim's unsaved work | `ShareVictim::check` in `protection.rs` |
//! | who is spared in the end | `VictimSearch::spare_unneeded_victims` in `search.rs` |
//! | whether other victims would lose less work | [`find_cheaper_victims`] |
//!
//! `bounds` only saves time, and `notes` only writes the trace.
//!
//! Two queues are compared by their *sides*: the two children of their lowest common Cohort that contain them. "Ours" is
//! always the preemptor's side, and "theirs" the candidate's.

mod bounds;
mod classical;
mod fair;
mod notes;
mod protection;
mod request;
mod search;
mod targets;

pub(super) use protection::{ProtectionWaiver, least_share_ratio, protected_by_loss_until, victim_work};
pub(super) use request::{SearchPurpose, Victim, VictimRequest, policy_allows};
use search::{CostCap, VictimSearch};

use super::{context::CycleContext, trace::TraceStep};
use crate::model::Millis;

/// How often a workload may preempt between two outside changes (rule L1).
pub const MAX_TRIES: u32 = 2;
/// The same for a workload that stays within its nominal quota. It has more, so that an owner outlasts a borrower.
const MAX_TRIES_WITHIN_NOMINAL: u32 = 4;
/// The caps on cost begin here, and grow by this factor (rule W2).
const FIRST_COST_CAP: Millis = Millis::MINUTE;
const COST_CAP_FACTOR: i64 = 4;

/// Victims that make room for the whole need, or none (rule V1).
pub(super) fn find_victims<'a>(
    context: &mut CycleContext<'a>,
    request: VictimRequest<'_>,
    purpose: SearchPurpose,
) -> Vec<Victim<'a>> {
    run(VictimSearch::new(context, request, None), purpose)
}

/// Repeats a search that found victims under rising caps on cost, and gives the first cheaper victims (rule W2).
pub(super) fn find_cheaper_victims<'a>(
    context: &mut CycleContext<'a>,
    request: VictimRequest<'_>,
    found: &[Victim<'a>],
) -> Option<Vec<Victim<'a>>> {
    if context.view.policy.protection.is_none() || found.is_empty() {
        return None;
    }
    let now = context.view.now;
    let highest_cost = found.iter().map(|victim| request.cost(victim.candidate, now)).fold(0.0, f64::max);
    let includes_own_queue = found.iter().any(|victim| victim.candidate.queue == request.queue);
    // Costs grow with time, so other victims may be the cheapest a moment later.
    context.recheck.no_later_than(now + Millis(1));
    for limit in cost_caps_below(highest_cost) {
        let search = VictimSearch::new(context, request, Some(CostCap { limit, includes_own_queue }));
        let cheaper = run(search, SearchPurpose::Nomination);
        if !cheaper.is_empty() {
            return Some(cheaper);
        }
    }
    None
}

fn cost_caps_below(cost: f64) -> impl Iterator<Item = Millis> {
    let caps = std::iter::successors(Some(FIRST_COST_CAP), |cap| Some(cap.times(COST_CAP_FACTOR)));
    caps.take_while(move |cap| (cap.0 as f64) < cost && *cap < Millis::MAX)
}

/// Whether a bound shows that a search would fail, even if more were needed and contested.
pub(super) fn is_hopeless_with_any_greater_need(context: &mut CycleContext<'_>, request: VictimRequest<'_>) -> bool {
    let may_be_contested = &context.view.tree.flavor_resource_ids;
    bounds::is_hopeless(&mut VictimSearch { may_be_contested, ..VictimSearch::new(context, request, None) })
}

fn run<'a: 's, 's>(mut search: VictimSearch<'a, 's>, purpose: SearchPurpose) -> Vec<Victim<'a>> {
    notes::beginning(&mut search, purpose);
    let tries = search.request.preemptor.tries;
    let max_tries = if search.within_nominal { MAX_TRIES_WITHIN_NOMINAL } else { MAX_TRIES };
    if tries >= max_tries {
        search.context.trace.detail(|| TraceStep::OutOfTries { tries });
    } else if !(search.context.may_prune() && bounds::is_hopeless(&mut search)) {
        notes::first_verdicts(&mut search);
        if search.view.policy.fair_sharing { fair::search(&mut search) } else { classical::search(&mut search) }
    }
    search.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn w2_the_caps_on_cost_grow_fourfold_and_stay_below_the_cost_already_found() {
        let caps = |minutes| cost_caps_below(Millis::MINUTE.times(minutes).0 as f64).collect::<Vec<_>>();
        assert!(caps(1).is_empty());
        assert_eq!(caps(64), [1, 4, 16].map(|minutes| Millis::MINUTE.times(minutes)));
    }
}
