//! The specs of ClusterQueues, LocalQueues and priority classes (rules M5 and M6).

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{
    CohortName, FlavorFungibility, LabelSelector, Millis, PreemptionSettings, Quantity, QueueName, ResourceGroup,
    ResourceName, Submission, Weighting, is_default, keywords,
};

/// A ClusterQueue: a team's quota, and the policies by which workloads are admitted to it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The Cohort in which the queue lends and borrows, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub cohort_name: Option<CohortName>,
    /// The namespaces whose workloads the queue admits. Without a selector, it admits none.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_selector: Option<LabelSelector>,
    /// The queue's quota.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_groups: Vec<ResourceGroup>,
    /// The queue's weight beside its siblings.
    pub fair_sharing: Weighting,
    /// Whether a workload that cannot be admitted blocks those behind it.
    pub queueing_strategy: QueueingStrategy,
    /// Whom the queue's workloads may preempt.
    pub preemption: PreemptionSettings,
    /// How the queue chooses among its flavors.
    pub flavor_fungibility: FlavorFungibility,
    /// Whether the queue is stopped.
    pub stop_policy: StopPolicy,
    /// Whether pending workloads are ordered by the past usage of their LocalQueues.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_scope: Option<AdmissionScope>,
    /// The settings for workloads whose submissions leave them out.
    #[serde(skip_serializing_if = "is_default")]
    pub workload_defaults: WorkloadDefaults,
    /// The most that the queue's workloads may ask for.
    #[serde(skip_serializing_if = "is_default")]
    pub workload_limits: WorkloadLimits,
    /// How long the first workload in line waits before room is held for it, in place of the Configuration's (rule T3).
    #[serde(skip_serializing_if = "is_default")]
    pub overtaking_limit: Option<Millis>,
    /// In the log of a cluster that runs Kueue: whether fairlog takes this queue's decisions in Kueue's place.
    #[serde(skip_serializing_if = "is_default")]
    pub handed_over: bool,
}

impl QueueSpec {
    /// How long a run of a workload may last in this queue (rule T1).
    pub fn run_time_limit(&self, submission: &Submission) -> Option<Millis> {
        let asked = submission.max_run_time.or(self.workload_defaults.max_run_time);
        asked.into_iter().chain(self.workload_limits.max_run_time).min()
    }

    /// The longest that a run of a workload can hold quota in this queue: its limit, and then its grace period.
    pub fn longest_stay(&self, submission: &Submission) -> Option<Millis> {
        Some(self.run_time_limit(submission)? + submission.grace_period.unwrap_or_default())
    }
}

keywords! {
    /// Whether a workload that cannot be admitted blocks those behind it (rule P2).
    #[derive(Default)]
    QueueingStrategy {
        /// Later workloads may pass it.
        #[default]
        BestEffortFIFO,
        /// Later workloads wait for it.
        StrictFIFO,
    }
}

keywords! {
    /// Whether a queue is stopped, and what becomes of its admitted workloads (rules I3 and I4).
    #[derive(Default)]
    StopPolicy {
        /// The queue is not stopped.
        #[default]
        None,
        /// The queue admits nothing, and its admitted workloads run on.
        Hold,
        /// The queue admits nothing, and its admitted workloads are evicted.
        HoldAndDrain,
    }
}

/// The `admissionScope` block of a ClusterQueue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionScope {
    /// Whether pending workloads are ordered by the past usage of their LocalQueues.
    pub admission_mode: AdmissionMode,
}

keywords! {
    /// Whether a ClusterQueue orders its pending workloads by the past usage of their LocalQueues.
    AdmissionMode {
        /// The LocalQueue that has used least goes first, whatever the priorities (rule A5).
        UsageBasedAdmissionFairSharing,
        /// Past usage does not affect the order.
        NoAdmissionFairSharing,
    }
}

/// The settings for a ClusterQueue's workloads whose submissions leave them out. Kueue has no such field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDefaults {
    /// The longest time for which a workload runs without saving its work (rule W1).
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_interval: Option<Millis>,
    /// How long each run of a workload may last (rule T1).
    #[serde(skip_serializing_if = "is_default")]
    pub max_run_time: Option<Millis>,
}

/// The most that a ClusterQueue's workloads may ask for. Kueue has no such field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadLimits {
    /// The longest run-time limit (rule T1).
    #[serde(skip_serializing_if = "is_default")]
    pub max_run_time: Option<Millis>,
}

/// A LocalQueue, through which the workloads of one namespace reach a ClusterQueue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueSpec {
    /// The ClusterQueue whose quota the workloads use.
    pub cluster_queue: QueueName,
    /// Whether the LocalQueue is stopped.
    pub stop_policy: StopPolicy,
    /// The LocalQueue's weight beside the others of its ClusterQueue (rule A4).
    pub fair_sharing: Weighting,
    /// The most of each resource that the LocalQueue's workloads may have at one time. Kueue has no such field.
    #[serde(skip_serializing_if = "is_default")]
    pub usage_limit: BTreeMap<ResourceName, Quantity>,
}

/// A WorkloadPriorityClass, which gives a priority a name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PriorityClassSpec {
    /// The priority of the workloads that name the class. A higher one goes first.
    pub value: i32,
    /// A note for people.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
}
