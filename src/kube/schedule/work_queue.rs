//! The jobs that are waiting to be reconciled, each with the time at which it is due.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::model::WorkloadKey;

/// A request to reconcile a job again, even if nothing about it changes.
#[derive(Clone, Copy)]
pub(super) struct Requeue {
    pub delay: Duration,
    /// The workload's attempt, if the job has just been found without pods under it. A second check must confirm that.
    pub podless_attempt: Option<u32>,
}

impl Requeue {
    /// A requeue that carries nothing over to the next reconcile.
    pub fn after(delay: Duration) -> Self {
        Self { delay, podless_attempt: None }
    }
}

/// The jobs to reconcile, by the keys of their workloads.
#[derive(Default)]
pub(super) struct WorkQueue {
    jobs: BTreeMap<WorkloadKey, QueuedJob>,
}

struct QueuedJob {
    due_at: Instant,
    podless_attempt: Option<u32>,
}

/// A job that is due to be reconciled. The order of the fields gives the order of reconciling.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DueJob<'a> {
    /// The job's `creationTimestamp`. A job that has ended or is gone has none, and so goes first.
    pub created: Option<&'a str>,
    pub key: WorkloadKey,
    /// What the job's last `Requeue` carried over.
    pub podless_attempt: Option<u32>,
}

impl WorkQueue {
    /// Makes a job due now, unless it awaits a second check for pods, which must keep its distance from the first.
    pub fn add(&mut self, key: WorkloadKey, now: Instant) {
        let job = self.jobs.entry(key).or_insert(QueuedJob { due_at: now, podless_attempt: None });
        if job.podless_attempt.is_none() {
            job.due_at = now;
        }
    }

    /// Makes a job due after a delay.
    pub fn requeue(&mut self, key: WorkloadKey, Requeue { delay, podless_attempt }: Requeue) {
        self.jobs.insert(key, QueuedJob { due_at: Instant::now() + delay, podless_attempt });
    }

    /// Drops a job that needs nothing more.
    pub fn remove(&mut self, key: &WorkloadKey) {
        self.jobs.remove(key);
    }

    /// The jobs that are due, oldest first. They stay in the queue until they are removed or requeued.
    pub fn due<'a>(&self, now: Instant, created: impl Fn(&WorkloadKey) -> Option<&'a str>) -> Vec<DueJob<'a>> {
        let mut due: Vec<_> = self
            .jobs
            .iter()
            .filter(|(_, job)| job.due_at <= now)
            .map(|(key, job)| DueJob { created: created(key), key: key.clone(), podless_attempt: job.podless_attempt })
            .collect();
        due.sort_unstable();
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn key(name: &str) -> WorkloadKey {
        format!("vision/{name}").parse().unwrap()
    }

    #[test]
    fn a_change_cuts_a_delay_short_unless_a_second_check_for_pods_is_awaited() {
        let mut queue = WorkQueue::default();
        queue.requeue(key("retried"), Requeue::after(HOUR));
        queue.requeue(key("podless"), Requeue { delay: HOUR, podless_attempt: Some(1) });
        let now = Instant::now();
        assert!(queue.due(now, |_| None).is_empty());

        queue.add(key("retried"), now);
        queue.add(key("podless"), now);
        let due: Vec<_> = queue.due(now, |_| None).into_iter().map(|job| job.key).collect();
        assert_eq!(due, [key("retried")]);
    }

    #[test]
    fn jobs_that_are_gone_come_first_and_then_the_oldest() {
        let created = BTreeMap::from([(key("a"), "2026-01-05T09:00:01Z"), (key("b"), "2026-01-05T09:00:00Z")]);
        let mut queue = WorkQueue::default();
        let now = Instant::now();
        for name in ["a", "b", "gone"] {
            queue.add(key(name), now);
        }
        let due: Vec<_> = queue.due(now, |key| created.get(key).copied()).into_iter().map(|job| job.key).collect();
        assert_eq!(due, [key("gone"), key("b"), key("a")]);
    }
}
