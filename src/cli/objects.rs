//! `fairlog validate`, `apply` and `delete`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    client::{Client, Query},
    files,
    output::{Output, Shown, note, say},
    review::field_lines,
    workloads,
};
use crate::{
    model::{Kind, ObjectKey, parse::dangling},
    render::words::count,
};

#[derive(Args)]
pub struct Validate {
    /// Files or folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", required_unless_present = "paths")]
    files: Vec<PathBuf>,
    #[arg(value_name = "MANIFESTS", hide = true)]
    paths: Vec<PathBuf>,
}

impl Validate {
    pub fn run(self) -> Result<()> {
        let objects = files::manifests(&[self.files, self.paths].concat())?;
        dangling(&objects, &objects.iter().cloned().collect()).iter().for_each(|warning| note("warning", warning));
        say(format!("{} valid", count(objects.len(), "object")))
    }
}

#[derive(Args)]
struct Change {
    /// A note for the log, such as a commit
    #[arg(short, long)]
    message: Option<String>,
    /// Only show what would change, and who would be admitted or preempted right now
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

impl Change {
    fn send(&self, client: &Client, method: Method, path: &str, query: Query, body: &str) -> Result<()> {
        let query = query.with("message", self.message.as_ref()).flag("dryRun", self.dry_run);
        let answer = client.send(method, path, &query, body)?;
        // Those with a line were given as the files were read.
        for warning in answer["warnings"].items().iter().filter(|warning| warning["line"].is_null()) {
            note("warning", format_args!("{}: {}", warning["object"].text(), warning["message"].text()));
        }
        self.output.show(&answer, applied)
    }
}

fn applied(applied: &Value) -> String {
    let dry_run = applied["dryRun"] == true;
    let suffix = if dry_run { " (dry run)" } else { "" };
    let mut lines: Vec<String> = applied["objects"]
        .items()
        .iter()
        .flat_map(|it| {
            [format!("{} {}{suffix}", it["object"].text(), it["action"].text())].into_iter().chain(field_lines(it))
        })
        .collect();
    match (applied["effects"].items(), dry_run) {
        ([], true) => lines.push("\nNo workload would be admitted or preempted right now.".into()),
        ([], false) => {}
        (effects, _) => {
            lines.push(if dry_run { "\nThe log would then say:" } else { "\nAs a result:" }.into());
            lines.extend(effects.iter().map(|effect| format!("  {}", effect["summary"].text())));
        }
    }
    lines.join("\n")
}

/// Files are read here, so that problems come with their file and line, and sent as one list.
fn as_list(paths: &[PathBuf]) -> Result<String> {
    Ok(json!({"apiVersion": "v1", "kind": "List", "items": files::manifests(paths)?}).to_string())
}

#[derive(Args)]
pub struct Apply {
    /// Files or folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", required = true)]
    files: Vec<PathBuf>,
    /// Also delete every object that the manifests do not name
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    change: Change,
}

impl Apply {
    pub fn run(self, client: &Client) -> Result<()> {
        self.change.send(
            client,
            Method::POST,
            "/v1/apply",
            Query::default().flag("prune", self.prune),
            &as_list(&self.files)?,
        )
    }
}

#[derive(Args)]
pub struct Delete {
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
    change: Change,
}

/// Splits `KIND/NAME`, unless the name is given apart.
pub fn kind_and_name<'a>(kind: &'a str, name: Option<&'a str>) -> (&'a str, Option<&'a str>) {
    kind.split_once('/').filter(|_| name.is_none()).map_or((kind, name), |(kind, name)| (kind, Some(name)))
}

pub fn is_workload(kind: &str) -> bool {
    ["workload", "workloads", "wl"].contains(&&*kind.to_lowercase())
}

/// The path and the query of one object.
pub fn locate(kind: Kind, name: &str, namespace: Option<&str>) -> Result<(String, Query)> {
    let name = namespace
        .filter(|_| kind == Kind::LocalQueue && !name.contains('/'))
        .map_or(name.into(), |namespace| format!("{namespace}/{name}"));
    let key = ObjectKey::new(kind, &name)?;
    let (namespace, name) =
        key.name.split_once('/').map_or((None, &*key.name), |(namespace, name)| (Some(namespace), name));
    Ok((
        format!("/v1/objects/{kind}/{}", if name.is_empty() { "-" } else { name }),
        Query::default().with("namespace", namespace),
    ))
}

impl Delete {
    pub fn run(self, client: &Client) -> Result<()> {
        let Some(kind) = &self.kind else {
            return self.change.send(client, Method::POST, "/v1/delete", Query::default(), &as_list(&self.files)?);
        };
        match kind_and_name(kind, self.name.as_deref()) {
            (kind, Some(_)) if is_workload(kind) && (self.change.dry_run || self.change.message.is_some()) => {
                bail!("--dry-run and --message are for objects, not for workloads")
            }
            (kind, Some(name)) if is_workload(kind) => {
                let path = workloads::path(&workloads::key(name, self.namespace.as_deref())?);
                self.change.output.show(&client.send(Method::DELETE, &path, &Query::default(), "")?, workloads::status)
            }
            (kind, None) if Kind::from_typed(kind) != Ok(Kind::Configuration) => {
                bail!("say which {kind} to delete: fairlog delete KIND NAME")
            }
            (kind, name) => {
                let (path, query) =
                    locate(Kind::from_typed(kind)?, name.unwrap_or_default(), self.namespace.as_deref())?;
                self.change.send(client, Method::DELETE, &path, query, "")
            }
        }
    }
}
