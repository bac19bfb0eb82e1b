//! All that there is to say about one workload.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    opinion::Opinion,
    preemption::PreemptionExplanation,
    remedy::Remedy,
    waiting::{Precedence, WaitExplanation},
};
use crate::{
    api::{events::EventView, page::RecordGap, workloads::WorkloadView},
    model::{Phase, PodSet, Seq, Time},
    scheduler::Exposure,
    state::ProtectionPolicy,
};

/// A workload's history and its present state, with the reasons.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// The last event that the explanation takes into account.
    pub seq: Seq,
    /// The moment that is explained.
    pub time: Time,
    /// The workload's phase at that moment.
    pub phase: Phase,
    /// The whole explanation, as paragraphs of sentences.
    pub paragraphs: Vec<Vec<String>>,
    /// The workload at that moment.
    pub workload: WorkloadView,
    /// While the workload is Pending: why it waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<WaitExplanation>,
    /// While the workload is Admitted: what could preempt it, and what protects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// How often younger workloads were admitted while this one waited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overtaken: Option<Overtaken>,
    /// Single changes, each of which admitted the workload when it was tried on a copy of the state.
    pub remedies: Vec<Remedy>,
    /// The workloads that this one passed when it was last chosen, because its LocalQueue had used less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub went_before: Option<Precedence>,
    /// If Kueue last admitted the workload: what fairlog's rules make of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// How often the workload has been preempted.
    pub times_preempted: usize,
    /// The last three preemptions, the latest first. Ask at an earlier time for earlier ones.
    pub preemptions: Vec<PreemptionExplanation>,
    /// The workload's last 1,000 events.
    pub events: Vec<EventView>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
    /// The events that the paragraphs mention, which need not be among `events`.
    #[serde(skip)]
    pub milestones: Milestones,
    /// Whether Kueue decides, and fairlog only records.
    #[serde(skip)]
    pub kueue_decides: bool,
    /// The settings of work protection at that moment, if it is on.
    #[serde(skip)]
    pub protection: Option<ProtectionPolicy>,
}

/// The events of a workload that its explanation mentions.
#[derive(Debug, Default)]
pub struct Milestones {
    /// The submission.
    pub submitted: Option<EventView>,
    /// The pod sets that it was submitted with, but with Kueue's requests if Kueue counts others.
    pub submitted_pod_sets: Option<Arc<[PodSet]>>,
    /// When the workload first began to run, which under Kueue is once its admission checks have passed.
    pub first_started_at: Option<Time>,
    /// When the workload last began to run.
    pub last_started_at: Option<Time>,
    /// When Kueue last said why the workload waits.
    pub wait_reported_at: Option<Time>,
    /// The last admission.
    pub last_admitted: Option<EventView>,
    /// The last eviction that was no preemption.
    pub last_evicted: Option<EventView>,
    /// The latest of the preemptions that are not explained.
    pub earlier_preemption: Option<Seq>,
}

/// How often younger workloads were admitted while a workload waited.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overtaken {
    /// Admissions in the workload's own ClusterQueue.
    pub in_its_queue: usize,
    /// Admissions in the other queues of the same tree.
    pub in_other_queues: usize,
}
