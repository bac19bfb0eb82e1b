//! All that `run` hears: its workload as each renewal finds it, and signals. Neither ever waits for the other.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::select_all;
use rustix::process::Signal;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use ureq::http::Method;

use crate::cli::client::{Client, Query, Unavailable};

const RENEWALS_PER_LEASE: u32 = 20;
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);
const ENDINGS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::HUP];

pub enum News {
    /// The workload was so at some moment after `asked`.
    Renewed {
        asked: Instant,
        workload: Value,
    },
    Refused(anyhow::Error),
    Signal(Signal),
}

pub fn interval(lease: Duration) -> Duration {
    lease / RENEWALS_PER_LEASE
}

pub fn hear_signals(tell: Sender<News>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listen = |kind: Signal| runtime.block_on(async { signal(SignalKind::from_raw(kind.as_raw())) });
    // Under `nohup`, a hangup must stay ignored.
    let status = std::fs::read_to_string("/proc/self/status")?;
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let is_wanted = |kind: &Signal| *kind != Signal::HUP || ignored.unwrap_or(0) & (1 << (kind.as_raw() - 1)) == 0;
    let endings: Vec<Signal> = ENDINGS.into_iter().filter(is_wanted).collect();
    let mut streams = endings.iter().copied().map(listen).collect::<Result<Vec<_>, _>>()?;
    let mut next = move || endings[runtime.block_on(select_all(streams.iter_mut().map(|it| Box::pin(it.recv())))).1];
    thread::spawn(move || while tell.send(News::Signal(next())).is_ok() {});
    Ok(())
}

/// `own` names the workload's uid.
pub fn keep_renewing(client: &Client, path: &str, own: &Query, lease: Duration, tell: Sender<News>) {
    let (changes, client) = (watch(client.clone(), path.into()), client.within(lease / 4));
    let (path, own) = (format!("{path}/renew"), own.clone());
    thread::spawn(move || {
        loop {
            let asked = Instant::now();
            let (news, pause) = match client.send(Method::POST, &path, &own, "") {
                Ok(workload) => {
                    (Some(News::Renewed { asked, workload }), interval(lease).saturating_sub(asked.elapsed()))
                }
                Err(error) if error.is::<Unavailable>() => (None, RETRY_PAUSE.max(interval(lease) / 4)),
                Err(error) => (Some(News::Refused(error)), lease),
            };
            if news.is_some_and(|news| tell.send(news).is_err()) {
                return;
            }
            let _ = changes.recv_timeout(pause);
        }
    });
}

/// It only brings the next renewal forward, so nothing is lost while it is broken.
fn watch(client: Client, path: String) -> Receiver<()> {
    let (tell, changes) = mpsc::sync_channel(1);
    thread::spawn(move || {
        loop {
            client.stream(&path, &Query::default()).into_iter().flatten().for_each(|_| _ = tell.try_send(()));
            thread::sleep(Duration::from_secs(1));
        }
    });
    changes
}
