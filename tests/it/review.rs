//! Replay, verify, diff, audit and usage.

use fairlog::{
    model::{Entry, Event},
    store::log::Appender,
};
use serde_json::{Value, json};

use crate::{properties::history, support::*};

#[test]
fn from_a_killed_job_the_demo_leads_to_the_mistake_its_author_and_what_would_have_been() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.start(sandbox.command(&["demo"]));
    let welcome = daemon.welcome();
    let victim = welcome.split(" explain ").nth(1).unwrap().split_whitespace().next().unwrap();
    let mistake = "gitops-pipeline changed Cohort/research: spec.fairSharing.weight from 2 to 0.2";
    says(&daemon.cli(&["explain", victim]).ok(), &["it was preempted by", mistake]);
    says(
        &daemon.cli(&["audit", "--from", "2d ago"]).ok(),
        &["preemptions", &format!("In the course of it, {mistake}")],
    );
    says(&daemon.cli(&["shares", "--from", "7d ago"]).ok(), &["Cohort/research", "█"]);

    let diff = daemon.get("/v1/diff?from=2d%20ago");
    assert_eq!(
        (&diff["objects"][0]["action"], each(&diff["objects"][0]["changes"], "actor")),
        (&json!("unchanged"), json!(["gitops-pipeline", "platform-oncall"]))
    );
    let [mistake, repair] = [0, 1].map(|n| diff["objects"][0]["changes"][n]["seq"].to_string());
    let answer = daemon.cli(&["whatif", "--without", &mistake, "--to", &repair, "-o", "json"]).json();
    let preemptions = |of: &Value| of["preemptions"].as_u64().unwrap();
    assert!(preemptions(&answer["policies"][0]) + 10 < preemptions(&answer["actual"]), "{answer}");
    says(&daemon.cli(&["verify"]).ok(), &["replay the same"]);
}

#[test]
fn every_preemption_replays_the_same_with_its_steps() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&random::scenario(11, 200));
    let preemptions = daemon.all("/v1/preemptions?", 500);
    assert!(preemptions.len() > 20);
    for preemption in preemptions {
        let replay = daemon.get(&format!("/v1/decisions/{}/replay", preemption["decision"]));
        let has = |field: &str, value: &str, key: &Value| {
            replay["steps"].as_array().unwrap().iter().any(|step| step[field] == value && step["workload"] == *key)
        };
        assert!(
            replay["matches"] == true
                && has("verdict", "Taken", &preemption["workload"])
                && has("outcome", "Chosen", &preemption["by"]),
            "{replay}"
        );
    }
}

#[test]
fn verify_tells_a_wrong_decision_from_damage() {
    let entries: Vec<Entry> = history(3, 30).0.into_iter().map(|(entry, _)| entry).collect();
    let (place, seq) = entries
        .iter()
        .enumerate()
        .rev()
        .find_map(|(place, entry)| {
            Some((place, entry.numbered().find(|(_, event)| matches!(event, Event::WorkloadAdmitted { .. }))?.0))
        })
        .unwrap();
    let store = |is_wrong: bool| {
        let (sandbox, mut entries) = (Sandbox::new(), entries.clone());
        let entry = &mut entries[place];
        if let (true, (_, Event::WorkloadAdmitted { evidence: Some(evidence), .. })) =
            (is_wrong, &mut entry.events[(seq.0 - entry.first.0) as usize])
        {
            evidence.borrowing_height = 99;
        }
        Appender::open(&sandbox.path("data")).unwrap().append_sealed(&entries).unwrap();
        sandbox.write("data/token", "secret");
        sandbox
    };
    let verify = |sandbox: &Sandbox| {
        let ran = sandbox.run(&["verify", "--data", "data", "-o", "json"]);
        let mut result: Value = serde_json::from_slice(&ran.0.stdout).unwrap();
        (ran.0.status.code().unwrap(), result["verdict"].take(), result["firstDifference"]["seq"].take())
    };
    assert_eq!(verify(&store(false)), (0, json!("Intact"), Value::Null));
    let wrong = store(true);
    assert_eq!(verify(&wrong), (1, json!("Differs"), json!(seq)));
    assert_eq!(wrong.serve(&["--read-only"]).get(&format!("/v1/decisions/{seq}/replay"))["matches"], false);

    let damaged = store(false);
    let sealed = damaged.path("data/log/0000000000000001.sealed");
    let mut bytes = std::fs::read(&sealed).unwrap();
    bytes[200] ^= 1;
    std::fs::write(sealed, bytes).unwrap();
    damaged.run(&["verify", "--data", "data"]).fails_with(&["0000000000000001.sealed is damaged"]);
}

