//! The slowest things that one tree can ask of the scheduler: how long they take, and how long another tree's write waits.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use fairlog::{
    daemon::wall,
    engine::{Command, Engine, Origin},
    model::{Entry, Millis, Submission, Time},
    state::State,
    store::BulkLoader,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    daemon::{DaemonProcess, SCRATCH},
    inputs::{self, kueue},
    measure::Latencies,
};

const CORE: i64 = 1000;
const REPEATS: usize = 5;
/// The number of the queue that is in a tree of its own.
const OTHER_QUEUE: usize = 1_000_000;
/// Long enough for a daemon to start before the minimum run times end.
const MIN_RUN_TIME: Millis = Millis::SECOND.times(15);

/// What gives the scheduler its work.
enum Trigger {
    /// The workload of this number finishes.
    Finish(usize),
    Apply(Value),
    /// The minimum run times of the first admissions end.
    MinRunTimesEnd,
}

/// The batches of commands that fill a tree, and what then happens to it.
struct Case {
    setup: Vec<Vec<Command>>,
    trigger: Trigger,
}

/// Measures each case in the engine alone, and the large ones in a daemon too.
pub fn run() -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "unrelated"}});
    let queue = |name, gpus: usize| {
        let quota = inputs::quota(json!({"name": "gpu", "nominalQuota": gpus}));
        inputs::with_memory(json!(inputs::queue(name, "d0", quota, json!({"reclaimWithinCohort": "Any"}))))
    };
    let cases = [
        ("a finish behind 100 blocked shapes", behind_blocked_shapes(100)?),
        ("a finish behind 1,000 blocked shapes", behind_blocked_shapes(1000)?),
        ("a finish with 1,000 shapes under Admission Fair Sharing", ordered_by_usage(1000)?),
        ("a finish with 10,000 shapes under Admission Fair Sharing", ordered_by_usage(10_000)?),
        ("a Namespace beside 100,000 pending", full_tree(Trigger::Apply(namespace))?),
        ("a queue's new quota among 100,000 pending", full_tree(Trigger::Apply(queue("q0", 800)))?),
        ("a new queue among 100,000 pending", full_tree(Trigger::Apply(queue("new", 8)))?),
        ("the minimum run times of a full tree end at once", min_run_times_end()?),
    ];
    for (name, case) in cases {
        let (times, events) = time_in_engine(&case)?;
        let slowest_write = slowest_write_meanwhile(&case)?;
        println!(
            "{name}: {:.2?} for {events} events; another tree's slowest write {slowest_write:.2?}",
            times.percentile(50)
        );
    }
    Ok(())
}

fn submit(n: usize, queue: usize, priority: i32, cores: usize, mebibytes: usize) -> Command {
    let plain = inputs::submission(n, queue, &[("cpu", cores as i64 * CORE), ("memory", (mebibytes as i64) << 20)]);
    Command::Submit(Arc::new(Submission { priority: Some(priority), ..plain }))
}

/// One ClusterQueue that preempts lower priorities, with some LocalQueues.
fn lone_queue(cores: usize, local_queues: usize, settings: Value) -> Vec<Value> {
    let resources =
        [json!({"name": "cpu", "nominalQuota": cores}), json!({"name": "memory", "nominalQuota": "1000Ti"})];
    let groups = json!([{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "f", "resources": resources}]}]);
    let preemption = json!({"withinClusterQueue": "LowerPriority"});
    let spec = json!({"namespaceSelector": {}, "resourceGroups": groups, "preemption": preemption, "admissionScope": settings});
    let local = (0..local_queues).map(|n| kueue("LocalQueue", &format!("q{n}"), json!({"clusterQueue": "team"})));
    [kueue("ResourceFlavor", "f", json!({})), kueue("ClusterQueue", "team", spec)].into_iter().chain(local).collect()
}

/// A sweep runs, and as many large workloads wait, for which the whole sweep would not make room. One finish then lets
/// half as many more of the sweep in.
fn behind_blocked_shapes(size: usize) -> Result<Case> {
    let sweep = |n| submit(n, 0, -10, 1, 1024 + n);
    let mut running = vec![inputs::apply(&json!(lone_queue(size * 5 / 2, 1, Value::Null)))?];
    running.extend([submit(0, 0, 0, size, 1), submit(1, 0, 0, size / 2, 1)]);
    running.extend((2..size + 2).map(sweep));
    let large = (2 * size..3 * size).map(|n| submit(n, 0, 0, 2 * size, 1024 + n));
    let waiting = large.chain((3 * size..3 * size + size / 2).map(sweep)).collect();
    Ok(Case { setup: vec![running, waiting], trigger: Trigger::Finish(1) })
}

/// One LocalQueue for every twenty pending workloads. A tenth of those are too large to start, and one finish lets
/// about half of the others in.
fn ordered_by_usage(size: usize) -> Result<Case> {
    let local_queues = size / 20;
    let mut objects = lone_queue(2 * size, local_queues, json!({"admissionMode": "UsageBasedAdmissionFairSharing"}));
    let sharing = json!({"usageHalfLifeTime": "24h", "resourceWeights": {"memory": 1e-10}});
    objects.push(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "admissionFairSharing": sharing}));
    let running = vec![inputs::apply(&json!(objects))?, submit(0, 0, 9, size, 1), submit(1, 0, 9, size, 1)];
    let mut rng = Rng::with_seed(1);
    let waiting = (2..size + 2).map(|n| {
        let cores = if rng.u8(..10) == 0 { size + 1 } else { rng.usize(1..=4) };
        // The lesser of two draws makes some users submit far more than others.
        submit(n, rng.usize(..local_queues).min(rng.usize(..local_queues)), 0, cores, 1024 + n)
    });
    Ok(Case { setup: vec![running, waiting.collect()], trigger: Trigger::Finish(1) })
}

