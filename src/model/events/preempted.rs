//! The data of a `WorkloadPreempted` event.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{QueueName, Seq, Time, VictimEvidence, WorkloadKey, keywords};

/// A workload, the victim, was told to stop so that another, the preemptor, can have its quota.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preempted {
    /// The victim.
    pub workload: WorkloadKey,
    /// Which of the workload's admissions this is about, counting from 1.
    pub attempt: u32,
    /// The ClusterQueue whose quota the victim holds.
    pub cluster_queue: QueueName,
    /// The preemptor, or `unknown/unknown` if it is not in the records that were loaded.
    pub by: WorkloadKey,
    /// The preemptor's ClusterQueue, or `unknown`.
    pub by_cluster_queue: QueueName,
    /// Why the victim was preempted.
    pub reason: PreemptionReason,
    /// The sequence number that identifies the decision. All the victims of one decision share it.
    pub decision: Seq,
    /// When the workload's quota is taken back, unless the workload releases it sooner. With `null`, it waits for the
    /// release.
    pub stop_by: Option<Time>,
    /// Why this victim could be taken, or `null` if another scheduler decided.
    pub evidence: Option<VictimEvidence>,
}

impl Preempted {
    const UNKNOWN_PREEMPTOR: &str = "unknown/unknown";

    /// A preemption of which only the victim is known, as in Slurm's accounting records.
    pub fn by_unknown(workload: WorkloadKey, attempt: u32, cluster_queue: QueueName) -> Self {
        let by = WorkloadKey::trusted(Self::UNKNOWN_PREEMPTOR);
        Self {
            workload,
            attempt,
            cluster_queue,
            by_cluster_queue: QueueName::trusted(by.namespace()),
            by,
            reason: PreemptionReason::Other,
            decision: Seq(0),
            stop_by: None,
            evidence: None,
        }
    }

    /// The preemptor, if it is known.
    pub fn preemptor(&self) -> Option<&WorkloadKey> {
        Some(&self.by).filter(|by| self.evidence.is_some() || by.as_str() != Self::UNKNOWN_PREEMPTOR)
    }
}

keywords! {
    /// Why a workload was preempted, in Kueue's words (rule V6).
    PreemptionReason {
        /// The preemptor is in the same ClusterQueue, and goes before the victim.
        InClusterQueue,
        /// The victim was borrowing quota that the preemptor's side owns.
        InCohortReclamation,
        /// The victim was borrowing, and the preemptor, which also borrows, has a higher priority.
        InCohortReclaimWhileBorrowing,
        /// The victim's side was borrowing more than its fair share, compared with the preemptor's.
        InCohortFairSharing,
        /// A reason from another version of Kueue, which the message of the log entry gives, or one that is not recorded.
        Other,
    }
}
