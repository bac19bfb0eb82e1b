//! Single changes that would admit a waiting workload.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    FlavorName, LocalQueueKey, Object, PodSetName, Quantity, QuotaNodeKey, ResourceName, WorkloadKey, keywords,
};

keywords!(
    /// What a remedy changes.
    RemedyKind {
        /// The number of pods that the workload asks for.
        Count,
        /// The nominal quota of the workload's queue.
        Quota,
        /// A setting of the workload's ClusterQueue or LocalQueue.
        Policy,
        /// The workload's priority, or whether it is active.
        Workload,
    }
);

/// A single change that admitted a waiting workload when it was tried on a copy of the state.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Remedy {
    /// What is changed.
    pub kind: RemedyKind,
    /// The change in words.
    pub summary: String,
    /// The data that `summary` is made from.
    #[serde(skip)]
    pub change: RemedyChange,
    /// The manifest to apply, where the change is to an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub manifest: Option<Object>,
    /// The workloads that the change would have preempted at once.
    pub preempts: Vec<WorkloadKey>,
}

/// The change that a remedy makes.
#[derive(Debug, Default)]
pub enum RemedyChange {
    /// The workload is made active.
    #[default]
    Activate,
    /// The workload gets this priority.
    Priority(i32),
    /// One pod set asks for fewer pods.
    FewerPods {
        /// The pod set that is made smaller.
        pod_set: PodSetName,
        /// Whether its `minCount` is lowered, and not its count.
        lowers_min_count: bool,
        /// The fewest pods that it accepts now.
        from: u32,
        /// The most pods with which it would start.
        to: u32,
    },
    /// A queue gets more nominal quota on one flavor.
    MoreQuota {
        /// The workload's ClusterQueue.
        queue: QuotaNodeKey,
        /// The flavor whose quota is raised.
        flavor: FlavorName,
        /// The resources that are raised.
        increases: Vec<QuotaIncrease>,
    },
    /// A ClusterQueue gets a setting, which is given as it would stand in the manifest.
    QueueSetting(QuotaNodeKey, &'static str),
    /// A LocalQueue's `stopPolicy` is lifted.
    ResumeLocalQueue(LocalQueueKey),
}

impl RemedyChange {
    /// What the change is to.
    pub fn kind(&self) -> RemedyKind {
        match self {
            Self::Activate | Self::Priority(_) => RemedyKind::Workload,
            Self::FewerPods { .. } => RemedyKind::Count,
            Self::MoreQuota { .. } => RemedyKind::Quota,
            Self::QueueSetting(..) | Self::ResumeLocalQueue(_) => RemedyKind::Policy,
        }
    }
}

/// A higher nominal quota for one resource.
#[derive(Debug, Clone)]
pub struct QuotaIncrease {
    /// The resource whose quota is raised.
    pub resource: ResourceName,
    /// The present quota.
    pub from: Quantity,
    /// The least quota that admits the workload.
    pub to: Quantity,
}
