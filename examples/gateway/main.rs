//! A gateway that enforces a fairlog pool's limits, and reports its demand. `docs/pools.md` shows how to run it.

mod seats;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::{Router, routing::get};
use clap::Parser;
use seats::Gateway;

#[derive(Parser)]
struct Flags {
    /// The daemon's address
    #[arg(long, env = "FAIRLOG_SERVER", default_value = "127.0.0.1:7420")]
    server: String,
    /// The name of the concurrency pool
    #[arg(long, default_value = "gateway")]
    pool: String,
    /// The address on which the gateway takes requests
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: String,
    /// Seconds between two reports
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    period: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let token = std::env::var("FAIRLOG_TOKEN").context("set FAIRLOG_TOKEN to the daemon's token")?;
    let gateway = Arc::new(Gateway::connect(&flags.server, &flags.pool, &token)?);
    let reporter = gateway.clone();
    std::thread::spawn(move || report_forever(&reporter, Duration::from_secs(flags.period)));

    // This stands in for the model server, or whatever else the gateway protects.
    let backend = Router::new().route("/", get(|| async { tokio::time::sleep(Duration::from_secs(1)).await }));
    let listener = tokio::net::TcpListener::bind(&flags.listen).await?;
    Ok(axum::serve(listener, gateway.guard(backend)).await?)
}

fn report_forever(gateway: &Gateway, period: Duration) {
    loop {
        std::thread::sleep(period);
        // While fairlog is unreachable, the last limits stay in force.
        match gateway.report() {
            Ok(limits) => println!("limits: {limits:?}"),
            Err(error) => eprintln!("the report failed: {error:#}"),
        }
    }
}
