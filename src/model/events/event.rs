//! The events that the log records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sample::SampleMeans;
use crate::model::{
    Admission, AdmissionEvidence, CommandReport, EventType, EvictionReason, GapCause, LapseReason, LevelDemand,
    LevelDemands, LevelLimits, LogMode, Object, ObjectKey, Outcome, PodCounts, PodSet, PoolName, PoolRule, Preempted,
    QueueName, QuotaNodeKey, ReleaseCause, Role, RulesVersion, Submission, Time, TokenName, UpdateCause, UsageSample,
    WorkloadKey, is_default,
};

/// One fact in the log. The state at any moment is the result of the events up to that moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum Event {
    /// The log was created. This is always its first event.
    LogStarted {
        /// Whether fairlog takes the decisions in this log, or records those of another scheduler.
        mode: LogMode,
    },
    /// A daemon began to write to the log.
    DaemonStarted {
        /// The version of fairlog that the daemon runs.
        version: String,
    },
    /// From this event on, the log follows a newer version of the scheduling rules, with that version's defaults.
    RulesUpgraded {
        /// The new version of the rules.
        rules: RulesVersion,
    },
    /// An object, such as a ClusterQueue, was created or changed.
    ObjectApplied {
        /// The kind and the name of the object.
        object: ObjectKey,
        /// The object's whole manifest, with its defaults filled in.
        #[schema(value_type = Object)]
        manifest: Object,
    },
    /// An object was deleted.
    ObjectDeleted {
        /// The kind and the name of the object.
        object: ObjectKey,
    },
    /// A workload was submitted, and waits for quota.
    WorkloadSubmitted {
        /// The workload as it was submitted.
        #[serde(flatten)]
        submission: Arc<Submission>,
        /// The priority that the workload starts with, whether its own or that of its priority class. A higher one goes
        /// first.
        priority: i32,
    },
    /// A workload's priority, or whether it is active, changed.
    WorkloadUpdated {
        /// The workload that changed.
        workload: WorkloadKey,
        /// The workload's priority from now on.
        priority: i32,
        /// Whether the workload may be admitted from now on.
        active: bool,
        /// What changed the workload.
        cause: UpdateCause,
    },
    /// A workload was given quota, and may run. The event's `seq` identifies the decision.
    WorkloadAdmitted {
        /// The workload that was admitted.
        workload: WorkloadKey,
        /// How many times the workload has been admitted, including this time.
        attempt: u32,
        /// The quota that the workload was given.
        #[serde(flatten)]
        admission: Arc<Admission>,
        /// Why the workload was admitted, or `null` if another scheduler decided.
        evidence: Option<Box<AdmissionEvidence>>,
    },
    /// Quota was set aside for a workload, which is admitted once the present holders have stopped. The event's `seq`
    /// identifies the decision, and the preemptions that make the room follow it.
    QuotaClaimed {
        /// The workload for which the quota is set aside.
        workload: WorkloadKey,
        /// The quota that is set aside.
        #[serde(flatten)]
        admission: Arc<Admission>,
        /// Why the workload was chosen.
        evidence: Box<AdmissionEvidence>,
    },
    /// The quota that was set aside for a workload was given up.
    ClaimLapsed {
        /// The workload for which the quota was set aside.
        workload: WorkloadKey,
        /// Why the quota was given up.
        reason: LapseReason,
    },
    /// A workload's owner reported that the workload has just saved its work.
    WorkloadCheckpointed {
        /// The workload that saved its work.
        workload: WorkloadKey,
        /// Which of the workload's admissions this is about, counting from 1.
        attempt: u32,
    },
    /// The number of a workload's pods changed, as when some of them have finished. A run that is under way goes on.
    WorkloadResized {
        /// The workload that changed.
        workload: WorkloadKey,
        /// How many pods each pod set asks for from now on.
        #[schema(value_type = BTreeMap<String, u32>)]
        counts: PodCounts,
        /// The quota that the workload holds or claims from now on, or `null` if it has none.
        admission: Option<Arc<Admission>>,
    },
    /// A workload was taken out of its queue's line, or put back. This evicts nothing, and an admission ends it.
    WorkloadWithheld {
        /// The workload that is withheld.
        workload: WorkloadKey,
        /// Why the workload may not be admitted, or `null` if it may be again.
        #[schema(value_type = Option<String>)]
        reason: Option<Arc<str>>,
    },
    /// An admin let a workload go first and preempt borrowers, whatever the shares (rule T9).
    WorkloadBoosted {
        /// The workload that is boosted.
        workload: WorkloadKey,
        /// When the boost ends. It replaces that of any earlier boost.
        until: Time,
        /// Why the admin did it.
        #[schema(value_type = String)]
        reason: Arc<str>,
    },
    /// Somebody cancelled a workload. It finishes as soon as it holds no quota.
    WorkloadCancelled {
        /// The workload that is cancelled.
        workload: WorkloadKey,
    },
    /// A workload's owner said where the workload's command runs, or how that ended.
    CommandReported {
        /// The workload whose command it is.
        workload: WorkloadKey,
        /// Which of the workload's admissions this is about, counting from 1.
        attempt: u32,
        /// The host, the devices, the program and the exit status.
        command: Arc<CommandReport>,
    },
    /// Kueue said why a workload does not run yet.
    WaitReported {
        /// The workload that waits, for quota or else for its admission checks.
        workload: WorkloadKey,
        /// What Kueue said, or `null` if the wait for admission checks is over.
        #[schema(value_type = Option<String>)]
        reason: Option<Arc<str>>,
    },
    /// Kueue counts other requests for a workload than its pod templates show, as when a LimitRange adds defaults.
    #[serde(rename_all = "camelCase")]
    RequestsReported {
        /// The workload whose requests were not known in full when it was submitted.
        workload: WorkloadKey,
        /// The pod sets as they were submitted, but with Kueue's requests.
        #[schema(value_type = Vec<PodSet>)]
        pod_sets: Arc<[PodSet]>,
    },
    /// A workload was told to stop, to make room for another.
    WorkloadPreempted(Box<Preempted>),
    /// A workload was told to stop, for a reason other than making room for another.
    #[serde(rename_all = "camelCase")]
    WorkloadEvicted {
        /// The workload that must stop.
        workload: WorkloadKey,
        /// Which of the workload's admissions this is about, counting from 1.
        attempt: u32,
        /// The ClusterQueue whose quota the workload holds.
        cluster_queue: QueueName,
        /// Why the workload must stop.
        reason: EvictionReason,
        /// When the workload's quota is taken back, unless the workload releases it sooner. With `null`, it waits for
        /// the release.
        stop_by: Option<Time>,
    },
    /// A workload that was told to stop gave its quota back, and is pending again.
    #[serde(rename_all = "camelCase")]
    WorkloadReleased {
        /// The workload that gave its quota back.
        workload: WorkloadKey,
        /// Which of the workload's admissions this is about, counting from 1.
        attempt: u32,
        /// The ClusterQueue whose quota the workload held.
        cluster_queue: QueueName,
        /// Whether the owner released the quota, or the grace period ended.
        cause: ReleaseCause,
    },
    /// A workload ended for good.
    #[serde(rename_all = "camelCase")]
    WorkloadFinished {
        /// The workload that ended.
        workload: WorkloadKey,
        /// How the workload ended.
        outcome: Outcome,
        /// The ClusterQueue whose quota the workload held when it ended, if it held any.
        #[serde(skip_serializing_if = "is_default")]
        cluster_queue: Option<QueueName>,
    },
    /// Scheduling was left unfinished in some quota trees, so that other writes need not wait. It goes on in a later
    /// entry. This is always the last event of its entry.
    SchedulingPaused {
        /// The roots of the trees in which this entry's last cycle still decided something.
        interrupted: Vec<QuotaNodeKey>,
        /// The roots of the trees that an earlier entry left unfinished, and in which this entry ran no cycle.
        skipped: Vec<QuotaNodeKey>,
    },
    /// The mean usage and borrowing since the previous sample were measured.
    #[schema(value_type = SampleMeans)]
    UsageSampled(UsageSample),
    /// A server reported how many seats each priority level of its concurrency pool wanted.
    DemandSampled {
        /// The concurrency pool.
        pool: PoolName,
        /// The demand of each priority level. A level that is left out had none.
        #[schema(value_type = BTreeMap<String, LevelDemand>)]
        levels: LevelDemands,
    },
    /// The priority levels of a concurrency pool were given their limits.
    LimitsSet {
        /// The concurrency pool.
        pool: PoolName,
        /// The rule by which the seats were shared.
        rule: PoolRule,
        /// How many requests each priority level may have in flight.
        #[schema(value_type = BTreeMap<String, u64>)]
        limits: LevelLimits,
    },
    /// The record of a live cluster may be incomplete for a period that ends at this event.
    GapRecorded {
        /// When the period began.
        since: Time,
        /// Why events may have been missed.
        cause: GapCause,
    },
    /// The recorded cluster uses a feature that fairlog's rules do not cover.
    FeatureNotModelled {
        /// The kind or the field that is not covered.
        feature: String,
    },
    /// An access token was created.
    TokenCreated {
        /// The name of the token. Its secret is never logged.
        name: TokenName,
        /// What the token may do.
        role: Role,
    },
    /// An access token was revoked.
    TokenRevoked {
        /// The name of the token.
        name: TokenName,
    },
}

