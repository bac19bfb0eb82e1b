//! Waits for a turn, runs the command for as long as it may, and gives the quota back.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use rustix::{fs::SeekFrom, process::Signal};
use serde_json::{Value, json};
use ureq::http::Method;

use super::{
    contact::{self, News, RETRY_PAUSE},
    group::{GLANCE, Group},
};
use crate::cli::{
    client::{Client, Query, Unavailable},
    output::{Shown, note},
    workloads::status,
};

/// `EX_TEMPFAIL`.
const STOPPED: u8 = 75;
/// The most that is set aside for SIGKILL to take effect.
const KILL_TIME: Duration = Duration::from_secs(1);
/// Each goes through all of the machine's processes.
const TERMINAL_CHECKS: Duration = Duration::from_secs(2);
const QUESTION_TIME: Duration = Duration::from_secs(2);

pub struct Runner {
    pub client: Client,
    pub path: String,
    /// It names the workload's uid.
    pub own: Query,
    pub lease: Duration,
    pub grace: Duration,
    /// The `gracePeriod` that was submitted, for which the daemon keeps its quota.
    pub kept: Duration,
    pub news: Receiver<News>,
    pub command: Vec<OsString>,
    pub requeue: bool,
}

/// Why a wait or a run has ended.
enum End {
    Exited(u8),
    Interrupted(Signal),
    /// It was preempted or evicted, or could not renew its lease. It may get another turn.
    Stopped,
    Lost(anyhow::Error),
}

fn tell(text: impl std::fmt::Display) {
    note("fairlog", text);
}

fn finished(workload: &Value) -> End {
    let cause = if workload["outcome"] == "LeaseExpired" { "its lease ran out" } else { "somebody else ended it" };
    End::Lost(anyhow!("{}, for {cause}. The command no longer runs", status(workload)))
}

impl Runner {
    /// Each of these calls is safe to repeat. After a lease's time the daemon has let go by itself.
    fn insist(&self, call: impl Fn(&Client) -> Result<Value>) -> Result<Value> {
        let (began, client) = (Instant::now(), self.client.within(self.lease.max(QUESTION_TIME) / 2));
        loop {
            match call(&client) {
                Err(error) if error.is::<Unavailable>() && began.elapsed() < self.lease => {
                    std::thread::sleep(RETRY_PAUSE * 4)
                }
                answer => return answer,
            }
        }
    }

    pub fn submit(&self, body: &Value) -> Result<Value> {
        let submit = |client: &Client| client.post_flags("/v1/workloads", body);
        match submit(&self.client.within(self.lease.max(QUESTION_TIME))) {
            Err(error) if error.is::<Unavailable>() => {
                tell(format!("{error}. Trying again for {:?}", self.lease));
                self.insist(submit)
            }
            answer => answer,
        }
    }

    pub fn finish(&self, outcome: &str) -> Result<Value> {
        let (path, body) = (format!("{}/finish", self.path), json!({"outcome": outcome}).to_string());
        self.insist(|client| client.send(Method::POST, &path, &self.own, &body))
    }

    pub fn take_turns(&self) -> Result<u8> {
        let (mut starts, input) = (0, rustix::fs::tell(io::stdin()));
        let (status, outcome) = loop {
            let end = match self.wait() {
                Ok((asked, workload)) => {
                    starts += 1;
                    // Each start must read a file from where the first did.
                    let is_rewound =
                        input.and_then(|place| rustix::fs::seek(io::stdin(), SeekFrom::Start(place))).is_ok();
                    if starts > 1 && !is_rewound && !io::stdin().is_terminal() {
                        note("warning", "its input is a pipe, so what it has read from that does not come again");
                    }
                    self.run(starts, asked, &workload).unwrap_or_else(End::Lost)
                }
                Err(end) => end,
            };
            match end {
                End::Stopped if self.requeue => {}
                End::Stopped => break (Ok(STOPPED), "Deleted"),
                End::Exited(status) => break (Ok(status), if status == 0 { "Succeeded" } else { "Failed" }),
                End::Interrupted(signal) => break (Ok(128 + signal.as_raw() as u8), "Deleted"),
                End::Lost(error) => break (Err(error), "Failed"),
            }
        };
        if let (Err(error), Ok(_)) = (self.finish(outcome), &status) {
            note("warning", format!("its quota returns only when its lease ends: {error}"));
        }
        status
    }

    /// Until it is Admitted. Nothing runs meanwhile, so whatever is Stopping can be released.
    fn wait(&self) -> Result<(Instant, Value), End> {
        let (mut shown, client) = (String::new(), self.client.within(QUESTION_TIME.min(self.lease / 4)));
        loop {
            let (asked, workload) = match self.news.recv().map_err(|error| End::Lost(error.into()))? {
                News::Renewed { asked, workload } => (asked, workload),
                News::Refused(error) => return Err(End::Lost(error)),
                News::Signal(signal) => return Err(End::Interrupted(signal)),
            };
            match workload["phase"].as_str() {
                Some("Finished") => return Err(finished(&workload)),
                Some("Admitted") if asked.elapsed() < self.lease / 2 => return Ok((asked, workload)),
                Some("Stopping") => {
                    let own = self.own.clone().with("attempt", workload["attempt"].as_u64());
                    let _ = client.send(Method::POST, &format!("{}/release", self.path), &own, "");
                }
                Some("Pending") if shown != status(&workload) => {
                    shown = status(&workload);
                    tell(&shown);
                    let explanation =
                        client.get(&format!("{}/explain", self.path), &Query::default()).unwrap_or_default();
                    explanation["paragraphs"][1]
                        .items()
                        .iter()
                        .for_each(|sentence| tell(format!("  {}", sentence.text())));
                }
                _ => {}
            }
        }
    }

