//! Run-time limits, room that is held for the first in line, and backfill (section T).

use std::collections::BTreeMap;

use fairlog::model::{Backfill, Event, Millis, Time};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    properties::{self, seeds},
    support::*,
};

pub fn backfill_of(event: &Event) -> Option<&Backfill> {
    match event {
        Event::WorkloadAdmitted { evidence, .. } => evidence.as_ref()?.backfill.as_ref(),
        _ => None,
    }
}

/// A job that runs exactly as long as it says, and stops at once.
fn timed(length: &str) -> Value {
    json!({"runFor": length, "maxRunTime": length, "gracePeriod": "0s"})
}

fn untimed(length: &str) -> Value {
    json!({"runFor": length})
}

/// The queue `a`, alone with 8 GPUs.
fn lone_queue(settings: Value) -> Value {
    lab(0, &[("a", 8)], &[]).as_array().unwrap().iter().map(|object| with_settings(object, &settings)).collect()
}

fn with_settings(object: &Value, settings: &Value) -> Value {
    if object["kind"] == "ClusterQueue" { merged(object.clone(), json!({"spec": settings})) } else { object.clone() }
}

#[test]
fn t2_at_its_limit_a_workload_gets_its_grace_period_and_then_times_out() {
    let sandbox = Sandbox::new();
    let steps = [
        json!({"at": "0s", "apply": lone_queue(json!({"workloadDefaults": {"maxRunTime": "1h"}}))}),
        merged(json!({"at": "1m"}), submit("a/long", 8, json!({"runFor": "5h", "gracePeriod": "2m"}))),
        merged(json!({"at": "2m"}), submit("a/exact", 8, timed("2h"))),
    ];
    let daemon = sandbox.serve_past(&json!({"steps": steps}));
    let [long, exact] = ["long", "exact"].map(|name| daemon.get(&format!("/v1/workloads/a/{name}")));
    assert_eq!((&long["outcome"], &exact["outcome"]), (&json!("TimedOut"), &json!("Succeeded")));
    let time = |workload: &Value, field: &str| workload[field].as_str().unwrap().parse::<Time>().unwrap();
    assert_eq!(time(&long, "since") - time(&long, "submittedAt"), Millis::MINUTE.times(62));
    says(&daemon.cli(&["events"]).ok(), &["a/long was evicted: it reached its run-time limit", "a/long timed out"]);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn t1_each_run_has_the_whole_limit_and_a_later_cap_spares_the_run_under_way() {
    let urgent = merged(untimed("10m"), json!({"priority": 1}));
    let preempting = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let capped = lone_queue(merged(preempting.clone(), json!({"workloadLimits": {"maxRunTime": "5m"}})));
    play(
        lone_queue(preempting),
        &[
            ("0s", submit("a/job", 8, json!({"maxRunTime": "1h", "gracePeriod": "0s"})), &["a/job"]),
            ("50m", submit("a/urgent", 8, urgent), &["a/urgent"]),
            ("61m", json!({"apply": capped}), &["a/job"]),
            ("119m", json!({}), &["a/job"]),
            ("120m", submit("a/next", 8, json!({})), &["a/next"]),
            ("125m", json!({}), &[]),
        ],
    );
}

#[test]
fn t1_a_limit_above_the_queues_cap_is_refused_and_no_client_can_report_a_timeout() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lone_queue(json!({"workloadLimits": {"maxRunTime": "2h"}})));
    let submit = |limit| daemon.call("POST", "/v1/workloads", job("a/job", 1, json!({"maxRunTime": limit})));
    submit("3h").refused(400, &["3h is above the 2h that ClusterQueue/a allows"]);
    submit("0s").refused(400, &["use at least 1s"]);
    assert!(submit("2h").expect(201)["runsUntil"].is_string());
    daemon
        .call("POST", "/v1/workloads/a/job/finish", json!({"outcome": "TimedOut"}))
        .refused(400, &["only the daemon"]);
    let contradictory = json!({"workloadLimits": {"maxRunTime": "2h"}, "workloadDefaults": {"maxRunTime": "3h"}});
    daemon.call("POST", "/v1/apply", lone_queue(contradictory)).refused(400, &["above the 2h of workloadLimits"]);
}

#[test]
fn t4_room_is_held_only_after_the_limit_and_only_on_the_flavor_that_the_holder_would_take() {
    let settings = json!({"overtakingLimit": "10m", "resourceGroups": gpus(&[("a100", 8), ("t4", 2)])});
    let mut objects = lone_queue(settings);
    objects.as_array_mut().unwrap().push(kueue("ResourceFlavor", "t4", json!({})));
    play(
        objects,
        &[
            ("0s", submit("a/first", 4, untimed("1h")), &["a/first"]),
            ("1m", submit("a/gang", 8, untimed("1h")), &["a/first"]),
            ("2m", submit("a/early", 3, untimed("5m")), &["a/early", "a/first"]),
            ("11m", submit("a/late", 3, untimed("5h")), &["a/first"]),
            ("12m", submit("a/other", 2, untimed("5h")), &["a/first", "a/other"]),
            ("60m", json!({}), &["a/gang", "a/other"]),
        ],
    );
}

