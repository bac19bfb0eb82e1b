//! The time that the engine takes for one submission or finish, in a full tree whose every queue has 100 pending workloads.
//! Every request is different.

use std::time::{Duration, Instant};

use anyhow::Result;
use fairlog::{
    engine::{Command, Engine, Origin},
    model::{Millis, Time, WorkloadKey},
    state::State,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{inputs, measure::Latencies};

/// About 8 of them run, and the rest are pending.
const WORKLOADS_PER_QUEUE: usize = 108;
/// There is one round a second.
const ROUNDS: usize = 3600;

/// Measures each size of tree under each kind of sharing.
pub fn run() -> Result<()> {
    for (queues, cohorts) in [(100, 1), (1000, 1), (1000, 10)] {
        for (name, fair_sharing) in [
            ("classical", Value::Null),
            ("Borrowing", json!({})),
            ("HistoricalBorrowing with work protection", inputs::historical()),
        ] {
            let figures = measure(queues, &inputs::with_memory(inputs::departments(cohorts, queues, 8, fair_sharing)))?;
            println!("{queues} queues in {cohorts} cohorts, {name}: {figures}");
        }
    }
    Ok(())
}

/// Fills the queues. Then, in each round, submits one workload and finishes one that is running.
fn measure(queues: usize, objects: &Value) -> Result<String> {
    let mut engine = Engine::new(State::default());
    let mut rng = Rng::with_seed(1);
    let submit = |n: usize, rng: &mut Rng| inputs::submit(n, n % queues, inputs::draw_gpus(rng), rng);
    let initial_workloads = queues * WORKLOADS_PER_QUEUE;
    let mut setup = vec![inputs::apply(objects)?];
    setup.extend((0..initial_workloads).map(|n| submit(n, &mut rng)));
    time_decision(&mut engine, Time(0), setup);

    let mut submissions = Vec::new();
    let mut finishes = Vec::new();
    let mut timers = Vec::new();
    for round in 0..ROUNDS {
        let now = Time(0) + Millis::SECOND.times(round as i64);
        // As in the daemon, a timer is an entry of its own.
        while let due = engine.next_timer()
            && due <= now
        {
            timers.push(time_decision(&mut engine, due, Vec::new()));
        }
        submissions.push(time_decision(&mut engine, now, vec![submit(initial_workloads + round, &mut rng)]));
        let finish = draw_running_workload(engine.state(), &mut rng).map(Command::finish);
        finishes.push(time_decision(&mut engine, now, Vec::from_iter(finish)));
    }
    let [submissions, finishes, timers] = [submissions, finishes, timers].map(Latencies::from);
    Ok(format!("submission {submissions}; finish {finishes}; slowest timer {:.2?}", timers.percentile(100)))
}

fn time_decision(engine: &mut Engine, now: Time, commands: Vec<Command>) -> Duration {
    let origin = Origin::new("bench");
    let began = Instant::now();
    engine.decide(now, &origin, commands);
    began.elapsed()
}

fn draw_running_workload(state: &State, rng: &mut Rng) -> Option<WorkloadKey> {
    let running: Vec<_> = state.nodes().flat_map(|node| node.workloads().running.values()).collect();
    rng.choice(running).map(|chosen| state.workloads()[chosen.slot].key().clone())
}
