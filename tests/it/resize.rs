//! Workloads that give back a part of their quota.

use serde_json::{Value, json};

use crate::support::*;

fn pods(key: &str, count: u32, more: Value) -> Value {
    job(key, 0, merged(json!({"podSets": [{"count": count, "requests": {GPU: 1}}]}), more))
}

fn resize(key: &str, count: u32) -> Value {
    json!({"resize": [{"workload": key, "counts": {"main": count}}]})
}

#[test]
fn a_workload_that_shrinks_makes_room_and_after_a_preemption_asks_only_for_the_rest() {
    play(
        lab(0, &[("a", 0), ("b", 8)], &[]),
        &[
            ("1m", json!({"submit": [pods("a/big", 8, json!({})), pods("a/small", 3, json!({}))]}), &["a/big"]),
            ("2m", resize("a/big", 5), &["a/big", "a/small"]),
            ("3m", submit("b/owner", 8, json!({})), &["b/owner"]),
            ("4m", json!({"finish": ["b/owner"]}), &["a/big", "a/small"]),
        ],
    );
}

#[test]
fn a_client_shrinks_its_workload_and_may_still_repeat_the_submission() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 8)], &[]));
    let mut body = pods("a/big", 8, json!({"uid": "00000000-0000-4000-8000-000000000001"}));
    body["podSets"][0]["minCount"] = 6.into();
    let before = daemon.submit(body.clone());
    says(&daemon.cli(&["resize", "a/big", "--count", "3"]).ok(), &["a/big is Admitted"]);
    let after = daemon.call("POST", "/v1/workloads", &body).expect(200);
    assert_eq!([&after["podSets"][0]["minCount"], &after["admission"]["podSets"][0]["count"]], [3, 3]);
    assert!(["attempt", "since", "decision"].iter().all(|field| after[field] == before[field]));

    let seq = daemon.get("/v1/log")["seq"].take();
    let call = |body: Value| daemon.call("POST", "/v1/workloads/a/big/resize", body);
    call(json!({"counts": {"main": 3}})).expect(200);
    call(json!({"counts": {"main": 1}, "attempt": 7})).expect(200);
    call(json!({"counts": {"main": 4}})).refused(409, &["is 3, and cannot rise to 4"]);
    call(json!({"counts": {"workers": 1}})).refused(400, &["no pod set workers", "main"]);
    call(json!({"counts": {"main": -1}})).refused(400, &["whole number"]);
    call(json!({})).refused(400, &["counts"]);
    assert_eq!(daemon.get("/v1/log")["seq"], seq);
    says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);
}

#[test]
fn in_a_what_if_a_workload_shrinks_after_as_much_work_as_it_did_in_the_log() {
    let jobs = [pods("t/first", 4, json!({"runFor": "2h"})), pods("t/second", 4, json!({"runFor": "3h"}))];
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("t", 4)], &[])},
        {"at": "1h", "submit": jobs},
        merged(json!({"at": "4h"}), resize("t/second", 1)),
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": "10h", "steps": steps}));
    let answer =
        daemon.post("/v1/whatif", json!({"from": "2026-01-01T00:30:00Z", "changes": [queue("t", 8, json!({}))]}));
    assert_eq!([&answer["actual"]["resourceHours"][GPU], &answer["policies"][0]["resourceHours"][GPU]], [14.0, 14.0]);
    assert_eq!(answer["policies"][0]["divergedWorkloads"], 1);
}