impl Event {
    /// The event that creates or changes an object.
    pub fn applied(object: Object) -> Self {
        Self::ObjectApplied { object: object.key.clone(), manifest: object }
    }

    /// The type of the event, without its data.
    pub fn event_type(&self) -> EventType {
        match self {
            Self::LogStarted { .. } => EventType::LogStarted,
            Self::DaemonStarted { .. } => EventType::DaemonStarted,
            Self::RulesUpgraded { .. } => EventType::RulesUpgraded,
            Self::WorkloadCheckpointed { .. } => EventType::WorkloadCheckpointed,
            Self::WorkloadResized { .. } => EventType::WorkloadResized,
            Self::WorkloadWithheld { .. } => EventType::WorkloadWithheld,
            Self::WorkloadBoosted { .. } => EventType::WorkloadBoosted,
            Self::WorkloadCancelled { .. } => EventType::WorkloadCancelled,
            Self::CommandReported { .. } => EventType::CommandReported,
            Self::WaitReported { .. } => EventType::WaitReported,
            Self::RequestsReported { .. } => EventType::RequestsReported,
            Self::ObjectApplied { .. } => EventType::ObjectApplied,
            Self::ObjectDeleted { .. } => EventType::ObjectDeleted,
            Self::WorkloadSubmitted { .. } => EventType::WorkloadSubmitted,
            Self::WorkloadUpdated { .. } => EventType::WorkloadUpdated,
            Self::WorkloadAdmitted { .. } => EventType::WorkloadAdmitted,
            Self::QuotaClaimed { .. } => EventType::QuotaClaimed,
            Self::ClaimLapsed { .. } => EventType::ClaimLapsed,
            Self::WorkloadPreempted(_) => EventType::WorkloadPreempted,
            Self::WorkloadEvicted { .. } => EventType::WorkloadEvicted,
            Self::WorkloadReleased { .. } => EventType::WorkloadReleased,
            Self::WorkloadFinished { .. } => EventType::WorkloadFinished,
            Self::SchedulingPaused { .. } => EventType::SchedulingPaused,
            Self::UsageSampled(_) => EventType::UsageSampled,
            Self::DemandSampled { .. } => EventType::DemandSampled,
            Self::LimitsSet { .. } => EventType::LimitsSet,
            Self::GapRecorded { .. } => EventType::GapRecorded,
            Self::FeatureNotModelled { .. } => EventType::FeatureNotModelled,
            Self::TokenCreated { .. } => EventType::TokenCreated,
            Self::TokenRevoked { .. } => EventType::TokenRevoked,
        }
    }

