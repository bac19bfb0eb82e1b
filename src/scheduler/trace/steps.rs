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

/// One step of the scheduler's reasoning, with the cycle in which it was taken.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecordedStep {
    /// The cycle's number within its entry.
    pub cycle: Cycle,
    /// What the scheduler did.
    #[serde(flatten)]
    pub step: TraceStep,
}

/// One step of the scheduler's reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "step")]
pub enum TraceStep {
    /// A pending queue is ordered by the usage of the LocalQueues that are in it (rule A5).
    #[serde(rename_all = "camelCase")]
    LineOrdered {
        /// The ClusterQueue whose pending workloads are ordered.
        cluster_queue: QueueName,
        /// The weighted usage of each LocalQueue.
        usage: BTreeMap<LocalQueueKey, Figure>,
    },
    /// The first workload in a line has waited for the overtaking limit, so room is held for it (rules T3 and T4).
    #[serde(rename_all = "camelCase")]
    RoomHeld {
        /// The workload for which the room is held.
        workload: WorkloadKey,
        /// The ClusterQueue whose other workloads may not take that room.
        cluster_queue: QueueName,
        /// The overtaking limit.
        limit: Millis,
        /// When the workload could start, if the limits of the workloads in its way tell (rule T5).
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<Time>,
    },
    /// An assignment of flavors begins (rule C2). The steps up to `Nominated` belong to it.
    #[serde(rename_all = "camelCase")]
    Assigning {
        /// The workload that is judged.
        workload: WorkloadKey,
        /// How many pods partial admission leaves out (rule R1).
        cut: u32,
        /// False while asking whether it waits only because running workloads are protected (rules H11 and W6).
        honours_protection: bool,
    },
    /// A pod set asks for a resource that the queue does not cover (rule F2).
    #[serde(rename_all = "camelCase")]
    ResourceNotCovered {
        /// The pod set that asks.
        pod_set: PodSetName,
        /// The resource that is not covered.
        resource: ResourceName,
    },
    /// A flavor's taints or node labels rule it out for a pod set (rule F4).
    #[serde(rename_all = "camelCase")]
    FlavorNotEligible {
        /// The pod set that needs a flavor.
        pod_set: PodSetName,
        /// The flavor that is ruled out.
        flavor: FlavorName,
        /// What rules the flavor out.
        because: FlavorMismatch,
    },
    /// One resource of one flavor gets its verdict.
    FlavorTried(FlavorTrial),
    /// A pod set got no flavor, so the assignment is tried once more with that pod set first (rule F12).
    #[serde(rename_all = "camelCase")]
    PodSetMovedFirst {
        /// The pod set that now chooses first.
        pod_set: PodSetName,
    },
    /// A search for victims begins. The steps up to `SearchEnded` belong to it.
    #[serde(rename_all = "camelCase")]
    SearchBegan {
        /// A trial only ranks a flavor (rule F7), and its victims are forgotten.
        trial: bool,
        /// The flavor resources in which the preemptor does not fit.
        contested: Vec<FlavorResource>,
        /// Whether the preemptor's queue would stay within its nominal quota in all of those (rule V7).
        within_nominal: bool,
        /// The highest cost of a candidate, where the search is repeated to find cheaper victims (rule W2).
        #[serde(skip_serializing_if = "Option::is_none")]
        cost_cap: Option<Millis>,
    },
    /// The workload has preempted too often since the last outside change, so it may not search (rule L1).
    OutOfTries {
        /// How often the workload has preempted.
        tries: u32,
    },
    /// A running workload gets a verdict as a possible victim.
    Candidate(CandidateStep),
    /// A search for victims ends.
    SearchEnded {
        /// The victims. There are none if the search failed.
        victims: Vec<WorkloadKey>,
    },
    /// An assignment of flavors ends.
    #[serde(rename_all = "camelCase")]
    Nominated {
        /// The workload that was judged.
        workload: WorkloadKey,
        /// Whether the workload fits.
        mode: AssignmentMode,
        /// How far up the tree the workload would borrow (rule Q8).
        borrowing_height: u32,
        /// The workloads that it would preempt.
        victims: Vec<WorkloadKey>,
    },
    /// A head is handled, in the order of section O.
    #[serde(rename_all = "camelCase")]
    Turn {
        /// The head whose turn it is.
        workload: WorkloadKey,
        /// The ClusterQueue that put the head forward.
        cluster_queue: QueueName,
        /// What came of the turn.
        outcome: TurnOutcome,
    },
}

/// One resource of one flavor, for one pod set (rule F5).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorTrial {
    /// The pod set that needs a flavor.
    pub pod_set: PodSetName,
    /// The flavor and the resource that were tried.
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    /// What the pod set asks for, with what earlier pod sets were given of the same.
    pub requested: Figure,
    /// The request in the resource's stored unit, which is exact.
    #[serde(skip)]
    pub amount: Amount,
    /// What the queue could take now.
    pub available: Figure,
    /// The most that the queue could get in an idle cluster.
    pub potential: Figure,
    /// Whether the request fits, or what it would take.
    pub verdict: FlavorVerdict,
    /// How far up the tree the request would borrow (rule Q8).
    pub borrowing_height: u32,
}

