//! `fairlog submit`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use uuid::Uuid;

use crate::{
    api::{PodSetRequest, SubmitRequest},
    cli::{
        files,
        flags::{key_value, parse_field, unique_map, workload_key},
        output::OutputFlag,
        text,
    },
    client::Client,
    model::{WorkloadKey, parse::MAX_TEXT_BYTES},
};

/// The arguments of `fairlog submit`.
#[derive(Args)]
pub struct SubmitCommand {
    /// NAMESPACE/NAME, or a name
    #[arg(required_unless_present = "file", requires = "queue")]
    workload: Option<String>,
    /// A whole submission, in YAML or JSON, in place of the flags
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = [
        "workload", "namespace", "queue", "requests", "count", "min_count", "priority", "priority_class", "labels",
        "node_selector", "owner", "grace_period", "lease", "uid", "inactive", "checkpoint_interval", "max_run_time",
    ])]
    file: Option<PathBuf>,
    /// A LocalQueue of the namespace
    #[arg(short, long)]
    queue: Option<String>,
    /// What each pod needs, such as nvidia.com/gpu=2,cpu=8
    #[arg(short, long = "request", value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = key_value, required_unless_present = "file")]
    requests: Vec<(String, String)>,
    /// The number of pods [default: 1]
    #[arg(long)]
    count: Option<u32>,
    /// The fewest pods with which it can run
    #[arg(long)]
    min_count: Option<u32>,
    #[command(flatten)]
    submission: SubmissionFlags,
    /// How long it keeps its quota once evicted [default: 30s]
    #[arg(long, value_name = "DURATION")]
    grace_period: Option<String>,
    /// End it unless it is renewed this often
    #[arg(long, value_name = "DURATION")]
    lease: Option<String>,
    /// With one, submitting again is safe even after it has finished
    #[arg(long)]
    uid: Option<Uuid>,
    /// Keep it from being admitted until `fairlog patch --active true`
    #[arg(long)]
    inactive: bool,
    /// Only say when it would start
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl SubmitCommand {
    /// Submits the workload, and prints its status.
    pub fn run(self, client: &Client) -> Result<()> {
        let format = self.output.format;
        if self.dry_run {
            let preview = match &self.file {
                Some(file) => {
                    let submission = files::text(file, MAX_TEXT_BYTES)?;
                    client.preview_submission(&submission).with_context(|| file.display().to_string())?
                }
                None => client.preview_submission(&serde_json::to_string(&self.into_request()?)?)?,
            };
            return format.show(&preview, text::estimates::preview);
        }
        let workload = match &self.file {
            Some(file) => {
                let submission = files::text(file, MAX_TEXT_BYTES)?;
                client.submit_text(&submission).with_context(|| file.display().to_string())?
            }
            None => client.submit(&self.into_request()?)?,
        };
        format.show(&workload, text::workloads::status)
    }

    fn into_request(self) -> Result<SubmitRequest> {
        let key = workload_key(&self.workload.unwrap_or_default(), self.submission.namespace.as_deref())?;
        let pod_set = PodSetRequest {
            count: self.count,
            min_count: self.min_count,
            requests: unique_map(self.requests)?,
            ..PodSetRequest::default()
        };
        Ok(SubmitRequest {
            uid: self.uid,
            active: if self.inactive { Some(false) } else { None },
            grace_period: parse_field("gracePeriod", self.grace_period.as_deref())?,
            lease: parse_field("lease", self.lease.as_deref())?,
            ..self.submission.into_request(&key, self.queue.unwrap_or_default(), pod_set)?
        })
    }
}

/// The flags that `submit` and `run` share.
#[derive(Args)]
pub struct SubmissionFlags {
    #[arg(short, long)]
    pub namespace: Option<String>,
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A WorkloadPriorityClass
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = key_value)]
    labels: Vec<(String, String)>,
    /// Only flavors whose node labels agree
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = key_value)]
    node_selector: Vec<(String, String)>,
    #[arg(long)]
    owner: Option<String>,
    /// A promise that it saves its work at least this often, which makes it cheaper to preempt
    #[arg(long, value_name = "DURATION")]
    checkpoint_interval: Option<String>,
    /// How long it may run before it is stopped. A short limit lets it use room that is held for others
    #[arg(long, value_name = "DURATION")]
    max_run_time: Option<String>,
}

impl SubmissionFlags {
    /// A submission of one pod set, with what these flags say.
    pub fn into_request(self, key: &WorkloadKey, queue: String, pod_set: PodSetRequest) -> Result<SubmitRequest> {
        Ok(SubmitRequest {
            name: key.name().into(),
            namespace: Some(key.namespace().into()),
            queue,
            priority: self.priority,
            priority_class_name: self.priority_class,
            labels: unique_map(self.labels)?,
            owner: self.owner,
            checkpoint_interval: parse_field("checkpointInterval", self.checkpoint_interval.as_deref())?,
            max_run_time: parse_field("maxRunTime", self.max_run_time.as_deref())?,
            pod_sets: vec![PodSetRequest { node_selector: unique_map(self.node_selector)?, ..pod_set }],
            ..SubmitRequest::default()
        })
    }
}
