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
use uuid::Uuid;

use crate::{
    api::{RenewQuery, WorkloadView},
    client::{Client, Unavailable},
    model::WorkloadKey,
};

const RENEWALS_PER_LEASE: u32 = 20;
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(50);
const WATCH_RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// Something that `run` must react to.
pub enum RunEvent {
    /// The lease was renewed by a request sent at `sent_at`. `workload` is from some moment after that.
    Renewed { sent_at: Instant, workload: Box<WorkloadView> },
    /// The daemon answered a renewal with an error.
    RenewalRefused(anyhow::Error),
    /// This process was asked to end.
    Signal(Signal),
}

/// The time between two renewals of a lease.
pub fn renewal_interval(lease: Duration) -> Duration {
    lease / RENEWALS_PER_LEASE
}

/// Catches the signals that ask a process to end, and sends each on as an event.
pub fn forward_signals(events: Sender<RunEvent>) -> Result<()> {
    let mut signals = vec![Signal::INT, Signal::TERM];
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
            if events.send(RunEvent::Signal(signals[index])).is_err() {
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
pub fn keep_renewing(client: &Client, key: WorkloadKey, uid: Uuid, lease: Duration, events: Sender<RunEvent>) {
    let changes = watch_for_changes(client.clone(), key.clone());
    let client = client.with_timeout(lease / 4);
    let query = RenewQuery { uid: Some(uid) };
    let interval = renewal_interval(lease);
    thread::spawn(move || {
        loop {
            let sent_at = Instant::now();
            let (event, pause) = match client.renew(&key, &query).and_then(|answer| answer.parse()).map(Box::new) {
                Ok(workload) => {
                    (Some(RunEvent::Renewed { sent_at, workload }), interval.saturating_sub(sent_at.elapsed()))
                }
                Err(error) if error.is::<Unavailable>() => (None, MIN_RETRY_PAUSE.max(interval / 4)),
                Err(error) => (Some(RunEvent::RenewalRefused(error)), lease),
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
