//! Converts between the events of version 2 and the model's.

use std::sync::Arc;

use super::{SubmissionOption, VictimWork, events::Event};
use crate::{
    model::{
        self, Backfill, LevelDemand, LevelName, LocalQueueKey, Millis, ObjectKey, PodSetName, PoolName, QueueName,
        ResourceName, RulesVersion, Seq, Time, TokenName, UsageIntegral, VictimEvidence, WorkloadKey,
    },
    store::format::{
        Undecodable,
        v1::{Preempted, WideIntegral, decode_pod_sets},
    },
};

impl<'a> From<&'a model::Event> for Event<'a> {
    fn from(event: &'a model::Event) -> Self {
        use model::Event as Model;
        let workload = event.workload().map_or("", WorkloadKey::as_str);
        match event {
            Model::LogStarted { mode } => Self::LogStarted((*mode).into()),
            Model::GapRecorded { since, cause } => Self::Gap { since: since.0, cause: (*cause).into() },
            Model::TokenCreated { name, role } => Self::TokenCreated { name: name.as_str(), role: (*role).into() },
            Model::SchedulingPaused { interrupted, skipped } => Self::Paused {
                interrupted: interrupted.iter().map(Into::into).collect(),
                skipped: skipped.iter().map(Into::into).collect(),
            },
            Model::TokenRevoked { name } => Self::TokenRevoked { name: name.as_str() },
            Model::FeatureNotModelled { feature } => Self::NotModelled(feature),
            Model::DaemonStarted { version } => Self::DaemonStarted { version },
            Model::ObjectApplied { manifest, .. } => Self::ObjectApplied(manifest.into()),
            Model::ObjectDeleted { object } => Self::ObjectDeleted { kind: object.kind.into(), name: &object.name },
            Model::RulesUpgraded { rules } => Self::RulesUpgraded { rules: rules.0 },
            Model::WorkloadCheckpointed { attempt, .. } => Self::Checkpointed { workload, attempt: *attempt },
            Model::WorkloadResized { counts, admission, .. } => Self::Resized {
                workload,
                counts: counts.iter().map(|(pod_set, count)| (pod_set.as_str(), *count)).collect(),
                admission: admission.as_ref().map(Into::into),
            },
            Model::WorkloadWithheld { reason, .. } => {
                Self::Withheld { workload, reason: reason.as_deref().map(Into::into) }
            }
            Model::WorkloadBoosted { until, reason, .. } => {
                Self::Boosted { workload, until: until.0, reason: reason.to_string() }
            }
            Model::WorkloadCancelled { .. } => Self::Cancelled { workload },
            Model::CommandReported { attempt, command, .. } => {
                Self::CommandReported { workload, attempt: *attempt, command: command.into() }
            }
            Model::WaitReported { reason, .. } => {
                Self::WaitReported { workload, reason: reason.as_deref().map(Into::into) }
            }
            Model::RequestsReported { pod_sets, .. } => {
                Self::RequestsReported { workload, pod_sets: pod_sets.iter().map(Into::into).collect() }
            }
            Model::WorkloadSubmitted { submission, priority } => Self::Submitted {
                submission: (&**submission).into(),
                priority: *priority,
                options: SubmissionOption::all_of(submission),
            },
            &Model::WorkloadUpdated { priority, active, cause, .. } => {
                Self::Updated { workload, priority, active, cause: cause.into() }
            }
            Model::WorkloadAdmitted { attempt, admission, evidence, .. } => {
                store_admission(workload, *attempt, admission, evidence.as_deref())
            }
            Model::QuotaClaimed { admission, evidence, .. } => {
                Self::Claimed { workload, admission: admission.into(), evidence: (&**evidence).into() }
            }
            Model::ClaimLapsed { reason, .. } => Self::ClaimLapsed { workload, reason: (*reason).into() },
            Model::WorkloadPreempted(preempted) => store_preemption(preempted),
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
            Model::UsageSampled(sample) => store_sample(sample),
        }
    }
}

