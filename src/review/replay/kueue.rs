//! Whether fairlog's rules agree with a decision that Kueue took.

use std::collections::BTreeSet;

use super::Retraced;
use crate::{
    api::Judgement,
    model::{Admission, Event, FlavorResource, Time},
    review::{error::Result, reader::Review},
    scheduler::{DecisionTrace, Examination, ProspectiveAdmission, TraceFocus},
    state::{State, WorkloadStatus},
    store::projections::LoggedEvent,
};

/// Judges the workload that Kueue admitted, or that it preempted for, as if that workload's turn had come.
pub(super) fn judge(review: &Review<'_>, decision: &LoggedEvent) -> Result<Retraced> {
    let state = review.reader.state_at(decision.entry().first.previous())?;
    let mut trace = DecisionTrace::new(TraceFocus::default());
    let judgement = judgement(&state, decision.time(), decision.event(), &mut trace).unwrap_or(Judgement::Unknown);
    let (steps, truncated) = trace.into_steps();
    Ok(Retraced { steps, truncated, opinion: Some(judgement.into()), ..Retraced::default() })
}

/// `None` if the record lacks the waiting workload or the victim's run.
fn judgement(state: &State, now: Time, decision: &Event, trace: &mut DecisionTrace) -> Option<Judgement> {
    let (key, kueues_admission, kueues_victim) = match decision {
        Event::WorkloadAdmitted { workload, admission, .. } => (workload, Some(admission), None),
        Event::WorkloadPreempted(preempted) => (&preempted.by, None, Some(&preempted.workload)),
        _ => return None,
    };
    let workload = state.workload(key).filter(|workload| workload.status == WorkloadStatus::Waiting)?;
    if let Some(victim) = kueues_victim {
        state.workload(victim)?.held()?;
    }
    let ours = match state.queueing(workload) {
        (Some(queue), None) => Examination::new(queue, workload).would_get(now, trace),
        (_, withheld) => return Some(Judgement::Withheld(key.clone(), withheld)),
    };
    let Some(ProspectiveAdmission { admission, victims }) = ours else { return Some(Judgement::NoRoom(key.clone())) };
    Some(match (kueues_admission, kueues_victim) {
        (_, Some(victim)) if victims.contains(victim) => {
            Judgement::SameVictim { preemptor: key.clone(), victim: victim.clone() }
        }
        _ if !victims.is_empty() => Judgement::OtherVictims { preemptor: key.clone(), victims },
        (Some(kueues), _) if flavor_resources(kueues) == flavor_resources(&admission) => {
            Judgement::SameFlavors(key.clone())
        }
        _ => Judgement::OtherAdmission(key.clone(), admission),
    })
}

fn flavor_resources(admission: &Admission) -> BTreeSet<&FlavorResource> {
    admission.usage().map(|(flavor_resource, _)| flavor_resource).collect()
}
