//! Durable writes over REST.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
    io::Write,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    inputs::{self, body},
    measure::{Client, Daemon, SCRATCH, Times},
    simulate,
};

const CLIENTS: usize = 64;
const LOAD_TIME: Duration = Duration::from_secs(3);

/// On the empty PostgreSQL database that `FAIRLOG_BENCH_LOG` names, or else on the embedded store.
fn fresh(objects: &Value) -> Result<(Daemon, TempDir)> {
    let (dir, log) =
        (tempfile::tempdir_in(SCRATCH)?, std::env::var("FAIRLOG_BENCH_LOG").map(|url| format!("--log={url}")));
    let daemon = Daemon::start(dir.path(), log.as_deref().ok().as_slice())?;
    daemon.client()?.call("POST", "/v1/apply", &objects.to_string())?;
    Ok((daemon, dir))
}

/// Calls a second.
fn rate(daemon: &Daemon, call: impl Fn(&mut Client, usize, usize) -> Result<usize> + Sync) -> Result<f64> {
    let (began, call) = (Instant::now(), &call);
    let calls = thread::scope(|scope| {
        let run = move |client| -> Result<usize> {
            let mut connection = daemon.client()?;
            (0..).take_while(|_| began.elapsed() < LOAD_TIME).map(|n| call(&mut connection, client, n).map(|_| 1)).sum()
        };
        let threads: Vec<_> = (0..CLIENTS).map(|client| scope.spawn(move || run(client))).collect();
        threads.into_iter().map(|thread| thread.join().ok().context("a client failed")?).sum::<Result<usize>>()
    })?;
    Ok(calls as f64 / began.elapsed().as_secs_f64())
}

pub fn durable() -> Result<()> {
    let (daemon, dir) = fresh(&inputs::flat_cohort(10, 1000, json!({})))?;
    let (mut client, mut file) = (daemon.client()?, std::fs::File::create(dir.path().join("bare"))?);
    let sync = Times::of(2000, |_| Ok(file.write_all(&[1; 200]).and_then(|()| file.sync_data())?))?;
    let health = Times::of(2000, |_| client.get("/healthz"))?;
    let submit = Times::of(2000, |n| {
        client.call("POST", "/v1/workloads", &body(&format!("w{n}"), n % 10, "gpu", 1).to_string())
    })?;
    println!("append and fdatasync: {sync}\n/healthz: {health}\none submission: {submit}");
    println!("ratio of medians: {:.2}", submit.at(50).div_duration_f64(sync.at(50) + health.at(50)));

    let health = rate(&daemon, |connection, _, _| connection.get("/healthz"))?;
    let bodies: Vec<String> =
        (0..CLIENTS).map(|client| body(&format!("c{client}"), client % 10, "gpu", 1).to_string()).collect();
    let writes = rate(&daemon, |connection, client, n| match n % 2 {
        0 => connection.call("POST", "/v1/workloads", &bodies[client]),
        _ => connection.call("POST", &format!("/v1/workloads/default/c{client}/finish"), ""),
    })?;
    println!(
        "{CLIENTS} clients: {health:.0} /healthz and {writes:.0} writes a second, or {:.0}%",
        100.0 * writes / health
    );
    Ok(())
}

/// Name, count, milliseconds between two, CPUs, priority, and milliseconds of running.
const CLASSES: [(&str, u64, u64, u32, i32, u64); 3] =
    [("small", 350, 100, 1, 50, 200), ("medium", 100, 500, 5, 100, 500), ("large", 50, 1200, 20, 200, 1000)];

