//! `fairlog run --detach`, and `fairlog logs`, which shows what such a command prints.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use nix::unistd::{Pid, getsid};

use super::{
    exit_code,
    job::{Job, make_private_folder, state_folder},
    report, runner,
};
use crate::{
    api::{AtQuery, WorkloadView},
    cli::{connection::ConnectionFlags, flags::workload_key, output::say, text::workloads::status},
};

const FOLDER: &str = "logs";
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// With the uid and the extension, a longer name would not fit a file's.
const MAX_NAME_CHARS: usize = 200;

/// Hands a submitted job to a process in a session of its own, and prints the workload's name.
pub fn start(job: &Job, workload: &WorkloadView, words: &[OsString]) -> Result<()> {
    let folder = state_folder(FOLDER)?.join(job.key.namespace());
    // A name can be used again, and the earlier output must not be lost then.
    let path = folder.join(format!("{:.MAX_NAME_CHARS$}.{}.log", job.key.name(), job.uid.simple()));
    let output = make_private_folder(&folder)
        .and_then(|()| File::options().append(true).create_new(true).mode(0o600).open(&path))
        .with_context(|| path.display().to_string())?;
    // The lock lasts while any process has the file as its output, which tells `logs --follow` when to end.
    output.lock()?;

    let mut command = Command::new("/proc/self/exe");
    command.arg0("fairlog").args(["run-detached", "--"]).args(words);
    if std::env::var_os("PYTHONUNBUFFERED").is_none() {
        // Python would keep its output back for hours, and lose it at a preemption.
        command.env("PYTHONUNBUFFERED", "1");
    }
    let mut child = command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output).spawn()?;
    child.stdin.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?.write_all(&serde_json::to_vec(job)?)?;
    let pid = Pid::from_raw(child.id().try_into()?);
    // A logout that follows at once must find it gone from the terminal.
    while getsid(Some(pid)) != Ok(pid) {
        ensure!(child.try_wait()?.is_none(), "the command could not be detached; see {}", path.display());
        thread::sleep(Duration::from_millis(2));
    }
    report(format!("{}. For its output: fairlog logs -f {}", status(workload), job.key.name()));
    say(job.key.as_str())
}

/// The arguments of the process that goes on with a detached job. The job itself comes on standard input.
#[derive(Args)]
pub struct DetachedCommand {
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl DetachedCommand {
    /// Does what `fairlog run` does once it has submitted.
    pub fn run(self) -> ExitCode {
        let job = serde_json::from_reader(io::stdin()).context("only `fairlog run --detach` starts this");
        exit_code(job.and_then(|job| {
            rustix::process::setsid()?;
            runner::supervise(job, self.command)
        }))
    }
}

/// The arguments of `fairlog logs`.
#[derive(Args)]
pub struct LogsCommand {
    /// NAMESPACE/NAME, or a name [default: the last that you detached on this machine]
    workload: Option<String>,
    /// Go on as the command prints more, until its workload has ended
    #[arg(short, long)]
    follow: bool,
    /// Print only where the output is kept
    #[arg(long, conflicts_with = "follow")]
    path: bool,
}

impl LogsCommand {
    /// Copies the output of the latest workload of the name to standard output, as it is.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let Some(path) = self.latest_file()? else { return self.explain_absence(connection) };
        if self.path {
            return say(path.display().to_string());
        }
        let mut file = File::open(&path).with_context(|| path.display().to_string())?;
        loop {
            let has_ended = !self.follow || file.try_lock_shared().is_ok();
            io::copy(&mut file, &mut io::stdout())?;
            io::stdout().flush()?;
            if has_ended {
                return Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// No daemon is asked, so that the output can be read during an outage too.
    fn latest_file(&self) -> Result<Option<PathBuf>> {
        let mut found = Vec::new();
        for namespace in fs::read_dir(state_folder(FOLDER)?).into_iter().flatten().flatten() {
            for file in fs::read_dir(namespace.path()).into_iter().flatten().flatten() {
                let file_name = file.file_name().to_string_lossy().into_owned();
                let Some(name) = file_name.rsplitn(3, '.').nth(2) else { continue };
                if self.is_wanted(&namespace.file_name().to_string_lossy(), name) {
                    let metadata = file.metadata()?;
                    found.push((metadata.created().or_else(|_| metadata.modified())?, file.path()));
                }
            }
        }
        Ok(found.into_iter().max().map(|(_, path)| path))
    }

    fn is_wanted(&self, namespace: &str, name: &str) -> bool {
        let Some(wanted) = &self.workload else { return true };
        let (wanted_namespace, wanted) = wanted.split_once('/').unwrap_or((namespace, wanted));
        wanted_namespace == namespace && format!("{wanted:.MAX_NAME_CHARS$}") == name
    }

    fn explain_absence(&self, connection: &ConnectionFlags) -> Result<()> {
        let Some(name) = &self.workload else { bail!("you have run nothing with --detach on this machine") };
        let client = connection.client()?;
        let workload = client.workload(&workload_key(&client, name, None)?, &AtQuery::default())?.parse()?;
        let place = workload.command.map(|command| format!(". It was started on {}", command.host)).unwrap_or_default();
        bail!(
            "you have no output of {} here. That is kept only with --detach, for the user who ran it and on that machine{place}",
            workload.workload
        )
    }
}
