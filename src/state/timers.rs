//! The times at which the scheduler must look again, although no command has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use super::{SchedulingPolicy, Slot, State, TreeId, Workload, WorkloadStatus};
use crate::model::{Millis, Seq, Time};

/// Workloads by a time. The age orders those of one time, because slots differ between two folds of one log.
type ByTime = BTreeSet<(Time, Seq, Slot)>;

#[derive(Debug, Clone, Default)]
pub(super) struct Timers {
    /// Stopping workloads, by the end of their grace period (rule K2).
    grace_periods: ByTime,
    /// Admitted workloads by the end of their minimum run time (rule H7), and waiting ones by the end of their
    /// preemption delay (rule W4).
    protections: ByTime,
    /// For each tree, the time from which its last cycle might go differently, although nothing has happened.
    rechecks: BTreeSet<(Time, TreeId)>,
    recheck_times: BTreeMap<TreeId, Time>,
}

impl Timers {
    /// The set in which a workload has a timer, and when that timer is due.
    fn timer_of(&mut self, workload: &Workload, policy: &SchedulingPolicy) -> Option<(&mut ByTime, Time)> {
        match workload.status {
            WorkloadStatus::Waiting => {
                Some((&mut self.protections, workload.since + policy.protection?.preemption_delay))
            }
            WorkloadStatus::Claiming { .. } => None,
            WorkloadStatus::Admitted { .. } => {
                Some((&mut self.protections, workload.since + policy.min_admit_duration?))
            }
            WorkloadStatus::Stopping { stop_by, .. } => Some((&mut self.grace_periods, stop_by?)),
        }
    }

    pub fn add(&mut self, slot: Slot, workload: &Workload, policy: &SchedulingPolicy) {
        if let Some((timers, time)) = self.timer_of(workload, policy) {
            timers.insert((time, workload.submitted_seq, slot));
        }
    }

    pub fn remove(&mut self, slot: Slot, workload: &Workload, policy: &SchedulingPolicy) {
        if let Some((timers, time)) = self.timer_of(workload, policy) {
            timers.remove(&(time, workload.submitted_seq, slot));
        }
    }
}

impl State {
    /// When the next usage sample is due (rule H2).
    pub fn next_sample(&self) -> Time {
        self.time.next_multiple(self.policy.sampling_interval)
    }

    /// Stopping workloads that have a deadline, the earliest first.
    pub fn deadlines(&self) -> impl Iterator<Item = (Time, Slot)> {
        self.timers.grace_periods.iter().map(|(time, _, slot)| (*time, *slot))
    }

    /// The first time after `time` at which a minimum run time or a preemption delay ends (rules H7 and W4).
    pub fn next_protection_end(&self, time: Time) -> Option<Time> {
        let later = (Bound::Included((time + Millis(1), Seq(0), Slot::FIRST)), Bound::Unbounded);
        self.timers.protections.range(later).next().map(|(end, _, _)| *end)
    }

    pub(super) fn set_recheck_time(&mut self, tree: TreeId, time: Option<Time>) {
        let Timers { rechecks, recheck_times, .. } = &mut self.timers;
        if recheck_times.get(&tree) == time.as_ref() {
            return;
        }
        if let Some(earlier) = recheck_times.remove(&tree) {
            rechecks.remove(&(earlier, tree));
        }
        if let Some(time) = time {
            recheck_times.insert(tree, time);
            rechecks.insert((time, tree));
        }
    }

    /// Marks as unsettled the trees in which time alone may have changed something by `now`.
    pub fn unsettle_by_time(&mut self, now: Time) {
        let due = self.timers.rechecks.iter().take_while(|(time, _)| *time <= now);
        self.unsettled.extend(due.map(|(_, tree)| *tree));
    }
}
