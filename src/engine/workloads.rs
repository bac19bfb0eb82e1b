//! Decides the commands about one workload. Each reads the state, and gives either its events or a refusal.

use std::sync::Arc;

use super::{MAX_LIVE_WORKLOADS, Refusal, WorkloadTarget};
use crate::{
    model::{
        CommandReport, Event, EvictionReason, Outcome, Phase, PodCounts, ReleaseCause, Submission, Time, UpdateCause,
    },
    state::{State, Workload},
};

/// Adds a workload. A repeat of a live workload's submission gives no events, so that a client can safely retry.
pub(super) fn submit(state: &State, submission: Arc<Submission>) -> Result<Vec<Event>, Refusal> {
    if let Some(same_uid) = state.workload_by_uid(submission.uid) {
        if same_uid.as_submitted() != submission {
            return Err(Refusal::UidTaken { uid: submission.uid, workload: same_uid.key().clone() });
        }
        return Ok(Vec::new());
    }
    if let Some(same_name) = state.workload(&submission.key) {
        if !same_name.as_submitted().same_body(&submission) {
            return Err(Refusal::NameTaken(same_name.key().clone()));
        }
        return Ok(Vec::new());
    }
    if state.workloads().len() >= MAX_LIVE_WORKLOADS {
        return Err(Refusal::TooManyWorkloads);
    }
    check_run_time_cap(state, &submission)?;
    let priority = initial_priority(state, &submission)?;
    Ok(vec![Event::WorkloadSubmitted { submission, priority }])
}

/// Refuses a submission that asks for more time than its queue gives, since it would be stopped before it is done.
fn check_run_time_cap(state: &State, submission: &Submission) -> Result<(), Refusal> {
    let Some(asked) = submission.max_run_time else { return Ok(()) };
    let Some(local_queue) = state.objects().local_queue(&submission.local_queue()) else { return Ok(()) };
    let queue = &local_queue.cluster_queue;
    match state.objects().queue(queue).and_then(|spec| spec.workload_limits.max_run_time) {
        Some(cap) if asked > cap => Err(Refusal::RunTimeAboveCap { asked, cap, queue: queue.clone() }),
        _ => Ok(()),
    }
}

/// The submission's own priority, or else that of its class, or else 0. A class that is named must exist either way.
fn initial_priority(state: &State, submission: &Submission) -> Result<i32, Refusal> {
    let default = match &submission.priority_class_name {
        Some(name) => match state.objects().priority_class(name) {
            Some(class) => class.value,
            None => return Err(Refusal::UnknownPriorityClass(name.clone())),
        },
        None => 0,
    };
    Ok(submission.priority.unwrap_or(default))
}

/// Changes a workload's priority or whether it is active, and evicts a running workload that becomes inactive.
///
/// `active: false` is logged even if it changes nothing, because who has said so decides who may undo it.
pub(super) fn update(
    state: &State,
    now: Time,
    target: &WorkloadTarget,
    priority: Option<i32>,
    active: Option<bool>,
) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)? else { return Ok(Vec::new()) };
    let deactivates = active == Some(false);
    let priority = priority.unwrap_or(workload.priority);
    let active = active.unwrap_or(workload.active);
    if priority == workload.priority && active == workload.active && !deactivates {
        return Ok(Vec::new());
    }
    let mut events =
        vec![Event::WorkloadUpdated { workload: target.key.clone(), priority, active, cause: UpdateCause::Owner }];
    if !active {
        events.extend(eviction_event(workload, now, EvictionReason::Deactivated));
    }
    Ok(events)
}

/// Ends a workload, in any phase.
pub(super) fn finish(state: &State, target: &WorkloadTarget, outcome: Outcome) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)? else { return Ok(Vec::new()) };
    let cluster_queue = workload.held().map(|admission| admission.cluster_queue.clone());
    Ok(vec![Event::WorkloadFinished { workload: target.key.clone(), outcome, cluster_queue }])
}

/// Cancels a workload. One that holds quota finishes once it has stopped, and any other at once.
pub(super) fn cancel(state: &State, now: Time, target: &WorkloadTarget) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)?.filter(|workload| workload.ends_as.is_none()) else {
        return Ok(Vec::new());
    };
    let mut events = vec![Event::WorkloadCancelled { workload: target.key.clone() }];
    match workload.phase() {
        Phase::Pending => events.extend(finish(state, target, Outcome::Cancelled)?),
        _ => events.extend(eviction_event(workload, now, EvictionReason::Cancelled)),
    }
    Ok(events)
}

/// Evicts a running workload with no grace period, because nothing of it is known to run.
pub(super) fn evict(
    state: &State,
    now: Time,
    target: &WorkloadTarget,
    reason: EvictionReason,
) -> Result<Vec<Event>, Refusal> {
    let workload = find_target(state, target)?;
    Ok(Vec::from_iter(workload.and_then(|workload| eviction_with_deadline(workload, reason, Some(now)))))
}

