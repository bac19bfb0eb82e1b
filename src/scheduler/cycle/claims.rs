//! The first part of a cycle: claims lapse, pass to a higher priority, or are served (rules K4 to K6).

use std::sync::Arc;

use super::evidence;
use crate::{
    model::{AdmissionEvidence, AdmissionRule, Event, Grant, LapseReason},
    scheduler::{
        context::{CycleContext, CycleRun},
        nomination::{Nominee, nominate},
        trace::Mode,
        view::TreeView,
    },
    state::{Charge, Draft, NodeId, Seat, Slot, State, TreeId, Usage},
};

/// The claimants of a tree, the earliest claim first.
fn claimants(draft: &Draft<'_>, tree: TreeId) -> Vec<Slot> {
    draft.state().tree(tree).claims.values().copied().collect()
}

fn view<'a>(draft: &'a Draft<'_>, tree: TreeId) -> TreeView<'a> {
    TreeView::new(draft.state(), tree, draft.now(), draft.stamp())
}

fn planned_without(view: &TreeView<'_>, claim: &Charge) -> Usage {
    let mut usage = view.book.planned.clone();
    usage.remove(view.tree, claim);
    usage
}

/// Ends the claims that can no longer be served (rule K4).
pub(super) fn lapse(draft: &mut Draft<'_>, tree: TreeId) {
    for slot in claimants(draft, tree).into_iter().rev() {
        if let Some(reason) = lapse_reason(&view(draft, tree), slot) {
            draft.record(lapsed(draft.state(), slot, reason));
        }
    }
}

fn lapsed(state: &State, slot: Slot, reason: LapseReason) -> Event {
    Event::ClaimLapsed { workload: state.workloads()[slot].key().clone(), reason }
}

fn lapse_reason(view: &TreeView<'_>, slot: Slot) -> Option<LapseReason> {
    let Seat { place, charge, .. } = view.state.workloads().seat(slot)?;
    let (queue, withheld) = view.state.queueing(view.workload(slot));
    if withheld.is_some() || queue.is_none_or(|queue| queue.place != *place) {
        Some(LapseReason::NotQueued)
    } else if charge.iter().any(|item| !view.tree[item.cell].listed) {
        Some(LapseReason::FlavorRemoved)
    } else if !planned_without(view, charge).fits(view.tree, charge) {
        Some(LapseReason::QuotaGone)
    } else {
        None
    }
}

/// Passes claims that still wait for their room to workloads of higher priority that need it (rule K6).
pub(super) fn hand_over(draft: &mut Draft<'_>, tree: TreeId, run: &mut CycleRun<'_>) {
    for slot in claimants(draft, tree).into_iter().rev() {
        if let Some(new_claim) = claim_of_higher_priority(view(draft, tree), slot, run) {
            draft.record(lapsed(draft.state(), slot, LapseReason::Outranked));
            draft.record(new_claim);
        }
    }
}

fn claim_of_higher_priority(view: TreeView<'_>, claimant: Slot, run: &mut CycleRun<'_>) -> Option<Event> {
    let Seat { place, charge, .. } = view.state.workloads().seat(claimant)?;
    let first = view.book.queue(place.node).line.firsts().next()?;
    let workload = view.workload(first.slot);
    if workload.priority <= view.workload(claimant).priority || view.book.present.fits(view.tree, charge) {
        return None;
    }
    let nominee = Nominee::new(workload, place.node, view.state.menu_of(first, *place));
    if nominate(&mut CycleContext::new(view, view.book.planned.clone(), run), nominee).can_act() {
        return None;
    }
    let mut context = CycleContext::new(view, planned_without(&view, charge), run);
    let nomination = nominate(&mut context, nominee);
    (nomination.mode == Mode::Fit).then(|| Event::QuotaClaimed {
        workload: workload.key().clone(),
        grant: Arc::new(nomination.grant(&view)),
        evidence: admission_evidence(
            &view,
            &mut context.scratch,
            AdmissionRule::RoomComing,
            place.node,
            &nomination.usage,
        ),
    })
}

/// Admits the claimants whose room has come free, and returns them (rule K5).
pub(super) fn serve(draft: &mut Draft<'_>, tree: TreeId, run: &mut CycleRun<'_>) -> Vec<Slot> {
    let mut served = Vec::new();
    for slot in claimants(draft, tree) {
        if let Some(admitted) = admission(view(draft, tree), slot, run) {
            draft.record(admitted);
            served.push(slot);
        }
    }
    served
}

fn admission(view: TreeView<'_>, claimant: Slot, run: &mut CycleRun<'_>) -> Option<Event> {
    let TreeView { state, book, tree, .. } = view;
    let workload = view.workload(claimant);
    let Seat { place, charge: claim, .. } = state.workloads().seat(claimant)?;
    let claimed = workload.grant()?;
    let claim_fits = book.present.fits(tree, claim);
    let mut others = planned_without(&view, claim);
    if !claim_fits {
        for stopping in book.stopping.values().filter_map(|slot| state.workloads().seat(*slot)) {
            others.add(tree, &stopping.charge);
        }
    }
    let menu = state.menu(state.node_at(*place), &workload.submission.pod_sets);
    let mut context = CycleContext::new(view, others, run);
    let fresh = nominate(&mut context, Nominee::new(workload, place.node, &menu));
    let mut admitted_as = claim_fits.then(|| (claimed.clone(), claim));
    if fresh.mode == Mode::Fit && book.present.fits(tree, &fresh.usage) {
        let grant = fresh.grant(&view);
        let borrows_to_grow = pods(&grant) > pods(claimed) && fresh.height > 0;
        let shrinks_early = pods(&grant) < pods(claimed) && !claim_fits;
        if !borrows_to_grow && !shrinks_early {
            admitted_as = Some((Arc::new(grant), &fresh.usage));
        }
    }
    let (grant, charge) = admitted_as?;
    Some(Event::WorkloadAdmitted {
        workload: workload.key().clone(),
        attempt: workload.attempt.saturating_add(1),
        grant,
        evidence: Some(admission_evidence(&view, &mut context.scratch, AdmissionRule::ClaimServed, place.node, charge)),
    })
}

fn pods(grant: &Grant) -> u64 {
    grant.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum()
}

fn admission_evidence(
    view: &TreeView<'_>,
    usage: &mut Usage,
    rule: AdmissionRule,
    queue: NodeId,
    charge: &Charge,
) -> Box<AdmissionEvidence> {
    let heights = charge.iter().map(|item| usage.borrowing_height(view.tree, item.cell, item.amount));
    let borrowing_height = heights.max().unwrap_or(0);
    Box::new(AdmissionEvidence {
        rule,
        borrowing_height,
        ours: Some(evidence::gaining(view, usage, queue, charge)),
        rival: None,
    })
}
