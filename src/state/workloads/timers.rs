//! The times at which the scheduler must look again, although no command has come.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    table::Slot,
    workload::{Workload, WorkloadStatus},
};
use crate::{
    model::{Millis, Seq, Time},
    state::{policy::SchedulingPolicy, tree::TreeId},
};

/// Workloads by a time. `submitted_seq` orders those of one time, because slots differ between two replays of one log.
type WorkloadsByTime = BTreeSet<(Time, Seq, Slot)>;

/// The timers of all workloads and trees.
#[derive(Debug, Clone, Default)]
pub(in crate::state) struct Timers {
    /// Stopping workloads, by the end of their grace period (rule K2).
    grace_periods: WorkloadsByTime,
    /// Admitted workloads by the end of their minimum run time (rule H7), and waiting ones by the end of their
    /// preemption delay (rule W4).
    protections: WorkloadsByTime,
    /// Admitted workloads by the end of their run-time limit (rule T2).
    run_limits: WorkloadsByTime,
    /// The workloads that have been boosted, by the end of their boost (rule T9).
    boosts: WorkloadsByTime,
    /// For each tree, the time from which its last cycle might go differently, although nothing has happened.
    rechecks: BTreeSet<(Time, TreeId)>,
    recheck_times: BTreeMap<TreeId, Time>,
}

impl Timers {
    /// The set in which a workload has a timer, and when that timer is due.
    fn timer_of(&mut self, workload: &Workload, policy: &SchedulingPolicy) -> Option<(&mut WorkloadsByTime, Time)> {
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

    /// Starts the timers that a workload's status calls for.
    pub fn add(&mut self, slot: Slot, workload: &Workload, policy: &SchedulingPolicy) {
        if let Some(time) = workload.runs_until {
            self.run_limits.insert((time, workload.submitted_seq, slot));
        }
        if let Some(time) = workload.boosted_until {
            self.boosts.insert((time, workload.submitted_seq, slot));
        }
        if let Some((timers, time)) = self.timer_of(workload, policy) {
            timers.insert((time, workload.submitted_seq, slot));
        }
    }

    /// The reverse of [`Self::add`].
    pub fn remove(&mut self, slot: Slot, workload: &Workload, policy: &SchedulingPolicy) {
        if let Some(time) = workload.runs_until {
            self.run_limits.remove(&(time, workload.submitted_seq, slot));
        }
        if let Some(time) = workload.boosted_until {
            self.boosts.remove(&(time, workload.submitted_seq, slot));
        }
        if let Some((timers, time)) = self.timer_of(workload, policy) {
            timers.remove(&(time, workload.submitted_seq, slot));
        }
    }

    /// The Stopping workloads whose grace period has an end, the earliest first.
    pub fn grace_period_ends(&self) -> impl Iterator<Item = (Time, Slot)> {
        self.grace_periods.iter().map(|(time, _, slot)| (*time, *slot))
    }

    /// The Admitted workloads that have a run-time limit, by when they reach it.
    pub fn run_limit_ends(&self) -> impl Iterator<Item = (Time, Slot)> {
        self.run_limits.iter().map(|(time, _, slot)| (*time, *slot))
    }

    /// The workloads whose boosts end after `time`, the earliest end first.
    pub fn boosted_at(&self, time: Time) -> impl Iterator<Item = Slot> {
        self.boosts.range((time + Millis(1), Seq(0), Slot::FIRST)..).map(|(_, _, slot)| *slot)
    }

    /// The first time after `time` at which a minimum run time or a preemption delay ends.
    pub fn next_protection_end(&self, time: Time) -> Option<Time> {
        self.protections.range((time + Millis(1), Seq(0), Slot::FIRST)..).next().map(|(end, _, _)| *end)
    }

    /// The time from which a tree's last cycle might go differently.
    pub fn recheck_time(&self, tree: TreeId) -> Option<Time> {
        self.recheck_times.get(&tree).copied()
    }

    /// Sets or clears the time from which a tree's last cycle might go differently.
    pub fn set_recheck_time(&mut self, tree: TreeId, time: Option<Time>) {
        if self.recheck_times.get(&tree) == time.as_ref() {
            return;
        }
        if let Some(old) = self.recheck_times.remove(&tree) {
            self.rechecks.remove(&(old, tree));
        }
        if let Some(time) = time {
            self.recheck_times.insert(tree, time);
            self.rechecks.insert((time, tree));
        }
    }

    /// Forgets the times of all trees, whose ids no longer hold.
    pub fn clear_recheck_times(&mut self) {
        self.rechecks.clear();
        self.recheck_times.clear();
    }

    /// The trees in which time alone may have changed something by `now`.
    pub fn trees_to_recheck(&self, now: Time) -> impl Iterator<Item = TreeId> {
        self.rechecks.iter().take_while(move |(time, _)| *time <= now).map(|(_, tree)| *tree)
    }
}
