//! Supervises one attempt: the command from its start until none of its processes is left.
//!
//! The command must be gone before the daemon gives its quota to another workload. That happens when the grace period
//! of an eviction ends, or when the lease expires. [`LeaseTiming`] derives the deadlines from those two.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use rustix::process::Signal;

use super::{
    events::{RunEvent, renewal_interval},
    process_group::{GuardedGroup, PROCESS_POLL_INTERVAL},
};
use crate::{
    api::WorkloadView,
    cli::{output::note, text::workloads::status},
    model::{Outcome, Phase},
};

/// As in a shell, the exit status after a signal is this plus the signal's number.
pub const EXIT_SIGNAL_BASE: u8 = 128;
const EXIT_NOT_FOUND: u8 = 127;
const EXIT_CANNOT_EXECUTE: u8 = 126;
/// The most time that is set aside for SIGKILL to take effect.
const MAX_KILL_TIME: Duration = Duration::from_secs(1);
/// The checks are rare, because each goes through all of the machine's processes.
const TERMINAL_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The durations that bound an attempt. Each deadline counts from when a successful renewal was sent.
#[derive(Clone, Copy)]
pub struct LeaseTiming {
    /// How long the command may run while no daemon answers.
    pub lease: Duration,
    /// How long the command has between SIGTERM and SIGKILL.
    pub command_grace: Duration,
    /// The `gracePeriod` that was submitted, for which the daemon keeps an evicted workload's quota.
    pub submitted_grace: Duration,
}

impl LeaseTiming {
    /// When the command is asked to stop, unless the lease is renewed again.
    fn lease_deadline(self, renewed_at: Instant) -> Instant {
        renewed_at + self.lease + renewal_interval(self.lease)
    }

    /// When the guard kills the command, which is shortly before the daemon lets the lease expire.
    fn guard_deadline(self, renewed_at: Instant) -> Instant {
        renewed_at + self.lease * 6 / 5
    }

    /// When an evicted command must be killed. The daemon's grace period began after it last showed Admitted.
    fn eviction_deadline(self, admitted_at: Instant) -> Instant {
        admitted_at + self.submitted_grace - MAX_KILL_TIME.min(self.submitted_grace / 25)
    }
}

/// The answer to the renewal that showed the workload Admitted.
pub struct AdmittedWorkload {
    /// The workload, as the API shows it.
    pub workload: WorkloadView,
    /// When that renewal was sent.
    pub renewed_at: Instant,
}

/// Why an attempt, or the wait for one, has ended.
pub enum AttemptEnd {
    /// The command ended by itself, with this exit status.
    Exited(u8),
    /// `run` got this signal.
    Interrupted(Signal),
    /// The workload was preempted or evicted, or its lease could not be renewed. It may be admitted again.
    Stopped,
    /// The workload reached its run-time limit. It finishes once its quota is given back.
    TimedOut,
    /// `run` cannot go on.
    Failed(anyhow::Error),
}

impl AttemptEnd {
    /// The end for a workload that the daemon shows as Finished, although `run` did not finish it.
    pub fn finished_elsewhere(workload: &WorkloadView) -> Self {
        let cause = match workload.outcome {
            Some(Outcome::LeaseExpired) => "its lease ran out",
            Some(Outcome::TimedOut) => return Self::TimedOut,
            _ => "somebody else ended it",
        };
        Self::Failed(anyhow!("{}, for {cause}. The command no longer runs", status(workload)))
    }
}

/// Tells the user what `run` is doing.
pub fn report(text: impl std::fmt::Display) {
    note("fairlog", text);
}

/// Starts the command, and returns once none of its processes is left.
pub fn run(
    mut command: Command,
    admitted: &AdmittedWorkload,
    timing: LeaseTiming,
    events: &Receiver<RunEvent>,
) -> Result<AttemptEnd> {
    let mut group = GuardedGroup::new(timing.guard_deadline(admitted.renewed_at))?;
    report(status(&admitted.workload));
    if let Err(error) = group.spawn(&mut command) {
        note("error", format!("{}: {error}", command.get_program().display()));
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        return Ok(AttemptEnd::Exited(if is_missing { EXIT_NOT_FOUND } else { EXIT_CANNOT_EXECUTE }));
    }
    let supervisor = Supervisor {
        group,
        timing,
        admitted: &admitted.workload,
        renewed_at: admitted.renewed_at,
        eviction_deadline: timing.eviction_deadline(admitted.renewed_at),
        shutdown: None,
        has_terminal: std::fs::File::open("/dev/tty").is_ok(),
        terminal_checked_at: Instant::now(),
    };
    supervisor.run(events)
}

/// The state of a running attempt. Dropping it kills whatever is left of the command.
struct Supervisor<'a> {
    group: GuardedGroup,
    timing: LeaseTiming,
    /// The workload as it was when the attempt began.
    admitted: &'a WorkloadView,
    /// When the last successful renewal was sent.
    renewed_at: Instant,
    eviction_deadline: Instant,
    shutdown: Option<GracefulShutdown>,
    has_terminal: bool,
    terminal_checked_at: Instant,
}

/// The command has been signalled, and is given time to end.
struct GracefulShutdown {
    reason: AttemptEnd,
    kill_at: Instant,
}

