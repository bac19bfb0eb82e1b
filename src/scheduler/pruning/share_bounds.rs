//! Bounds on what each borrower could lose to a fair search, so that the search need not look at most of them.
//!
//! The highest shares often belong to queues whose workloads the look-ahead guard, a minimum run time or work
//! protection keeps safe. A search that tested each of them would make a cycle's time grow with the square of the queues.

use super::next_greater::NextGreaterIndex;
use crate::{
    model::{Millis, PreemptionStrategy, Time},
    scheduler::view::{RecheckTime, TreeView},
    state::{QuotaNodeId, ResourceVector, Share, TreeUsage, VictimBound},
};

/// The bounds and the rules round differently, so a bound leaves this much room.
const ROUNDING_MARGIN: f64 = 1.0 + 1e-9;

/// Whether workloads within their minimum run time are out of reach (rule H7).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::scheduler) enum MinRunTime {
    Honoured,
    Ignored,
}

/// How work protection limits a preemptor's share victims.
#[derive(Debug, Clone, Copy)]
pub(in crate::scheduler) enum WorkLimit {
    /// Work protection is off, or waived.
    None,
    /// The preemptor may take no share victim yet (rule W4).
    NoVictims,
    /// A victim must be worth its cost (rule W3).
    Allowance,
    /// As `Allowance`, but the preemptor is overdue, so a victim may also pass by rule W7.
    Overdue { since: Time, length: Millis },
}

/// What a victim's side must measure up to.
#[derive(Debug, Clone, Copy)]
pub(in crate::scheduler) struct ShareThreshold {
    /// The child of the cohort that is or contains the preemptor's queue.
    pub side: QuotaNodeId,
    /// That side's share. `None` if rule FP6 may let a candidate pass whatever the shares.
    pub present: Option<Share>,
    /// That side's share for the look-ahead guard, if the guard applies (rule H8).
    pub projected: Option<Share>,
    pub min_run_time: MinRunTime,
    pub work_limit: WorkLimit,
}

impl ShareThreshold {
    /// Whether no borrower with at most this share can lose a workload.
    pub fn rules_out_all_up_to(&self, theirs: Share, strategy: PreemptionStrategy) -> bool {
        self.present
            .is_some_and(|ours| matches!(self.work_limit, WorkLimit::NoVictims) || !ours.passes(strategy, theirs))
    }
}

/// The best case, for a preemptor, among one borrower's workloads. A share is `None` if there is no workload to take.
pub(super) struct BorrowerBound {
    /// The highest share that the borrower can keep after losing one workload.
    present: Option<Share>,
    /// The same, as far ahead as the look-ahead guard looks.
    projected: Option<Share>,
    /// The highest share with which a preemptor could afford one of the workloads (rule W3).
    affordable: f64,
    least_unsaved_time: Millis,
}

impl BorrowerBound {
    /// The bound for a borrower whose workloads have these best cases. `usage` is the cycle's base usage, and is
    /// left as it was.
    pub fn new<'a>(
        view: &TreeView<'_>,
        usage: &mut TreeUsage,
        borrower: QuotaNodeId,
        victims: impl Iterator<Item = &'a VictimBound>,
        min_run_time: MinRunTime,
        recheck: &mut RecheckTime,
    ) -> Self {
        let TreeView { tree, tree_state, policy, now, .. } = *view;
        let mut bound = Self { present: None, projected: None, affordable: -1.0, least_unsaved_time: Millis::MAX };
        // Losing more leaves no higher share, so the share after a smaller loss bounds that after a larger one.
        let mut smaller_loss = None::<(&ResourceVector, Share)>;
        for victim in victims {
            let resources = &victim.resources;
            if min_run_time == MinRunTime::Honoured
                && let Some(end) = view.min_run_time_end(victim.first_admission)
            {
                recheck.no_later_than(end);
                continue;
            }
            let kept = match smaller_loss {
                Some((smaller, kept)) if smaller.is_within(resources) => kept,
                _ => usage.without(tree, resources, |usage| {
                    if policy.historical {
                        bound.projected =
                            bound.projected.max(Some(tree_state.share(usage, borrower, policy.projected)));
                    }
                    let kept = tree_state.share(usage, borrower, policy.present);
                    smaller_loss = Some((resources, kept));
                    kept
                }),
            };
            bound.present = bound.present.max(Some(kept));
            if let Some(protection) = &policy.protection {
                let unsaved_time = victim.least_unsaved_time(now);
                bound.least_unsaved_time = bound.least_unsaved_time.min(unsaved_time);
                bound.affordable =
                    bound.affordable.max(affordable_share(kept, unsaved_time, protection.lost_work_allowance));
            }
        }
        bound
    }
}

