//! The running workloads that a search for victims passed over, grouped by the reason.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::scheduler::{CandidateStep, CandidateVerdict};

/// The holders of contested quota that were passed over for the same reason.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VerdictGroup {
    /// How many workloads there are in the group.
    pub count: usize,
    /// One of them: the one whose protection ends first, or else the cheapest, or else the one of lowest priority.
    pub example: CandidateStep,
    /// The group and its reason in words.
    pub summary: String,
}

/// A reason why a candidate was not preempted, without its figures. The most telling reason comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum VerdictKind {
    /// An admin has boosted the candidate (rule T10).
    Boosted,
    /// The candidate's minimum run time has not ended (rule H7).
    MinRunTime,
    /// The preemptor has not waited long enough (rule W4).
    PreemptorMustWait,
    /// The candidate has lost much work already (rule W5).
    ProtectedByLoss,
    /// The candidate would lose more work than the fairer share is worth (rule W3).
    TooCostly,
    /// Cheaper victims were sought (rule W2).
    AboveCostCap,
    /// The two shares would soon be the other way round (rule H8).
    LookAheadGuard,
    /// The candidate's side does not have a high enough share (rule FP5).
    ShareTooLow,
    /// The candidate is safe from a workload that borrows (rule CP3).
    Guarded,
    /// `reclaimWithinCohort` rules the candidate out.
    ExcludedInOtherQueue,
    /// `withinClusterQueue` rules the candidate out.
    ExcludedInOwnQueue,
    /// The candidate may not stand in for a costlier one (rule W2).
    NoSubstitute,
    /// The candidate could be taken, but that would not make enough room.
    NotEnough,
    /// The other victims were enough (rule V5).
    Spared,
    /// The search ended before it came to the candidate.
    NotReached,
    /// The candidate's side is within its own quota.
    NotBorrowing,
}

impl From<&CandidateVerdict> for VerdictKind {
    fn from(verdict: &CandidateVerdict) -> Self {
        match verdict {
            CandidateVerdict::Boosted { .. } => Self::Boosted,
            CandidateVerdict::Protected { .. } => Self::MinRunTime,
            CandidateVerdict::PreemptorMustWait { .. } => Self::PreemptorMustWait,
            CandidateVerdict::ProtectedByLoss { .. } => Self::ProtectedByLoss,
            CandidateVerdict::TooCostly { .. } => Self::TooCostly,
            CandidateVerdict::AboveCostCap { .. } => Self::AboveCostCap,
            CandidateVerdict::LookAheadGuard { .. } => Self::LookAheadGuard,
            CandidateVerdict::ShareTooLow { .. } => Self::ShareTooLow,
            CandidateVerdict::Guarded => Self::Guarded,
            CandidateVerdict::ExcludedByPolicy { same_queue: false, .. } => Self::ExcludedInOtherQueue,
            CandidateVerdict::ExcludedByPolicy { same_queue: true, .. } => Self::ExcludedInOwnQueue,
            CandidateVerdict::NoSubstitute => Self::NoSubstitute,
            CandidateVerdict::GivenBack | CandidateVerdict::Taken => Self::NotEnough,
            CandidateVerdict::Spared => Self::Spared,
            CandidateVerdict::Listed => Self::NotReached,
            CandidateVerdict::NotBorrowing => Self::NotBorrowing,
        }
    }
}