impl TryFrom<Event<'_>> for model::Event {
    type Error = Undecodable;

    fn try_from(event: Event<'_>) -> Result<Self, Undecodable> {
        Ok(match event {
            Event::LogStarted(mode) => Self::LogStarted { mode: mode.into() },
            Event::DaemonStarted { version } => Self::DaemonStarted { version: version.into() },
            Event::Gap { since, cause } => Self::GapRecorded { since: Time(since), cause: cause.into() },
            Event::TokenCreated { name, role } => {
                Self::TokenCreated { name: TokenName::trusted(name), role: role.into() }
            }
            Event::Paused { interrupted, skipped } => Self::SchedulingPaused {
                interrupted: interrupted.into_iter().map(Into::into).collect(),
                skipped: skipped.into_iter().map(Into::into).collect(),
            },
            Event::TokenRevoked { name } => Self::TokenRevoked { name: TokenName::trusted(name) },
            Event::NotModelled(feature) => Self::FeatureNotModelled { feature: feature.into() },
            Event::ObjectApplied(object) => Self::applied(object.try_into()?),
            Event::ObjectDeleted { kind, name } => {
                Self::ObjectDeleted { object: ObjectKey { kind: kind.into(), name: name.into() } }
            }
            Event::RulesUpgraded { rules } => Self::RulesUpgraded { rules: RulesVersion(rules) },
            Event::Checkpointed { workload, attempt } => {
                Self::WorkloadCheckpointed { workload: WorkloadKey::trusted(workload), attempt }
            }
            Event::Resized { workload, counts, admission } => Self::WorkloadResized {
                workload: WorkloadKey::trusted(workload),
                counts: counts.into_iter().map(|(pod_set, count)| (PodSetName::trusted(pod_set), count)).collect(),
                admission: admission.map(Into::into),
            },
            Event::Withheld { workload, reason } => {
                Self::WorkloadWithheld { workload: WorkloadKey::trusted(workload), reason: reason.map(Into::into) }
            }
            Event::Boosted { workload, until, reason } => Self::WorkloadBoosted {
                workload: WorkloadKey::trusted(workload),
                until: Time(until),
                reason: reason.into(),
            },
            Event::Cancelled { workload } => Self::WorkloadCancelled { workload: WorkloadKey::trusted(workload) },
            Event::CommandReported { workload, attempt, command } => {
                Self::CommandReported { workload: WorkloadKey::trusted(workload), attempt, command: (&command).into() }
            }
            Event::WaitReported { workload, reason } => {
                Self::WaitReported { workload: WorkloadKey::trusted(workload), reason: reason.map(Into::into) }
            }
            Event::RequestsReported { workload, pod_sets } => Self::RequestsReported {
                workload: WorkloadKey::trusted(workload),
                pod_sets: decode_pod_sets(&pod_sets)?,
            },
            Event::Submitted { submission, priority, options } => Self::WorkloadSubmitted {
                submission: SubmissionOption::complete(submission.try_into()?, &options),
                priority,
            },
            Event::Updated { workload, priority, active, cause } => Self::WorkloadUpdated {
                workload: WorkloadKey::trusted(workload),
                priority,
                active,
                cause: cause.into(),
            },
            Event::Admitted { workload, attempt, admission, evidence } => Self::WorkloadAdmitted {
                workload: WorkloadKey::trusted(workload),
                attempt,
                admission: admission.into(),
                evidence: evidence.map(Into::into),
            },
            Event::Backfilled { workload, attempt, admission, evidence, holder, holder_start, ends_by } => {
                let mut evidence = Box::<model::AdmissionEvidence>::from(evidence);
                let holder = WorkloadKey::trusted(holder);
                evidence.backfill =
                    Some(Backfill { holder, holder_start: Time(holder_start), ends_by: ends_by.map(Time) });
                let workload = WorkloadKey::trusted(workload);
                Self::WorkloadAdmitted { workload, attempt, admission: admission.into(), evidence: Some(evidence) }
            }
            Event::Claimed { workload, admission, evidence } => Self::QuotaClaimed {
                workload: WorkloadKey::trusted(workload),
                admission: admission.into(),
                evidence: evidence.into(),
            },
            Event::ClaimLapsed { workload, reason } => {
                Self::ClaimLapsed { workload: WorkloadKey::trusted(workload), reason: reason.into() }
            }
            Event::Preempted { preemption, work } => {
                Self::WorkloadPreempted(Box::new(load_preemption(preemption, work)))
            }
            Event::Evicted { workload, attempt, queue, reason, stop_by } => Self::WorkloadEvicted {
                workload: WorkloadKey::trusted(workload),
                attempt,
                cluster_queue: QueueName::trusted(queue),
                reason: reason.into(),
                stop_by: stop_by.map(Time),
            },
            Event::Released { workload, attempt, queue, cause } => Self::WorkloadReleased {
                workload: WorkloadKey::trusted(workload),
                attempt,
                cluster_queue: QueueName::trusted(queue),
                cause: cause.into(),
            },
            Event::Finished { workload, outcome, queue } => Self::WorkloadFinished {
                workload: WorkloadKey::trusted(workload),
                outcome: outcome.into(),
                cluster_queue: queue.map(QueueName::trusted),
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
            Event::Sampled { elapsed, nodes, local_queues } => Self::UsageSampled(model::UsageSample {
                local_queues: local_queues
                    .into_iter()
                    .map(|(local_queue, resource, WideIntegral(usage))| {
                        (LocalQueueKey::trusted(local_queue), ResourceName::trusted(resource), usage)
                    })
                    .collect(),
                elapsed: Millis(elapsed),
                nodes: nodes
                    .into_iter()
                    .map(|(node, flavor_resource, WideIntegral(usage), WideIntegral(borrowing))| {
                        (node.into(), flavor_resource.into(), UsageIntegral { usage, borrowing })
                    })
                    .collect(),
            }),
        })
    }
}

