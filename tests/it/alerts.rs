//! The alert rules in `deploy/monitoring/`, on what a real daemon exports.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
    thread,
};

use serde_json::{Value, json};

use crate::support::{postgres::Postgres, *};

const RULES: &str = "deploy/monitoring/alerts.yaml";

/// The value of each series.
type Scrape = BTreeMap<String, f64>;

/// As Prometheus does, it notes in `up` whether the daemon answered.
fn scrape(api: &Api) -> Scrape {
    let Some(reply) = api.try_call("GET", "/metrics", "") else { return [("up".into(), 0.0)].into() };
    assert_eq!(reply.status, 200);
    let samples = reply.text.lines().filter(|line| !line.starts_with('#')).chain(["up 1"]);
    samples
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(name, value)| (name.into(), value.parse().unwrap()))
        .collect()
}

fn scrape_once_above(api: &Api, series: &str, value: f64) -> Scrape {
    eventually(&format!("{series} is above {value}"), || scrape(api)[series] > value);
    scrape(api)
}

#[track_caller]
fn promtool_passes(file: &Path) {
    Ran(Command::new("promtool").args(["test", "rules"]).arg(file).output().unwrap()).ok();
}

/// Each row is what Prometheus scrapes for so many minutes, and the labels of all alerts that fire in the last of them.
#[track_caller]
fn expect_alerts(rows: &[(&Scrape, usize, &[&str])]) {
    let names: BTreeSet<&String> = rows.iter().flat_map(|(scrape, ..)| scrape.keys()).collect();
    let input_series = names.into_iter().map(|name| {
        let value = |scrape: &Scrape| scrape.get(name).map_or("stale ".into(), |value| format!("{value} "));
        let values: String = rows.iter().map(|(scrape, minutes, _)| value(scrape).repeat(*minutes)).collect();
        let (metric, labels) = name.split_once('{').unwrap_or((name, "}"));
        json!({"series": format!(r#"{metric}{{job="j",instance="i",{labels}"#), "values": values.trim()})
    });
    // The free space is that of whichever machine runs the test.
    let firing =
        r#"count without (alertstate, severity, job) (ALERTS{alertstate="firing", alertname!="FairlogDiskSpace"})"#;
    let mut elapsed = 0;
    let checks = rows.iter().map(|(_, minutes, alerts)| {
        elapsed += minutes;
        let samples: Value =
            alerts.iter().map(|labels| json!({"labels": format!("{{{labels}}}"), "value": 1})).collect();
        json!({"expr": firing, "eval_time": format!("{}m", elapsed - 1), "exp_samples": samples})
    });
    let (input_series, checks): (Value, Value) = (input_series.collect(), checks.collect());
    let test = json!({"interval": "1m", "input_series": input_series, "promql_expr_test": checks});
    let sandbox = Sandbox::new();
    sandbox.write("test.json", json!({"rule_files": [project(RULES)], "tests": [test]}).to_string());
    promtool_passes(&sandbox.path("test.json"));
}

#[test]
fn every_series_that_an_alert_uses_is_there_before_anything_has_happened() {
    let sandbox = Sandbox::new();
    let first = scrape(&sandbox.serve_with(&contended()));
    let at_zero = [
        r#"fairlog_admissions_total{cluster_queue="a"}"#,
        r#"fairlog_preemptions_total{cluster_queue="b",reason="InCohortReclamation"}"#,
        r#"fairlog_preempted_resources_total{cluster_queue="a",resource="nvidia.com/gpu"}"#,
        r#"fairlog_longest_wait_seconds{cluster_queue="a"}"#,
        r#"fairlog_waiting_within_quota{cluster_queue="a"}"#,
        r#"fairlog_nominal_quota{node="Cohort/lab",flavor="a100",resource="nvidia.com/gpu"}"#,
        "fairlog_recorder_lag_seconds",
    ];
    for series in at_zero {
        assert_eq!(first.get(series), Some(&0.0), "{series}");
    }
    let rules = fs::read_to_string(project(RULES)).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // That one is only on a shared log, which has a test below.
    for metric in words.filter(|word| word.starts_with("fairlog_") && *word != "fairlog_log_lag_seconds") {
        assert!(
            first.contains_key(metric) || at_zero.iter().any(|it| it.starts_with(&format!("{metric}{{"))),
            "{metric}"
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_own_tests() {
    promtool_passes(&project("deploy/monitoring/alerts.test.yaml"));
}

#[test]
#[ignore = "needs promtool"]
fn a_first_burst_of_preemptions_a_wait_within_quota_and_a_dead_daemon_each_raise_their_alert() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let idle = scrape(&daemon);
    daemon.submit(job("a/borrower", 4, json!({"gracePeriod": "1h"})));
    daemon.submit(job("b/owner", 2, json!({})));
    let (burst, api) = (scrape(&daemon), daemon.api.clone());
    drop(daemon);
    let dead = scrape(&api);

    let preempted = r#"alertname="FairlogPreemptedResources", resource="nvidia.com/gpu""#;
    let waiting = r#"alertname="FairlogWaitingUnderQuota", cluster_queue="b""#;
    expect_alerts(&[
        (&idle, 40, &[]),
        (&burst, 1, &[preempted]),
        (&burst, 65, &[waiting]),
        (&dead, 1, &[]),
        (&dead, 60, &[r#"alertname="FairlogDown", instance="i""#]),
        (&idle, 1, &[]),
    ]);
}

#[test]
#[ignore = "needs promtool"]
fn a_long_wait_a_wrong_clock_and_a_stuck_writer_each_raise_their_alert() {
    let sandbox = Sandbox::new();
    sandbox.write("objects.json", contended().to_string());
    let daemon = sandbox.start(sandbox.command_with_faults(&["serve", "-f", "objects.json"]));
    let api = &daemon.api;
    let stuck = thread::scope(|scope| {
        let _stall = sandbox.stall("fdatasync", "/db");
        scope.spawn(|| api.submit(job("a/large", 4, json!({}))));
        scrape_once_above(api, "fairlog_writer_busy_seconds", 30.0)
    });
    api.submit(job("a/next", 4, json!({})));
    let well = scrape(api);
    sandbox.move_wall_clock(13 * 3600);
    let late = scrape(api);
    fs::remove_file(sandbox.path("clock")).unwrap();
    let skewed = scrape(api);

    let long_wait = r#"alertname="FairlogOldestWait", cluster_queue="a""#;
    expect_alerts(&[
        (&stuck, 1, &[r#"alertname="FairlogWriterStuck", instance="i""#]),
        (&well, 20, &[]),
        (&late, 20, &[long_wait]),
        (&skewed, 1, &[long_wait, r#"alertname="FairlogClockSkew", instance="i""#]),
    ]);
}

#[test]
#[ignore = "needs promtool and PostgreSQL"]
fn a_daemon_without_its_database_raises_an_alert() {
    let (mut postgres, sandbox) = (Postgres::start(), Sandbox::new());
    let daemon = sandbox.serve_shared(&["--log", &postgres.url("postgres")]);
    daemon.post("/v1/apply", contended());
    let connected = scrape(&daemon);
    postgres.halt();
    let cut_off = scrape_once_above(&daemon, "fairlog_log_lag_seconds", 30.0);
    expect_alerts(&[(&connected, 10, &[]), (&cut_off, 1, &[r#"alertname="FairlogLogLag", instance="i""#])]);
}
