//! Runs a command in a process group of its own, which cannot outlive the workload's lease.
//!
//! The group's first member is a guard, `fairlog run-guard`. `run` keeps writing a later deadline to the guard's
//! standard input. The guard kills the group when the deadline passes or the pipe closes, so the command ends even if
//! `run` is killed or stopped.

use std::{
    io::{self, BufRead, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::process::{Pid, Signal};
use tokio::signal::unix::{SignalKind, signal};

use super::processes::CommandProcesses;

/// How often the command's processes are looked at.
pub const PROCESS_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The signals that may be sent to the group for the command's sake, and that the guard must survive.
const COMMAND_SIGNALS: [Signal; 8] =
    [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::TTIN, Signal::TTOU];

/// The main function of the guard process.
pub fn guard() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    for kind in COMMAND_SIGNALS {
        // The handler stays installed after its stream is dropped.
        drop(signal(SignalKind::from_raw(kind.as_raw()))?);
    }
    // This tells `run` that the guard is ready.
    io::stdout().write_all(b"\n")?;
    wait_for_deadline();
    // A guard that was started by hand may be in somebody else's group.
    anyhow::ensure!(rustix::process::getpgrp() == rustix::process::getpid(), "only `fairlog run` starts this");
    CommandProcesses::of_guard(rustix::process::getpid()).signal(Signal::KILL);
    Ok(())
}

/// Reads deadlines, as lines of milliseconds from now, until the latest passes or the input ends.
fn wait_for_deadline() {
    let (sender, timeouts) = mpsc::channel();
    thread::spawn(move || {
        for millis in io::stdin().lock().lines().map_while(|line| line.ok()?.parse().ok()) {
            if sender.send(Duration::from_millis(millis)).is_err() {
                return;
            }
        }
    });
    let mut timeout = Duration::MAX;
    while let Ok(next) = timeouts.recv_timeout(timeout) {
        timeout = next;
    }
}

/// A guard and the command beside it. Dropping the group kills what is left of it, and waits until that is gone.
pub struct GuardedGroup {
    guard: Child,
    command: Option<Child>,
    /// The command and its descendants.
    pub processes: CommandProcesses,
}

impl GuardedGroup {
    /// Starts a guard in a new group, waits until it is ready, and gives it its first deadline.
    pub fn new(deadline: Instant) -> io::Result<Self> {
        // This path names the running program even after an upgrade has replaced its file.
        let guard = Command::new("/proc/self/exe")
            .arg0("fairlog")
            .arg("run-guard")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut group = Self { processes: CommandProcesses::of_guard(Pid::from_child(&guard)), guard, command: None };
        group.guard.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
        group.set_deadline(deadline);
        Ok(group)
    }

    /// Starts the command in the group.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<()> {
        command.process_group(Pid::from_child(&self.guard).as_raw_pid()).env(self.processes.marker_variable(), "");
        self.command = Some(command.spawn()?);
        Ok(())
    }

    /// Moves the moment at which the guard kills the group.
    pub fn set_deadline(&mut self, deadline: Instant) {
        let line = format!("{}\n", deadline.saturating_duration_since(Instant::now()).as_millis());
        if let Some(pipe) = &mut self.guard.stdin {
            // This fails only if the guard is gone.
            let _ = pipe.write_all(line.as_bytes());
        }
    }

    /// How the command's first process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.command.as_mut()?.try_wait().ok()?
    }
}

impl Drop for GuardedGroup {
    fn drop(&mut self) {
        self.processes.signal(Signal::KILL);
        if let Some(command) = &mut self.command {
            let _ = command.kill();
        }
        while !self.processes.are_gone() {
            // A process may have made a new group since the last signal.
            self.processes.signal(Signal::KILL);
            thread::sleep(PROCESS_POLL_INTERVAL);
        }
        if let Some(command) = &mut self.command {
            let _ = command.wait();
        }
        let _ = self.guard.wait();
    }
}
