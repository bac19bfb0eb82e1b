//! Admission Fair Sharing: order between the LocalQueues of one ClusterQueue.

use serde_json::{Value, json};

use crate::support::*;

fn sharing(more: Value) -> Value {
    configuration(merged(json!({"admissionFairSharing": {"usageHalfLifeTime": "1h"}}), more))
}

/// The queue `t`, which the namespaces `a` and `b` share.
fn shared_queue(quota: u32, spec: Value, more: &[Value]) -> Value {
    let spec = merged(json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}), spec);
    lab(
        0,
        &[],
        &[
            &[
                sharing(json!({})),
                queue("t", quota, spec),
                local_queue("a", "t", json!({})),
                local_queue("b", "t", json!({})),
            ],
            more,
        ]
        .concat(),
    )
}

fn jobs(keys: &[&str], more: Value) -> Value {
    json!({"submit": keys.iter().map(|key| job(key, 1, more.clone())).collect::<Vec<_>>()})
}

#[test]
fn a_second_users_later_jobs_go_before_a_flood_and_explain_says_why() {
    let sandbox = Sandbox::new();
    let steps = sandbox
        .run(&["simulate", project("examples/flood.yaml").to_str().unwrap(), "--data", "data", "--steps", "-o", "json"])
        .lines();
    let running: Vec<&String> = steps.iter().flat_map(|step| step["admitted"].as_object().unwrap().keys()).collect();
    assert_eq!(running, ["heavy/sweep-1", "heavy/sweep-1", "light/train-1", "light/train-2", "heavy/sweep-2"]);

    let daemon = sandbox.serve(&["--read-only"]);
    let because = "because the LocalQueue that has used less goes first";
    // Rules A2 and A3: 4 × (1 − 0.5^(90m / 24h)) × 0.5^(5m / 24h) = 0.1692.
    says(
        &daemon.cli(&["explain", "light/train-1"]).ok(),
        &["It went before 3 workloads", because, "0 for its own, light/main, against 0.169 for heavy/main"],
    );
    says(
        &daemon.cli(&["explain", "heavy/sweep-2", "--at", "2026-01-01T01:10:00Z"]).ok(),
        &["number 3 of 5", "It is behind 2 workloads", because],
    );
    says(&daemon.cli(&["shares", "--at", "2026-01-01T01:00:00Z"]).ok(), &["LocalQueue/heavy/main"]);
    let history = daemon.get("/v1/shares/history?node=shared&step=30m");
    assert_eq!(each(&history["localQueues"], "localQueue"), json!(["heavy/main", "light/main"]));
    for point in history["localQueues"][0]["points"].as_array().unwrap() {
        let then = &daemon.get(&format!("/v1/queues/shared?at={}", point["time"].as_str().unwrap()))["localQueues"][0];
        assert_eq!((&point["fairSharingUsage"], &point["consumed"]), (&then["fairSharingUsage"], &then["consumed"]));
    }
}

#[test]
fn usage_is_a_weighted_moving_average_in_natural_units() {
    let groups = json!([{"coveredResources": ["cpu"], "flavors": [{"name": "a100", "resources": [{"name": "cpu", "nominalQuota": 8}]}]}]);
    let settings = sharing(json!({"admissionFairSharing": {"resourceWeights": {"cpu": 3}}}));
    let objects = shared_queue(
        0,
        json!({"resourceGroups": groups}),
        &[settings, local_queue("a", "t", json!({"fairSharing": {"weight": 2}}))],
    );
    let step = json!({"at": "0s", "apply": objects, "submit": [job("a/w", 0, json!({"runFor": "1h", "podSets": [{"requests": {"cpu": 8}}]}))]});
    let local = Sandbox::new().serve_past(&json!({"steps": [step]})).get("/v1/queues/t")["localQueues"][0].take();
    assert!((local["consumed"]["cpu"].as_f64().unwrap() - 4.0).abs() < 1e-9);
    assert!((local["fairSharingUsage"].as_f64().unwrap() - 3.0 * 4.0 * 0.5f64.powf(5.0 / 60.0) / 2.0).abs() < 1e-9);
}

#[test]
fn an_admission_counts_at_once_and_usage_goes_before_priority() {
    let burst = json!({"submit": [job("a/1", 1, json!({"priority": 9})), job("a/2", 1, json!({"priority": 9})), job("b/1", 1, json!({}))]});
    play(shared_queue(2, json!({}), &[]), &[("1m", burst.clone(), &["a/1", "b/1"])]);
    play(
        shared_queue(2, json!({"admissionScope": {"admissionMode": "NoAdmissionFairSharing"}}), &[]),
        &[("1m", burst.clone(), &["a/1", "a/2"])],
    );
    play(
        shared_queue(2, json!({}), &[sharing(json!({"admissionFairSharing": {"usageHalfLifeTime": "0s"}}))]),
        &[("1m", burst.clone(), &["a/1", "a/2"])],
    );
    play(
        shared_queue(2, json!({}), &[local_queue("b", "t", json!({"fairSharing": {"weight": 0}}))]),
        &[("1m", burst, &["a/1", "a/2"])],
    );
}

#[test]
fn the_local_queue_that_has_used_more_loses_its_workloads_first() {
    play(
        shared_queue(3, json!({}), &[queue("owner", 0, json!({})), local_queue("owner", "owner", json!({}))]),
        &[
            ("0s", jobs(&["a/1", "a/2"], json!({})), &["a/1", "a/2"]),
            ("1h", jobs(&["b/1"], json!({})), &["a/1", "a/2", "b/1"]),
            (
                "61m",
                merged(
                    jobs(&["owner/1"], json!({})),
                    json!({"apply": [queue("owner", 1, json!({})), shared_queue(2, json!({}), &[])[3]]}),
                ),
                &["a/1", "b/1", "owner/1"],
            ),
        ],
    );
}

#[test]
fn it_works_together_with_historical_borrowing() {
    let both = merged(historical("2h", "10m"), sharing(json!({})));
    let objects = shared_queue(
        0,
        json!({}),
        &[
            both,
            kueue("Cohort", "lab", json!({"resourceGroups": gpus(&[("a100", 12)])})),
            queue("c", 0, json!({})),
            local_queue("c", "c", json!({})),
        ],
    );
    let keys: Vec<String> =
        ["a", "b", "c"].iter().flat_map(|team| (0..500).map(move |n| format!("{team}/{n}"))).collect();
    let step = merged(
        jobs(&keys.iter().map(String::as_str).collect::<Vec<_>>(), json!({"runFor": "25m"})),
        json!({"at": "0s", "apply": objects}),
    );
    let usage = Sandbox::new().serve_past(&json!({"until": "24h", "steps": [step]})).get("/v1/usage?by=namespace");
    let mean_gpus = |row: usize| {
        (usage["items"][row]["resources"][GPU]["usedHours"].as_f64().unwrap() / 24.0 * 10.0).round() / 10.0
    };
    assert_eq!([0, 1, 2].map(mean_gpus), [3.0, 3.0, 6.0]);
}
