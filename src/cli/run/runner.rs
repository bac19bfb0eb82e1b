//! Submits the workload, runs the command each time that it is admitted, and gives the quota back.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    process::{Command, Stdio},
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::fs::SeekFrom;
use uuid::Uuid;

use super::{
    attempt::{self, AdmittedWorkload, AttemptEnd, EXIT_SIGNAL_BASE, LeaseTiming, report},
    events::RunEvent,
};
use crate::{
    api::{AtQuery, FinishRequest, Precondition, SubmitRequest, WorkloadView},
    cli::{
        output::note,
        text::{layout::one_line, workloads::status},
    },
    client::{Client, Unavailable},
    model::{FlavorResource, Outcome, Phase, WorkloadKey},
    render::tables::cells::optional,
};

/// The exit status after a stop with `--no-requeue`: `EX_TEMPFAIL`.
const EXIT_STOPPED: u8 = 75;
/// The status of `timeout`, for a command that reached its run-time limit.
const EXIT_TIMED_OUT: u8 = 124;
/// A reasonable time for the daemon to answer, from which the timeouts of single requests are derived.
const REQUEST_TIME: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// One workload, and the command that runs under its quota.
pub struct Runner {
    /// The connection to the daemon.
    pub client: Client,
    /// The workload's namespace and name.
    pub key: WorkloadKey,
    /// The workload's uid, which goes with each change so that none touches a later workload of the same name.
    pub uid: Uuid,
    /// The lease and the grace periods.
    pub timing: LeaseTiming,
    /// Renewals and signals.
    pub events: Receiver<RunEvent>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Whether to wait for another admission after the command has been stopped.
    pub requeue: bool,
}

impl Runner {
    /// Submits the workload. If no daemon answers, says so and keeps trying.
    pub fn submit(&self, request: &SubmitRequest) -> Result<WorkloadView> {
        let submit = |client: &Client| client.submit(request)?.parse();
        match submit(&self.client.with_timeout(self.timing.lease.max(REQUEST_TIME))) {
            Err(error) if error.is::<Unavailable>() => {
                report(format!("{error}. Trying again for {:?}", self.timing.lease));
                self.retry_while_unavailable(submit)
            }
            answer => answer,
        }
    }

    /// Finishes the workload, which frees its quota.
    pub fn finish(&self, outcome: Outcome) -> Result<()> {
        let precondition = Precondition { uid: Some(self.uid), attempt: None };
        let request = FinishRequest { precondition, outcome: Some(outcome) };
        self.retry_while_unavailable(|client| client.finish(&self.key, &request))?;
        Ok(())
    }

    /// Repeats an idempotent call for as long as a lease lasts. After that, the daemon ends the workload by itself.
    fn retry_while_unavailable<T>(&self, call: impl Fn(&Client) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        let client = self.client.with_timeout(self.timing.lease.max(REQUEST_TIME) / 2);
        loop {
            match call(&client) {
                Err(error) if error.is::<Unavailable>() && began.elapsed() < self.timing.lease => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                answer => return answer,
            }
        }
    }

    /// Runs the command to its end, finishes the workload, and returns the status with which to exit.
    pub fn run_until_done(&self) -> Result<u8> {
        let (exit_status, outcome) = match self.run_attempts() {
            AttemptEnd::Exited(0) => (Ok(0), Outcome::Succeeded),
            AttemptEnd::Exited(status) => (Ok(status), Outcome::Failed),
            AttemptEnd::Stopped => (Ok(EXIT_STOPPED), Outcome::Deleted),
            AttemptEnd::TimedOut => {
                report(format!("{} was stopped, because it reached its run-time limit", self.key));
                return Ok(EXIT_TIMED_OUT);
            }
            AttemptEnd::Interrupted(signal) => (Ok(EXIT_SIGNAL_BASE + signal.as_raw() as u8), Outcome::Deleted),
            AttemptEnd::Failed(error) => (Err(error), Outcome::Failed),
        };
        if let Err(error) = self.finish(outcome)
            && exit_status.is_ok()
        {
            note("warning", format!("its quota returns only when its lease ends: {error}"));
        }
        exit_status
    }