#[test]
fn a_log_with_an_impossible_event_is_refused_as_damaged() {
    let mut entries: Vec<Entry> = history(3, 10).0.into_iter().map(|(entry, _)| entry).collect();
    let last = entries.last().unwrap();
    let event = Event::WorkloadCheckpointed { workload: "a/nobody".parse().unwrap(), attempt: 1 };
    entries.push(Entry { first: last.last().next(), events: vec![(0, event)], ..last.clone() });
    let sandbox = Sandbox::new();
    Appender::open(&sandbox.path("data")).unwrap().append_sealed(&entries).unwrap();
    for command in [&["verify"][..], &["serve", "--listen", "127.0.0.1:0"]] {
        sandbox.run(&[command, &["--data", "data"]].concat()).fails_with(&["a/nobody", "impossible"]);
    }
}

#[test]
fn a_diff_gives_fields_authors_shares_and_workloads_and_a_dry_run_changes_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(4, &[("a", 0), ("b", 0)], &[]));
    let _ = ["a/w", "b/w"].map(|key| daemon.submit(job(key, 4, json!({"gracePeriod": "0s"}))));
    let (from, pool) =
        (daemon.get("/v1/log")["seq"].take(), kueue("Cohort", "lab", json!({"resourceGroups": gpus(&[("a100", 0)])})));
    sandbox.write("change.json", json!([queue("b", 4, json!({})), pool]).to_string());
    says(
        &daemon.cli(&["apply", "--dry-run", "-f", "change.json"]).ok(),
        &["ClusterQueue/b configured (dry run)", "a/w was preempted by b/w", "b/w was admitted"],
    );
    assert_eq!(daemon.phase("a/w"), "Admitted");

    daemon.cli(&["apply", "-f", "change.json", "-m", "b buys the pool"]).ok();
    let diff = daemon.get(&format!("/v1/diff?from={from}"));
    let path = "spec.resourceGroups[0].flavors[a100].resources[nvidia.com/gpu].nominalQuota";
    assert_eq!(diff["objects"][1]["fields"], json!([{"path": path, "from": "0", "to": "4"}]));
    assert_eq!(
        (&diff["objects"][1]["changes"][0]["actor"], &diff["objects"][1]["changes"][0]["message"]),
        (&json!("admin"), &json!("b buys the pool"))
    );
    assert_eq!([&diff["shares"][0]["from"]["weightedShare"], &diff["shares"][0]["to"]["weightedShare"]], [1000, 0]);
    assert_eq!(
        [&diff["admitted"]["byQueue"], &diff["preempted"]["byQueue"], &diff["finished"]["byQueue"]],
        [&json!({"b": 1}), &json!({"a": 1}), &json!({})]
    );
    says(&daemon.cli(&["diff", "--from", &from.to_string()]).ok(), &[&format!("{path}: 0 -> 4"), "1000 -> 0"]);
}

fn audit(objects: Value, steps: Value, query: &str) -> Value {
    let steps: Vec<Value> =
        [json!({"at": "0s", "apply": objects})].into_iter().chain(steps.as_array().unwrap().clone()).collect();
    Sandbox::new().serve_past(&json!({"until": "12h", "steps": steps})).get(&format!("/v1/audit?{query}"))
}

#[track_caller]
fn finding<'a>(audit: &'a Value, kind: &str) -> &'a Value {
    audit["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["kind"] == kind)
        .unwrap_or_else(|| panic!("no {kind} in {audit}"))
}

fn at(time: &str, step: Value) -> Value {
    merged(json!({"at": time}), step)
}

#[test]
fn an_audit_of_a_quiet_day_shows_that_every_promise_held() {
    let steps = json!([
        at("1h", submit("a/w", 8, json!({"gracePeriod": "30s"}))),
        at("2h", submit("b/w", 4, json!({"runFor": "1h"})))
    ]);
    let audit = audit(lab(0, &[("a", 4), ("b", 4)], &[]), steps, "");
    assert_eq!((&audit["findings"], &audit["admissions"], &audit["preemptions"]), (&json!([]), &json!(3), &json!(1)));
    assert_eq!(each(&audit["checks"], "held"), json!([true; 11].to_vec()));
}

