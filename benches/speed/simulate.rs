//! `fairlog simulate` on work that keeps fair preemption busy.

use std::{
    io::Write,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    daemon::FAIRLOG,
    inputs::{body, draw_gpus, flat_cohort},
};

/// Simulates a scenario of these steps. Returns the summary, and the time that the whole command took.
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
        let arrival_day = |queue: usize| if queue < queues / 2 { 1 } else { 2 + queue % 5 };
        let mut steps = vec![json!({"at": "0s", "apply": flat_cohort(queues, 8, json!({}))})];
        for day in 1..=6 {
            let mut jobs = Vec::new();
            for queue in (0..queues).filter(|queue| arrival_day(*queue) == day) {
                for n in 0..30 {
                    jobs.push(body(&format!("q{queue}-{n}"), queue, "gpu", draw_gpus(&mut rng)));
                }
            }
            steps.push(json!({"at": format!("{}h", 24 * day), "submit": jobs}));
        }
        let (summary, time) = play(steps, &[])?;
        println!("{queues} queues, {} preemptions: {time:.2?}", summary["preemptions"]);
    }
    Ok(())
}