    fn start(&self, starts: u32, workload: &Value, group: &mut Group) -> io::Result<()> {
        let flavors = workload["admission"]["podSets"][0]["flavors"].members();
        let flavors: Vec<String> = flavors.map(|(resource, flavor)| format!("{resource}={}", flavor.text())).collect();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env("FAIRLOG_FLAVORS", flavors.join(","));
        command.env("FAIRLOG_WORKLOAD", workload["workload"].text()).env("FAIRLOG_ATTEMPT", starts.to_string());
        command.env("FAIRLOG_CLUSTER_QUEUE", workload["clusterQueue"].text());
        command.env("FAIRLOG_SERVER", self.client.addresses());
        // Outside the terminal's foreground group, a read from it would stop the command for good.
        if io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        group.start(&mut command)
    }

    /// Returns once none of the command's processes is left.
    fn run(&self, starts: u32, mut renewed: Instant, admitted: &Value) -> Result<End> {
        let (patience, cut_off) = (self.lease + contact::interval(self.lease), self.lease * 6 / 5);
        let mut group = Group::new(renewed + cut_off)?;
        tell(status(admitted));
        if let Err(error) = self.start(starts, admitted, &mut group) {
            note("error", format!("{}: {error}", self.command[0].display()));
            return Ok(End::Exited(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
        // The daemon's grace period began after it last showed the workload Admitted.
        let last_moment = |asked| asked + self.kept - KILL_TIME.min(self.kept / 25);
        let mut gone_by = last_moment(renewed);
        let mut stopping: Option<(End, Instant)> = None;
        let (has_terminal, mut checked) = (std::fs::File::open("/dev/tty").is_ok(), Instant::now());
        loop {
            let now = Instant::now();
            let kill_at = stopping.as_ref().map(|(_, at)| (*at).min(gone_by));
            match group.status() {
                _ if stopping.is_some() && (Some(now) >= kill_at || group.members.are_gone()) => {
                    return Ok(stopping.map_or(End::Stopped, |(end, _)| end));
                }
                // The guard has killed it, while this process was not running.
                Some(status) if stopping.is_none() && status.signal().is_some() && now >= renewed + cut_off => {
                    return Ok(End::Stopped);
                }
                Some(status) if stopping.is_none() => {
                    return Ok(End::Exited(
                        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
                    ));
                }
                _ => {}
            }
            if checked.elapsed() >= TERMINAL_CHECKS {
                checked = now;
                ensure!(
                    !(has_terminal && group.members.wait_for_the_terminal()),
                    "the command turned to the terminal, as a prompt for a password does. It has none, and would wait \
                     for ever, so it was killed. Give it what it needs in a file or a variable"
                );
            }
            let (end, signal) = match self.news.recv_timeout(GLANCE) {
                Ok(News::Renewed { asked, workload }) => {
                    renewed = asked;
                    match workload["phase"].as_str().filter(|_| workload["attempt"] == admitted["attempt"]) {
                        Some("Admitted") => {
                            gone_by = last_moment(asked);
                            group.may_live_until(asked + cut_off);
                            continue;
                        }
                        Some("Stopping") => {
                            group.may_live_until((asked + cut_off).min(gone_by));
                            if stopping.is_some() {
                                continue;
                            }
                            (End::Stopped, Signal::TERM)
                        }
                        // Its quota is gone already.
                        _ if workload["phase"] == "Finished" => return Ok(finished(&workload)),
                        _ => return Ok(stopping.map_or(End::Stopped, |(end, _)| end)),
                    }
                }
                Ok(News::Signal(signal)) if matches!(stopping, Some((End::Interrupted(_), _))) => {
                    return Ok(End::Interrupted(signal));
                }
                Ok(News::Signal(signal)) => (End::Interrupted(signal), signal),
                Ok(News::Refused(error)) => (End::Lost(error), Signal::TERM),
                Err(_) if stopping.is_none() && now >= renewed + patience => {
                    tell("no daemon has renewed the lease in time, so the command is stopped");
                    (End::Stopped, Signal::TERM)
                }
                Err(_) => continue,
            };
            group.members.signal(signal);
            if now < renewed + patience && matches!(end, End::Stopped) {
                tell(format!(
                    "{0} must stop, and has {1:?}. To see why: fairlog explain {0}",
                    admitted["workload"].text(),
                    self.grace
                ));
            }
            stopping = Some((end, kill_at.unwrap_or(Instant::now() + self.grace)));
        }
    }
}
