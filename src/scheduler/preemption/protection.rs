//! Work protection: what a victim costs, and whether a fairer share is worth that (section W, and rule H7).

use crate::{
    model::{Millis, Time, VictimWork},
    scheduler::{
        trace::CandidateVerdict,
        view::{RecheckTime, TreeView},
    },
    state::{Candidate, Preemptor, ProtectionPolicy, SchedulingPolicy},
};

/// A workload whose loss has reached this many times `lostWorkAllowance` is protected by it (rule W5).
const ALLOWANCES_TO_LOSE: i64 = 4;
/// The least ratio of shares at which a long wait outweighs a victim's cost (rule W7).
const LEAST_RATIO_WHEN_OVERDUE: f64 = 2.0;

/// The protections that a search ignores, in order to find out whether a workload is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::scheduler) enum ProtectionWaiver {
    /// Every protection holds.
    None,
    /// The minimum run time is ignored (rule H11).
    MinRunTime,
    /// The minimum run time and all of work protection are ignored (rule W6).
    All,
}

impl ProtectionWaiver {
    /// The protections to ignore when asking whether a workload is *due*: whether it waits only because running
    /// workloads are protected, so that room should be held for it. Returns `None` if the workload cannot be due.
    pub fn for_due_test(
        policy: &SchedulingPolicy,
        now: Time,
        preemptor: Preemptor,
        recheck: &mut RecheckTime,
    ) -> Option<Self> {
        if let Some(protection) = policy.protection {
            let overdue_at = preemptor.since + protection.hold_after;
            if overdue_at <= now {
                return Some(Self::All);
            }
            recheck.no_later_than(overdue_at);
        }
        policy.min_admit_duration.is_some().then_some(Self::MinRunTime)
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
fn max_cost(protection: &ProtectionPolicy, ratio: f64) -> f64 {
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
    /// Whether work protection lets the preemptor take this candidate for a fairer share.
    ///
    /// The candidate must be worth its cost (rule W3), it must not have lost too much already (rule W5), and the
    /// preemptor must have waited a little, in case room comes free by itself (rule W4).
    pub fn check(
        &self,
        protection: &ProtectionPolicy,
        preemptor: Preemptor,
        now: Time,
        recheck: &mut RecheckTime,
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

    /// The wider the gap between the shares, the more unsaved work may be destroyed (rule W3). So that a large workload
    /// does not starve behind work that is never saved, a long wait outweighs the cost too (rule W7).
    fn check_cost(
        &self,
        protection: &ProtectionPolicy,
        preemptor: Preemptor,
        now: Time,
        recheck: &mut RecheckTime,
    ) -> Result<(), CandidateVerdict> {
        let cost_of = |unsaved_time: Millis| unsaved_time.0 as f64 * self.relative_size;
        let unsaved_time = self.candidate.unsaved_time(now);
        let max_cost = max_cost(protection, self.share_ratio);
        if cost_of(unsaved_time) <= max_cost {
            let may_become_too_costly = cost_of(self.candidate.checkpoint_interval.unwrap_or(Millis::MAX)) > max_cost;
            if may_become_too_costly {
                recheck.no_later_than(self.candidate.saved_at + Millis((max_cost / self.relative_size) as i64));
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
        Err(CandidateVerdict::TooCostly { unsaved_time, cost, allowance: Millis(max_cost.max(0.0) as i64) })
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
    let max_cost = match (protection, share_ratio) {
        (Some(protection), Some(ratio)) => Some(max_cost(&protection, ratio)),
        _ => None,
    };
    VictimWork {
        unsaved_time: candidate.unsaved_time(view.now),
        cost: Millis(cost as i64).min(Millis::MAX),
        lost_work_allowance: protection.map(|protection| protection.lost_work_allowance),
        allowance: max_cost.filter(|limit| *limit < Millis::MAX.0 as f64).map(|limit| Millis(limit as i64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::{candidate, minute, workload};

    const PROTECTION: ProtectionPolicy = ProtectionPolicy {
        lost_work_allowance: Millis::HOUR.times(2),
        preemption_delay: Millis::MINUTE.times(3),
        hold_after: Millis::DAY,
    };

    /// The verdict at a minute, for a preemptor that has waited since minute 0 and is as large as the candidate.
    fn check(candidate: &Candidate, share_ratio: f64, minutes: i64) -> Result<(), CandidateVerdict> {
        let victim = ShareVictim { candidate, relative_size: 1.0, share_ratio };
        victim.check(
            &PROTECTION,
            workload("preemptor", 0, 9, 1).as_preemptor(),
            minute(minutes),
            &mut RecheckTime::default(),
        )
    }

    fn is_too_costly(verdict: Result<(), CandidateVerdict>) -> bool {
        matches!(verdict, Err(CandidateVerdict::TooCostly { .. }))
    }

    #[test]
    fn w3_a_wider_gap_between_the_shares_is_worth_more_unsaved_work() {
        let victim = candidate(1);
        for (ratio, minutes) in [(1.5, 60), (2.0, 120), (4.0, 360)] {
            assert_eq!(check(&victim, ratio, minutes), Ok(()));
            assert!(is_too_costly(check(&victim, ratio, minutes + 1)));
            assert_eq!(least_share_ratio(&PROTECTION, Millis::MINUTE.times(minutes)), ratio);
        }
        assert_eq!(check(&victim, f64::INFINITY, 1000), Ok(()));
    }

    #[test]
    fn w4_a_preemptor_waits_out_the_delay() {
        let victim = candidate(1);
        assert_eq!(check(&victim, 2.0, 2), Err(CandidateVerdict::PreemptorMustWait { until: minute(3) }));
        assert_eq!(check(&victim, 2.0, 3), Ok(()));
    }

    #[test]
    fn w5_a_loss_of_four_allowances_protects_a_run_for_as_long_as_the_loss() {
        let loss = Millis::HOUR.times(8);
        let victim = Candidate { loss, ..candidate(1) };
        assert_eq!(check(&victim, 10.0, 479), Err(CandidateVerdict::ProtectedByLoss { loss, until: minute(480) }));
        assert_eq!(check(&victim, 10.0, 480), Ok(()));
        assert_eq!(check(&Candidate { loss: Millis::HOUR.times(7), ..victim }, 10.0, 10), Ok(()));
    }

    #[test]
    fn w6_protections_are_waived_for_the_due_test_once_a_workload_has_waited_hold_after() {
        let mut policy = SchedulingPolicy::default();
        policy.protection = Some(PROTECTION);
        let waiting = workload("waiting", 0, 9, 1).as_preemptor();
        let mut recheck = RecheckTime::default();
        assert_eq!(ProtectionWaiver::for_due_test(&policy, minute(1439), waiting, &mut recheck), None);
        assert_eq!(recheck.time(), Some(minute(1440)));
        assert_eq!(
            ProtectionWaiver::for_due_test(&policy, minute(1440), waiting, &mut recheck),
            Some(ProtectionWaiver::All)
        );
    }

    #[test]
    fn w7_four_hours_beyond_hold_after_outweigh_five_of_unsaved_work_at_twice_the_share() {
        let victim = Candidate { checkpoint_interval: Some(Millis::HOUR.times(5)), ..candidate(1) };
        assert!(is_too_costly(check(&victim, 2.0, 28 * 60 - 1)));
        assert_eq!(check(&victim, 2.0, 28 * 60), Ok(()));
        assert!(is_too_costly(check(&victim, 1.9, 100 * 60)));
    }
}
