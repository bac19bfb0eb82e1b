//! Lends the terminal to a command that turns to it, as a shell, a debugger or a prompt for a password does.
//!
//! Until then `run` keeps the terminal, and so gets Ctrl-C itself. The kernel stops a process that uses a terminal which
//! its group does not have, and that is how `run` learns of the need.

use std::{
    fs::File,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{SigSet, Signal as NixSignal},
    unistd::{getpgrp, getsid},
};
use rustix::{
    process::{Pid, RawPid, Signal, getpid, kill_process, test_kill_process_group},
    termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp},
};

use super::processes::{CommandProcesses, ProcessStat};

/// Scans are rare, because each goes through all of the machine's processes.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);

/// The controlling terminal during one attempt. Dropping it takes the terminal back.
pub struct Terminal {
    tty: File,
    /// The group to which the terminal is lent.
    borrower: Option<Pid>,
    /// The settings from before the first loan, because a command that is killed cannot put them back.
    settings: Option<Termios>,
    scanned_at: Instant,
}

impl Terminal {
    /// `None` if this process has no terminal.
    pub fn open() -> Option<Self> {
        Some(Self { tty: File::open("/dev/tty").ok()?, borrower: None, settings: None, scanned_at: Instant::now() })
    }

    /// Whether `run` is the terminal's foreground job.
    pub fn is_ours(&self) -> bool {
        tcgetpgrp(&self.tty).ok() == own_group()
    }

    /// Whether the terminal's keys go to the command, and not to `run`.
    pub fn is_lent(&self) -> bool {
        self.borrower.is_some()
    }

    /// Lends the terminal to a process that waits for it. Returns whether `run` must now be suspended, which is after
    /// Ctrl-Z in the command, or when the command needs the terminal while `run` is in the background.
    pub fn serve(&mut self, first_process: RawPid, processes: &mut CommandProcesses) -> bool {
        let is_first_stopped = ProcessStat::of(first_process).and_then(|first| stop_cause(&first)).is_some();
        if !is_first_stopped && self.scanned_at.elapsed() < SCAN_INTERVAL {
            return false;
        }
        self.scanned_at = Instant::now();
        let processes_now = processes.scan();
        let foreground = tcgetpgrp(&self.tty).map_or(0, Pid::as_raw_pid);
        if processes_now.iter().any(|process| process.group == foreground) {
            // Any other group got the terminal from a shell of the command, whose business its stops are.
            let is_borrower = self.borrower.is_some_and(|group| group.as_raw_pid() == foreground);
            let is_suspended = |process: &ProcessStat| process.group == foreground && stop_cause(process).is_some();
            let must_suspend = is_borrower && processes_now.iter().any(is_suspended);
            if must_suspend {
                self.take_back();
            }
            return must_suspend;
        }
        self.take_back();
        let waiting = processes_now.iter().find(|process| stop_cause(process) == Some(StopCause::Terminal));
        let Some(group) = waiting.and_then(|process| Pid::from_raw(process.group)) else { return false };
        if !self.is_ours() {
            return true;
        }
        self.settings = self.settings.take().or_else(|| tcgetattr(&self.tty).ok());
        self.borrower = tcsetpgrp(&self.tty, group).is_ok().then_some(group);
        processes.signal(Signal::CONT);
        false
    }

    /// Takes the terminal from the borrower, or from a group that has ended. It is never taken from the user's shell.
    fn take_back(&mut self) {
        let Ok(foreground) = tcgetpgrp(&self.tty) else { return };
        if self.borrower.take() != Some(foreground)
            && test_kill_process_group(foreground) != Err(rustix::io::Errno::SRCH)
        {
            return;
        }
        // Without this, the kernel would stop `run` for touching a terminal that it does not have.
        let stop_signal = SigSet::from(NixSignal::SIGTTOU);
        if let Some(group) = own_group()
            && stop_signal.thread_block().is_ok()
        {
            let _ = tcsetpgrp(&self.tty, group);
            let _ = stop_signal.thread_unblock();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
        if let Some(settings) = self.settings.as_ref().filter(|_| self.is_ours()) {
            let _ = tcsetattr(&self.tty, OptionalActions::Now, settings);
        }
    }
}

/// Why the terminal has stopped a process.
#[derive(PartialEq)]
enum StopCause {
    /// The process used the terminal without having it, or the kernel does not say.
    Terminal,
    /// The user pressed Ctrl-Z.
    Suspended,
}

fn stop_cause(process: &ProcessStat) -> Option<StopCause> {
    match Signal::from_named_raw(process.stop_signal?) {
        Some(Signal::STOP) => None,
        Some(Signal::TSTP) => Some(StopCause::Suspended),
        _ => Some(StopCause::Terminal),
    }
}

/// The process group of `run`, unless that began outside its container.
fn own_group() -> Option<Pid> {
    Pid::from_raw(getpgrp().as_raw())
}

/// Stops `run` as Ctrl-Z would, and returns once it is continued.
pub fn suspend_self() {
    // The first group of a session has no shell above it that could ever continue it.
    if own_group().is_none() || getsid(None) != Ok(getpgrp()) {
        let _ = kill_process(getpid(), Signal::STOP);
    }
}
