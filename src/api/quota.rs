//! Queues and cohorts at one moment: their quota, their usage and their shares.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    objects::Manifest,
    page::{ContinueToken, RecordGap},
    pools::PoolView,
    time::{Span, When},
    workloads::WorkloadView,
};
use crate::{
    model::{Figure, Figures, FlavorResource, LocalQueueKey, QuotaNodeKey, ResourceName, Seq, Time},
    state::Inactive,
};

/// A share, and the borrowing that it comes from. Amounts are summed over flavors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareFigures {
    /// The share, rounded up. A lower share goes first. An infinite share is 2^63 − 1.
    pub weighted_share: i64,
    /// The part of the share that is remembered borrowing.
    pub from_history: i64,
    /// The resource that decides the share.
    pub dominant_resource: Option<ResourceName>,
    /// What is in use of each resource.
    pub usage: Figures,
    /// What is in use beyond the quota.
    pub borrowing: Figures,
    /// The moving average of borrowing.
    pub history: Figures,
}

/// A ClusterQueue or a Cohort. A cohort's usage leaves out what its children keep to themselves.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaNodeView {
    /// `ClusterQueue/name` or `Cohort/name`.
    pub node: QuotaNodeKey,
    /// The name without the kind.
    pub name: String,
    /// The cohort that the queue or cohort is in.
    pub parent: Option<QuotaNodeKey>,
    /// The weight that the share is divided by.
    pub weight: Figure,
    /// The share, and the borrowing that it comes from.
    #[serde(flatten)]
    pub share: ShareFigures,
    /// The nominal quota of each resource, with all that the children lend.
    pub quota: Figures,
    /// The same figures for each resource of each flavor.
    pub flavors: Vec<FlavorResourceView>,
    /// How many workloads there are in the queue, or in all queues below the cohort.
    pub workloads: WorkloadCounts,
    /// Why a queue admits nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inactive: Option<String>,
    /// The data that `inactive` is made from.
    #[serde(skip)]
    pub inactive_because: Option<Inactive>,
    /// The queue's LocalQueues, if it orders its pending workloads by their usage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub local_queues: Vec<LocalQueueView>,
}

/// One resource of one flavor, in a queue or a cohort.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorResourceView {
    /// The flavor and the resource.
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    /// What the queue or cohort owns itself.
    pub nominal_quota: Figure,
    /// The nominal quota, with all that the children lend.
    pub quota: Figure,
    /// What Admitted and Stopping workloads hold.
    pub usage: Figure,
    /// The usage beyond `quota`.
    pub borrowing: Figure,
    /// The moving average of borrowing.
    pub history: Figure,
}

/// How many workloads are in each phase.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WorkloadCounts {
    /// Those that wait, with a claim or without.
    pub pending: usize,
    /// Those that may run.
    pub admitted: usize,
    /// Those that were evicted and still hold quota.
    pub stopping: usize,
}

/// The usage by which a LocalQueue is ordered inside its ClusterQueue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueFigures {
    /// The LocalQueue with the lower figure goes first (rule A4). `null` is infinite.
    pub fair_sharing_usage: Figure,
    /// What is in use of each resource.
    pub usage: Figures,
    /// The moving average of usage.
    pub consumed: Figures,
}

/// A LocalQueue under Admission Fair Sharing.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueView {
    /// The LocalQueue, as `namespace/name`.
    pub local_queue: LocalQueueKey,
    /// The weight that its usage is divided by.
    pub weight: Figure,
    /// Its usage.
    #[serde(flatten)]
    pub figures: LocalQueueFigures,
}

/// Everything about one moment.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateView {
    /// The last event that the state takes into account.
    pub seq: Seq,
    /// The moment.
    pub time: Time,
    /// Every object, as a manifest that can be applied.
    pub objects: Vec<Manifest>,
    /// Every cohort and queue.
    pub usage: Vec<QuotaNodeView>,
    /// Every concurrency pool.
    pub pools: Vec<PoolView>,
    /// The workloads that have not finished.
    pub workloads: Vec<WorkloadView>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
}

/// The query of the calls that list shares, queues or cohorts.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct QuotaNodesQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
    /// Only these queues and cohorts, separated by commas.
    pub node: Option<String>,
    /// Works the history out again with this half-life.
    pub half_life: Option<Span>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}
