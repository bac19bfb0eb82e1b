//! `fairlog release`, `checkpoint`, `resize`, `boost`, `finish` and `patch`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use uuid::Uuid;

use crate::{
    api::{AtQuery, BoostRequest, FinishRequest, PatchRequest, Precondition, ResizeRequest, WorkloadView},
    cli::{
        flags::{NamespaceFlag, WorkloadArgument, workload_key},
        output::{OutputFlag, note},
        text::workloads::{one, status},
    },
    client::{Client, Unavailable},
    model::{Millis, Outcome, Phase, PodSetName, Time, WorkloadKey},
    render::tables::cells::optional,
};

/// How long a job is held up by a daemon that does not answer its report of a checkpoint.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// The flags that keep a late command from touching a later run of a workload.
#[derive(Args, Clone, Copy)]
struct PreconditionFlags {
    /// Do nothing unless the workload has this uid
    #[arg(long)]
    uid: Option<Uuid>,
    /// Do nothing unless this is the workload's latest attempt
    #[arg(long)]
    attempt: Option<u32>,
}

impl PreconditionFlags {
    fn hold_for(self, workload: &WorkloadView) -> bool {
        self.uid.is_none_or(|uid| uid == workload.uid) && self.attempt.is_none_or(|attempt| attempt == workload.attempt)
    }
}

impl From<PreconditionFlags> for Precondition {
    fn from(PreconditionFlags { uid, attempt }: PreconditionFlags) -> Self {
        Self { uid, attempt }
    }
}

/// The workload's own name. A user may have typed that of its Job, which only the calls that read accept.
fn resolve_job_name(client: &Client, typed: &WorkloadKey) -> Result<WorkloadKey> {
    Ok(client.workload(typed, &AtQuery::default())?.parse()?.workload)
}

/// The arguments of `fairlog release`.
#[derive(Args)]
pub struct ReleaseCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
}

impl ReleaseCommand {
    /// Gives the workload's quota back, and prints its status.
    pub fn run(self, client: &Client) -> Result<()> {
        let key = resolve_job_name(client, &self.workload.key(client)?)?;
        self.output.format.show(&client.release(&key, &self.precondition.into())?, status)
    }
}

/// The arguments of `fairlog checkpoint`.
#[derive(Args)]
pub struct CheckpointCommand {
    /// NAMESPACE/NAME, or a name. Inside `fairlog run`, it is the command's own workload
    #[arg(env = "FAIRLOG_WORKLOAD")]
    workload: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
}

impl CheckpointCommand {
    /// Reports the checkpoint, and prints whether the daemon noted it.
    pub fn run(self, client: &Client) -> Result<()> {
        match self.report(&client.with_timeout(CHECKPOINT_TIMEOUT)) {
            // An outage of the daemon must not fail the job that has just saved its work.
            Err(error) if error.is::<Unavailable>() && std::env::var_os("FAIRLOG_WORKLOAD").is_some() => {
                note("warning", format_args!("the checkpoint was not noted: {error}"));
                Ok(())
            }
            result => result,
        }
    }

    fn report(&self, client: &Client) -> Result<()> {
        let key = resolve_job_name(client, &workload_key(client, &self.workload, self.namespace.name.as_deref())?)?;
        self.output.format.show(&client.checkpoint(&key, &self.precondition.into())?, |workload| {
            if !self.precondition.hold_for(workload) {
                format!("{key} has another uid or attempt, so no checkpoint was noted")
            } else if workload.phase == Phase::Admitted {
                format!(
                    "{key} has saved its work up to {}",
                    optional(workload.checkpointed_at.map(Time::whole_seconds))
                )
            } else {
                format!("{}, so no checkpoint was noted", status(workload))
            }
        })
    }
}

/// The arguments of `fairlog resize`.
#[derive(Args)]
pub struct ResizeCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    /// How many pods it still needs
    #[arg(long)]
    count: u32,
    /// The pod set that shrinks
    #[arg(long, value_name = "NAME", default_value = "main")]
    pod_set: PodSetName,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
}

impl ResizeCommand {
    /// Shrinks the workload, and prints what it now asks for.
    pub fn run(self, client: &Client) -> Result<()> {
        let key = resolve_job_name(client, &self.workload.key(client)?)?;
        let request =
            ResizeRequest { precondition: self.precondition.into(), counts: [(self.pod_set, self.count)].into() };
        self.output.format.show(&client.resize(&key, &request)?, one)
    }
}

/// The arguments of `fairlog boost`.
#[derive(Args)]
pub struct BoostCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    /// How long the boost lasts; 0s ends one
    #[arg(long = "for", value_name = "DURATION")]
    duration: Millis,
    /// Why, for the log and for `fairlog audit`
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
}

impl BoostCommand {
    /// Boosts the workload, and prints where it now stands.
    pub fn run(self, client: &Client) -> Result<()> {
        let key = resolve_job_name(client, &self.workload.key(client)?)?;
        let request =
            BoostRequest { precondition: self.precondition.into(), duration: self.duration, reason: self.reason };
        self.output.format.show(&client.boost(&key, &request)?, status)
    }
}

/// The arguments of `fairlog finish`.
#[derive(Args)]
pub struct FinishCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
    /// Record that it failed
    #[arg(long)]
    failed: bool,
}

impl FinishCommand {
    /// Ends the workload, and prints its status.
    pub fn run(self, client: &Client) -> Result<()> {
        let outcome = self.failed.then_some(Outcome::Failed);
        let request = FinishRequest { precondition: self.precondition.into(), outcome };
        let key = resolve_job_name(client, &self.workload.key(client)?)?;
        self.output.format.show(&client.finish(&key, &request)?, status)
    }
}

/// The arguments of `fairlog patch`.
#[derive(Args)]
pub struct PatchCommand {
    #[command(flatten)]
    workload: WorkloadArgument,
    #[command(flatten)]
    precondition: PreconditionFlags,
    #[command(flatten)]
    output: OutputFlag,
    /// The new priority. A higher one goes first
    #[arg(long, allow_negative_numbers = true, required_unless_present = "active")]
    priority: Option<i32>,
    /// false evicts it, and keeps it from being admitted
    #[arg(long)]
    active: Option<bool>,
}

impl PatchCommand {
    /// Changes the workload, and prints its status.
    pub fn run(self, client: &Client) -> Result<()> {
        let key = resolve_job_name(client, &self.workload.key(client)?)?;
        let request =
            PatchRequest { precondition: self.precondition.into(), priority: self.priority, active: self.active };
        self.output.format.show(&client.patch(&key, &request)?, status)
    }
}
