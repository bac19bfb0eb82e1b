//! Work protection: what a victim costs, and whether a fairer share is worth that (section W, and rule H7).

use crate::{
    model::{Millis, Time, VictimWork},
    scheduler::{
        trace::CandidateVerdict,
        view::{Recheck, TreeView},
    },
    state::{Candidate, ProtectionPolicy, Workload},
};

/// A workload whose loss has reached this many allowances is protected by it (rule W5).
const ALLOWANCES_TO_LOSE: i64 = 4;
/// The least ratio of shares at which a long wait outweighs a victim's cost (rule W7).
const LEAST_RATIO_WHEN_OVERDUE: f64 = 2.0;

/// The protections that a search ignores, in order to find out whether a workload is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::scheduler) enum Waiver {
    /// Every protection holds.
    None,
    /// The minimum run time is ignored (rule H11).
    MinRunTime,
    /// The minimum run time and all of work protection are ignored (rule W6).
    All,
}

impl Waiver {
    /// The protections to ignore when asking whether a workload is due. `None` if it cannot be due.
    pub fn for_due_test(view: &TreeView<'_>, workload: &Workload, recheck: &mut Recheck) -> Option<Self> {
        if let Some(protection) = view.policy.protection {
            let overdue_at = workload.since + protection.hold_after;
            if overdue_at <= view.now {
                return Some(Self::All);
            }
            recheck.no_later_than(overdue_at);
        }
        view.policy.min_admit_duration.map(|_| Self::MinRunTime)
    }
}

/// When a run that began at `admitted_at` will have lasted as long as the workload's loss, if the loss is large enough
/// to protect it from fair sharing until then (rule W5).
pub(in crate::scheduler) fn protected_by_loss_until(
    protection: &ProtectionPolicy,
    loss: Millis,
    admitted_at: Time,
) -> Option<Time> {
    (loss >= protection.lost_work_allowance.times(ALLOWANCES_TO_LOSE)).then(|| admitted_at + loss)
}

/// The highest cost that a ratio of shares is worth, in milliseconds (rule W3).
fn allowance(protection: &ProtectionPolicy, ratio: f64) -> f64 {
    if ratio.is_infinite() { f64::INFINITY } else { protection.lost_work_allowance.0 as f64 * (ratio - 1.0) }
}

/// The lowest ratio of shares that is worth this much unsaved time (rule W3).
pub(in crate::scheduler) fn least_share_ratio(protection: &ProtectionPolicy, unsaved_time: Millis) -> f64 {
    if unsaved_time == Millis::ZERO {
        1.0
    } else {
        1.0 + unsaved_time.0 as f64 / protection.lost_work_allowance.0 as f64
    }
}

/// A candidate that has passed the comparison of shares.
pub(super) struct ShareVictim<'a> {
    pub candidate: &'a Candidate,
    /// How many times larger it is than the preemptor's need, and at least 1 (rule W1).
    pub relative_size: f64,
    /// Its side's share without it, divided by the share of the preemptor's side (rule W3).
    pub share_ratio: f64,
}

impl ShareVictim<'_> {
    /// Rules W3 to W5, and W7.
    pub fn check(
        &self,
        protection: &ProtectionPolicy,
        preemptor: &Workload,
        now: Time,
        recheck: &mut Recheck,
    ) -> Result<(), CandidateVerdict> {
        self.check_cost(protection, preemptor, now, recheck)?;
        let Candidate { loss, admitted_at, .. } = *self.candidate;
        if let Some(until) = protected_by_loss_until(protection, loss, admitted_at).filter(|until| now < *until) {
            recheck.no_later_than(until);
            return Err(CandidateVerdict::ProtectedByLoss { loss, until });
        }
        let until = preemptor.since + protection.preemption_delay;
        if now < until {
            recheck.no_later_than(until);
            return Err(CandidateVerdict::PreemptorMustWait { until });
        }
        Ok(())
    }

    fn check_cost(
        &self,
        protection: &ProtectionPolicy,
        preemptor: &Workload,
        now: Time,
        recheck: &mut Recheck,
    ) -> Result<(), CandidateVerdict> {
        let cost_of = |unsaved_time: Millis| unsaved_time.0 as f64 * self.relative_size;
        let unsaved_time = self.candidate.unsaved_time(now);
        let allowance = allowance(protection, self.share_ratio);
        if cost_of(unsaved_time) <= allowance {
            if cost_of(self.candidate.checkpoint_interval.unwrap_or(Millis::MAX)) > allowance {
                recheck.no_later_than(self.candidate.saved_at + Millis((allowance / self.relative_size) as i64));
            }
            return Ok(());
        }
        if self.share_ratio >= LEAST_RATIO_WHEN_OVERDUE {
            // Rule W7: the unsaved time may be 1.25 times the wait beyond `holdAfter`.
            let wait_needed = Millis(unsaved_time.0 - unsaved_time.0 / 5);
            let passes_at = preemptor.since + protection.hold_after + wait_needed;
            if passes_at <= now {
                return Ok(());
            }
            recheck.no_later_than(passes_at);
        }
        let cost = Millis(cost_of(unsaved_time) as i64);
        Err(CandidateVerdict::TooCostly { unsaved_time, cost, allowance: Millis(allowance.max(0.0) as i64) })
    }
}

/// The evidence on a victim's work. `share_ratio` is given for a victim that fell to a comparison of shares.
pub(in crate::scheduler) fn victim_work(
    view: &TreeView<'_>,
    candidate: &Candidate,
    cost: f64,
    share_ratio: Option<f64>,
) -> VictimWork {
    let protection = view.policy.protection;
    let allowance = protection.zip(share_ratio).map(|(protection, ratio)| allowance(&protection, ratio));
    VictimWork {
        unsaved_time: candidate.unsaved_time(view.now),
        cost: Millis(cost as i64).min(Millis::MAX),
        lost_work_allowance: protection.map(|protection| protection.lost_work_allowance),
        allowance: allowance.filter(|limit| *limit < Millis::MAX.0 as f64).map(|limit| Millis(limit as i64)),
    }
}
