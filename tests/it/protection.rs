//! Work protection: who is preempted for a fairer share, at what cost, and that every job finishes.

use std::collections::BTreeMap;

use fairlog::{
    model::{Event, Millis, Time, WorkloadKey},
    review::{PreemptionCost, WorkKept},
    simulate::{Player, read_scenario},
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    properties::{History, seeds},
    support::*,
};

fn at(time: &str, step: Value) -> Value {
    merged(json!({"at": time}), step)
}

/// Teams without quota of their own, so that every preemption is for a fairer share. Returns each job's length too.
fn contended_pool(seed: u64, allowance: Millis) -> (Value, BTreeMap<String, Millis>) {
    let mut rng = Rng::with_seed(seed);
    let teams = [("a", 0), ("b", 0), ("c", 0), ("d", 0)];
    let teams = &teams[..rng.usize(2..=4)];
    let pool = rng.u32(2..12);
    let protection = json!({"lostWorkAllowance": allowance, "holdAfter": rng.choice(["10m", "2h", "24h"])});
    let policy = merged(protected(rng.choice(["30m", "6h"]).unwrap()), json!({"workProtection": protection}));
    let mut steps = vec![json!({"at": "0s", "apply": lab(pool, teams, &[policy])})];
    let mut lengths = BTreeMap::new();
    let mut minute = 0;
    for number in 0..40 {
        minute += rng.u32(..45);
        let key = format!("{}/w{number}", teams[rng.usize(..teams.len())].0);
        let length = Millis::MINUTE.times(if rng.bool() { rng.i64(1..30) } else { rng.i64(30..900) });
        let fields = json!({"runFor": length, "gracePeriod": "0s"});
        steps.push(at(&format!("{minute}m"), submit(&key, rng.u32(1..=pool), fields)));
        lengths.insert(key, length);
    }
    (json!({"until": "2000h", "steps": steps}), lengths)
}

#[test]
fn jobs_that_restart_all_finish_and_lose_no_more_than_rule_w5_allows() {
    let mut jobs_shielded = 0;
    for seed in seeds(60) {
        let allowance = Millis::MINUTE.times([2, 20, 120][seed as usize % 3]);
        let (scenario, mut unfinished) = contended_pool(seed, allowance);
        let script = read_scenario(&scenario.to_string()).unwrap().value;
        let mut history = History::default();
        Player::play(&script, PreemptionCost { keeps: WorkKept::Nothing, overhead: Millis::ZERO }, &mut history)
            .unwrap();

        let mut started = BTreeMap::<&WorkloadKey, Time>::new();
        let mut lost = BTreeMap::<&WorkloadKey, Millis>::new();
        for (entry, _) in &history.0 {
            for (_, event) in &entry.events {
                match event {
                    Event::WorkloadAdmitted { workload, .. } => _ = started.insert(workload, entry.time),
                    Event::WorkloadPreempted(preempted) => {
                        let loss = lost.entry(&preempted.workload).or_default();
                        *loss += entry.time - started[&preempted.workload];
                    }
                    Event::WorkloadFinished { workload, .. } => {
                        let length = unfinished.remove(workload.as_str()).unwrap();
                        let loss = lost.get(workload).copied().unwrap_or_default();
                        let bound = (allowance.times(4) + length).max(length.times(2));
                        assert!(loss <= bound, "seed {seed}: {workload} of {length} lost {loss}");
                        jobs_shielded += usize::from(loss >= allowance.times(4));
                    }
                    _ => {}
                }
            }
        }
        assert_eq!(unfinished, BTreeMap::new(), "seed {seed}");
    }
    assert!(jobs_shielded > 20, "only {jobs_shielded} jobs lost enough for the rule to matter");
}

#[test]
fn two_long_jobs_that_do_not_fit_together_run_one_after_the_other() {
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("red", 5), ("blue", 5)], &[protected("24h")])},
        at("1m", submit("red/w", 7, json!({"runFor": "6h"}))),
        at("5m", submit("blue/w", 7, json!({"runFor": "6h"}))),
    ]);
    let summary = simulate(&json!({"until": "13h", "steps": steps}), &["--restart"]).json();
    assert_eq!([&summary["finished"], &summary["preemptions"]], [2, 0]);
}

/// `a` has filled the pool with two jobs for ten hours, and `b` asks for half of it.
fn newcomer_after_ten_hours(objects: Value, saver: Value) -> Value {
    json!({"until": "11h", "steps": [
        {"at": "0s", "apply": objects, "submit": [job("a/saver", 2, saver)]},
        at("1m", submit("a/younger", 2, json!({}))),
        at("10h", submit("b/new", 2, json!({}))),
    ]})
}

