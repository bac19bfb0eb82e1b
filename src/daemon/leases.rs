//! When each lease runs out. Renewals are not logged, so only the writer knows, and a new writer begins them afresh.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use crate::{
    model::{Entry, Event, Submission, WorkloadKey, lease_with_margin},
    state::State,
};

#[derive(Default)]
pub(super) struct Leases {
    deadlines: HashMap<WorkloadKey, Instant>,
    in_order: BTreeSet<(Instant, WorkloadKey)>,
}

impl Leases {
    pub fn afresh(state: &State) -> Self {
        let mut leases = Self::default();
        state.workloads().iter().for_each(|workload| leases.renew(&workload.submission));
        leases
    }

    pub fn renew(&mut self, submission: &Submission) {
        let Some(lease) = submission.lease else { return };
        let deadline = Instant::now() + lease_with_margin(lease);
        self.end(&submission.key);
        self.deadlines.insert(submission.key.clone(), deadline);
        self.in_order.insert((deadline, submission.key.clone()));
    }

    pub fn follow(&mut self, entry: &Entry) {
        for (_, event) in &entry.events {
            match event {
                Event::WorkloadSubmitted { submission, .. } => self.renew(submission),
                Event::WorkloadFinished { workload, .. } => self.end(workload),
                _ => {}
            }
        }
    }

    fn end(&mut self, key: &WorkloadKey) {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.in_order.remove(&(deadline, key));
        }
    }

    pub fn expired(&self) -> Vec<WorkloadKey> {
        let now = Instant::now();
        self.in_order.iter().take_while(|(deadline, _)| *deadline <= now).map(|(_, key)| key.clone()).collect()
    }
}
