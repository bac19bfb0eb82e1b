//! Queries on long logs: 100 queues and 5,000 live workloads, for five weeks and for a year. Every request is different.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    net::Shutdown,
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use fairlog::{
    daemon::wall,
    engine::{Command, Engine, Origin},
    model::{Entry, Event, Millis, Time, WorkloadKey},
    state::State,
    store::BulkLoader,
};
use fastrand::Rng;

use crate::{
    daemon::{DaemonProcess, HttpConnection, SCRATCH},
    inputs,
    measure::Latencies,
};

const QUEUES: usize = 100;
const LIVE_WORKLOADS: i64 = 5000;
/// With three events for each workload, this makes ten million events a year.
const ARRIVAL_GAP: Millis = Millis(9600);
const ROUNDS: usize = 300;

/// Measures queries, memory, writes beside long queries, and restarts, on each of the two logs.
pub fn run() -> Result<()> {
    for events in [1_000_000, 10_000_000] {
        let copy = tempfile::tempdir_in(SCRATCH)?;
        process::Command::new("cp").arg("-aT").arg(cached_log(events)?).arg(copy.path()).status()?;
        rustix::fs::sync();
        let start = || DaemonProcess::start(copy.path(), &["--allow-time-jump"]);
        let daemon = start()?;
        println!("{events} events");
        measure_queries(&daemon, events)?;
        println!("  memory at its peak: {} MB", daemon.peak_megabytes()?);
        measure_interference(&daemon)?;
        drop(daemon);
        println!("  restart after SIGKILL: {}", Latencies::measure(5, |_| start())?);
    }
    Ok(())
}

/// The folder of a log with this many events. It is kept for the next run, since the longer one takes minutes to make.
fn cached_log(events: u64) -> Result<PathBuf> {
    let dir = Path::new(SCRATCH).join(format!("uneven-log-{events}"));
    if dir.exists() {
        return Ok(dir);
    }
    let mut store = BulkLoader::new(&dir)?;
    let mut engine = Engine::new(State::default());
    let origin = Origin::new("bench");
    let start = wall() - ARRIVAL_GAP.times(events as i64 / 3);
    let mut load = LoadGenerator::starting_at(start);
    let objects = inputs::with_memory(inputs::flat_cohort(QUEUES, 32, inputs::historical()));
    let mut next_input = (start, vec![inputs::apply(&objects)?]);
    while engine.state().seq().0 < events {
        let (time, commands) = next_input;
        if let Some(entry) = engine.decide(time, &origin, commands).entry {
            load.track(&entry);
            store.add(entry)?;
        }
        next_input = load.next_input(engine.next_timer());
    }
    store.finish()?;
    Ok(dir)
}

/// Submits workloads at a steady rate, and finishes each after a random running time.
struct LoadGenerator {
    rng: Rng,
    next_arrival: Time,
    submitted: usize,
    /// When each attempt ends, earliest first. Attempts that were preempted stay here, and are ignored.
    ends: BinaryHeap<Reverse<(Time, WorkloadKey, u32)>>,
    running_attempts: HashMap<WorkloadKey, u32>,
}

impl LoadGenerator {
    fn starting_at(start: Time) -> Self {
        Self {
            rng: Rng::with_seed(1),
            next_arrival: start,
            submitted: 0,
            ends: BinaryHeap::new(),
            running_attempts: HashMap::new(),
        }
    }

    fn track(&mut self, entry: &Entry) {
        for (_, event) in &entry.events {
            if let Event::WorkloadAdmitted { workload, attempt, .. } = event {
                let running_time = Millis(self.rng.i64(1..2 * LIVE_WORKLOADS * ARRIVAL_GAP.0));
                self.running_attempts.insert(workload.clone(), *attempt);
                self.ends.push(Reverse((entry.time + running_time, workload.clone(), *attempt)));
            } else if let Event::WorkloadPreempted(preempted) = event {
                self.running_attempts.remove(&preempted.workload);
            }
        }
    }

