//! Supervises one attempt: the command from its start until none of its processes is left.
//!
//! While no daemon answers, the command goes on. The next answer settles what becomes of it. Only under a strict lease
//! must it be gone before the daemon could give its quota to another workload.

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use anyhow::anyhow;
use rustix::process::{Pid, Signal, getpid, kill_current_process_group};

use super::{
    REQUEST_TIME,
    events::RunEvent,
    guard::GuardMessage,
    job::StrictDeadlines,
    processes::{CommandProcesses, PROCESS_POLL_INTERVAL},
    report,
    runner::Runner,
    terminal::{Terminal, suspend_self},
    waiting::Start,
};
use crate::{
    api::{CommandRequest, WorkloadView},
    cli::{output::note, text::workloads::status},
    daemon::wall,
    model::{CommandReport, Outcome, Phase},
    render::words::listed,
};

/// As in a shell, the exit status after a signal is this plus the signal's number.
pub const EXIT_SIGNAL_BASE: u8 = 128;
const EXIT_NOT_FOUND: u8 = 127;
const EXIT_CANNOT_EXECUTE: u8 = 126;
/// How long a command that has lost its quota unawares may wait to be admitted again. A workload that got the quota
/// meanwhile, but finds the devices taken, gives it back sooner than this.
const ADOPTION_TIME: Duration = Duration::from_secs(15);

/// Why an attempt, or the wait for one, has ended.
pub enum AttemptEnd {
    /// The command ended by itself, with this exit status.
    Exited(u8),
    /// `run` got this signal, or the command got it from the terminal.
    Interrupted(Signal),
    /// The workload was preempted or evicted, or its strict lease could not be renewed. It may be admitted again.
    Stopped,
    /// The workload reached its run-time limit. It finishes once its quota is given back.
    TimedOut,
    /// Somebody cancelled the workload.
    Cancelled,
    /// `run` cannot go on.
    Failed(anyhow::Error),
}

impl AttemptEnd {
    /// The end for a workload that the daemon shows as Finished, although `run` did not finish it.
    pub fn finished_elsewhere(workload: &WorkloadView) -> Self {
        let cause = match workload.outcome {
            Some(Outcome::LeaseExpired) => "its lease ran out",
            Some(Outcome::TimedOut) => return Self::TimedOut,
            Some(Outcome::Cancelled) => return Self::Cancelled,
            _ => "somebody else ended it",
        };
        Self::Failed(anyhow!("{}, for {cause}. The command no longer runs", status(workload)))
    }

    /// The end for a workload that the daemon shows as Stopping.
    fn of_eviction(workload: &WorkloadView) -> Self {
        match (workload.cancelled, workload.timed_out) {
            (true, _) => Self::Cancelled,
            (false, true) => Self::TimedOut,
            (false, false) => Self::Stopped,
        }
    }
}

/// Starts the command, and returns once none of its processes is left. `place` is what the log is told of it.
pub fn run(runner: &mut Runner, mut command: Command, start: Start, place: CommandReport) -> AttemptEnd {
    runner.spent_attempt = start.workload.attempt;
    match place.devices.len() {
        0 => report(status(&start.workload)),
        1 => report(format!("{}, with GPU {}", status(&start.workload), listed(&place.devices))),
        _ => report(format!("{}, with GPUs {}", status(&start.workload), listed(&place.devices))),
    }
    let mut processes = CommandProcesses::of_run(getpid());
    let (end, exit_status) = match command.process_group(0).env(processes.marker_variable(), "").spawn() {
        Ok(child) => {
            let group = Pid::from_child(&child).as_raw_pid();
            processes.add_group(group);
            runner.guard.tell(&GuardMessage::Started(group));
            let supervisor = Supervisor {
                runner,
                child,
                processes,
                terminal: Terminal::open(),
                place: &place,
                deadlines: None,
                is_daemon_away: false,
                without_quota_since: None,
                shutdown: None,
            };
            supervisor.run(&start)
        }
        Err(error) => {
            note("error", format!("{}: {error}", command.get_program().display()));
            let status = if error.kind() == io::ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_EXECUTE };
            (AttemptEnd::Exited(status), Some(status))
        }
    };
    runner.unreported = Some(CommandReport { exit_status, ended_at: Some(wall()), ..place });
    end
}

