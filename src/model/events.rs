//! The facts that the log records.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Actor, Admission, AdmissionEvidence, Demands, Figure, FlavorResource, LevelDemand, Limits, LocalQueueKey, Millis,
    Object, ObjectKey, Outcome, PoolName, PoolRule, PreemptionReason, QueueName, QuotaNodeKey, ResourceName, Role,
    RulesVersion, Seq, Submission, Time, TokenName, VictimEvidence, WorkloadKey, is_default, keywords,
};

/// One batch of commands or timers, with all that the scheduler then did. It is never empty.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub first: Seq,
    pub time: Time,
    /// In an observed log: when the other scheduler says that it happened.
    pub source_time: Option<Time>,
    pub actor: Actor,
    pub message: Option<Arc<str>>,
    /// The version of the scheduling rules that took its decisions.
    pub rules: RulesVersion,
    pub events: Vec<(Cycle, Event)>,
}

impl Entry {
    pub fn last(&self) -> Seq {
        Seq(self.first.0 + self.events.len() as u64).previous()
    }

    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (Seq, &Event)> {
        self.events.iter().enumerate().map(|(index, (_, event))| (Seq(self.first.0 + index as u64), event))
    }

    pub fn get(&self, seq: Seq) -> Option<&(Cycle, Event)> {
        self.events.get(usize::try_from(seq.0.checked_sub(self.first.0)?).ok()?)
    }
}

/// A scheduling cycle of an entry, from 1. Commands and timers are cycle 0.
pub type Cycle = u32;

