//! An audit: evidence that the guarantees held over a span, or findings where they did not.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::EventView;
use crate::{
    api::{
        explain::waiting::WaitExplanation,
        objects::ObjectChange,
        page::RecordGap,
        time::{LogPoint, Span, When},
    },
    model::{
        Admission, Amount, Figure, FlavorResource, Millis, QueueName, QuotaNodeKey, ResourceName, Seq, Time,
        WorkloadKey, keywords,
    },
};

/// The query of `GET /v1/audit`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// The start of the span. By default it is the start of the log.
    pub from: Option<When>,
    /// The end of the span. By default it is now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The shortest wait within quota or beside idle capacity, and the shortest usage above quota, that is a finding; 5m by default.
    pub min_wait: Option<Span>,
    /// The shortest wait that counts as starving; 6h by default.
    pub starving: Option<Span>,
    /// The fewest preemptions in 15 minutes that are a burst; 10 by default.
    pub burst: Option<usize>,
    /// The fewest preemptions of one workload that are a finding; 3 by default.
    pub repeated: Option<usize>,
    /// The most findings of each kind to list, the worst first; 10 by default. The checks count all.
    pub limit: Option<usize>,
    /// `markdown` is the same as accepting `text/markdown`.
    pub format: Option<AuditFormat>,
}

/// The form of an audit's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuditFormat {
    /// The audit as data.
    Json,
    /// A timeline to paste into a post-mortem.
    Markdown,
}

keywords!(
    /// A way in which scheduling can go wrong.
    FindingKind {
        /// An admission did not fit beside all that held quota.
        QuotaGrantedTwice,
        /// A queue had work waiting that its nominal quota covers.
        WaitedWithinQuota,
        /// A waiting workload would have fitted into free room.
        IdleCapacity,
        /// There were many preemptions in a short time.
        PreemptionBurst,
        /// One workload was preempted many times.
        RepeatedPreemption,
        /// The same workloads kept preempting each other.
        PreemptionLoop,
        /// A victim was many times the size of its preemptor.
        PreemptedForFarSmaller,
        /// A large workload waited long while smaller ones were admitted.
        Starvation,
        /// A workload would have had victims but for rule L1.
        HeldBackByTries,
        /// A workload waited while a flavor that it is not eligible for had room.
        IdleOnOtherFlavor,
        /// Usage stayed above a quota that had been lowered.
        UsageAboveQuota,
    }
);

/// What an audit found in a span of the log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Audit {
    /// The start of the span.
    pub from: LogPoint,
    /// The end of the span.
    pub to: LogPoint,
    /// How many admissions there were.
    pub admissions: usize,
    /// How many preemptions there were.
    pub preemptions: usize,
    /// How many of the admissions used room that was held for another workload.
    #[serde(default)]
    pub backfills: usize,
    /// The latest `WorkloadBoosted` events of the span, at most 1,000.
    #[serde(default)]
    pub boosts: Vec<EventView>,
    /// Each promise, and whether it held.
    pub checks: Vec<AuditCheck>,
    /// The worst findings of each kind, in order of time.
    pub findings: Vec<Finding>,
    /// The changes to objects in the span.
    pub changes: Vec<ObjectChange>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
    /// What the recorded cluster uses, and the checks do not know of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_modelled: Vec<String>,
    /// What counted as a finding.
    #[serde(skip)]
    pub thresholds: AuditThresholds,
}

/// What counts as a finding.
#[derive(Debug, Clone, Copy)]
pub struct AuditThresholds {
    /// The shortest needless wait, and the shortest usage above quota.
    pub min_wait: Millis,
    /// The shortest wait that counts as starving.
    pub starving: Millis,
    /// The fewest preemptions within [`Self::BURST_WINDOW`] that are a burst.
    pub burst: usize,
    /// The fewest preemptions of one workload.
    pub repeated: usize,
}

impl AuditThresholds {
    /// The time within which preemptions count as one burst.
    pub const BURST_WINDOW: Millis = Millis::MINUTE.times(15);
    /// How long before a burst a change is offered as its cause.
    pub const CAUSE_WINDOW: Millis = Millis::HOUR.times(2);
    /// How many times larger than its preemptor a victim must be.
    pub const FAR_SMALLER: u64 = 8;
    /// How many smaller workloads must pass a starving one.
    pub const MIN_PASSED: u64 = 10;
}

impl Default for AuditThresholds {
    fn default() -> Self {
        Self { min_wait: Millis::MINUTE.times(5), starving: Millis::HOUR.times(6), burst: 10, repeated: 3 }
    }
}

/// One promise that an audit checks.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditCheck {
    /// The kind of finding that breaks the promise.
    pub kind: FindingKind,
    /// The promise in a sentence.
    pub promise: String,
    /// Whether there was no finding.
    pub held: bool,
    /// How many findings there were, listed or not.
    pub findings: usize,
}

/// One case in which a promise did not hold.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// What went wrong.
    pub kind: FindingKind,
    /// When it began.
    pub from: Time,
    /// When it ended, or the end of the span.
    pub to: Time,
    /// The finding in a sentence.
    pub summary: String,
    /// The queue that was affected most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_queue: Option<QueueName>,
    /// The workload that the finding is about, or one example.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadKey>,
    /// An event at which to look closer, with `at`.
    pub seq: Seq,
    /// Preemptions in a burst or of one workload, turns of a loop, smaller workloads that passed, or how many times larger the victim was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Why the workload waited, as the scheduler saw it then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The change that came before a burst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<ObjectChange>,
    /// The further data that `summary` and `cause` are made from.
    #[serde(skip)]
    pub details: FindingDetails,
}

/// What is particular to a kind of finding.
#[derive(Debug, Clone, Default)]
pub enum FindingDetails {
    /// The finding's own fields say everything.
    #[default]
    None,
    /// Why the workload waited.
    Wait(Box<WaitExplanation>),
    /// The victims of a burst in each queue, the queue with the most first.
    Burst(Vec<(QueueName, usize)>),
    /// The workloads that preempted each other in a ring.
    Ring(Vec<WorkloadKey>),
    /// The workload that kept preempting the finding's workload without ever starting.
    PreemptsInVain(WorkloadKey),
    /// A victim beside its far smaller preemptor.
    FarSmaller {
        /// What the victim held.
        held: Arc<Admission>,
        /// The workload that preempted it.
        preemptor: WorkloadKey,
        /// What the preemptor got.
        got: Arc<Admission>,
    },
    /// What a starving workload needs.
    Starvation {
        /// The resource of which the workload needs the largest part.
        resource: ResourceName,
        /// How much of that resource it needs.
        size: Amount,
        /// How its wait ended.
        end: WaitEnd,
    },
    /// Usage above a quota, as it was when that began.
    AboveQuota {
        /// The queue or cohort that used too much.
        node: QuotaNodeKey,
        /// What it used too much of.
        flavor_resource: FlavorResource,
        /// How much it used.
        used: Figure,
        /// The most that it may use.
        limit: Figure,
    },
}

/// How a workload's wait ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitEnd {
    /// The workload was admitted.
    Admitted,
    /// The workload was finished or deactivated.
    Withdrawn,
    /// The workload still waited at the end of the span.
    StillWaiting,
}

impl Finding {
    /// Among findings of one kind, a higher count is worse, and then a longer time. For starvation only the time matters.
    pub fn severity(&self) -> (u64, Millis) {
        let count = if self.kind == FindingKind::Starvation { 0 } else { self.count.unwrap_or(0) };
        (count, self.to - self.from)
    }
}
