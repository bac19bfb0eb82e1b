//! The latency and the throughput of durable writes over REST.

use std::{
    io::Write,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    daemon::{DaemonProcess, HttpConnection},
    inputs::{self, body},
    measure::Latencies,
};

const CLIENTS: usize = 64;
const LOAD_TIME: Duration = Duration::from_secs(3);
const ROUNDS: usize = 2000;

/// Measures one client's latency, and then many clients' throughput.
pub fn run() -> Result<()> {
    let (daemon, dir) = DaemonProcess::start_fresh(&inputs::flat_cohort(10, 1000, json!({})))?;
    measure_latency(&daemon, dir.path())?;
    measure_throughput(&daemon)
}

/// Compares a submission with the least that it could cost: one sync and one round trip.
fn measure_latency(daemon: &DaemonProcess, dir: &Path) -> Result<()> {
    let mut connection = daemon.connect()?;
    let mut file = std::fs::File::create(dir.join("bare"))?;
    let sync = Latencies::measure(ROUNDS, |_| {
        file.write_all(&[1; 200])?;
        Ok(file.sync_data()?)
    })?;
    let health = Latencies::measure(ROUNDS, |_| connection.get("/healthz"))?;
    let submit = Latencies::measure(ROUNDS, |n| {
        connection.call("POST", "/v1/workloads", &body(&format!("w{n}"), n % 10, "gpu", 1).to_string())
    })?;
    println!("append and fdatasync: {sync}\n/healthz: {health}\none submission: {submit}");
    let least = sync.percentile(50) + health.percentile(50);
    println!("ratio of medians: {:.2}", submit.percentile(50).div_duration_f64(least));
    Ok(())
}

/// Compares the rate of submissions and finishes with that of requests which do nothing.
fn measure_throughput(daemon: &DaemonProcess) -> Result<()> {
    let health = calls_per_second(daemon, |connection, _, _| connection.get("/healthz"))?;
    let bodies: Vec<String> =
        (0..CLIENTS).map(|client| body(&format!("c{client}"), client % 10, "gpu", 1).to_string()).collect();
    let writes = calls_per_second(daemon, |connection, client, n| match n % 2 {
        0 => connection.call("POST", "/v1/workloads", &bodies[client]),
        _ => connection.call("POST", &format!("/v1/workloads/default/c{client}/finish"), ""),
    })?;
    let percent = 100.0 * writes / health;
    println!("{CLIENTS} clients: {health:.0} /healthz and {writes:.0} writes a second, or {percent:.0}%");
    Ok(())
}

/// The rate at which all clients together complete `call`, which is given the client's number and the call's.
fn calls_per_second(
    daemon: &DaemonProcess,
    call: impl Fn(&mut HttpConnection, usize, usize) -> Result<()> + Sync,
) -> Result<f64> {
    let began = Instant::now();
    let run_client = &|client: usize| -> Result<usize> {
        let mut connection = daemon.connect()?;
        let mut calls = 0;
        while began.elapsed() < LOAD_TIME {
            call(&mut connection, client, calls)?;
            calls += 1;
        }
        Ok(calls)
    };
    let calls = thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|client| scope.spawn(move || run_client(client))).collect();
        threads.into_iter().map(|thread| thread.join().ok().context("a client failed")?).sum::<Result<usize>>()
    })?;
    Ok(calls as f64 / began.elapsed().as_secs_f64())
}