    /// The workload that the event is about, if any.
    pub fn workload(&self) -> Option<&WorkloadKey> {
        match self {
            Self::WorkloadSubmitted { submission, .. } => Some(&submission.key),
            Self::WorkloadPreempted(preempted) => Some(&preempted.workload),
            Self::WorkloadUpdated { workload, .. }
            | Self::WorkloadAdmitted { workload, .. }
            | Self::QuotaClaimed { workload, .. }
            | Self::ClaimLapsed { workload, .. }
            | Self::WorkloadCheckpointed { workload, .. }
            | Self::WorkloadResized { workload, .. }
            | Self::WorkloadWithheld { workload, .. }
            | Self::WorkloadBoosted { workload, .. }
            | Self::WorkloadCancelled { workload }
            | Self::CommandReported { workload, .. }
            | Self::WaitReported { workload, .. }
            | Self::RequestsReported { workload, .. }
            | Self::WorkloadEvicted { workload, .. }
            | Self::WorkloadReleased { workload, .. }
            | Self::WorkloadFinished { workload, .. } => Some(workload),
            Self::LogStarted { .. }
            | Self::DaemonStarted { .. }
            | Self::RulesUpgraded { .. }
            | Self::ObjectApplied { .. }
            | Self::ObjectDeleted { .. }
            | Self::UsageSampled(_)
            | Self::DemandSampled { .. }
            | Self::LimitsSet { .. }
            | Self::SchedulingPaused { .. }
            | Self::GapRecorded { .. }
            | Self::FeatureNotModelled { .. }
            | Self::TokenCreated { .. }
            | Self::TokenRevoked { .. } => None,
        }
    }

