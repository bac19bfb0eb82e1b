//! Runs the command each time that its workload is admitted, and ends the workload.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::fs::SeekFrom;

use super::{
    attempt::{self, AttemptEnd, EXIT_SIGNAL_BASE},
    ending::Ending,
    events::{self, RunEvent},
    guard::{Guard, GuardMessage},
    job::Job,
    report,
    terminal::Terminal,
    waiting::{self, Start},
};
use crate::{
    cli::output::note,
    client::Client,
    model::{CommandReport, FlavorResource, Outcome},
    render::tables::cells::optional,
};

/// The exit status after a stop with `--no-requeue`: `EX_TEMPFAIL`.
const EXIT_STOPPED: u8 = 75;
/// The status of `timeout`, for a command that reached its run-time limit.
const EXIT_TIMED_OUT: u8 = 124;
/// How long `run` waits for the daemon to take the outcome, before it leaves that to the guard.
const DELIVERY_TIME: Duration = Duration::from_secs(10);
const MAX_PROGRAM_CHARS: usize = 255;

/// What the wait for an attempt and the attempt itself share.
pub struct Runner {
    /// The workload.
    pub job: Job,
    /// The connection to the daemon.
    pub client: Client,
    /// Renewals and signals.
    pub events: Receiver<RunEvent>,
    /// The process that stands in for this one.
    pub guard: Guard,
    /// The last attempt under which the command has run, or that was given back. Each start needs a later one.
    pub spent_attempt: u32,
    /// How the command last ended, until the daemon has been told.
    pub unreported: Option<CommandReport>,
}

/// Runs a submitted job's command to its end, finishes the workload, and returns the status with which to exit.
pub fn supervise(job: Job, command: Vec<OsString>) -> Result<u8> {
    let client = Client::new(&job.login)?;
    let guard = Guard::start(&job)?;
    let (sender, events) = mpsc::channel();
    events::forward_signals(sender.clone())?;
    events::keep_renewing(&client, &job, sender.clone());
    let mut runner = Runner { job, client, events, guard, spent_attempt: 0, unreported: None };

    let (exit_status, outcome) = match runner.run_attempts(&command) {
        AttemptEnd::Exited(0) => (Ok(0), Outcome::Succeeded),
        AttemptEnd::Exited(status) => (Ok(status), Outcome::Failed),
        AttemptEnd::Stopped => (Ok(EXIT_STOPPED), Outcome::Deleted),
        AttemptEnd::TimedOut => {
            report(format!("{} was stopped, because it reached its run-time limit", runner.job.key));
            (Ok(EXIT_TIMED_OUT), Outcome::Failed)
        }
        AttemptEnd::Cancelled => (Err(anyhow::anyhow!("{} was cancelled", runner.job.key)), Outcome::Cancelled),
        AttemptEnd::Interrupted(signal) => (Ok(EXIT_SIGNAL_BASE + signal.as_raw() as u8), Outcome::Cancelled),
        AttemptEnd::Failed(error) => (Err(error), Outcome::Failed),
    };
    if let (true, Ok(status)) = (runner.job.is_detached, &exit_status) {
        report(format!("{} has ended with the status {status}", runner.job.key));
    }
    runner.finish(outcome, sender);
    exit_status
}

impl Runner {
    /// Starts the command at each admission, and returns the end after which no attempt follows.
    fn run_attempts(&mut self, words: &[OsString]) -> AttemptEnd {
        let input_position = rustix::fs::tell(io::stdin());
        let mut starts = 0;
        loop {
            let start = match waiting::wait_for_start(self) {
                Ok(start) => start,
                Err(end) => return end,
            };
            starts += 1;
            // Each attempt must read a file from where the first did.
            let rewound = input_position.and_then(|position| rustix::fs::seek(io::stdin(), SeekFrom::Start(position)));
            if starts > 1 && rewound.is_err() && !io::stdin().is_terminal() && !self.job.is_detached {
                note("warning", "its input is a pipe, so what it has read from that does not come again");
            }
            let command = self.build_command(words, starts, &start);
            let place = CommandReport {
                host: self.job.host.clone(),
                devices: start.devices.names(),
                program: program_name(&words[0]),
                exit_status: None,
                ended_at: None,
            };
            match attempt::run(self, command, start, place) {
                AttemptEnd::Stopped if self.job.requeues => {}
                // The wait gives the quota back, and then learns that the workload has finished.
                AttemptEnd::TimedOut => {}
                end => return end,
            }
        }
    }

    /// The command, with the variables that tell it about its admission.
    fn build_command(&self, words: &[OsString], starts: u32, Start { workload, devices, .. }: &Start) -> Command {
        let usage = workload.admission.iter().flat_map(|admission| admission.usage());
        let flavors: Vec<String> =
            usage.map(|(FlavorResource { flavor, resource }, _)| format!("{resource}={flavor}")).collect();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .envs(self.job.variables.iter().cloned())
            .env("FAIRLOG_FLAVORS", flavors.join(","))
            .env("FAIRLOG_WORKLOAD", workload.workload.as_str())
            .env("FAIRLOG_ATTEMPT", starts.to_string())
            .env("FAIRLOG_CLUSTER_QUEUE", optional(workload.cluster_queue.as_ref()))
            .env("FAIRLOG_SERVER", self.client.addresses());
        if self.job.devices.is_some() {
            devices.show_to(&mut command);
        }
        // A job in the background that read from the terminal would be stopped until somebody noticed.
        let is_in_background =
            io::stdin().is_terminal() && !Terminal::open().is_some_and(|terminal| terminal.is_ours());
        if is_in_background || self.job.is_detached {
            command.stdin(Stdio::null());
        }
        command
    }

    /// Tells the daemon how the workload has ended. If that takes long, or a signal comes, the guard does it.
    fn finish(mut self, outcome: Outcome, sender: Sender<RunEvent>) {
        let ending = Ending::new(&self.job, &self.client, outcome, self.unreported.take());
        self.guard.tell(&GuardMessage::Ended(Box::new(ending.clone())));
        let client = self.client.clone();
        thread::spawn(move || sender.send(RunEvent::Delivery { has_arrived: ending.deliver(&client) }));
        let deadline = Instant::now() + DELIVERY_TIME;
        loop {
            match self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(RunEvent::Delivery { has_arrived: true }) => return self.guard.tell(&GuardMessage::Delivered),
                Ok(RunEvent::Delivery { has_arrived: false } | RunEvent::Signal(_)) | Err(_) => break,
                Ok(
                    RunEvent::Renewed { .. }
                    | RunEvent::OutOfTouch(_)
                    | RunEvent::RenewalRefused(_)
                    | RunEvent::Suspend,
                ) => {}
            }
        }
        report("the daemon will be told of the outcome in the background, once it answers");
    }
}

/// The file name of a program, as one line of text.
fn program_name(program: &OsString) -> String {
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
    let name: String = name.trim().chars().filter(|letter| !letter.is_control()).take(MAX_PROGRAM_CHARS).collect();
    if name.is_empty() { "?".into() } else { name }
}
