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
    review::{Between, field_lines},
    simulate::{Costs, policy_name},
    summary,
};
use crate::{
    model::Object,
    render::words::{count, listed},
};

#[derive(Args)]
pub struct WhatIf {
    #[command(flatten)]
    between: Between,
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
    output: Output,
    #[command(flatten)]
    costs: Costs,
}

impl WhatIf {
    pub fn run(self, client: &Client) -> Result<()> {
        let policy = |path: &PathBuf| {
            Ok(json!({"name": policy_name(path, &self.policies), "changes": changes(std::slice::from_ref(path))?}))
        };
        let question = json!({
            "from": self.between.from, "to": self.between.to, "changes": changes(&self.files)?, "without": self.without,
            "policies": self.policies.iter().map(policy).collect::<Result<Vec<_>>>()?,
            "restart": self.costs.restart, "checkpoint": self.costs.checkpoint, "restartCost": self.costs.restart_cost,
        });
        self.output.show(&client.send(Method::POST, "/v1/whatif", &Query::default(), &question.to_string())?, text)
    }
}

/// The manifests of some files, with a Configuration's settings only as far as the files name them.
fn changes(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let (objects, patches) = files::read_all(paths)?.into_changes();
    Ok(objects.iter().map(Object::manifest).chain(patches.last().map(|patch| patch.manifest().clone())).collect())
}

fn text(answer: &Value) -> String {
    let policies = answer["policies"].items();
    let baseline = answer.get("baseline");
    let columns = [&answer["actual"]].into_iter().chain(baseline.map(|it| &it["unchanged"])).chain(policies);
    let mut lines = vec![summary::comparison(&columns.cloned().collect::<Vec<_>>())];
    lines.push(format!("\nFrom {} to {}.", answer["from"]["time"].clock(), answer["to"]["time"].clock()));
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    lines.extend(baseline.map(model_error));
    for policy in policies {
        for change in policy["changes"].items() {
            lines.push(format!("{}: {} {}", policy["name"].text(), change["object"].text(), change["action"].text()));
            lines.extend(field_lines(change));
        }
        let notes =
            policy["notes"].items().iter().map(|note| format!("warning: {}: {}.", policy["name"].text(), note.text()));
        lines.extend(notes);
        let verdict = match number(&policy["divergedWorkloads"]) {
            _ if baseline.is_some() => continue,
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
    }
    if number(&answer["unknownLengths"]) > 0 && policies.iter().any(|policy| policy["divergedWorkloads"] != 0) {
        lines.push(format!(
            "{} had not finished by the end of the log, and are taken to run on.",
            count(number(&answer["unknownLengths"]), "workload")
        ));
    }
    lines.join("\n")
}

fn model_error(baseline: &Value) -> String {
    let agreement = &baseline["agreement"];
    let waits = agreement["waits"].is_number().then(|| format!("{} of first waits", agreement["waits"].percent()));
    let hours = agreement["hours"].members().map(|(resource, part)| format!("{} of {resource} hours", part.percent()));
    let mut lines = vec![
        format!(
            "`unchanged` is fairlog's model of Kueue. It agrees with `observed` in {}.",
            listed(waits.into_iter().chain(hours))
        ),
        "Compare a policy with `unchanged`. What sets that apart from `observed` is the model's error.".into(),
    ];
    for (field, title) in [("notModelled", "Not modelled"), ("notInKueue", "Kueue itself lacks")] {
        let items = baseline[field].items();
        lines.extend((!items.is_empty()).then(|| format!("{title}: {}.", listed(items.iter().map(Shown::text)))));
    }
    lines.join("\n")
}