    /// Starts the command at each admission, and returns the end after which no attempt follows.
    fn run_attempts(&self) -> AttemptEnd {
        let input_position = rustix::fs::tell(io::stdin());
        let mut attempt_number = 0;
        loop {
            let admitted = match self.wait_for_admission() {
                Ok(admitted) => admitted,
                Err(end) => return end,
            };
            attempt_number += 1;
            // Each attempt must read a file from where the first did.
            let rewound = input_position.and_then(|position| rustix::fs::seek(io::stdin(), SeekFrom::Start(position)));
            if attempt_number > 1 && rewound.is_err() && !io::stdin().is_terminal() {
                note("warning", "its input is a pipe, so what it has read from that does not come again");
            }
            let command = self.build_command(attempt_number, &admitted.workload);
            match attempt::run(command, &admitted, self.timing, &self.events).unwrap_or_else(AttemptEnd::Failed) {
                AttemptEnd::Stopped if self.requeue => {}
                // The wait gives the quota back, and then learns that the workload has finished.
                AttemptEnd::TimedOut => {}
                end => return end,
            }
        }
    }

    /// Waits until a recent renewal shows the workload Admitted.
    fn wait_for_admission(&self) -> Result<AdmittedWorkload, AttemptEnd> {
        let client = self.client.with_timeout(REQUEST_TIME.min(self.timing.lease / 4));
        let mut shown_status = String::new();
        loop {
            let (sent_at, workload) = match self.events.recv().map_err(|error| AttemptEnd::Failed(error.into()))? {
                RunEvent::Renewed { sent_at, workload } => (sent_at, *workload),
                RunEvent::RenewalRefused(error) => return Err(AttemptEnd::Failed(error)),
                RunEvent::Signal(signal) => return Err(AttemptEnd::Interrupted(signal)),
            };
            match workload.phase {
                Phase::Finished => return Err(AttemptEnd::finished_elsewhere(&workload)),
                Phase::Admitted if sent_at.elapsed() < self.timing.lease / 2 => {
                    return Ok(AdmittedWorkload { workload, renewed_at: sent_at });
                }
                // Nothing is running, so the quota can go back at once.
                Phase::Stopping => {
                    let precondition = Precondition { uid: Some(self.uid), attempt: Some(workload.attempt) };
                    let _ = client.release(&self.key, &precondition);
                }
                Phase::Pending if shown_status != status(&workload) => {
                    shown_status = status(&workload);
                    report(&shown_status);
                    self.report_why_pending(&client);
                }
                Phase::Admitted | Phase::Pending => {}
            }
        }
    }

    fn report_why_pending(&self, client: &Client) {
        let Ok(explanation) = client.explain(&self.key, &AtQuery::default()).and_then(|answer| answer.parse()) else {
            return;
        };
        // The second paragraph says why the workload waits.
        for sentence in explanation.paragraphs.get(1).into_iter().flatten() {
            report(format!("  {}", one_line(sentence)));
        }
    }

    /// The command, with the variables that tell it about its admission.
    fn build_command(&self, attempt_number: u32, workload: &WorkloadView) -> Command {
        let usage = workload.admission.iter().flat_map(|admission| admission.usage());
        let flavors: Vec<String> =
            usage.map(|(FlavorResource { flavor, resource }, _)| format!("{resource}={flavor}")).collect();
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("FAIRLOG_FLAVORS", flavors.join(","))
            .env("FAIRLOG_WORKLOAD", workload.workload.as_str())
            .env("FAIRLOG_ATTEMPT", attempt_number.to_string())
            .env("FAIRLOG_CLUSTER_QUEUE", optional(workload.cluster_queue.as_ref()))
            .env("FAIRLOG_SERVER", self.client.addresses());
        // Outside the terminal's foreground group, a read from the terminal would stop the command for good.
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        command
    }
}
