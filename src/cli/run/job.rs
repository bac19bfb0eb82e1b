//! A submitted workload with all that is needed to run its command, and the deadlines that follow from its lease.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{REQUEST_TIME, devices::DeviceRequest};
use crate::{
    api::{Precondition, RenewQuery},
    cli::connection::read_login,
    client::{Client, Login, Unauthorized, Unavailable},
    model::{Millis, WorkloadKey, lease_with_margin},
};

const RENEWALS_PER_LEASE: u32 = 20;
/// A renewal also shows a preemption that a broken watch has missed.
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// The time that is set aside to hear of an eviction, and for SIGKILL to take effect.
const STOP_MARGIN: Millis = Millis::SECOND.times(3);
/// The most time that a strict lease sets aside for SIGKILL to take effect.
const MAX_KILL_TIME: Duration = Duration::from_secs(1);

/// One workload of `fairlog run`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// How to reach the daemon.
    pub login: Login,
    /// The file of `fairlog login`, if the login is from there.
    pub login_file: Option<PathBuf>,
    /// The workload's namespace and name.
    pub key: WorkloadKey,
    /// The workload's uid, which goes with each change so that none touches a later workload of the same name.
    pub uid: Uuid,
    /// The name of this machine.
    pub host: String,
    /// The lease and the grace periods.
    pub timing: Timing,
    /// The GPUs that the command needs, unless `run` chooses none.
    pub devices: Option<DeviceRequest>,
    /// Whether to wait for another admission after the command has been stopped.
    pub requeues: bool,
    /// Whether the command runs without a terminal and without input.
    pub is_detached: bool,
    /// The variables with which the command's own calls of fairlog reach the daemon.
    pub variables: Vec<(String, PathBuf)>,
}

impl Job {
    /// The guard against changing any other run than this attempt.
    pub fn precondition(&self, attempt: u32) -> Precondition {
        Precondition { uid: Some(self.uid), attempt: Some(attempt) }
    }

    /// Whether a call that has failed like this may work later, if need be after the user has logged in again.
    pub fn is_out_of_touch(&self, error: &anyhow::Error) -> bool {
        error.is::<Unavailable>() || (error.is::<Unauthorized>() && self.login_file.is_some())
    }

    /// Goes over to the user's latest login, if that is a new one and leads to this workload.
    pub fn follow_new_login(&self, client: &Client) {
        let login = self.login_file.as_deref().and_then(|path| read_login(path).ok());
        if let Some(Ok(latest)) = login.filter(|login| *login != self.login).as_ref().map(Client::new)
            && latest.with_timeout(REQUEST_TIME).renew(&self.key, &RenewQuery { uid: Some(self.uid) }).is_ok()
        {
            client.take_login_of(&latest);
        }
    }
}

/// The durations that bound an attempt.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    /// How often the workload must be renewed.
    pub lease: Duration,
    /// Whether the command must be gone before the daemon can give its quota to another workload.
    pub is_strict: bool,
    /// How long the command has between SIGTERM and SIGKILL.
    pub command_grace: Duration,
    /// The `gracePeriod` that is submitted, for which the daemon keeps an evicted workload's quota.
    pub submitted_grace: Millis,
}

impl Timing {
    /// `longest_grace` is the most that the token allows.
    pub fn new(lease: Millis, is_strict: bool, grace: Millis, longest_grace: Option<Millis>) -> Self {
        let submitted_grace = if is_strict {
            // A command that is cut off hears of no preemption. So its quota must stay until its lease has stopped it.
            Millis(lease_with_margin(lease.min(Millis::DAY)).as_millis() as i64)
        } else {
            (grace + STOP_MARGIN).min(longest_grace.unwrap_or(Millis::MAX))
        };
        Self {
            lease: lease.duration(),
            is_strict,
            command_grace: grace.duration(),
            submitted_grace: submitted_grace.max(grace),
        }
    }

    /// The time between two renewals of the lease.
    pub fn renewal_interval(self) -> Duration {
        (self.lease / RENEWALS_PER_LEASE).min(MAX_RENEWAL_INTERVAL)
    }

    /// Under a strict lease, the deadlines that follow from a renewal that was sent at some time.
    pub fn strict_deadlines(self, renewed_at: Instant) -> Option<StrictDeadlines> {
        let grace = self.submitted_grace.duration();
        self.is_strict.then(|| StrictDeadlines {
            stop: renewed_at + self.lease + self.renewal_interval(),
            kill: renewed_at + self.lease * 6 / 5,
            kill_if_evicted: renewed_at + grace - MAX_KILL_TIME.min(grace / 25),
        })
    }
}

/// When a command under a strict lease must go, unless the lease is renewed again.
#[derive(Clone, Copy)]
pub struct StrictDeadlines {
    /// When the command is asked to stop.
    pub stop: Instant,
    /// When the guard kills the command, which is shortly before the daemon lets the lease expire.
    pub kill: Instant,
    /// When an evicted command is killed. The daemon's grace period began after it last showed Admitted.
    pub kill_if_evicted: Instant,
}

/// Where `run` keeps one kind of file for this user.
pub fn state_folder(name: &str) -> io::Result<PathBuf> {
    let state = dirs::state_dir().ok_or_else(|| io::Error::other("there is no home folder; set HOME"))?;
    Ok(state.join("fairlog").join(name))
}

/// Makes a folder that only its owner can read, with any that lead to it.
pub fn make_private_folder(path: &std::path::Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}
