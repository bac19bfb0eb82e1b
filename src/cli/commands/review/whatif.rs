//! `fairlog whatif`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use crate::{
    api::{Span, WhatIfBody, WhatIfChanges, WhatIfPolicy},
    cli::{
        files,
        flags::{CostFlags, SpanFlags, policy_name, switch},
        output::OutputFlag,
        text,
    },
    client::Client,
    model::Object,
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
    /// Manifests of a policy to compare, on top of -f and --without. One table shows them all
    #[arg(long = "policy", value_name = "MANIFESTS")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    costs: CostFlags,
}

impl WhatIfCommand {
    /// Prints what happened in the span, beside what would have happened under each policy.
    pub fn run(self, client: &Client) -> Result<()> {
        let common = WhatIfChanges { changes: read_changes(&self.files)?, without: self.without };
        let mut policies = Vec::new();
        for path in &self.policies {
            let changes = WhatIfChanges { changes: read_changes(std::slice::from_ref(path))?, without: Vec::new() };
            policies.push(WhatIfPolicy { name: policy_name(path, &self.policies), changes });
        }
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

/// The manifests of some files. A Configuration keeps only the settings that the files name.
fn read_changes(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let (objects, configurations) = files::what_if_manifests(paths)?.into_changes();
    let mut manifests: Vec<Value> = objects.iter().map(Object::manifest).collect();
    if let Some(configuration) = configurations.last() {
        manifests.push(configuration.manifest().clone());
    }
    Ok(manifests)
}
