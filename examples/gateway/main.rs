//! A gateway that enforces a fairlog pool's limits, and reports its demand. `docs/pools.md` shows how to run it.

mod seats;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Router, routing::get};
use clap::Parser;
use seats::Gateway;

#[derive(Parser)]
struct Flags {
    #[arg(long, env = "FAIRLOG_SERVER", default_value = "127.0.0.1:7420")]
    server: String,
    #[arg(long, default_value = "gateway")]
    pool: String,
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: String,
    /// Seconds between two reports
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    period: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (flags, token) =
        (Flags::parse(), std::env::var("FAIRLOG_TOKEN").context("set FAIRLOG_TOKEN to the daemon's token")?);
    let gateway = Arc::new(Gateway::connect(&flags.server, &flags.pool, &token)?);
    let reporter = gateway.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(flags.period));
            // While fairlog is away, the last limits stay in force.
            match reporter.report() {
                Ok(limits) => println!("limits: {limits:?}"),
                Err(error) => eprintln!("the report failed: {error:#}"),
            }
        }
    });
    // It stands for the model server, or whatever else the gateway protects.
    let backend = Router::new().route("/", get(|| async { tokio::time::sleep(Duration::from_secs(1)).await }));
    Ok(axum::serve(tokio::net::TcpListener::bind(&flags.listen).await?, gateway.guard(backend)).await?)
}
