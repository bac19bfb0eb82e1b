//! The steps of the scheduler's reasoning, as data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::{
        Amount, Cycle, Figure, FlavorName, FlavorResource, LocalQueueKey, Millis, PodSetName, PreemptionPolicy,
        PreemptionStrategy, QueueName, QuotaNodeKey, ResourceName, Time, WorkloadKey, keywords,
    },
    state::FlavorMismatch,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecordedStep {
    pub cycle: Cycle,
    #[serde(flatten)]
    pub step: TraceStep,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step")]
pub enum TraceStep {
    /// A line is ordered by the usage of the LocalQueues that are in it (rule A5).
    #[serde(rename_all = "camelCase")]
    LineOrdered {
        cluster_queue: QueueName,
        usage: BTreeMap<LocalQueueKey, Figure>,
    },
    /// An assignment of flavors begins (rule C2). The steps up to `Nominated` belong to it.
    #[serde(rename_all = "camelCase")]
    Assigning {
        workload: WorkloadKey,
        /// How many pods partial admission leaves out (rule R1).
        cut: u32,
        /// False while asking whether it waits only because running workloads are protected (rules H11 and W6).
        honours_protection: bool,
    },
    #[serde(rename_all = "camelCase")]
    ResourceNotCovered {
        pod_set: PodSetName,
        resource: ResourceName,
    },
    #[serde(rename_all = "camelCase")]
    FlavorNotEligible {
        pod_set: PodSetName,
        flavor: FlavorName,
        because: FlavorMismatch,
    },
    FlavorTried(FlavorTrial),
    /// A pod set got no flavor, so the assignment is tried once more with that pod set first (rule F12).
    #[serde(rename_all = "camelCase")]
    PodSetMovedFirst {
        pod_set: PodSetName,
    },
    /// A search for victims begins. The steps up to `SearchEnded` belong to it.
    #[serde(rename_all = "camelCase")]
    SearchBegan {
        /// A trial only ranks a flavor (rule F7), and its victims are forgotten.
        trial: bool,
        contested: Vec<FlavorResource>,
        /// Rule V7.
        within_nominal: bool,
        /// The highest cost of a candidate, where the search is repeated to find cheaper victims (rule W2).
        #[serde(skip_serializing_if = "Option::is_none")]
        cost_cap: Option<Millis>,
    },
    /// Rule L1 forbids the search.
    OutOfTries {
        tries: u32,
    },
    Candidate(CandidateStep),
    SearchEnded {
        victims: Vec<WorkloadKey>,
    },
    #[serde(rename_all = "camelCase")]
    Nominated {
        workload: WorkloadKey,
        mode: AssignmentMode,
        borrowing_height: u32,
        victims: Vec<WorkloadKey>,
    },
    /// A head is handled, in the order of section O.
    #[serde(rename_all = "camelCase")]
    Turn {
        workload: WorkloadKey,
        cluster_queue: QueueName,
        outcome: TurnOutcome,
    },
}

/// One resource of one flavor, for one pod set (rule F5).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorTrial {
    pub pod_set: PodSetName,
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    pub requested: Figure,
    /// The request in the resource's stored unit, which is exact.
    #[serde(skip)]
    pub amount: Amount,
    pub available: Figure,
    /// The most that the queue could get in an idle cluster.
    pub potential: Figure,
    pub verdict: FlavorVerdict,
    pub borrowing_height: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CandidateStep {
    pub workload: WorkloadKey,
    pub cluster_queue: QueueName,
    pub priority: i32,
    pub admitted_at: Time,
    #[serde(flatten)]
    pub verdict: CandidateVerdict,
}

keywords!(
    /// Rule F11.
    AssignmentMode { NoFit, Preempt, Fit }
);

keywords!(
    /// The kinds of rule F5, the worst first. `TooLarge` and `MayNotPreempt` are its two ways to "none".
    FlavorVerdict { TooLarge, MayNotPreempt, Blocked, Preempt, Reclaim, Fit }
);

keywords!(
    /// Rules C4 to C8, and H11.
    TurnOutcome { NoFit, Waits, HoldsCapacity, HoldsUntilProtectionsEnd, VictimAlreadyTaken, NoLongerFits, Chosen }
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "verdict")]
pub enum CandidateVerdict {
    /// It may be taken. If no other verdict follows, the search did not reach it.
    Listed,
    Taken,
    /// Taken at first, but the need fits without it (rule V5).
    Spared,
    /// Taken, but then the victims were not enough, or no longer fair (rules CP5, FP9, FP10).
    GivenBack,
    /// The preemptor's queue may not preempt it (rule V2).
    #[serde(rename_all = "camelCase")]
    ExcludedByPolicy {
        policy: PreemptionPolicy,
        same_queue: bool,
    },
    /// Its side of the tree is within its quota (rule CP1).
    NotBorrowing,
    /// A preemptor that borrows may not take it (rule CP3).
    Guarded,
    /// Rule H7.
    Protected {
        until: Time,
    },
    /// Stopping it would destroy more work than the gap between the two shares is worth (rules W3 and W7).
    #[serde(rename_all = "camelCase")]
    TooCostly {
        unsaved_time: Millis,
        cost: Millis,
        allowance: Millis,
    },
    /// The preemptor has not yet waited for `preemptionDelay` (rule W4).
    PreemptorMustWait {
        until: Time,
    },
    /// It has lost so much to earlier preemptions that it may run until this time (rule W5).
    ProtectedByLoss {
        loss: Millis,
        until: Time,
    },
    /// A search for cheaper victims leaves it out for its cost (rule W2).
    AboveCostCap {
        cost: Millis,
        cap: Millis,
    },
    /// A search for cheaper victims leaves it out for its priority, or because it is in the preemptor's queue (rule W2).
    NoSubstitute,
    /// Rule FP5. `theirShare` is with the candidate or without it, as the strategy says.
    #[serde(rename_all = "camelCase")]
    ShareTooLow {
        strategy: PreemptionStrategy,
        ours: QuotaNodeKey,
        our_share: Figure,
        theirs: QuotaNodeKey,
        their_share: Figure,
    },
    /// Rule H8: the shares at the end of the projection horizon.
    #[serde(rename_all = "camelCase")]
    LookAheadGuard {
        ours: QuotaNodeKey,
        our_share: Figure,
        theirs: QuotaNodeKey,
        their_share: Figure,
    },
}
