//! `fairlog diff`.

use anyhow::Result;
use clap::Args;

use crate::{
    api::DiffQuery,
    cli::{flags::SpanFlags, output::OutputFlag, text},
    client::Client,
};

/// The arguments of `fairlog diff`.
#[derive(Args)]
pub struct DiffCommand {
    #[command(flatten)]
    span: SpanFlags,
    /// The most admissions, preemptions and finishes to list, of each
    #[arg(long, default_value_t = 10)]
    limit: usize,
    #[command(flatten)]
    output: OutputFlag,
}

impl DiffCommand {
    /// Prints what changed between the two moments.
    pub fn run(self, client: &Client) -> Result<()> {
        let query = DiffQuery { from: self.span.from, to: self.span.to, limit: Some(self.limit) };
        self.output.format.show(&client.diff(&query)?, text::reports::diff)
    }
}
