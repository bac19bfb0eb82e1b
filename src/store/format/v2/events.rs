//! The events of an entry of version 2, and their conversion to and from the model's.

use bincode::{BorrowDecode, Encode};
use serde::{Deserialize, Serialize};

use super::{LapseReason, SubmissionOption, VictimWork};
use crate::{
    model::{
        self, LevelDemand, LevelName, LocalQueueKey, Millis, ObjectKey, PoolName, QueueName, ResourceName,
        RulesVersion, Seq, Time, TokenName, UsageIntegral, VictimEvidence, WorkloadKey,
    },
    store::format::{
        Undecodable,
        v1::{
            Admission, AdmissionEvidence, EvictionReason, FlavorResource, GapCause, Kind, LogMode, Node, Object,
            Outcome, PoolRule, Preempted, ReleaseCause, Role, Submission, UpdateCause, Wide,
        },
    },
};

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all_fields = "camelCase")]
pub enum Event<'a> {
    LogStarted(LogMode),
    DaemonStarted {
        version: &'a str,
    },
    ObjectApplied(Object<'a>),
    ObjectDeleted {
        kind: Kind,
        name: &'a str,
    },
    Submitted {
        submission: Submission<'a>,
        priority: i32,
        options: Vec<SubmissionOption>,
    },
    Updated {
        workload: &'a str,
        priority: i32,
        active: bool,
        cause: UpdateCause,
    },
    Admitted {
        workload: &'a str,
        attempt: u32,
        #[serde(rename = "grant")]
        admission: Admission<'a>,
        evidence: Option<AdmissionEvidence<'a>>,
    },
    Claimed {
        workload: &'a str,
        #[serde(rename = "grant")]
        admission: Admission<'a>,
        evidence: AdmissionEvidence<'a>,
    },
    ClaimLapsed {
        workload: &'a str,
        reason: LapseReason,
    },
    Preempted {
        preemption: Preempted<'a>,
        work: Option<VictimWork>,
    },
    Evicted {
        workload: &'a str,
        attempt: u32,
        queue: &'a str,
        reason: EvictionReason,
        stop_by: Option<i64>,
    },
    Released {
        workload: &'a str,
        attempt: u32,
        queue: &'a str,
        cause: ReleaseCause,
    },
    Finished {
        workload: &'a str,
        outcome: Outcome,
        queue: Option<&'a str>,
    },
    /// Nodes have areas of usage and of borrowing, and LocalQueues a resource and an area of usage.
    Sampled {
        elapsed: i64,
        nodes: Vec<(Node<'a>, FlavorResource<'a>, Wide, Wide)>,
        local_queues: Vec<(&'a str, &'a str, Wide)>,
    },
    /// Each level has its high watermark, its mean and its deviation.
    DemandSampled {
        pool: &'a str,
        levels: Vec<(&'a str, [f64; 3])>,
    },
    LimitsSet {
        pool: &'a str,
        rule: PoolRule,
        limits: Vec<(&'a str, u64)>,
    },
    Gap {
        since: i64,
        cause: GapCause,
    },
    NotModelled(&'a str),
    TokenCreated {
        name: &'a str,
        role: Role,
    },
    TokenRevoked {
        name: &'a str,
    },
    RulesUpgraded {
        rules: u32,
    },
    Checkpointed {
        workload: &'a str,
        attempt: u32,
    },
}

impl<'a> From<&'a model::Event> for Event<'a> {
    fn from(event: &'a model::Event) -> Self {
        use model::Event as Model;
        let workload = event.workload().map_or("", WorkloadKey::as_str);
        match event {
            Model::LogStarted { mode } => Self::LogStarted((*mode).into()),
            Model::GapRecorded { since, cause } => Self::Gap { since: since.0, cause: (*cause).into() },
            Model::TokenCreated { name, role } => Self::TokenCreated { name: name.as_str(), role: (*role).into() },
            Model::TokenRevoked { name } => Self::TokenRevoked { name: name.as_str() },
            Model::FeatureNotModelled { feature } => Self::NotModelled(feature),
            Model::DaemonStarted { version } => Self::DaemonStarted { version },
            Model::ObjectApplied { manifest, .. } => Self::ObjectApplied(manifest.into()),
            Model::ObjectDeleted { object } => Self::ObjectDeleted { kind: object.kind.into(), name: &object.name },
            Model::RulesUpgraded { rules } => Self::RulesUpgraded { rules: rules.0 },
            Model::WorkloadCheckpointed { attempt, .. } => Self::Checkpointed { workload, attempt: *attempt },
            Model::WorkloadSubmitted { submission, priority } => Self::Submitted {
                submission: (&**submission).into(),
                priority: *priority,
                options: SubmissionOption::all_of(submission),
            },
            &Model::WorkloadUpdated { priority, active, cause, .. } => {
                Self::Updated { workload, priority, active, cause: cause.into() }
            }
            Model::WorkloadAdmitted { attempt, admission, evidence, .. } => Self::Admitted {
                workload,
                attempt: *attempt,
                admission: admission.into(),
                evidence: evidence.as_deref().map(Into::into),
            },
            Model::QuotaClaimed { admission, evidence, .. } => {
                Self::Claimed { workload, admission: admission.into(), evidence: (&**evidence).into() }
            }
            Model::ClaimLapsed { reason, .. } => Self::ClaimLapsed { workload, reason: (*reason).into() },
            Model::WorkloadPreempted(preempted) => {
                let evidence = preempted.evidence.as_ref();
                let preemption = Preempted {
                    workload,
                    attempt: preempted.attempt,
                    queue: preempted.cluster_queue.as_str(),
                    by: preempted.by.as_str(),
                    by_queue: preempted.by_cluster_queue.as_str(),
                    reason: preempted.reason.into(),
                    decision: preempted.decision.0,
                    stop_by: preempted.stop_by.map(|time| time.0),
                    evidence: evidence.map(|shown| (shown.rule.into(), (&shown.ours).into(), (&shown.theirs).into())),
                };
                Self::Preempted { preemption, work: evidence.and_then(|shown| shown.work).map(Into::into) }
            }
            Model::WorkloadEvicted { attempt, cluster_queue, reason, stop_by, .. } => Self::Evicted {
                workload,
                attempt: *attempt,
                queue: cluster_queue.as_str(),
                reason: (*reason).into(),
                stop_by: stop_by.map(|time| time.0),
            },
            Model::WorkloadReleased { attempt, cluster_queue, cause, .. } => {
                Self::Released { workload, attempt: *attempt, queue: cluster_queue.as_str(), cause: (*cause).into() }
            }
            Model::WorkloadFinished { outcome, cluster_queue, .. } => Self::Finished {
                workload,
                outcome: (*outcome).into(),
                queue: cluster_queue.as_ref().map(QueueName::as_str),
            },
            Model::DemandSampled { pool, levels } => Self::DemandSampled {
                pool: pool.as_str(),
                levels: levels
                    .iter()
                    .map(|(level, demand)| (level.as_str(), [demand.high, demand.mean, demand.stdev]))
                    .collect(),
            },
            Model::LimitsSet { pool, rule, limits } => Self::LimitsSet {
                pool: pool.as_str(),
                rule: (*rule).into(),
                limits: limits.iter().map(|(level, limit)| (level.as_str(), *limit)).collect(),
            },
            Model::UsageSampled(model::Sample { elapsed, nodes, local_queues }) => Self::Sampled {
                local_queues: local_queues
                    .iter()
                    .map(|(local, resource, area)| (local.as_str(), resource.as_str(), Wide(*area)))
                    .collect(),
                elapsed: elapsed.0,
                nodes: nodes
                    .iter()
                    .map(|(node, flavor_resource, area)| {
                        (node.into(), flavor_resource.into(), Wide(area.usage), Wide(area.borrowing))
                    })
                    .collect(),
            },
        }
    }
}

impl TryFrom<Event<'_>> for model::Event {
    type Error = Undecodable;

    fn try_from(event: Event<'_>) -> Result<Self, Undecodable> {
        let (key, queue_name) = (WorkloadKey::trusted, QueueName::trusted);
        Ok(match event {
            Event::LogStarted(mode) => Self::LogStarted { mode: mode.into() },
            Event::DaemonStarted { version } => Self::DaemonStarted { version: version.into() },
            Event::Gap { since, cause } => Self::GapRecorded { since: Time(since), cause: cause.into() },
            Event::TokenCreated { name, role } => {
                Self::TokenCreated { name: TokenName::trusted(name), role: role.into() }
            }
            Event::TokenRevoked { name } => Self::TokenRevoked { name: TokenName::trusted(name) },
            Event::NotModelled(feature) => Self::FeatureNotModelled { feature: feature.into() },
            Event::ObjectApplied(object) => Self::applied(object.try_into()?),
            Event::ObjectDeleted { kind, name } => {
                Self::ObjectDeleted { object: ObjectKey { kind: kind.into(), name: name.into() } }
            }
            Event::RulesUpgraded { rules } => Self::RulesUpgraded { rules: RulesVersion(rules) },
            Event::Checkpointed { workload, attempt } => {
                Self::WorkloadCheckpointed { workload: key(workload), attempt }
            }
            Event::Submitted { submission, priority, options } => Self::WorkloadSubmitted {
                submission: SubmissionOption::complete(submission.try_into()?, &options),
                priority,
            },
            Event::Updated { workload, priority, active, cause } => {
                Self::WorkloadUpdated { workload: key(workload), priority, active, cause: cause.into() }
            }
            Event::Admitted { workload, attempt, admission, evidence } => Self::WorkloadAdmitted {
                workload: key(workload),
                attempt,
                admission: admission.into(),
                evidence: evidence.map(Into::into),
            },
            Event::Claimed { workload, admission, evidence } => {
                Self::QuotaClaimed { workload: key(workload), admission: admission.into(), evidence: evidence.into() }
            }
            Event::ClaimLapsed { workload, reason } => {
                Self::ClaimLapsed { workload: key(workload), reason: reason.into() }
            }
            Event::Preempted { preemption: stored, work } => Self::WorkloadPreempted(Box::new(model::Preempted {
                workload: key(stored.workload),
                attempt: stored.attempt,
                cluster_queue: queue_name(stored.queue),
                by: key(stored.by),
                by_cluster_queue: queue_name(stored.by_queue),
                reason: stored.reason.into(),
                decision: Seq(stored.decision),
                stop_by: stored.stop_by.map(Time),
                evidence: stored.evidence.map(|(rule, ours, theirs)| VictimEvidence {
                    rule: rule.into(),
                    ours: ours.into(),
                    theirs: theirs.into(),
                    work: work.map(Into::into),
                }),
            })),
            Event::Evicted { workload, attempt, queue, reason, stop_by } => Self::WorkloadEvicted {
                workload: key(workload),
                attempt,
                cluster_queue: queue_name(queue),
                reason: reason.into(),
                stop_by: stop_by.map(Time),
            },
            Event::Released { workload, attempt, queue, cause } => Self::WorkloadReleased {
                workload: key(workload),
                attempt,
                cluster_queue: queue_name(queue),
                cause: cause.into(),
            },
            Event::Finished { workload, outcome, queue } => Self::WorkloadFinished {
                workload: key(workload),
                outcome: outcome.into(),
                cluster_queue: queue.map(queue_name),
            },
            Event::DemandSampled { pool, levels } => Self::DemandSampled {
                pool: PoolName::trusted(pool),
                levels: levels
                    .into_iter()
                    .map(|(level, [high, mean, stdev])| (LevelName::trusted(level), LevelDemand { high, mean, stdev }))
                    .collect(),
            },
            Event::LimitsSet { pool, rule, limits } => Self::LimitsSet {
                pool: PoolName::trusted(pool),
                rule: rule.into(),
                limits: limits.into_iter().map(|(level, limit)| (LevelName::trusted(level), limit)).collect(),
            },
            Event::Sampled { elapsed, nodes, local_queues } => Self::UsageSampled(model::Sample {
                local_queues: local_queues
                    .into_iter()
                    .map(|(local, resource, Wide(area))| {
                        (LocalQueueKey::trusted(local), ResourceName::trusted(resource), area)
                    })
                    .collect(),
                elapsed: Millis(elapsed),
                nodes: nodes
                    .into_iter()
                    .map(|(node, flavor_resource, Wide(usage), Wide(borrowing))| {
                        (node.into(), flavor_resource.into(), UsageIntegral { usage, borrowing })
                    })
                    .collect(),
            }),
        })
    }
}
