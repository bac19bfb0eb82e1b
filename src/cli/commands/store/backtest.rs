//! `fairlog backtest`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};

use crate::{
    cli::{flags::SpanFlags, output::OutputFlag, text},
    daemon::Daemon,
    review::Cancel,
    simulate::backtest,
};

/// The arguments of `fairlog backtest`.
#[derive(Args)]
pub struct BacktestCommand {
    /// The store's folder, which no daemon may be writing
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    span: SpanFlags,
    /// How many evenly spaced moments to sample
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..=10_000))]
    moments: u32,
    #[command(flatten)]
    output: OutputFlag,
}

impl BacktestCommand {
    /// Prints how the estimated starts of past moments compare with the true ones.
    pub fn run(self) -> Result<()> {
        let daemon = Daemon::open_read_only(&self.data)?;
        let review = daemon.review(Cancel::default())?;
        let report = backtest(&review, self.span.from.as_ref(), self.span.to.as_ref(), self.moments)?;
        self.output.format.show_json_or(&serde_json::to_value(&report)?, || Ok(text::estimates::backtest(&report)))
    }
}
