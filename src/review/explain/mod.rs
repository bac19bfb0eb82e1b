//! Why a workload waits, runs or was preempted.
//!
//! The reasons are the scheduler's own. It is run on the state of the moment with a trace, and the trace's steps are read here.

mod never_fits;
mod precedence;
mod preempted;
mod quota_remedy;
mod remedies;
mod searches;
mod shortages;
mod trial_runs;
mod waiting;

use std::collections::HashSet;

pub use never_fits::never_fits;
pub use waiting::explain_wait;

use uuid::Uuid;

use super::{
    error::Result,
    moments::Moment,
    query::workloads::{NamedWorkload, events_of_uid, no_such_workload},
    query::{events::event_view, workloads::resolve_name},
    reader::Review,
    replay::reasoning,
    visibility::Concealer,
};
use crate::{
    api::{Explanation, Milestones, Overtaken, When},
    model::{Event, EventType, Phase, Time, WorkloadKey},
    scheduler::Exposure,
    state::{State, Workload},
    store::projections::LoggedEvent,
};

/// How many of a workload's last preemptions are explained. Each takes a replay.
const PREEMPTIONS_EXPLAINED: usize = 3;
/// How many of a workload's last events are listed.
const EVENTS_LISTED: usize = 1000;

/// Explains the workload that last had a name, at one moment.
pub fn explain(review: &Review<'_>, key: &WorkloadKey, at: Option<&When>) -> Result<Explanation> {
    let moment = review.moment(at)?;
    let named = resolve_name(review, key, moment.state.seq())?;
    explain_named(review, moment, &named)
}

/// The same for the workload of a name that has a uid. If `at` is before its submission, it is explained as it is now.
pub fn explain_uid(review: &Review<'_>, key: &WorkloadKey, uid: Uuid, at: Option<&When>) -> Result<Explanation> {
    review.visibility.check_namespace(key.namespace())?;
    for at in [at, None] {
        let moment = review.moment(at)?;
        let events = events_of_uid(review, uid, moment.state.seq())?;
        if events.first().is_some_and(|first| first.event().workload() == Some(key)) {
            return explain_named(review, moment, &NamedWorkload { key: key.clone(), events });
        }
    }
    Err(no_such_workload(key))
}

fn explain_named(review: &Review<'_>, moment: Moment, named: &NamedWorkload) -> Result<Explanation> {
    let state = &*moment.state;
    let view = named.view(state)?;
    let events = &named.events[..];
    let live = named.live(state);
    let preemption_indexes: Vec<usize> =
        (0..events.len()).filter(|index| events[*index].event().event_type() == EventType::WorkloadPreempted).collect();
    let (unexplained, explained) =
        preemption_indexes.split_at(preemption_indexes.len().saturating_sub(PREEMPTIONS_EXPLAINED));

    let mut explanation = Explanation {
        seq: state.seq(),
        time: moment.time,
        phase: view.phase,
        paragraphs: Vec::new(),
        gaps: review.gaps(view.submitted_at, if live.is_some() { moment.time } else { view.since })?,
        workload: view,
        waiting: None,
        exposure: live.and_then(|workload| Exposure::of(state, moment.time, workload)),
        overtaken: None,
        remedies: Vec::new(),
        went_before: precedence::went_before(review, events)?,
        opinion: None,
        times_preempted: preemption_indexes.len(),
        preemptions: Vec::new(),
        events: events[events.len().saturating_sub(EVENTS_LISTED)..].iter().map(event_view).collect(),
        milestones: milestones(events, unexplained.last().copied()),
        kueue_decides: live.map_or(review.is_observed(), |workload| state.is_decided_by_kueue(workload)),
        protection: state.policy().protection,
    };
    if let Some(admitted) = of_type(events, EventType::WorkloadAdmitted).next_back()
        && review.is_by_kueue(admitted)
    {
        explanation.opinion = reasoning(review, admitted)?.opinion;
    }
    if let Some(workload) = live
        && workload.phase() == Phase::Pending
    {
        let waiting = explain_wait(state, moment.time, workload);
        explanation.overtaken = Some(overtaken(review, state, workload)?);
        if !waiting.could_start && !waiting.has_claim {
            explanation.remedies = remedies::remedies(review, &moment, workload, &waiting)?;
        }
        explanation.waiting = Some(waiting);
    }
    explanation.preemptions = preempted::explain_preemptions(review, events, explained, moment.time)?;
    Concealer { visibility: &review.visibility, state }.explanation(&mut explanation);
    Ok(explanation)
}

