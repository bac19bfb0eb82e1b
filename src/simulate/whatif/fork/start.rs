//! The state that a fork begins with.

use crate::{
    model::{Configuration, Millis, Spec},
    review::{self, Review, WorkKept},
    simulate::{
        error::Result,
        whatif::{
            plan::Plan,
            recorded::{RecordedEnd, RecordedWorkloads},
        },
    },
    state::{Refold, State},
};

/// The state at the start of the span, under today's rules, with the plan's half-lives and the assumed checkpoints.
pub(super) fn starting_state(
    review: &Review<'_>,
    start: &State,
    plan: &Plan,
    recorded: &RecordedWorkloads,
) -> Result<State> {
    let cost = recorded.cost;
    let state = match other_half_lives(start, plan) {
        Some(refold) => review::refolded(review, start, refold)?.under_current_rules(),
        None => start.under_current_rules(),
    };
    if !recorded.is_loaded && !matches!(cost.keeps, WorkKept::Checkpoints(_)) {
        return Ok(state);
    }
    let mut snapshot = state.snapshot();
    for workload in &mut snapshot.workloads {
        workload.submission = cost.declared_by(workload.submission.clone());
        workload.active &= recorded.of(workload.submitted_seq).end != RecordedEnd::NeverStarted;
    }
    Ok(snapshot.into())
}

/// How to fold the earlier history again, if the plan's Configuration has other half-lives than the log's.
fn other_half_lives(start: &State, plan: &Plan) -> Option<Refold> {
    let new = plan.objects.iter().find_map(|object| match &object.spec {
        Spec::Configuration(configuration) => Some(configuration),
        _ => None,
    })?;
    let old = start.objects().configuration();
    let borrowing = Some(new.half_life()).filter(|half_life| *half_life != old.half_life());
    let local_queues =
        usage_half_life(new).filter(|half_life| *half_life > Millis::ZERO && Some(*half_life) != usage_half_life(&old));
    Refold::new(borrowing, local_queues)
}

fn usage_half_life(configuration: &Configuration) -> Option<Millis> {
    configuration.admission_fair_sharing.as_ref().map(|sharing| sharing.usage_half_life_time)
}
