//! Shares with memory, flavor weights, and share history.

use serde_json::{Value, json};

use crate::support::*;

/// Each team, given with the GPUs, the seconds and the number of its jobs, always has work waiting.
fn always_wanting(objects: Value, hours: u32, teams: &[(&str, u32, u32, usize)], vary: bool) -> Value {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut jobs = Vec::new();
    for (team, gpus, seconds, count) in teams {
        for n in 0..*count {
            let seconds = if vary { rng.u32(seconds / 2..=seconds * 3 / 2) } else { *seconds };
            jobs.push(job(&format!("{team}/w{n}"), *gpus, json!({"runFor": format!("{seconds}s")})));
        }
    }
    let summary = simulate(
        &json!({"until": format!("{hours}h"), "steps": [{"at": "0s", "apply": objects, "submit": jobs}]}),
        &[],
    )
    .json();
    for (team, ..) in teams {
        assert_ne!(summary["queues"][team]["stillWaiting"]["count"], 0, "{team} ran out of work");
    }
    summary
}

fn percent(summary: &Value, team: &str) -> f64 {
    100.0 * summary["queues"][team]["resourceHours"][GPU].as_f64().unwrap()
        / summary["resourceHours"][GPU].as_f64().unwrap()
}

#[test]
fn history_gains_half_in_one_half_life_and_loses_half_in_the_next() {
    let sandbox = Sandbox::new();
    let step = json!({"at": "0s", "apply": lab(8, &[("t", 0)], &[historical("1h", "1m")]), "submit": [job("t/w", 8, json!({"runFor": "1h"}))]});
    let daemon = sandbox.serve_past(&json!({"until": "2h", "steps": [step]}));
    let history =
        |query: &str| daemon.get(&format!("/v1/shares?node=t&{query}"))["items"][0]["history"][GPU].as_f64().unwrap();
    assert!((history("at=2026-01-01T01:00:00Z") - 4.0).abs() < 1e-9);
    assert!((history("at=2026-01-01T02:00:00Z") - 2.0).abs() < 1e-9);
    assert!((history("at=2026-01-01T01:00:00Z&halfLife=30m") - 6.0).abs() < 1e-9);
}

#[test]
fn flavor_weights_decide_which_resource_dominates() {
    // A flavor, its resource, its weight, its quota and how much of it is borrowed.
    let dominant = |pairs: &[(&str, &str, u32, u32, u32)]| {
        let groups = |own: bool| -> Vec<Value> {
            let group = |resource: &str| {
                let quota = |(flavor, _, _, quota, _): &(&str, &str, u32, u32, u32)| json!({"name": flavor, "resources": [{"name": resource, "nominalQuota": if own { *quota } else { 0 }}]});
                json!({"coveredResources": [resource], "flavors": pairs.iter().filter(|pair| pair.1 == resource).map(quota).collect::<Vec<_>>()})
            };
            vec![group("cpu"), group(GPU)]
        };
        let mut objects = vec![
            fair(),
            kueue("Cohort", "lab", json!({"resourceGroups": groups(true)})),
            queue("t", 0, json!({"resourceGroups": groups(false)})),
        ];
        let mut jobs = Vec::new();
        for (flavor, resource, weight, _, borrowed) in pairs {
            objects.push(kueue(
                "ResourceFlavor",
                flavor,
                json!({"nodeLabels": {"kind": flavor}, "fairSharing": {"resourceWeights": {*resource: weight}}}),
            ));
            jobs.push(job(
                &format!("t/{flavor}"),
                0,
                json!({"podSets": [{"requests": {*resource: borrowed}, "nodeSelector": {"kind": flavor}}]}),
            ));
        }
        let sandbox = Sandbox::new();
        let node = sandbox
            .serve_past(&json!({"steps": [{"at": "0s", "apply": lab(0, &[("t", 0)], &objects), "submit": jobs}]}))
            .get("/v1/queues/t");
        (node["dominantResource"].as_str().unwrap().to_owned(), node["weightedShare"].as_u64().unwrap())
    };
    let cpu = ("standard", "cpu", 1, 1000, 300);
    assert_eq!(dominant(&[cpu, ("h100", GPU, 8, 100, 100), ("a10", GPU, 1, 1000, 0)]), (GPU.into(), 445));
    assert_eq!(dominant(&[cpu, ("h100", GPU, 1, 100, 100), ("a10", GPU, 1, 1000, 0)]), ("cpu".into(), 300));
    assert_eq!(dominant(&[cpu, ("h100", GPU, 8, 100, 10), ("a10", GPU, 1, 1000, 400)]), ("cpu".into(), 300));
    assert_eq!(
        dominant(&[("standard", "cpu", 1, 1000, 0), ("h100", GPU, 8, 100, 10), ("a10", GPU, 1, 1000, 400)]),
        (GPU.into(), 267)
    );
    assert_eq!(dominant(&[cpu, ("h100", GPU, 1, 100, 10), ("a10", GPU, 1, 1000, 400)]), (GPU.into(), 373));
    let premium = [
        ("premium", "cpu", 3, 300, 250),
        ("standard", "cpu", 1, 700, 50),
        ("h100", GPU, 8, 100, 100),
        ("a10", GPU, 1, 1000, 0),
    ];
    assert_eq!(dominant(&premium), ("cpu".into(), 500));
}

