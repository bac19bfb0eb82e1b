//! A command in a process group of its own, which cannot outlive its right to run.
//!
//! The group's first member is a guard. It kills the group when `run` is gone, or has not moved its deadline in time.

use std::{
    fs,
    io::{self, BufRead, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_current_process_group, kill_process_group, waitid};
use tokio::signal::unix::{SignalKind, signal};

pub const GLANCE: Duration = Duration::from_millis(20);

pub fn guard() -> Result<()> {
    // These are meant for the command.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    for kind in
        [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::TTIN, Signal::TTOU]
    {
        drop(signal(SignalKind::from_raw(kind.as_raw()))?);
    }
    io::stdout().write_all(b"\n")?;
    let (tell, told) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lock().lines().map_while(|line| line.ok()?.parse().ok()).try_for_each(|millis| tell.send(millis))
    });
    let mut patience = Duration::MAX;
    while let Ok(millis) = told.recv_timeout(patience) {
        patience = Duration::from_millis(millis);
    }
    // Started by hand, it may be in somebody else's group.
    anyhow::ensure!(rustix::process::getpgrp() == rustix::process::getpid(), "only `fairlog run` starts this");
    Ok(kill_current_process_group(Signal::KILL)?)
}

/// Dropping it kills what is left, and waits until that is gone.
pub struct Group {
    guard: Child,
    command: Option<Child>,
}

impl Group {
    pub fn new(deadline: Instant) -> io::Result<Self> {
        // This names the running program even after an upgrade has replaced its file.
        let mut guard = Command::new("/proc/self/exe");
        guard.arg0("fairlog").arg("run-guard").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut group = Self { guard: guard.spawn()?, command: None };
        group.guard.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
        group.may_live_until(deadline);
        Ok(group)
    }

    pub fn start(&mut self, command: &mut Command) -> io::Result<()> {
        command.process_group(self.id().as_raw_pid()).spawn().map(|child| self.command = Some(child))
    }

    /// The guard is reaped last, so until then this cannot be another group's.
    fn id(&self) -> Pid {
        Pid::from_child(&self.guard)
    }

    pub fn may_live_until(&mut self, deadline: Instant) {
        let line = format!("{}\n", deadline.saturating_duration_since(Instant::now()).as_millis());
        let _ = self.guard.stdin.as_mut().map(|pipe| pipe.write_all(line.as_bytes()));
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.id(), signal);
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.command.as_mut()?.try_wait().ok()?
    }

    /// Outside the terminal's foreground group, a process that turns to it is stopped, and its whole group with it.
    pub fn waits_for_the_terminal(&self) -> bool {
        let stop =
            |command| waitid(WaitId::Pid(Pid::from_child(command)), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        let signal = self.command.as_ref().and_then(|command| stop(command).ok()??.stopping_signal());
        signal.is_some_and(|signal| [Signal::TTIN, Signal::TTOU].map(Signal::as_raw).contains(&signal))
    }

    /// Whether the command and all its children have ended. A shell often ends before the program that it started.
    pub fn is_over(&self) -> bool {
        let id = self.id().as_raw_pid().to_string();
        let runs = |stat: String| {
            let fields: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
            // A zombie with threads left is a process whose main thread has ended first.
            matches!(fields[..], [state, _, group, ..] if group == id && (state != "Z" || fields.get(17) != Some(&"1")))
        };
        let others = fs::read_dir("/proc").into_iter().flatten().flatten().filter(|item| item.file_name() != *id);
        !others.filter_map(|item| fs::read_to_string(item.path().join("stat")).ok()).any(runs)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.command.as_mut().map(Child::kill);
        while !self.is_over() {
            thread::sleep(GLANCE);
        }
        let _ = self.command.as_mut().map(Child::wait);
        let _ = self.guard.wait();
    }
}
