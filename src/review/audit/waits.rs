//! Waits that should not be: within nominal quota, beside idle capacity, or for want of tries.

use std::collections::BTreeMap;

use super::{Finding, FindingKind, Findings};
use crate::{
    model::{Millis, QueueName, Seq, Time, WorkloadKey},
    scheduler::{self, MAX_TRIES},
    state::{CellAmount, FlavorOptions, QuotaNodeRef, ResourceVector, State, Workload},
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
                FindingKind::IdleOnOtherFlavor => format!(
                    "For {length}, work of {queue} waited for one flavor while another, which it is not eligible for, had \
                     room for it, beginning with {workload}"
                ),
                _ => format!(
                    "For {length}, capacity lay idle that would have held work of {queue}, beginning with {workload}"
                ),
            };
            findings.add(Finding::new(kind, (began, end), seq, summary).about(Some(&queue), &workload));
        }
    }
}

/// Whether a queue has work waiting that its nominal quota covers.
pub fn waits_within_quota(state: &State, now: Time, queue: QuotaNodeRef<'_>) -> bool {
    wrongs(state, now, queue).iter().any(|(kind, _, _)| *kind == FindingKind::WaitedWithinQuota)
}

/// What is wrong in a queue at one moment, each with the workload that it is wrong for.
fn wrongs<'a>(state: &'a State, now: Time, node: QuotaNodeRef<'a>) -> Vec<(FindingKind, &'a QueueName, &'a Workload)> {
    let Some(queue) = node.queue().filter(|_| node.workloads().pending() > 0) else { return Vec::new() };
    let tree_state = node.tree_state;
    let tree = &*tree_state.tree;
    let is_free =
        |item: &CellAmount| tree_state.planned.has_room_for(tree, item) && tree_state.present.has_room_for(tree, item);
    let mut wrongs = Vec::new();
    for slot in tree_state.claims.values() {
        let Some(index_entry) =
            state.workloads().index_entry(*slot).filter(|index_entry| index_entry.place == node.place)
        else {
            continue;
        };
        let claimant = &state.workloads()[*slot];
        if index_entry.resources.iter().all(|item| tree_state.planned[item.cell] <= tree[item.cell].nominal) {
            wrongs.push((FindingKind::WaitedWithinQuota, &queue.name, claimant));
        }
        let options = state.options(node, &claimant.submission.pod_sets);
        if has_flavors(node, claimant, &options, Flavors::Eligible, is_free) {
            wrongs.push((FindingKind::IdleCapacity, &queue.name, claimant));
        }
    }
    for first in node.workloads().line.firsts() {
        let workload = &state.workloads()[first.slot];
        let options = state.options_of(first, node.place);
        let is_within_nominal =
            |item: &CellAmount| item.amount == 0 || tree_state.planned.stays_within_nominal(tree, item);
        if has_flavors(node, workload, options, Flavors::Eligible, is_within_nominal) {
            wrongs.push((FindingKind::WaitedWithinQuota, &queue.name, workload));
        }
        if has_flavors(node, workload, options, Flavors::Eligible, is_free) {
            wrongs.push((FindingKind::IdleCapacity, &queue.name, workload));
        } else if has_flavors(node, workload, options, Flavors::All, is_free) {
            wrongs.push((FindingKind::IdleOnOtherFlavor, &queue.name, workload));
        }
        if workload.tries >= MAX_TRIES
            && !scheduler::could_act(state, now, workload, node.place)
            && scheduler::could_act(state, now, &Workload { tries: 0, ..workload.clone() }, node.place)
        {
            wrongs.push((FindingKind::HeldBackByTries, &queue.name, workload));
        }
    }
    wrongs
}

/// The flavors that a workload is tried on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flavors {
    /// Those that its node selector, affinity and tolerations allow.
    Eligible,
    All,
}

/// Whether each pod set has a flavor whose every pair passes a test, with any one of the pod sets choosing first.
///
/// An audit does not take the scheduler's word, so this does not use the scheduler's assignment of flavors.
fn has_flavors(
    node: QuotaNodeRef<'_>,
    workload: &Workload,
    options: &FlavorOptions,
    flavors: Flavors,
    passes: impl Fn(&CellAmount) -> bool,
) -> bool {
    let pod_sets = &workload.submission.pod_sets;
    let add_pod_set = |mut resources: ResourceVector, index: usize| {
        let count = pod_sets[index].count;
        if options.0[index].uncovered.is_some() && count > 0 {
            return None;
        }
        for group in &options.0[index].groups {
            let offers = group.flavors.iter().filter(|offer| flavors == Flavors::All || offer.mismatch.is_none());
            let mut grown = offers.map(|offer| {
                let mut grown = resources.clone();
                for (cell, per_pod) in offer.cells.iter().zip(&group.per_pod) {
                    grown.add(&node.tree_state.tree, *cell, per_pod.saturating_mul(count.into()));
                }
                grown
            });
            resources = grown.find(|grown| grown.iter().all(&passes))?;
        }
        Some(resources)
    };
    (0..pod_sets.len()).any(|first| {
        let mut order = std::iter::once(first).chain((0..pod_sets.len()).filter(|index| *index != first));
        order.try_fold(ResourceVector::default(), add_pod_set).is_some()
    })
}
