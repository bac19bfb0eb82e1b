//! What happened to one job, step by step.

use std::collections::VecDeque;

use super::runs::is_resize;
use crate::{
    model::{Outcome, Time},
    simulate::trace::{RecordedJob, RecordedState},
};

/// The time of what has not happened.
pub const NEVER: Time = Time(i64::MAX);

/// One thing that happened to a job.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// When it happened.
    pub time: Time,
    /// What happened.
    pub kind: StepKind,
    /// The run that it belongs to.
    pub run: &'a RecordedJob,
}

/// The kinds of step. Those of several jobs at one instant are logged in this order, so that room is free before it is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepKind {
    /// The run is preempted, is requeued or loses a node.
    Stop,
    /// The stopped job is pending again.
    Release,
    /// The job ends.
    Finish,
    /// The running job goes on with this run's resources.
    Resize,
    /// The job is submitted.
    Submit,
    /// The job may not start yet, as when it depends on another.
    Withhold,
    /// The job may start from now on.
    BecomeEligible,
    /// A run begins that ends at the same instant.
    StartAndEnd,
    /// A run begins.
    Start,
}

/// The steps of a job's runs up to the time `end`, in order.
pub fn of_job(runs: &[RecordedJob], end: Time) -> VecDeque<Step<'_>> {
    let mut steps = VecDeque::<Step<'_>>::new();
    for (index, run) in runs.iter().enumerate() {
        let pending_since = steps.back().map_or(run.submit, |last| last.time);
        let mut add = |time: Time, kind| {
            steps.push_back(Step { time: steps.back().map_or(time, |last| time.max(last.time)), kind, run });
        };
        if index == 0 {
            add(run.submit, StepKind::Submit);
        }
        let eligible = run.eligible.unwrap_or(run.submit).max(run.submit);
        let eligible = run.start.map_or(eligible, |start| eligible.min(start));
        let is_resized = runs[..index].last().is_some_and(|earlier| is_resize(earlier, run));
        if eligible > pending_since && !is_resized {
            add(pending_since, StepKind::Withhold);
            if eligible <= run.end.unwrap_or(end) {
                add(eligible, StepKind::BecomeEligible);
            }
        }
        match run.start {
            Some(start) if is_resized => add(start, StepKind::Resize),
            Some(start) if run.end == Some(start) => add(start, StepKind::StartAndEnd),
            Some(start) => add(start, StepKind::Start),
            None => {}
        }
        let Some(end) = run.end.filter(|_| runs.get(index + 1).is_none_or(|next| !is_resize(run, next))) else {
            continue;
        };
        if run.state.may_go_on() && run.start.is_some() {
            add(end, StepKind::Stop);
        }
        add(end, if index + 1 < runs.len() { StepKind::Release } else { StepKind::Finish });
    }
    steps
}

/// How a job ends whose last run has this state.
pub fn outcome(state: RecordedState) -> Outcome {
    match state {
        RecordedState::Completed | RecordedState::Unknown => Outcome::Succeeded,
        RecordedState::Failed | RecordedState::NodeFailed => Outcome::Failed,
        RecordedState::Cancelled | RecordedState::Preempted => Outcome::Cancelled,
        RecordedState::TimedOut => Outcome::TimedOut,
        // The records do not say how the job went on.
        RecordedState::Requeued | RecordedState::Resized | RecordedState::Unfinished => Outcome::Deleted,
    }
}