#[test]
fn an_audit_finds_waits_within_quota_and_beside_idle_capacity() {
    let meek = queue("b", 4, json!({"preemption": {"reclaimWithinCohort": "Never"}, "queueingStrategy": "StrictFIFO"}));
    let steps = json!([
        at("1h", submit("a/w", 6, json!({"runFor": "3h"}))),
        at("2h", submit("b/w", 4, json!({}))),
        at("3h", submit("b/small", 1, json!({})))
    ]);
    let audit = audit(lab(0, &[("a", 4), ("b", 4)], &[meek]), steps, "");
    let (within, idle) = (finding(&audit, "WaitedWithinQuota"), finding(&audit, "IdleCapacity"));
    assert_eq!(
        [&within["from"], &within["to"], &idle["from"]],
        ["2026-01-01T02:00:00Z", "2026-01-01T04:00:00Z", "2026-01-01T03:00:00Z"]
    );
    says(within["cause"].as_str().unwrap(), &["reclaimWithinCohort is Never"]);
    says(idle["cause"].as_str().unwrap(), &["StrictFIFO", "b/w"]);
}

#[test]
fn an_audit_finds_repeated_and_lopsided_preemptions_and_starvation() {
    let pokes = (2..5).map(|hour| at(&format!("{hour}h"), submit(&format!("b/w{hour}"), 1, json!({"runFor": "1m"}))));
    let steps: Value = [at("1h", submit("a/big", 8, json!({})))].into_iter().chain(pokes).collect();
    let found = audit(lab(0, &[("a", 4), ("b", 4)], &[]), steps, "");
    assert_eq!(
        [&finding(&found, "RepeatedPreemption")["count"], &finding(&found, "PreemptedForFarSmaller")["count"]],
        [3, 8]
    );

    let stream =
        (0..20).map(|n| at(&format!("{}m", 1 + 30 * n), submit(&format!("a/w{n}"), 1, json!({"runFor": "1h"}))));
    let mut steps: Vec<Value> = stream.collect();
    steps.insert(1, at("2m", submit("b/big", 8, json!({}))));
    let found = audit(lab(8, &[("a", 0), ("b", 0)], &[]), steps.into(), "");
    assert_eq!(
        finding(&found, "Starvation")["summary"],
        "b/big, which needs 8 nvidia.com/gpu, waited 10h29m, while 19 smaller workloads were admitted"
    );
}

#[test]
fn an_audit_finds_a_loop_that_rule_l1_stopped() {
    let own = queue("a", 0, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let jobs = [job("a/small", 2, json!({})), job("a/urgent", 10, json!({"priority": 1})), job("b/mid", 9, json!({}))];
    let found = audit(lab(10, &[("a", 0), ("b", 0)], &[fair(), own]), json!([{"at": "1h", "submit": jobs}]), "burst=5");
    says(finding(&found, "HeldBackByTries")["cause"].as_str().unwrap(), &["rule L1"]);
    says(finding(&found, "PreemptionBurst")["summary"].as_str().unwrap(), &["at once", "1h after simulation created"]);
}

#[test]
fn an_audit_finds_a_swap_of_any_period() {
    let objects = lab(4, &[("a", 0), ("b", 0)], &[historical("30m", "90m")]);
    let steps = json!([at("1m", submit("a/w", 4, json!({}))), at("2m", submit("b/w", 4, json!({})))]);
    says(finding(&audit(objects, steps, ""), "PreemptionLoop")["summary"].as_str().unwrap(), &["a/w", "b/w"]);
}

#[test]
fn an_audit_finds_usage_that_stays_above_a_lowered_quota() {
    let steps = json!([at("1m", submit("a/w", 10, json!({}))), {"at": "1h", "apply": [queue("a", 6, json!({}))]}]);
    let found = audit(lab(0, &[("a", 10)], &[]), steps, "");
    let above = finding(&found, "UsageAboveQuota");
    assert_eq!([&above["from"], &above["to"]], ["2026-01-01T01:00:00Z", "2026-01-01T12:00:00Z"]);
    says(above["summary"].as_str().unwrap(), &["10", "6"]);
}

#[test]
fn a_wait_after_a_preemption_counts_and_so_does_the_time_to_finish() {
    let own = queue("a", 4, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("a", 4)], &[own]), "submit": [job("a/low", 4, json!({"runFor": "2h"}))]},
        at("1h", submit("a/high", 4, json!({"runFor": "9h", "priority": 1}))),
    ]);
    let summary = simulate(&json!({"steps": steps}), &[]).json();
    let longest_hours = |kind: &str| summary[kind]["longestSeconds"].as_f64().unwrap() / 3600.0;
    assert_eq!(["waits", "firstWaits", "waitsAfterEviction", "turnaround"].map(longest_hours), [9.0, 0.0, 9.0, 11.0]);
    assert_eq!(summary["resources"][GPU]["unsavedHours"], 4);
}

#[test]
fn a_message_stays_text_in_a_markdown_timeline() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    daemon.post("/v1/apply?message=a%7Cb%0A%3Cimg%3E%5Bx%5D(y)", fair());
    says(
        &daemon.cli(&["audit", "-o", "markdown"]).ok(),
        &["| Change | admin created Configuration", r"a\|b\\n\<img\>\[x\](y)"],
    );
}

