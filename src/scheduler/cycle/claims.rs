//! The first part of a cycle: claims lapse, pass to a higher priority, or are served (rules K4 to K6).
//!
//! A *claim* keeps room for a pending workload while those who hold that room are still stopping.

use std::sync::Arc;

use super::evidence;
use crate::{
    model::{Admission, AdmissionEvidence, AdmissionRule, Event, LapseReason},
    scheduler::{
        context::{CycleContext, CycleRun},
        nomination::{Nominee, nominate},
        trace::AssignmentMode,
        view::{RecheckTime, TreeView},
    },
    state::{EntryBuilder, IndexEntry, QuotaNodeId, ResourceVector, Slot, State, TreeId, TreeUsage},
};

/// The claimants of a tree, the earliest claim first.
fn claimants(builder: &EntryBuilder<'_>, tree: TreeId) -> Vec<Slot> {
    builder.state().tree(tree).claims.values().copied().collect()
}

fn view<'a>(builder: &'a EntryBuilder<'_>, tree: TreeId) -> TreeView<'a> {
    TreeView::new(builder.state(), tree, builder.now(), builder.cycle_id())
}

fn planned_without(view: &TreeView<'_>, claim: &ResourceVector) -> TreeUsage {
    let mut usage = view.tree_state.planned.clone();
    usage.remove(view.tree, claim);
    usage
}

/// Ends the claims that can no longer be served (rule K4).
pub(super) fn lapse(builder: &mut EntryBuilder<'_>, tree: TreeId, run: &mut CycleRun<'_>) {
    for slot in claimants(builder, tree).into_iter().rev() {
        if let Some(reason) = lapse_reason(&view(builder, tree), slot, &mut run.recheck) {
            builder.record(lapsed(builder.state(), slot, reason));
        }
    }
}

fn lapsed(state: &State, slot: Slot, reason: LapseReason) -> Event {
    Event::ClaimLapsed { workload: state.workloads()[slot].key().clone(), reason }
}

fn lapse_reason(view: &TreeView<'_>, slot: Slot, recheck: &mut RecheckTime) -> Option<LapseReason> {
    let IndexEntry { location, resources, .. } = view.state.workloads().index_entry(slot)?;
    let (queue, withheld) = view.state.queueing(view.workload(slot));
    if withheld.is_some() || queue.is_none_or(|queue| queue.location != *location) {
        Some(LapseReason::NotQueued)
    } else if resources.iter().any(|item| !view.tree[item.cell].listed) {
        Some(LapseReason::FlavorRemoved)
    } else if resources
        .iter()
        .any(|item| view.drain_in_the_way(view.workload(slot), location.node, item.cell, recheck).is_some())
    {
        Some(LapseReason::FlavorDrained)
    } else if !planned_without(view, resources).fits(view.tree, resources) {
        Some(LapseReason::QuotaGone)
    } else {
        None
    }
}

/// Passes claims that still wait for their room to workloads of higher priority that need it (rule K6).
pub(super) fn hand_over(builder: &mut EntryBuilder<'_>, tree: TreeId, run: &mut CycleRun<'_>) {
    for slot in claimants(builder, tree).into_iter().rev() {
        if let Some(new_claim) = claim_of_higher_priority(view(builder, tree), slot, run) {
            builder.record(lapsed(builder.state(), slot, LapseReason::Outranked));
            builder.record(new_claim);
        }
    }
}

