//! Decides a change to the objects, and what it does to live workloads.

use std::collections::{BTreeMap, BTreeSet};

use super::{Change, Refusal, pools, workloads::evict};
use crate::{
    model::{
        Event, EvictionReason, Kind, LapseReason, Object, ObjectKey, Objects, Phase, QuotaNodeKey, Spec, StopPolicy,
        Time, UpdateCause, parse::MAX_LEVELS,
    },
    state::{EntryBuilder, MAX_TREE_DEPTH, State, Workload},
};

pub const MAX_OBJECTS: usize = 100_000;

pub(super) fn change(
    builder: &mut EntryBuilder<'_>,
    Change { mut apply, delete, prune }: Change,
) -> Result<(), Refusal> {
    let state = builder.state();
    let mut delete: BTreeSet<ObjectKey> = delete.into_iter().collect();
    if prune {
        let named: BTreeSet<&ObjectKey> = apply.iter().map(|object| &object.key).collect();
        delete.extend(state.objects().iter().map(|object| &object.key).filter(|key| !named.contains(key)).cloned());
    }
    apply.retain(|object| state.objects().get(&object.key) != Some(object));
    if apply.is_empty() && delete.is_empty() {
        return Ok(());
    }
    check(state, &apply, &delete)?;

    let before = state.shared_objects();
    let lapses = lapses(state, &delete);
    let updates = new_priorities(state, &apply);
    builder.record_all(lapses);
    builder.record_all(
        apply.into_iter().map(Event::applied).chain(delete.into_iter().map(|object| Event::ObjectDeleted { object })),
    );
    builder.record_all(updates);
    builder.record_all(pools::after_change(builder.state(), &before));
    builder.record_all(drained(builder.state(), builder.now()));
    Ok(())
}

fn check(state: &State, apply: &[Object], delete: &BTreeSet<ObjectKey>) -> Result<(), Refusal> {
    let before = state.objects();
    let mut after = before.clone();
    apply.iter().for_each(|object| after.insert(object.clone()));
    delete.iter().for_each(|key| after.remove(key));

    let missing = delete.iter().filter(|key| before.get(key).is_none()).cloned().map(Refusal::UnknownObject);
    let repointed = apply.iter().filter_map(|object| match (&object.spec, &before.get(&object.key)?.spec) {
        (Spec::LocalQueue(new), Spec::LocalQueue(old)) if new.cluster_queue != old.cluster_queue => {
            Some(Refusal::ClusterQueueIsFixed { object: object.key.clone(), was: old.cluster_queue.clone() })
        }
        _ => None,
    });
    let mut refusals: Vec<Refusal> = missing.chain(repointed).chain(check_objects(&after).err()).collect();
    refusals.extend(
        holders(state, &after, delete)
            .into_iter()
            .map(|(object, holder)| Refusal::HoldsQuota { object, holder: holder.key().clone() }),
    );
    match refusals.len() {
        0 => Ok(()),
        1 => Err(refusals.remove(0)),
        _ => Err(Refusal::Several(refusals)),
    }
}

/// The limits on a whole set of objects.
pub fn check_objects(objects: &Objects) -> Result<(), Refusal> {
    if objects.iter().nth(MAX_OBJECTS).is_some() {
        return Err(Refusal::TooManyObjects);
    }
    if objects.of_kind(Kind::PriorityLevelConfiguration).nth(MAX_LEVELS).is_some() {
        return Err(Refusal::TooManyLevels);
    }
    // A cycle is no error (rule I1). It shows as a chain that repeats itself.
    let too_deep = |node: &QuotaNodeKey| ancestors(objects, node).collect::<BTreeSet<_>>().len() > MAX_TREE_DEPTH;
    objects
        .iter()
        .filter_map(|object| object.key.node())
        .find(too_deep)
        .map_or(Ok(()), |node| Err(Refusal::TooDeep(node)))
}

fn ancestors(objects: &Objects, node: &QuotaNodeKey) -> impl Iterator<Item = QuotaNodeKey> {
    let parent = |node: &QuotaNodeKey| objects.parent(node).cloned().map(QuotaNodeKey::Cohort);
    std::iter::successors(parent(node), parent).take(MAX_TREE_DEPTH + 1)
}

/// Those of the objects to delete through which a workload holds quota, each with one such workload.
fn holders<'a>(state: &'a State, after: &Objects, delete: &BTreeSet<ObjectKey>) -> BTreeMap<ObjectKey, &'a Workload> {
    let mut holders = BTreeMap::new();
    for workload in state.workloads().iter().take_while(|_| !delete.is_empty()) {
        let Some(admission) = workload.held() else { continue };
        let key = |kind, name: &str| ObjectKey { kind, name: name.into() };
        let queue = QuotaNodeKey::Queue(admission.cluster_queue.clone());
        let through =
            [key(Kind::ClusterQueue, queue.name()), key(Kind::LocalQueue, workload.submission.local_queue().as_str())]
                .into_iter()
                .chain(
                    admission
                        .usage()
                        .map(|(flavor_resource, _)| key(Kind::ResourceFlavor, flavor_resource.flavor.as_str())),
                )
                .chain(ancestors(after, &queue).map(|cohort| key(Kind::Cohort, cohort.name())));
        for object in through.filter(|object| delete.contains(object)) {
            holders.entry(object).or_insert(workload);
        }
    }
    holders
}

/// Claims on queues that are about to go.
fn lapses(state: &State, delete: &BTreeSet<ObjectKey>) -> Vec<Event> {
    let claims =
        state.trees().iter().flat_map(|tree_state| tree_state.claims.values()).map(|slot| &state.workloads()[*slot]);
    let doomed = claims.filter(|workload| {
        workload.admission().is_some_and(|admission| {
            delete.contains(&ObjectKey { kind: Kind::ClusterQueue, name: admission.cluster_queue.as_str().into() })
        })
    });
    doomed
        .map(|workload| Event::ClaimLapsed { workload: workload.key().clone(), reason: LapseReason::NotQueued })
        .collect()
}

/// A class's new value is copied to the workloads that refer to it (rule M6).
fn new_priorities(state: &State, apply: &[Object]) -> Vec<Event> {
    let value = |object: &Object| match &object.spec {
        Spec::WorkloadPriorityClass(class) => Some(class.value),
        _ => None,
    };
    let changed = apply.iter().filter(|object| state.objects().get(&object.key).and_then(value) != value(object));
    let values: BTreeMap<&str, i32> = changed.filter_map(|object| Some((&*object.key.name, value(object)?))).collect();
    let update = |workload: &Workload| {
        let priority = *values.get(workload.submission.priority_class_name.as_ref()?.as_str())?;
        let (active, cause) = (workload.active, UpdateCause::PriorityClassChanged);
        (priority != workload.priority).then(|| Event::WorkloadUpdated {
            workload: workload.key().clone(),
            priority,
            active,
            cause,
        })
    };
    state.workloads().iter().filter_map(update).collect()
}

/// Rules I3 and I4.
fn drained(state: &State, now: Time) -> Vec<Event> {
    let objects = state.objects();
    let eviction = |workload: &Workload| {
        let reason = if objects.queue(&workload.admission()?.cluster_queue)?.stop_policy == StopPolicy::HoldAndDrain {
            EvictionReason::ClusterQueueStopped
        } else if objects.local_queue(&workload.submission.local_queue())?.stop_policy == StopPolicy::HoldAndDrain {
            EvictionReason::LocalQueueStopped
        } else {
            return None;
        };
        evict(workload, now, reason)
    };
    state.workloads().iter().filter(|workload| workload.phase() == Phase::Admitted).filter_map(eviction).collect()
}
