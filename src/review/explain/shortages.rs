//! What a waiting workload is short of, who holds that, and why they cannot be preempted.

use std::cmp::Reverse;

use super::searches::{TracedSearch, searches};
use crate::{
    api::{Holder, Shortage},
    model::{Figure, FlavorResource},
    scheduler::{FlavorTrial, FlavorVerdict, RecordedStep, TraceStep},
    state::{QuotaNodeRef, figure},
};

/// How many of the queues that hold a flavor resource are listed.
const HOLDERS_LISTED: usize = 5;

/// The flavor resources that did not simply fit in one assignment of flavors, given its steps.
pub(super) fn shortages(steps: &[RecordedStep], queue: QuotaNodeRef<'_>) -> Vec<Shortage> {
    let mut shortages = Vec::new();
    // The trial search for a flavor resource comes just before the verdict on it.
    for stretch in steps.split_inclusive(|recorded| matches!(recorded.step, TraceStep::FlavorTried(_))) {
        if let Some(RecordedStep { step: TraceStep::FlavorTried(trial), .. }) = stretch.last()
            && trial.verdict != FlavorVerdict::Fit
        {
            shortages.push(shortage(trial.clone(), searches(stretch).last(), queue));
        }
    }
    // Each flavor resource alone may have had victims, and all of them together none.
    if let Some(failed) = searches(steps).iter().rfind(|search| !search.is_trial && search.victims.is_empty()) {
        for known in &mut shortages {
            if known.trial.verdict > FlavorVerdict::Blocked && failed.contested.contains(&known.trial.flavor_resource) {
                let blocked = FlavorTrial { verdict: FlavorVerdict::Blocked, ..known.trial.clone() };
                *known = shortage(blocked, Some(failed), queue);
            }
        }
    }
    shortages
}

fn shortage(trial: FlavorTrial, search: Option<&TracedSearch<'_>>, queue: QuotaNodeRef<'_>) -> Shortage {
    Shortage {
        short_by: Figure(trial.requested.0 - trial.available.0),
        holders: holders(&trial.flavor_resource, queue),
        passed_over: search.map(TracedSearch::passed_over).unwrap_or_default(),
        out_of_tries: search.is_some_and(|search| search.out_of_tries),
        trial,
    }
}

/// The queues of a tree that hold or claim most of a flavor resource.
fn holders(flavor_resource: &FlavorResource, queue: QuotaNodeRef<'_>) -> Vec<Holder> {
    let statuses =
        queue.queues_in_tree().filter_map(|other| Some((other.queue_name()?, other.flavor_resource(flavor_resource)?)));
    let mut holding: Vec<_> = statuses.filter(|(_, status)| status.planned_usage > 0).collect();
    holding.sort_by_key(|(_, status)| Reverse(status.planned_usage));
    holding.truncate(HOLDERS_LISTED);
    let holders = holding.into_iter().map(|(name, status)| Holder {
        cluster_queue: name.clone(),
        usage: figure(&flavor_resource.resource, status.planned_usage),
        borrowing: figure(&flavor_resource.resource, status.planned_borrowing),
    });
    holders.collect()
}