/// The highest share with which a preemptor can afford a victim whose side keeps the share `kept`. That is rule W3,
/// solved for the preemptor's share, with the least that a victim can cost: its unsaved time.
fn affordable_share(kept: Share, unsaved_time: Millis, allowance: Millis) -> f64 {
    if kept.value().is_infinite() || (unsaved_time == Millis::ZERO && allowance == Millis::ZERO) {
        return f64::INFINITY;
    }
    kept.value() / (1.0 + unsaved_time.0 as f64 / allowance.0 as f64) * ROUNDING_MARGIN
}

/// The bounds of a cohort's borrowers, in the order of their ranks.
pub(super) struct ShareBounds {
    present: NextGreaterIndex<Option<Share>>,
    projected: NextGreaterIndex<Option<Share>>,
    affordable: NextGreaterIndex<f64>,
    least_unsaved_times: Vec<Millis>,
}

impl ShareBounds {
    /// Indexes the bounds, which come in the order of the borrowers' ranks.
    pub fn new(bounds: &[BorrowerBound]) -> Self {
        Self {
            present: NextGreaterIndex::new(bounds.iter().map(|bound| bound.present)),
            projected: NextGreaterIndex::new(bounds.iter().map(|bound| bound.projected)),
            affordable: NextGreaterIndex::new(bounds.iter().map(|bound| bound.affordable)),
            least_unsaved_times: bounds.iter().map(|bound| bound.least_unsaved_time).collect(),
        }
    }

    /// Where to look next, if the borrower at this position can have no candidate that passes.
    pub fn skip(
        &self,
        position: usize,
        strategy: PreemptionStrategy,
        threshold: &ShareThreshold,
        recheck: &mut RecheckTime,
    ) -> Option<usize> {
        let least_kept = match strategy {
            PreemptionStrategy::LessThanOrEqualToFinalShare => threshold.present.unwrap_or(Share::ZERO),
            PreemptionStrategy::LessThanInitialShare => Share::ZERO,
        };
        self.present
            .skip_below(position, Some(least_kept))
            .or_else(|| self.projected.skip_below(position, Some(threshold.projected?)))
            .or_else(|| self.skip_too_costly(position, threshold.present?.value(), threshold.work_limit, recheck))
    }

    fn skip_too_costly(
        &self,
        position: usize,
        ours: f64,
        limit: WorkLimit,
        recheck: &mut RecheckTime,
    ) -> Option<usize> {
        match limit {
            WorkLimit::None | WorkLimit::NoVictims => None,
            WorkLimit::Allowance => self.affordable.skip_below(position, ours),
            WorkLimit::Overdue { since, length } => {
                self.affordable.skip_below(position, ours)?;
                let kept = self.present.value(position).map_or(0.0, Share::value);
                if kept * ROUNDING_MARGIN >= 2.0 * ours {
                    let wait_needed = Millis(self.least_unsaved_times[position].0 / 5 * 4);
                    if wait_needed <= length {
                        return None;
                    }
                    recheck.no_later_than(since + wait_needed);
                }
                Some(position + 1)
            }
        }
    }
}