#[test]
fn a_team_of_short_jobs_and_a_team_of_long_ones_get_half_each() {
    let objects = lab(16, &[("short", 0), ("long", 0)], &[historical("4h", "10m")]);
    let summary = always_wanting(objects, 168, &[("short", 1, 30, 166_000), ("long", 1, 14_400, 400)], false);
    assert!((percent(&summary, "short") - 50.0).abs() < 1.0, "{}", percent(&summary, "short"));
}

#[test]
fn large_jobs_get_their_third_only_with_history() {
    let teams = [("small", 1, 600, 2600), ("medium", 1, 1800, 900), ("large", 12, 7200, 30)];
    let play =
        |policy| always_wanting(lab(16, &[("small", 0), ("medium", 0), ("large", 0)], &[policy]), 48, &teams, true);
    assert_eq!(percent(&play(fair()), "large"), 0.0);
    let remembering = play(historical("6h", "20m"));
    assert!((percent(&remembering, "large") - 32.0).abs() < 2.0, "{}", percent(&remembering, "large"));
    assert!(remembering["utilisation"][GPU].as_f64().unwrap() > 0.96, "{}", remembering["utilisation"]);
}

#[test]
fn two_endless_jobs_take_turns_at_one_slot_only_with_history() {
    let scenario = |policy| {
        let jobs = [job("a/w", 1, json!({})), job("b/w", 1, json!({}))];
        json!({"until": "168h", "steps": [{"at": "0s", "apply": lab(1, &[("a", 0), ("b", 0)], &[policy]), "submit": jobs}]})
    };
    assert_eq!(percent(&simulate(&scenario(fair()), &[]).json(), "a"), 100.0);
    let remembering = scenario(historical("24h", "30m"));
    assert!((percent(&simulate(&remembering, &[]).json(), "a") - 50.0).abs() < 1.0);
    let admissions =
        simulate(&remembering, &["--events"]).lines().into_iter().filter(|event| event["type"] == "WorkloadAdmitted");
    let times: Vec<fairlog::model::Time> =
        admissions.map(|event| event["time"].as_str().unwrap().parse().unwrap()).collect();
    assert!(times.len() > 50 && times.windows(2).all(|turn| (turn[1] - turn[0]).0 >= 30 * 60_000));
}

#[test]
fn every_point_of_a_history_is_the_share_at_its_time() {
    // The first history is long enough to have several snapshots.
    for (seed, steps, step) in [(11, 4000, "9h7m"), (1, 60, "11m"), (4, 60, "10m"), (9, 60, "17m")] {
        let sandbox = Sandbox::new();
        let daemon = sandbox.serve_past(&random::scenario(seed, steps));
        for half_life in ["", "45m"] {
            let history =
                daemon.get(&format!("/v1/shares/history?from=2026-01-01T00:20:00Z&step={step}&halfLife={half_life}"));
            let all = history["series"].as_array().unwrap();
            for (index, time) in each(&all[0]["points"], "time").as_array().unwrap().iter().enumerate().take(30) {
                let shares = daemon.get(&format!("/v1/shares?at={}&halfLife={half_life}", time.as_str().unwrap()));
                assert_eq!(each(&shares["items"], "node"), each(&history["series"], "node"));
                for (series, share) in all.iter().zip(shares["items"].as_array().unwrap()) {
                    for field in ["weightedShare", "fromHistory", "dominantResource", "usage", "borrowing", "history"] {
                        assert_eq!(
                            series["points"][index][field], share[field],
                            "seed {seed}: {field} of {} at {time}",
                            share["node"]
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn a_spike_between_two_points_shows_in_the_later_one() {
    let sandbox = Sandbox::new();
    let steps = json!([
        {"at": "0s", "apply": lab(8, &[("t", 0)], &[]), "submit": [job("t/steady", 2, json!({}))]},
        {"at": "70m", "submit": [job("t/spike", 6, json!({"runFor": "1s"}))]},
        {"at": "150m", "finish": ["t/steady"]},
        {"at": "150m", "submit": [job("t/again", 2, json!({}))]},
    ]);
    let daemon = sandbox.serve_past(&json!({"until": "4h", "steps": steps}));
    let points = &daemon.get("/v1/shares/history?node=ClusterQueue/t&from=2026-01-01&step=1h")["series"][0]["points"];
    assert_eq!(each(points, "weightedShare"), json!([250, 250, 250, 250, 250]));
    assert_eq!(each(points, "maxWeightedShare"), json!([250, 250, 1000, 250, 250]));
    assert_eq!(each(points, "minWeightedShare"), json!([250, 250, 250, 0, 250]));
    daemon.call("GET", "/v1/shares/history?step=1ms", "").refused(400, &["step", "longer step"]);
    daemon.call("GET", "/v1/shares/history?node=tt", "").refused(404, &["did you mean ClusterQueue/t?"]);
}

#[test]
fn the_extremes_of_a_long_step_are_those_of_its_short_steps() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&random::scenario(11, 4000));
    let [long, short] =
        ["100h", "1h"].map(|step| daemon.get(&format!("/v1/shares/history?from=2026-01-01T00:20:00Z&step={step}")));
    for (long, short) in long["series"].as_array().unwrap().iter().zip(short["series"].as_array().unwrap()) {
        let steps = short["points"].as_array().unwrap()[1..].chunks(100);
        assert!(steps.len() > 2);
        for (point, within) in long["points"].as_array().unwrap()[1..].iter().zip(steps) {
            let all = |field: &'static str| within.iter().map(move |it| it[field].as_i64().unwrap());
            assert_eq!(point["minWeightedShare"].as_i64(), all("minWeightedShare").min());
            assert_eq!(point["maxWeightedShare"].as_i64(), all("maxWeightedShare").max());
        }
    }
}
