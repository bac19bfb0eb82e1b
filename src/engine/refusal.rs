//! Why a command is refused.

use uuid::Uuid;

use super::{MAX_LIVE_WORKLOADS, MAX_OBJECTS};
use crate::{
    model::{
        LevelName, ObjectKey, PoolName, PriorityClassName, QueueName, QuotaNodeKey, WorkloadKey, parse::MAX_LEVELS,
    },
    state::MAX_TREE_DEPTH,
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no live workload {0}; list them with `fairlog get workloads`")]
    UnknownWorkload(WorkloadKey),
    #[error("{0} exists with a different body or uid; finish it first, or choose another name")]
    NameTaken(WorkloadKey),
    #[error("the uid {uid} belongs to {workload}, which was submitted with a different body; use a new uid")]
    UidTaken { uid: Uuid, workload: WorkloadKey },
    #[error("there is no WorkloadPriorityClass {0}; apply it first, or give a priority instead")]
    UnknownPriorityClass(PriorityClassName),
    #[error("{0} is Admitted, and nobody has asked it to stop; finish it, or set active to false")]
    NotStopping(WorkloadKey),
    #[error("there are already {MAX_LIVE_WORKLOADS} live workloads; try again when some have finished")]
    TooManyWorkloads,
    #[error("there is no {0}")]
    UnknownObject(ObjectKey),
    #[error(
        "{object} cannot be deleted while {holder} holds quota through it; finish its workloads, or drain them with `stopPolicy: HoldAndDrain`"
    )]
    HoldsQuota { object: ObjectKey, holder: WorkloadKey },
    #[error("{object} points to {was}, and that cannot change; delete the LocalQueue and apply it again")]
    ClusterQueueIsFixed { object: ObjectKey, was: QueueName },
    #[error("{0} would have more than {MAX_TREE_DEPTH} cohorts above it; flatten the tree")]
    TooDeep(QuotaNodeKey),
    #[error("there would be more than {MAX_OBJECTS} objects; delete some first")]
    TooManyObjects,
    #[error("there would be more than {MAX_LEVELS} PriorityLevelConfigurations; delete some first")]
    TooManyLevels,
    #[error("there is no ConcurrencyPool/{0}; apply it first")]
    UnknownPool(PoolName),
    #[error("the pool {pool} has no level {level}; its levels are {}", known.iter().map(LevelName::as_str).collect::<Vec<_>>().join(", "))]
    UnknownLevel { pool: PoolName, level: LevelName, known: Vec<LevelName> },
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
            Self::ClusterQueueIsFixed { .. } => Some("spec.clusterQueue"),
            Self::UnknownLevel { .. } => Some("levels"),
            _ => None,
        }
    }
}
