//! Decides a change to the objects, and what that change does to live workloads.

mod checks;

use std::collections::{BTreeMap, BTreeSet};

pub use self::checks::check_objects;
use super::{ObjectChanges, Refusal, pools, workloads::eviction_event};
use crate::{
    model::{
        Event, EvictionReason, Kind, LapseReason, Object, ObjectKey, Objects, Phase, Spec, StopPolicy, Time,
        UpdateCause,
    },
    state::{EntryBuilder, State, Workload},
};

/// Records a change to the objects with all its consequences, or refuses it and records nothing.
pub(super) fn change(builder: &mut EntryBuilder<'_>, change: ObjectChanges) -> Result<(), Refusal> {
    let state = builder.state();
    let delete = keys_to_delete(state.objects(), &change);
    let mut apply = change.apply;
    apply.retain(|object| state.objects().get(&object.key) != Some(object));
    if apply.is_empty() && delete.is_empty() {
        return Ok(());
    }
    checks::check_change(state, &apply, &delete)?;

    let objects_before = state.shared_objects();
    let lapsed_claims = lapsed_claims(state, &delete);
    let priority_updates = priority_updates(state, &apply);
    let drains = apply.iter().any(is_draining);
    let applied = apply.into_iter().map(Event::applied);
    let deleted = delete.into_iter().map(|object| Event::ObjectDeleted { object });

    builder.record_all(lapsed_claims);
    builder.record_all(applied.chain(deleted));
    builder.record_all(priority_updates);
    builder.record_all(pools::limits_after_change(builder.state(), &objects_before));
    if drains {
        builder.record_all(drain_evictions(builder.state(), builder.now()));
    }
    Ok(())
}

/// The objects that a change deletes, by name or by pruning.
fn keys_to_delete(objects: &Objects, change: &ObjectChanges) -> BTreeSet<ObjectKey> {
    let mut delete: BTreeSet<ObjectKey> = change.delete.iter().cloned().collect();
    if change.prune {
        let kept: BTreeSet<&ObjectKey> = change.apply.iter().map(|object| &object.key).collect();
        delete.extend(objects.iter().map(|object| &object.key).filter(|key| !kept.contains(key)).cloned());
    }
    delete
}

fn object_key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey { kind, name: name.into() }
}

/// Gives up the claims on ClusterQueues that are about to be deleted.
fn lapsed_claims(state: &State, delete: &BTreeSet<ObjectKey>) -> Vec<Event> {
    let mut events = Vec::new();
    for workload in state.claimants() {
        if let Some(claim) = workload.admission()
            && delete.contains(&object_key(Kind::ClusterQueue, claim.cluster_queue.as_str()))
        {
            events.push(Event::ClaimLapsed { workload: workload.key().clone(), reason: LapseReason::NotQueued });
        }
    }
    events
}

/// Copies the new value of a WorkloadPriorityClass to the workloads that refer to it (rule M6).
fn priority_updates(state: &State, apply: &[Object]) -> Vec<Event> {
    let mut new_values = BTreeMap::<&str, i32>::new();
    for object in apply {
        if let Some(value) = priority_class_value(object)
            && state.objects().get(&object.key).and_then(priority_class_value) != Some(value)
        {
            new_values.insert(&object.key.name, value);
        }
    }

    let mut events = Vec::new();
    if new_values.is_empty() {
        return events;
    }
    for workload in state.workloads().iter() {
        if let Some(class) = &workload.submission.priority_class_name
            && let Some(&priority) = new_values.get(class.as_str())
            && priority != workload.priority
        {
            events.push(Event::WorkloadUpdated {
                workload: workload.key().clone(),
                priority,
                active: workload.active,
                cause: UpdateCause::PriorityClassChanged,
            });
        }
    }
    events
}

fn priority_class_value(object: &Object) -> Option<i32> {
    match &object.spec {
        Spec::WorkloadPriorityClass(class) => Some(class.value),
        _ => None,
    }
}

fn is_draining(object: &Object) -> bool {
    match &object.spec {
        Spec::ClusterQueue(queue) => queue.stop_policy == StopPolicy::HoldAndDrain,
        Spec::LocalQueue(local_queue) => local_queue.stop_policy == StopPolicy::HoldAndDrain,
        _ => false,
    }
}

/// Evicts the running workloads of queues whose `stopPolicy` is `HoldAndDrain` (rules I3 and I4).
fn drain_evictions(state: &State, now: Time) -> Vec<Event> {
    state
        .workloads()
        .iter()
        .filter(|workload| workload.phase() == Phase::Admitted)
        .filter_map(|workload| eviction_event(workload, now, drain_reason(state.objects(), workload)?))
        .collect()
}

/// Which of an admitted workload's two queues is being drained, if either is.
fn drain_reason(objects: &Objects, workload: &Workload) -> Option<EvictionReason> {
    if objects.queue(&workload.admission()?.cluster_queue)?.stop_policy == StopPolicy::HoldAndDrain {
        Some(EvictionReason::ClusterQueueStopped)
    } else if objects.local_queue(&workload.submission.local_queue())?.stop_policy == StopPolicy::HoldAndDrain {
        Some(EvictionReason::LocalQueueStopped)
    } else {
        None
    }
}