    /// The time and the commands of whichever comes first: the engine's timer, an attempt's end, or an arrival.
    fn next_input(&mut self, timer: Time) -> (Time, Vec<Command>) {
        let arrival = self.next_arrival;
        let end = self.ends.peek().map_or(arrival, |Reverse((end, _, _))| *end);
        if timer <= arrival.min(end) {
            return (timer, Vec::new());
        }
        if end < arrival
            && let Some(Reverse((_, key, attempt))) = self.ends.pop()
        {
            if self.running_attempts.get(&key) != Some(&attempt) {
                return (end, Vec::new());
            }
            self.running_attempts.remove(&key);
            return (end, vec![Command::finish(key)]);
        }
        self.submitted += 1;
        self.next_arrival = arrival + ARRIVAL_GAP;
        // The lesser of two draws makes some queues want far more than others.
        let queue = self.rng.usize(..QUEUES).min(self.rng.usize(..QUEUES));
        let gpus = [1, 1, 1, 2][self.rng.usize(..4)];
        (arrival, vec![inputs::submit(self.submitted, queue, gpus, &mut self.rng)])
    }
}

fn measure_queries(daemon: &DaemonProcess, events: u64) -> Result<()> {
    let mut connection = daemon.connect()?;
    let mut rng = Rng::with_seed(2);
    let mut preemptions = Vec::new();
    while preemptions.len() < ROUNDS {
        let mut page = connection.get_json(&format!("/v1/preemptions?limit=1&from={}", rng.u64(1..events)))?;
        if let Some(preemption) = page["items"].get_mut(0) {
            preemptions.push(preemption.take());
        }
    }
    let mut time = |title: &str, rounds, path_of_round: &mut dyn FnMut(usize) -> String| -> Result<()> {
        println!("  {title}: {}", Latencies::measure(rounds, |round| connection.get(&path_of_round(round)))?);
        Ok(())
    };
    let any_workload = |rng: &mut Rng| inputs::key(rng.usize(1..events as usize / 4));
    time("shares at a past moment", ROUNDS, &mut |_| format!("/v1/shares?at={}", rng.u64(1..events)))?;
    time("a preemption's replay", ROUNDS, &mut |n| format!("/v1/decisions/{}/replay", preemptions[n]["decision"]))?;
    time("a workload's events", ROUNDS, &mut |_| format!("/v1/events?workload={}", any_workload(&mut rng)))?;
    time("explain, of any workload", ROUNDS, &mut |_| format!("/v1/workloads/{}/explain", any_workload(&mut rng)))?;
    time("explain, of a preempted one", 100, &mut |n| {
        format!("/v1/workloads/{}/explain", preemptions[n]["workload"].as_str().unwrap_or_default())
    })?;
    time("100 preemptions of one queue", ROUNDS, &mut |n| {
        let queue = preemptions[n]["clusterQueue"].as_str().unwrap_or_default();
        format!("/v1/preemptions?limit=100&queue={queue}&from={}", rng.u64(1..events))
    })?;
    let nodes = (0..QUEUES).map(|queue| format!("q{queue}")).collect::<Vec<_>>().join(",");
    let step = ARRIVAL_GAP.times(events as i64 / 3 / 500);
    time("the history of 100 queues, 500 points each", 10, &mut |_| {
        format!("/v1/shares/history?from=1&step={step}&node={nodes}")
    })
}

/// Times admissions alone, and then beside a what-if and a `verify`.
fn measure_interference(daemon: &DaemonProcess) -> Result<()> {
    let mut connection = daemon.connect()?;
    let quiet = time_admissions(&mut connection)?;
    let is_done = &AtomicBool::new(false);
    let busy = thread::scope(|scope| {
        let mut sockets = Vec::new();
        for (method, path) in [("GET", "/v1/verify"), ("POST", "/v1/whatif")] {
            let mut background = daemon.connect()?;
            sockets.push(background.clone_socket()?);
            scope.spawn(move || while !is_done.load(Ordering::Relaxed) && background.call(method, path, "").is_ok() {});
        }
        let busy = time_admissions(&mut connection);
        is_done.store(true, Ordering::Relaxed);
        for socket in sockets {
            socket.shutdown(Shutdown::Both)?;
        }
        busy
    })?;
    println!("  an admission: quiet, {quiet}; beside a what-if and a verify, {busy}");
    Ok(())
}

/// Times a hundred submissions a second, to the queues that have room.
fn time_admissions(connection: &mut HttpConnection) -> Result<Latencies> {
    let mut durations = Vec::new();
    for n in 0..1000 {
        thread::sleep(Duration::from_millis(10));
        let began = Instant::now();
        connection.call("POST", "/v1/workloads", &inputs::body("probe", QUEUES - 1 - n % 10, "gpu", 1).to_string())?;
        durations.push(began.elapsed());
        connection.call("POST", "/v1/workloads/default/probe/finish", "")?;
    }
    Ok(durations.into())
}
