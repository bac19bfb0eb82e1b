//! `fairlog run`: submits a workload, and runs a command whenever the workload is admitted.
//!
//! - `runner` waits for each admission, and finishes the workload at the end.
//! - `attempt` supervises the command from one start to its end.
//! - `events` renews the workload's lease and listens for signals, on threads of their own.
//! - `process_group` and `processes` make sure that no process of the command outlives its quota.

mod attempt;
mod events;
mod process_group;
mod processes;
mod runner;

use std::{ffi::OsString, path::Path, process::ExitCode, sync::mpsc};

use anyhow::Result;
use attempt::LeaseTiming;
use clap::Args;
pub use process_group::guard;
use runner::Runner;
use uuid::Uuid;

use super::{
    commands::workloads::SubmissionFlags,
    flags::{ConnectionFlags, key_value, unique_map, workload_key},
    output::note,
};
use crate::{
    api::{PodSetRequest, SubmitRequest},
    model::{Millis, Outcome, lease_with_margin},
};

/// The exit status when `run` itself fails. `timeout` and `docker run` use it too, since commands rarely do.
const EXIT_OWN_FAILURE: u8 = 125;

/// The arguments of `fairlog run`.
#[derive(Args)]
pub struct RunCommand {
    /// A LocalQueue of the namespace
    #[arg(short, long)]
    queue: String,
    /// What the command needs, such as nvidia.com/gpu=2,cpu=8
    #[arg(short, long = "request", value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = key_value, required = true)]
    requests: Vec<(String, String)>,
    /// The workload's name. Otherwise it is the program's, with a random ending
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    submission: SubmissionFlags,
    /// How long the command has between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    grace_period: Millis,
    /// How long the command may run while no daemon answers
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    lease: Millis,
    /// Once it has been stopped, exit with status 75 in place of waiting for another turn
    #[arg(long)]
    no_requeue: bool,
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl RunCommand {
    /// Runs the command under the daemon's quota, and returns the status with which to exit.
    pub fn run(self, connection: &ConnectionFlags) -> ExitCode {
        match self.submit_and_supervise(connection) {
            Ok(status) => status.into(),
            Err(error) => {
                note("error", format!("{error:#}"));
                EXIT_OWN_FAILURE.into()
            }
        }
    }

    fn submit_and_supervise(self, connection: &ConnectionFlags) -> Result<u8> {
        let client = connection.client()?;
        let uid = Uuid::new_v4();
        let name = self.name.unwrap_or_else(|| default_name(&self.command[0], uid));
        let key = workload_key(&name, self.submission.namespace.as_deref())?;
        // A command that is cut off hears of no preemption. So its quota must stay until its lease has stopped it.
        let lease_expiry = Millis(lease_with_margin(self.lease.min(Millis::DAY)).as_millis() as i64);
        let submitted_grace = self.grace_period.max(lease_expiry);
        let pod_set = PodSetRequest { requests: unique_map(self.requests)?, ..PodSetRequest::default() };
        let request = SubmitRequest {
            uid: Some(uid),
            lease: Some(self.lease),
            grace_period: Some(submitted_grace),
            ..self.submission.into_request(&key, self.queue, pod_set)?
        };

        let (event_sender, events) = mpsc::channel();
        let runner = Runner {
            client,
            key,
            uid,
            timing: LeaseTiming {
                lease: self.lease.duration(),
                command_grace: self.grace_period.duration(),
                submitted_grace: submitted_grace.duration(),
            },
            events,
            command: self.command,
            requeue: !self.no_requeue,
        };
        let workload = runner.submit(&request)?;
        events::forward_signals(event_sender.clone())?;
        // Waiting for a workload that never fits would have no end. A queue that is only stopped is worth waiting for.
        if let Some(reason) = &workload.never_fits
            && (workload.withheld.is_none() || workload.cluster_queue.is_none())
        {
            runner.finish(Outcome::Deleted)?;
            anyhow::bail!("{} can never start: {reason}", runner.key);
        }
        events::keep_renewing(&runner.client, runner.key.clone(), uid, runner.timing.lease, event_sender);
        runner.run_until_done()
    }
}

/// A workload name from the first words of the program's name and the start of the uid, such as `train-1a2b3c4d`.
fn default_name(program: &OsString, uid: Uuid) -> String {
    let program = Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = program.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let suffix = &uid.simple().to_string()[..8];
    words.take(4).map(|word| &word[..word.len().min(20)]).chain([suffix]).collect::<Vec<_>>().join("-")
}
