//! `fairlog validate`, `apply`, `delete` and `drain`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;

use crate::{
    api::{Applied, ApplyQuery, AtQuery, DeleteQuery},
    cli::{
        files,
        flags::{is_workload_kind, object_key, split_kind_and_name, switch, workload_key},
        output::{OutputFlag, note, say},
        text,
    },
    client::{Client, Received},
    daemon::wall,
    model::{
        Kind, Time,
        parse::{dangling_references, read_manifests},
    },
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
    /// The namespace of a name that has none
    #[arg(short, long)]
    namespace: Option<String>,
    /// Delete the objects that these manifests name
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// Delete a flavor although queues list it, which stops those queues
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DeleteCommand {
    /// Deletes the objects or the workload, and prints what changed.
    pub fn run(self, client: &Client) -> Result<()> {
        let Some(kind) = &self.kind else {
            let objects = files::manifests(&self.files)?;
            let has_flavor = objects.iter().any(|object| object.key.kind == Kind::ResourceFlavor);
            return self.delete_objects(has_flavor, |query| client.delete_objects(objects.clone(), &query));
        };
        match split_kind_and_name(kind, self.name.as_deref()) {
            (kind, Some(name)) if is_workload_kind(kind) => self.delete_workload(client, name),
            (kind, None) if Kind::from_typed(kind) != Ok(Kind::Configuration) => {
                bail!("say which {kind} to delete: fairlog delete KIND NAME")
            }
            (kind, name) => {
                let key = object_key(Kind::from_typed(kind)?, name.unwrap_or_default(), self.namespace.as_deref())?;
                self.delete_objects(key.kind == Kind::ResourceFlavor, |query| client.delete_object(&key, query))
            }
        }
    }

    /// Deletes objects. If a flavor is among them, a dry run first shows whether that would stop any queue.
    fn delete_objects(
        &self,
        has_flavor: bool,
        delete: impl Fn(DeleteQuery) -> Result<Received<Applied>>,
    ) -> Result<()> {
        let query =
            |dry_run| DeleteQuery { namespace: None, message: self.change.message.clone(), dry_run: switch(dry_run) };
        if has_flavor && !self.force && !self.change.dry_run {
            let warnings = delete(query(true))?.parse()?.warnings;
            let stopped: Vec<_> = warnings.into_iter().filter_map(|warning| warning.object).collect();
            ensure!(
                stopped.is_empty(),
                "without that flavor, {} would admit nothing on any flavor. For maintenance, use `fairlog drain`. \
                 Otherwise take the flavor out of the queues first, or pass --force",
                stopped.join(", ")
            );
        }
        self.change.show(&delete(query(self.change.dry_run))?)
    }

    fn delete_workload(&self, client: &Client, name: &str) -> Result<()> {
        ensure!(
            !self.change.dry_run && self.change.message.is_none(),
            "--dry-run and --message are for objects, not for workloads"
        );
        let workload = client.delete_workload(&workload_key(client, name, self.namespace.as_deref())?)?;
        self.change.output.format.show(&workload, text::workloads::status)
    }
}

/// The arguments of `fairlog drain`.
#[derive(Args)]
pub struct DrainCommand {
    /// The name of a ResourceFlavor
    flavor: String,
    /// When it is to be empty, such as 2027-03-01T08:00:00+01:00. Workloads that end before that still start. Without this, it is drained at once
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Open the flavor again
    #[arg(long, conflicts_with = "from")]
    undo: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl DrainCommand {
    /// Sets or removes the flavor's `drainFrom`, and prints what changed.
    pub fn run(self, client: &Client) -> Result<()> {
        let key = object_key(Kind::ResourceFlavor, &self.flavor, None)?;
        let mut manifest = client.object(&key, AtQuery::default())?.json().clone();
        let from = (!self.undo).then(|| self.from.unwrap_or_else(|| wall().whole_seconds()));
        manifest["spec"]["drainFrom"] = json!(from);
        let objects = read_manifests(&manifest.to_string())?.value.into_objects();
        let query =
            ApplyQuery { message: self.change.message.clone(), prune: None, dry_run: switch(self.change.dry_run) };
        self.change.show(&client.apply(objects, &query)?)
    }
}
