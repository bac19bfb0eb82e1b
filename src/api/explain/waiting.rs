//! Why a workload is Pending.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::verdicts::VerdictGroup;
use crate::{
    api::workloads::NeverFits,
    model::{Admission, Figure, LocalQueueKey, Millis, QueueName, QuotaNodeKey, Seq, Time, WorkloadKey},
    scheduler::{FlavorTrial, TraceStep},
    state::Withheld,
};

/// Why a workload is Pending.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitExplanation {
    /// Why the workload is not even in a queue's line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
    /// Why the workload would not be admitted even if nothing else ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_fits: Option<String>,
    /// Whether room is set aside for the workload, so that it waits only for others to stop.
    pub has_claim: bool,
    /// With a claim: the Stopping workloads that hold quota which the claimant still lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits_for: Vec<WorkloadKey>,
    /// With a claim: the time by which the workload starts, unless the claim lapses first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_by: Option<Time>,
    /// Whether nothing keeps the workload from starting, as happens where Kueue decides.
    pub could_start: bool,
    /// The workload's place in its queue's line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place_in_line: Option<usize>,
    /// How many workloads there are in that line.
    pub line_length: usize,
    /// The ClusterQueue whose line that is.
    #[serde(skip)]
    pub queue: Option<QuotaNodeKey>,
    /// The workloads that are ahead only because their LocalQueues have used less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_by: Option<Precedence>,
    /// Each flavor resource that the workload was tried on and did not simply fit.
    pub shortages: Vec<Shortage>,
    /// If the workload waits only for minimum run times: when those of all its victims have ended (rule H11).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_by: Option<Time>,
    /// The workloads that must go first, although this one could start.
    pub behind: Vec<WorkloadKey>,
    /// The reasons, in the order in which they are told.
    #[serde(skip)]
    pub reasons: Vec<WaitReason>,
}

/// One reason why a workload waits. Variants without data refer to the fields of [`WaitExplanation`].
#[derive(Debug, Clone)]
pub enum WaitReason {
    /// A decision set room aside, and the workloads in `waits_for` have yet to stop.
    Claim {
        /// The decision that made the claim.
        decision: Seq,
        /// The room that is set aside.
        admission: Arc<Admission>,
    },
    /// The workload is in no line, for the reason in `withheld`.
    Withheld,
    /// No waiting would help.
    NeverFits(NeverFits),
    /// The queue is StrictFIFO, and the workload in `behind` is first.
    StrictFifo,
    /// There is room, but it is held for the workloads in `behind` (rules C5 and H11).
    RoomHeldForOthers,
    /// The workload in `behind` asks for the same, is ahead, and has used up its tries (rules P3 and L1).
    BehindEquivalentWorkload,
    /// The workload is first in line and has waited for the overtaking limit, so room is held for it (rule T3).
    HoldsRoom {
        /// The overtaking limit.
        limit: Millis,
        /// When it could start, if the limits of the workloads in its way tell.
        start: Option<Time>,
    },
    /// There is room, but the workload in `behind` has waited for the overtaking limit, and holds it (rule T4).
    MayNotOvertake {
        /// The overtaking limit.
        limit: Millis,
        /// When the holder could start, if the limits of the workloads in its way tell.
        start: Option<Time>,
    },
    /// There is room, and the scheduler is still starting the workloads that go first (rule C12).
    NotReachedYet,
    /// Nothing keeps the workload from starting.
    Nothing,
    /// Even the fewest pods that the workload accepts do not fit.
    TooLargeAtMinCount {
        /// The pod set's `minCount`.
        min_pods: u32,
        /// The pod set's full count.
        all: u32,
    },
    /// A step of the scheduler that ruled a flavor out. It is no cause by itself.
    FlavorRuledOut(TraceStep),
    /// Too little is free, as `shortages` says.
    Shortages,
    /// The workload could preempt these once their minimum run times end, which is by `due_by`.
    MinRunTimeOf(Vec<WorkloadKey>),
    /// The workload would preempt these if work protection were off.
    ProtectedWorkOf(Vec<WorkloadKey>),
    /// Room that comes free is held for the workload (rule H11).
    RoomHeldForIt,
    /// How a long wait gets a workload past work protection (rule W7). It is advice, and no cause.
    LongWaitHelps {
        /// The Configuration's `holdAfter`.
        hold_after: Millis,
        /// When the workload will have waited that long. `None` if it has already.
        from: Option<Time>,
    },
}

/// One flavor resource of which a workload cannot get enough.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shortage {
    /// What the workload asks for, and what it can get.
    #[serde(flatten)]
    pub trial: FlavorTrial,
    /// How much is missing.
    pub short_by: Figure,
    /// The queues that hold or claim most of the flavor resource.
    pub holders: Vec<Holder>,
    /// Why the workloads that hold it cannot be preempted.
    pub passed_over: Vec<VerdictGroup>,
    /// Whether rule L1 keeps the workload from preempting.
    pub out_of_tries: bool,
}

/// A queue that holds or claims some of a flavor resource.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    /// The queue's name.
    pub cluster_queue: QueueName,
    /// What the queue holds or claims.
    pub usage: Figure,
    /// The part of that which is beyond the queue's nominal quota.
    pub borrowing: Figure,
}

/// A workload's LocalQueue beside the others whose workloads it passed, or was passed by (rule A5).
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Precedence {
    /// The workload's own LocalQueue.
    pub local_queue: LocalQueueKey,
    /// The usage of that LocalQueue. The lower usage goes first.
    pub usage: Figure,
    /// The other LocalQueues, the one with the most workloads first.
    pub others: Vec<OtherLocalQueue>,
}

/// A LocalQueue whose workloads passed a workload, or were passed by it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OtherLocalQueue {
    /// The LocalQueue, as `namespace/name`.
    pub local_queue: LocalQueueKey,
    /// The usage of that LocalQueue.
    pub usage: Figure,
    /// How many of its workloads would have been in the other order by priority and age alone.
    pub workloads: usize,
}
