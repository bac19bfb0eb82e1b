//! The deadlines of workloads' leases.
//!
//! A workload with a lease is finished or requeued unless its owner keeps renewing the lease. Renewals are not logged, so
//! only the writer knows the deadlines, and a new writer gives every lease its full time again.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use crate::{
    engine::Command,
    model::{Entry, Event, EvictionReason, LeaseExpiry, Outcome, Submission, WorkloadKey, lease_with_margin},
    state::{State, Workload},
};

/// A writer that can hear renewals begins a round several times in this time.
const MAX_TICK: Duration = Duration::from_secs(1);

/// How long a requeued workload keeps its place for an owner who does not come back.
const MAX_ABSENCE: Duration = Duration::from_secs(7 * 24 * 3600);
const OWNER_IS_ABSENT: &str = "its owner has not been heard from, and it keeps its place for when the owner is back";

/// Whether a workload is out of its line because its lease has expired.
pub(super) fn is_owner_absent(workload: &Workload) -> bool {
    workload.withheld.as_deref() == Some(OWNER_IS_ABSENT)
}

/// The time by which leases run. It stands still while the writer cannot hear a renewal, as when the daemon is paused.
pub(super) struct LeaseClock {
    now: Instant,
    last_tick: Instant,
}

impl LeaseClock {
    pub fn starting_at(now: Instant) -> Self {
        Self { now, last_tick: now }
    }

    /// Advances the clock, once in each round of the writer, to the monotonic clock's reading.
    pub fn tick(&mut self, monotonic: Instant) {
        self.now += monotonic.saturating_duration_since(self.last_tick).min(MAX_TICK);
        self.last_tick = monotonic;
    }

    /// The time as of the last tick.
    pub fn now(&self) -> Instant {
        self.now
    }
}

/// The deadline of every live workload that has a lease.
#[derive(Default)]
pub(super) struct Leases {
    by_workload: HashMap<WorkloadKey, Instant>,
    by_deadline: BTreeSet<(Instant, WorkloadKey)>,
}

impl Leases {
    /// The leases of the state's workloads, as if all had been renewed at `now`.
    pub fn all_renewed(state: &State, now: Instant) -> Self {
        let mut leases = Self::default();
        for workload in state.workloads().iter() {
            if is_owner_absent(workload) {
                leases.set_deadline(workload.key(), now + MAX_ABSENCE);
            } else {
                leases.renew(&workload.submission, now);
            }
        }
        leases
    }

    /// Starts or restarts a workload's lease, if it has one.
    pub fn renew(&mut self, submission: &Submission, now: Instant) {
        if let Some(lease) = submission.lease {
            self.set_deadline(&submission.key, now + lease_with_margin(lease));
        }
    }

    /// The commands that follow from a workload's deadline.
    pub fn expire(&mut self, workload: &Workload, now: Instant) -> Vec<Command> {
        let target = || workload.key().clone().into();
        if workload.submission.on_lease_expiry == LeaseExpiry::Finish || is_owner_absent(workload) {
            return vec![Command::Finish { target: target(), outcome: Outcome::LeaseExpired }];
        }
        self.set_deadline(workload.key(), now + MAX_ABSENCE);
        vec![
            Command::Withhold { target: target(), reason: Some(OWNER_IS_ABSENT.into()) },
            Command::Evict { target: target(), reason: EvictionReason::LeaseExpired },
        ]
    }

    /// Starts the leases of the workloads that an entry submits, and ends the leases of those that it finishes.
    pub fn track(&mut self, entry: &Entry, now: Instant) {
        for (_, event) in &entry.events {
            // A lease lasts as long as its workload, whatever the phase, so no other event bears on it.
            if let Event::WorkloadSubmitted { submission, .. } = event {
                self.renew(submission, now);
            } else if let Event::WorkloadFinished { workload, .. } = event {
                self.remove(workload);
            }
        }
    }

    /// The workloads whose deadlines have passed, earliest first. Each stays until it is finished or requeued.
    pub fn expired(&self, now: Instant) -> Vec<WorkloadKey> {
        self.by_deadline.iter().take_while(|(deadline, _)| *deadline <= now).map(|(_, key)| key.clone()).collect()
    }

    fn set_deadline(&mut self, key: &WorkloadKey, deadline: Instant) {
        self.remove(key);
        self.by_workload.insert(key.clone(), deadline);
        self.by_deadline.insert((deadline, key.clone()));
    }

    fn remove(&mut self, key: &WorkloadKey) {
        if let Some((key, deadline)) = self.by_workload.remove_entry(key) {
            self.by_deadline.remove(&(deadline, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        engine::{Engine, Origin},
        model::{LocalName, Millis, PodSet, Time},
    };

    fn key(name: &str) -> WorkloadKey {
        WorkloadKey::new("team", &LocalName::trusted(name))
    }

    fn submission(name: &str, lease_seconds: Option<i64>) -> Submission {
        let pod_sets = [PodSet::simple(1, Vec::new())].into();
        let plain = Submission::plain(key(name), uuid::Uuid::new_v4(), LocalName::trusted("main"), pod_sets);
        Submission { lease: lease_seconds.map(|seconds| Millis::SECOND.times(seconds)), ..plain }
    }

    fn decide(engine: &mut Engine, command: Command) -> Entry {
        engine.decide(Time(0), &Origin::fairlog(), vec![command]).entry.unwrap()
    }

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn a_lease_expires_a_quarter_late_so_that_its_owner_can_stop_the_job() {
        let start = Instant::now();
        let mut leases = Leases::default();
        leases.renew(&submission("leased", Some(20)), start);
        leases.renew(&submission("unleased", None), start);
        assert_eq!(leases.expired(start + seconds(24)), []);
        assert_eq!(leases.expired(start + seconds(25)), [key("leased")]);
        assert_eq!(leases.expired(start + seconds(86_400)), [key("leased")]);
    }

    #[test]
    fn a_renewal_replaces_the_deadline() {
        let start = Instant::now();
        let mut leases = Leases::default();
        leases.renew(&submission("a", Some(20)), start);
        leases.renew(&submission("b", Some(20)), start);
        leases.renew(&submission("a", Some(20)), start + seconds(10));
        assert_eq!(leases.expired(start + seconds(34)), [key("b")]);
        assert_eq!(leases.expired(start + seconds(35)), [key("b"), key("a")]);
    }

    #[test]
    fn a_lease_lasts_from_submission_to_finish_and_a_new_writer_restarts_it() {
        let start = Instant::now();
        let mut engine = Engine::new(State::default());
        let mut leases = Leases::default();
        leases.track(&decide(&mut engine, Command::Submit(Arc::new(submission("a", Some(20))))), start);
        assert_eq!(leases.expired(start + seconds(25)), [key("a")]);

        let restarted = Leases::all_renewed(engine.state(), start + seconds(100));
        assert_eq!(restarted.expired(start + seconds(124)), []);
        assert_eq!(restarted.expired(start + seconds(125)), [key("a")]);

        leases.track(&decide(&mut engine, Command::finish(key("a"))), start);
        assert_eq!(leases.expired(start + seconds(25)), []);
    }
}
