//! `fairlog run-guard`, which each `run` starts in a session of its own, and which stands in for it.
//!
//! - If `run` is killed, the guard kills the command and reports the failure.
//! - If `run` is suspended, the guard renews the lease, and wakes `run` when the command must stop.
//! - If `run` exits while the daemon is away, the guard delivers the outcome later.
//! - Under a strict lease, the guard kills the command at a deadline that `run` keeps putting off.

use std::{
    io::{self, BufRead, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use rustix::process::{Pid, RawPid, Signal, getppid, kill_process};
use serde::{Deserialize, Serialize};

use super::{
    REQUEST_TIME,
    ending::Ending,
    job::Job,
    processes::{CommandProcesses, ProcessStat},
};
use crate::{
    api::RenewQuery,
    client::Client,
    model::{Outcome, Phase},
};

/// What `run` tells its guard, each as a line of JSON.
#[derive(Serialize, Deserialize)]
pub enum GuardMessage {
    /// The first message.
    Job(Box<Job>),
    /// The command has started, in this process group.
    Started(RawPid),
    /// The command must be killed after this long, unless another deadline follows.
    Deadline(Duration),
    /// None of the command's processes is left.
    Stopped,
    /// The workload has ended like this.
    Ended(Box<Ending>),
    /// The daemon knows of that.
    Delivered,
}

/// `run`'s end of the pipe to its guard.
pub struct Guard(Child);

impl Guard {
    /// Starts the guard, and waits until it is out of reach of the terminal's signals.
    pub fn start(job: &Job) -> io::Result<Self> {
        // This path names the running program even after an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("fairlog").arg("run-guard").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut guard = Self(command.spawn()?);
        guard.tell(&GuardMessage::Job(Box::new(job.clone())));
        guard.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])?;
        Ok(guard)
    }

    /// Sends a message. That fails only if the guard is gone, and `run` can go on without it.
    pub fn tell(&mut self, message: &GuardMessage) {
        if let (Some(pipe), Ok(line)) = (&mut self.0.stdin, serde_json::to_string(message)) {
            let _ = writeln!(pipe, "{line}");
        }
    }
}

/// The main function of the guard process.
pub fn guard() -> Result<()> {
    let messages = read_messages();
    let (Ok(GuardMessage::Job(job)), Some(run)) = (messages.recv(), getppid()) else {
        bail!("only `fairlog run` starts this");
    };
    let mut processes = CommandProcesses::of_run(run);
    let client = Client::new(&job.login)?;
    rustix::process::setsid()?;
    io::stdout().write_all(b"\n")?;

    let (mut is_running, mut deadline) = (false, None);
    let mut ending = Some(Ending::new(&job, &client, Outcome::Failed, None));
    loop {
        let interval = job.timing.renewal_interval();
        let wait = deadline.map_or(interval, |deadline: Instant| deadline.saturating_duration_since(Instant::now()));
        match messages.recv_timeout(wait) {
            Ok(GuardMessage::Started(group)) => {
                processes.add_group(group);
                is_running = true;
            }
            Ok(GuardMessage::Deadline(left)) => deadline = Some(Instant::now() + left),
            Ok(GuardMessage::Stopped) => {
                processes.forget_groups();
                (is_running, deadline) = (false, None);
            }
            Ok(GuardMessage::Ended(known)) => ending = Some(*known),
            Ok(GuardMessage::Delivered) => ending = None,
            Ok(GuardMessage::Job(_)) => {}
            Err(RecvTimeoutError::Timeout) if deadline.take().is_some() => processes.kill_all(),
            Err(RecvTimeoutError::Timeout) if is_running && !job.timing.is_strict => {
                renew_if_suspended(run, &job, &client)
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    if let Some(ending) = ending {
        processes.kill_all();
        ending.deliver_eventually(&job, &client);
    }
    Ok(())
}

fn read_messages() -> Receiver<GuardMessage> {
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        let mut read = io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        let _ = read.try_for_each(|message| sender.send(message));
    });
    messages
}

/// A suspended command still fills its GPUs, so it keeps its quota until somebody else needs that.
fn renew_if_suspended(run: Pid, job: &Job, client: &Client) {
    if ProcessStat::of(run.as_raw_pid()).is_none_or(|run| run.stop_signal.is_none()) {
        return;
    }
    job.follow_new_login(client);
    let renewed = client.with_timeout(REQUEST_TIME).renew(&job.key, &RenewQuery { uid: Some(job.uid) });
    if renewed.and_then(|answer| answer.parse()).is_ok_and(|workload| workload.phase != Phase::Admitted) {
        let _ = kill_process(run, Signal::CONT);
    }
}
