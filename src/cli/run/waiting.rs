//! Waits until the workload is admitted under a new attempt, and the command has its devices.

use std::time::{Duration, Instant};

use super::{
    REQUEST_TIME,
    attempt::AttemptEnd,
    devices::{DeviceWait, Devices},
    events::RunEvent,
    report,
    runner::Runner,
    terminal::suspend_self,
};
use crate::{
    api::{AtQuery, CommandRequest, RequeueRequest, WorkloadView},
    cli::text::{layout::one_line, workloads::status},
    client::Client,
    model::Phase,
    state::Withheld,
};

/// How long an admitted workload keeps its quota while it lacks devices, since a job that has just ended may be slow to go.
const DEVICE_PATIENCE: Duration = Duration::from_secs(5);
const SUSPENDED: &str = "its `fairlog run` is suspended, and it keeps its place for when that goes on";

/// All that an attempt begins with.
pub struct Start {
    /// The workload, as the renewal that showed it Admitted gave it.
    pub workload: WorkloadView,
    /// When that renewal was sent.
    pub renewed_at: Instant,
    /// The devices that are the command's until this is dropped.
    pub devices: Devices,
}

/// Whether a workload that cannot start as things stand asks for too much, and does not just wait for maintenance to end.
pub fn is_hopeless(client: &Client, workload: &WorkloadView, is_drained: bool) -> bool {
    if workload.withheld.is_none() || workload.cluster_queue.is_none() {
        return !is_drained;
    }
    let explained = client.explain(&workload.workload, &AtQuery::default()).and_then(|answer| answer.parse());
    let withheld = explained.ok().and_then(|explanation| explanation.waiting?.withheld);
    matches!(withheld, Some(Withheld::UsageLimit { is_too_large: true, .. }))
}

/// Returns once the command can start, or with the reason why it never will.
pub fn wait_for_start(runner: &mut Runner) -> Result<Start, AttemptEnd> {
    let client = runner.client.with_timeout(REQUEST_TIME.min(runner.job.timing.lease / 4));
    let mut wait = Wait {
        devices: DeviceWait::new(runner.job.devices.clone()),
        runner,
        client,
        hold: None,
        may_be_held: false,
        admitted_at: None,
        last_attempt: None,
        shown_status: String::new(),
    };
    loop {
        match wait.runner.events.recv().map_err(|error| AttemptEnd::Failed(error.into()))? {
            RunEvent::Renewed { sent_at, workload } => {
                if let Some(start) = wait.on_renewal(sent_at, *workload)? {
                    return Ok(start);
                }
            }
            RunEvent::OutOfTouch(cause) => report(format!("{cause}. The workload keeps its place")),
            RunEvent::RenewalRefused(error) => return Err(AttemptEnd::Failed(error)),
            RunEvent::Signal(signal) => return Err(AttemptEnd::Interrupted(signal)),
            RunEvent::Suspend => wait.suspend(),
            RunEvent::Delivery { .. } => {}
        }
    }
}

struct Wait<'a> {
    runner: &'a mut Runner,
    client: Client,
    devices: DeviceWait,
    /// Why the workload is to stay out of its line.
    hold: Option<String>,
    /// Whether the daemon may have a hold that must be taken off again.
    may_be_held: bool,
    /// When the workload was first seen Admitted under its present attempt.
    admitted_at: Option<Instant>,
    /// The attempt that the last renewal showed.
    last_attempt: Option<u32>,
    shown_status: String,
}

impl Wait<'_> {
    fn on_renewal(&mut self, sent_at: Instant, workload: WorkloadView) -> Result<Option<Start>, AttemptEnd> {
        if workload.phase == Phase::Finished {
            return Err(AttemptEnd::finished_elsewhere(&workload));
        }
        if !self.report_exit() {
            return Ok(None);
        }
        if self.last_attempt.replace(workload.attempt) != Some(workload.attempt) {
            self.admitted_at = None;
        }
        match workload.phase {
            // Nothing is running, so the quota can go back at once.
            Phase::Stopping => {
                drop(self.client.release(&self.runner.job.key, &self.runner.job.precondition(workload.attempt)))
            }
            Phase::Admitted if workload.attempt <= self.runner.spent_attempt => self.requeue(workload.attempt),
            Phase::Admitted if sent_at.elapsed() < self.runner.job.timing.lease / 2 => {
                return Ok(self.on_admitted(sent_at, workload));
            }
            Phase::Pending => self.on_pending(&workload),
            Phase::Admitted | Phase::Finished => {}
        }
        Ok(None)
    }

    /// Tells the daemon how the last attempt's command ended. Returns whether that is done with.
    fn report_exit(&mut self) -> bool {
        let Runner { job, unreported, spent_attempt, .. } = &mut *self.runner;
        let Some(command) = unreported.clone() else { return true };
        let answer = self
            .client
            .report_command(&job.key, &CommandRequest { precondition: job.precondition(*spent_attempt), command });
        unreported.take_if(|_| !answer.is_err_and(|error| job.is_out_of_touch(&error))).is_some()
    }

    fn on_admitted(&mut self, renewed_at: Instant, workload: WorkloadView) -> Option<Start> {
        let shortage = match self.devices.take() {
            Ok(devices) => return Some(Start { workload, renewed_at, devices }),
            Err(shortage) => shortage,
        };
        if shortage.is_behind_others || self.admitted_at.get_or_insert_with(Instant::now).elapsed() >= DEVICE_PATIENCE {
            self.hold = Some(shortage.reason);
            self.runner.spent_attempt = workload.attempt;
            self.requeue(workload.attempt);
        }
        None
    }

    fn on_pending(&mut self, workload: &WorkloadView) {
        if self.hold.is_some() && self.devices.is_worth_another_try() {
            self.hold = None;
        }
        match (&self.hold, &workload.withheld) {
            (Some(_), None) => self.requeue(workload.attempt),
            (None, _) if self.may_be_held => self.requeue(workload.attempt),
            // It waits for quota again, and must keep nobody from the devices meanwhile.
            (None, None) => self.devices.leave_line(),
            (_, Some(_)) => {}
        }
        if self.shown_status != status(workload) {
            self.shown_status = status(workload);
            report(&self.shown_status);
            if workload.withheld.is_none() {
                self.report_why_pending();
            }
        }
    }

    /// Gives back any quota of an attempt, and puts the present hold on the workload or takes an earlier one off.
    fn requeue(&mut self, attempt: u32) {
        let job = &self.runner.job;
        let request = RequeueRequest { precondition: job.precondition(attempt), hold: self.hold.clone() };
        let has_arrived = self.client.requeue(&job.key, &request).is_ok();
        self.may_be_held = self.hold.is_some() || !has_arrived;
    }

    /// Steps out of the line, so that no quota waits for a `run` that cannot use it.
    fn suspend(&mut self) {
        self.devices.leave_line();
        self.hold = Some(SUSPENDED.into());
        let attempt = self.last_attempt.unwrap_or(self.runner.spent_attempt);
        self.runner.spent_attempt = attempt;
        self.requeue(attempt);
        suspend_self();
        self.hold = None;
        self.requeue(attempt);
    }

    fn report_why_pending(&self) {
        let explained =
            self.client.explain(&self.runner.job.key, &AtQuery::default()).and_then(|answer| answer.parse());
        let Some(explanation) = explained.ok().filter(|explanation| explanation.phase == Phase::Pending) else {
            return;
        };
        // The second paragraph says why the workload waits.
        for sentence in explanation.paragraphs.get(1).into_iter().flatten() {
            report(format!("  {}", one_line(sentence)));
        }
    }
}