/// The claim that replaces a waiting one, if the first workload of the claimant's queue has a higher priority, cannot
/// act, and would fit in the claim's room. Otherwise the claimant might start only to be preempted by it.
fn claim_of_higher_priority(view: TreeView<'_>, claimant: Slot, run: &mut CycleRun<'_>) -> Option<Event> {
    let IndexEntry { location, resources, .. } = view.state.workloads().index_entry(claimant)?;
    let first = view.tree_state.queue(location.node).pending_queue.class_heads().next()?;
    let workload = view.workload(first.slot);
    if workload.priority <= view.workload(claimant).priority || view.tree_state.present.fits(view.tree, resources) {
        return None;
    }
    let nominee = Nominee::new(workload, location.node, view.state.flavor_options_of(first, *location));
    if nominate(&mut CycleContext::new(view, view.tree_state.planned.clone(), run), nominee).can_act() {
        return None;
    }
    let mut context = CycleContext::new(view, planned_without(&view, resources), run);
    let nomination = nominate(&mut context, nominee);
    (nomination.mode == AssignmentMode::Fit).then(|| Event::QuotaClaimed {
        workload: workload.key().clone(),
        admission: Arc::new(nomination.admission(&view)),
        evidence: admission_evidence(
            &view,
            &mut context.scratch,
            AdmissionRule::RoomComing,
            location.node,
            &nomination.usage,
        ),
    })
}

/// Admits the claimants whose room has come free, and returns them (rule K5).
pub(super) fn serve(builder: &mut EntryBuilder<'_>, tree: TreeId, run: &mut CycleRun<'_>) -> Vec<Slot> {
    let mut served = Vec::new();
    for slot in claimants(builder, tree) {
        if let Some(admitted) = admission_of_claimant(view(builder, tree), slot, run) {
            builder.record(admitted);
            served.push(slot);
        }
    }
    served
}

/// The admission of a claimant, if there is room for it now.
///
/// Things may have changed since the claim, so the workload is nominated afresh, and gets the fresh flavors and counts
/// if they fit. But it may not borrow in order to grow beyond its claim, and it does not settle for fewer pods while
/// its claim is still coming free. Otherwise it is admitted as claimed, once that fits.
fn admission_of_claimant(view: TreeView<'_>, claimant: Slot, run: &mut CycleRun<'_>) -> Option<Event> {
    let TreeView { state, tree_state, tree, .. } = view;
    let workload = view.workload(claimant);
    let IndexEntry { location, resources: claim, .. } = state.workloads().index_entry(claimant)?;
    let claimed = workload.admission()?;
    let claim_fits = tree_state.present.fits(tree, claim);
    let mut others = planned_without(&view, claim);
    if !claim_fits {
        for stopping in tree_state.stopping.values().filter_map(|slot| state.workloads().index_entry(*slot)) {
            others.add(tree, &stopping.resources);
        }
    }
    let options = state.flavor_options(state.node_at(*location), &workload.submission.pod_sets);
    let mut context = CycleContext::new(view, others, run);
    let fresh = nominate(&mut context, Nominee::new(workload, location.node, &options));
    let mut admitted_as = claim_fits.then(|| (claimed.clone(), claim));
    if fresh.mode == AssignmentMode::Fit && tree_state.present.fits(tree, &fresh.usage) {
        let admission = fresh.admission(&view);
        let borrows_to_grow = pod_count(&admission) > pod_count(claimed) && fresh.height > 0;
        let shrinks_early = pod_count(&admission) < pod_count(claimed) && !claim_fits;
        if !borrows_to_grow && !shrinks_early {
            admitted_as = Some((Arc::new(admission), &fresh.usage));
        }
    }
    let (admission, resources) = admitted_as?;
    Some(Event::WorkloadAdmitted {
        workload: workload.key().clone(),
        attempt: workload.attempt.saturating_add(1),
        admission,
        evidence: Some(admission_evidence(
            &view,
            &mut context.scratch,
            AdmissionRule::ClaimServed,
            location.node,
            resources,
        )),
    })
}

fn pod_count(admission: &Admission) -> u64 {
    admission.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum()
}

fn admission_evidence(
    view: &TreeView<'_>,
    usage: &mut TreeUsage,
    rule: AdmissionRule,
    queue: QuotaNodeId,
    resources: &ResourceVector,
) -> Box<AdmissionEvidence> {
    let heights = resources.iter().map(|item| usage.borrowing_height(view.tree, item.cell, item.amount));
    let borrowing_height = heights.max().unwrap_or(0);
    Box::new(AdmissionEvidence {
        rule,
        borrowing_height,
        ours: Some(evidence::share_gain(view, usage, queue, resources)),
        rival: None,
        backfill: None,
    })
}
