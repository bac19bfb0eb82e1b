//! The flags that several commands share, and readers for their values.

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use crate::{
    api::When,
    client::Client,
    model::{Invalid, Kind, Millis, ObjectKey, WorkloadKey},
    review::{PreemptionCost, WorkKept},
    simulate::trace::to_valid_name,
};

/// How many of the latest items a list of the past shows, unless `--limit` says otherwise.
pub const DEFAULT_ROWS: usize = 50;

/// The two ends of the span that a question is about.
#[derive(Args)]
pub struct SpanFlags {
    /// A time, `yesterday`, a sequence number, or a span such as '7d ago' [default: the start of the log]
    #[arg(long, value_name = "WHEN")]
    pub from: Option<When>,
    /// The end of the span, written like --from [default: now]
    #[arg(long, value_name = "WHEN")]
    pub to: Option<When>,
}

/// The workload that a command is about.
#[derive(Args)]
pub struct WorkloadArgument {
    /// NAMESPACE/NAME, or a name
    workload: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
}

impl WorkloadArgument {
    /// The workload's namespace and name.
    pub fn key(&self, client: &Client) -> Result<WorkloadKey> {
        workload_key(client, &self.workload, self.namespace.name.as_deref())
    }
}

/// The flag `--namespace` of a command that names workloads.
#[derive(Args)]
pub struct NamespaceFlag {
    /// The namespace of a name that has none [default: the token's only one, or else `default`]
    #[arg(short = 'n', long = "namespace", id = "namespace", value_name = "NAMESPACE")]
    pub name: Option<String>,
}

/// Reads a workload's name. Its namespace is the one in the name, or else that of `--namespace`, or else the token's.
pub fn workload_key(client: &Client, name: &str, namespace: Option<&str>) -> Result<WorkloadKey> {
    let key = if name.contains('/') { name.into() } else { format!("{}/{name}", namespace_or_own(client, namespace)?) };
    key.parse().map_err(|error: Invalid| {
        // A load respells Slurm's accounts and array tasks, which have capitals and underscores.
        let respelled = |text: &str| Some(text.split('/').map(to_valid_name).collect::<Option<Vec<_>>>()?.join("/"));
        match respelled(name).filter(|_| respelled(&key).is_some_and(|key| key.parse::<WorkloadKey>().is_ok())) {
            Some(valid) => anyhow!("{error}; did you mean {valid}?"),
            None => error.into(),
        }
    })
}

/// The namespace of `--namespace`, or else the token's.
pub fn namespace_or_own(client: &Client, namespace: Option<&str>) -> Result<String> {
    match namespace {
        Some(namespace) => Ok(namespace.into()),
        None => Ok(client.whoami(None)?.parse()?.namespace),
    }
}

/// Reads an object's name. `--namespace` applies to a LocalQueue whose name has none.
pub fn object_key(kind: Kind, name: &str, namespace: Option<&str>) -> Result<ObjectKey, Invalid> {
    match namespace {
        Some(namespace) if kind == Kind::LocalQueue && !name.contains('/') => {
            ObjectKey::new(kind, &format!("{namespace}/{name}"))
        }
        _ => ObjectKey::new(kind, name),
    }
}

/// Splits `KIND/NAME`, unless the name is given as an argument of its own.
pub fn split_kind_and_name<'a>(kind: &'a str, name: Option<&'a str>) -> (&'a str, Option<&'a str>) {
    match (kind.split_once('/'), name) {
        (Some((kind, name)), None) => (kind, Some(name)),
        _ => (kind, name),
    }
}

/// Whether a typed kind means workloads, which are not objects.
pub fn is_workload_kind(kind: &str) -> bool {
    matches!(kind.to_lowercase().as_str(), "workload" | "workloads" | "wl")
}

