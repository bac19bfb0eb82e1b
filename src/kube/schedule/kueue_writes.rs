//! Keeps an admission from costing the API server more writes than it does under Kueue's own scheduler.
//!
//! Kueue writes two conditions to a new Workload of a held queue, each on its own. An admission that races with the first
//! fails and must be sent again, so it waits for that one. The second is `PodsReady=False`, which Kueue must see before it
//! starts the job, so the admission brings that one along.

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use serde_json::Value;
use uuid::Uuid;

use super::status::{NOT_READY_MESSAGE, condition};

/// How long an admission waits for Kueue's first write. A Kueue that is later than this finds that write needless.
const PATIENCE: Duration = Duration::from_millis(500);

/// What Kueue has written to Workloads, and what it is about to write.
#[derive(Default)]
pub(super) struct KueueWrites {
    /// The new Workloads that Kueue has not yet given a status.
    awaited: HashSet<Uuid>,
    /// When to give up on each of them, the earliest first.
    deadlines: VecDeque<(Instant, Uuid)>,
    tracks_readiness: bool,
}

impl KueueWrites {
    /// Takes in a Workload, with the copy before it if there was one.
    pub fn observe(&mut self, uid: Uuid, before: Option<&Value>, workload: &Value) {
        if condition(workload, "QuotaReserved").is_some() {
            self.awaited.remove(&uid);
        } else if before.is_none() {
            self.awaited.insert(uid);
            self.deadlines.push_back((Instant::now() + PATIENCE, uid));
        }
        if let (Some(before), Some(readiness)) = (before, condition(workload, "PodsReady")) {
            self.tracks_readiness |=
                readiness["message"] != NOT_READY_MESSAGE && condition(before, "PodsReady") != Some(readiness);
        }
    }

    /// Whether Kueue is about to write this Workload's first status.
    pub fn is_awaited(&self, uid: Uuid) -> bool {
        self.awaited.contains(&uid)
    }

    /// Stops waiting for the Workloads whose first status is late, and returns them.
    pub fn take_overdue(&mut self) -> Vec<Uuid> {
        let now = Instant::now();
        let overdue = self.deadlines.partition_point(|(deadline, _)| *deadline <= now);
        self.deadlines.drain(..overdue).map(|(_, uid)| uid).filter(|uid| self.awaited.remove(uid)).collect()
    }

    /// Whether Kueue has been seen to write `PodsReady`. One that does not would leave that condition false for ever.
    pub fn tracks_readiness(&self) -> bool {
        self.tracks_readiness
    }

    /// Notes that Kueue's Configuration has changed.
    pub fn forget_settings(&mut self) {
        self.tracks_readiness = false;
    }
}
