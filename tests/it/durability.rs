//! Damage, downtime and locks.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use fairlog::store::log::Appender;
use serde_json::{Value, json};

use crate::support::*;

const SERVE: [&str; 5] = ["serve", "--data", "data", "--listen", "127.0.0.1:0"];

#[test]
fn stalled_watchers_hold_nobody_up_and_cost_bounded_memory() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let class = |n: usize| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": format!("c{n}")}, "value": 1, "description": "x".repeat(2000)});
    (0..20)
        .for_each(|round| _ = daemon.post("/v1/apply", (0..1000).map(|n| class(round * 1000 + n)).collect::<Value>()));
    let resident_mib = || {
        let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    };
    // Each has 40 MB to be sent, and reads nothing.
    let (before, stalled) = (resident_mib(), (0..20).map(|_| daemon.stream("/v1/events", &[])).collect::<Vec<_>>());
    (0..50).for_each(|n| _ = daemon.submit(job(&format!("a/w{n}"), 1, json!({}))));
    assert_eq!(daemon.all("/v1/events?", 5000).len(), 20_052);
    assert!(resident_mib() < before + 300, "{before} MiB became {}", resident_mib());
    assert_eq!(stalled.into_iter().next().unwrap().take(20_052).last().unwrap()["seq"], 20_052);
}

#[test]
fn a_live_log_is_sealed_as_it_grows_and_sled_writes_no_blobs() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let class = |n: usize, round: usize| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": format!("c{n}")}, "value": round, "description": "x".repeat(2000)});
    (0..10).for_each(|round| _ = daemon.post("/v1/apply", (0..1000).map(|n| class(n, round)).collect::<Value>()));
    let values = |daemon: &Daemon<'_>| -> Vec<Value> {
        daemon
            .all("/v1/events?object=WorkloadPriorityClass/c7", 3)
            .iter()
            .map(|event| event["manifest"]["value"].clone())
            .collect()
    };
    assert_eq!(values(&daemon), (0..10).collect::<Vec<_>>());
    daemon.terminate();
    assert_eq!((contents(&sandbox.path("data/log")).len(), contents(&sandbox.path("data/sled/blobs")).len()), (1, 0));
    assert_eq!(values(&sandbox.serve(&[])), (0..10).collect::<Vec<_>>());
}

#[test]
fn a_store_that_has_lost_acknowledged_events_is_refused_and_left_as_it_is() {
    let (sandbox, objects) = (Sandbox::new(), lab(0, &[("t", 4)], &[]));
    sandbox.serve_with(&objects).terminate();
    let (data, older_sled) = (sandbox.path("data"), contents(&sandbox.path("data/sled")));
    let daemon = sandbox.serve(&[]);
    daemon.submit(job("t/w", 1, json!({})));
    daemon.terminate();
    let whole = contents(&data);
    let harms: [(&dyn Fn(), &str); 6] = [
        (&|| restore(&data.join("sled"), &older_sled), "were acknowledged, and are missing"),
        (&|| fs::write(data.join("sled/db"), []).unwrap(), "sled"),
        (&|| fs::remove_file(data.join("sled/db")).unwrap(), "sled/db"),
        (&|| fs::remove_file(data.join("head")).unwrap(), "data/head"),
        (&|| fs::remove_file(data.join("store.json")).unwrap(), "store.json"),
        (
            &|| fs::write(data.join("store.json"), json!({"format": 99, "id": uuid::Uuid::nil()}).to_string()).unwrap(),
            "newer format 99",
        ),
    ];
    for (harm, message) in harms {
        restore(&data, &whole);
        harm();
        let damaged = contents(&data);
        sandbox.run(&SERVE).fails_with(&[message]);
        assert!(contents(&data) == damaged, "{message}");
    }
    restore(&data, &whole);
    flip(&data.join("head"), |_| 20);
    assert_eq!(sandbox.serve(&[]).phase("t/w"), "Admitted");
}