keywords!(
    /// Whether fairlog takes the decisions, or records those of another scheduler.
    #[derive(Default)]
    LogMode { #[default] Scheduling, Observing }
);
keywords!(EvictionReason {
    ClusterQueueStopped,
    LocalQueueStopped,
    Deactivated,
    /// One that only Kueue has. The entry's message gives it.
    Other,
});
keywords!(
    /// Why a recorder may have missed events.
    GapCause { FilledIn, Downtime, Disconnected }
);
keywords!(ReleaseCause { Owner, GracePeriodEnded });
keywords!(UpdateCause { Owner, PriorityClassChanged });
keywords!(
    /// Why a claim was given up (rules K4 and K6).
    LapseReason { NotQueued, FlavorRemoved, QuotaGone, Outranked }
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type")]
pub enum Event {
    LogStarted {
        mode: LogMode,
    },
    DaemonStarted {
        version: String,
    },
    /// From this event on, the log follows a newer version of the rules, with that version's defaults.
    RulesUpgraded {
        rules: RulesVersion,
    },
    ObjectApplied {
        object: ObjectKey,
        #[schema(value_type = Object)]
        manifest: Object,
    },
    ObjectDeleted {
        object: ObjectKey,
    },
    WorkloadSubmitted {
        #[serde(flatten)]
        submission: Arc<Submission>,
        priority: i32,
    },
    WorkloadUpdated {
        workload: WorkloadKey,
        priority: i32,
        active: bool,
        cause: UpdateCause,
    },
    /// Its `seq` is the id of the decision.
    WorkloadAdmitted {
        workload: WorkloadKey,
        attempt: u32,
        #[serde(flatten)]
        admission: Arc<Admission>,
        /// `null` if another scheduler decided.
        evidence: Option<Box<AdmissionEvidence>>,
    },
    /// Its `seq` is the id of the decision. The preemptions that make its room follow it.
    QuotaClaimed {
        workload: WorkloadKey,
        #[serde(flatten)]
        admission: Arc<Admission>,
        evidence: Box<AdmissionEvidence>,
    },
    ClaimLapsed {
        workload: WorkloadKey,
        reason: LapseReason,
    },
    /// The workload's owner reports that it has just saved its work.
    WorkloadCheckpointed {
        workload: WorkloadKey,
        attempt: u32,
    },
    WorkloadPreempted(Box<Preempted>),
    #[serde(rename_all = "camelCase")]
    WorkloadEvicted {
        workload: WorkloadKey,
        attempt: u32,
        cluster_queue: QueueName,
        reason: EvictionReason,
        /// When its quota is taken back, unless it releases it sooner.
        stop_by: Option<Time>,
    },
    #[serde(rename_all = "camelCase")]
    WorkloadReleased {
        workload: WorkloadKey,
        attempt: u32,
        cluster_queue: QueueName,
        cause: ReleaseCause,
    },
    #[serde(rename_all = "camelCase")]
    WorkloadFinished {
        workload: WorkloadKey,
        outcome: Outcome,
        /// The queue whose quota it held, if it held any.
        #[serde(skip_serializing_if = "is_default")]
        cluster_queue: Option<QueueName>,
    },
    #[schema(value_type = SampleMeans)]
    UsageSampled(Sample),
    DemandSampled {
        pool: PoolName,
        #[schema(value_type = BTreeMap<String, LevelDemand>)]
        levels: Demands,
    },
    LimitsSet {
        pool: PoolName,
        rule: PoolRule,
        #[schema(value_type = BTreeMap<String, u64>)]
        limits: Limits,
    },
    /// From `since` up to this event, the record may be incomplete.
    GapRecorded {
        since: Time,
        cause: GapCause,
    },
    /// The recorded cluster uses something that fairlog's rules know nothing of.
    FeatureNotModelled {
        feature: String,
    },
    TokenCreated {
        name: TokenName,
        role: Role,
    },
    TokenRevoked {
        name: TokenName,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preempted {
    pub workload: WorkloadKey,
    pub attempt: u32,
    pub cluster_queue: QueueName,
    pub by: WorkloadKey,
    pub by_cluster_queue: QueueName,
    pub reason: PreemptionReason,
    pub decision: Seq,
    /// When its quota is taken back, unless it releases it sooner.
    pub stop_by: Option<Time>,
    pub evidence: Option<VictimEvidence>,
}

keywords!(EventType {
    LogStarted,
    DaemonStarted,
    RulesUpgraded,
    ObjectApplied,
    ObjectDeleted,
    WorkloadSubmitted,
    WorkloadUpdated,
    WorkloadAdmitted,
    QuotaClaimed,
    ClaimLapsed,
    WorkloadCheckpointed,
    WorkloadPreempted,
    WorkloadEvicted,
    WorkloadReleased,
    WorkloadFinished,
    UsageSampled,
    DemandSampled,
    LimitsSet,
    GapRecorded,
    FeatureNotModelled,
    TokenCreated,
    TokenRevoked,
});

impl Event {
    pub fn applied(object: Object) -> Self {
        Self::ObjectApplied { object: object.key.clone(), manifest: object }
    }

    pub fn event_type(&self) -> EventType {
        match self {
            Self::LogStarted { .. } => EventType::LogStarted,
            Self::DaemonStarted { .. } => EventType::DaemonStarted,
            Self::RulesUpgraded { .. } => EventType::RulesUpgraded,
            Self::WorkloadCheckpointed { .. } => EventType::WorkloadCheckpointed,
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
            Self::UsageSampled(_) => EventType::UsageSampled,
            Self::DemandSampled { .. } => EventType::DemandSampled,
            Self::LimitsSet { .. } => EventType::LimitsSet,
            Self::GapRecorded { .. } => EventType::GapRecorded,
            Self::FeatureNotModelled { .. } => EventType::FeatureNotModelled,
            Self::TokenCreated { .. } => EventType::TokenCreated,
            Self::TokenRevoked { .. } => EventType::TokenRevoked,
        }
    }

    /// Whether it only notes something, and changes no state.
    pub fn is_remark(&self) -> bool {
        matches!(
            self,
            Self::GapRecorded { .. }
                | Self::FeatureNotModelled { .. }
                | Self::TokenCreated { .. }
                | Self::TokenRevoked { .. }
        )
    }

    /// The workload that the event is about.
    pub fn workload(&self) -> Option<&WorkloadKey> {
        match self {
            Self::WorkloadSubmitted { submission, .. } => Some(&submission.key),
            Self::WorkloadPreempted(preempted) => Some(&preempted.workload),
            Self::WorkloadUpdated { workload, .. }
            | Self::WorkloadAdmitted { workload, .. }
            | Self::QuotaClaimed { workload, .. }
            | Self::ClaimLapsed { workload, .. }
            | Self::WorkloadCheckpointed { workload, .. }
            | Self::WorkloadEvicted { workload, .. }
            | Self::WorkloadReleased { workload, .. }
            | Self::WorkloadFinished { workload, .. } => Some(workload),
            _ => None,
        }
    }

    /// The object that the event changes.
    pub fn object(&self) -> Option<&ObjectKey> {
        match self {
            Self::ObjectApplied { object, .. } | Self::ObjectDeleted { object } => Some(object),
            _ => None,
        }
    }

    /// The queue whose present usage the event changes.
    pub fn charged_queue(&self) -> Option<&QueueName> {
        match self {
            Self::WorkloadAdmitted { admission, .. } => Some(&admission.cluster_queue),
            Self::WorkloadReleased { cluster_queue, .. } => Some(cluster_queue),
            Self::WorkloadFinished { cluster_queue, .. } => cluster_queue.as_ref(),
            _ => None,
        }
    }
}

/// Usage and borrowing since the sample before (rule H2).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SampleMeans", from = "SampleMeans")]
pub struct Sample {
    pub elapsed: Millis,
    /// In order of node and pair, without those that used nothing.
    pub nodes: Vec<(QuotaNodeKey, FlavorResource, UsageIntegral)>,
    /// The areas of usage of the LocalQueues that are ordered by it (rule A1).
    pub local_queues: Vec<(LocalQueueKey, ResourceName, u128)>,
}

/// Amounts multiplied by the milliseconds for which they were held. Unlike means, these are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UsageIntegral {
    pub usage: u128,
    pub borrowing: u128,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct SampleMeans {
    elapsed: Millis,
    nodes: Vec<QuotaNodeMeans>,
    local_queues: Vec<LocalQueueMean>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct LocalQueueMean {
    local_queue: LocalQueueKey,
    resource: ResourceName,
    usage: Figure,
}

/// Time-weighted means.
#[derive(Serialize, Deserialize, ToSchema)]
struct QuotaNodeMeans {
    node: QuotaNodeKey,
    #[serde(flatten)]
    flavor_resource: FlavorResource,
    usage: Figure,
    borrowing: Figure,
}

impl From<Sample> for SampleMeans {
    fn from(Sample { elapsed, nodes, local_queues }: Sample) -> Self {
        let mean = |resource: &ResourceName, area: u128| resource.natural(area as f64 / elapsed.0 as f64);
        let nodes = nodes.into_iter().map(|(node, flavor_resource, area)| QuotaNodeMeans {
            node,
            usage: mean(&flavor_resource.resource, area.usage),
            borrowing: mean(&flavor_resource.resource, area.borrowing),
            flavor_resource,
        });
        let local_queues = local_queues.into_iter().map(|(local_queue, resource, area)| LocalQueueMean {
            local_queue,
            usage: mean(&resource, area),
            resource,
        });
        Self { elapsed, nodes: nodes.collect(), local_queues: local_queues.collect() }
    }
}

impl From<SampleMeans> for Sample {
    /// A mean is a float, so it gives the nearest integral, which for very large amounts is not the recorded one.
    fn from(SampleMeans { elapsed, nodes, local_queues }: SampleMeans) -> Self {
        let integral =
            |resource: &ResourceName, mean: Figure| (resource.counted(mean) * elapsed.0 as f64).round() as u128;
        let nodes = nodes.into_iter().map(|means| {
            let usage = integral(&means.flavor_resource.resource, means.usage);
            let borrowing = integral(&means.flavor_resource.resource, means.borrowing);
            (means.node, means.flavor_resource, UsageIntegral { usage, borrowing })
        });
        let local_queues = local_queues.into_iter().map(|mean| {
            let usage = integral(&mean.resource, mean.usage);
            (mean.local_queue, mean.resource, usage)
        });
        Self { elapsed, nodes: nodes.collect(), local_queues: local_queues.collect() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;

    fn share(after: Value) -> Value {
        json!({"node": "Cohort/lab", "before": 0.25, "after": after, "fromHistory": 0})
    }

    fn pod_sets() -> Value {
        let term = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]});
        json!([
            {"name": "driver", "count": 1, "requests": {}},
            {
                "name": "workers", "count": 4, "minCount": 2, "requests": {"cpu": "0.5", "memory": "64Gi"},
                "nodeSelector": {"disk": "ssd"},
                "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoSchedule"}],
                "affinity": {"nodeAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]},
                }},
            },
        ])
    }

    fn workload_events() -> Vec<Value> {
        let uid = "00000000-0000-4000-8000-000000000001";
        let assigned = json!([{
            "name": "main", "count": 2,
            "flavors": {"cpu": "x86", "memory": "x86"}, "resourceUsage": {"cpu": "1.5", "memory": "128Gi"},
        }]);
        let rival = json!({"workload": "a/r", "node": "ClusterQueue/q", "before": 1, "after": null, "fromHistory": 0});
        let preempted = |evidence: Value| {
            json!({
                "type": "WorkloadPreempted", "workload": "a/w", "attempt": 1, "clusterQueue": "q", "by": "b/w",
                "byClusterQueue": "r", "reason": "InCohortFairSharing", "decision": 7, "stopBy": null,
                "evidence": evidence,
            })
        };
        vec![
            json!({
                "type": "WorkloadSubmitted", "workload": "a/w", "uid": uid, "queue": "main", "active": true,
                "gracePeriod": null, "podSets": pod_sets(), "priority": 0,
            }),
            json!({
                "type": "WorkloadSubmitted", "workload": "a/w", "uid": uid, "queue": "main",
                "priorityClassName": "high", "active": false, "labels": {"team": "a"}, "owner": "Job/train",
                "gracePeriod": "30s", "lease": "1m", "checkpointInterval": "1h", "podSets": pod_sets(), "priority": -5,
            }),
            json!({"type": "WorkloadUpdated", "workload": "a/w", "priority": 1, "active": true, "cause": "Owner"}),
            json!({
                "type": "WorkloadAdmitted", "workload": "a/w", "attempt": 1, "clusterQueue": "q", "podSets": assigned,
                "evidence": null,
            }),
            json!({
                "type": "QuotaClaimed", "workload": "a/w", "clusterQueue": "q", "podSets": assigned,
                "evidence": {"rule": "Preemption", "borrowingHeight": 1, "ours": share(json!(null)), "rival": rival},
            }),
            json!({"type": "ClaimLapsed", "workload": "a/w", "reason": "Outranked"}),
            json!({"type": "WorkloadCheckpointed", "workload": "a/w", "attempt": 1}),
            preempted(json!(null)),
            preempted(json!({"rule": "Outranked", "ours": share(json!(1)), "theirs": share(json!(null))})),
            preempted(json!({
                "rule": "LessThanInitialShare", "ours": share(json!(1)), "theirs": share(json!(2)),
                "unsavedTime": "5m", "cost": "10m", "lostWorkAllowance": "1h",
            })),
            json!({
                "type": "WorkloadEvicted", "workload": "a/w", "attempt": 1, "clusterQueue": "q",
                "reason": "Deactivated", "stopBy": "2026-01-31T09:30:00.250Z",
            }),
            json!({"type": "WorkloadReleased", "workload": "a/w", "attempt": 1, "clusterQueue": "q", "cause": "Owner"}),
            json!({"type": "WorkloadFinished", "workload": "a/w", "outcome": "Deleted"}),
            json!({"type": "WorkloadFinished", "workload": "a/w", "outcome": "Failed", "clusterQueue": "q"}),
        ]
    }

    fn other_events() -> Vec<Value> {
        // No user could apply this Cohort, whose resources are not the covered ones, but a recorder keeps what it sees.
        let quota = json!({"name": "memory", "nominalQuota": "4Gi"});
        let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "x86", "resources": [quota]}]});
        let recorded = json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Cohort", "metadata": {"name": "lab"},
            "spec": {"resourceGroups": [group], "fairSharing": {"weight": "1"}},
        });
        let before_work_protection = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration",
            "fairSharing": {
                "preemptionStrategies": ["LessThanInitialShare"], "strategy": "HistoricalBorrowing",
                "minAdmitDuration": "10m",
            },
            "admissionFairSharing": {
                "usageHalfLifeTime": "0s", "usageSamplingInterval": "5m", "resourceWeights": {"memory": 1e-12},
            },
        });
        vec![
            json!({"type": "LogStarted", "mode": "Observing"}),
            json!({"type": "DaemonStarted", "version": "1.0.0"}),
            json!({"type": "RulesUpgraded", "rules": 2}),
            json!({"type": "ObjectApplied", "object": "Cohort/lab", "manifest": recorded}),
            json!({"type": "ObjectApplied", "object": "Configuration", "manifest": before_work_protection}),
            json!({"type": "ObjectDeleted", "object": "LocalQueue/a/main"}),
            json!({
                "type": "UsageSampled", "elapsed": "5m",
                "nodes": [{"node": "ClusterQueue/q", "flavor": "x86", "resource": "cpu", "usage": 1.5, "borrowing": 0}],
                "localQueues": [{"localQueue": "a/main", "resource": "memory", "usage": 68_719_476_736.25}],
            }),
            json!({"type": "DemandSampled", "pool": "api", "levels": {"a": {"high": 3.0, "mean": 1.5, "stdev": 0.5}}}),
            json!({"type": "LimitsSet", "pool": "api", "rule": "PL6", "limits": {"a": 4}}),
            json!({"type": "GapRecorded", "since": "2026-01-31T09:30:00Z", "cause": "Downtime"}),
            json!({"type": "FeatureNotModelled", "feature": "Topology"}),
            json!({"type": "TokenCreated", "name": "ci", "role": "Viewer"}),
            json!({"type": "TokenRevoked", "name": "ci"}),
        ]
    }

    #[test]
    fn every_type_of_event_is_written_as_it_was_read() {
        let mut types = BTreeSet::new();
        for written in workload_events().into_iter().chain(other_events()) {
            let text = written.to_string();
            let event: Event = serde_json::from_str(&text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(serde_json::to_string(&event).unwrap(), text);
            types.insert(event.event_type());
        }
        assert_eq!(Vec::from_iter(types), EventType::ALL);
    }

    #[test]
    fn a_manifest_that_describes_no_object_is_refused() {
        let manifest = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Cohort"});
        let error = serde_json::from_value::<Object>(manifest).unwrap_err();
        assert!(error.to_string().contains("metadata"), "{error}");
    }
}
