//! The bodies and the queries of the calls that change something.
//!
//! Clients serialise these, and the OpenAPI document describes them. The server reads a body field by field instead, so
//! that it can report every fault at once, each with its line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    objects::Manifest,
    time::{Span, When},
};
use crate::model::{
    CommandReport, LeaseExpiry, LevelDemand, Millis, Outcome, PodCounts, PodSet, Quantity, Role, WorkloadKey,
};

/// The body of `POST /v1/workloads`.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitRequest {
    /// The workload's name in its namespace.
    pub name: String,
    /// The namespace; `default` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A LocalQueue of the namespace.
    pub queue: String,
    /// With a uid, a retry is safe even after the workload has finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uuid>,
    /// A higher priority goes first. By default it is 0, or the value of the class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// A WorkloadPriorityClass, which must exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// A workload that is not active is never admitted; true by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    /// Labels, by which lists and usage reports can select and group.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub labels: BTreeMap<String, String>,
    /// Who or what the workload belongs to, in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// How long the workload keeps its quota once evicted; 30s by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<Millis>,
    /// With a lease, the workload must be renewed this often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Millis>,
    /// What becomes of the workload if it is not renewed in time; `Finish` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_lease_expiry: Option<LeaseExpiry>,
    /// A promise that the workload saves its work at least this often. By default, that of its ClusterQueue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Millis>,
    /// How long each run may last. Then the workload is stopped, and finishes as `TimedOut`. By default, the limit of
    /// its ClusterQueue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_run_time: Option<Millis>,
    /// What the workload asks for.
    #[schema(value_type = Vec<PodSet>, min_items = 1, max_items = 18)]
    pub pod_sets: Vec<PodSetRequest>,
}

/// A pod set as a client types it. The daemon checks its names and its quantities.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSetRequest {
    /// How many pods there are; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// The fewest pods that the workload can start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<u32>,
    /// The quantity of each resource that one pod needs.
    pub requests: BTreeMap<String, String>,
    /// The labels that a flavor's machines must have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
}

/// Names one run of a workload. If the uid or the attempt is not the present one, the call changes nothing.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Precondition {
    /// The workload must have this uid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uuid>,
    /// This must be the workload's latest attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
}

/// The body of a call that finishes a workload.
#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
pub struct FinishRequest {
    /// The run that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// How the workload ended; `Succeeded` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// The body of a call that changes a workload.
#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
pub struct PatchRequest {
    /// The run that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// The new priority.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// False evicts the workload, and keeps it from being admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
}

/// The body of a call that gives a workload's quota back, and has the workload wait again.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct RequeueRequest {
    /// The run that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// Why the workload is to stay out of its line until the next such call, in at most 1,000 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
}

/// The body of a call that says where a workload's command runs, or how it ended.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CommandRequest {
    /// The run that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// The report.
    #[serde(flatten)]
    pub command: CommandReport,
}

/// The body of `POST /v1/workloads/cancel`. It has either `workloads`, or `label`, or `all`.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct CancelRequest {
    /// Workloads by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false, max_items = 10_000)]
    pub workloads: Vec<WorkloadKey>,
    /// The workloads with these labels, written as for a list of workloads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Every workload that has not finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    /// The namespace in which `label` and `all` select. Without it, they select in all that the token may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The body of a call that shrinks a workload.
#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct ResizeRequest {
    /// The run that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// How many pods each pod set still needs. A count cannot rise, and a pod set that is left out stays as it is.
    #[schema(value_type = BTreeMap<String, u32>)]
    pub counts: PodCounts,
}

/// The body of a call that boosts a workload.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct BoostRequest {
    /// The workload that is meant.
    #[serde(flatten)]
    pub precondition: Precondition,
    /// How long the boost lasts, from now. It is at most 30 days, and `0s` ends a boost.
    pub duration: Millis,
    /// Why the workload is boosted, in at most 1,000 characters. The log keeps it.
    pub reason: String,
}

/// The query of the call that gives one workload.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WorkloadQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
    /// Sends the workload again whenever it changes. It is the same as accepting `text/event-stream`.
    pub watch: Option<bool>,
}

/// The query of the call that renews a lease.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RenewQuery {
    /// The workload must have this uid.
    pub uid: Option<Uuid>,
}

/// Several manifests as one Kubernetes `List`, which can be applied as it is.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ManifestList<T> {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<T>,
}

impl<T> ManifestList<T> {
    /// A list of these manifests.
    pub fn new(items: Vec<T>) -> Self {
        Self { api_version: "v1", kind: "List", items }
    }
}

/// The query of `POST /v1/apply`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ApplyQuery {
    /// A note for the log, such as a commit.
    pub message: Option<String>,
    /// Also deletes every object that the manifests do not name.
    pub prune: Option<bool>,
    /// Only shows what would happen now.
    pub dry_run: Option<bool>,
}

/// The query of the calls that delete objects.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct DeleteQuery {
    /// The namespace of a LocalQueue that the path names; `default` by default.
    pub namespace: Option<String>,
    /// A note for the log.
    pub message: Option<String>,
    /// Only shows what would happen now.
    pub dry_run: Option<bool>,
}

/// The query of the call that gives one object.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ObjectQuery {
    /// The namespace of a LocalQueue; `default` by default.
    pub namespace: Option<String>,
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
}

/// The body of `POST /v1/whatif`.
#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfBody {
    /// The start of the span. By default just before the first change that is left out, or else the start of the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<When>,
    /// The end of the span. By default it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<When>,
    /// The changes that hold for every policy.
    #[serde(flatten)]
    pub common: WhatIfChanges,
    /// Several alternatives, each on top of `changes` and `without`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false, max_items = 8)]
    pub policies: Vec<WhatIfPolicy>,
    /// A preempted job starts again from nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<bool>,
    /// A preempted job goes back to its last checkpoint, and has one at this interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Span>,
    /// Each preemption adds this much running time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_cost: Option<Span>,
}

/// What a what-if does otherwise than the log.
#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfChanges {
    /// A built-in policy to put in force at the start of the span: `slurm`, `fifo`, `borrowing` or `historical`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub built_in: Option<String>,
    /// The weights that ClusterQueues or Cohorts have from the start of the span, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub weights: BTreeMap<String, Quantity>,
    /// Manifests to apply at the start of the span. A Configuration changes only the fields that it has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false, value_type = Vec<Manifest>)]
    pub changes: Vec<serde_json::Value>,
    /// The events of recorded changes to leave out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub without: Vec<u64>,
}

/// One alternative of a what-if.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct WhatIfPolicy {
    /// What the answer calls the alternative.
    pub name: String,
    /// The alternative's own changes.
    #[serde(flatten)]
    pub changes: WhatIfChanges,
}

/// The body of `POST /v1/tokens`.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenRequest {
    /// The name under which the token's writes are logged.
    pub name: String,
    /// What the token may do.
    pub role: Role,
    /// The namespaces whose workloads the token may see, and as a submitter change. A submitter needs at least one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub namespaces: Vec<String>,
    /// The highest priority that a submitter may give; 0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,
    /// The longest grace period that a submitter may ask for; 5m by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_grace_period: Option<Millis>,
}

/// One period's demand, as a server reports it to its concurrency pool.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct DemandSample {
    /// The demand of each level. A level that is left out had none.
    pub levels: BTreeMap<String, LevelDemand>,
}
