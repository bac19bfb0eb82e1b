//! Takes a past decision again, on the state that the log had before it.

mod difference;
mod kueue;
mod older_rules;
mod verify;

use std::sync::Arc;

pub use verify::verify;

use super::{
    error::Result,
    query::events::{decision, decision_event},
    reader::Review,
};
use crate::{
    api::{Difference, Opinion, Replay, ReplayQuery, StepView},
    engine::Engine,
    model::{RulesVersion, Seq},
    scheduler::{DecisionTrace, RecordedStep, TraceFocus},
    state::State,
    store::projections::LoggedEvent,
};

/// The result of taking a decision again.
#[derive(Default)]
pub(super) struct Retraced {
    /// The scheduler's reasoning.
    pub steps: Vec<RecordedStep>,
    /// Whether steps were left out because there were too many.
    pub truncated: bool,
    /// Where today's rules, which also took the decision, now go differently.
    pub difference: Option<Difference>,
    /// What today's rules make of the decision, if they did not take it.
    pub opinion: Option<Opinion>,
    /// The state after the decision's entry, if taking the decision again has arrived there.
    pub state_after: Option<Arc<State>>,
}

/// Takes a decision again, and gives the scheduler's steps.
pub fn replay(review: &Review<'_>, id: Seq, query: &ReplayQuery) -> Result<Replay> {
    let decision = decision(review, id)?;
    let logged = decision_event(review, id)?;
    let Retraced { steps, truncated, difference, opinion, .. } = if review.is_by_kueue(&logged) {
        kueue::judge(review, &logged)?
    } else if logged.entry().rules < RulesVersion::CURRENT {
        older_rules::judge(review, &logged)?
    } else if query.all == Some(true) {
        retrace(review, &logged, TraceFocus::default())?
    } else {
        retrace(review, &logged, focus_on(&logged))?
    };
    let mut replay = Replay {
        matches: opinion.as_ref().map_or(difference.is_none(), |opinion| opinion.agrees),
        opinion,
        decision,
        rules: RulesVersion::CURRENT,
        difference,
        steps: steps.into_iter().map(|recorded| StepView { recorded, summary: String::new() }).collect(),
        truncated,
    };
    review.concealer().replay(&mut replay);
    Ok(replay)
}

/// The steps that explain a decision, with the settings that were in force then, and today's opinion of the decision if
/// today's rules did not take it. There are no steps if they took it and now go differently.
pub(super) fn reasoning(review: &Review<'_>, decision: &LoggedEvent) -> Result<Retraced> {
    if review.is_by_kueue(decision) {
        return kueue::judge(review, decision);
    }
    if decision.entry().rules < RulesVersion::CURRENT {
        let steps = older_rules::steps_with_old_settings(review, decision)?;
        return Ok(Retraced { steps, ..older_rules::judge(review, decision)? });
    }
    let retraced = retrace(review, decision, focus_on(decision))?;
    Ok(if retraced.difference.is_none() { retraced } else { Retraced::default() })
}

/// Decides the whole entry of one of today's decisions again.
fn retrace(review: &Review<'_>, decision: &LoggedEvent, focus: TraceFocus) -> Result<Retraced> {
    let entry = decision.entry();
    let mut trace = DecisionTrace::new(focus);
    let mut engine = Engine::for_replay(review.reader.own_state_at(entry.first.previous())?);
    let difference = difference::decide_again(&mut engine, entry, &mut trace);
    let state_after = difference.is_none().then(|| Arc::new(engine.into_state()));
    if let Some(state) = &state_after {
        // The next question is likely to want it.
        review.reader.remember(state.clone());
    }
    let (steps, truncated) = trace.into_steps();
    Ok(Retraced { steps, truncated, difference, opinion: None, state_after })
}

fn focus_on(decision: &LoggedEvent) -> TraceFocus {
    TraceFocus { workload: decision.event().workload().cloned(), cycle: Some(decision.cycle()) }
}
