//! `fairlog whatif`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    client::{Client, Query},
    files,
    output::{Output, Shown},
    review::Between,
    simulate::{Costs, policy_name},
    summary,
};
use crate::review::words::count;

#[derive(Args)]
pub struct WhatIf {
    #[command(flatten)]
    between: Between,
    /// Manifests to apply at --from
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// Leave out the recorded change that is this event. Without --from, the span begins with it
    #[arg(long, value_name = "SEQ", value_delimiter = ',')]
    without: Vec<u64>,
    /// Manifests of a policy to compare, on top of -f and --without. One table shows them all
    #[arg(long = "policy", value_name = "MANIFESTS")]
    policies: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    costs: Costs,
}

impl WhatIf {
    pub fn run(self, client: &Client) -> Result<()> {
        let policy = |path: &PathBuf| {
            Ok(
                json!({"name": policy_name(path, &self.policies), "changes": files::manifests(std::slice::from_ref(path))?}),
            )
        };
        let question = json!({
            "from": self.between.from, "to": self.between.to, "changes": files::manifests(&self.files)?, "without": self.without,
            "policies": self.policies.iter().map(policy).collect::<Result<Vec<_>>>()?,
            "restart": self.costs.restart, "checkpoint": self.costs.checkpoint, "restartCost": self.costs.restart_cost,
        });
        self.output.show(&client.send(Method::POST, "/v1/whatif", &Query::default(), &question.to_string())?, text)
    }
}

fn text(answer: &Value) -> String {
    let policies = answer["policies"].items();
    let mut lines = vec![summary::comparison(&[std::slice::from_ref(&answer["actual"]), policies].concat())];
    lines.push(format!("\nFrom {} to {}.", answer["from"]["time"].clock(), answer["to"]["time"].clock()));
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    for policy in policies {
        let verdict = match number(&policy["divergedWorkloads"]) {
            _ if policy["identical"] == true => "no difference: it gives exactly the events of the log".into(),
            0 if policy["pools"] != answer["actual"]["pools"] => "the limits of pools would have differed".into(),
            0 => "no difference: every workload is admitted and evicted as it was".into(),
            diverged => format!(
                "{} would have fared differently, the first at {}",
                count(diverged, "workload"),
                policy["firstDivergence"].clock()
            ),
        };
        lines.push(format!("{}: {verdict}.", policy["name"].text()));
        lines.extend(policy["notes"].items().iter().map(|note| format!("  {}.", note.text())));
    }
    if number(&answer["unknownLengths"]) > 0 && policies.iter().any(|policy| policy["divergedWorkloads"] != 0) {
        lines.push(format!(
            "{} had not finished by the end of the log, and are taken to run on.",
            count(number(&answer["unknownLengths"]), "workload")
        ));
    }
    lines.join("\n")
}
