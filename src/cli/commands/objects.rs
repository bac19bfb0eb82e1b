//! `fairlog validate`, `apply` and `delete`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::{
    api::{Applied, ApplyQuery, DeleteQuery},
    cli::{
        files,
        flags::{is_workload_kind, object_key, split_kind_and_name, switch, workload_key},
        output::{OutputFlag, note, say},
        text,
    },
    client::{Client, Received},
    model::{Kind, parse::dangling_references},
    render::{tables::cells::optional, words::count},
};

/// The arguments of `fairlog validate`.
#[derive(Args)]
pub struct ValidateCommand {
    /// Files or folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", required_unless_present = "paths")]
    files: Vec<PathBuf>,
    #[arg(value_name = "MANIFESTS", hide = true)]
    paths: Vec<PathBuf>,
}

impl ValidateCommand {
    /// Reads the manifests, and prints their problems or how many objects they hold.
    pub fn run(self) -> Result<()> {
        let objects = files::manifests(&[self.files, self.paths].concat())?;
        for warning in dangling_references(&objects, &objects.iter().cloned().collect()) {
            note("warning", warning);
        }
        say(format!("{} valid", count(objects.len(), "object")))
    }
}

/// The flags that `apply` and `delete` share.
#[derive(Args)]
struct ChangeFlags {
    /// A note for the log, such as a commit
    #[arg(short, long)]
    message: Option<String>,
    /// Only show what would change, and who would be admitted or preempted right now
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl ChangeFlags {
    fn show(&self, answer: &Received<Applied>) -> Result<()> {
        // The change has been made, so an answer that this version cannot read must still be printed as JSON.
        if let Ok(applied) = answer.parse() {
            // The warnings that have a line were printed as the files were read.
            for warning in applied.warnings.iter().filter(|warning| warning.line.is_none()) {
                note("warning", format_args!("{}: {}", optional(warning.object.as_ref()), warning.message));
            }
        }
        self.output.format.show(answer, text::changes::applied)
    }
}

/// The arguments of `fairlog apply`.
#[derive(Args)]
pub struct ApplyCommand {
    /// Files or folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", required = true)]
    files: Vec<PathBuf>,
    /// Also delete every object that the manifests do not name
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl ApplyCommand {
    /// Applies the manifests, and prints what changed.
    pub fn run(self, client: &Client) -> Result<()> {
        // The files are read here and not by the daemon, so that problems come with their file and line.
        let objects = files::manifests(&self.files)?;
        let query = ApplyQuery {
            message: self.change.message.clone(),
            prune: switch(self.prune),
            dry_run: switch(self.change.dry_run),
        };
        self.change.show(&client.apply(objects, &query)?)
    }
}

/// The arguments of `fairlog delete`.
#[derive(Args)]
pub struct DeleteCommand {
    /// A kind, such as workload or clusterqueue; or KIND/NAME
    #[arg(required_unless_present = "files", conflicts_with = "files")]
    kind: Option<String>,
    /// NAMESPACE/NAME for a workload or a LocalQueue
    name: Option<String>,
    #[arg(short, long)]
    namespace: Option<String>,
    /// Delete the objects that these manifests name
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DeleteCommand {
    /// Deletes the objects or the workload, and prints what changed.
    pub fn run(self, client: &Client) -> Result<()> {
        let query =
            DeleteQuery { namespace: None, message: self.change.message.clone(), dry_run: switch(self.change.dry_run) };
        let Some(kind) = &self.kind else {
            return self.change.show(&client.delete_objects(files::manifests(&self.files)?, &query)?);
        };
        match split_kind_and_name(kind, self.name.as_deref()) {
            (kind, Some(name)) if is_workload_kind(kind) => self.delete_workload(client, name),
            (kind, None) if Kind::from_typed(kind) != Ok(Kind::Configuration) => {
                bail!("say which {kind} to delete: fairlog delete KIND NAME")
            }
            (kind, name) => {
                let key = object_key(Kind::from_typed(kind)?, name.unwrap_or_default(), self.namespace.as_deref())?;
                self.change.show(&client.delete_object(&key, query)?)
            }
        }
    }

    fn delete_workload(&self, client: &Client, name: &str) -> Result<()> {
        ensure!(
            !self.change.dry_run && self.change.message.is_none(),
            "--dry-run and --message are for objects, not for workloads"
        );
        let workload = client.delete_workload(&workload_key(name, self.namespace.as_deref())?)?;
        self.change.output.format.show(&workload, text::workloads::status)
    }
}
