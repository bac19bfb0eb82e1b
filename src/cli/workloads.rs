//! `fairlog submit`, `finish`, `release`, `checkpoint` and `patch`.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Map, Value, json};
use ureq::http::Method;
use uuid::Uuid;

use super::{
    client::{Client, Query},
    files,
    output::{Output, Shown},
};
use crate::{
    model::{Invalid, WorkloadKey, parse::MAX_TEXT_BYTES},
    render::words::listed,
};

pub fn key(name: &str, namespace: Option<&str>) -> Result<WorkloadKey, Invalid> {
    match namespace.filter(|_| !name.contains('/')) {
        Some(namespace) => format!("{namespace}/{name}").parse(),
        None => WorkloadKey::or_default_namespace(name),
    }
}

pub fn path(key: &WorkloadKey) -> String {
    format!("/v1/workloads/{key}")
}

/// The flavors of an admission or a claim.
pub fn flavors(admission: &Value) -> BTreeSet<String> {
    admission["podSets"]
        .items()
        .iter()
        .flat_map(|pod_set| pod_set["flavors"].members().map(|(_, flavor)| flavor.text()))
        .collect()
}

/// A workload in one line.
pub fn status(workload: &Value) -> String {
    let (name, phase) = (workload["workload"].text(), workload["phase"].text());
    let detail = match &*phase {
        "Admitted" => format!(" in {} on {}", workload["clusterQueue"].text(), listed(flavors(&workload["admission"]))),
        "Stopping" if workload["stopBy"].is_string() => format!(", and has until {}", workload["stopBy"].clock()),
        "Finished" => format!(": {}", workload["outcome"].text()),
        _ if workload["claim"].is_object() => ", and has room set aside while others stop".into(),
        _ if workload["withheld"].is_string() => format!(": {}", workload["withheld"].text()),
        _ if workload["neverFits"].is_string() => format!(", and can never fit: {}", workload["neverFits"].text()),
        _ => String::new(),
    };
    format!("{name} is {phase}{detail}")
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().into(), value.trim().into()))
        .ok_or("write it as KEY=VALUE".into())
}

fn map(pairs: Vec<(String, String)>) -> Result<Value> {
    let mut map = Map::new();
    for (key, value) in pairs {
        anyhow::ensure!(map.insert(key.clone(), value.into()).is_none(), "{key} is given twice; remove one");
    }
    Ok(map.into())
}

#[derive(Args)]
pub struct Submit {
    /// NAMESPACE/NAME, or a name
    #[arg(required_unless_present = "file", requires = "queue")]
    workload: Option<String>,
    /// A whole submission, in YAML or JSON, in place of the flags
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = [
        "workload", "namespace", "queue", "requests", "count", "min_count", "priority", "priority_class", "labels",
        "node_selector", "owner", "grace_period", "lease", "uid", "inactive", "checkpoint_interval",
    ])]
    file: Option<PathBuf>,
    /// A LocalQueue of the namespace
    #[arg(short, long)]
    queue: Option<String>,
    /// What each pod needs, such as nvidia.com/gpu=2,cpu=8
    #[arg(short, long = "request", value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = pair, required_unless_present = "file")]
    requests: Vec<(String, String)>,
    /// The number of pods [default: 1]
    #[arg(long)]
    count: Option<u32>,
    /// The fewest pods with which it can run
    #[arg(long)]
    min_count: Option<u32>,
    #[command(flatten)]
    traits: Traits,
    /// How long it keeps its quota once evicted [default: 30s]
    #[arg(long, value_name = "DURATION")]
    grace_period: Option<String>,
    /// End it unless it is renewed this often
    #[arg(long, value_name = "DURATION")]
    lease: Option<String>,
    /// With one, submitting again is safe even after it has finished
    #[arg(long)]
    uid: Option<Uuid>,
    /// Keep it out of its line until `fairlog patch --active true`
    #[arg(long)]
    inactive: bool,
    #[command(flatten)]
    output: Output,
}

/// What `submit` and `run` alike can say of a workload.
#[derive(Args)]
pub struct Traits {
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A WorkloadPriorityClass
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    labels: Vec<(String, String)>,
    /// Only flavors whose node labels agree
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    node_selector: Vec<(String, String)>,
    #[arg(long)]
    owner: Option<String>,
    /// A promise that it saves its work at least this often, which makes it cheaper to preempt
    #[arg(long, value_name = "DURATION")]
    checkpoint_interval: Option<String>,
}

impl Traits {
    pub fn body(self, key: &WorkloadKey, queue: &str, requests: Vec<(String, String)>) -> Result<Value> {
        Ok(json!({
            "name": key.name(), "namespace": key.namespace(), "queue": queue, "priority": self.priority,
            "priorityClassName": self.priority_class, "labels": map(self.labels)?, "owner": self.owner,
            "checkpointInterval": self.checkpoint_interval,
            "podSets": [{"requests": map(requests)?, "nodeSelector": map(self.node_selector)?}],
        }))
    }
}

