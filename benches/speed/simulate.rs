//! `fairlog simulate` on work that keeps fair preemption busy.

use std::{
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    inputs::{body, flat_cohort},
    measure::FAIRLOG,
};

/// The summary, and the time that the whole command took.
pub fn play(steps: Vec<Value>, flags: &[&str]) -> Result<(Value, Duration)> {
    let mut file = tempfile::Builder::new().suffix(".json").tempfile()?;
    file.write_all(json!({"steps": steps}).to_string().as_bytes())?;
    let began = Instant::now();
    let output = Command::new(FAIRLOG).arg("simulate").arg(file.path()).args(["-o", "json"]).args(flags).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((serde_json::from_slice(&output.stdout)?, began.elapsed()))
}

/// Half of the queues fill the cohort, with 30 workloads each. The others then come in five waves, a day apart.
pub fn contention() -> Result<()> {
    for queues in [30, 300] {
        let mut rng = fastrand::Rng::with_seed(1);
        let wave = |day: usize| {
            let arriving = (0..queues).filter(|queue| day == if *queue < queues / 2 { 1 } else { 2 + queue % 5 });
            let jobs = arriving.flat_map(|queue| (0..30).map(move |n| (queue, format!("q{queue}-{n}"))));
            let jobs: Vec<Value> =
                jobs.map(|(queue, name)| body(&name, queue, "gpu", [1, 1, 2, 4][rng.usize(..4)])).collect();
            json!({"at": format!("{}h", 24 * day), "submit": jobs})
        };
        let setup = json!({"at": "0s", "apply": flat_cohort(queues, 8, json!({}))});
        let (summary, time) = play([setup].into_iter().chain((1..=6).map(wave)).collect(), &[])?;
        println!("{queues} queues, {} preemptions: {time:.2?}", summary["preemptions"]);
    }
    Ok(())
}
