//! Fills a gap in the record from what Kubernetes Events and Jobs tell.

use std::sync::Arc;

use uuid::Uuid;

use super::{ClusterTracker, UNKNOWN};
use crate::{
    kube::{
        observation::{ClusterPast, DecisionKind, JobEnd, KueueWorkload},
        record::{missed_runs, workload_tracker::WorkloadTracker},
    },
    model::{LocalName, Outcome, Phase, PodSet, Submission, Time},
    review::{self, Result, Review},
};

impl ClusterTracker {
    /// Takes what Events and Jobs tell, to fill the gap before the next list of Workloads.
    pub fn fill_from(&mut self, past: ClusterPast) {
        self.past = past;
    }

    /// Finds the Workloads that Events show at work since a gap began, and that the log has never heard of.
    pub fn recall_unlogged(&mut self, review: &Review<'_>, since: Time) -> Result<()> {
        for (uid, key) in self.past.workloads_since(since) {
            if !self.workloads.contains_key(&uid) && review::workload_by_uid(review, uid)?.is_none() {
                self.unlogged.push((uid, key.clone()));
            }
        }
        Ok(())
    }

    /// Adds the admissions and evictions that only Events tell of. `observed` is `None` for a deleted Workload.
    pub(super) fn fill_missed_runs(&mut self, uid: Uuid, observed: Option<&KueueWorkload>) {
        let is_recorded = !self.scheduled.contains(&uid);
        let Some(tracker) = self.workloads.get_mut(&uid).filter(|it| is_recorded && it.phase != Phase::Finished) else {
            return;
        };
        let all = self.past.decisions(uid);
        let mut missed = missed_runs::after_log(&all, &tracker.logged_so_far());
        if let Some(observed) = observed {
            tracker.update_requests(observed);
            missed = missed_runs::before_status(missed, observed);
        }
        let submission = tracker.submission.clone();
        let granted = observed.and_then(|observed| observed.reservation.as_ref()).map(|held| &*held.granted);
        for decision in missed {
            let eviction = match &decision.kind {
                DecisionKind::Evicted(eviction) => Some(eviction),
                DecisionKind::Reserved(_) => None,
            };
            let names = self.eviction_names(&submission, eviction);
            let Some(tracker) = self.workloads.get_mut(&uid) else { return };
            match &decision.kind {
                DecisionKind::Evicted(eviction) => tracker.evict_from_event(eviction, &names),
                DecisionKind::Reserved(queue) => {
                    let mut known = tracker.last_admission().into_iter().chain(granted.cloned());
                    let admission = known.find(|admission| admission.cluster_queue == *queue).unwrap_or_else(|| {
                        missed_runs::on_first_flavors(&self.objects, queue, &tracker.request().pod_sets)
                    });
                    tracker.admit_from_event(admission, decision.time.whole_seconds(), &names);
                }
            }
        }
    }

    /// Tracks the Workloads that came and went within a gap. What they asked for is lost, but not whom they preempted.
    pub(super) fn track_vanished_workloads(&mut self) {
        for (uid, key) in std::mem::take(&mut self.unlogged) {
            let Some(first) = self.past.decisions(uid).first().map(|decision| decision.time.whole_seconds()) else {
                continue;
            };
            // Two live workloads cannot have one name.
            if self.workloads.contains_key(&uid) || self.uid_by_key.contains_key(&key) {
                continue;
            }
            let pod_sets = [PodSet::simple(1, Vec::new())].into();
            let plain = Submission::plain(key.clone(), uid, LocalName::trusted(UNKNOWN), pod_sets);
            let mut tracker =
                WorkloadTracker::submitted(Arc::new(Submission { grace_period: None, ..plain }), Some(first));
            tracker.explain_last_fact("known only from Kubernetes Events, which do not say what it asked for");
            self.uid_by_key.insert(key, uid);
            self.workloads.insert(uid, tracker);
        }
    }

    /// Adds the end of a Workload that was deleted within a gap, at its job's own time if that is known.
    pub(super) fn finish_from_past(&mut self, uid: Uuid) {
        let Some(tracker) = self.workloads.get_mut(&uid).filter(|_| !self.scheduled.contains(&uid)) else { return };
        // An end before the Workload's last change is that of an earlier job of the same name.
        let last_change = tracker.logged_so_far().last_change;
        match self.past.end_of(&tracker.submission).filter(|end| Some(end.time) >= last_change) {
            Some(JobEnd { time, outcome: Some(outcome) }) => {
                tracker.finish(Some(time), outcome, Some("known from its Job"))
            }
            Some(JobEnd { time, outcome: None }) => {
                tracker.finish(
                    Some(time),
                    Outcome::Deleted,
                    Some("it ended at this time, but the cluster no longer says how"),
                );
            }
            None => {}
        }
    }
}