#[test]
fn usage_is_exact_for_any_interval_across_changes_of_quota() {
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("a", 4), ("b", 4)], &[]), "submit": [job("a/w", 6, json!({"labels": {"project": "x"}}))]},
        {"at": "12h", "apply": [queue("a", 2, json!({})), queue("b", 6, json!({}))]},
        {"at": "30h", "submit": [job("b/w", 4, json!({"runFor": "1h"}))]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": "48h", "steps": steps}));
    let hours = |query: &str, row: usize| {
        let usage = &daemon.get(&format!("/v1/usage?{query}"))["items"][row]["resources"][GPU];
        ["nominalHours", "usedHours", "unusedHours", "borrowedHours", "preemptedHours"]
            .map(|field| usage[field].as_f64())
    };
    assert_eq!(hours("", 0), [120.0, 282.0, 2.0, 164.0, 180.0].map(Some));
    assert_eq!(hours("", 1), [264.0, 4.0, 260.0, 0.0, 0.0].map(Some));
    assert_eq!(hours("from=2026-01-01T11:30:00Z&to=2026-01-01T12:15:00Z", 0), [2.5, 4.5, 0.0, 2.0, 0.0].map(Some));
    assert_eq!(hours("by=cohort,flavor", 0), [384.0, 286.0, 98.0, 0.0, 180.0].map(Some));
    assert_eq!(hours("by=label:project", 1), [None, Some(282.0), None, None, Some(180.0)]);

    let csv = daemon
        .cli(&[
            "usage",
            "--by",
            "namespace",
            "--per",
            "day",
            "--time-zone",
            "Asia/Tokyo",
            "--to",
            "2026-01-03",
            "-o",
            "csv",
        ])
        .ok();
    assert_eq!(
        csv.lines().skip(1).collect::<Vec<_>>(),
        [
            "2026-01-01T09:00:00+09:00,2026-01-02T00:00:00+09:00,a,nvidia.com/gpu,,90,,,0,,1,0,0,0,0,false,0,,,0",
            "2026-01-02T00:00:00+09:00,2026-01-03T00:00:00+09:00,a,nvidia.com/gpu,,138,,,90,,0,3600,3600,3600,1,false,180,,,0",
            "2026-01-02T00:00:00+09:00,2026-01-03T00:00:00+09:00,b,nvidia.com/gpu,,4,,,0,,1,0,0,0,0,false,0,3600,3600,0",
        ]
    );
    daemon.call("GET", "/v1/usage?by=team", "").refused(400, &["by:", "label:KEY"]);
    daemon.call("GET", "/v1/usage?timeZone=Mars", "").refused(400, &["not a time zone"]);
}

#[test]
fn the_fairness_error_is_the_part_of_contested_borrowing_that_went_astray() {
    // Nobody preempts, so a keeps 6 and b keeps 2, although b's weight entitles it to 6.
    let jobs =
        [job("a/w", 6, json!({})), job("b/w", 2, json!({})), job("a/more", 6, json!({})), job("b/more", 6, json!({}))];
    let objects = lab(8, &[("a", 0), ("b", 0)], &[queue("b", 0, json!({"fairSharing": {"weight": 3}}))]);
    let usage = Sandbox::new()
        .serve_past(&json!({"until": "10h", "steps": [{"at": "0s", "apply": objects, "submit": jobs}]}))
        .get("/v1/usage");
    let error = |row: &Value| (row["resources"][GPU]["fairnessError"].as_f64().unwrap() * 1000.0).round();
    assert_eq!([&usage["total"], &usage["items"][0], &usage["items"][1]].map(error), [500.0, 667.0, -667.0]);
}

#[test]
fn a_team_is_due_no_more_than_it_asks_for_and_one_that_is_locked_out_has_an_error() {
    let errors = |jobs: Value| {
        let objects = lab(100, &[("a", 0), ("b", 0)], &[]);
        let scenario = json!({"until": "10h", "steps": [{"at": "0s", "apply": objects, "submit": jobs}]});
        let usage = Sandbox::new().serve_past(&scenario).get("/v1/usage");
        [0, 1].map(|row| usage["items"][row]["resources"][GPU]["fairnessError"].as_f64().map(|it| (it * 100.0).round()))
    };
    let gpus = |key: &str, count: u32| job(key, count, json!({}));
    assert_eq!(errors(json!([gpus("b/w", 1), gpus("a/w", 99), gpus("a/more", 50)])), [Some(0.0), Some(0.0)]);
    assert_eq!(errors(json!([gpus("a/w", 100), gpus("b/w", 1)]))[1], Some(-100.0));
}
