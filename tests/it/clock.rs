//! A log and a clock that disagree.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

/// A store whose log begins this many days from now, with a job that runs for an hour, and then one that never ends.
fn store(days: i64, until: &str) -> (Sandbox, Timestamp) {
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap() + SignedDuration::from_hours(24 * days);
    let steps = json!([
        {"at": "0s", "apply": contended(), "submit": [job("a/short", 1, json!({"runFor": "1h"}))]},
        {"at": "48h", "submit": [job("a/endless", 1, json!({}))]},
    ]);
    let steps = if until == "2h" { json!([steps[0]]) } else { steps };
    let sandbox = Sandbox::new();
    sandbox.write("past.json", json!({"start": start.to_string(), "until": until, "steps": steps}).to_string());
    sandbox.run(&["simulate", "past.json", "--data", "data"]).ok();
    (sandbox, start)
}

#[test]
fn a_long_gap_is_refused_only_while_workloads_hold_quota() {
    let (idle, _) = store(-60, "2h");
    idle.serve(&[]).get("/v1/state");

    let (busy, _) = store(-60, "49h");
    busy.run(&["serve", "--data", "data", "--listen", "127.0.0.1:0"])
        .fails_with(&["the log ends at", "--allow-time-jump"]);
    assert_eq!(busy.serve(&["--allow-time-jump"]).phase("a/endless"), "Admitted");
}

#[test]
fn a_log_that_is_ahead_of_the_clock_is_named_and_can_be_cut_back() {
    let (sandbox, start) = store(-1, "49h");
    let daemon = sandbox.serve(&[]);
    eventually("the fault is logged", || daemon.log().contains("ahead of this machine's clock"));
    let metrics = daemon.call("GET", "/metrics", "").text;
    let skew = metrics.lines().find_map(|line| line.strip_prefix("fairlog_clock_skew_seconds ")).unwrap();
    assert!((86_000.0..91_000.0).contains(&skew.parse::<f64>().unwrap()), "{skew}");
    daemon.terminate();

    let until = (start + SignedDuration::from_hours(2)).to_string();
    std::fs::rename(sandbox.path("data"), sandbox.path("ahead")).unwrap();
    let early = ["salvage", "--data", "ahead", "--into", "new/data", "--until", "2020-01-01T00:00:00Z"];
    sandbox.run(&early).fails_with(&["the log begins only at", start.to_string().trim_end_matches('Z')]);
    assert!(!sandbox.path("new").exists());
    let salvage = sandbox.run(&["salvage", "--data", "ahead", "--into", "data", "--until", &until]);
    says(&salvage.ok(), &["unlinked.jsonl"]);
    says(&std::fs::read_to_string(sandbox.path("data/unlinked.jsonl")).unwrap(), &["endless"]);

    let daemon = sandbox.serve(&[]);
    assert_eq!(daemon.phase("a/short"), "Finished");
    let since: Timestamp = daemon.submit(job("a/new", 1, json!({})))["since"].as_str().unwrap().parse().unwrap();
    assert!(since <= Timestamp::now());
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_log_in_postgresql_is_cut_back_by_way_of_an_empty_database() {
    let (sandbox, start) = store(-1, "49h");
    let postgres = postgres::Postgres::start();
    postgres.sql("CREATE DATABASE second");
    let [old, new] = ["postgres", "second"].map(|database| postgres.url(database));
    sandbox.run(&["backup", "ahead.gz", "--data", "data"]).ok();
    sandbox.run(&["restore", "ahead.gz", "--log", &old]).ok();
    sandbox.serve_shared(&["--log", &old, "--data", "one"]).terminate();

    let salvage = |until: &str| sandbox.run(&["salvage", "--data", "one", "--into", "salvaged", "--until", until]);
    salvage("2020-01-01T00:00:00Z").fails_with(&["the log begins only at"]);
    let said = salvage(&(start + SignedDuration::from_hours(2)).to_string()).ok();
    says(&said, &["copy of a log in PostgreSQL", "fairlog backup FILE --data salvaged", "empty database"]);
    sandbox.run(&["backup", "salvaged.gz", "--data", "salvaged"]).ok();
    sandbox.run(&["restore", "salvaged.gz", "--log", &new]).ok();

    let daemon = sandbox.serve_shared(&["--log", &new, "--data", "one-new"]);
    assert_eq!(daemon.call("GET", "/v1/workloads/a/endless", "").status, 404);
    let since: Timestamp = daemon.submit(job("a/new", 1, json!({})))["since"].as_str().unwrap().parse().unwrap();
    assert!(since <= Timestamp::now());
}
