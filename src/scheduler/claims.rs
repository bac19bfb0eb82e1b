//! The first part of a cycle: claims lapse, or are served (rules K4, K5).

use std::sync::Arc;

use super::{Mode, Recorder, judge::Judge};
use crate::{
    model::{AdmissionEvidence, AdmissionRule, Event, LapseReason},
    state::{Draft, Seat, Slot, State, TreeId},
};

pub(super) fn lapse(draft: &mut Draft<'_>, tree: TreeId) {
    let claims: Vec<Slot> = draft.state().tree(tree).claims.values().rev().copied().collect();
    for slot in claims {
        if let Some(reason) = lapse_reason(draft.state(), slot) {
            draft.record(Event::ClaimLapsed { workload: draft.state().workloads()[slot].key().clone(), reason });
        }
    }
}

fn lapse_reason(state: &State, slot: Slot) -> Option<LapseReason> {
    let Seat { place, charge, .. } = state.workloads().seat(slot)?;
    let (book, (queue, withheld)) = (state.tree(place.tree), state.queueing(&state.workloads()[slot]));
    if withheld.is_some() || queue.is_none_or(|queue| queue.place != *place) {
        return Some(LapseReason::NotQueued);
    }
    if charge.iter().any(|item| !book.tree[item.cell].listed) {
        return Some(LapseReason::FlavorRemoved);
    }
    let mut others = book.planned.clone();
    others.remove(&book.tree, charge);
    (!others.fits(&book.tree, charge)).then_some(LapseReason::QuotaGone)
}

/// Returns those who were admitted.
pub(super) fn serve(draft: &mut Draft<'_>, tree: TreeId, recorder: &mut Recorder) -> Vec<Slot> {
    let mut claims: Vec<Slot> = draft.state().tree(tree).claims.values().copied().collect();
    claims.retain(|slot| admission(draft, *slot, recorder).map(|event| draft.record(event)).is_some());
    claims
}

fn admission(draft: &Draft<'_>, slot: Slot, recorder: &mut Recorder) -> Option<Event> {
    let state = draft.state();
    let (workload, Seat { place, charge, .. }) = (&state.workloads()[slot], state.workloads().seat(slot)?);
    let book = state.tree(place.tree);
    if !book.present.fits(&book.tree, charge) {
        return None;
    }
    let mut others = book.planned.clone();
    others.remove(&book.tree, charge);
    let mut judge = Judge::new(state, place.tree, others, (draft.now(), draft.stamp()), recorder);
    let fresh = judge.nominate(workload, place.node, &state.menu(state.node_at(*place), &workload.submission.pod_sets));
    let (grant, charge) = if fresh.mode == Mode::Fit && book.present.fits(&book.tree, &fresh.usage) {
        (Arc::new(judge.grant(&fresh)), &fresh.usage)
    } else {
        (workload.grant()?.clone(), charge)
    };
    let heights = charge.iter().map(|item| judge.base.borrowing_height(&book.tree, item.cell, item.amount));
    let evidence = Box::new(AdmissionEvidence {
        rule: AdmissionRule::ClaimServed,
        borrowing_height: heights.max().unwrap_or(0),
        ours: Some(judge.gaining(place.node, charge)),
        rival: None,
    });
    Some(Event::WorkloadAdmitted {
        workload: workload.key().clone(),
        attempt: workload.attempt.saturating_add(1),
        grant,
        evidence: Some(evidence),
    })
}