/// The state of a running attempt.
struct Supervisor<'a> {
    runner: &'a mut Runner,
    /// The command's first process.
    child: Child,
    processes: CommandProcesses,
    terminal: Option<Terminal>,
    place: &'a CommandReport,
    /// Under a strict lease, those of the last renewal.
    deadlines: Option<StrictDeadlines>,
    is_daemon_away: bool,
    /// Since when the daemon has shown the workload Pending, although its command runs.
    without_quota_since: Option<Instant>,
    shutdown: Option<GracefulShutdown>,
}

/// The command has been signalled, and is given time to end.
struct GracefulShutdown {
    reason: AttemptEnd,
    kill_at: Instant,
}

/// The methods that return an `Option<AttemptEnd>` return `None` while the attempt goes on.
impl Supervisor<'_> {
    /// Also returns the command's exit status.
    fn run(mut self, start: &Start) -> (AttemptEnd, Option<u8>) {
        self.on_renewal(start.renewed_at, &start.workload);
        let end = loop {
            if let Some(end) = self.check_processes() {
                break end;
            }
            self.check_terminal();
            match self.runner.events.recv_timeout(PROCESS_POLL_INTERVAL) {
                Ok(event) => {
                    if let Some(end) = self.on_event(event) {
                        break end;
                    }
                }
                Err(_) => self.check_lease(),
            }
        };
        self.processes.kill_all();
        // A first process that has begun a session of its own is in none of the groups.
        let _ = self.child.kill();
        let exit_status = self.child.wait().ok().map(shell_status);
        self.runner.guard.tell(&GuardMessage::Stopped);
        (end, exit_status)
    }

    /// Ends the attempt if the command has exited, or has had its time to shut down.
    fn check_processes(&mut self) -> Option<AttemptEnd> {
        let (exit_status, now) = (self.child.try_wait().ok().flatten(), Instant::now());
        if let Some(shutdown) = &self.shutdown {
            let kill_at =
                self.deadlines.map_or(shutdown.kill_at, |strict| shutdown.kill_at.min(strict.kill_if_evicted));
            return (now >= kill_at || self.processes.are_gone()).then(|| self.take_shutdown_reason());
        }
        let exit_status = exit_status?;
        Some(match exit_status.signal().and_then(Signal::from_named_raw) {
            // The guard has killed the command, while this process was not running.
            Some(_) if self.deadlines.is_some_and(|strict| now >= strict.kill) => AttemptEnd::Stopped,
            Some(Signal::INT) if self.terminal.as_ref().is_some_and(Terminal::is_lent) => {
                AttemptEnd::Interrupted(Signal::INT)
            }
            _ => AttemptEnd::Exited(shell_status(exit_status)),
        })
    }

    fn check_terminal(&mut self) {
        let first_process = Pid::from_child(&self.child).as_raw_pid();
        let must_suspend =
            self.terminal.as_mut().is_some_and(|terminal| terminal.serve(first_process, &mut self.processes));
        if must_suspend && self.shutdown.is_none() {
            // The rest of a pipeline or a script stops too, and `run` hears of this as of any Ctrl-Z.
            let _ = kill_current_process_group(Signal::TSTP);
            thread::sleep(PROCESS_POLL_INTERVAL);
        }
    }

    fn check_lease(&mut self) {
        if self.shutdown.is_none() && self.deadlines.is_some_and(|strict| Instant::now() >= strict.stop) {
            report("no daemon has renewed the lease in time, so the command is stopped");
            self.begin_shutdown(AttemptEnd::Stopped, Signal::TERM);
        }
    }

    fn on_event(&mut self, event: RunEvent) -> Option<AttemptEnd> {
        match event {
            RunEvent::Renewed { sent_at, workload } => return self.on_renewal(sent_at, &workload),
            RunEvent::OutOfTouch(cause) if !self.runner.job.timing.is_strict => {
                self.is_daemon_away = true;
                report(format!("{cause}. The command goes on"));
            }
            RunEvent::RenewalRefused(error) if self.shutdown.is_none() => {
                self.begin_shutdown(AttemptEnd::Failed(error), Signal::TERM);
            }
            RunEvent::Signal(signal) => {
                // A second signal kills the command at once.
                if let Some(GracefulShutdown { reason: AttemptEnd::Interrupted(_), .. }) = self.shutdown {
                    return Some(AttemptEnd::Interrupted(signal));
                }
                self.begin_shutdown(AttemptEnd::Interrupted(signal), signal);
            }
            // A command that must stop needs all its time.
            RunEvent::Suspend if self.shutdown.is_none() => {
                self.processes.signal(Signal::TSTP);
                suspend_self();
                self.processes.signal(Signal::CONT);
            }
            RunEvent::OutOfTouch(_) | RunEvent::RenewalRefused(_) | RunEvent::Suspend | RunEvent::Delivery { .. } => {}
        }
        None
    }

    fn on_renewal(&mut self, sent_at: Instant, workload: &WorkloadView) -> Option<AttemptEnd> {
        if std::mem::take(&mut self.is_daemon_away) {
            report("the daemon is back");
        }
        if let Some(deadlines) = self.runner.job.timing.strict_deadlines(sent_at)
            && let Some(end) = self.follow_strict_lease(deadlines, workload)
        {
            return Some(end);
        }
        match workload.phase {
            _ if self.shutdown.is_some() => {}
            Phase::Admitted => self.on_admitted(workload),
            Phase::Stopping => self.stop_for(AttemptEnd::of_eviction(workload)),
            Phase::Finished => self.stop_for(AttemptEnd::finished_elsewhere(workload)),
            Phase::Pending if self.without_quota_since.get_or_insert_with(Instant::now).elapsed() >= ADOPTION_TIME => {
                self.stop_for(AttemptEnd::Stopped);
            }
            Phase::Pending => {}
        }
        None
    }

    /// Puts the deadlines off. If the attempt's quota is gone already, the command gets no grace.
    fn follow_strict_lease(&mut self, mut deadlines: StrictDeadlines, workload: &WorkloadView) -> Option<AttemptEnd> {
        match (workload.phase, workload.attempt == self.runner.spent_attempt) {
            (Phase::Finished, _) => return Some(AttemptEnd::finished_elsewhere(workload)),
            (Phase::Pending, _) | (_, false) => return Some(self.take_shutdown_reason()),
            (Phase::Stopping, true) => {
                deadlines.kill_if_evicted = self.deadlines.unwrap_or(deadlines).kill_if_evicted;
                deadlines.kill = deadlines.kill.min(deadlines.kill_if_evicted);
            }
            (Phase::Admitted, true) => {}
        }
        self.deadlines = Some(deadlines);
        self.runner.guard.tell(&GuardMessage::Deadline(deadlines.kill.saturating_duration_since(Instant::now())));
        None
    }

    /// Goes on under the workload's present attempt, and sees to it that the log knows where the command runs.
    fn on_admitted(&mut self, workload: &WorkloadView) {
        let Runner { job, client, spent_attempt, .. } = &mut *self.runner;
        if std::mem::replace(spent_attempt, workload.attempt) != workload.attempt {
            report(format!("{} was out of touch, and has its quota again. The command was not disturbed", job.key));
        }
        self.without_quota_since = None;
        if workload.command.as_deref() != Some(self.place) {
            let request =
                CommandRequest { precondition: job.precondition(workload.attempt), command: self.place.clone() };
            let (client, key) = (client.with_timeout(REQUEST_TIME), job.key.clone());
            thread::spawn(move || client.report_command(&key, &request));
        }
    }

    fn stop_for(&mut self, reason: AttemptEnd) {
        self.begin_shutdown(reason, Signal::TERM);
        let (key, grace) = (&self.runner.job.key, self.runner.job.timing.command_grace);
        report(format!("{key} must stop, and has {grace:?}. To see why: fairlog explain {key}"));
    }

    /// Signals the command. A shutdown that is already under way takes the new reason, and keeps its deadline.
    fn begin_shutdown(&mut self, reason: AttemptEnd, signal: Signal) {
        self.processes.signal(signal);
        // A stopped process would not act on that.
        self.processes.signal(Signal::CONT);
        let full_grace = Instant::now() + self.runner.job.timing.command_grace;
        let kill_at = self.shutdown.as_ref().map_or(full_grace, |shutdown| shutdown.kill_at);
        self.shutdown = Some(GracefulShutdown { reason, kill_at });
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
