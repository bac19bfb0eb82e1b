//! `fairlog explain` and `replay`.

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    api::{AtQuery, ReplayQuery, When},
    cli::{
        flags::{WorkloadArgument, switch},
        output::OutputFlag,
        text,
    },
    client::Client,
    model::Seq,
};

/// The arguments of `fairlog explain`.
#[derive(Args)]
pub struct ExplainCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
    #[command(flatten)]
    output: OutputFlag,
}

impl ExplainCommand {
    /// Prints why the workload waits, runs or was preempted.
    pub fn run(self, client: &Client) -> Result<()> {
        let explanation = client.explain(&self.workload.key(client)?, &AtQuery { at: self.at })?;
        self.output.format.show(&explanation, text::workloads::explanation)
    }
}

/// The arguments of `fairlog replay`.
#[derive(Args)]
pub struct ReplayCommand {
    /// The number of a decision, or of a preemption
    decision: u64,
    /// The steps of every cycle and every workload of its entry
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl ReplayCommand {
    /// Prints the scheduler's steps, and fails if they do not lead to what was logged.
    pub fn run(self, client: &Client) -> Result<()> {
        let replay = client.replay(Seq(self.decision), &ReplayQuery { all: switch(self.all) })?;
        self.output.format.show(&replay, text::replay::replay)?;
        ensure!(replay.parse()?.difference.is_none(), "the replay does not match the log");
        Ok(())
    }
}