/// What a search for victims made of one running workload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CandidateStep {
    /// The running workload.
    pub workload: WorkloadKey,
    /// The ClusterQueue whose quota the workload holds.
    pub cluster_queue: QueueName,
    /// The workload's priority.
    pub priority: i32,
    /// When the workload was admitted.
    pub admitted_at: Time,
    /// Whether the workload is taken, or why not.
    #[serde(flatten)]
    pub verdict: CandidateVerdict,
}

keywords!(
    /// Whether a workload fits (rule F11).
    AssignmentMode {
        /// Some pod set got no flavor.
        NoFit,
        /// Every pod set got flavors, but some only if others are preempted.
        Preempt,
        /// The workload fits as things are.
        Fit,
    }
);

keywords!(
    /// What one resource of one flavor can do for a pod set, the worst first (rule F5).
    FlavorVerdict {
        /// The request is more than the queue could get in an idle cluster.
        TooLarge,
        /// The request would borrow, and the queue may not preempt in order to borrow.
        MayNotPreempt,
        /// The room is held for another workload (rule T4).
        Held,
        /// The request needs victims, and there are none.
        Blocked,
        /// The request fits with victims, of which at least one is in its own queue.
        Preempt,
        /// The request fits with victims from other queues only.
        Reclaim,
        /// The request fits as things are.
        Fit,
    }
);

keywords!(
    /// What comes of a head's turn (rules C4 to C8, and H11).
    TurnOutcome {
        /// The head fits nowhere.
        NoFit,
        /// The head needs victims and has none. Its queue can take its quota back later, so nothing is held.
        Waits,
        /// The head needs victims and has none, and keeps later heads from the room that it needs.
        HoldsCapacity,
        /// The head waits only for protections to end, and keeps later heads from the room that it needs.
        HoldsUntilProtectionsEnd,
        /// An earlier head has taken one of this head's victims.
        VictimAlreadyTaken,
        /// Earlier heads have taken the room.
        NoLongerFits,
        /// The head is admitted, or gets a claim.
        Chosen,
    }
);

/// Whether a running workload is taken as a victim, or why not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "verdict")]
pub enum CandidateVerdict {
    /// The workload may be taken. If no other verdict follows, the search did not reach it.
    Listed,
    /// The workload is taken as a victim.
    Taken,
    /// The workload was taken at first, but the need fits without it (rule V5).
    Spared,
    /// The workload was taken, but then the victims were not enough, or no longer fair (rules CP5, FP9, FP10).
    GivenBack,
    /// The preemptor's queue may not preempt the workload (rule V2).
    #[serde(rename_all = "camelCase")]
    ExcludedByPolicy {
        /// The `withinClusterQueue` or `reclaimWithinCohort` of the preemptor's queue.
        policy: PreemptionPolicy,
        /// Whether the workload is in the preemptor's queue.
        same_queue: bool,
    },
    /// The workload's side of the tree is within its quota (rule CP1).
    NotBorrowing,
    /// A preemptor that borrows may not take the workload (rule CP3).
    Guarded,
    /// The workload is within its minimum run time (rule H7).
    Protected {
        /// The end of the minimum run time.
        until: Time,
    },
    /// An admin has boosted the workload (rule T10).
    Boosted {
        /// The end of the boost.
        until: Time,
    },
    /// Stopping the workload would destroy more work than the gap between the two shares is worth (rules W3 and W7).
    #[serde(rename_all = "camelCase")]
    TooCostly {
        /// How long the workload may have run without saving its work.
        unsaved_time: Millis,
        /// The unsaved time, multiplied by how much larger the workload is than the need.
        cost: Millis,
        /// The highest cost that the gap between the shares is worth.
        allowance: Millis,
    },
    /// The preemptor has not yet waited for `preemptionDelay` (rule W4).
    PreemptorMustWait {
        /// The end of the delay.
        until: Time,
    },
    /// The workload has lost so much to earlier preemptions that it may run on for a while (rule W5).
    ProtectedByLoss {
        /// The sum of the workload's unsaved times at its preemptions.
        loss: Millis,
        /// When the present run will have lasted as long as the loss.
        until: Time,
    },
    /// A search for cheaper victims leaves the workload out for its cost (rule W2).
    AboveCostCap {
        /// What preempting the workload costs.
        cost: Millis,
        /// The highest cost that this search accepts.
        cap: Millis,
    },
    /// A search for cheaper victims leaves the workload out for its priority, or because it is in the preemptor's queue
    /// (rule W2).
    NoSubstitute,
    /// The share of the workload's side is not far enough above that of the preemptor's side (rule FP5).
    #[serde(rename_all = "camelCase")]
    ShareTooLow {
        /// The test that the shares failed.
        strategy: PreemptionStrategy,
        /// The preemptor's side.
        ours: QuotaNodeKey,
        /// The share of the preemptor's side, with the preemptor.
        our_share: Figure,
        /// The workload's side.
        theirs: QuotaNodeKey,
        /// The share of the workload's side: with the workload or without it, as the strategy says.
        their_share: Figure,
    },
    /// By the end of the projection horizon, the preemptor's side would have the higher share (rule H8).
    #[serde(rename_all = "camelCase")]
    LookAheadGuard {
        /// The preemptor's side.
        ours: QuotaNodeKey,
        /// The projected share of the preemptor's side, with the preemptor.
        our_share: Figure,
        /// The workload's side.
        theirs: QuotaNodeKey,
        /// The projected share of the workload's side, without the workload.
        their_share: Figure,
    },
}
