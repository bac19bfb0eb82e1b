//! Decisions that an older version of the rules took.
//!
//! There is no scheduler for those rules any more, so such an entry cannot be decided again as a whole. Instead, the
//! current scheduler is given the state that the logged events had made when the decision's cycle began.

use super::Retraced;
use crate::{
    api::Judgement,
    engine::{Engine, Origin, Pacing},
    model::{Cycle, Entry, Event, WorkloadKey},
    review::{error::Result, reader::Review},
    scheduler::{DecisionTrace, Examination, ProspectiveAdmission, RecordedStep, TraceFocus},
    state::{State, WorkloadStatus},
    store::projections::LoggedEvent,
};

/// What the current rules, with their defaults, would have done for the workload of an older decision.
pub(super) fn judge(review: &Review<'_>, decision: &LoggedEvent) -> Result<Retraced> {
    let Some(key) = decision.event().workload() else { return Ok(Retraced::default()) };
    let entry = decision.entry();
    let from_decision_on = &entry.events[(decision.seq().0 - entry.first.0) as usize..];
    let logged = first_decision(from_decision_on, key).map(|(logged, _)| logged);

    let mut engine = Engine::new(state_before_cycle(review, decision)?.under_current_rules());
    let mut trace = DecisionTrace::new(TraceFocus { workload: Some(key.clone()), cycle: None });
    let replayed =
        engine.decide_with(decision.time(), &Origin::fairlog(), Vec::new(), Pacing::default(), &mut trace).entry;
    let (current, cycle) = replayed.and_then(|replayed| first_decision(&replayed.events, key)).unzip();
    let (mut steps, truncated) = trace.into_steps();
    steps.retain(|recorded| recorded.cycle == cycle.unwrap_or(1));

    let judgement = if current == logged {
        Judgement::SameAsOlderRules(entry.rules)
    } else {
        Judgement::UnlikeOlderRules { rules: entry.rules, workload: key.clone(), instead: current }
    };
    Ok(Retraced { steps, truncated, opinion: Some(judgement.into()), ..Retraced::default() })
}

/// The scheduler's steps for the workload of an older decision, with the settings that were in force then.
pub(super) fn steps_with_old_settings(review: &Review<'_>, decision: &LoggedEvent) -> Result<Vec<RecordedStep>> {
    let state = state_before_cycle(review, decision)?;
    let workload = decision.event().workload().and_then(|key| state.workload(key));
    let Some(workload) = workload.filter(|workload| workload.status == WorkloadStatus::Waiting) else {
        return Ok(Vec::new());
    };
    let mut trace = DecisionTrace::new(TraceFocus { workload: Some(workload.key().clone()), cycle: None });
    if let (Some(queue), None) = state.queueing(workload) {
        Examination::new(queue, workload).trace(decision.time(), &mut trace);
    }
    Ok(trace.into_steps().0)
}

/// The state at the beginning of a decision's cycle. Its Configuration means what it meant then.
fn state_before_cycle(review: &Review<'_>, decision: &LoggedEvent) -> Result<State> {
    let entry = decision.entry();
    let earlier = entry.events.iter().take_while(|(cycle, _)| *cycle < decision.cycle());
    let mut state = review.reader.own_state_at(entry.first.previous())?;
    review.apply(&mut state, &Entry { events: earlier.cloned().collect(), ..(**entry).clone() })?;
    Ok(state)
}

/// The first admission or claim of a workload among some events, with its victims and its cycle.
fn first_decision(events: &[(Cycle, Event)], key: &WorkloadKey) -> Option<(ProspectiveAdmission, Cycle)> {
    let mut events = events.iter();
    let (cycle, admission) = events.find_map(|(cycle, event)| match event {
        Event::WorkloadAdmitted { workload, admission, .. } | Event::QuotaClaimed { workload, admission, .. }
            if workload == key =>
        {
            Some((*cycle, admission))
        }
        _ => None,
    })?;
    let mut victims = Vec::new();
    while let Some((_, Event::WorkloadPreempted(preempted))) = events.next() {
        victims.push(preempted.workload.clone());
    }
    victims.sort();
    Some((ProspectiveAdmission { admission: (**admission).clone(), victims }, cycle))
}
