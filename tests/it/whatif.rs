//! Playing the log again under other manifests.

use std::sync::Arc;

use fairlog::{
    api::When,
    engine::{Command, Engine, Origin},
    model::{Entry, Millis, Outcome, Phase, Seq},
    review::{self, Cancel, PreemptionCost, Review, WorkKept},
    simulate::{Alternative, WhatIfRequest, read_scenario, what_if},
    state::State,
    store::{log::Appender, projections::Projections},
};
use serde_json::{Value, json};

use crate::{properties::seeds, support::*};

/// A log as a daemon writes it: owners release, patch and withdraw when they like, names come again, and the daemon
/// is sometimes down or late.
fn lived_history(seed: u64) -> Vec<Entry> {
    let (script, mut rng) =
        (read_scenario(&random::scenario(seed, 50).to_string()).unwrap().value, fastrand::Rng::with_seed(seed));
    let (mut engine, mut entries, origin) = (Engine::new(State::default()), Vec::new(), Origin::new("admin"));
    for step in script.steps {
        let away = rng.u8(..10);
        while away > 1 && engine.state().seq() > Seq(0) && engine.next_timer() <= step.time {
            entries.extend(engine.decide(engine.next_timer(), &Origin::fairlog(), Vec::new()).entry);
        }
        entries.extend(
            engine.decide(step.time, &origin, Vec::from_iter((away == 0).then(|| Command::Start("1".into())))).entry,
        );
        let mut commands = vec![Command::apply(step.apply)];
        for mut job in step.submit {
            Arc::make_mut(&mut job.submission).key = format!("default/w{}", rng.u8(..25)).parse().unwrap();
            commands.push(Command::Submit(job.submission));
        }
        commands.extend(engine.state().workloads().iter().filter_map(|workload| {
            let target = workload.key().clone().into();
            Some(match (workload.phase(), rng.u8(..24)) {
                (Phase::Stopping, ..12) => Command::Release(target),
                (Phase::Admitted, ..5) | (_, 12) => Command::Finish { target, outcome: Outcome::ALL[rng.usize(..3)] },
                (_, 13) => Command::Update { target, priority: Some(rng.i32(0..3)), active: Some(rng.u8(..4) > 0) },
                (_, 14) => {
                    let mut counts = workload.submission.pod_counts();
                    counts.values_mut().for_each(|count| *count /= 2);
                    Command::Resize { target, counts }
                }
                (_, 15) => {
                    Command::Withhold { target, reason: workload.withheld.is_none().then(|| "it is gated".into()) }
                }
                _ => return None,
            })
        }));
        commands.into_iter().for_each(|command| entries.extend(engine.decide(step.time, &origin, vec![command]).entry));
    }
    entries
}

#[test]
fn with_no_changes_a_what_if_reproduces_exactly_what_happened() {
    for seed in seeds(40) {
        let simulated = crate::properties::history(seed, 40).0.into_iter().map(|(entry, _)| entry).collect();
        for entries in [lived_history(seed), simulated] {
            let sandbox = Sandbox::new();
            let mut appender = Appender::open(&sandbox.path("data")).unwrap();
            appender.append(&entries).unwrap();
            let projections = Projections::open(appender.log().clone()).unwrap();
            let review = Review::new(projections.view().unwrap(), None, Cancel::default());
            assert_eq!(review::verify(&review, &Default::default()).unwrap().verdict.as_str(), "Intact", "seed {seed}");
            let [third, later] = [1, 2].map(|thirds| &entries[entries.len() * thirds / 3]);
            let spans = [
                (None, None),
                (Some(When::Seq(third.first)), Some(When::Seq(later.first))),
                (
                    Some(third.time.to_string().parse().unwrap()),
                    Some((later.time + Millis(7)).to_string().parse().unwrap()),
                ),
            ];
            for ((from, to), keeps) in
                spans.into_iter().zip([WorkKept::Everything, WorkKept::Nothing, WorkKept::Nothing])
            {
                let alternatives = vec![Alternative::default()];
                let answer = what_if(
                    &review,
                    &WhatIfRequest { from, to, alternatives, cost: PreemptionCost { keeps, overhead: Millis::ZERO } },
                )
                .unwrap();
                assert!(answer.policies[0].divergence.identical, "seed {seed}: {:?}", answer.policies[0].divergence);
                let unnamed = fairlog::api::SimulationSummary { name: String::new(), ..answer.actual };
                assert_eq!(answer.policies[0].summary, unnamed, "seed {seed}");
            }
            // Under another policy, every recorded input must still find its workload.
            let changes = fairlog::model::parse::read_manifests(&historical("1h", "1m").to_string())
                .unwrap()
                .value
                .into_objects();
            let other = what_if(
                &review,
                &WhatIfRequest {
                    alternatives: vec![Alternative { changes, ..Alternative::default() }],
                    ..WhatIfRequest::default()
                },
            )
            .unwrap();
            assert_eq!(
                other.policies[0].summary.total.usage.workloads, other.actual.total.usage.workloads,
                "seed {seed}"
            );
            assert!(
                !other.policies[0].divergence.notes.iter().any(|note| note.contains("refused")),
                "seed {seed}: {:?}",
                other.policies[0].divergence
            );
        }
    }
}

