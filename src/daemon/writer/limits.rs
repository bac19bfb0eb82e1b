//! The checks that the writer makes before the engine sees a command: disk space, queue length and reused uids.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use uuid::Uuid;

use crate::{
    daemon::{MIN_FREE_BYTES, WriteError},
    model::Submission,
    state::State,
    store::{StoreError, log::Log},
};

/// With less free disk space than this, nothing at all is logged.
const RESERVE_BYTES: u64 = 16 << 20;
const DISK_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Far more workloads than can finish between a caller's look in the index and its request's turn in the writer.
const UIDS_PER_GENERATION: usize = 32_768;

/// The free space on the store's disk, as last measured. Until the first measurement, there is none.
#[derive(Default)]
pub(super) struct DiskSpace {
    free_bytes: u64,
    measured_at: Option<Instant>,
}

impl DiskSpace {
    /// Measures again, unless the last measurement is recent.
    pub fn refresh(&mut self, log: &Log) -> Result<(), StoreError> {
        if self.measured_at.is_none_or(|measured_at| measured_at.elapsed() > DISK_CHECK_INTERVAL) {
            self.free_bytes = log.free_bytes()?;
            self.measured_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether there is room for ordinary writes.
    pub fn has_room_for_writes(&self) -> bool {
        self.free_bytes >= MIN_FREE_BYTES
    }

    /// Whether there is room at least for what should not wait: timers, expired leases and changes to tokens.
    pub fn has_room_for_timers(&self) -> bool {
        self.free_bytes >= RESERVE_BYTES
    }
}

/// Refuses a new workload whose ClusterQueue has `limit` pending. Workloads whose queue does not exist count as one.
pub(super) fn check_pending_limit(state: &State, submission: &Submission, limit: usize) -> Result<(), WriteError> {
    let is_repeat = || state.workload(&submission.key).is_some();
    if state.workloads().len() < limit || is_repeat() {
        return Ok(());
    }
    let local_queue = state.objects().local_queue(&submission.local_queue());
    let queue = local_queue.map(|local_queue| &local_queue.cluster_queue);
    let (pending, refusal) = match queue.and_then(|name| Some((name, state.queue(name)?.workloads().pending()))) {
        Some((queue, pending)) => (pending, WriteError::QueueFull { queue: queue.clone(), pending }),
        None => {
            let pending = count_workloads_without_queue(state);
            (pending, WriteError::TooManyWithoutQueue(pending))
        }
    };
    if pending >= limit { Err(refusal) } else { Ok(()) }
}

fn count_workloads_without_queue(state: &State) -> usize {
    let queues = state.nodes().map(|node| node.workloads());
    let in_queues: usize = queues.map(|queue| queue.pending() + queue.running.len() + queue.stopping).sum();
    state.workloads().len() - in_queues
}

/// The uids of the workloads that have finished most recently.
///
/// The state forgets a finished workload, so a caller looks a uid up in the readers' index before it submits. This set
/// catches a workload that finishes after that look, which a repeated submission would otherwise start again.
#[derive(Default)]
pub(super) struct FinishedUids {
    current: HashSet<Uuid>,
    previous: HashSet<Uuid>,
}

impl FinishedUids {
    /// Adds a uid. When the current generation is full, the previous one is forgotten.
    pub fn insert(&mut self, uid: Uuid) {
        if self.current.len() >= UIDS_PER_GENERATION {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
        }
        self.current.insert(uid);
    }

    /// Whether a workload with this uid has finished recently.
    pub fn contains(&self, uid: &Uuid) -> bool {
        self.current.contains(uid) || self.previous.contains(uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finished_uid_is_remembered_for_two_generations_and_no_longer() {
        let generation = UIDS_PER_GENERATION as u128;
        let mut finished = FinishedUids::default();
        for n in 0..2 * generation {
            finished.insert(Uuid::from_u128(n));
        }
        assert!(finished.contains(&Uuid::from_u128(0)));

        finished.insert(Uuid::from_u128(2 * generation));
        assert!(!finished.contains(&Uuid::from_u128(generation - 1)));
        assert!(finished.contains(&Uuid::from_u128(generation)));
    }
}