/// Notes what an owner says of a workload's command. A repeat gives no events.
pub(super) fn report_command(
    state: &State,
    target: &WorkloadTarget,
    command: Arc<CommandReport>,
) -> Result<Vec<Event>, Refusal> {
    let is_news = |workload: &&Workload| match &workload.command {
        // The report of a start may be overtaken by that of the end.
        Some(known) => *known != command && (known.exit_status.is_none() || command.exit_status.is_some()),
        None => true,
    };
    let attempt = find_target(state, target)?.filter(is_news).map(|workload| workload.attempt);
    Ok(Vec::from_iter(attempt.map(|attempt| Event::CommandReported { workload: target.key.clone(), attempt, command })))
}

/// Takes back the quota of an evicted workload whose owner says that it has stopped.
pub(super) fn release(state: &State, target: &WorkloadTarget) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)? else { return Ok(Vec::new()) };
    if workload.phase() == Phase::Admitted {
        return Err(Refusal::NotStopping(target.key.clone()));
    }
    // The grace period may have ended first, so a release of a workload that holds nothing is no error.
    Ok(release_events(workload, ReleaseCause::Owner))
}

/// Notes that a running workload has saved its work.
pub(super) fn checkpoint(state: &State, target: &WorkloadTarget) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)? else { return Ok(Vec::new()) };
    if workload.phase() != Phase::Admitted {
        // The report may have crossed a preemption on its way, so this is no error.
        return Ok(Vec::new());
    }
    Ok(vec![Event::WorkloadCheckpointed { workload: target.key.clone(), attempt: workload.attempt }])
}

/// Lowers the numbers of a workload's pods, and with them the quota that it holds or claims.
pub(super) fn resize(state: &State, target: &WorkloadTarget, wanted: PodCounts) -> Result<Vec<Event>, Refusal> {
    let Some(workload) = find_target(state, target)? else { return Ok(Vec::new()) };
    let mut counts = workload.submission.pod_counts();
    for (pod_set, wanted) in wanted {
        match counts.get_mut(&pod_set) {
            None => return Err(Refusal::UnknownPodSet { pod_set, known: counts.into_keys().collect() }),
            Some(&mut count) if count < wanted => return Err(Refusal::CannotGrow { pod_set, count, wanted }),
            Some(count) => *count = wanted,
        }
    }
    if counts == workload.submission.pod_counts() {
        return Ok(Vec::new());
    }
    let admission = workload.admission().map(|admission| Arc::new(admission.shrunk_to(&counts)));
    Ok(vec![Event::WorkloadResized { workload: target.key.clone(), counts, admission }])
}

/// Keeps a workload out of its queue's line, or ends that.
pub(super) fn withhold(
    state: &State,
    target: &WorkloadTarget,
    reason: Option<Arc<str>>,
) -> Result<Vec<Event>, Refusal> {
    let changed = find_target(state, target)?.filter(|workload| workload.withheld != reason);
    Ok(Vec::from_iter(changed.map(|_| Event::WorkloadWithheld { workload: target.key.clone(), reason })))
}

/// Boosts a workload until a time, in place of any earlier boost.
pub(super) fn boost(
    state: &State,
    target: &WorkloadTarget,
    until: Time,
    reason: Arc<str>,
) -> Result<Vec<Event>, Refusal> {
    let workload = find_target(state, target)?.map(|workload| workload.key().clone());
    Ok(Vec::from_iter(workload.map(|workload| Event::WorkloadBoosted { workload, until, reason })))
}

/// The live workload that a target names, or `None` if the target's uid or attempt is out of date.
fn find_target<'a>(state: &'a State, target: &WorkloadTarget) -> Result<Option<&'a Workload>, Refusal> {
    let workload = state.workload(&target.key).ok_or_else(|| Refusal::UnknownWorkload(target.key.clone()))?;
    let is_current = target.uid.is_none_or(|uid| uid == workload.submission.uid)
        && target.attempt.is_none_or(|attempt| attempt == workload.attempt);
    Ok(is_current.then_some(workload))
}

/// The events that take a workload's quota back, if it holds any. One that has timed out (rule T2) or was
/// cancelled finishes then.
pub(super) fn release_events(workload: &Workload, cause: ReleaseCause) -> Vec<Event> {
    let Some(held) = workload.held() else { return Vec::new() };
    let mut events = vec![Event::WorkloadReleased {
        workload: workload.key().clone(),
        attempt: workload.attempt,
        cluster_queue: held.cluster_queue.clone(),
        cause,
    }];
    if let Some(outcome) = workload.ends_as {
        let workload = workload.key().clone();
        events.push(Event::WorkloadFinished { workload, outcome, cluster_queue: None });
    }
    events
}

/// The event that tells a workload to stop, or `None` unless the workload is Admitted.
pub(super) fn eviction_event(workload: &Workload, now: Time, reason: EvictionReason) -> Option<Event> {
    eviction_with_deadline(workload, reason, workload.stop_by(now))
}

fn eviction_with_deadline(workload: &Workload, reason: EvictionReason, stop_by: Option<Time>) -> Option<Event> {
    if workload.phase() != Phase::Admitted {
        return None;
    }
    Some(Event::WorkloadEvicted {
        workload: workload.key().clone(),
        attempt: workload.attempt,
        cluster_queue: workload.held()?.cluster_queue.clone(),
        reason,
        stop_by,
    })
}
