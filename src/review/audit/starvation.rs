//! Large workloads that wait while small ones pass.
//!
//! Admissions are counted by tree, resource and power of two, so a wait costs two readings, however long it is.

use std::collections::{BTreeMap, HashMap};

use super::{Finding, FindingKind, Findings};
use crate::{
    model::{Amount, Entry, Event, Millis, Phase, QueueName, QuotaNodeKey, ResourceName, Seq, Time, WorkloadKey},
    review::{never_fits, words},
    state::{QuotaNodeRef, State, Workload},
};

pub(super) const MIN_PASSED: u64 = 10;

/// The root of a tree, and a resource.
type Market = (QuotaNodeKey, ResourceName);

pub(super) struct Starvation {
    threshold: Millis,
    admitted: HashMap<Market, [u64; 64]>,
    waiting: BTreeMap<WorkloadKey, Wait>,
}

struct Wait {
    began: Time,
    seq: Seq,
    queue: QueueName,
    /// In the resource of which it needs the largest part.
    market: Market,
    size: Amount,
    passed_before: u64,
}

fn root(queue: QuotaNodeRef<'_>) -> QuotaNodeRef<'_> {
    queue.path().last().unwrap_or(queue)
}

/// Sizes of 1, 2, 3 to 4, 5 to 8 and so on.
fn class(size: Amount) -> usize {
    size.unsigned_abs().next_power_of_two().ilog2() as usize
}

impl Starvation {
    pub fn new(state: &State, from: Time, threshold: Millis) -> Self {
        let mut starvation = Self { threshold, admitted: HashMap::new(), waiting: BTreeMap::new() };
        state.workloads().iter().for_each(|workload| _ = starvation.begin(state, workload, from));
        starvation
    }

    /// `state` is that after the entry.
    pub fn observe(&mut self, entry: &Entry, state: &State, findings: &mut Findings) {
        for (_, event) in &entry.events {
            match event {
                Event::WorkloadSubmitted { .. }
                | Event::WorkloadReleased { .. }
                | Event::WorkloadUpdated { active: true, .. } => {
                    event.workload().and_then(|key| self.begin(state, state.workload(key)?, entry.time));
                }
                Event::WorkloadAdmitted { workload, admission, .. } => {
                    self.end(workload, entry.time, "", findings);
                    let Some(tree) = state.queue(&admission.cluster_queue).map(root) else { continue };
                    let mut sizes = BTreeMap::<&ResourceName, Amount>::new();
                    admission.usage().for_each(|(flavor_resource, amount)| {
                        _ = sizes
                            .entry(&flavor_resource.resource)
                            .and_modify(|size| *size = size.saturating_add(*amount))
                            .or_insert(*amount)
                    });
                    for (resource, size) in sizes.into_iter().filter(|(_, size)| *size > 0) {
                        self.admitted.entry((tree.key().clone(), resource.clone())).or_insert([0; 64])[class(size)] +=
                            1;
                    }
                }
                Event::WorkloadFinished { workload, .. } | Event::WorkloadUpdated { workload, .. } => {
                    self.end(workload, entry.time, " and was then withdrawn", findings)
                }
                _ => {}
            }
        }
    }

    pub fn finish(mut self, to: Time, state: &State, findings: &mut Findings) {
        // One that can never fit is not starved by anybody.
        self.waiting.retain(|key, wait| {
            to - wait.began >= self.threshold && state.workload(key).is_some_and(|it| never_fits(state, it).is_none())
        });
        self.waiting
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| self.end(key, to, " and still waits", findings));
    }

    fn begin(&mut self, state: &State, workload: &Workload, now: Time) -> Option<()> {
        let (Some(queue), None) = state.queueing(Some(workload).filter(|it| it.phase() == Phase::Pending)?) else {
            return None;
        };
        let tree = root(queue);
        let capacity = tree.by_resource(|cell| tree.tree_state.tree[cell].total);
        let part = |(resource, size): &(ResourceName, Amount)| {
            capacity.get(resource).map_or(0.0, |all| resource.natural(*size as f64).0 / all.0)
        };
        let requests = workload.submission.total_requests().into_iter().filter(|(_, size)| *size > 0);
        let (resource, size) = requests.max_by(|left, right| part(left).total_cmp(&part(right)))?;
        let market = (tree.key().clone(), resource);
        let wait = Wait {
            began: now,
            seq: state.seq(),
            queue: queue.queue()?.name.clone(),
            passed_before: self.smaller(&market, size),
            market,
            size,
        };
        self.waiting.entry(workload.key().clone()).or_insert(wait);
        Some(())
    }

    fn smaller(&self, market: &Market, size: Amount) -> u64 {
        self.admitted.get(market).map_or(0, |counts| counts[..class(size)].iter().sum())
    }

    fn end(&mut self, key: &WorkloadKey, now: Time, ending: &str, findings: &mut Findings) {
        let Some(Wait { began, seq, queue, market, size, passed_before }) = self.waiting.remove(key) else { return };
        let passed = self.smaller(&market, size) - passed_before;
        if now - began >= self.threshold && passed >= MIN_PASSED {
            let (needs, length) = (words::amount(&market.1, size), (now - began).rounded());
            let summary = format!(
                "{key}, which needs {needs}, waited {length}{ending}, while {passed} smaller workloads were admitted"
            );
            findings.add(Finding {
                count: Some(passed),
                ..Finding::new(FindingKind::Starvation, (began, now), seq, summary).about(Some(&queue), key)
            });
        }
    }
}