/// The load that Kueue's makers measure with: 15,000 workloads in 30 queues, each started afresh after a preemption.
pub fn kueue_baseline() -> Result<()> {
    let quota = inputs::quota(json!({"name": "cpu", "nominalQuota": 20, "borrowingLimit": 100}));
    let preemption = json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"});
    let queues = (0..30)
        .flat_map(|n| inputs::queue(&format!("q{n}"), &format!("c{}", n / 6), quota.clone(), preemption.clone()));
    let objects: Value = queues.chain([inputs::kueue("ResourceFlavor", "f", json!({}))]).collect();
    let mut jobs = Vec::new();
    for (queue, (class, count, every, cpus, priority, runs)) in
        (0..30).flat_map(|queue| CLASSES.map(|class| (queue, class)))
    {
        for n in 0..count {
            let mut job = body(&format!("{class}-{queue}-{n}"), queue, "cpu", cpus);
            job["priority"] = priority.into();
            jobs.push((n * every, job, runs));
        }
    }
    jobs.sort_by_key(|(at, _, _)| *at);
    let step = |(at, job, runs): &(u64, Value, u64)| {
        let mut job = job.clone();
        job["runFor"] = format!("{runs}ms").into();
        json!({"at": format!("{at}ms"), "submit": [job]})
    };
    let steps = [json!({"at": "0s", "apply": objects})].into_iter().chain(jobs.iter().map(step)).collect();
    let (summary, _) = simulate::play(steps, &["--restart"])?;
    let [from, to] = ["from", "to"].map(|end| summary[end].as_str().unwrap_or_default().parse::<jiff::Timestamp>());
    let simulated = (to?.as_millisecond() - from?.as_millisecond()) as f64 / 1000.0;

    let (daemon, _dir) = fresh(&objects)?;
    let real = in_real_time(&daemon, &jobs)?.as_secs_f64();
    println!("simulated: {simulated:.1} s; over REST: {real:.1} s, or {:+.1}%", 100.0 * (real / simulated - 1.0));
    println!("the daemon: {:.1} CPU-seconds, {} MB", daemon.cpu_seconds()?, daemon.peak_megabytes()?);
    Ok(())
}

/// One thread follows the log, one keeps time, and the others make the calls that fall due.
fn in_real_time(daemon: &Daemon, jobs: &[(u64, Value, u64)]) -> Result<Duration> {
    let runs: HashMap<String, u64> = jobs
        .iter()
        .map(|(_, job, runs)| (format!("default/{}", job["name"].as_str().unwrap_or_default()), *runs))
        .collect();
    let events = daemon.client()?.stream("/v1/events?type=WorkloadAdmitted,WorkloadPreempted,WorkloadFinished")?;
    let ((plan, planned), (call, calls)) = (mpsc::channel(), mpsc::channel::<(String, String)>());
    let (began, calls) = (Instant::now(), Mutex::new(calls));
    let stopped = &Mutex::new(HashSet::<String>::new());
    let submissions = jobs
        .iter()
        .map(|(at, job, _)| Reverse((began + Duration::from_millis(*at), "/v1/workloads".into(), job.to_string())));
    let mut due: BinaryHeap<Reverse<(Instant, String, String)>> = submissions.collect();
    thread::scope(|scope| {
        for mut client in (0..CLIENTS).map_while(|_| daemon.client().ok()) {
            let next = || calls.lock().recv().ok();
            scope.spawn(move || {
                let mut wanted = std::iter::from_fn(next).filter(|(path, _)| !stopped.lock().remove(path));
                wanted.try_for_each(|(path, body)| client.call("POST", &path, &body).map(drop))
            });
        }
        scope.spawn(move || {
            loop {
                let wait = due
                    .peek()
                    .map_or(Duration::MAX, |Reverse((time, _, _))| time.saturating_duration_since(Instant::now()));
                match planned.recv_timeout(wait) {
                    Ok(next) => due.push(Reverse(next)),
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        _ = due.pop().map(|Reverse((_, path, body))| call.send((path, body)))
                    }
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        let (plan, mut left) = (plan, jobs.len());
        for event in events {
            let key = event["workload"].as_str().unwrap_or_default();
            let finish = format!("/v1/workloads/{key}/finish?attempt={}", event["attempt"]);
            match event["type"].as_str() {
                Some("WorkloadAdmitted") => {
                    plan.send((Instant::now() + Duration::from_millis(runs[key]), finish, String::new()))?
                }
                Some("WorkloadPreempted") => _ = stopped.lock().insert(finish),
                _ if left == 1 => return Ok(began.elapsed()),
                _ => left -= 1,
            }
        }
        anyhow::bail!("the stream of events ended")
    })
}
