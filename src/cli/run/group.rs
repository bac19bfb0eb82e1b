//! A command in a process group of its own, which cannot outlive its right to run.
//!
//! The group's first member is a guard. It kills the group when `run` is gone, or has not moved its deadline in time.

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

use super::members::Members;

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
    Members::of(rustix::process::getpid()).signal(Signal::KILL);
    Ok(())
}

/// Dropping it kills what is left, and waits until that is gone.
pub struct Group {
    guard: Child,
    command: Option<Child>,
    pub members: Members,
}

impl Group {
    pub fn new(deadline: Instant) -> io::Result<Self> {
        // This names the running program even after an upgrade has replaced its file.
        let mut guard = Command::new("/proc/self/exe");
        guard.arg0("fairlog").arg("run-guard").process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let guard = guard.spawn()?;
        let mut group = Self { members: Members::of(Pid::from_child(&guard)), guard, command: None };
        group.guard.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
        group.may_live_until(deadline);
        Ok(group)
    }

    pub fn start(&mut self, command: &mut Command) -> io::Result<()> {
        command.process_group(Pid::from_child(&self.guard).as_raw_pid()).env(self.members.variable(), "");
        command.spawn().map(|child| self.command = Some(child))
    }

    pub fn may_live_until(&mut self, deadline: Instant) {
        let line = format!("{}\n", deadline.saturating_duration_since(Instant::now()).as_millis());
        let _ = self.guard.stdin.as_mut().map(|pipe| pipe.write_all(line.as_bytes()));
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.command.as_mut()?.try_wait().ok()?
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.members.signal(Signal::KILL);
        let _ = self.command.as_mut().map(Child::kill);
        while !self.members.are_gone() {
            // One may have made a new group meanwhile.
            self.members.signal(Signal::KILL);
            thread::sleep(GLANCE);
        }
        let _ = self.command.as_mut().map(Child::wait);
        let _ = self.guard.wait();
    }
}
