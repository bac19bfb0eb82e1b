//! Large workloads that wait while small ones pass.
//!
//! Admissions are counted by tree, resource and class of size. So a wait costs two readings of those counts, however long it is.

use std::collections::{BTreeMap, HashMap};

use super::findings::{Findings, finding};
use crate::{
    api::{AuditThresholds, Finding, FindingDetails, FindingKind, WaitEnd},
    model::{
        Admission, Amount, Entry, Event, Millis, Phase, QueueName, QuotaNodeKey, ResourceName, Seq, Time, WorkloadKey,
    },
    review::explain::never_fits,
    state::{QuotaNodeRef, State, Workload},
};

/// One resource in one quota tree, which is named by its root.
#[derive(Clone, PartialEq, Eq, Hash)]
struct TreeResource {
    root: QuotaNodeKey,
    resource: ResourceName,
}

/// Watches how many smaller workloads are admitted during each wait.
pub(super) struct StarvationCheck {
    /// The shortest wait that counts as starving.
    min_wait: Millis,
    /// How many workloads of each class of size have been admitted.
    admitted: HashMap<TreeResource, [u64; 64]>,
    waits: BTreeMap<WorkloadKey, OpenWait>,
}

struct OpenWait {
    began: Time,
    seq: Seq,
    queue: QueueName,
    /// The resource of which the workload needs the largest part of its tree.
    dominant: TreeResource,
    size: Amount,
    /// How many smaller workloads had been admitted when the wait began.
    smaller_before: u64,
}

impl StarvationCheck {
    /// Begins with the state at the start of the span.
    pub fn new(state: &State, from: Time, min_wait: Millis) -> Self {
        let mut check = Self { min_wait, admitted: HashMap::new(), waits: BTreeMap::new() };
        for workload in state.workloads().iter() {
            check.begin_wait(state, workload, from);
        }
        check
    }

    /// Takes in the next entry, with the state after it.
    pub fn observe(&mut self, entry: &Entry, state: &State, findings: &mut Findings) {
        for (_, event) in &entry.events {
            match event {
                Event::WorkloadSubmitted { .. }
                | Event::WorkloadReleased { .. }
                | Event::WorkloadWithheld { reason: None, .. }
                | Event::WorkloadUpdated { active: true, .. } => {
                    if let Some(workload) = event.workload().and_then(|key| state.workload(key)) {
                        self.begin_wait(state, workload, entry.time);
                    }
                }
                Event::WorkloadAdmitted { workload, admission, .. } => {
                    self.end_wait(workload, entry.time, WaitEnd::Admitted, findings);
                    self.count_admission(state, admission);
                }
                Event::WorkloadResized { workload, .. } => {
                    // A wait is judged by the workload's size, so another size begins another wait.
                    self.end_wait(workload, entry.time, WaitEnd::StillWaiting, findings);
                    if let Some(workload) = state.workload(workload) {
                        self.begin_wait(state, workload, entry.time);
                    }
                }
                Event::WorkloadFinished { workload, .. }
                | Event::WorkloadWithheld { workload, reason: Some(_) }
                | Event::WorkloadUpdated { workload, active: false, .. } => {
                    self.end_wait(workload, entry.time, WaitEnd::Withdrawn, findings);
                }
                _ => {}
            }
        }
    }

    /// Reports the workloads that still starve at the end of the span.
    pub fn finish(mut self, to: Time, state: &State, findings: &mut Findings) {
        let long_waits = self.waits.iter().filter(|(_, wait)| to - wait.began >= self.min_wait);
        for key in long_waits.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            // A workload that can never fit is not starved by anybody.
            if state.workload(&key).is_some_and(|workload| never_fits(state, workload).is_none()) {
                self.end_wait(&key, to, WaitEnd::StillWaiting, findings);
            }
        }
    }

    fn count_admission(&mut self, state: &State, admission: &Admission) {
        let Some(queue) = state.queue(&admission.cluster_queue) else { return };
        let mut sizes = BTreeMap::<&ResourceName, Amount>::new();
        for (flavor_resource, amount) in admission.usage() {
            let size = sizes.entry(&flavor_resource.resource).or_default();
            *size = size.saturating_add(*amount);
        }
        for (resource, size) in sizes.into_iter().filter(|(_, size)| *size > 0) {
            let key = TreeResource { root: queue.root().key().clone(), resource: resource.clone() };
            self.admitted.entry(key).or_insert([0; 64])[size_class(size)] += 1;
        }
    }

    fn begin_wait(&mut self, state: &State, workload: &Workload, now: Time) {
        if workload.phase() != Phase::Pending || self.waits.contains_key(workload.key()) {
            return;
        }
        let (Some(queue), None) = state.queueing(workload) else { return };
        let (Some(name), Some((resource, size))) = (queue.queue_name(), dominant_request(workload, queue.root()))
        else {
            return;
        };
        let dominant = TreeResource { root: queue.root().key().clone(), resource };
        let smaller_before = self.admitted_smaller(&dominant, size);
        let wait = OpenWait { began: now, seq: state.seq(), queue: name.clone(), dominant, size, smaller_before };
        self.waits.insert(workload.key().clone(), wait);
    }

    fn end_wait(&mut self, key: &WorkloadKey, now: Time, end: WaitEnd, findings: &mut Findings) {
        let Some(wait) = self.waits.remove(key) else { return };
        let passed = self.admitted_smaller(&wait.dominant, wait.size) - wait.smaller_before;
        if now - wait.began >= self.min_wait && passed >= AuditThresholds::MIN_PASSED {
            findings.add(Finding {
                count: Some(passed),
                cluster_queue: Some(wait.queue),
                workload: Some(key.clone()),
                details: FindingDetails::Starvation { resource: wait.dominant.resource, size: wait.size, end },
                ..finding(FindingKind::Starvation, wait.began..now, wait.seq)
            });
        }
    }

    /// How many workloads of a smaller class than `size` have been admitted so far.
    fn admitted_smaller(&self, key: &TreeResource, size: Amount) -> u64 {
        self.admitted.get(key).map_or(0, |counts| counts[..size_class(size)].iter().sum())
    }
}

/// The classes are the sizes 1, 2, 3 to 4, 5 to 8, and so on.
fn size_class(size: Amount) -> usize {
    size.unsigned_abs().next_power_of_two().ilog2() as usize
}

/// The request with which a workload asks for the largest part of its tree's quota.
fn dominant_request(workload: &Workload, root: QuotaNodeRef<'_>) -> Option<(ResourceName, Amount)> {
    let capacity = root.subtree_quota_by_resource();
    let part = |(resource, size): &(ResourceName, Amount)| {
        capacity.get(resource).map_or(0.0, |all| resource.to_figure(*size as f64).0 / all.0)
    };
    let requests = workload.submission.total_requests().into_iter().filter(|(_, size)| *size > 0);
    requests.max_by(|left, right| part(left).total_cmp(&part(right)))
}
