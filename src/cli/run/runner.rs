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
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    attempt::{self, AdmittedWorkload, AttemptEnd, EXIT_SIGNAL_BASE, LeaseTiming, report},
    events::RunEvent,
};
use crate::cli::{
    client::{Client, Query, Unavailable},
    output::{Shown, note},
    workloads::status,
};

/// The exit status after a stop with `--no-requeue`: `EX_TEMPFAIL`.
const EXIT_STOPPED: u8 = 75;
/// A reasonable time for the daemon to answer, from which the timeouts of single requests are derived.
const REQUEST_TIME: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// One workload, and the command that runs under its quota.
pub struct Runner {
    /// The connection to the daemon.
    pub client: Client,
    /// The workload's path in the API.
    pub path: String,
    /// A query with the workload's uid, so that no call touches a later workload of the same name.
    pub uid_query: Query,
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
    pub fn submit(&self, body: &Value) -> Result<Value> {
        let submit = |client: &Client| client.post_flags("/v1/workloads", body);
        match submit(&self.client.within(self.timing.lease.max(REQUEST_TIME))) {
            Err(error) if error.is::<Unavailable>() => {
                report(format!("{error}. Trying again for {:?}", self.timing.lease));
                self.retry_while_unavailable(submit)
            }
            answer => answer,
        }
    }

    /// Finishes the workload, which frees its quota.
    pub fn finish(&self, outcome: &str) -> Result<Value> {
        let path = format!("{}/finish", self.path);
        let body = json!({"outcome": outcome}).to_string();
        self.retry_while_unavailable(|client| client.send(Method::POST, &path, &self.uid_query, &body))
    }

    /// Repeats an idempotent call for as long as a lease lasts. After that, the daemon ends the workload by itself.
    fn retry_while_unavailable(&self, call: impl Fn(&Client) -> Result<Value>) -> Result<Value> {
        let began = Instant::now();
        let client = self.client.within(self.timing.lease.max(REQUEST_TIME) / 2);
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
            AttemptEnd::Exited(0) => (Ok(0), "Succeeded"),
            AttemptEnd::Exited(status) => (Ok(status), "Failed"),
            AttemptEnd::Stopped => (Ok(EXIT_STOPPED), "Deleted"),
            AttemptEnd::Interrupted(signal) => (Ok(EXIT_SIGNAL_BASE + signal.as_raw() as u8), "Deleted"),
            AttemptEnd::Failed(error) => (Err(error), "Failed"),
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
                end => return end,
            }
        }
    }

    /// Waits until a recent renewal shows the workload Admitted.
    fn wait_for_admission(&self) -> Result<AdmittedWorkload, AttemptEnd> {
        let client = self.client.within(REQUEST_TIME.min(self.timing.lease / 4));
        let mut shown_status = String::new();
        loop {
            let (sent_at, workload) = match self.events.recv().map_err(|error| AttemptEnd::Failed(error.into()))? {
                RunEvent::Renewed { sent_at, workload } => (sent_at, workload),
                RunEvent::RenewalRefused(error) => return Err(AttemptEnd::Failed(error)),
                RunEvent::Signal(signal) => return Err(AttemptEnd::Interrupted(signal)),
            };
            match workload["phase"].as_str() {
                Some("Finished") => return Err(AttemptEnd::finished_elsewhere(&workload)),
                Some("Admitted") if sent_at.elapsed() < self.timing.lease / 2 => {
                    return Ok(AdmittedWorkload { workload, renewed_at: sent_at });
                }
                // Nothing is running, so the quota can go back at once.
                Some("Stopping") => {
                    let query = self.uid_query.clone().with("attempt", workload["attempt"].as_u64());
                    let _ = client.send(Method::POST, &format!("{}/release", self.path), &query, "");
                }
                Some("Pending") if shown_status != status(&workload) => {
                    shown_status = status(&workload);
                    report(&shown_status);
                    self.report_why_pending(&client);
                }
                _ => {}
            }
        }
    }

    fn report_why_pending(&self, client: &Client) {
        let explanation = client.get(&format!("{}/explain", self.path), &Query::default()).unwrap_or_default();
        for sentence in explanation["paragraphs"][1].items() {
            report(format!("  {}", sentence.text()));
        }
    }

    /// The command, with the variables that tell it about its admission.
    fn build_command(&self, attempt_number: u32, workload: &Value) -> Command {
        let flavors = workload["admission"]["podSets"][0]["flavors"].members();
        let flavors: Vec<String> = flavors.map(|(resource, flavor)| format!("{resource}={}", flavor.text())).collect();
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("FAIRLOG_FLAVORS", flavors.join(","))
            .env("FAIRLOG_WORKLOAD", workload["workload"].text())
            .env("FAIRLOG_ATTEMPT", attempt_number.to_string())
            .env("FAIRLOG_CLUSTER_QUEUE", workload["clusterQueue"].text())
            .env("FAIRLOG_SERVER", self.client.addresses());
        // Outside the terminal's foreground group, a read from the terminal would stop the command for good.
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        command
    }
}