/// The methods that return an `Option<AttemptEnd>` return `None` while the attempt goes on.
impl Supervisor<'_> {
    fn run(mut self, events: &Receiver<RunEvent>) -> Result<AttemptEnd> {
        loop {
            let now = Instant::now();
            if let Some(end) = self.check_processes(now) {
                return Ok(end);
            }
            self.check_terminal(now)?;
            match events.recv_timeout(PROCESS_POLL_INTERVAL) {
                Ok(event) => {
                    if let Some(end) = self.on_event(event, now) {
                        return Ok(end);
                    }
                }
                Err(_) => self.check_lease(now),
            }
        }
    }

    /// Ends the attempt if the command has exited, or has had its time to shut down.
    fn check_processes(&mut self, now: Instant) -> Option<AttemptEnd> {
        let exit_status = self.group.exit_status();
        if let Some(kill_at) = self.kill_at() {
            let is_over = now >= kill_at || self.group.processes.are_gone();
            return is_over.then(|| self.take_shutdown_reason());
        }
        let exit_status = exit_status?;
        // The guard has killed the command, while this process was not running.
        if exit_status.signal().is_some() && now >= self.timing.guard_deadline(self.renewed_at) {
            return Some(AttemptEnd::Stopped);
        }
        Some(AttemptEnd::Exited(shell_status(exit_status)))
    }

    fn check_terminal(&mut self, now: Instant) -> Result<()> {
        if self.has_terminal && self.terminal_checked_at.elapsed() >= TERMINAL_CHECK_INTERVAL {
            self.terminal_checked_at = now;
            ensure!(
                !self.group.processes.is_any_waiting_for_terminal(),
                "the command turned to the terminal, as a prompt for a password does. It has none, and would wait \
                 for ever, so it was killed. Give it what it needs in a file or a variable"
            );
        }
        Ok(())
    }

    fn check_lease(&mut self, now: Instant) {
        if self.shutdown.is_none() && now >= self.timing.lease_deadline(self.renewed_at) {
            report("no daemon has renewed the lease in time, so the command is stopped");
            self.begin_shutdown(AttemptEnd::Stopped, Signal::TERM);
        }
    }

    fn on_event(&mut self, event: RunEvent, now: Instant) -> Option<AttemptEnd> {
        match event {
            RunEvent::Renewed { sent_at, workload } => return self.on_renewal(sent_at, &workload, now),
            RunEvent::RenewalRefused(error) => self.begin_shutdown(AttemptEnd::Failed(error), Signal::TERM),
            RunEvent::Signal(signal) => {
                // A second signal kills the command at once.
                if let Some(GracefulShutdown { reason: AttemptEnd::Interrupted(_), .. }) = self.shutdown {
                    return Some(AttemptEnd::Interrupted(signal));
                }
                self.begin_shutdown(AttemptEnd::Interrupted(signal), signal);
            }
        }
        None
    }

    fn on_renewal(&mut self, sent_at: Instant, workload: &WorkloadView, now: Instant) -> Option<AttemptEnd> {
        self.renewed_at = sent_at;
        let guard_deadline = self.timing.guard_deadline(sent_at);
        let is_same_attempt = workload.attempt == self.admitted.attempt;
        match workload.phase {
            Phase::Admitted if is_same_attempt => {
                self.eviction_deadline = self.timing.eviction_deadline(sent_at);
                self.group.set_deadline(guard_deadline);
                None
            }
            Phase::Stopping if is_same_attempt => {
                self.group.set_deadline(guard_deadline.min(self.eviction_deadline));
                if self.shutdown.is_none() {
                    self.stop_for_eviction(
                        if workload.timed_out { AttemptEnd::TimedOut } else { AttemptEnd::Stopped },
                        now,
                    );
                }
                None
            }
            // In the other cases this attempt's quota is gone already, so the command gets no grace.
            Phase::Finished => Some(AttemptEnd::finished_elsewhere(workload)),
            Phase::Pending | Phase::Admitted | Phase::Stopping => Some(self.take_shutdown_reason()),
        }
    }

    fn stop_for_eviction(&mut self, reason: AttemptEnd, now: Instant) {
        self.begin_shutdown(reason, Signal::TERM);
        if now < self.timing.lease_deadline(self.renewed_at) {
            let workload = &self.admitted.workload;
            let grace = self.timing.command_grace;
            report(format!("{workload} must stop, and has {grace:?}. To see why: fairlog explain {workload}"));
        }
    }

    /// Signals the command. A shutdown that is already under way takes the new reason, and keeps its deadline.
    fn begin_shutdown(&mut self, reason: AttemptEnd, signal: Signal) {
        self.group.processes.signal(signal);
        let kill_at = self.kill_at().unwrap_or(Instant::now() + self.timing.command_grace);
        self.shutdown = Some(GracefulShutdown { reason, kill_at });
    }

    /// When the command is killed, if it is shutting down.
    fn kill_at(&self) -> Option<Instant> {
        self.shutdown.as_ref().map(|shutdown| shutdown.kill_at.min(self.eviction_deadline))
    }

    fn take_shutdown_reason(&mut self) -> AttemptEnd {
        self.shutdown.take().map_or(AttemptEnd::Stopped, |shutdown| shutdown.reason)
    }
}

/// An exit status as a shell would report it.
fn shell_status(status: ExitStatus) -> u8 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => EXIT_SIGNAL_BASE + signal as u8,
        (None, None) => 1,
    }
}
