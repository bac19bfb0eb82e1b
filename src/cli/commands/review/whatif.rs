//! `fairlog whatif`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::{
    api::{Span, WhatIfBody, WhatIfChanges},
    cli::{
        flags::{CostFlags, SpanFlags, switch},
        output::OutputFlag,
        policies, text,
    },
    client::Client,
    simulate::TeamWeight,
};

/// The arguments of `fairlog whatif`.
#[derive(Args)]
pub struct WhatIfCommand {
    #[command(flatten)]
    span: SpanFlags,
    /// Manifests to apply at --from. A Configuration changes only the settings that it names
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// Leave out the recorded change that is this event. Without --from, the span begins with it
    #[arg(long, value_name = "SEQ", value_delimiter = ',')]
    without: Vec<u64>,
    /// Give a ClusterQueue or a Cohort another weight, such as physics=3
    #[arg(long = "weight", value_name = "NAME=WEIGHT", value_delimiter = ',')]
    weights: Vec<TeamWeight>,
    /// A policy to compare, on top of the other changes: slurm, fifo, borrowing, historical, or manifests. One table shows them all
    #[arg(long = "policy", value_name = "POLICY")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    costs: CostFlags,
}

impl WhatIfCommand {
    /// Prints what happened in the span, beside what would have happened under each policy.
    pub fn run(self, client: &Client) -> Result<()> {
        let common = WhatIfChanges {
            weights: self.weights.iter().map(|weight| (weight.team.to_string(), weight.weight)).collect(),
            without: self.without,
            ..policies::read_changes(&self.files)?
        };
        let policies = policies::of_what_if(&self.policies)?;
        let body = WhatIfBody {
            from: self.span.from,
            to: self.span.to,
            common,
            policies,
            restart: switch(self.costs.restart),
            checkpoint: self.costs.checkpoint.map(Span),
            restart_cost: self.costs.restart_cost.map(Span),
        };
        self.output.format.show(&client.what_if(&body)?, text::simulation::what_if)
    }
}
