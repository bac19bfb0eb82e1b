//! One submission or finish in a full tree whose every queue has 100 pending workloads.

use std::time::Instant;

use anyhow::Result;
use fairlog::{
    engine::{Command, Engine, Origin},
    model::{Millis, Time},
    state::State,
};
use serde_json::{Value, json};

use crate::{inputs, measure::Times};

const PER_QUEUE: usize = 108;
/// One a second, so the minimum run time of the first admissions ends half way.
const ROUNDS: usize = 3600;

pub fn run() -> Result<()> {
    for (queues, cohorts) in [(100, 1), (1000, 1), (1000, 10)] {
        for (name, sharing) in
            [("classical", Value::Null), ("Borrowing", json!({})), ("HistoricalBorrowing", inputs::historical())]
        {
            let (mut engine, mut rng, origin) =
                (Engine::new(State::default()), fastrand::Rng::with_seed(1), Origin::new("bench"));
            let submit =
                |n: usize, rng: &mut fastrand::Rng| inputs::submit(n, n % queues, [1, 1, 2, 4][rng.usize(..4)]);
            let mut commands = vec![inputs::apply(&inputs::departments(cohorts, queues, 8, sharing))?];
            commands.extend((0..queues * PER_QUEUE).map(|n| submit(n, &mut rng)));
            engine.decide(Time(0), &origin, commands);

            let (mut submissions, mut finishes, mut timers) = (Vec::new(), Vec::new(), Vec::new());
            for round in 0..ROUNDS {
                let now = Time(0) + Millis::SECOND.times(round as i64);
                let time = |engine: &mut Engine, times: &mut Vec<_>, now, command: Option<Command>| {
                    let began = Instant::now();
                    engine.decide(now, &origin, command.into_iter().collect());
                    times.push(began.elapsed());
                };
                // As in the daemon, a timer is an entry of its own.
                while let due = engine.next_timer()
                    && due <= now
                {
                    time(&mut engine, &mut timers, due, None);
                }
                time(&mut engine, &mut submissions, now, Some(submit(queues * PER_QUEUE + round, &mut rng)));
                let running = engine.state().nodes().flat_map(|node| node.workloads().running.values());
                let chosen =
                    rng.choice(running.collect::<Vec<_>>()).map(|it| engine.state().workloads()[it.slot].key().clone());
                time(&mut engine, &mut finishes, now, chosen.map(Command::finish));
            }
            let [submissions, finishes, timers] = [submissions, finishes, timers].map(Times::from);
            println!(
                "{queues} queues in {cohorts} cohorts, {name}: submission {submissions}; finish {finishes}; slowest timer {:.2?}",
                timers.at(100)
            );
        }
    }
    Ok(())
}
