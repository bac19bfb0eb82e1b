//! One live workload: one that has been submitted, and has not finished.

use std::{cmp::Reverse, sync::Arc};

use crate::model::{
    Admission, CommandReport, Cycle, Millis, Outcome, Phase, PodSet, Seq, Submission, Time, WorkloadKey,
};

/// One scheduling cycle among all those of the log. A later cycle is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CycleId {
    /// The first event of the cycle's entry.
    pub entry: Seq,
    /// The cycle's number within that entry.
    pub cycle: Cycle,
}

/// A workload that has been submitted, and has not finished.
#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    /// What the workload asks for now.
    pub submission: Arc<Submission>,
    /// The pod sets with which the workload was submitted, if it has been resized since.
    pub submitted_pod_sets: Option<Arc<[PodSet]>>,
    /// The event that submitted the workload. A workload with a smaller one is older.
    pub submitted_seq: Seq,
    /// When the workload was submitted.
    pub submitted_at: Time,
    /// The workload's priority now. A higher one goes first.
    pub priority: i32,
    /// Whether the workload may be admitted (rule I6).
    pub active: bool,
    /// Why the workload is kept out of its queue's line, if a `WorkloadWithheld` event says so.
    pub withheld: Option<Arc<str>>,
    /// Why the workload does not run yet, if Kueue has said so since the workload entered its phase.
    pub reported_wait: Option<Arc<str>>,
    /// How often the workload has been admitted.
    pub attempt: u32,
    /// How often the workload has preempted others since an outside change last gave its tries back (rule L1).
    pub tries: u32,
    /// The `submitted_seq` of the workload that last preempted this one (rule L2).
    pub preempted_by: Option<Seq>,
    /// When the workload entered its phase. For a Pending one, the end of a withholding counts as that too.
    pub since: Time,
    /// When the workload last reported a checkpoint, if it has done so since its last admission.
    pub checkpointed_at: Option<Time>,
    /// The sum of the workload's unsaved times at all its preemptions (rule W5).
    pub loss: Millis,
    /// When the present run reaches its limit, if the workload is Admitted and has one (rule T1).
    pub runs_until: Option<Time>,
    /// The outcome with which the workload finishes once it has stopped, if it has timed out or was cancelled.
    pub ends_as: Option<Outcome>,
    /// What the owner has reported of the command of the last admission.
    pub command: Option<Arc<CommandReport>>,
    /// When the workload's last boost ends, or has ended (rule T9).
    pub boosted_until: Option<Time>,
    /// Where the workload is in its life cycle.
    pub status: WorkloadStatus,
}

/// A workload's phase, with the quota that goes with it.
#[derive(Debug, Clone, PartialEq)]
pub enum WorkloadStatus {
    /// The workload is Pending, and has no claim.
    Waiting,
    /// The workload is Pending, and quota is set aside for it until others have stopped (rule K3).
    Claiming {
        /// The flavors and counts that are set aside.
        admission: Arc<Admission>,
        /// The event that made the claim.
        decision: Seq,
    },
    /// The workload holds quota, and may run.
    Admitted {
        /// The flavors and counts that the workload holds.
        admission: Arc<Admission>,
        /// The event that admitted the workload.
        decision: Seq,
        /// The cycle that admitted the workload.
        cycle_id: CycleId,
    },
    /// The workload has been evicted, and holds its quota until it has stopped (rule K2).
    Stopping {
        /// The flavors and counts that the workload still holds.
        admission: Arc<Admission>,
        /// The event that evicted or preempted the workload.
        eviction: Seq,
        /// The end of the workload's grace period, if that has one.
        stop_by: Option<Time>,
    },
}

/// The order of pending workloads: higher priority first, then older (rule P1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueOrder {
    priority: Reverse<i32>,
    submitted_seq: Seq,
}

impl QueueOrder {
    /// The rank that comes before every workload of a priority, and after all of higher ones.
    pub(crate) fn first_of(priority: i32) -> Self {
        Self { priority: Reverse(priority), submitted_seq: Seq(0) }
    }

    /// The rank just behind this one.
    pub(super) fn next(self) -> Self {
        Self { submitted_seq: self.submitted_seq.next(), ..self }
    }

    /// The rank that comes after every workload of a priority, and before all of lower ones.
    pub(crate) fn last_of(priority: i32) -> Self {
        Self { priority: Reverse(priority), submitted_seq: Seq(u64::MAX) }
    }
}

/// All that the rules of preemption read about a pending workload, other than what it asks for.
#[derive(Debug, Clone, Copy)]
pub struct Preemptor {
    /// The workload's priority.
    pub priority: i32,
    /// The event that submitted the workload.
    pub submitted_seq: Seq,
    /// When the workload's wait began.
    pub since: Time,
    /// How many of its tries the workload has used (rule L1).
    pub tries: u32,
}

impl Preemptor {
    /// The workload's rank among pending workloads.
    pub(crate) fn order(self) -> QueueOrder {
        QueueOrder { priority: Reverse(self.priority), submitted_seq: self.submitted_seq }
    }

