//! Puts estimated starts into the API's answers.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use super::{Forecast, Forecasts, root_of};
use crate::{
    api::{Explanation, LogPoint, Page, StartEstimate, StartOutlook, SubmissionPreview, WorkloadView},
    engine::{Command, Engine, Origin, Refusal},
    model::{Phase, Submission},
    review::{self, Result, Review},
    state::PhaseChange,
};

/// Adds the estimated start to the explanation of a pending workload. Any other costs nothing.
pub fn estimate_in_explanation(review: &Review<'_>, forecasts: &Forecasts, answer: &mut Explanation) -> Result<()> {
    let point = LogPoint { time: answer.time, seq: answer.seq };
    estimate(review, forecasts, point, std::slice::from_mut(&mut answer.workload))
}

/// Adds the estimated start to each pending workload of a page.
pub fn estimate_in_list(review: &Review<'_>, forecasts: &Forecasts, page: &mut Page<WorkloadView>) -> Result<()> {
    estimate(review, forecasts, LogPoint { time: page.time, seq: page.seq }, &mut page.items)?;
    // The assumptions would be most of a list.
    for estimate in page.items.iter_mut().filter_map(|view| view.estimated_start.as_mut()) {
        estimate.basis = None;
    }
    Ok(())
}

fn estimate(review: &Review<'_>, forecasts: &Forecasts, point: LogPoint, views: &mut [WorkloadView]) -> Result<()> {
    // In a loaded history, fairlog starts nothing, and the records already say when a job started.
    if views.iter().all(|view| view.phase != Phase::Pending) || review.loaded_history()?.is_some() {
        return Ok(());
    }
    let moment = review.moment_at(point)?;
    // A page may span more trees than the cache keeps.
    let mut by_root = BTreeMap::new();
    for view in views.iter_mut().filter(|view| view.phase == Phase::Pending) {
        let Some(workload) = moment.state.workload(&view.workload) else { continue };
        let estimate = match root_of(&moment.state, workload).map(|root| by_root.entry(root)) {
            None => StartEstimate::without_time(StartOutlook::Blocked),
            Some(Entry::Occupied(known)) => Forecast::estimate(Arc::as_ref(known.get()), workload, moment.time),
            Some(Entry::Vacant(unknown)) => {
                let forecast = forecasts.of(review, &moment, unknown.key())?;
                unknown.insert(forecast).estimate(workload, moment.time)
            }
        };
        view.estimated_start = Some(Box::new(estimate));
    }
    Ok(())
}

/// What would come of a submission now, or why it would be refused. It is tried on a copy of the state.
pub fn preview_submission(
    review: &Review<'_>,
    submission: Arc<Submission>,
) -> Result<std::result::Result<SubmissionPreview, Refusal>> {
    let key = submission.key.clone();
    let mut engine = Engine::new(review.latest().under_current_rules());
    let decided = engine.decide(review.now, &Origin::fairlog(), vec![Command::Submit(submission)]);
    if let Some(refusal) = decided.results.into_iter().find_map(|result| result.err()) {
        return Ok(Err(refusal));
    }
    let state = engine.state();
    let Some(workload) = state.workload(&key) else { return Ok(Err(Refusal::UnknownWorkload(key))) };
    let mut view = review::workload_view(state, workload);
    view.never_fits_because = review::never_fits(state, workload);
    if view.phase == Phase::Pending {
        view.estimated_start = Some(Box::new(match root_of(state, workload) {
            Some(root) => {
                Forecast::new(review, state, review.latest().seq(), review.now, &root)?.estimate(workload, review.now)
            }
            None => StartEstimate::without_time(StartOutlook::Blocked),
        }));
    }
    let is_new = decided.transitions.iter().any(|transition| matches!(transition.change, PhaseChange::Submitted));
    Ok(Ok(SubmissionPreview { already_submitted: !is_new, workload: view }))
}
