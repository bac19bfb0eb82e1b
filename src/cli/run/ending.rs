//! Gets a workload's outcome into the log, however long the daemon is away.
//!
//! An outcome that cannot be delivered at once is kept in a file, so that the next `run` delivers it after a reboot.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    REQUEST_TIME,
    job::{Job, make_private_folder, state_folder},
};
use crate::{
    api::{CommandRequest, FinishRequest, Precondition},
    client::{Client, Unauthorized, Unavailable},
    daemon::token::write_private,
    model::{CommandReport, Outcome, WorkloadKey},
};

const FOLDER: &str = "outcomes";
/// The daemon keeps a workload this long for an owner that it does not hear from.
const MAX_DELIVERY_TIME: Duration = Duration::from_secs(7 * 24 * 3600);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How a workload has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ending {
    /// The addresses of the daemons that the workload was submitted to.
    server: String,
    key: WorkloadKey,
    uid: Uuid,
    outcome: Outcome,
    /// How its command ended, unless the log has that already.
    command: Option<CommandReport>,
}

impl Ending {
    /// The ending of a job that was submitted through `client`.
    pub fn new(job: &Job, client: &Client, outcome: Outcome, command: Option<CommandReport>) -> Self {
        Self { server: client.addresses(), key: job.key.clone(), uid: job.uid, outcome, command }
    }

    /// Tries once. Returns whether the daemon has considered it, because a refusal would only be repeated.
    pub fn deliver(&self, client: &Client) -> bool {
        let client = client.with_timeout(REQUEST_TIME);
        let is_unavailable =
            |answer: Result<_>| answer.is_err_and(|error| error.is::<Unavailable>() || error.is::<Unauthorized>());
        let precondition = Precondition { uid: Some(self.uid), attempt: None };
        let report = |command| client.report_command(&self.key, &CommandRequest { precondition, command });
        !self.command.clone().map(report).is_some_and(is_unavailable)
            && !is_unavailable(client.finish(&self.key, &FinishRequest { precondition, outcome: Some(self.outcome) }))
    }

    /// Tries until the daemon answers, or another process has taken the ending's file away.
    pub fn deliver_eventually(&self, job: &Job, client: &Client) {
        if self.deliver(client) {
            return;
        }
        let file = self.save().ok();
        let began = Instant::now();
        while file.as_deref().is_none_or(Path::exists) && began.elapsed() < MAX_DELIVERY_TIME && !self.deliver(client) {
            thread::sleep(RETRY_PAUSE);
            job.follow_new_login(client);
        }
        if let Some(file) = file {
            let _ = fs::remove_file(file);
        }
    }

    fn save(&self) -> Result<PathBuf> {
        let folder = state_folder(FOLDER)?;
        make_private_folder(&folder)?;
        let file = folder.join(format!("{}.json", self.uid));
        write_private(&file, &serde_json::to_vec(self)?)?;
        Ok(file)
    }
}

/// Delivers the endings that earlier runs of this user have left for these daemons.
pub fn deliver_leftovers(client: &Client) {
    for file in state_folder(FOLDER).and_then(fs::read_dir).into_iter().flatten().flatten() {
        let ending = fs::read(file.path()).ok().and_then(|json| serde_json::from_slice::<Ending>(&json).ok());
        if ending.is_some_and(|ending| ending.server == client.addresses() && ending.deliver(client)) {
            let _ = fs::remove_file(file.path());
        }
    }
}
