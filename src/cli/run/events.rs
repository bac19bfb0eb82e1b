//! The threads that feed `run` its events: the workload as each renewal of its lease finds it, and signals.
//!
//! Each source has a thread of its own, so a slow daemon never delays a signal.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::job::Job;
use crate::{
    api::{RenewQuery, WorkloadView},
    client::{Client, Unauthorized},
    model::WorkloadKey,
};

const NO_ANSWER: &str = "no daemon answers";
const TOKEN_REFUSED: &str = "the daemon no longer accepts your token, so use `fairlog login` with a new file";
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(50);
const WATCH_RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// Something that `run` must react to.
pub enum RunEvent {
    /// The lease was renewed by a request sent at `sent_at`. `workload` is from some moment after that.
    Renewed { sent_at: Instant, workload: Box<WorkloadView> },
    /// A renewal has not arrived, for this cause, although the last one did.
    OutOfTouch(&'static str),
    /// The daemon answered a renewal with an error.
    RenewalRefused(anyhow::Error),
    /// This process was asked to end.
    Signal(Signal),
    /// This process was asked to stop for a while, as by Ctrl-Z.
    Suspend,
    /// The one try to deliver the workload's outcome is over.
    Delivery { has_arrived: bool },
}

/// Catches the signals that ask a process to end or to stop for a while, and sends each on as an event.
pub fn forward_signals(events: Sender<RunEvent>) -> Result<()> {
    let mut signals = vec![Signal::INT, Signal::TERM, Signal::TSTP];
    // Under `nohup`, a hangup must stay ignored.
    if !is_ignored(Signal::HUP)? {
        signals.push(Signal::HUP);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut streams = Vec::new();
    for kind in &signals {
        streams.push(runtime.block_on(async { signal(SignalKind::from_raw(kind.as_raw())) })?);
    }
    thread::spawn(move || {
        loop {
            let (_, index, _) = runtime.block_on(select_all(streams.iter_mut().map(|stream| Box::pin(stream.recv()))));
            let event =
                if signals[index] == Signal::TSTP { RunEvent::Suspend } else { RunEvent::Signal(signals[index]) };
            if events.send(event).is_err() {
                return;
            }
        }
    });
    Ok(())
}

/// Whether this process ignores a signal.
fn is_ignored(signal: Signal) -> Result<bool> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    Ok(mask.unwrap_or(0) & (1 << (signal.as_raw() - 1)) != 0)
}

/// Renews the lease of a workload at intervals and whenever it changes, and sends each answer as an event.
pub fn keep_renewing(client: &Client, job: &Job, events: Sender<RunEvent>) {
    let job = job.clone();
    let Job { uid, timing, .. } = job;
    let changes = watch_for_changes(client.clone(), job.key.clone());
    let client = client.with_timeout(timing.lease / 4);
    let query = RenewQuery { uid: Some(uid) };
    let interval = timing.renewal_interval();
    thread::spawn(move || {
        let mut is_away = false;
        loop {
            let sent_at = Instant::now();
            let (event, pause) = match client.renew(&job.key, &query).and_then(|answer| answer.parse()).map(Box::new) {
                Ok(workload) => {
                    is_away = false;
                    (Some(RunEvent::Renewed { sent_at, workload }), interval.saturating_sub(sent_at.elapsed()))
                }
                Err(error) if job.is_out_of_touch(&error) => {
                    job.follow_new_login(&client);
                    let cause = if error.is::<Unauthorized>() { TOKEN_REFUSED } else { NO_ANSWER };
                    let is_news = !std::mem::replace(&mut is_away, true);
                    (is_news.then_some(RunEvent::OutOfTouch(cause)), MIN_RETRY_PAUSE.max(interval / 4))
                }
                Err(error) => (Some(RunEvent::RenewalRefused(error)), timing.lease),
            };
            if let Some(event) = event
                && events.send(event).is_err()
            {
                return;
            }
            // A change to the workload cuts the pause short.
            let _ = changes.recv_timeout(pause);
        }
    });
}

/// Signals each change to the workload. That only brings a renewal forward, so a broken watch loses nothing.
fn watch_for_changes(client: Client, key: WorkloadKey) -> Receiver<()> {
    let (sender, changes) = mpsc::sync_channel(1);
    thread::spawn(move || {
        loop {
            for _ in client.watch_workload(&key).into_iter().flatten() {
                let _ = sender.try_send(());
            }
            thread::sleep(WATCH_RECONNECT_PAUSE);
        }
    });
    changes
}
