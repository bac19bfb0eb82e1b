//! `fairlog run`: submits a workload, and runs a command whenever the workload is admitted.
//!
//! - `job` is what was submitted, in a form that can be handed to another process.
//! - `runner` runs the attempts, `waiting` leads up to each, and `attempt` supervises the command during one.
//! - `devices` chooses the GPUs, and `terminal` lends the terminal to a command that needs it.
//! - `events` renews the workload's lease and listens for signals, on threads of their own.
//! - `guard` is a second process, which stands in for a `run` that is killed or suspended.
//! - `processes` finds all the processes of a command, and `ending` gets the outcome into the log.
//! - `detached` is `--detach`, and `fairlog logs`.

mod attempt;
mod detached;
mod devices;
mod ending;
mod events;
mod guard;
mod job;
mod processes;
mod runner;
mod terminal;
mod waiting;

use std::{ffi::OsString, fmt::Display, path::Path, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::Args;
pub use detached::{DetachedCommand, LogsCommand};
use devices::DeviceRequest;
pub use guard::guard;
use job::{Job, Timing};
use uuid::Uuid;

use super::{
    commands::workloads::{SubmissionFlags, offer_of},
    connection::{ConnectionFlags, login_path, read_login, until_answered},
    machine::{confine_to_host, own_host},
    output::note,
};
use crate::{
    api::{FinishRequest, Precondition, WorkloadView},
    client::Client,
    model::{LeaseExpiry, Millis, Outcome},
};

/// The exit status when `run` itself fails. `timeout` and `docker run` use it too, since commands rarely do.
const EXIT_OWN_FAILURE: u8 = 125;
const DEFAULT_LEASE: Millis = Millis::MINUTE.times(2);
const DEFAULT_STRICT_LEASE: Millis = Millis::SECOND.times(20);
/// A reasonable time for the daemon to answer.
const REQUEST_TIME: Duration = Duration::from_secs(5);

/// The arguments of `fairlog run`.
#[derive(Args)]
pub struct RunCommand {
    #[command(flatten)]
    submission: SubmissionFlags,
    /// The workload's name. Otherwise it is the program's, with a random ending
    #[arg(long)]
    name: Option<String>,
    /// Return at once, and go on after a logout. `fairlog logs` shows the output
    #[arg(short, long)]
    detach: bool,
    /// How long the command has between SIGTERM and SIGKILL
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    grace_period: Millis,
    /// Once it has been stopped, exit with status 75 in place of waiting for another turn
    #[arg(long)]
    no_requeue: bool,
    /// The name by which the flavors know this machine [default: its host name]
    #[arg(long, env = "FAIRLOG_HOST", value_name = "NAME")]
    host: Option<String>,
    /// How long the daemon keeps the quota while it hears nothing from here [default: 2m, or 20s with --strict-lease]
    #[arg(long, value_name = "DURATION")]
    lease: Option<Millis>,
    /// Stop the command when no daemon has answered for as long as the lease, so that it never runs without quota
    #[arg(long)]
    strict_lease: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl RunCommand {
    /// Runs the command under the daemon's quota, and returns the status with which to exit.
    pub fn run(self, connection: &ConnectionFlags) -> ExitCode {
        let command = self.command.clone();
        exit_code(self.submit(connection).and_then(|(job, workload)| match job.is_detached {
            true => detached::start(&job, &workload, &command).map(|()| 0),
            false => runner::supervise(job, command),
        }))
    }

    fn submit(self, connection: &ConnectionFlags) -> Result<(Job, WorkloadView)> {
        // Nobody would be watching when the command failed to start.
        if self.detach && which::which(&self.command[0]).is_err() {
            bail!("{} is not a program that you can run here", self.command[0].display());
        }
        let login = connection.login()?;
        let client = Client::new(&login)?;
        let uid = Uuid::new_v4();
        let name = self.name.unwrap_or_else(|| default_name(&self.command[0], uid));
        let lease = self.lease.unwrap_or(if self.strict_lease { DEFAULT_STRICT_LEASE } else { DEFAULT_LEASE });
        // With no address and no token, it is far likelier that the user has not logged in than that a daemon restarts.
        let patience = if login.token.is_some() { lease.duration() } else { REQUEST_TIME.min(lease.duration()) };
        let caller =
            patiently(&client, patience, |client| client.whoami(self.submission.namespace_of(&name))?.parse())?;
        let longest_grace = caller.grant.bounds.as_ref().map(|limits| limits.max_grace_period);
        let timing = Timing::new(lease, self.strict_lease, self.grace_period, longest_grace);

        let mut request = self.submission.into_request(&name, &caller)?;
        request.uid = Some(uid);
        request.lease = Some(lease);
        request.on_lease_expiry = (!self.strict_lease).then_some(LeaseExpiry::Requeue);
        request.grace_period = Some(timing.submitted_grace);
        let offer = offer_of(&caller, &request.queue)?;
        let host = own_host(self.host, offer)?;
        let own_flavors = confine_to_host(&mut request.pod_sets[0], offer, &host)?;
        let devices = DeviceRequest::new(&request.pod_sets[0], offer, &own_flavors, &host)?;
        let usable = if own_flavors.is_empty() { offer.flavors.iter().collect() } else { own_flavors };
        let is_drained = usable.iter().any(|flavor| flavor.drain_from.is_some());

        ending::deliver_leftovers(&client);
        let workload = patiently(&client, lease.duration(), |client| client.submit(&request)?.parse())?;
        // Waiting for a workload that never fits would have no end. A queue that is only stopped is worth waiting for.
        if let Some(reason) = &workload.never_fits
            && waiting::is_hopeless(&client, &workload, is_drained)
        {
            let precondition = Precondition { uid: Some(uid), attempt: None };
            client.finish(&workload.workload, &FinishRequest { precondition, outcome: Some(Outcome::Deleted) })?;
            bail!("{} can never start: {reason}", workload.workload);
        }
        let job = Job {
            login_file: login_path().filter(|path| read_login(path).is_ok_and(|saved| saved == login)),
            login,
            key: workload.workload.clone(),
            uid,
            host,
            timing,
            devices,
            requeues: !self.no_requeue,
            is_detached: self.detach,
            variables: connection.file_variables()?,
        };
        Ok((job, workload))
    }
}

fn exit_code(status: Result<u8>) -> ExitCode {
    status.inspect_err(|error| note("error", format_args!("{error:#}"))).unwrap_or(EXIT_OWN_FAILURE).into()
}

/// Tells the user what `run` is doing.
fn report(text: impl Display) {
    note("fairlog", text);
}

/// Makes an idempotent call. If no daemon answers, says so and keeps trying for some time.
fn patiently<T>(client: &Client, patience: Duration, call: impl Fn(&Client) -> Result<T>) -> Result<T> {
    let client = client.with_timeout(patience.max(REQUEST_TIME));
    let tell = |error| report(format!("{error}. Trying again for {}s", patience.as_secs()));
    until_answered(patience, tell, || call(&client))
}

/// A workload name from the first words of the program's name and the start of the uid, such as `train-1a2b3c4d`.
fn default_name(program: &OsString, uid: Uuid) -> String {
    let program = Path::new(program).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = program.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let suffix = &uid.simple().to_string()[..8];
    words.take(4).map(|word| &word[..word.len().min(20)]).chain([suffix]).collect::<Vec<_>>().join("-")
}