fn of_type(events: &[LoggedEvent], kind: EventType) -> impl DoubleEndedIterator<Item = &LoggedEvent> {
    events.iter().filter(move |logged| logged.event().event_type() == kind)
}

/// `earlier_preemption` is the index among `events` of the latest preemption that is not explained.
fn milestones(events: &[LoggedEvent], earlier_preemption: Option<usize>) -> Milestones {
    let starts = starts(events);
    Milestones {
        submitted: events.first().map(event_view),
        submitted_pod_sets: events.iter().rev().find_map(|logged| match logged.event() {
            Event::WorkloadSubmitted { submission, .. } => Some(submission.pod_sets.clone()),
            Event::RequestsReported { pod_sets, .. } => Some(pod_sets.clone()),
            _ => None,
        }),
        first_started_at: starts.first().copied(),
        last_started_at: starts.last().copied(),
        wait_reported_at: of_type(events, EventType::WaitReported).next_back().map(LoggedEvent::time),
        last_admitted: of_type(events, EventType::WorkloadAdmitted).next_back().map(event_view),
        last_evicted: of_type(events, EventType::WorkloadEvicted).next_back().map(event_view),
        earlier_preemption: earlier_preemption.map(|index| events[index].seq()),
    }
}

/// When a workload began each of its runs. A reservation whose admission checks never passed began none.
fn starts(events: &[LoggedEvent]) -> Vec<Time> {
    let mut starts = Vec::new();
    let mut is_running = false;
    for logged in events {
        match logged.event() {
            Event::WorkloadAdmitted { .. } | Event::WaitReported { reason: None, .. } => {
                starts.push(logged.time());
                is_running = true;
            }
            Event::WaitReported { .. } if is_running => {
                starts.pop();
                is_running = false;
            }
            Event::WorkloadReleased { .. } => is_running = false,
            _ => {}
        }
    }
    starts
}

/// Counts the admissions of younger workloads in a workload's tree, while that workload was waiting.
fn overtaken(review: &Review<'_>, state: &State, workload: &Workload) -> Result<Overtaken> {
    let mut overtaken = Overtaken::default();
    let Some(own_queue) = state.queueing(workload).0 else { return Ok(overtaken) };
    let mut younger = HashSet::<WorkloadKey>::new();
    let mut is_waiting = true;
    for entry in review.entries(workload.submitted_seq, state.seq()) {
        for (_, event) in entry?.numbered().filter(|(seq, _)| *seq > workload.submitted_seq) {
            match event {
                Event::WorkloadSubmitted { submission, .. } => {
                    younger.insert(submission.key.clone());
                }
                Event::WorkloadFinished { workload: key, .. } => {
                    younger.remove(key);
                }
                Event::WorkloadReleased { workload: key, .. } if key == workload.key() => is_waiting = true,
                Event::WorkloadAdmitted { workload: key, .. } if key == workload.key() => is_waiting = false,
                Event::WorkloadAdmitted { workload: key, admission, .. } if is_waiting && younger.contains(key) => {
                    let Some(queue) = state.queue(&admission.cluster_queue) else { continue };
                    if queue.is_same_node(own_queue) {
                        overtaken.in_its_queue += 1;
                    } else if queue.is_in_same_tree(own_queue) {
                        overtaken.in_other_queues += 1;
                    }
                }
                _ => {}
            }
        }
    }
    Ok(overtaken)
}
