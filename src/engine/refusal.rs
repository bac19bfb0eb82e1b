//! Why a command is refused.

use uuid::Uuid;

use super::{MAX_LIVE_WORKLOADS, MAX_OBJECTS};
use crate::{
    model::{
        LevelName, Millis, ObjectKey, PodSetName, PoolName, PriorityClassName, QueueName, QuotaNodeKey, WorkloadKey,
        parse::MAX_LEVELS,
    },
    state::MAX_TREE_DEPTH,
};

/// Why the engine refused a command. Each message names the cause and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The workload was never submitted, or has finished.
    #[error("there is no live workload {0}; list them with `fairlog get workloads`")]
    UnknownWorkload(WorkloadKey),
    /// A live workload has the submitted name, but was submitted differently.
    #[error("{0} exists with a different body or uid; choose another name, or cancel that one first")]
    NameTaken(WorkloadKey),
    /// A workload has the submitted uid, but was submitted differently.
    #[error("the uid {uid} belongs to {workload}, which was submitted with a different body; use a new uid")]
    UidTaken {
        /// The uid that was submitted.
        uid: Uuid,
        /// The workload that has the uid.
        workload: WorkloadKey,
    },
    /// A submission names a priority class that does not exist.
    #[error("there is no WorkloadPriorityClass {0}; apply it first, or give a priority instead")]
    UnknownPriorityClass(PriorityClassName),
    /// A submission asks for a longer run than its queue allows.
    #[error(
        "a maxRunTime of {asked} is above the {cap} that ClusterQueue/{queue} allows; ask for less, or use another queue"
    )]
    RunTimeAboveCap {
        /// The submission's `maxRunTime`.
        asked: Millis,
        /// The longest that the queue allows.
        cap: Millis,
        /// The ClusterQueue.
        queue: QueueName,
    },
    /// A workload that has not been evicted cannot be released.
    #[error("{0} is Admitted, and nobody has asked it to stop; finish it, or set active to false")]
    NotStopping(WorkloadKey),
    /// A resize names a pod set that the workload does not have.
    #[error("the workload has no pod set {pod_set}; its pod sets are {}", known.iter().map(PodSetName::as_str).collect::<Vec<_>>().join(", "))]
    UnknownPodSet {
        /// The pod set that was named.
        pod_set: PodSetName,
        /// The pod sets that the workload has.
        known: Vec<PodSetName>,
    },
    /// A resize asks for more pods than the workload has.
    #[error(
        "the count of the pod set {pod_set} is {count}, and cannot rise to {wanted}; submit another workload for the rest"
    )]
    CannotGrow {
        /// The pod set that was to grow.
        pod_set: PodSetName,
        /// How many pods it asks for now.
        count: u32,
        /// How many it was to ask for.
        wanted: u32,
    },
    /// The limit on live workloads has been reached.
    #[error("there are already {MAX_LIVE_WORKLOADS} live workloads; try again when some have finished")]
    TooManyWorkloads,
    /// An object to delete does not exist.
    #[error("there is no {0}")]
    UnknownObject(ObjectKey),
    /// An object to delete is in use.
    #[error(
        "{object} cannot be deleted while {holder} holds quota through it; finish its workloads, or drain them with `stopPolicy: HoldAndDrain`"
    )]
    HoldsQuota {
        /// The queue, cohort or flavor that was to be deleted.
        object: ObjectKey,
        /// One of the workloads that hold quota through the object.
        holder: WorkloadKey,
    },
    /// A change would point a LocalQueue at another ClusterQueue.
    #[error("{object} points to {was}, and that cannot change; delete the LocalQueue and apply it again")]
    ClusterQueueIsFixed {
        /// The LocalQueue.
        object: ObjectKey,
        /// The ClusterQueue that the LocalQueue points to.
        was: QueueName,
    },
    /// A change would put too many cohorts above a ClusterQueue or a Cohort.
    #[error("{0} would have more than {MAX_TREE_DEPTH} cohorts above it; flatten the tree")]
    TooDeep(QuotaNodeKey),
    /// A change would exceed the limit on objects.
    #[error("there would be more than {MAX_OBJECTS} objects; delete some first")]
    TooManyObjects,
    /// A change would exceed the limit on priority levels.
    #[error("there would be more than {MAX_LEVELS} PriorityLevelConfigurations; delete some first")]
    TooManyLevels,
    /// A sample is of a pool that does not exist.
    #[error("there is no ConcurrencyPool/{0}; apply it first")]
    UnknownPool(PoolName),
    /// A sample names a level that its pool does not have.
    #[error("the pool {pool} has no level {level}; its levels are {}", known.iter().map(LevelName::as_str).collect::<Vec<_>>().join(", "))]
    UnknownLevel {
        /// The pool that was sampled.
        pool: PoolName,
        /// The level that the sample names.
        level: LevelName,
        /// The levels that the pool has.
        known: Vec<LevelName>,
    },
    /// A change to the objects has more than one fault.
    #[error("{}", .0.iter().map(Self::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<Self>),
}

impl Refusal {
    /// The field of the request that is at fault, where there is one.
    pub fn field(&self) -> Option<&'static str> {
        match self {
            Self::NameTaken(_) => Some("name"),
            Self::UidTaken { .. } => Some("uid"),
            Self::UnknownPriorityClass(_) => Some("priorityClassName"),
            Self::RunTimeAboveCap { .. } => Some("maxRunTime"),
            Self::ClusterQueueIsFixed { .. } => Some("spec.clusterQueue"),
            Self::UnknownPodSet { .. } | Self::CannotGrow { .. } => Some("counts"),
            Self::UnknownLevel { .. } => Some("levels"),
            _ => None,
        }
    }
}
