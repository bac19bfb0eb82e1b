//! Draining a flavor, and boosting a workload (rules T8 to T10).

use serde_json::{Value, json};

use crate::support::*;

/// The queue `a` has 8 GPUs of `a100`, and then 2 of `t4`.
fn two_flavors() -> Value {
    let two = queue("a", 0, json!({"resourceGroups": gpus(&[("a100", 8), ("t4", 2)])}));
    lab(0, &[], &[kueue("ResourceFlavor", "t4", json!({})), two, local_queue("a", "a", json!({}))])
}

fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn t8_only_what_ends_in_time_starts_on_a_drained_flavor_and_the_rest_waits_or_goes_elsewhere() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_flavors());
    let flavor_of = |workload: Value| workload["admission"]["podSets"][0]["flavors"][GPU].clone();
    daemon.submit(job("a/before", 1, json!({})));
    let in_two_hours = fairlog::daemon::wall() + fairlog::model::Millis::HOUR.times(2);
    says(&daemon.cli(&["drain", "a100", "--from", &in_two_hours.to_string()]).ok(), &["drainFrom"]);

    assert_eq!(daemon.phase("a/before"), "Admitted");
    assert_eq!(flavor_of(daemon.submit(job("a/short", 1, json!({"maxRunTime": "1h"})))), "a100");
    assert_eq!(flavor_of(daemon.submit(job("a/long", 1, json!({"maxRunTime": "3h"})))), "t4");
    let large = daemon.submit(job("a/large", 4, json!({})));
    assert_eq!((&large["phase"], &large["neverFits"]), (&json!("Pending"), &Value::Null));
    says(&flat(&daemon.cli(&["explain", "a/large"]).ok()), &["the flavor a100 is drained from"]);

    daemon.cli(&["drain", "a100"]).ok();
    assert_eq!(daemon.submit(job("a/brief", 3, json!({"maxRunTime": "1m"})))["phase"], "Pending");
    daemon.cli(&["drain", "a100", "--undo"]).ok();
    assert_eq!(daemon.phase("a/large"), "Admitted");
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn t8_a_claim_on_a_flavor_lapses_when_that_is_drained() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 4), ("b", 0)], &[]));
    daemon.submit(job("b/borrower", 4, json!({"gracePeriod": "1h"})));
    assert!(daemon.submit(job("a/owner", 4, json!({})))["claim"].is_object());
    says(&daemon.cli(&["drain", "a100"]).ok(), &["the flavor is drained"]);
    daemon.cli(&["release", "b/borrower"]).ok();
    assert_eq!(daemon.phase("a/owner"), "Pending");
}

#[test]
fn deleting_a_flavor_that_a_queue_lists_needs_force_and_says_what_stops() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_flavors());
    daemon
        .cli(&["delete", "resourceflavor", "t4"])
        .fails_with(&["ClusterQueue/a would admit nothing", "fairlog drain"]);
    assert_eq!(daemon.submit(job("a/job", 1, json!({})))["phase"], "Admitted");
    let forced = daemon.cli(&["delete", "resourceflavor", "t4", "--force"]);
    forced.ok();
    says(&forced.stderr(), &["ClusterQueue/a", "admits nothing on any flavor"]);
}