fn thousand_queues(fair_sharing: Value) -> Result<Command> {
    inputs::apply(&inputs::with_memory(inputs::departments(10, 1000, 8, fair_sharing)))
}

/// The tree of the benchmark `decide`.
fn full_tree(trigger: Trigger) -> Result<Case> {
    let mut rng = Rng::with_seed(1);
    let mut commands = vec![thousand_queues(inputs::historical())?];
    commands.extend((0..108_000).map(|n| inputs::submit(n, n % 1000, inputs::draw_gpus(&mut rng), &mut rng)));
    Ok(Case { setup: vec![commands], trigger })
}

/// Nine tenths of the queues fill the tree, and the others must wait until they may take their share.
fn min_run_times_end() -> Result<Case> {
    let mut rng = Rng::with_seed(1);
    let mut first = vec![thousand_queues(json!({"minAdmitDuration": MIN_RUN_TIME.to_string()}))?];
    first.extend((0..90_000).map(|n| inputs::submit(n, n % 900, inputs::draw_gpus(&mut rng), &mut rng)));
    let late = (90_000..100_000).map(|n| inputs::submit(n, 900 + n % 100, inputs::draw_gpus(&mut rng), &mut rng));
    Ok(Case { setup: vec![first, late.collect()], trigger: Trigger::MinRunTimesEnd })
}

/// Plays a case's setup at one moment, beside a queue in a tree of its own.
fn set_up(case: &Case, now: Time) -> Result<(Engine, Vec<Entry>)> {
    let mut engine = Engine::new(State::default());
    let quota = inputs::quota(json!({"name": "gpu", "nominalQuota": 1}));
    let other = inputs::apply(&json!(inputs::queue(&format!("q{OTHER_QUEUE}"), "other", quota, json!({}))))?;
    let batches = [vec![other]].into_iter().chain(case.setup.iter().cloned());
    let entries = batches.filter_map(|commands| engine.decide(now, &Origin::new("bench"), commands).entry).collect();
    Ok((engine, entries))
}

/// How long the trigger takes if it is never paused, and how many events it causes.
fn time_in_engine(case: &Case) -> Result<(Latencies, usize)> {
    let (filled, _) = set_up(case, Time(0))?;
    let mut times = Vec::new();
    let mut events = 0;
    while times.len() < REPEATS && times.iter().sum::<Duration>() < Duration::from_secs(2) {
        let mut engine = filled.clone();
        let (now, commands) = match &case.trigger {
            Trigger::Finish(n) => (Time(0), vec![Command::finish(inputs::key(*n))]),
            Trigger::Apply(objects) => (Time(0), vec![inputs::apply(objects)?]),
            Trigger::MinRunTimesEnd => (Time(0) + MIN_RUN_TIME, Vec::new()),
        };
        let began = Instant::now();
        let decided = engine.decide(now, &Origin::new("bench"), commands);
        times.push(began.elapsed());
        events = decided.entry.context("nothing happened")?.events.len();
    }
    Ok((times.into(), events))
}

/// The slowest of the writes that a client makes to the other tree, one after the other, until the trigger's work is done.
fn slowest_write_meanwhile(case: &Case) -> Result<Duration> {
    let dir = tempfile::tempdir_in(SCRATCH)?;
    let (_, entries) = set_up(case, Time(0))?;
    // The setup takes a while, so it is dated afterwards.
    let start = wall();
    let mut store = BulkLoader::new(dir.path())?;
    entries.into_iter().try_for_each(|entry| store.add(Entry { time: start, ..entry }))?;
    store.finish()?;
    let daemon = DaemonProcess::start(dir.path(), &[])?;

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let writes = scope.spawn(|| time_writes(&daemon, &is_done));
        let outcome = pull_trigger(&daemon, &case.trigger, start);
        is_done.store(true, Ordering::Relaxed);
        outcome?;
        Ok(writes.join().ok().context("the client failed")??.percentile(100))
    })
}

fn time_writes(daemon: &DaemonProcess, is_done: &AtomicBool) -> Result<Latencies> {
    let mut connection = daemon.connect()?;
    let submission = inputs::body("probe", OTHER_QUEUE, "gpu", 1).to_string();
    let mut durations = Vec::new();
    while !is_done.load(Ordering::Relaxed) {
        for (path, body) in [("/v1/workloads", &*submission), ("/v1/workloads/default/probe/finish", "")] {
            let began = Instant::now();
            connection.call("POST", path, body)?;
            durations.push(began.elapsed());
            thread::sleep(Duration::from_millis(2));
        }
    }
    Ok(durations.into())
}

/// Returns once the log's last event is no longer one that says that scheduling goes on.
fn pull_trigger(daemon: &DaemonProcess, trigger: &Trigger, start: Time) -> Result<()> {
    let mut connection = daemon.connect()?;
    let pause = Duration::from_millis(500);
    thread::sleep(pause);
    match trigger {
        Trigger::Finish(n) => connection.call("POST", &format!("/v1/workloads/{}/finish", inputs::key(*n)), "")?,
        Trigger::Apply(objects) => connection.call("POST", "/v1/apply", &objects.to_string())?,
        Trigger::MinRunTimesEnd => thread::sleep((start + MIN_RUN_TIME - wall()).max(Millis::ZERO).duration()),
    }
    loop {
        let seq = connection.get_json("/v1/log")?["seq"].take();
        thread::sleep(pause);
        let pauses = connection.get_json(&format!("/v1/events?after={seq}&type=SchedulingPaused&limit=1"))?;
        if pauses["items"].get(0).is_none() {
            return Ok(());
        }
    }
}
