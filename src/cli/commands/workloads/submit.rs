//! `fairlog submit`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use uuid::Uuid;

use super::submission::{SubmissionFlags, offer_of};
use crate::{
    api::SubmitRequest,
    cli::{
        files,
        flags::parse_field,
        output::{OutputFlag, OutputFormat, note},
        text,
    },
    client::Client,
    model::parse::MAX_TEXT_BYTES,
};

/// The arguments of `fairlog submit`.
#[derive(Args)]
pub struct SubmitCommand {
    /// NAMESPACE/NAME, or a name
    #[arg(required_unless_present = "file")]
    workload: Option<String>,
    /// A whole submission, in YAML or JSON, in place of the flags
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = [
        "workload", "namespace", "queue", "requests", "gpus", "count", "min_count", "priority", "priority_class", "labels",
        "node_selector", "owner", "grace_period", "lease", "uid", "inactive", "checkpoint_interval", "max_run_time",
    ])]
    file: Option<PathBuf>,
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
                None => client.preview_submission(&serde_json::to_string(&self.into_request(client)?)?)?,
            };
            return format.show(&preview, text::estimates::preview);
        }
        let workload = match &self.file {
            Some(file) => {
                let submission = files::text(file, MAX_TEXT_BYTES)?;
                client.submit_text(&submission).with_context(|| file.display().to_string())?
            }
            None => client.submit(&self.into_request(client)?)?,
        };
        format.show(&workload, text::workloads::status)?;
        if format == OutputFormat::Text {
            note("note", "this only asks for quota, and runs nothing. To run a command, use `fairlog run`");
        }
        Ok(())
    }

    fn into_request(self, client: &Client) -> Result<SubmitRequest> {
        let name = self.workload.unwrap_or_default();
        let caller = client.whoami(self.submission.namespace_of(&name))?.parse()?;
        let mut request = self.submission.into_request(&name, &caller)?;
        // The queue may yet be applied, and the workload then waits for it.
        if let Err(error) = offer_of(&caller, &request.queue) {
            note("warning", error);
        }
        for pod_set in &mut request.pod_sets {
            (pod_set.count, pod_set.min_count) = (self.count, self.min_count);
        }
        Ok(SubmitRequest {
            uid: self.uid,
            active: if self.inactive { Some(false) } else { None },
            grace_period: parse_field("gracePeriod", self.grace_period.as_deref())?,
            lease: parse_field("lease", self.lease.as_deref())?,
            ..request
        })
    }
}
