//! The processes of a command, as `/proc` shows them.
//!
//! Most stay in its process group. But `timeout`, or a shell with job control, makes a group of its own. Those are
//! known by a variable that they inherit.

use std::{collections::HashSet, fs, path::Path};

use rustix::process::{Pid, RawPid, Signal, kill_process_group};

pub struct Members {
    /// It leads the first group, and is reaped last, so until then its id is nobody else's.
    guard: RawPid,
    others: HashSet<RawPid>,
}

/// In a container, a group or a session that began outside it is 0.
struct Process {
    id: RawPid,
    group: RawPid,
    session: RawPid,
    /// The signal, if it is stopped.
    stopped_by: Option<i32>,
}

impl Members {
    pub fn of(guard: Pid) -> Self {
        Self { guard: guard.as_raw_pid(), others: HashSet::new() }
    }

    /// The name differs, so that a `run` inside a `run` keeps both.
    pub fn variable(&self) -> String {
        format!("FAIRLOG_RUN_{}", self.guard)
    }

    /// Those that have not ended, without the guard.
    fn alive(&mut self) -> Vec<Process> {
        let Some(own) = Process::read(Path::new("/proc/self")) else { return Vec::new() };
        let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|item| Process::read(&item.path()));
        let mut processes: Vec<Process> = all.filter(|process| process.session == own.session).collect();
        let mark = format!("{}=", self.variable());
        let is_marked = |id: RawPid| {
            let variables = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            variables.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes())
        };
        let elsewhere = processes.iter().filter(|process| ![self.guard, own.group].contains(&process.group));
        self.others.extend(elsewhere.filter(|process| is_marked(process.id)).map(|process| process.group));
        self.others.retain(|group| processes.iter().any(|process| process.group == *group));
        processes.retain(|it| it.id != self.guard && (it.group == self.guard || self.others.contains(&it.group)));
        processes
    }

    /// The guard's group comes last, for the guard may be the one who sends this.
    pub fn signal(&mut self, signal: Signal) {
        self.alive();
        let groups = self.others.iter().chain([&self.guard]).filter_map(|group| Pid::from_raw(*group));
        groups.for_each(|group| _ = kill_process_group(group, signal));
    }

    /// A shell often ends before the program that it started.
    pub fn are_gone(&mut self) -> bool {
        self.alive().is_empty()
    }

    /// Outside the terminal's foreground group, a process that turns to it is stopped.
    pub fn wait_for_the_terminal(&mut self) -> bool {
        let signals = [Signal::TTIN, Signal::TTOU].map(|signal| Some(signal.as_raw()));
        self.alive().iter().any(|process| signals.contains(&process.stopped_by))
    }
}

impl Process {
    /// `None` if it has ended.
    fn read(folder: &Path) -> Option<Self> {
        let stat = fs::read(folder.join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // They are numbered as in proc_pid_stat(5), where the state is the third.
        let fields: Vec<&str> = stat.rsplit(") ").next()?.split_whitespace().collect();
        let (state, number) = (*fields.first()?, |field: usize| fields.get(field - 3)?.parse().ok());
        let (id, stopped_by) = (stat.split(' ').next()?.parse().ok()?, number(52).filter(|_| state == "T"));
        // A zombie with threads left is a process whose main thread has ended first.
        (state != "Z" || number(20) != Some(1)).then_some(Self {
            id,
            group: number(5)?,
            session: number(6)?,
            stopped_by,
        })
    }
}
