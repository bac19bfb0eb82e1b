//! Kills, damage, downtime and locks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};

use crate::support::*;

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    fs::read_dir(dir).unwrap().flat_map(|item| read(item.unwrap().path())).collect()
}

fn restore(dir: &Path, saved: &BTreeMap<PathBuf, Vec<u8>>) {
    contents(dir).keys().for_each(|path| fs::remove_file(path).unwrap());
    saved.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

fn flip(path: &Path, place: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let place = place(bytes.len());
    bytes[place] ^= 0x40;
    fs::write(path, bytes).unwrap();
}

const SERVE: [&str; 5] = ["serve", "--data", "data", "--listen", "127.0.0.1:0"];

#[test]
fn a_daemon_killed_in_mid_traffic_comes_back_with_all_that_it_acknowledged() {
    let (sandbox, objects) = (Sandbox::new(), lab(8, &[("a", 2), ("b", 2)], &[fair()]));
    let mut acknowledged = BTreeSet::new();
    for round in 0..5 {
        let (daemon, (tell, told)) = (sandbox.serve_with(&objects), mpsc::channel());
        thread::scope(|scope| {
            for client in 0..6 {
                let (api, tell) = (daemon.api.clone(), tell.clone());
                scope.spawn(move || {
                    (0..2000).try_for_each(|n| {
                        let key = format!("{}/r{round}-c{client}-{n}", ["a", "b"][n % 2]);
                        api.try_call("POST", "/v1/workloads", &job(&key, 1, json!({})).to_string())?.expect(201);
                        tell.send(("WorkloadSubmitted".to_owned(), key.clone())).ok()?;
                        api.try_call("POST", &format!("/v1/workloads/{key}/finish"), "")?.expect(200);
                        tell.send(("WorkloadFinished".to_owned(), key)).ok()
                    })
                });
            }
            drop(tell);
            acknowledged.extend(told.iter().take(150 + 37 * round));
            drop(daemon);
            acknowledged.extend(told.iter());
        });
    }
    let daemon = sandbox.serve(&[]);
    let events = daemon.all("/v1/events?type=WorkloadSubmitted,WorkloadFinished", 1000);
    let logged: BTreeSet<_> = events
        .iter()
        .map(|event| (event["type"].as_str().unwrap().to_owned(), event["workload"].as_str().unwrap().to_owned()))
        .collect();
    assert_eq!(logged.len(), events.len(), "nothing is doubled");
    assert!(acknowledged.len() > 1000 && acknowledged.is_subset(&logged));
    assert_eq!(daemon.get("/v1/events?type=DaemonStarted")["items"].as_array().unwrap().len(), 6);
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
            "has format 99",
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
    let chapters: Vec<PathBuf> = contents(&sandbox.path("data/cache")).into_keys().collect();
    assert!(chapters.len() > 1);
    let harms: [&dyn Fn(&Path); 4] = [
        &|path| fs::remove_file(path).unwrap(),
        &|path| flip(path, |_| 9),
        &|path| flip(path, |length| length / 2),
        &|path| flip(path, |length| length - 30),
    ];
    for harm in harms {
        restore(&sandbox.path("data"), &whole);
        chapters.iter().for_each(|path| harm(path));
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
