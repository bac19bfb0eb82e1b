//! Stores that released builds wrote, and stores of builds that are newer than this one.
//!
//! `tests/released/format-1` was written by commit 15f8d85, under `HistoricalBorrowing`. Beside it are that build's answers
//! to some calls, without their sentences.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::*;

const LAST_EVENT: u64 = 844;

fn released_store() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_folder(&project("tests/released/format-1"), &sandbox.path("data"));
    sandbox.write("data/token", "secret");
    sandbox
}

/// Fields may be added, and nothing else may change.
#[track_caller]
fn assert_includes(answer: &Value, released: &Value, place: &str) {
    match released {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_includes(&answer[name], value, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(answer.as_array().map(Vec::len), Some(items.len()), "{place}");
            for (index, item) in items.iter().enumerate() {
                assert_includes(&answer[index], item, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(answer, released, "{place}"),
    }
}

/// The same events, and the same shares at a hundred moments.
fn assert_same_past(api: &Api) {
    let answers = GzDecoder::new(File::open(project("tests/released/format-1.answers.jsonl.gz")).unwrap());
    let mut moments = 0;
    for line in BufReader::new(answers).lines() {
        let call: Value = line.unwrap().parse().unwrap();
        let path = call["path"].as_str().unwrap();
        let until = if path.contains("at=") { String::new() } else { format!("&to={LAST_EVENT}") };
        assert_includes(&api.get(&format!("{path}{until}")), &call["answer"], path);
        moments += usize::from(path.starts_with("/v1/shares"));
    }
    assert_eq!(moments, 100);
    assert_eq!(api.get("/v1/verify")["verdict"], "Intact");
}

fn format_of(sandbox: &Sandbox) -> Value {
    fs::read_to_string(sandbox.path("data/store.json")).unwrap().parse::<Value>().unwrap()["format"].take()
}

#[test]
fn a_released_store_is_read_without_being_upgraded() {
    let sandbox = released_store();
    sandbox.run(&["verify", "--data", "data"]).ok();
    assert_same_past(&sandbox.serve(&["--read-only"]));
    assert_eq!(format_of(&sandbox), 1);
}

#[test]
fn the_new_defaults_begin_at_a_logged_event_and_the_past_stays() {
    let sandbox = released_store();
    let daemon = sandbox.serve(&["--allow-time-jump"]);
    let upgrades = daemon.get("/v1/events?type=RulesUpgraded")["items"].take();
    assert_eq!(upgrades.as_array().unwrap().len(), 1);
    assert!(upgrades[0]["seq"].as_u64().unwrap() > LAST_EVENT);
    daemon.submit(job("vision/new", 8, json!({"checkpointInterval": "10m"})));
    let exposure = |query: &str| daemon.get(&format!("/v1/workloads/{query}"))["exposure"].take();
    assert!(exposure("vision/new/explain")["leastShareRatio"].is_number(), "work is protected from now on");
    let first = daemon.get("/v1/events?type=WorkloadAdmitted&limit=1")["items"][0].take();
    let then = exposure(&format!("{}/explain?at={}", first["workload"].as_str().unwrap(), first["seq"]));
    assert!(then["minRunTimeUntil"].is_string() && then["leastShareRatio"].is_null(), "{then}");
    assert_same_past(&daemon);
    daemon.terminate();
    assert_eq!(format_of(&sandbox), 2);

    fs::remove_dir_all(sandbox.path("data/cache")).unwrap();
    let daemon = sandbox.serve(&[]);
    eventually("cache/ is whole", || daemon.call("GET", "/v1/events?type=RulesUpgraded", "").status == 200);
    assert_same_past(&daemon);
    assert_eq!(daemon.get("/v1/events?type=RulesUpgraded")["items"], upgrades);
}

#[test]
fn an_export_of_a_released_store_imports_with_the_same_past() {
    let original = released_store();
    let sandbox = Sandbox::new();
    sandbox.write("export.jsonl", original.run(&["export", "--data", "data"]).ok());
    sandbox.run(&["import", "export.jsonl", "--data", "data"]).ok();
    assert_same_past(&sandbox.serve(&["--allow-time-jump"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_released_log_in_postgresql_is_upgraded_by_its_first_leader_and_keeps_its_past() {
    let postgres = postgres::Postgres::start();
    let url = postgres.url("postgres");
    let sandbox = Sandbox::new();
    sandbox.write("export.jsonl", released_store().run(&["export", "--data", "data"]).ok());
    sandbox.run(&["import", "export.jsonl", "--log", &url]).ok();
    let daemon = sandbox.serve_shared(&["--log", &url, "--allow-time-jump"]);
    eventually("the rules are upgraded", || daemon.get("/v1/events?type=RulesUpgraded")["items"] != json!([]));
    assert_same_past(&daemon);
    says(&sandbox.run(&["export", "--log", &url]).ok(), &[r#"{"fairlog":2,"#]);
}

#[test]
fn an_old_decision_keeps_its_evidence_and_says_when_the_rules_of_today_differ() {
    let sandbox = released_store();
    let daemon = sandbox.serve(&["--read-only"]);
    let mut verdicts = std::collections::BTreeSet::new();
    for preemption in daemon.all("/v1/preemptions?", 500) {
        let replay = daemon.get(&format!("/v1/decisions/{}/replay", preemption["decision"]));
        let agrees = replay["matches"].as_bool().unwrap();
        let opinion = replay["opinion"]["summary"].as_str().unwrap();
        says(opinion, &["Version 1 of the rules", if agrees { "the same decision" } else { "would differ" }]);
        verdicts.insert(agrees);

        let (victim, rule) =
            (preemption["workload"].as_str().unwrap(), preemption["evidence"]["rule"].as_str().unwrap());
        let explanation = daemon.get(&format!("/v1/workloads/{victim}/explain?at={}", preemption["seq"]));
        says(&explanation["paragraphs"].to_string(), &[&format!("The rule was {rule}")]);
    }
    assert_eq!(verdicts.len(), 2, "some decisions stand, and some would not");
}

#[test]
fn a_store_of_a_newer_build_is_refused_as_newer_and_left_alone() {
    let sandbox = released_store();
    let manifest = fs::read_to_string(sandbox.path("data/store.json")).unwrap().parse().unwrap();
    sandbox.write("data/store.json", merged(manifest, json!({"format": 99})).to_string());
    let before = contents(&sandbox.path("data"));
    for command in ["serve", "verify", "export"] {
        let ran = sandbox.run(&[command, "--data", "data"]);
        ran.fails_with(&["newer"]);
        assert!(!ran.stderr().contains("damaged"), "{}", ran.stderr());
    }
    assert!(contents(&sandbox.path("data")) == before);
}