fn trace() -> String {
    let mut rng = fastrand::Rng::with_seed(5);
    let row = |n: u32| {
        format!(
            "{},{},{},{}\n",
            1_767_225_600 + n * 200,
            rng.u32(600..9000),
            ["a", "a", "b", "c"][rng.usize(..4)],
            [1, 1, 2, 4][rng.usize(..4)]
        )
    };
    ["submit,duration,queue,gpu\n".to_owned()].into_iter().chain((0..300).map(row)).collect()
}

#[test]
fn a_what_if_gives_what_a_simulation_under_that_policy_gives() {
    let sandbox = Sandbox::new();
    let [borrowing, historical] = ["borrowing", "historical"]
        .map(|name| project(&format!("examples/policies/{name}.yaml")).to_str().unwrap().to_owned());
    let simulate = |flags: &[&str]| {
        sandbox.run(&[&["simulate", "t.csv", "--capacity", "gpu=16", "-o", "json"], flags].concat()).json()
    };
    sandbox.write("t.csv", trace());
    for (run, costs) in [&[][..], &["--checkpoint", "20m", "--restart-cost", "1m"]].into_iter().enumerate() {
        let _ = std::fs::remove_dir_all(sandbox.path("data"));
        simulate(&[&["-f", &historical, "--data", "data"], costs].concat());
        let both = simulate(&[&["--policy", &borrowing, "--policy", &historical], costs].concat());
        let answer = sandbox
            .serve(&["--read-only"])
            .cli(&[&["whatif", "--policy", &borrowing, "--policy", &historical, "-o", "json"], costs].concat())
            .json();
        assert_eq!(
            (each(&answer["policies"], "name"), each(&answer["policies"], "identical")),
            (json!(["borrowing", "historical"]), json!([false, true]))
        );
        // The what-if ends with the log, so only figures that are settled before the tail can be compared.
        let figures = |of: &Value| (of["preemptions"].clone(), of["resources"]["gpu"]["lostHours"].clone());
        assert_eq!(figures(&answer["policies"][0]), figures(&both["policies"][0]));
        assert_ne!(figures(&answer["policies"][0]), figures(&answer["actual"]));
        assert_eq!(answer["actual"]["resources"]["gpu"]["lostHours"] == 0, run == 0);
    }
}

#[test]
fn a_diverged_workload_needs_its_recorded_running_time_and_keeps_its_withdrawal() {
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("t", 2)], &[])},
        {"at": "1h", "submit": [job("t/first", 2, json!({"runFor": "2h"})), job("t/second", 2, json!({"runFor": "1h"})), job("t/bored", 1, json!({})), job("t/endless", 1, json!({}))]},
        {"at": "90m", "finish": ["t/bored"]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": "10h", "steps": steps}));
    let before = daemon.get("/v1/log");
    let answer =
        daemon.post("/v1/whatif", json!({"from": "2026-01-01T00:30:00Z", "changes": [queue("t", 8, json!({}))]}));
    assert_eq!(
        [&answer["actual"]["resourceHours"][GPU], &answer["policies"][0]["resourceHours"][GPU]],
        [4.0 + 2.0 + 6.0, 4.0 + 2.0 + 0.5 + 9.0]
    );
    assert_eq!([&answer["policies"][0]["divergedWorkloads"], &answer["unknownLengths"]], [3, 1]);
    assert_eq!(daemon.get("/v1/log"), before);
    daemon.call("POST", "/v1/whatif", json!({"checkpoint": "0s"})).refused(400, &["longer than 0s"]);
    daemon.call("POST", "/v1/whatif", json!({"without": [1]})).refused(400, &["not a change to an object"]);
    daemon
        .call("POST", "/v1/whatif", json!({"restart": true, "checkpoint": "1h", "form": "now"}))
        .refused(400, &["give one of the two"]);
}

#[test]
fn a_new_half_life_refolds_the_history_before_the_fork() {
    // a borrowed much long ago, and b a little lately. Which of them goes first depends on how far memory reaches.
    let steps = json!([
        {"at": "0s", "apply": lab(4, &[("a", 0), ("b", 0)], &[historical("100h", "10h")]), "submit": [job("a/old", 4, json!({"runFor": "10h"}))]},
        {"at": "20h", "submit": [job("b/recent", 4, json!({"runFor": "1h"}))]},
        {"at": "22h", "submit": [job("a/w", 4, json!({"runFor": "1h"})), job("b/w", 4, json!({"runFor": "1h"}))]},
    ]);
    let question = json!({"from": "2026-01-01T21:30:00Z", "changes": [historical("1h", "10h")]});
    let answer = Sandbox::new().serve_past(&json!({"steps": steps})).post("/v1/whatif", question);
    let wait_of_a = |of: &Value| of["queues"]["a"]["waits"]["longestSeconds"].clone();
    assert_eq!([wait_of_a(&answer["actual"]), wait_of_a(&answer["policies"][0])], [3600, 0]);
}

#[test]
fn part_of_a_configuration_changes_only_that_part_and_the_answer_shows_it() {
    let steps = json!([
        {"at": "0s", "apply": lab(4, &[("a", 0)], &[protected("12h")]), "submit": [job("a/w", 4, json!({"runFor": "3h"}))]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"steps": steps}));
    sandbox.write("part.json", configuration(json!({"workProtection": {"lostWorkAllowance": "30m"}})).to_string());
    let text = daemon.cli(&["whatif", "--from", "2026-01-01T01:00:00Z", "-f", "part.json"]).ok();
    says(&text, &["workProtection", "lostWorkAllowance", "30m"]);
    assert!(!text.contains("fairSharing"), "{text}");
}
