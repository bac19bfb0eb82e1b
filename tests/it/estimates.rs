//! Estimated starts, in explanations, lists, dry runs and back-tests.

use fairlog::model::{Millis, Time};
use serde_json::{Value, json};

use crate::support::*;

fn time(value: &Value) -> Time {
    value.as_str().unwrap().parse().unwrap()
}

fn estimate(api: &Api, key: &str) -> Value {
    api.get(&format!("/v1/workloads/{key}/explain"))["workload"]["estimatedStart"].take()
}

/// Twelve jobs of an hour each, with far longer limits, of which one runs at a time. The log ends at `end`.
fn hourly_jobs(end: &str) -> Value {
    let jobs = (0..12).map(|n| job(&format!("a/job-{n}"), 8, json!({"runFor": "1h", "maxRunTime": "20h"})));
    json!({"until": end, "steps": [{"at": "0s", "apply": lab(0, &[("a", 8)], &[]), "submit": Vec::from_iter(jobs)}]})
}

#[test]
fn without_a_history_limits_give_the_start_and_without_limits_there_is_no_basis() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 8)], &[]));
    let running = daemon.submit(job("a/running", 8, json!({"maxRunTime": "1h", "gracePeriod": "0s"})));
    for (key, gpus) in [("a/next", 8), ("a/last", 8), ("a/huge", 9)] {
        daemon.submit(job(key, gpus, json!({})));
    }
    let next = estimate(&daemon, "a/next");
    assert_eq!((&next["expected"], &next["latest"]), (&running["runsUntil"], &running["runsUntil"]));
    assert_eq!(estimate(&daemon, "a/running"), Value::Null);
    says(&daemon.cli(&["explain", "a/next"]).ok(), &["expected to start at about", "until its limit"]);
    says(&daemon.cli(&["explain", "a/last"]).ok(), &["There is no basis"]);
    says(&daemon.cli(&["get", "workloads", "--estimate"]).ok(), &["ESTIMATED START", "no basis", "blocked"]);
    assert!(!daemon.get("/v1/workloads").to_string().contains("estimatedStart"));
}

#[test]
fn a_history_shortens_limits_and_counts_what_a_job_has_already_run() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&hourly_jobs("6h30m"));
    let since = time(&daemon.get("/v1/workloads/a/job-6")["since"]);
    let second = estimate(&daemon, "a/job-8");
    assert_eq!(time(&second["expected"]) - since, Millis::HOUR.times(2));
    assert!(time(&second["earliest"]) < time(&second["expected"]));
    says(&second["assumptions"].to_string(), &["the 6 that finished"]);
    daemon.terminate();
    assert_eq!(estimate(&sandbox.serve(&["--read-only"]), "a/job-8"), second);
}

#[test]
fn a_start_beyond_the_forecast_is_given_no_time() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 8)], &[]));
    for key in ["a/running", "a/next"] {
        daemon.submit(job(key, 8, json!({"maxRunTime": "500h"})));
    }
    let next = estimate(&daemon, "a/next");
    assert_eq!((&next["outlook"], &next["expected"]), (&json!("AfterForecast"), &Value::Null));
}

#[test]
fn a_dry_run_says_when_a_workload_would_start_and_logs_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 8)], &[]));
    daemon.submit(job("a/running", 6, json!({"maxRunTime": "1h"})));
    let dry_run = |key: &str, gpus: u32| {
        daemon.cli(&["submit", key, "-q", "main", "-r", &format!("nvidia.com/gpu={gpus}"), "--dry-run"])
    };
    says(&dry_run("a/new", 2).ok(), &["would start at once"]);
    says(&dry_run("a/new", 8).ok(), &["would wait", "expected to start at about"]);
    says(&dry_run("a/new", 9).ok(), &["cannot start until"]);
    dry_run("a/running", 1).fails_with(&["a/running"]);
    assert!(!daemon.get("/v1/events").to_string().contains("a/new"));
}

#[test]
fn a_backtest_knows_only_the_log_before_each_moment() {
    let sandbox = Sandbox::new();
    sandbox.serve_past(&hourly_jobs("12h")).terminate();
    let report = sandbox.run(&["backtest", "--data", "data", "--moments", "4", "-o", "json"]).json();
    // At the first two moments fewer than five jobs have finished, so the limits are all that is known.
    let cases = report["cases"].as_array().unwrap();
    let (first, last) = (&cases[0], cases.last().unwrap());
    assert!(time(&first["expected"]) - time(&first["started"]) >= Millis::HOUR.times(19));
    assert_eq!(last["expected"], last["started"]);
    assert_eq!(report["inRange"], report["judged"]);
    says(&sandbox.run(&["backtest", "--data", "data", "--moments", "1"]).ok(), &["Error of the naive guess"]);
}