impl Submit {
    pub fn run(self, client: &Client) -> Result<()> {
        let submit = |body: &str| client.send(Method::POST, "/v1/workloads", &Query::default(), body);
        if let Some(file) = &self.file {
            return self.output.show(
                &submit(&files::text(file, MAX_TEXT_BYTES)?).with_context(|| file.display().to_string())?,
                status,
            );
        }
        let key = key(&self.workload.unwrap_or_default(), self.traits.namespace.as_deref())?;
        let mut body = self.traits.body(&key, &self.queue.unwrap_or_default(), self.requests)?;
        (body["uid"], body["active"]) = (json!(self.uid), json!(!self.inactive));
        (body["gracePeriod"], body["lease"]) = (json!(self.grace_period), json!(self.lease));
        (body["podSets"][0]["count"], body["podSets"][0]["minCount"]) = (json!(self.count), json!(self.min_count));
        self.output.show(&client.post_flags("/v1/workloads", &body)?, status)
    }
}

/// The workload that a command is about.
#[derive(Args)]
pub struct Subject {
    /// NAMESPACE/NAME, or a name
    workload: String,
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Subject {
    pub fn path(&self) -> Result<String> {
        Ok(path(&key(&self.workload, self.namespace.as_deref())?))
    }
}

#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    subject: Subject,
    /// Do nothing unless the workload has this uid
    #[arg(long)]
    uid: Option<Uuid>,
    /// Do nothing unless this is the workload's latest attempt
    #[arg(long)]
    attempt: Option<u32>,
    #[command(flatten)]
    output: Output,
}

impl Release {
    pub fn run(self, client: &Client) -> Result<()> {
        self.send(client, Method::POST, "/release", json!({}))
    }

    fn send(&self, client: &Client, method: Method, action: &str, body: Value) -> Result<()> {
        let query = Query::default().with("uid", self.uid).with("attempt", self.attempt);
        self.output.show(&client.send(method, &(self.subject.path()? + action), &query, &body.to_string())?, status)
    }
}

#[derive(Args)]
pub struct Checkpoint {
    /// NAMESPACE/NAME, or a name. Inside `fairlog run`, it is the command's own workload
    #[arg(env = "FAIRLOG_WORKLOAD")]
    workload: String,
    #[arg(short, long)]
    namespace: Option<String>,
    /// Do nothing unless the workload has this uid
    #[arg(long)]
    uid: Option<Uuid>,
    /// Do nothing unless this is the workload's latest attempt
    #[arg(long)]
    attempt: Option<u32>,
    #[command(flatten)]
    output: Output,
}

impl Checkpoint {
    pub fn run(self, client: &Client) -> Result<()> {
        // It may be a Job's name.
        let named = path(&key(&self.workload, self.namespace.as_deref())?);
        let workload: WorkloadKey = client.get(&named, &Query::default())?["workload"].text().parse()?;
        let query = Query::default().with("uid", self.uid).with("attempt", self.attempt);
        let after = client.send(Method::POST, &(path(&workload) + "/checkpoint"), &query, "{}")?;
        let is_meant = self.uid.is_none_or(|uid| after["uid"] == uid.to_string())
            && self.attempt.is_none_or(|attempt| after["attempt"] == attempt);
        self.output.show(&after, |after| {
            if !is_meant {
                format!("{workload} has another uid or attempt, so no checkpoint was noted")
            } else if after["phase"] == "Admitted" {
                format!("{workload} has saved its work up to {}", after["checkpointedAt"].clock())
            } else {
                format!("{}, so no checkpoint was noted", status(after))
            }
        })
    }
}

#[derive(Args)]
pub struct Finish {
    #[command(flatten)]
    target: Release,
    /// Record that it failed
    #[arg(long)]
    failed: bool,
}

impl Finish {
    pub fn run(self, client: &Client) -> Result<()> {
        self.target.send(client, Method::POST, "/finish", json!({"outcome": self.failed.then_some("Failed")}))
    }
}

#[derive(Args)]
pub struct Patch {
    #[command(flatten)]
    target: Release,
    #[arg(long, allow_negative_numbers = true, required_unless_present = "active")]
    priority: Option<i32>,
    /// false evicts it, and keeps it out of its line
    #[arg(long)]
    active: Option<bool>,
}

impl Patch {
    pub fn run(mut self, client: &Client) -> Result<()> {
        // It may be a Job's name.
        self.target.subject.workload = client.get(&self.target.subject.path()?, &Query::default())?["workload"].text();
        self.target.send(client, Method::PATCH, "", json!({"priority": self.priority, "active": self.active}))
    }
}
