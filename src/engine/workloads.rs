//! Decides the commands about one workload. Each reads the state, and may refuse.

use std::sync::Arc;

use super::{Refusal, WorkloadTarget};
use crate::{
    model::{Event, EvictionReason, Outcome, Phase, ReleaseCause, Submission, Time, UpdateCause},
    state::{State, Workload},
};

pub const MAX_LIVE_WORKLOADS: usize = 2_000_000;

type Decision = Result<Vec<Event>, Refusal>;

pub(super) fn submit(state: &State, submission: Arc<Submission>) -> Decision {
    let workloads = state.workloads();
    if let Some(known) = workloads.find_uid(submission.uid).map(|slot| &workloads[slot]) {
        let taken = || Refusal::UidTaken { uid: submission.uid, workload: known.key().clone() };
        return if known.submission == submission { Ok(Vec::new()) } else { Err(taken()) };
    }
    if let Some(live) = state.workload(&submission.key) {
        return if live.submission.same_body(&submission) {
            Ok(Vec::new())
        } else {
            Err(Refusal::NameTaken(live.key().clone()))
        };
    }
    if workloads.len() >= MAX_LIVE_WORKLOADS {
        return Err(Refusal::TooManyWorkloads);
    }
    let of_class = submission.priority_class_name.as_ref().map(|name| {
        state
            .objects()
            .priority_class(name)
            .map(|class| class.value)
            .ok_or_else(|| Refusal::UnknownPriorityClass(name.clone()))
    });
    let priority = submission.priority.or(of_class.transpose()?).unwrap_or(0);
    Ok(vec![Event::WorkloadSubmitted { submission, priority }])
}

/// The workload, or `None` if the target is stale.
fn find<'a>(state: &'a State, target: &WorkloadTarget) -> Result<Option<&'a Workload>, Refusal> {
    let workload = state.workload(&target.key).ok_or_else(|| Refusal::UnknownWorkload(target.key.clone()))?;
    let current = target.uid.is_none_or(|uid| uid == workload.submission.uid)
        && target.attempt.is_none_or(|attempt| attempt == workload.attempt);
    Ok(current.then_some(workload))
}

pub(super) fn update(
    state: &State,
    now: Time,
    target: &WorkloadTarget,
    priority: Option<i32>,
    active: Option<bool>,
) -> Decision {
    let Some(workload) = find(state, target)? else { return Ok(Vec::new()) };
    let (priority, active) = (priority.unwrap_or(workload.priority), active.unwrap_or(workload.active));
    if (priority, active) == (workload.priority, workload.active) {
        return Ok(Vec::new());
    }
    let updated = Event::WorkloadUpdated { workload: target.key.clone(), priority, active, cause: UpdateCause::Owner };
    let evicted = evict(workload, now, EvictionReason::Deactivated).filter(|_| !active);
    Ok([updated].into_iter().chain(evicted).collect())
}

pub(super) fn finish(state: &State, target: &WorkloadTarget, outcome: Outcome) -> Decision {
    let finished = |workload: &Workload| Event::WorkloadFinished {
        workload: target.key.clone(),
        outcome,
        cluster_queue: workload.held().map(|admission| admission.cluster_queue.clone()),
    };
    Ok(find(state, target)?.map(finished).into_iter().collect())
}

pub(super) fn release_by_owner(state: &State, target: &WorkloadTarget) -> Decision {
    match find(state, target)? {
        Some(workload) if workload.phase() == Phase::Admitted => Err(Refusal::NotStopping(target.key.clone())),
        // The grace period may have ended first, so a late release is harmless.
        workload => Ok(workload.and_then(|workload| release(workload, ReleaseCause::Owner)).into_iter().collect()),
    }
}

/// A report may cross a preemption on its way, so one for a workload that no longer runs changes nothing.
pub(super) fn checkpoint(state: &State, target: &WorkloadTarget) -> Decision {
    Ok(match find(state, target)? {
        Some(workload) if workload.phase() == Phase::Admitted => {
            vec![Event::WorkloadCheckpointed { workload: target.key.clone(), attempt: workload.attempt }]
        }
        _ => Vec::new(),
    })
}

pub(super) fn release(workload: &Workload, cause: ReleaseCause) -> Option<Event> {
    let cluster_queue = workload.held()?.cluster_queue.clone();
    Some(Event::WorkloadReleased { workload: workload.key().clone(), attempt: workload.attempt, cluster_queue, cause })
}

/// `None` unless the workload is Admitted.
pub(super) fn evict(workload: &Workload, now: Time, reason: EvictionReason) -> Option<Event> {
    let cluster_queue = workload.held().filter(|_| workload.phase() == Phase::Admitted)?.cluster_queue.clone();
    let (attempt, stop_by) = (workload.attempt, workload.stop_by(now));
    Some(Event::WorkloadEvicted { workload: workload.key().clone(), attempt, cluster_queue, reason, stop_by })
}