/// What a preemption costs in a simulation or a what-if.
#[derive(Args)]
#[command(next_help_heading = "What a preemption costs (by default, a job keeps its work)")]
pub struct CostFlags {
    /// A preempted job starts again from nothing, unless it declares checkpoints
    #[arg(long, conflicts_with = "checkpoint")]
    pub restart: bool,
    /// Each job saves its work this often and declares so, unless it has a checkpointInterval. Preempted, it goes back to its last checkpoint
    #[arg(long, value_name = "DURATION", value_parser = checkpoint_interval)]
    pub checkpoint: Option<Millis>,
    /// Each preemption adds this much running time
    #[arg(long, value_name = "DURATION")]
    pub restart_cost: Option<Millis>,
}

impl CostFlags {
    /// The cost that the flags describe.
    pub fn preemption_cost(&self) -> PreemptionCost {
        let keeps = match self.checkpoint {
            _ if self.restart => WorkKept::Nothing,
            Some(interval) => WorkKept::Checkpoints(interval),
            None => WorkKept::Everything,
        };
        PreemptionCost { keeps, overhead: self.restart_cost.unwrap_or_default() }
    }

    /// What a simulation with these flags assumes, as a sentence.
    pub fn in_words(&self) -> String {
        let fate = match self.preemption_cost().keeps {
            WorkKept::Everything => "keeps all its work".into(),
            WorkKept::Nothing => "starts again from nothing, unless it declares checkpoints".into(),
            WorkKept::Checkpoints(interval) => {
                format!("goes back to its last checkpoint, and has one every {interval} unless it declares its own")
            }
        };
        let overhead = self.restart_cost.map(|cost| format!(" Each preemption adds {cost} of running time."));
        format!("In the simulations, a preempted job {fate}.{}", overhead.unwrap_or_default())
    }
}

fn checkpoint_interval(text: &str) -> Result<Millis, Invalid> {
    match text.parse()? {
        Millis::ZERO => Err(Invalid("it must be longer than 0s; without this flag, a job keeps all its work".into())),
        interval => Ok(interval),
    }
}

/// What a table calls the policy of a `--policy` file: the file's stem, or its path if another has the same stem.
pub fn policy_name(path: &Path, all: &[PathBuf]) -> String {
    let is_unique = all.iter().filter(|other| other.file_stem() == path.file_stem()).count() == 1;
    match path.file_stem() {
        Some(stem) if is_unique => stem.to_string_lossy().into(),
        _ => path.to_string_lossy().into(),
    }
}

/// Reads the value of a flag for a field of the API, and words an error as the daemon would. An empty value is unset.
pub fn parse_field<T: FromStr<Err: Display>>(field: &str, text: Option<&str>) -> Result<Option<T>> {
    match text {
        None | Some("") => Ok(None),
        Some(text) => text.parse().map(Some).map_err(|invalid| anyhow!("{field}: {invalid}")),
    }
}

/// Reads one of some keywords in any case. The error lists them.
pub fn keyword_in_any_case<T>(keywords: &[T], text: &str) -> Result<T, Invalid>
where
    T: Copy + Display + FromStr<Err = Invalid>,
{
    match keywords.iter().find(|keyword| keyword.to_string().eq_ignore_ascii_case(text)) {
        Some(keyword) => Ok(*keyword),
        None => text.parse(),
    }
}

/// Reads `KEY=VALUE`.
pub fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

/// The values of a `KEY=VALUE` flag as a map, in which no key may come twice.
pub fn unique_map(entries: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for (key, value) in entries {
        ensure!(!map.contains_key(&key), "{key} is given twice; remove one");
        map.insert(key, value);
    }
    Ok(map)
}

/// The values of a repeated flag as one parameter of a query.
pub fn comma_separated(values: &[impl ToString]) -> Option<String> {
    let values: Vec<String> = values.iter().map(ToString::to_string).filter(|value| !value.is_empty()).collect();
    if values.is_empty() { None } else { Some(values.join(",")) }
}

/// A switch as a field of a request. One that is off is not sent, so a daemon that lacks the field can still answer.
pub fn switch(is_on: bool) -> Option<bool> {
    is_on.then_some(true)
}
