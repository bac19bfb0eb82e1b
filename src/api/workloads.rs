//! Workloads at one moment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{estimates::StartEstimate, page::ContinueToken, time::When};
use crate::{
    model::{
        Admission, CommandReport, Labels, LeaseExpiry, LocalName, Millis, Outcome, Owner, Phase, PodSet,
        PriorityClassName, QueueName, Seq, Submission, Time, WorkloadKey, is_default,
    },
    scheduler::TraceStep,
    state::Withheld,
};

/// A workload: a job that asks for quota.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadView {
    /// The workload, as `namespace/name`.
    pub workload: WorkloadKey,
    /// The first part of `workload`.
    pub namespace: String,
    /// The second part of `workload`.
    pub name: String,
    /// Tells the workload from others that have had its name.
    pub uid: Uuid,
    /// Where the workload is in its life cycle.
    pub phase: Phase,
    /// When the workload entered its phase, or while Pending was last put back in its queue's line.
    pub since: Time,
    /// How often the workload has been admitted.
    pub attempt: u32,
    /// The LocalQueue that the workload was submitted to.
    pub queue: LocalName,
    /// The ClusterQueue whose quota the workload holds or waits for.
    pub cluster_queue: Option<QueueName>,
    /// A higher priority goes first.
    pub priority: i32,
    /// The WorkloadPriorityClass that the priority comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<PriorityClassName>,
    /// A workload that is not active is never admitted.
    pub active: bool,
    /// The submitter's labels.
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// Who or what the workload belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// How long the workload keeps its quota once evicted. `null` means until its pods are seen to be gone.
    pub grace_period: Option<Millis>,
    /// How often the workload must be renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Millis>,
    /// What becomes of the workload if it is not renewed in time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(required = false)]
    pub on_lease_expiry: LeaseExpiry,
    /// The owner's promise that the workload saves its work at least this often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Millis>,
    /// How long each run may last, if the submission says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_run_time: Option<Millis>,
    /// When the present run reaches its own limit or its queue's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_until: Option<Time>,
    /// Whether the workload is Stopping because it has reached its limit. It will not run again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    /// Whether the workload is Stopping because it was cancelled. It will not run again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
    /// What the owner has reported of the command of the last admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Arc<CommandReport>>,
    /// In a list with `estimate`: the workload's place in its ClusterQueue's line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<usize>,
    /// When the workload's last boost ends, or has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boosted_until: Option<Time>,
    /// When the workload last reported a checkpoint, if it has done so since its last admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpointed_at: Option<Time>,
    /// When the workload was submitted.
    pub submitted_at: Time,
    /// What the workload asks for.
    #[schema(value_type = Vec<PodSet>)]
    pub pod_sets: Arc<[PodSet]>,
    /// The flavors and counts that the workload holds. For a finished workload, those that it last held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Arc<Admission>>,
    /// The room that is set aside for the workload while its victims stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Arc<Admission>>,
    /// The decision that gave the workload its admission or its claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Seq>,
    /// While Stopping: when the quota is taken back, unless the workload releases it sooner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_by: Option<Time>,
    /// While Pending: why the workload is not even in its queue's line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// The data that `withheld` is made from.
    #[serde(skip)]
    pub withheld_because: Option<Withheld>,
    /// In a record of Kueue: why the workload does not run yet, in Kueue's words. An Admitted workload that has this
    /// has only reserved its quota, and waits for admission checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_wait: Option<String>,
    /// In the reply to a submission: why the workload would not be admitted even if nothing else ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_fits: Option<String>,
    /// The data that `never_fits` is made from.
    #[serde(skip)]
    pub never_fits_because: Option<NeverFits>,
    /// While Pending: when the workload is expected to start. It is in an explanation, a dry run, and a list with `estimate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_start: Option<Box<StartEstimate>>,
    /// How a Finished workload ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl WorkloadView {
    /// A workload that has just been submitted.
    pub fn submitted(submission: &Submission, priority: i32, time: Time) -> Self {
        Self {
            workload: submission.key.clone(),
            namespace: submission.key.namespace().into(),
            name: submission.key.name().into(),
            uid: submission.uid,
            phase: Phase::Pending,
            since: time,
            attempt: 0,
            queue: submission.queue.clone(),
            cluster_queue: None,
            priority,
            priority_class_name: submission.priority_class_name.clone(),
            active: submission.active,
            labels: submission.labels.clone(),
            owner: submission.owner.clone(),
            grace_period: submission.grace_period,
            lease: submission.lease,
            on_lease_expiry: submission.on_lease_expiry,
            cancelled: false,
            command: None,
            place: None,
            checkpoint_interval: submission.checkpoint_interval,
            max_run_time: submission.max_run_time,
            runs_until: None,
            timed_out: false,
            boosted_until: None,
            checkpointed_at: None,
            submitted_at: time,
            pod_sets: submission.pod_sets.clone(),
            admission: None,
            claim: None,
            decision: None,
            stop_by: None,
            withheld: None,
            withheld_because: None,
            reported_wait: None,
            never_fits: None,
            never_fits_because: None,
            estimated_start: None,
            outcome: None,
        }
    }

    /// Whether the workload holds quota, but does not run because Kueue's admission checks are still to pass.
    pub fn is_only_reserved(&self) -> bool {
        self.phase == Phase::Admitted && self.reported_wait.is_some()
    }

    /// The same workload once it has finished.
    pub fn ended(self, outcome: Outcome, time: Time) -> Self {
        Self {
            phase: Phase::Finished,
            since: time,
            outcome: Some(outcome),
            claim: None,
            stop_by: None,
            withheld: None,
            withheld_because: None,
            reported_wait: None,
            checkpointed_at: None,
            runs_until: None,
            timed_out: false,
            cancelled: false,
            boosted_until: None,
            ..self
        }
    }
}

/// The workloads that a cancellation named, as they are afterwards.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CancelledWorkloads {
    /// Each is Stopping if it was running, and otherwise Finished. One that had ended before keeps its outcome.
    pub items: Vec<WorkloadView>,
}

/// Why a pending workload would not be admitted even if nothing else ran.
#[derive(Debug, Clone, PartialEq)]
pub enum NeverFits {
    /// The workload is in no queue's line.
    Withheld(Withheld),
    /// The scheduler's steps for the workload in an idle cluster, in which every flavor was ruled out.
    NoFlavor(Vec<TraceStep>),
}

/// The query of `GET /v1/workloads`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct WorkloadsQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
    /// Only the workloads of this namespace.
    pub namespace: Option<String>,
    /// The name of a ClusterQueue or of a LocalQueue.
    pub queue: Option<String>,
    /// By default every phase but `Finished`. Finished workloads come newest first, and the others by name.
    pub phase: Option<Phase>,
    /// Only the workloads of this owner, such as `Job/train`, or just `train`.
    pub owner: Option<String>,
    /// `key=value`, `key!=value`, `key` or `!key`, separated by commas. All must hold.
    #[serde(alias = "labelSelector")]
    pub label: Option<String>,
    /// Gives each pending workload its place in line and its estimated start, which takes a forecast for each quota tree.
    pub estimate: Option<bool>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}