    /// The object that the event creates, changes or deletes, if any.
    pub fn object(&self) -> Option<&ObjectKey> {
        match self {
            Self::ObjectApplied { object, .. } | Self::ObjectDeleted { object } => Some(object),
            Self::LogStarted { .. }
            | Self::DaemonStarted { .. }
            | Self::RulesUpgraded { .. }
            | Self::WorkloadSubmitted { .. }
            | Self::WorkloadUpdated { .. }
            | Self::WorkloadAdmitted { .. }
            | Self::QuotaClaimed { .. }
            | Self::ClaimLapsed { .. }
            | Self::WorkloadCheckpointed { .. }
            | Self::WorkloadWithheld { .. }
            | Self::WorkloadBoosted { .. }
            | Self::WorkloadCancelled { .. }
            | Self::CommandReported { .. }
            | Self::WaitReported { .. }
            | Self::RequestsReported { .. }
            | Self::WorkloadPreempted(_)
            | Self::WorkloadEvicted { .. }
            | Self::WorkloadReleased { .. }
            | Self::WorkloadResized { .. }
            | Self::WorkloadFinished { .. }
            | Self::UsageSampled(_)
            | Self::DemandSampled { .. }
            | Self::LimitsSet { .. }
            | Self::SchedulingPaused { .. }
            | Self::GapRecorded { .. }
            | Self::FeatureNotModelled { .. }
            | Self::TokenCreated { .. }
            | Self::TokenRevoked { .. } => None,
        }
    }

    /// The ClusterQueue whose present usage the event changes, if any (rule K1).
    pub fn charged_queue(&self) -> Option<&QueueName> {
        match self {
            Self::WorkloadAdmitted { admission, .. } => Some(&admission.cluster_queue),
            Self::WorkloadResized { admission, .. } => admission.as_ref().map(|admission| &admission.cluster_queue),
            Self::WorkloadReleased { cluster_queue, .. } => Some(cluster_queue),
            Self::WorkloadFinished { cluster_queue, .. } => cluster_queue.as_ref(),
            Self::LogStarted { .. }
            | Self::DaemonStarted { .. }
            | Self::RulesUpgraded { .. }
            | Self::ObjectApplied { .. }
            | Self::ObjectDeleted { .. }
            | Self::WorkloadSubmitted { .. }
            | Self::WorkloadUpdated { .. }
            | Self::QuotaClaimed { .. }
            | Self::ClaimLapsed { .. }
            | Self::WorkloadCheckpointed { .. }
            | Self::WorkloadWithheld { .. }
            | Self::WorkloadBoosted { .. }
            | Self::WorkloadCancelled { .. }
            | Self::CommandReported { .. }
            | Self::WaitReported { .. }
            | Self::RequestsReported { .. }
            | Self::WorkloadPreempted(_)
            | Self::WorkloadEvicted { .. }
            | Self::UsageSampled(_)
            | Self::DemandSampled { .. }
            | Self::LimitsSet { .. }
            | Self::SchedulingPaused { .. }
            | Self::GapRecorded { .. }
            | Self::FeatureNotModelled { .. }
            | Self::TokenCreated { .. }
            | Self::TokenRevoked { .. } => None,
        }
    }
}
