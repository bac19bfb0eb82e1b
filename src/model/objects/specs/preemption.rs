//! The policies that say whom the workloads of a ClusterQueue may preempt (rule M5).

use serde::Serialize;

use crate::model::{is_default, keywords};

/// The `preemption` block of a ClusterQueue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionSettings {
    /// Which workloads of the same ClusterQueue may be preempted.
    pub within_cluster_queue: PreemptionPolicy,
    /// Which workloads may be preempted in other ClusterQueues that borrow.
    pub reclaim_within_cohort: PreemptionPolicy,
    /// Whether a workload that must itself borrow may preempt in other ClusterQueues, without fair sharing.
    pub borrow_within_cohort: BorrowWithinCohort,
}

/// Whom a workload may preempt in other ClusterQueues in order to borrow (rule CP3).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BorrowWithinCohort {
    /// Which workloads may be victims.
    pub policy: PreemptionPolicy,
    /// The highest priority that such a victim may have.
    #[serde(skip_serializing_if = "is_default")]
    pub max_priority_threshold: Option<i32>,
}

keywords! {
    /// Which workloads may be victims (rule V2).
    #[derive(Default)]
    PreemptionPolicy {
        /// No workload.
        #[default]
        Never,
        /// Workloads of a lower priority than the preemptor.
        LowerPriority,
        /// Workloads of a lower priority, and newer ones of the same priority.
        LowerOrNewerEqualPriority,
        /// Workloads of any priority.
        Any,
    }
}
