//! Why a workload was preempted, and what that cost.

use std::{cmp::Reverse, collections::BTreeSet, panic::resume_unwind, sync::Arc, thread};

use super::searches::{TracedSearch, cost, searches};
use crate::{
    api::{
        ChangeKind, CostlierVictim, DecisionView, FreedQuota, HeldPriority, ObjectChange, Outranking,
        PreemptionExplanation, PreemptionView, VictimChoice,
    },
    model::{Admission, Event, Figure, Figures, FlavorResource, Millis, ObjectKey, Preempted, QuotaNodeKey, Time},
    review::{
        error::Result,
        query::{
            changes::last_change,
            events::{decision, decision_event, preemption_view},
            workloads::workload_events,
        },
        reader::Review,
        replay::reasoning,
    },
    scheduler::{CandidateVerdict, RecordedStep, TraceStep},
    state::{WideAmount, figure},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// A change to an object that is older than this is not offered as a cause.
const RECENT: Millis = Millis::DAY;
const CHANGES_LISTED: usize = 5;

/// Explains the preemptions at some indexes of a workload's events, as seen from the time `now`, the latest first.
///
/// Each needs a past state of its own, which takes most of the time, so they are explained side by side.
pub(super) fn explain_preemptions(
    review: &Review<'_>,
    events: &[LoggedEvent],
    indexes: &[usize],
    now: Time,
) -> Result<Vec<PreemptionExplanation>> {
    thread::scope(|scope| {
        let spawn = |&index| scope.spawn(move || explain_preemption(review, events, index, now));
        let threads: Vec<_> = indexes.iter().rev().map(spawn).collect();
        let results = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        results.filter_map(Result::transpose).collect()
    })
}

fn explain_preemption(
    review: &Review<'_>,
    events: &[LoggedEvent],
    index: usize,
    now: Time,
) -> Result<Option<PreemptionExplanation>> {
    let (before, after) = events.split_at(index);
    let Some(preemption) = after.first().and_then(preemption_view) else { return Ok(None) };
    let preempted = &preemption.preempted;
    let decision_event = decision_event(review, preempted.decision)?;
    let decision = decision(review, preempted.decision)?;
    let reasoning = reasoning(review, &decision_event)?;
    let searches = searches(&reasoning.steps);
    let search = searches.iter().rfind(|search| !search.is_trial && search.victims.contains(&preempted.workload));

    let mut this_run =
        before.iter().rev().take_while(|logged| !matches!(logged.event(), Event::WorkloadReleased { .. }));
    let run = this_run.find_map(|logged| Some((preemption.time - logged.time(), admission_of(logged)?)));
    let end_of_wait = after
        .iter()
        .find(|logged| matches!(logged.event(), Event::WorkloadAdmitted { .. } | Event::WorkloadFinished { .. }));
    let admitted_again = end_of_wait.and_then(admission_of).is_some();
    let victims = decision.victims.iter().map(|victim| &victim.preempted.workload);
    let mut explanation = PreemptionExplanation {
        room: Vec::new(),
        others: victims.filter(|victim| **victim != preempted.workload).cloned().collect(),
        passed_over: Vec::new(),
        opinion: reasoning.opinion.clone(),
        ran: run.map(|(length, _)| length),
        resource_hours: run.map(|(length, held)| resource_hours(held, length)).unwrap_or_default(),
        waited: end_of_wait.map_or(now, LoggedEvent::time) - preemption.time,
        admitted_again,
        ended_waiting: end_of_wait.is_some() && !admitted_again,
        recent_changes: recent_changes(review, preempted, preemption.time)?,
        choice: None,
        outranking: outranking(review, before, &preemption)?,
        preemption: preemption.clone(),
    };
    if let Some(search) = search {
        let state = reasoning.state_after.clone().map_or_else(|| review.reader.state_at(decision_event.seq()), Ok)?;
        let ordered_by_usage = state.queue(&preempted.cluster_queue).is_some_and(|queue| queue.orders_by_usage());
        explanation.room = room_made(review, &decision, search.contested, &reasoning.steps)?;
        explanation.passed_over = search.passed_over();
        explanation.choice =
            victim_choice(preempted, search, &searches).map(|choice| VictimChoice { ordered_by_usage, ..choice });
    }
    Ok(Some(explanation))
}

fn admission_of(logged: &LoggedEvent) -> Option<&Arc<Admission>> {
    match logged.event() {
        Event::WorkloadAdmitted { admission, .. } => Some(admission),
        _ => None,
    }
}

/// `victim_events` are those before the preemption.
fn outranking(
    review: &Review<'_>,
    victim_events: &[LoggedEvent],
    preemption: &PreemptionView,
) -> Result<Option<Outranking>> {
    let Some(by) = preemption.preempted.preemptor() else { return Ok(None) };
    let priorities = held_priority(victim_events).zip(held_priority(&workload_events(review, by, preemption.seq)?));
    let both = priorities.map(|(victim, preemptor)| Outranking { victim, preemptor });
    Ok(both.filter(|both| both.victim.value < both.preemptor.value))
}

/// A workload's priority after these events of its own.
fn held_priority(events: &[LoggedEvent]) -> Option<HeldPriority> {
    events.iter().fold(None, |held, logged| match (logged.event(), held) {
        (Event::WorkloadSubmitted { priority, .. }, _) => Some(HeldPriority { value: *priority, change: None }),
        (Event::WorkloadUpdated { priority, .. }, Some(held)) if *priority != held.value => {
            Some(HeldPriority { value: *priority, change: Some((logged.time(), held.value)) })
        }
        _ => held,
    })
}

fn resource_hours(held: &Admission, length: Millis) -> Figures {
    let mut hours = Figures::new();
    for (FlavorResource { resource, .. }, amount) in held.usage() {
        hours.entry(resource.clone()).or_default().0 +=
            resource.to_figure(*amount as f64).0 * length.0 as f64 / Millis::HOUR.0 as f64;
    }
    hours
}

/// Where a victim stood in the search that took it. `all` are that search and those that sought cheaper victims.
fn victim_choice(preempted: &Preempted, search: &TracedSearch<'_>, all: &[TracedSearch<'_>]) -> Option<VictimChoice> {
    let victim = search.candidates.get(&preempted.workload)?;
    let behind = search
        .candidates
        .values()
        .filter(|other| other.cluster_queue == victim.cluster_queue && other.verdict == CandidateVerdict::Listed);
    let own_cost = preempted.evidence.as_ref().and_then(|evidence| evidence.work).map(|work| work.cost);
    let candidates = all.iter().filter(|other| !other.is_trial).flat_map(|other| other.candidates.values());
    let costlier = candidates
        .filter(|other| !search.victims.contains(&other.workload))
        .filter_map(|other| Some((cost(other)?, &other.workload)))
        .filter(|(cost, _)| own_cost.is_some_and(|own| *cost > own))
        .min();
    Some(VictimChoice {
        priority: victim.priority,
        admitted_at: victim.admitted_at,
        candidates_behind: behind.count(),
        ordered_by_usage: false,
        cost_cap: search.cost_cap,
        highest_failed_cap: all
            .iter()
            .filter(|other| other.victims.is_empty())
            .filter_map(|other| other.cost_cap)
            .max(),
        costlier: costlier.map(|(cost, workload)| CostlierVictim { workload: workload.clone(), cost }),
    })
}