#[test]
fn t9_a_boosted_workload_takes_from_a_borrower_whatever_the_shares_and_keeps_the_room_until_its_boost_ends() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(8, &[("a", 0), ("b", 0), ("c", 2)], &[fair()]));
    let quick = json!({"gracePeriod": "0s"});
    for (key, gpus) in [("a/busy", 6), ("b/modest", 2), ("c/own", 2), ("a/deadline", 2)] {
        daemon.submit(job(key, gpus, quick.clone()));
    }
    assert_eq!(daemon.phase("a/deadline"), "Pending");

    says(&daemon.cli(&["boost", "a/deadline", "--for", "6h", "--reason", "a paper is due"]).ok(), &["Admitted"]);
    assert_eq!(daemon.phase("c/own"), "Admitted");
    let victims = daemon.get("/v1/preemptions")["items"].take();
    assert_eq!((&victims[0]["workload"], &victims[0]["evidence"]["rule"]), (&json!("b/modest"), &json!("Boosted")));
    assert_eq!(daemon.phase("a/deadline"), "Admitted");
    assert!(!each(&victims, "workload").as_array().unwrap().contains(&json!("a/deadline")));
    says(&flat(&daemon.cli(&["explain", "a/deadline"]).ok()), &["An admin has boosted it until"]);
    says(&flat(&daemon.cli(&["explain", "b/modest"]).ok()), &["an admin had boosted the preemptor"]);
    says(&daemon.cli(&["audit"]).ok(), &["a/deadline was boosted until", "a paper is due"]);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn t10_when_a_boost_ends_the_shares_decide_again() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(8, &[("a", 0), ("b", 0)], &[fair()]));
    daemon.submit(job("b/small", 2, json!({"gracePeriod": "0s"})));
    daemon.submit(job("a/all", 8, json!({"gracePeriod": "0s"})));
    let boost = |duration| daemon.post("/v1/workloads/a/all/boost", json!({"duration": duration, "reason": "why"}));
    assert_eq!((&boost("1h")["phase"], &daemon.phase("b/small")), (&json!("Admitted"), &json!("Pending")));
    says(&flat(&daemon.cli(&["explain", "b/small"]).ok()), &["boosted by an admin"]);
    assert_eq!((&boost("0s")["phase"], &daemon.phase("b/small")), (&json!("Pending"), &json!("Admitted")));
    for (body, cause) in [
        (json!({"duration": "1h", "reason": " "}), "reason: write this in one line"),
        (json!({"duration": "800h", "reason": "x"}), "at most"),
    ] {
        daemon.call("POST", "/v1/workloads/a/all/boost", body).refused(400, &[cause]);
    }
}

#[test]
fn t9_a_boost_gets_a_team_that_has_borrowed_much_past_its_history_and_past_work_protection() {
    let boost = json!({"boost": [{"workload": "a/deadline", "duration": "6h"}]});
    play(
        lab(8, &[("a", 0), ("b", 0)], &[protected("24h")]),
        &[
            ("0s", submit("a/earlier", 8, json!({"runFor": "48h"})), &["a/earlier"]),
            ("48h", submit("b/curious", 8, json!({"gracePeriod": "0s"})), &["b/curious"]),
            ("52h", submit("a/deadline", 8, json!({"priority": 100, "runFor": "4h"})), &["b/curious"]),
            ("53h", boost, &["a/deadline"]),
            ("56h59m", json!({}), &["a/deadline"]),
            ("57h", json!({}), &["b/curious"]),
        ],
    );
}

#[test]
fn t10_a_boosted_workload_is_safe_from_its_own_queue_and_the_last_that_an_owner_takes() {
    let preempting = queue("a", 0, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let quick = json!({"gracePeriod": "0s"});
    let boosted =
        merged(submit("a/paper", 4, quick.clone()), json!({"boost": [{"workload": "a/paper", "duration": "1h"}]}));
    play(
        lab(0, &[("c", 8)], &[fair(), preempting, local_queue("a", "a", json!({}))]),
        &[
            ("0s", submit("a/old", 4, quick), &["a/old"]),
            ("1m", boosted, &["a/old", "a/paper"]),
            ("2m", submit("c/owner", 4, json!({})), &["a/paper", "c/owner"]),
            ("3m", submit("a/urgent", 4, json!({"priority": 9})), &["a/paper", "c/owner"]),
            ("65m", json!({}), &["a/urgent", "c/owner"]),
        ],
    );
}

#[test]
fn a_restart_with_the_same_manifests_keeps_a_drain() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_flavors());
    daemon.cli(&["drain", "a100"]).ok();
    daemon.terminate();
    let daemon = sandbox.serve_with(&two_flavors());
    assert_eq!(daemon.submit(job("a/large", 4, json!({})))["phase"], "Pending");
    says(&daemon.cli(&["get", "resourceflavors"]).ok(), &["drainFrom"]);
}
