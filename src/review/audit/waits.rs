//! Waits that should not be: within nominal quota, beside idle capacity, or for want of tries.

use std::collections::BTreeMap;

use super::{Finding, FindingKind, Findings};
use crate::{
    model::{Millis, QueueName, Seq, Time, WorkloadKey},
    scheduler::{self, MAX_TRIES},
    state::{Charge, Item, Menu, NodeRef, State, Total, Workload},
};

/// The state is looked at no more often than this, so the ends of a wait are good to about as much.
const RESOLUTION: Millis = Millis::SECOND.times(5);

pub(super) struct Waits {
    min_wait: Millis,
    /// Since when the state has been as it is.
    since: Time,
    looked: Option<Time>,
    open: BTreeMap<(FindingKind, QueueName), Episode>,
}

struct Episode {
    began: Time,
    seq: Seq,
    workload: WorkloadKey,
}

impl Waits {
    pub fn new(min_wait: Millis, from: Time) -> Self {
        Self { min_wait, since: from, looked: None, open: BTreeMap::new() }
    }

    /// The state has been so until `until`.
    pub fn hold_until(&mut self, until: Time, state: &State, findings: &mut Findings) {
        let since = self.since;
        self.since = since.max(until);
        if until <= since || self.looked.is_some_and(|looked| until - looked < RESOLUTION.min(self.min_wait)) {
            return;
        }
        self.looked = Some(until);
        let mut earlier = std::mem::take(&mut self.open);
        for (kind, queue, workload) in state.nodes().flat_map(|node| wrongs(state, since, node)) {
            let new = || Episode { began: since, seq: state.seq(), workload: workload.key().clone() };
            let key = (kind, queue.clone());
            self.open.entry(key.clone()).or_insert_with(|| earlier.remove(&key).unwrap_or_else(new));
        }
        self.close(earlier, since, findings);
    }

    pub fn finish(mut self, to: Time, state: &State, findings: &mut Findings) {
        self.looked = None;
        self.hold_until(to, state, findings);
        let open = std::mem::take(&mut self.open);
        self.close(open, to, findings);
    }

    fn close(&self, episodes: BTreeMap<(FindingKind, QueueName), Episode>, end: Time, findings: &mut Findings) {
        for ((kind, queue), Episode { began, seq, workload }) in episodes {
            let length = (end - began).rounded();
            let summary = match kind {
                FindingKind::HeldBackByTries => format!("For {length}, rule L1 kept {workload} from preempting again"),
                _ if end - began < self.min_wait => continue,
                FindingKind::WaitedWithinQuota => {
                    format!("For {length}, {queue} waited for what its nominal quota covers, beginning with {workload}")
                }
                _ => format!(
                    "For {length}, capacity lay idle that would have held work of {queue}, beginning with {workload}"
                ),
            };
            findings.add(Finding::new(kind, (began, end), seq, summary).about(Some(&queue), &workload));
        }
    }
}

/// Whether a queue has work waiting that its nominal quota covers.
pub fn waits_within_quota(state: &State, now: Time, queue: NodeRef<'_>) -> bool {
    wrongs(state, now, queue).iter().any(|(kind, _, _)| *kind == FindingKind::WaitedWithinQuota)
}

/// What is wrong in a queue at one moment, each with the workload that it is wrong for.
fn wrongs<'a>(state: &'a State, now: Time, node: NodeRef<'a>) -> Vec<(FindingKind, &'a QueueName, &'a Workload)> {
    let Some(queue) = node.queue().filter(|_| node.workloads().pending() > 0) else { return Vec::new() };
    let (book, tree, mut wrongs) = (node.book, &*node.book.tree, Vec::new());
    for slot in book.claims.values() {
        let own = state.workloads().seat(*slot).filter(|seat| seat.place == node.place);
        if own.is_some_and(|seat| seat.charge.iter().all(|item| book.planned[item.cell] <= tree[item.cell].nominal)) {
            wrongs.push((FindingKind::WaitedWithinQuota, &queue.name, &state.workloads()[*slot]));
        }
    }
    for first in node.workloads().line.firsts() {
        let workload = &state.workloads()[first.slot];
        let menu = first.menu.get_or_init(|| state.menu(node, &workload.submission.pod_sets));
        let within_nominal =
            has_flavors(node, workload, menu, |item| item.amount == 0 || book.planned.stays_within_nominal(tree, item));
        let is_free = |item: &Item| {
            Total::from(item.amount)
                <= book.planned.available(tree, item.cell).min(book.present.available(tree, item.cell))
        };
        let held_back = workload.tries >= MAX_TRIES
            && !scheduler::could_act(state, now, workload, node.place)
            && scheduler::could_act(state, now, &Workload { tries: 0, ..workload.clone() }, node.place);
        let kinds = [
            (FindingKind::WaitedWithinQuota, within_nominal),
            (FindingKind::IdleCapacity, has_flavors(node, workload, menu, is_free)),
            (FindingKind::HeldBackByTries, held_back),
        ];
        wrongs.extend(kinds.into_iter().filter(|(_, holds)| *holds).map(|(kind, _)| (kind, &queue.name, workload)));
    }
    wrongs
}

/// Whether each pod set has a flavor whose every pair passes a test. An audit does not take the scheduler's word.
fn has_flavors(node: NodeRef<'_>, workload: &Workload, menu: &Menu, passes: impl Fn(&Item) -> bool) -> bool {
    let mut charge = Charge::default();
    workload.submission.pod_sets.iter().zip(&menu.0).all(|(pod_set, menu)| {
        (menu.uncovered.is_none() || pod_set.count == 0)
            && menu.groups.iter().all(|group| {
                let mut grown = group.flavors.iter().filter(|offer| offer.mismatch.is_none()).map(|offer| {
                    let mut grown = charge.clone();
                    let amounts = offer.cells.iter().zip(&group.per_pod);
                    amounts.for_each(|(cell, per_pod)| {
                        grown.add(&node.book.tree, *cell, per_pod.saturating_mul(pod_set.count.into()))
                    });
                    grown
                });
                grown.find(|grown| grown.iter().all(&passes)).map(|grown| charge = grown).is_some()
            })
    })
}