fn store_admission<'a>(
    workload: &'a str,
    attempt: u32,
    admission: &'a Arc<model::Admission>,
    evidence: Option<&'a model::AdmissionEvidence>,
) -> Event<'a> {
    let admission = admission.into();
    match evidence {
        Some(evidence @ model::AdmissionEvidence { backfill: Some(backfill), .. }) => Event::Backfilled {
            workload,
            attempt,
            admission,
            evidence: evidence.into(),
            holder: backfill.holder.as_str(),
            holder_start: backfill.holder_start.0,
            ends_by: backfill.ends_by.map(|time| time.0),
        },
        _ => Event::Admitted { workload, attempt, admission, evidence: evidence.map(Into::into) },
    }
}

fn store_preemption(preempted: &model::Preempted) -> Event<'_> {
    let evidence = preempted.evidence.as_ref();
    let preemption = Preempted {
        workload: preempted.workload.as_str(),
        attempt: preempted.attempt,
        queue: preempted.cluster_queue.as_str(),
        by: preempted.by.as_str(),
        by_queue: preempted.by_cluster_queue.as_str(),
        reason: preempted.reason.into(),
        decision: preempted.decision.0,
        stop_by: preempted.stop_by.map(|time| time.0),
        evidence: evidence.map(|evidence| (evidence.rule.into(), (&evidence.ours).into(), (&evidence.theirs).into())),
    };
    Event::Preempted { preemption, work: evidence.and_then(|evidence| evidence.work).map(Into::into) }
}

fn load_preemption(stored: Preempted<'_>, work: Option<VictimWork>) -> model::Preempted {
    model::Preempted {
        workload: WorkloadKey::trusted(stored.workload),
        attempt: stored.attempt,
        cluster_queue: QueueName::trusted(stored.queue),
        by: WorkloadKey::trusted(stored.by),
        by_cluster_queue: QueueName::trusted(stored.by_queue),
        reason: stored.reason.into(),
        decision: Seq(stored.decision),
        stop_by: stored.stop_by.map(Time),
        evidence: stored.evidence.map(|(rule, ours, theirs)| VictimEvidence {
            rule: rule.into(),
            ours: ours.into(),
            theirs: theirs.into(),
            work: work.map(Into::into),
        }),
    }
}

fn store_sample(sample: &model::UsageSample) -> Event<'_> {
    let nodes = sample.nodes.iter().map(|(node, flavor_resource, integral)| {
        (node.into(), flavor_resource.into(), WideIntegral(integral.usage), WideIntegral(integral.borrowing))
    });
    let local_queues = sample
        .local_queues
        .iter()
        .map(|(local_queue, resource, usage)| (local_queue.as_str(), resource.as_str(), WideIntegral(*usage)));
    Event::Sampled { elapsed: sample.elapsed.0, nodes: nodes.collect(), local_queues: local_queues.collect() }
}