#[test]
fn the_victim_is_the_job_that_loses_least_and_the_evidence_says_what_it_lost() {
    let objects = lab(4, &[("a", 0), ("b", 0)], &[protected("2h")]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&newcomer_after_ten_hours(objects, json!({"checkpointInterval": "10m"})));
    let preemptions = daemon.get("/v1/preemptions")["items"].take();
    assert_eq!(each(&preemptions, "workload"), json!(["a/saver"]));
    assert_eq!(preemptions[0]["time"], "2026-01-01T10:03:00Z", "the newcomer first waits out the preemptionDelay");
    let evidence = &preemptions[0]["evidence"];
    assert_eq!([&evidence["unsavedTime"], &evidence["cost"], &evidence["lostWorkAllowance"]], ["10m", "10m", "2h"]);
    assert!(evidence["allowance"].is_string(), "{evidence}");
    says(
        &daemon.cli(&["explain", "a/saver"]).ok(),
        &["up to 10m of unsaved work", "Stopping a/younger instead would have cost 10h2m"],
    );
    says(&daemon.cli(&["explain", "a/younger"]).ok(), &["of unsaved work", "checkpointInterval"]);
    let unsaved = daemon.get("/v1/usage")["total"]["resources"][GPU]["unsavedHours"].as_f64().unwrap();
    assert_eq!((unsaved * 60.0).round(), 20.0);
}

#[test]
fn a_queue_gives_its_workloads_a_default_checkpoint_interval() {
    let saving = queue("a", 0, json!({"workloadDefaults": {"checkpointInterval": "20m"}}));
    let objects = lab(4, &[("a", 0), ("b", 0)], &[protected("2h"), saving]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&newcomer_after_ten_hours(objects, json!({"checkpointInterval": "5h"})));
    let preemption = daemon.get("/v1/preemptions")["items"][0].take();
    assert_eq!([&preemption["workload"], &preemption["evidence"]["unsavedTime"]], ["a/younger", "20m"]);
}

#[test]
fn a_reported_checkpoint_makes_a_job_the_cheapest_to_stop() {
    let sandbox = Sandbox::new();
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("a", 2), ("b", 2)], &[protected("2h")]), "submit": [job("a/older", 2, json!({}))]},
        at("1m", submit("a/younger", 2, json!({}))),
    ]);
    sandbox.write("past.json", json!({"until": "1h", "steps": steps}).to_string());
    sandbox.run(&["simulate", "past.json", "--data", "data"]).ok();
    let daemon = sandbox.serve(&["--allow-time-jump"]);
    daemon.cli(&["checkpoint", "a/older"]).ok();
    let explanation = daemon.cli(&["explain", "a/older"]).ok();
    assert!(explanation.contains("last reported a checkpoint") && !explanation.contains("say so"), "{explanation}");
    daemon.submit(job("b/owner", 2, json!({})));
    assert_eq!([daemon.phase("a/older"), daemon.phase("a/younger")], ["Pending", "Admitted"]);
    says(&daemon.cli(&["checkpoint", "a/older"]).ok(), &["Pending", "no checkpoint was noted"]);
    says(&daemon.cli(&["verify"]).ok(), &["replay the same"]);
}

#[test]
fn time_slicing_without_protection_needs_a_minimum_run_time() {
    let policy = merged(protected("2h"), json!({"workProtection": {"enable": false}}));
    simulate(&json!({"steps": [{"at": "0s", "apply": [policy]}]}), &[]).fails_with(&["minAdmitDuration"]);
}

#[test]
fn admission_fair_sharing_does_not_admit_a_workload_only_to_preempt_it() {
    let policy = configuration(json!({"admissionFairSharing": {"usageHalfLifeTime": "1h"}}));
    let team = json!({
        "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"},
        "preemption": {"withinClusterQueue": "LowerPriority"},
    });
    let objects = lab(0, &[("heavy", 8)], &[policy, queue("heavy", 8, team), local_queue("light", "heavy", json!({}))]);
    let urgent = json!({"runFor": "2h", "priority": 100});
    let waiting = [job("light/casual", 8, json!({"runFor": "1h"})), job("heavy/urgent", 8, urgent.clone())];
    let steps = json!([
        {"at": "0s", "apply": objects, "submit": [job("heavy/before", 8, urgent)]},
        {"at": "10m", "submit": waiting},
    ]);
    let summary = simulate(&json!({"steps": steps}), &[]).json();
    assert_eq!([&summary["finished"], &summary["preemptions"]], [3, 0]);
}
