//! Finds the processes of a command in `/proc`.
//!
//! Most stay in the guard's process group. But `timeout`, or a shell with job control, makes a group of its own. Such
//! groups are recognised by an environment variable that their processes inherit.

use std::{collections::HashSet, fs, path::Path};

use rustix::process::{Pid, RawPid, Signal, kill_process_group};

/// The process groups that belong to one run of a command.
pub struct CommandProcesses {
    /// The guard's pid, which is also its group's id. The guard is reaped last, so until then the id is not reused.
    guard: RawPid,
    /// The groups that the command has made for itself.
    other_groups: HashSet<RawPid>,
}

impl CommandProcesses {
    /// The processes of the command that runs beside this guard.
    pub fn of_guard(guard: Pid) -> Self {
        Self { guard: guard.as_raw_pid(), other_groups: HashSet::new() }
    }

    /// The variable that marks the command's processes. Each guard has its own, so a `run` inside a `run` has both.
    pub fn marker_variable(&self) -> String {
        format!("FAIRLOG_RUN_{}", self.guard)
    }

    /// Sends a signal to all of the command's groups.
    pub fn signal(&mut self, signal: Signal) {
        self.scan();
        // The guard's group comes last, because the guard may be the sender.
        for group in self.other_groups.iter().chain([&self.guard]) {
            if let Some(group) = Pid::from_raw(*group) {
                let _ = kill_process_group(group, signal);
            }
        }
    }

    /// Whether every process has ended. The first one's end is not enough: a shell often ends before its children.
    pub fn are_gone(&mut self) -> bool {
        self.scan().is_empty()
    }

    /// Whether a process was stopped for using the terminal, as happens outside the terminal's foreground group.
    pub fn is_any_waiting_for_terminal(&mut self) -> bool {
        let signals = [Signal::TTIN, Signal::TTOU].map(|signal| Some(signal.as_raw()));
        self.scan().iter().any(|process| signals.contains(&process.stop_signal))
    }

    /// Updates the list of groups, and returns the live processes in them, without the guard.
    fn scan(&mut self) -> Vec<ProcessStat> {
        let Some(own) = ProcessStat::read(Path::new("/proc/self")) else { return Vec::new() };
        let mut processes = processes_in_session(own.session);
        let marker = format!("{}=", self.marker_variable());
        for process in &processes {
            if process.group != self.guard && process.group != own.group && has_variable(process.pid, &marker) {
                self.other_groups.insert(process.group);
            }
        }
        self.other_groups.retain(|group| processes.iter().any(|process| process.group == *group));
        processes.retain(|process| {
            process.pid != self.guard && (process.group == self.guard || self.other_groups.contains(&process.group))
        });
        processes
    }
}

fn processes_in_session(session: RawPid) -> Vec<ProcessStat> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let processes = entries.flatten().filter_map(|entry| ProcessStat::read(&entry.path()));
    processes.filter(|process| process.session == session).collect()
}

/// Whether a process started with this `NAME=VALUE` in its environment.
fn has_variable(pid: RawPid, assignment: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|variable| variable == assignment.as_bytes())
}

/// Some fields of `/proc/PID/stat`. In a container, a group or a session that began outside it is 0.
struct ProcessStat {
    pid: RawPid,
    group: RawPid,
    session: RawPid,
    /// The signal that stopped the process, if it is stopped.
    stop_signal: Option<i32>,
}

impl ProcessStat {
    // The numbers of the fields in proc_pid_stat(5).
    const STATE: usize = 3;
    const GROUP: usize = 5;
    const SESSION: usize = 6;
    const THREADS: usize = 20;
    const EXIT_CODE: usize = 52;

    /// Reads a process's folder in `/proc`. `None` if the process has ended.
    fn read(folder: &Path) -> Option<Self> {
        let stat = fs::read(folder.join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The state follows the program's name, which is in brackets and may hold any character.
        let fields: Vec<&str> = stat.rsplit(") ").next()?.split_whitespace().collect();
        let state = *fields.first()?;
        let number = |field: usize| fields.get(field - Self::STATE)?.parse().ok();
        // A zombie with more threads is still running: only its main thread has ended.
        if state == "Z" && number(Self::THREADS) == Some(1) {
            return None;
        }
        Some(Self {
            pid: stat.split(' ').next()?.parse().ok()?,
            group: number(Self::GROUP)?,
            session: number(Self::SESSION)?,
            stop_signal: if state == "T" { number(Self::EXIT_CODE) } else { None },
        })
    }
}
