//! Why one workload went before another of its ClusterQueue, where LocalQueues are ordered by usage (rule A5).

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    api::{OtherLocalQueue, Precedence},
    model::{Admission, AdmissionRule, Event, Figure, LocalQueueKey, ObjectKey},
    review::{error::Result, reader::Review, replay::reasoning},
    scheduler::TraceStep,
    state::{State, UsageBasis, Workload},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// The workloads that are ahead of one in its queue, although they are younger or have a lower priority.
pub(super) fn passed_by(state: &State, workload: &Workload, ahead: &[&Workload]) -> Option<Precedence> {
    let juniors = ahead.iter().copied().filter(|other| other.queue_order() > workload.queue_order());
    precedence(workload, juniors, |key| Some(Figure(state.local_queue_usage(key, UsageBasis::Planned).value())))
}

/// The older workloads, or those of higher priority, that a workload passed when it was last chosen.
pub(super) fn went_before(review: &Review<'_>, events: &[LoggedEvent]) -> Result<Option<Precedence>> {
    let Some((decision, admission)) = events.iter().rev().find_map(|logged| Some((logged, chosen_with(logged)?)))
    else {
        return Ok(None);
    };
    // Most logs have never had this order, and need no past state to say so.
    let latest = review.latest();
    let configuration = ObjectKey::configuration();
    let since = decision.seq()..=latest.seq();
    if latest.policy().admission_sharing.is_none()
        && review.reader.postings(IndexTerm::Object(&configuration), since, Direction::NewestFirst).next().is_none()
    {
        return Ok(None);
    }
    let after = review.reader.state_at(decision.seq())?;
    let queue = after.queue(&admission.cluster_queue).filter(|queue| queue.orders_by_usage());
    let workload = decision.event().workload().and_then(|key| after.workload(key));
    let (Some(queue), Some(workload)) = (queue, workload) else { return Ok(None) };

    let steps = reasoning(review, decision)?.steps;
    let usage_then = steps.iter().find_map(|recorded| match &recorded.step {
        TraceStep::LineOrdered { cluster_queue, usage } if *cluster_queue == admission.cluster_queue => Some(usage),
        _ => None,
    });
    let Some(usage_then) = usage_then else { return Ok(None) };
    let own_usage = usage_then.get(&workload.submission.local_queue());
    let passed = queue.queued_workloads_in_order().into_iter().filter(|other| {
        other.queue_order() < workload.queue_order() && usage_then.get(&other.submission.local_queue()) > own_usage
    });
    Ok(precedence(workload, passed, |key| usage_then.get(key).copied()))
}

/// What a workload got, if the event is one in which the scheduler chose it. Serving a claim is no new choice.
fn chosen_with(logged: &LoggedEvent) -> Option<&Admission> {
    match logged.event() {
        Event::WorkloadAdmitted { admission, evidence: Some(evidence), .. }
        | Event::QuotaClaimed { admission, evidence, .. }
            if evidence.rule != AdmissionRule::ClaimServed =>
        {
            Some(admission)
        }
        _ => None,
    }
}

/// Groups other workloads by their LocalQueues. `None` if there are no others.
fn precedence<'a>(
    workload: &Workload,
    others: impl Iterator<Item = &'a Workload>,
    usage_of: impl Fn(&LocalQueueKey) -> Option<Figure>,
) -> Option<Precedence> {
    let mut counts = BTreeMap::<LocalQueueKey, usize>::new();
    for other in others {
        *counts.entry(other.submission.local_queue()).or_default() += 1;
    }
    let mut others = Vec::new();
    for (local_queue, workloads) in counts {
        if let Some(usage) = usage_of(&local_queue) {
            others.push(OtherLocalQueue { local_queue, usage, workloads });
        }
    }
    if others.is_empty() {
        return None;
    }
    others.sort_by_key(|other| Reverse(other.workloads));
    let local_queue = workload.submission.local_queue();
    Some(Precedence { usage: usage_of(&local_queue)?, local_queue, others })
}
