//! Why a decision was taken, as data. It is put into words only when somebody asks for an explanation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Figure, Millis, QuotaNodeKey, Time, WorkloadKey, is_default, keywords};

/// Why a workload was given quota.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionEvidence {
    /// How the workload got its quota.
    pub rule: AdmissionRule,
    /// How many levels up the tree of Cohorts the workload borrows from. It is 0 within its ClusterQueue's own quota
    /// (rule Q8).
    pub borrowing_height: u32,
    /// The share that was compared with the rival's: that of the workload's ClusterQueue, or of a Cohort above it.
    /// Without a rival, it is the ClusterQueue's share.
    #[serde(skip_serializing_if = "is_default")]
    pub ours: Option<ShareChange>,
    /// The workload that came second, if another was competing.
    #[serde(skip_serializing_if = "is_default")]
    pub rival: Option<RunnerUp>,
    /// Why the workload may use room that is held for another, if it does.
    #[serde(skip_serializing_if = "is_default")]
    pub backfill: Option<Backfill>,
}

/// Why a workload may use room that is held for another (rules T5 to T7).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backfill {
    /// The workload for which the room is held.
    pub holder: WorkloadKey,
    /// When the holder could start, by the limits of the workloads in its way.
    pub holder_start: Time,
    /// When the workload will have given the room back. Without it, the holder will not need that room.
    #[serde(skip_serializing_if = "is_default")]
    pub ends_by: Option<Time>,
}

keywords! {
    /// How a workload got its quota: it fitted (`Fit`), the quota set aside for it came free (`ClaimServed`), it
    /// preempts others (`Preemption`), it waits for workloads that are already stopping (`RoomComing`), or it fitted and
    /// went first by a boost (`Boosted`).
    AdmissionRule {
        /// The workload fitted, and its turn came (rule C8).
        Fit,
        /// The quota that was set aside for the workload came free (rule K5).
        ClaimServed,
        /// The workload takes its room from victims (rule C9).
        Preemption,
        /// The workload fits once others that are already stopping have stopped (rule C9).
        RoomComing,
        /// The workload fitted, and went first because an admin has boosted it (rule T9).
        Boosted,
    }
}

/// The workload that came second in the last comparison that the chosen workload won.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunnerUp {
    /// The workload that came second.
    pub workload: WorkloadKey,
    /// The share of that workload's side. `after` is the share that it would have had if it had been chosen.
    #[serde(flatten)]
    pub share: ShareChange,
}

/// How a decision changes the share of a ClusterQueue or a Cohort. A share measures how much is borrowed, divided by
/// the borrower's weight, and the lower share goes first. These figures are not rounded, and `null` is infinite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareChange {
    /// The ClusterQueue or the Cohort.
    pub node: QuotaNodeKey,
    /// The share without the decision.
    pub before: Figure,
    /// The share with the decision.
    pub after: Figure,
    /// The part of the greater of the two shares that comes from past borrowing.
    pub from_history: Figure,
}

/// Why a victim could be preempted. A workload's side is its ClusterQueue, or the Cohort above it, directly below the
/// lowest Cohort that both workloads share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VictimEvidence {
    /// The test that allowed the preemption.
    pub rule: VictimRule,
    /// The share of the preemptor's side, without and with the preemptor.
    pub ours: ShareChange,
    /// The share of the victim's side, with and without the victim.
    pub theirs: ShareChange,
    /// The work that the victim may lose. Version 1 of the rules did not record it.
    #[serde(flatten)]
    pub work: Option<VictimWork>,
}

impl VictimEvidence {
    /// Whether the two workloads are on different sides. Within one queue the shares play no part, and `ours` counts
    /// both workloads at once.
    pub fn has_two_sides(&self) -> bool {
        self.ours.node != self.theirs.node
    }
}

keywords! {
    /// The test that allowed a victim to be preempted.
    VictimRule {
        /// The victim is in the preemptor's ClusterQueue, whose `withinClusterQueue` policy allows it (rule V2).
        WithinClusterQueue,
        /// The victim borrows, and the preemptor stays within its ClusterQueue's nominal quota (rules V7 and CP5).
        WithinNominalQuota,
        /// The victim borrows, and the preemptor's side of the tree stays within its own quota (rules CP3 and FP6).
        WithinSubtreeQuota,
        /// The victim borrows, and `borrowWithinCohort` lets a higher priority take its place (rule CP3).
        Outranked,
        /// The preemptor's new share is at most what the victim's side keeps (rule FP5).
        LessThanOrEqualToFinalShare,
        /// The preemptor's new share is below what the victim's side had (rule FP5).
        LessThanInitialShare,
        /// The victim borrows, and an admin has boosted the preemptor (rule T9).
        Boosted,
    }
}

/// The work that a preemption puts at risk, and how much of that the rules allowed (rules W1 and W3).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct VictimWork {
    /// How long the victim may have run without saving its work.
    pub unsaved_time: Millis,
    /// The unsaved time, multiplied by how many times larger the victim is than the preemptor's need.
    pub cost: Millis,
    /// The Configuration's `lostWorkAllowance`. It is absent while work protection is off.
    #[serde(skip_serializing_if = "is_default")]
    pub lost_work_allowance: Option<Millis>,
    /// The highest cost that the gap between the two shares allowed. It is absent where no limit applied. A cost above
    /// it means that the preemptor had waited long enough to exceed it (rule W7).
    #[serde(skip_serializing_if = "is_default")]
    pub allowance: Option<Millis>,
}