/// For each contested flavor resource, what the preemptor needed, what was free, and what the victims freed.
fn room_made(
    review: &Review<'_>,
    decision: &DecisionView,
    contested: &[FlavorResource],
    steps: &[RecordedStep],
) -> Result<Vec<FreedQuota>> {
    let Some(claimed) = &decision.admission else { return Ok(Vec::new()) };
    let mut held_by_victims = Vec::new();
    for victim in &decision.victims {
        let events = workload_events(review, &victim.preempted.workload, victim.seq)?;
        held_by_victims.extend(events.iter().rev().find_map(admission_of).cloned());
    }
    let freed_quota = |flavor_resource: &FlavorResource| {
        let resource = &flavor_resource.resource;
        FreedQuota {
            flavor_resource: flavor_resource.clone(),
            needed: figure(resource, amount_of(claimed, flavor_resource)),
            free: available(steps, flavor_resource).unwrap_or_default(),
            freed: figure(resource, held_by_victims.iter().map(|held| amount_of(held, flavor_resource)).sum()),
        }
    };
    Ok(contested.iter().map(freed_quota).collect())
}

fn amount_of(admission: &Admission, flavor_resource: &FlavorResource) -> WideAmount {
    admission.usage().filter(|(own, _)| own == flavor_resource).map(|(_, amount)| WideAmount::from(*amount)).sum()
}

/// What the scheduler found available of a flavor resource when it first tried it.
fn available(steps: &[RecordedStep], flavor_resource: &FlavorResource) -> Option<Figure> {
    steps.iter().find_map(|recorded| match &recorded.step {
        TraceStep::FlavorTried(trial) if trial.flavor_resource == *flavor_resource => Some(trial.available),
        _ => None,
    })
}

/// The latest changes before a preemption to the Configuration, the two queues, and the quota nodes that were compared.
fn recent_changes(review: &Review<'_>, preempted: &Preempted, time: Time) -> Result<Vec<ObjectChange>> {
    let mut keys = BTreeSet::from([ObjectKey::configuration()]);
    for queue in [&preempted.cluster_queue, &preempted.by_cluster_queue] {
        keys.insert(ObjectKey::from(&QuotaNodeKey::Queue(queue.clone())));
    }
    if let Some(evidence) = &preempted.evidence {
        keys.extend([&evidence.ours.node, &evidence.theirs.node].map(ObjectKey::from));
    }
    let recent = review.seq_at(time - RECENT - Millis(1))?.next()..=preempted.decision;
    let mut changes = Vec::new();
    for key in &keys {
        for logged in review.find(IndexTerm::Object(key), recent.clone(), Direction::NewestFirst).take(CHANGES_LISTED) {
            changes.extend(last_change(review, key, logged?.seq())?);
        }
    }
    // Creating an object sets the scene, and is not a change that could have led to the preemption.
    changes.retain(|change| change.action != ChangeKind::Created);
    changes.sort_by_key(|change| Reverse(change.seq));
    changes.truncate(CHANGES_LISTED);
    Ok(changes)
}