#[test]
fn t3_a_hold_that_could_never_gather_enough_holds_nothing_and_binds_no_other_queue() {
    let never = json!({"preemption": {"reclaimWithinCohort": "Never"}});
    let more =
        [configuration(json!({"overtakingLimit": "1m"})), queue("a", 0, never), local_queue("a", "a", json!({}))];
    play(
        lab(8, &[("b", 0)], &more),
        &[
            ("0s", submit("b/stays", 3, json!({})), &["b/stays"]),
            ("0s", submit("a/six", 6, json!({})), &["b/stays"]),
            ("5m", submit("a/one", 1, json!({})), &["a/one", "b/stays"]),
            ("6m", submit("a/five", 5, json!({})), &["a/one", "b/stays"]),
            ("9m", submit("a/held", 2, json!({})), &["a/one", "b/stays"]),
            ("10m", submit("b/free", 4, untimed("1m")), &["a/one", "b/free", "b/stays"]),
            ("12m", json!({"finish": ["a/one"]}), &["a/five", "b/stays"]),
        ],
    );
}

fn backfill_story() -> Vec<(&'static str, Value, &'static [&'static str])> {
    vec![
        ("0s", submit("a/first", 4, timed("1h")), &["a/first"]),
        ("0s", submit("a/gang", 7, timed("1h")), &["a/first"]),
        ("10m", submit("a/long", 2, timed("3h")), &["a/first"]),
        ("10m", submit("a/unknown", 2, untimed("1m")), &["a/first"]),
        ("10m", submit("a/slow-to-stop", 3, merged(timed("50m"), json!({"gracePeriod": "1s"}))), &["a/first"]),
        ("10m", submit("a/short", 2, timed("50m")), &["a/first", "a/short"]),
        ("11m", submit("a/spare", 1, untimed("9h")), &["a/first", "a/short", "a/spare"]),
        ("12m", submit("a/one-more", 1, untimed("9h")), &["a/first", "a/short", "a/spare"]),
        ("60m", json!({}), &["a/gang", "a/spare"]),
    ]
}

#[test]
fn t6_held_room_goes_to_what_ends_in_time_and_to_what_the_holder_will_not_need() {
    play(lone_queue(json!({"overtakingLimit": "5m"})), &backfill_story());
}

#[test]
fn explain_names_the_holder_and_why_a_workload_may_use_its_room() {
    let setup = json!({"at": "0s", "apply": lone_queue(json!({"overtakingLimit": "5m"}))});
    let story = backfill_story().into_iter().take(8).map(|(at, step, _)| merged(json!({"at": at}), step));
    let steps: Value = [setup].into_iter().chain(story).collect();
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": "13m", "steps": steps}));
    for (name, parts) in [
        ("gang", &["overtaking limit of 5m", "held for it", "reach their run-time limits by", "T01:00:00Z"][..]),
        ("one-more", &["held for a/gang", "its maxRunTime and its grace period end by", "T01:00:00Z"]),
        ("short", &["reaches its run-time limit at", "started as backfill", "held for a/gang: it ends by"]),
        ("spare", &["started as backfill", "held for a/gang, which will not need it"]),
    ] {
        let explanation = daemon.cli(&["explain", &format!("a/{name}")]).ok();
        says(&explanation.split_whitespace().collect::<Vec<_>>().join(" "), parts);
    }
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn t7_room_that_waits_for_a_minimum_run_time_goes_to_a_workload_that_ends_before_that() {
    play(
        lab(8, &[("a", 0), ("b", 0)], &[historical("24h", "1h")]),
        &[
            ("0s", submit("b/one", 3, json!({"gracePeriod": "0s"})), &["b/one"]),
            ("0s", submit("b/two", 3, json!({"gracePeriod": "0s"})), &["b/one", "b/two"]),
            ("10m", submit("a/due", 4, json!({})), &["b/one", "b/two"]),
            ("20m", submit("b/long", 1, timed("2h")), &["b/one", "b/two"]),
            ("21m", submit("b/short", 2, timed("30m")), &["b/one", "b/short", "b/two"]),
            ("55m", json!({}), &["b/one", "b/two"]),
        ],
    );
}

const OVERTAKING_LIMIT: Millis = Millis::MINUTE.times(20);
const LONGEST_LIMIT: Millis = Millis::MINUTE.times(120);

/// More work than a lone queue can do. `fields` makes a job's fields from its limit.
fn overloaded_queue(seed: u64, mut fields: impl FnMut(Millis) -> Value) -> Vec<(Time, Event)> {
    let mut rng = Rng::with_seed(seed);
    let mut steps = vec![json!({"at": "0s", "apply": lone_queue(json!({"overtakingLimit": OVERTAKING_LIMIT}))})];
    let mut minute = 0;
    for number in 0..50 {
        minute += rng.u32(..15);
        let gpus = if rng.u8(..5) == 0 { rng.u32(5..=8) } else { rng.u32(1..4) };
        let fields =
            merged(json!({"gracePeriod": "0s"}), fields(Millis::SECOND.times(rng.i64(60..=7200) >> rng.u32(..3))));
        steps.push(merged(json!({"at": format!("{minute}m")}), submit(&format!("a/w{number:02}"), gpus, fields)));
    }
    let entries = properties::play(&json!({"steps": steps})).0.into_iter().map(|(entry, _)| entry);
    entries.flat_map(|entry| entry.events.into_iter().map(move |(_, event)| (entry.time, event))).collect()
}

fn starts(events: &[(Time, Event)]) -> BTreeMap<String, Time> {
    let admissions = events.iter().filter(|(_, event)| matches!(event, Event::WorkloadAdmitted { .. }));
    admissions.map(|(time, event)| (event.workload().unwrap().to_string(), *time)).collect()
}

#[test]
fn backfill_never_makes_a_holder_start_later_than_it_would_without() {
    let mut compared = 0;
    for seed in seeds(60) {
        let with = overloaded_queue(seed, |limit| json!({"runFor": limit, "maxRunTime": limit}));
        let without = overloaded_queue(seed, |limit| json!({"runFor": limit}));
        // Up to the first backfill, the two histories are the same.
        let Some(first) = with.iter().find_map(|(_, event)| backfill_of(event)) else { continue };
        let holder = first.holder.to_string();
        assert_eq!(starts(&with)[&holder], starts(&without)[&holder], "seed {seed}");
        compared += 1;
    }
    assert!(compared > 50, "only {compared} histories had a backfill");
}

#[test]
fn whenever_jobs_end_a_holder_starts_by_the_time_that_backfill_counted_on_and_nobody_waits_without_bound() {
    for seed in seeds(60) {
        let mut rng = Rng::with_seed(seed);
        let events =
            overloaded_queue(seed, |limit| json!({"runFor": Millis(rng.i64(1..2 * limit.0)), "maxRunTime": limit}));
        let starts = starts(&events);
        for backfill in events.iter().filter_map(|(_, event)| backfill_of(event)) {
            assert!(starts[&backfill.holder.to_string()] <= backfill.holder_start, "seed {seed}: {backfill:?}");
        }
        // Once a workload is first in line and has waited for the overtaking limit, one run-time limit is enough.
        let mut all_ahead_started = Time(0);
        for (submitted, event) in events.iter().filter(|(_, event)| matches!(event, Event::WorkloadSubmitted { .. })) {
            let start = starts[&event.workload().unwrap().to_string()];
            assert!(start <= all_ahead_started.max(*submitted + OVERTAKING_LIMIT) + LONGEST_LIMIT, "seed {seed}");
            all_ahead_started = all_ahead_started.max(start);
        }
    }
}

#[test]
fn a_trace_gives_its_jobs_their_time_limits_and_never_cuts_one_short() {
    let sacct = "JobID|Account|Submit|Elapsed|Timelimit|NCPUS\n\
                 1|a|2026-01-05T08:00:00|01:00:00|1-00:00:00|1\n\
                 2|a|2026-01-05T08:00:00|00:30:20|00:30:00|1\n\
                 3|a|2026-01-05T08:00:00|00:10:00|UNLIMITED|1\n";
    let swf = "1 0 0 3600 1 -1 -1 1 86400 -1 1 1 1 1 1 1 -1 -1\n\
               2 0 0 1820 1 -1 -1 1 1800 -1 1 1 1 1 1 1 -1 -1\n\
               3 0 0 600 1 -1 -1 1 -1 -1 1 1 1 1 1 1 -1 -1\n";
    for (name, text) in [("jobs.txt", sacct), ("jobs.swf", swf)] {
        let sandbox = Sandbox::new();
        sandbox.write(name, text).run(&["simulate", name, "--capacity", "cpu=4", "--data", "data"]).ok();
        let daemon = sandbox.serve(&["--read-only"]);
        let events = |kind: &str| daemon.get(&format!("/v1/events?type={kind}"))["items"].take();
        assert_eq!(each(&events("WorkloadSubmitted"), "maxRunTime"), json!(["24h", "30m20s", null]), "{name}");
        assert_eq!(each(&events("WorkloadFinished"), "outcome"), json!(["Succeeded", "Succeeded", "Succeeded"]));
    }
}

#[test]
fn reports_count_timeouts_and_a_what_if_sees_that_a_shorter_limit_ends_a_job_sooner() {
    let limited = |limit| lone_queue(json!({"workloadDefaults": {"maxRunTime": limit}}));
    let job = merged(json!({"at": "1m"}), submit("a/long", 8, json!({"runFor": "10h", "gracePeriod": "0s"})));
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"steps": [{"at": "0s", "apply": limited("4h")}, job]}));
    says(&daemon.cli(&["usage", "--from", "1"]).ok(), &["1 of the 1 workload that finished timed out"]);
    says(&sandbox.run(&["simulate", "scenario.json"]).ok(), &["finished timed out"]);
    sandbox.write("shorter.json", limited("1h").to_string());
    let what_if = daemon.cli(&["whatif", "--from", "2026-01-01T00:00:30Z", "-f", "shorter.json"]).ok();
    says(&what_if, &["1 workload would have fared differently, the first at 2026-01-01T01:01:00Z"]);
}
