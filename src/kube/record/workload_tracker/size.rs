//! Follows what a Workload asks for: the numbers of its pods, and the requests that Kueue counts for each.

use std::sync::Arc;

use super::WorkloadTracker;
use crate::{
    kube::observation::{KueueWorkload, PodRequests},
    model::{Admission, Event, Phase, PodCounts, PodSet, Submission},
};

impl WorkloadTracker {
    /// What the Workload now asks for.
    pub fn request(&self) -> Submission {
        Submission { pod_sets: self.pod_sets.clone(), ..Submission::clone(&self.submission) }.resized(&self.counts)
    }

    /// The quota that the Workload last held, for the pods that it now needs.
    pub fn last_admission(&self) -> Option<Admission> {
        Some(self.last_run.as_ref()?.admission.shrunk_to(&self.counts))
    }

    /// Adds the requests that Kueue counts, if they hold more than the pod templates have shown.
    pub fn update_requests(&mut self, observed: &KueueWorkload) {
        let counted: PodRequests = match &observed.reservation {
            Some(reservation) => reservation.requests(),
            // Kueue does not write these totals again when the number of pods changes.
            None if self.attempt == 0 && observed.counts == self.submission.pod_counts() => {
                observed.pending_requests.clone()
            }
            None => return,
        };
        let update = |pod_set: &PodSet| match counted.get(&pod_set.name) {
            // A resource that Kueue is set to ignore is missing from its count.
            Some(requests) if !requests.iter().all(|request| pod_set.requests.contains(request)) => {
                PodSet { requests: requests.clone(), ..pod_set.clone() }
            }
            _ => pod_set.clone(),
        };
        let pod_sets: Arc<[PodSet]> = self.pod_sets.iter().map(update).collect();
        if pod_sets != self.pod_sets {
            self.pod_sets = pod_sets.clone();
            self.add_fact(None, None, Event::RequestsReported { workload: self.key(), pod_sets });
        }
    }

    /// Before an admission, adds as much of a fall in the numbers of pods as must have come before it.
    pub(super) fn shrink_to_grant(&mut self, needed: &PodCounts, granted: &Admission) {
        let mut counts = self.counts.clone();
        for pod_set in &granted.pod_sets {
            if let (Some(count), Some(needed)) = (counts.get_mut(&pod_set.name), needed.get(&pod_set.name)) {
                *count = pod_set.count.max(*needed).min(*count);
            }
        }
        if counts != self.counts {
            self.add_resize(counts, None);
        }
    }

    /// Adds a change to the numbers of pods, or to the quota that the tracked run holds.
    pub(super) fn resize(&mut self, observed: &KueueWorkload) {
        let run = self.last_run.as_mut().filter(|_| self.phase != Phase::Pending);
        let held = run.as_ref().and(observed.reservation.as_ref()).map(|reservation| reservation.admission.clone());
        let mut has_changed = self.counts != observed.counts;
        if let (Some(run), Some(held)) = (run, &held) {
            has_changed |= std::mem::replace(&mut run.admission, held.clone()) != *held;
        }
        if has_changed {
            self.add_resize(observed.counts.clone(), held);
        }
    }

    fn add_resize(&mut self, counts: PodCounts, admission: Option<Arc<Admission>>) {
        self.counts.clone_from(&counts);
        self.add_fact(None, None, Event::WorkloadResized { workload: self.key(), counts, admission });
    }
}