#[test]
fn projections_come_back_the_same_and_a_damaged_sealed_file_is_named() {
    let sandbox = Sandbox::new();
    let questions = [
        "/v1/state?at=20000",
        "/v1/state",
        "/v1/shares/history?from=2026-01-01&step=6h",
        "/v1/workloads/default/w5",
        "/v1/preemptions?queue=q1",
    ];
    let answers = |daemon: Daemon<'_>| questions.map(|path| daemon.get(path));
    let (expected, whole) = (answers(sandbox.serve_past(&random::scenario(11, 6000))), contents(&sandbox.path("data")));
    assert!(contents(&sandbox.path("data")) == whole, "a read-only daemon writes nothing");
    let chunks: Vec<PathBuf> = contents(&sandbox.path("data/cache")).into_keys().collect();
    assert!(chunks.len() > 1);
    let harms: [&dyn Fn(&Path); 4] = [
        &|path| fs::remove_file(path).unwrap(),
        &|path| flip(path, |_| 9),
        &|path| flip(path, |length| length / 2),
        &|path| flip(path, |length| length - 30),
    ];
    for harm in harms {
        restore(&sandbox.path("data"), &whole);
        chunks.iter().for_each(|path| harm(path));
        assert!(answers(sandbox.serve(&["--read-only"])) == expected);
    }

    restore(&sandbox.path("data"), &whole);
    let sealed = sandbox.path("data/log/0000000000000001.sealed");
    flip(&sealed, |_| 100);
    sandbox
        .serve(&["--read-only"])
        .call("GET", "/v1/events", "")
        .refused(500, &["0000000000000001.sealed is damaged", "events 1 to"]);
    fs::remove_file(sealed).unwrap();
    sandbox.run(&SERVE).fails_with(&["0000000000000001.sealed", "events 1 to"]);
}

#[test]
fn a_store_has_one_writer_and_no_offline_reader_beside_it() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    sandbox.run(&SERVE).fails_with(&["in use by another fairlog"]);
    sandbox.run(&[&SERVE[..], &["--read-only"]].concat()).fails_with(&["in use by another fairlog"]);
    daemon.terminate();
    sandbox.serve(&["--read-only"]).call("POST", "/v1/apply", fair()).refused(403, &["read-only"]);
    sandbox
        .run(&["simulate", project("examples/scenario.yaml").to_str().unwrap(), "--data", "data"])
        .fails_with(&["is not empty"]);
}

#[test]
fn after_downtime_timers_fire_once_and_a_long_gap_needs_a_flag() {
    let sandbox = Sandbox::new();
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("vision", 4), ("speech", 4)], &[]), "submit": [job("vision/sweep", 8, json!({"gracePeriod": "1h"}))]},
        {"at": "10m", "submit": [job("speech/train", 4, json!({}))]},
    ]);
    let last = sandbox
        .serve_past(&json!({"start": "2020-01-01T00:00:00Z", "until": "10m", "steps": steps}))
        .get("/v1/log")["seq"]
        .take();
    sandbox.run(&SERVE).fails_with(&["the log ends at 2020-01-01T00:10:00Z", "--allow-time-jump"]);
    let events = sandbox.serve(&["--allow-time-jump"]).get(&format!("/v1/events?after={last}&limit=4"))["items"].take();
    assert_eq!(each(&events, "type"), json!(["DaemonStarted", "UsageSampled", "WorkloadReleased", "WorkloadAdmitted"]));
    assert_eq!((&events[0]["time"], &events[1]["nodes"][0]["usage"]), (&events[3]["time"], &json!(8)));
}

#[test]
fn a_store_that_is_closed_opens_again_at_once_while_other_threads_start_programs() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        let reopening = scope.spawn(|| (0..50).try_for_each(|_| Appender::open(&sandbox.path("data")).map(drop)));
        for _ in (0..10_000).take_while(|_| !reopening.is_finished()) {
            // A changed PATH makes it fork, and look for the program before it closes what it has inherited.
            assert!(
                Command::new("true").env("PATH", "/missing:".repeat(300) + "/usr/bin:/bin").status().unwrap().success()
            );
        }
        reopening.join().unwrap().unwrap();
    });
}
