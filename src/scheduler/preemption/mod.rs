//! Chooses the victims that make room for a workload (sections V, CP, FP and W).

mod bounds;
mod classical;
mod fair;
mod protection;
mod search;
mod targets;

pub(super) use protection::{Waiver, least_share_ratio, protected_by_loss_until, victim_work};
use search::{CostCap, Search};
pub(super) use search::{Request, Victim, policy_allows};

use super::{context::CycleContext, trace::TraceStep};
use crate::model::Millis;

/// How often a workload may preempt between two outside changes (rule L1).
pub const MAX_TRIES: u32 = 2;
const MAX_TRIES_WITHIN_NOMINAL: u32 = 4;
/// The caps on cost begin here, and grow by this factor (rule W2).
const FIRST_COST_CAP: Millis = Millis::MINUTE;
const COST_CAP_FACTOR: i64 = 4;

/// Why victims are sought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To rank a flavor. The victims are then forgotten (rule F7).
    Trial,
    /// To make room for a workload's whole need.
    Nomination,
}

/// Victims that make room for the whole need, or none (rule V1).
pub(super) fn find_victims<'a>(
    context: &mut CycleContext<'a>,
    request: Request<'a, '_>,
    purpose: Purpose,
) -> Vec<Victim<'a>> {
    run(Search::new(context, request, None), purpose)
}

/// Repeats a search that found victims under rising caps on cost, and gives the first cheaper victims (rule W2).
pub(super) fn find_cheaper_victims<'a>(
    context: &mut CycleContext<'a>,
    request: Request<'a, '_>,
    found: &[Victim<'a>],
) -> Option<Vec<Victim<'a>>> {
    let now = context.view.now;
    context.view.policy.protection?;
    let dearest = found.iter().map(|victim| request.cost(victim.candidate, now)).reduce(f64::max)?;
    let includes_own_queue = found.iter().any(|victim| victim.candidate.queue == request.queue);
    // Costs grow with time, so other victims may be the cheapest a moment later.
    context.recheck.no_later_than(now + Millis(1));
    context.trace.begin_workload(request.preemptor.key());
    let mut limit = FIRST_COST_CAP;
    while (limit.0 as f64) < dearest && limit < Millis::MAX {
        let cheaper =
            run(Search::new(context, request, Some(CostCap { limit, includes_own_queue })), Purpose::Nomination);
        if !cheaper.is_empty() {
            return Some(cheaper);
        }
        limit = limit.times(COST_CAP_FACTOR);
    }
    None
}

/// Whether a bound shows that a search would not even find a first victim.
pub(super) fn is_hopeless<'a>(context: &mut CycleContext<'a>, request: Request<'a, '_>) -> bool {
    bounds::is_hopeless(&mut Search::new(context, request, None))
}

fn run<'a: 's, 's>(mut search: Search<'a, 's>, purpose: Purpose) -> Vec<Victim<'a>> {
    search.note_beginning(purpose == Purpose::Trial);
    let tries = search.request.preemptor.tries;
    let max_tries = if search.within_nominal { MAX_TRIES_WITHIN_NOMINAL } else { MAX_TRIES };
    if tries >= max_tries {
        search.context.trace.detail(|| TraceStep::OutOfTries { tries });
    } else if !(search.context.may_prune() && bounds::is_hopeless(&mut search)) {
        search.note_holders();
        if search.view.policy.fair_sharing { fair::search(&mut search) } else { classical::search(&mut search) }
    }
    search.finish()
}
