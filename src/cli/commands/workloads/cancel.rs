//! `fairlog cancel`.

use anyhow::Result;
use clap::{ArgGroup, Args};

use crate::{
    api::{CancelRequest, CancelledWorkloads},
    cli::{
        flags::{NamespaceFlag, comma_separated, namespace_or_own, switch, workload_key},
        output::OutputFlag,
        text::workloads::status,
    },
    client::Client,
    render::words::compare_names,
};

/// The arguments of `fairlog cancel`.
#[derive(Args)]
#[command(group = ArgGroup::new("selection").args(["workloads", "label", "all"]).required(true))]
pub struct CancelCommand {
    /// Each as NAMESPACE/NAME, or a name
    workloads: Vec<String>,
    /// The namespace's workloads with these labels, such as sweep=lr
    #[arg(short, long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// All the namespace's workloads
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// With --label or --all: in every namespace that the token may change
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "workloads"])]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl CancelCommand {
    /// Cancels the workloads in one write, and prints where each stands.
    pub fn run(self, client: &Client) -> Result<()> {
        let namespace = namespace_or_own(client, self.namespace.name.as_deref())?;
        let workloads = self.workloads.iter().map(|name| workload_key(client, name, Some(&namespace)));
        let request = CancelRequest {
            workloads: workloads.collect::<Result<_>>()?,
            label: comma_separated(&self.label),
            all: switch(self.all),
            namespace: (!self.all_namespaces).then_some(namespace),
        };
        self.output.format.show(&client.cancel(&request)?, |CancelledWorkloads { items }| {
            if items.is_empty() {
                let place = request.namespace.map(|name| format!(" in the namespace {name}")).unwrap_or_default();
                return format!("There is no such workload{place}, so nothing was cancelled.");
            }
            let mut lines: Vec<String> = items.iter().map(status).collect();
            lines.sort_by(|one, other| compare_names(one, other));
            lines.join("\n")
        })
    }
}
