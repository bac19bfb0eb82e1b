//! Why a decision was taken, as data. The words are put on at the edge.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Figure, Millis, QuotaNodeKey, WorkloadKey, is_default, keywords};

keywords!(
    /// The path by which a workload got its quota.
    AdmissionRule {
        /// It fitted, and its turn came (rule C8).
        Fit,
        /// It had claimed the room, and the room came free (rule K5).
        ClaimServed,
        /// It takes room from its victims (rule C9).
        Preemption,
        /// It fits once workloads that are already stopping have stopped (rule C9).
        RoomComing,
    }
);

keywords!(
    /// Kueue's reasons for a preemption (rule V6).
    PreemptionReason {
        InClusterQueue,
        InCohortReclamation,
        InCohortReclaimWhileBorrowing,
        InCohortFairSharing,
        /// One of another version of Kueue. The entry's message gives it.
        Other,
    }
);

keywords!(
    /// The test that a victim met.
    VictimRule {
        /// It is in the preemptor's queue, whose `withinClusterQueue` allows it (rule V2).
        WithinClusterQueue,
        /// It borrows, and the preemptor stays within its queue's nominal quota (rules V7, CP5).
        WithinNominalQuota,
        /// It borrows, and the preemptor's side of the tree stays within its own quota (rules CP3, FP6).
        WithinSubtreeQuota,
        /// It borrows, and `borrowWithinCohort` lets a higher priority take its place (rule CP3).
        Outranked,
        /// The preemptor's new share is at most what the victim's side keeps (rule FP5).
        LessThanOrEqualToFinalShare,
        /// The preemptor's new share is below what the victim's side had (rule FP5).
        LessThanInitialShare,
    }
);

/// The share of one node, unrounded, without and with a decision. `null` is an infinite share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareChange {
    pub node: QuotaNodeKey,
    pub before: Figure,
    pub after: Figure,
    /// The part of the greater of the two that is remembered borrowing.
    pub from_history: Figure,
}

/// The head that came second in the last contest that an admitted workload won.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunnerUp {
    pub workload: WorkloadKey,
    /// `after` is the share that it would have had.
    #[serde(flatten)]
    pub share: ShareChange,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionEvidence {
    pub rule: AdmissionRule,
    /// How far up the tree it borrows; 0 within its queue's nominal quota (rule Q8).
    pub borrowing_height: u32,
    /// Its side of the contest with the rival, or else its queue.
    #[serde(skip_serializing_if = "is_default")]
    pub ours: Option<ShareChange>,
    #[serde(skip_serializing_if = "is_default")]
    pub rival: Option<RunnerUp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VictimEvidence {
    pub rule: VictimRule,
    /// The preemptor's side, without and with the preemptor.
    pub ours: ShareChange,
    /// The victim's side, with and without the victim.
    pub theirs: ShareChange,
    /// Version 1 of the rules did not record the work that a victim loses.
    #[serde(flatten)]
    pub work: Option<VictimWork>,
}

/// The work that a preemption puts at risk, and how much of that the rules allowed (rules W1 and W3).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct VictimWork {
    /// How long the victim may have run without saving its work.
    pub unsaved_time: Millis,
    /// The unsaved time, multiplied by how many times larger the victim is than the preemptor's need.
    pub cost: Millis,
    /// The Configuration's setting. It is absent while work protection is off.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_work_allowance: Option<Millis>,
    /// The highest cost that the gap between the two shares allowed. It is absent where no limit applied. A cost above
    /// it means that the preemptor had waited long enough to exceed it (rule W7).
    #[serde(skip_serializing_if = "is_default")]
    pub allowance: Option<Millis>,
}
