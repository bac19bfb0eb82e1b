//! Picks the decisions in Kubernetes Events that neither the log nor a Workload's own status has.
//!
//! Where whole seconds leave a doubt, a decision is left out rather than logged twice.

use crate::{
    kube::observation::{EVENT_DELAY, KueueWorkload, PastDecision},
    model::{Admission, Amount, FlavorResource, Objects, PodSet, PodSetAssignment, QueueName, Time},
};

/// How far the log has followed a Workload, by Kueue's clock.
pub(super) struct LoggedSoFar {
    /// When its last run in the log began.
    pub run_began: Option<Time>,
    /// Whether the log has no eviction that ends that run.
    pub is_admitted: bool,
    pub last_change: Option<Time>,
}

/// The decisions that follow what the log has.
pub(super) fn after_log<'a>(mut decisions: &'a [PastDecision], logged: &LoggedSoFar) -> &'a [PastDecision] {
    if let Some(index) = logged.run_began.and_then(|began| reservation_at(decisions, began)) {
        decisions = &decisions[index + 1..];
    }
    let Some(last_change) = logged.last_change else { return decisions };
    decisions = &decisions[decisions.partition_point(|decision| decision.time < last_change)..];
    match decisions {
        // Any other eviction than the logged one would come after a reservation.
        [first, rest @ ..]
            if !logged.is_admitted && !first.is_reservation() && first.time < last_change + EVENT_DELAY =>
        {
            rest
        }
        all => all,
    }
}

/// The decisions that precede what a Workload's status tells: its present run, or else its last eviction.
pub(super) fn before_status<'a>(decisions: &'a [PastDecision], observed: &KueueWorkload) -> &'a [PastDecision] {
    let last_reservation_by = |time: Time| {
        decisions.iter().rposition(|decision| decision.is_reservation() && decision.time.whole_seconds() <= time)
    };
    let end = match observed.reservation.as_ref().map(|reservation| reservation.time) {
        Some(Some(began)) => reservation_at(decisions, began)
            .unwrap_or_else(|| decisions.partition_point(|decision| decision.time < began)),
        None if observed.finished.is_none() => last_ended_run(decisions, observed).map_or(0, |index| index + 1),
        // The status has lost when the last run began, so the Event's time is the better one.
        Some(None) | None => last_reservation_by(observed.latest_time()).map_or(0, |index| index + 1),
    };
    &decisions[..end]
}

/// The index of the last reservation that a waiting Workload's status shows to be over.
///
/// Events are listed after Workloads, so they may tell of a run that began after this status.
fn last_ended_run(decisions: &[PastDecision], observed: &KueueWorkload) -> Option<usize> {
    let latest = observed.latest_time();
    // Within the status's last second, only an eviction of that same second can have ended a run.
    let was_just_evicted = observed.current_eviction().is_some_and(|eviction| eviction.time == latest);
    let is_that_eviction = |decision: &PastDecision| !decision.is_reservation() && decision.time >= latest;
    let is_over =
        |decision: &PastDecision| decision.time < latest || was_just_evicted && decision.time.whole_seconds() == latest;
    let end = decisions.iter().position(is_that_eviction).unwrap_or(decisions.len());
    decisions[..end].iter().rposition(|decision| decision.is_reservation() && is_over(decision))
}

/// The index of the Event that reports a reservation whose condition has this time.
fn reservation_at(decisions: &[PastDecision], began: Time) -> Option<usize> {
    let in_that_second = |decision: &PastDecision| decision.is_reservation() && decision.time.whole_seconds() == began;
    let soon_after =
        |decision: &PastDecision| decision.is_reservation() && (began..began + EVENT_DELAY).contains(&decision.time);
    decisions.iter().rposition(in_that_second).or_else(|| decisions.iter().position(soon_after))
}

/// The quota that some pod sets hold in a queue, if each got the first flavor that the queue lists.
pub(super) fn on_first_flavors(objects: &Objects, queue: &QueueName, pod_sets: &[PodSet]) -> Admission {
    let groups = objects.queue(queue).map_or(&[][..], |spec| &spec.resource_groups);
    let assign = |pod_set: &PodSet| {
        let usage = pod_set.requests.iter().filter_map(|(resource, per_pod)| {
            let group = groups.iter().find(|group| group.covered_resources.contains(resource))?;
            let used = FlavorResource { flavor: group.flavors.first()?.name.clone(), resource: resource.clone() };
            Some((used, per_pod.saturating_mul(Amount::from(pod_set.count))))
        });
        PodSetAssignment { name: pod_set.name.clone(), count: pod_set.count, usage: usage.collect() }
    };
    Admission { cluster_queue: queue.clone(), pod_sets: pod_sets.iter().map(assign).collect() }
}
