//! Questions to long logs: 100 queues and 5,000 live workloads, for five weeks and for a year.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    path::{Path, PathBuf},
    process::Command as Process,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fairlog::{
    daemon::wall,
    engine::{Command, Engine, Origin},
    model::{Event, Millis, Time},
    state::State,
    store::BulkLoader,
};

use crate::{
    inputs,
    measure::{Daemon, SCRATCH, Times},
};

const QUEUES: usize = 100;
const LIVE: i64 = 5000;
/// Three events each make ten million a year.
const ARRIVAL_GAP: Millis = Millis(9600);
const ROUNDS: usize = 300;

/// It is kept for the next run, since the longer one takes minutes to make.
fn log_of(events: u64) -> Result<PathBuf> {
    let dir = Path::new(SCRATCH).join(format!("log-{events}"));
    if dir.exists() {
        return Ok(dir);
    }
    let (mut store, mut engine, mut rng) =
        (BulkLoader::new(&dir)?, Engine::new(State::default()), fastrand::Rng::with_seed(1));
    let (mut arrival, origin) = (wall() - ARRIVAL_GAP.times(events as i64 / 3), Origin::new("bench"));
    let (mut ends, mut attempts, mut submitted) = (BinaryHeap::<Reverse<(Time, _, u32)>>::new(), HashMap::new(), 0);
    let mut next = (arrival, vec![inputs::apply(&inputs::flat_cohort(QUEUES, 32, inputs::historical()))?]);
    while engine.state().seq().0 < events {
        if let Some(entry) = engine.decide(next.0, &origin, next.1).entry {
            for (_, event) in &entry.events {
                match event {
                    Event::WorkloadAdmitted { workload, attempt, .. } => {
                        attempts.insert(workload.clone(), *attempt);
                        ends.push(Reverse((
                            entry.time + Millis(rng.i64(1..2 * LIVE * ARRIVAL_GAP.0)),
                            workload.clone(),
                            *attempt,
                        )));
                    }
                    Event::WorkloadPreempted(it) => _ = attempts.remove(&it.workload),
                    _ => {}
                }
            }
            store.add(entry)?;
        }
        let (timer, end) = (engine.next_timer(), ends.peek().map_or(arrival, |Reverse((end, _, _))| *end));
        next = if timer <= arrival.min(end) {
            (timer, Vec::new())
        } else if end < arrival {
            let Reverse((_, key, attempt)) = ends.pop().context("there was one")?;
            let is_current = attempts.get(&key) == Some(&attempt) && attempts.remove(&key).is_some();
            (end, is_current.then(|| Command::finish(key)).into_iter().collect())
        } else {
            (submitted, arrival) = (submitted + 1, arrival + ARRIVAL_GAP);
            // Some queues want far more than others.
            let queue = rng.usize(..QUEUES).min(rng.usize(..QUEUES));
            (arrival - ARRIVAL_GAP, vec![inputs::submit(submitted, queue, [1, 1, 1, 2][rng.usize(..4)])])
        };
    }
    store.finish()?;
    Ok(dir)
}

pub fn run() -> Result<()> {
    for events in [1_000_000, 10_000_000] {
        let copy = tempfile::tempdir_in(SCRATCH)?;
        Process::new("cp").arg("-aT").arg(log_of(events)?).arg(copy.path()).status()?;
        rustix::fs::sync();
        let start = || Daemon::start(copy.path(), &["--allow-time-jump"]);
        let daemon = start()?;
        println!("{events} events");
        questions(&daemon, events)?;
        println!("  memory at its peak: {} MB", daemon.peak_megabytes()?);
        interference(&daemon)?;
        drop(daemon);
        println!("  restart after SIGKILL: {}", Times::of(5, |_| start())?);
    }
    Ok(())
}

fn questions(daemon: &Daemon, events: u64) -> Result<()> {
    let (mut client, mut rng) = (daemon.client()?, fastrand::Rng::with_seed(2));
    let mut preemptions = Vec::new();
    while preemptions.len() < ROUNDS {
        let mut page = client.json(&format!("/v1/preemptions?limit=1&from={}", rng.u64(1..events)))?;
        preemptions.extend(page["items"].get_mut(0).map(serde_json::Value::take));
    }
    let mut ask = |title: &str, rounds, path: &mut dyn FnMut(usize, &mut fastrand::Rng) -> String| {
        Times::of(rounds, |round| client.get(&path(round, &mut rng))).map(|times| println!("  {title}: {times}"))
    };
    let any_workload = |rng: &mut fastrand::Rng| inputs::key(rng.usize(1..events as usize / 4));
    ask("shares at a past moment", ROUNDS, &mut |_, rng| format!("/v1/shares?at={}", rng.u64(1..events)))?;
    ask("a preemption's replay", ROUNDS, &mut |n, _| format!("/v1/decisions/{}/replay", preemptions[n]["decision"]))?;
    ask("a workload's events", ROUNDS, &mut |_, rng| format!("/v1/events?workload={}", any_workload(rng)))?;
    ask("explain, of any workload", ROUNDS, &mut |_, rng| format!("/v1/workloads/{}/explain", any_workload(rng)))?;
    ask("explain, of a preempted one", 100, &mut |n, _| {
        format!("/v1/workloads/{}/explain", preemptions[n]["workload"].as_str().unwrap_or_default())
    })?;
    ask("100 preemptions of one queue", ROUNDS, &mut |n, rng| {
        format!(
            "/v1/preemptions?limit=100&queue={}&from={}",
            preemptions[n]["clusterQueue"].as_str().unwrap_or_default(),
            rng.u64(1..events)
        )
    })?;
    let nodes = (0..QUEUES).map(|queue| format!("q{queue}")).collect::<Vec<_>>().join(",");
    let step = ARRIVAL_GAP.times(events as i64 / 3 / 500);
    ask("the history of 100 queues, 500 points each", 10, &mut |_, _| {
        format!("/v1/shares/history?from=1&step={step}&node={nodes}")
    })
}

/// Admissions, a hundred a second, alone and beside a what-if and a `verify`.
fn interference(daemon: &Daemon) -> Result<()> {
    let mut client = daemon.client()?;
    let mut admissions = || {
        let one = |n: usize| {
            thread::sleep(Duration::from_millis(10));
            let began = Instant::now();
            client.call("POST", "/v1/workloads", &inputs::body("probe", QUEUES - 1 - n % 10, "gpu", 1).to_string())?;
            let time = began.elapsed();
            client.call("POST", "/v1/workloads/default/probe/finish", "").map(|_| time)
        };
        (0..1000).map(one).collect::<Result<Vec<_>>>().map(Times::from)
    };
    let (quiet, done) = (admissions()?, AtomicBool::new(false));
    let busy = thread::scope(|scope| {
        let mut connections = Vec::new();
        for (method, path) in [("GET", "/v1/verify"), ("POST", "/v1/whatif")] {
            let (mut client, done) = (daemon.client()?, &done);
            connections.push(client.handle()?);
            scope.spawn(move || while !done.load(Ordering::Relaxed) && client.call(method, path, "").is_ok() {});
        }
        let busy = admissions();
        done.store(true, Ordering::Relaxed);
        connections.iter().try_for_each(|connection| connection.shutdown(std::net::Shutdown::Both))?;
        busy
    })?;
    println!("  an admission: quiet, {quiet}; beside a what-if and a verify, {busy}");
    Ok(())
}
