//! What every store of the log must do. Each test runs against the embedded store, and against PostgreSQL.

use std::fs;

use serde_json::json;

use crate::support::{postgres::Postgres, *};

struct Store {
    sandbox: Sandbox,
    postgres: Option<Postgres>,
}

impl Store {
    fn new(is_shared: bool) -> Self {
        Self { sandbox: Sandbox::new(), postgres: is_shared.then(Postgres::start) }
    }

    /// The flag that names the log itself.
    fn place(&self) -> String {
        self.postgres.as_ref().map_or("--data=data".into(), |postgres| format!("--log={}", postgres.url("postgres")))
    }

    /// Files this small keep it sealing and taking snapshots most of the time.
    fn serve(&self) -> Daemon<'_> {
        let (place, mut flags) = (self.place(), vec!["-f", "objects.json", "--seal-events", "64"]);
        if let Some(postgres) = &self.postgres {
            // The folder must not be what saves it, and nobody need wait for a killed leader.
            let _ = fs::remove_dir_all(self.sandbox.path("data"));
            postgres.sql("DO $$ BEGIN UPDATE fairlog_head SET beat = NULL; EXCEPTION WHEN undefined_table THEN END $$");
            flags.push(&place);
        }
        self.sandbox.write("objects.json", contended().to_string()).serve_shared(&flags)
    }
}

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[test] fn $test() { super::$test(false) })*
        }
        mod postgres {
            $(#[test] #[ignore = "needs PostgreSQL"] fn $test() { super::$test(true) })*
        }
    };
}

on_both!(
    a_daemon_killed_in_mid_traffic_comes_back_with_all_that_it_acknowledged,
    a_watch_resumes_without_a_gap_or_a_repeat_across_kills_and_sealing,
    tokens_and_the_past_outlive_a_kill,
    an_import_is_whole_or_absent_and_exports_the_same,
);

fn a_daemon_killed_in_mid_traffic_comes_back_with_all_that_it_acknowledged(is_shared: bool) {
    let all: Vec<u64> = (0..rounds("FAIRLOG_KILLS", 10)).collect();
    for rounds in all.chunks(25) {
        let (store, mut acknowledged) = (Store::new(is_shared), Acknowledged::default());
        for round in rounds {
            let (daemon, acknowledgements) = (store.serve(), fastrand::Rng::with_seed(*round).usize(20..400));
            acknowledged.until(daemon.api.clone(), *round, acknowledgements, || drop(daemon));
        }
        acknowledged.check(&store.serve(), &format!("rounds {rounds:?}"));
        assert!(acknowledged.0.len() >= 20 * rounds.len());
        assert!(is_shared || contents(&store.sandbox.path("data/log")).len() > 1);
    }
}

fn a_watch_resumes_without_a_gap_or_a_repeat_across_kills_and_sealing(is_shared: bool) {
    let (store, mut seen) = (Store::new(is_shared), Vec::<u64>::new());
    for round in 0..4 {
        let daemon = store.serve();
        let stream = daemon.stream("/v1/events", &[("last-event-id", &seen.last().unwrap_or(&0).to_string())]);
        let watcher =
            std::thread::spawn(move || stream.map(|event| event["seq"].as_u64().unwrap()).collect::<Vec<_>>());
        Acknowledged::default().until(daemon.api.clone(), round, 200, || drop(daemon));
        seen.extend(watcher.join().unwrap());
    }
    assert!(seen.len() > 400 && seen.iter().copied().eq(1..=seen.len() as u64));
    assert!(store.serve().get("/v1/log")["seq"].as_u64() > seen.last().copied(), "all that was shown was durable");
}

fn tokens_and_the_past_outlive_a_kill(is_shared: bool) {
    let store = Store::new(is_shared);
    let daemon = store.serve();
    let tokens = ["kept", "leaked"].map(|name| daemon.named(json!({"name": name, "role": "Viewer"})).token);
    daemon.call("DELETE", "/v1/tokens/leaked", "").expect(200);
    daemon.submit(job("a/wide", 4, json!({"gracePeriod": "0s"})));
    daemon.submit(job("b/owner", 2, json!({})));
    let (head, decision) = (daemon.get("/v1/log"), daemon.get("/v1/preemptions")["items"][0]["decision"].take());
    let past = format!("/v1/state?at={}", head["seq"]);
    let state = daemon.get(&past);
    drop(daemon);

    let daemon = store.serve();
    assert_eq!(tokens.map(|token| daemon.with_token(&token).call("GET", "/v1/log", "").status), [200, 401]);
    assert_eq!(
        (daemon.get(&past), &daemon.get(&format!("/v1/decisions/{decision}/replay"))["matches"]),
        (state, &json!(true))
    );
    daemon.cli(&["verify", "--head", &format!("{}:{}", head["seq"], head["chain"].as_str().unwrap())]).ok();
}

fn an_import_is_whole_or_absent_and_exports_the_same(is_shared: bool) {
    let store = Store::new(is_shared);
    let (sandbox, place) = (&store.sandbox, store.place());
    sandbox
        .write("scenario.json", random::scenario(11, 4000).to_string())
        .run(&["simulate", "scenario.json", "--data", "source"])
        .ok();
    let export = sandbox.run(&["export", "--data", "source"]).ok();
    sandbox.write("whole", &export).write("short", export.trim_end().rsplit_once('\n').unwrap().0);
    sandbox.run(&["import", "short", &place]).fails_with(&["cut short"]);
    sandbox.run(&["import", "whole", &place]).ok();
    sandbox.run(&["import", "whole", &place]).fails_with(&["choose a"]);
    assert!(sandbox.run(&["export", &place]).ok() == export);
}
