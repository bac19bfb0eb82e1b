//! The load that Kueue's makers measure with: 15,000 workloads in 30 queues, each started afresh after a preemption.
//!
//! It is played in virtual time, where scheduling costs nothing, and then over REST. The difference is the overhead.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    daemon::{DaemonProcess, HttpConnection},
    inputs, simulate,
};

const QUEUES: usize = 30;
const QUEUES_PER_COHORT: usize = 6;
const CLIENTS: usize = 64;

/// A kind of workload that every queue gets.
struct WorkloadClass {
    name: &'static str,
    count: u64,
    interval_ms: u64,
    cpus: u32,
    priority: i32,
    run_ms: u64,
}

const CLASSES: [WorkloadClass; 3] = [
    WorkloadClass { name: "small", count: 350, interval_ms: 100, cpus: 1, priority: 50, run_ms: 200 },
    WorkloadClass { name: "medium", count: 100, interval_ms: 500, cpus: 5, priority: 100, run_ms: 500 },
    WorkloadClass { name: "large", count: 50, interval_ms: 1200, cpus: 20, priority: 200, run_ms: 1000 },
];

/// One workload of the load.
struct Arrival {
    at_ms: u64,
    body: Value,
    run_ms: u64,
}

/// A POST request, and when to make it. Requests are ordered by that time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TimedPost {
    due: Instant,
    path: String,
    body: String,
}

/// Plays the load in both ways, and compares how long it takes.
pub fn run() -> Result<()> {
    let objects = manifests();
    let arrivals = arrivals();
    let simulated = simulated_seconds(&objects, &arrivals)?;
    let (daemon, _dir) = DaemonProcess::start_fresh(&objects)?;
    let real = play_in_real_time(&daemon, &arrivals)?.as_secs_f64();
    println!("simulated: {simulated:.1} s; over REST: {real:.1} s, or {:+.1}%", 100.0 * (real / simulated - 1.0));
    println!("the daemon: {:.1} CPU-seconds, {} MB", daemon.cpu_seconds()?, daemon.peak_megabytes()?);
    Ok(())
}

fn manifests() -> Value {
    let quota = inputs::quota(json!({"name": "cpu", "nominalQuota": 20, "borrowingLimit": 100}));
    let preemption = json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"});
    let mut objects = Vec::new();
    for n in 0..QUEUES {
        let cohort = format!("c{}", n / QUEUES_PER_COHORT);
        objects.extend(inputs::queue(&format!("q{n}"), &cohort, quota.clone(), preemption.clone()));
    }
    objects.push(inputs::kueue("ResourceFlavor", "f", json!({})));
    objects.into()
}

/// Every workload, in order of time.
fn arrivals() -> Vec<Arrival> {
    let mut arrivals = Vec::new();
    for queue in 0..QUEUES {
        for class in &CLASSES {
            for n in 0..class.count {
                let mut body = inputs::body(&format!("{}-{queue}-{n}", class.name), queue, "cpu", class.cpus);
                body["priority"] = class.priority.into();
                arrivals.push(Arrival { at_ms: n * class.interval_ms, body, run_ms: class.run_ms });
            }
        }
    }
    arrivals.sort_by_key(|arrival| arrival.at_ms);
    arrivals
}

/// The virtual time in which the simulator gets through the load.
fn simulated_seconds(objects: &Value, arrivals: &[Arrival]) -> Result<f64> {
    let mut steps = vec![json!({"at": "0s", "apply": objects})];
    for arrival in arrivals {
        let mut job = arrival.body.clone();
        job["runFor"] = format!("{}ms", arrival.run_ms).into();
        steps.push(json!({"at": format!("{}ms", arrival.at_ms), "submit": [job]}));
    }
    let (summary, _) = simulate::play(steps, &["--restart"])?;
    let time = |field: &str| summary[field].as_str().unwrap_or_default().parse::<jiff::Timestamp>();
    Ok((time("to")?.as_millisecond() - time("from")?.as_millisecond()) as f64 / 1000.0)
}

/// The real time in which a daemon gets through the load.
///
/// This thread follows the log and plans the finishes, one thread keeps time, and the others make the requests.
fn play_in_real_time(daemon: &DaemonProcess, arrivals: &[Arrival]) -> Result<Duration> {
    let key = |arrival: &Arrival| format!("default/{}", arrival.body["name"].as_str().unwrap_or_default());
    let run_ms: HashMap<String, u64> = arrivals.iter().map(|arrival| (key(arrival), arrival.run_ms)).collect();
    let events = daemon.connect()?.stream("/v1/events?type=WorkloadAdmitted,WorkloadPreempted,WorkloadFinished")?;
    let (due_sender, due_posts) = mpsc::channel();
    let due_posts = &Mutex::new(due_posts);
    let cancelled_paths = &Mutex::new(HashSet::new());

    let began = Instant::now();
    let mut schedule = BinaryHeap::new();
    for arrival in arrivals {
        let due = began + Duration::from_millis(arrival.at_ms);
        schedule.push(Reverse(TimedPost { due, path: "/v1/workloads".into(), body: arrival.body.to_string() }));
    }
    thread::scope(|scope| {
        for connection in (0..CLIENTS).map_while(|_| daemon.connect().ok()) {
            scope.spawn(move || send_posts(connection, due_posts, cancelled_paths));
        }
        // Dropping `planner` on return ends the timekeeper, and with it the clients.
        let (planner, planned_posts) = mpsc::channel();
        scope.spawn(move || keep_time(schedule, &planned_posts, &due_sender));

        let mut unfinished = arrivals.len();
        for event in events {
            let key = event["workload"].as_str().unwrap_or_default();
            let finish_path = format!("/v1/workloads/{key}/finish?attempt={}", event["attempt"]);
            match event["type"].as_str() {
                Some("WorkloadAdmitted") => {
                    let due = Instant::now() + Duration::from_millis(run_ms[key]);
                    planner.send(TimedPost { due, path: finish_path, body: String::new() })?;
                }
                Some("WorkloadPreempted") => {
                    cancelled_paths.lock().insert(finish_path);
                }
                _ => unfinished -= 1,
            }
            if unfinished == 0 {
                return Ok(began.elapsed());
            }
        }
        anyhow::bail!("the stream of events ended")
    })
}

/// Adds the `planned` requests to the schedule, and passes each request on when it falls due.
fn keep_time(mut schedule: BinaryHeap<Reverse<TimedPost>>, planned: &Receiver<TimedPost>, due: &Sender<TimedPost>) {
    loop {
        let wait = match schedule.peek() {
            Some(Reverse(post)) => post.due.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        match planned.recv_timeout(wait) {
            Ok(post) => schedule.push(Reverse(post)),
            Err(RecvTimeoutError::Timeout) => {
                if let Some(Reverse(post)) = schedule.pop() {
                    let _ = due.send(post);
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// Makes the requests that fall due, except the finishes of attempts that were preempted.
fn send_posts(
    mut connection: HttpConnection,
    due: &Mutex<Receiver<TimedPost>>,
    cancelled_paths: &Mutex<HashSet<String>>,
) -> Result<()> {
    loop {
        let Ok(post) = due.lock().recv() else { return Ok(()) };
        let is_cancelled = cancelled_paths.lock().remove(&post.path);
        if !is_cancelled {
            connection.call("POST", &post.path, &post.body)?;
        }
    }
}
