//! Checks that events can be read back from their JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::{Event, EventType, Object};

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
        json!({"type": "WorkloadResized", "workload": "a/w", "counts": {"main": 2}, "admission": null}),
        json!({"type": "WorkloadBoosted", "workload": "a/w", "until": "2026-01-01T06:00:00Z", "reason": "a deadline"}),
        json!({"type": "WorkloadWithheld", "workload": "a/w", "reason": "it is on hold"}),
        json!({"type": "WorkloadCancelled", "workload": "a/w"}),
        json!({
            "type": "CommandReported", "workload": "a/w", "attempt": 1,
            "command": {"host": "gpu1", "devices": ["0"], "program": "python", "exitStatus": 3},
        }),
        json!({"type": "WaitReported", "workload": "a/w", "reason": null}),
        json!({"type": "RequestsReported", "workload": "a/w", "podSets": pod_sets()}),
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
        json!({"type": "SchedulingPaused", "interrupted": ["Cohort/lab"], "skipped": ["ClusterQueue/a"]}),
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