    /// A preemptor that may take every victim that either of two may take. It has all its tries.
    pub(super) fn strongest(self, other: Self) -> Self {
        let first = if self.order() <= other.order() { self } else { other };
        Self { since: self.since.min(other.since), tries: 0, ..first }
    }

    /// Whether the other may take every victim that this one may take, as long as it has tries left.
    pub(crate) fn is_no_stronger_than(self, other: Self) -> bool {
        self.order() >= other.order() && self.since >= other.since
    }
}

/// The order in which Admitted workloads become victims: lower priority first, then admitted later, then older
/// (rule V3).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct VictimOrder {
    /// The workload's priority.
    pub priority: i32,
    pub(crate) admitted: Reverse<CycleId>,
    pub(crate) submitted_seq: Seq,
}

impl VictimOrder {
    /// The rank that comes before every workload of a priority.
    pub(super) fn first_of(priority: i32) -> Self {
        let admitted = Reverse(CycleId { entry: Seq(u64::MAX), cycle: Cycle::MAX });
        Self { priority, admitted, submitted_seq: Seq(0) }
    }
}

impl Workload {
    /// A workload that has just been submitted.
    pub fn new(submission: Arc<Submission>, priority: i32, submitted_seq: Seq, now: Time) -> Self {
        Self {
            active: submission.active,
            submission,
            submitted_pod_sets: None,
            withheld: None,
            reported_wait: None,
            submitted_seq,
            submitted_at: now,
            priority,
            attempt: 0,
            tries: 0,
            preempted_by: None,
            since: now,
            checkpointed_at: None,
            loss: Millis::ZERO,
            runs_until: None,
            ends_as: None,
            command: None,
            boosted_until: None,
            status: WorkloadStatus::Waiting,
        }
    }

    /// The workload's namespace and name.
    pub fn key(&self) -> &WorkloadKey {
        &self.submission.key
    }

    /// What the workload asked for when it was submitted, which is what a retry of the submission repeats.
    pub fn as_submitted(&self) -> Arc<Submission> {
        match self.submitted_pod_sets.clone() {
            Some(pod_sets) => Arc::new(Submission { pod_sets, ..(*self.submission).clone() }),
            None => self.submission.clone(),
        }
    }

    /// The phase that users see.
    pub fn phase(&self) -> Phase {
        match self.status {
            WorkloadStatus::Waiting | WorkloadStatus::Claiming { .. } => Phase::Pending,
            WorkloadStatus::Admitted { .. } => Phase::Admitted,
            WorkloadStatus::Stopping { .. } => Phase::Stopping,
        }
    }

    /// The quota that the workload holds or claims.
    pub fn admission(&self) -> Option<&Arc<Admission>> {
        match &self.status {
            WorkloadStatus::Waiting => None,
            WorkloadStatus::Claiming { admission, .. }
            | WorkloadStatus::Admitted { admission, .. }
            | WorkloadStatus::Stopping { admission, .. } => Some(admission),
        }
    }

    /// The quota that the workload holds. A claim does not count.
    pub fn held(&self) -> Option<&Arc<Admission>> {
        match &self.status {
            WorkloadStatus::Waiting | WorkloadStatus::Claiming { .. } => None,
            WorkloadStatus::Admitted { admission, .. } | WorkloadStatus::Stopping { admission, .. } => Some(admission),
        }
    }

    /// The latest time up to which the work of an Admitted workload is known to be saved.
    pub fn saved_at(&self) -> Time {
        self.checkpointed_at.unwrap_or(self.since)
    }

    /// Whether a boost is in force at a time.
    pub fn is_boosted_at(&self, time: Time) -> bool {
        self.boosted_until.is_some_and(|until| time < until)
    }

    /// The end of the grace period of a Stopping workload, if that has one.
    pub fn deadline(&self) -> Option<Time> {
        match self.status {
            WorkloadStatus::Stopping { stop_by, .. } => stop_by,
            _ => None,
        }
    }

    /// When the workload would have to stop, were it evicted at `now`.
    pub fn stop_by(&self, now: Time) -> Option<Time> {
        self.submission.grace_period.map(|grace_period| now + grace_period)
    }

    /// The workload's rank among pending workloads.
    pub fn queue_order(&self) -> QueueOrder {
        QueueOrder { priority: Reverse(self.priority), submitted_seq: self.submitted_seq }
    }

    /// The workload as one that may preempt.
    pub fn as_preemptor(&self) -> Preemptor {
        Preemptor { priority: self.priority, submitted_seq: self.submitted_seq, since: self.since, tries: self.tries }
    }

    /// The workload's rank as a victim, if it is Admitted.
    pub(crate) fn victim_order(&self) -> Option<VictimOrder> {
        let WorkloadStatus::Admitted { cycle_id, .. } = self.status else { return None };
        Some(VictimOrder { priority: self.priority, admitted: Reverse(cycle_id), submitted_seq: self.submitted_seq })
    }
}
