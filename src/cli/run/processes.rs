//! Finds the processes of a command in `/proc`.
//!
//! Most stay in the command's own process group. But `timeout`, or a shell with job control, makes other groups. Those
//! are recognised by an environment variable that their processes inherit.

use std::{collections::HashSet, fs, thread, time::Duration};

use rustix::process::{Pid, RawPid, Signal, kill_process_group};

/// How often a command's processes are looked at.
pub const PROCESS_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The process groups of the command that one `run` supervises.
pub struct CommandProcesses {
    run: RawPid,
    /// The session and the group of `run` itself, which are known even once it is gone.
    run_stat: Option<ProcessStat>,
    groups: HashSet<RawPid>,
    /// The processes that the last scan found, less those that have been seen to end.
    known: Vec<RawPid>,
}

impl CommandProcesses {
    /// The processes of the commands that this `run` starts.
    pub fn of_run(run: Pid) -> Self {
        let run = run.as_raw_pid();
        Self { run, run_stat: ProcessStat::of(run), groups: HashSet::new(), known: Vec::new() }
    }

    /// The variable that marks the command's processes. Each `run` has its own, so a `run` inside a `run` has both.
    pub fn marker_variable(&self) -> String {
        format!("FAIRLOG_RUN_{}", self.run)
    }

    /// Notes the group in which the command was started.
    pub fn add_group(&mut self, group: RawPid) {
        self.groups.insert(group);
    }

    /// Notes that the command has ended, so that the numbers of its groups may be used again.
    pub fn forget_groups(&mut self) {
        self.groups.clear();
    }

    /// Sends a signal to all of the command's groups.
    pub fn signal(&mut self, signal: Signal) {
        self.scan();
        for group in self.groups.iter().copied().filter_map(Pid::from_raw) {
            let _ = kill_process_group(group, signal);
        }
    }

    /// Kills what is left of the command, and waits until that is gone.
    pub fn kill_all(&mut self) {
        // A process may make a new group between a scan and its signal.
        loop {
            self.signal(Signal::KILL);
            if self.known.is_empty() {
                return;
            }
            thread::sleep(PROCESS_POLL_INTERVAL);
        }
    }

    /// Whether every process has ended. The first one's end is not enough: a shell often ends before its children.
    pub fn are_gone(&mut self) -> bool {
        // A scan reads all of the machine's processes, so it is needed only once the known ones have ended.
        while let Some(pid) = self.known.last() {
            if ProcessStat::of(*pid).is_some_and(|process| self.groups.contains(&process.group)) {
                return false;
            }
            self.known.pop();
        }
        self.scan().is_empty()
    }

    /// Updates the list of groups, and returns the live processes in them.
    pub fn scan(&mut self) -> Vec<ProcessStat> {
        let Some(run) = &self.run_stat else { return Vec::new() };
        let mut processes = processes_in_session(run.session);
        let marker = format!("{}=", self.marker_variable());
        for process in &processes {
            if process.group != run.group && !self.groups.contains(&process.group) && has_variable(process.pid, &marker)
            {
                self.groups.insert(process.group);
            }
        }
        self.groups.retain(|group| processes.iter().any(|process| process.group == *group));
        processes.retain(|process| self.groups.contains(&process.group));
        self.known = processes.iter().map(|process| process.pid).collect();
        processes
    }
}

fn processes_in_session(session: RawPid) -> Vec<ProcessStat> {
    let Ok(entries) = fs::read_dir("/proc") else { return Vec::new() };
    let processes = entries.flatten().filter_map(|entry| ProcessStat::of(entry.file_name().to_str()?.parse().ok()?));
    processes.filter(|process| process.session == session).collect()
}

/// Whether a process started with this `NAME=VALUE` in its environment.
fn has_variable(pid: RawPid, assignment: &str) -> bool {
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|variable| variable == assignment.as_bytes())
}

/// Some fields of `/proc/PID/stat`. In a container, a group or a session that began outside it is 0.
pub struct ProcessStat {
    pid: RawPid,
    /// The process group.
    pub group: RawPid,
    /// The session.
    pub session: RawPid,
    /// The signal that stopped the process, if it is stopped. It is 0 before Linux 5.17, and for another user's process.
    pub stop_signal: Option<i32>,
}

impl ProcessStat {
    // The numbers of the fields in proc_pid_stat(5).
    const STATE: usize = 3;
    const GROUP: usize = 5;
    const SESSION: usize = 6;
    const THREADS: usize = 20;
    const EXIT_CODE: usize = 52;

    /// `None` if the process has ended.
    pub fn of(pid: RawPid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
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
            pid,
            group: number(Self::GROUP)?,
            session: number(Self::SESSION)?,
            stop_signal: if state == "T" { number(Self::EXIT_CODE) } else { None },
        })
    }
}
