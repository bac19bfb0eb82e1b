//! The reasons for which a change to the objects is refused.

use std::collections::{BTreeMap, BTreeSet};

use super::object_key;
use crate::{
    engine::{MAX_OBJECTS, Refusal},
    model::{Kind, Object, ObjectKey, Objects, QuotaNodeKey, Spec, parse::MAX_LEVELS},
    state::{MAX_TREE_DEPTH, State, Workload},
};

/// Checks a change against the present objects and workloads, and gives every reason to refuse it at once.
pub(super) fn check_change(state: &State, apply: &[Object], delete: &BTreeSet<ObjectKey>) -> Result<(), Refusal> {
    let before = state.objects();
    let mut after = before.clone();
    let mut refusals = Vec::new();
    for object in apply {
        after.insert(object.clone());
    }
    for key in delete {
        after.remove(key);
        if before.get(key).is_none() {
            refusals.push(Refusal::UnknownObject(key.clone()));
        }
    }
    refusals.extend(apply.iter().filter_map(|object| check_fixed_fields(before, object).err()));
    if let Err(refusal) = check_objects(&after) {
        refusals.push(refusal);
    }
    for (object, holder) in quota_holders(state, &after, delete) {
        refusals.push(Refusal::HoldsQuota { object, holder: holder.key().clone() });
    }

    match refusals.len() {
        0 => Ok(()),
        1 => Err(refusals.remove(0)),
        _ => Err(Refusal::Several(refusals)),
    }
}

/// As in Kueue, a LocalQueue cannot be pointed at another ClusterQueue.
fn check_fixed_fields(before: &Objects, object: &Object) -> Result<(), Refusal> {
    if let Spec::LocalQueue(new) = &object.spec
        && let Some(Object { spec: Spec::LocalQueue(old), .. }) = before.get(&object.key)
        && new.cluster_queue != old.cluster_queue
    {
        return Err(Refusal::ClusterQueueIsFixed { object: object.key.clone(), was: old.cluster_queue.clone() });
    }
    Ok(())
}

/// Checks the limits on a whole set of objects: how many there are, and how deep the trees of cohorts are.
pub fn check_objects(objects: &Objects) -> Result<(), Refusal> {
    if objects.iter().nth(MAX_OBJECTS).is_some() {
        return Err(Refusal::TooManyObjects);
    }
    if objects.of_kind(Kind::PriorityLevelConfiguration).nth(MAX_LEVELS).is_some() {
        return Err(Refusal::TooManyLevels);
    }
    for node in objects.iter().filter_map(|object| object.key.node()) {
        // A cycle of cohorts is no error (rule I1). Its chain of ancestors repeats itself, so only distinct ones count.
        let distinct_ancestors: BTreeSet<QuotaNodeKey> = ancestors(objects, &node).collect();
        if distinct_ancestors.len() > MAX_TREE_DEPTH {
            return Err(Refusal::TooDeep(node));
        }
    }
    Ok(())
}

/// The cohorts above a quota node, nearest first. It stops one past the allowed depth, so that it ends in a cycle too.
fn ancestors(objects: &Objects, node: &QuotaNodeKey) -> impl Iterator<Item = QuotaNodeKey> {
    let parent = |node: &QuotaNodeKey| objects.parent(node).cloned().map(QuotaNodeKey::Cohort);
    std::iter::successors(parent(node), parent).take(MAX_TREE_DEPTH + 1)
}

/// Those of the objects to delete through which a workload holds quota, each with one such workload.
fn quota_holders<'a>(
    state: &'a State,
    after: &Objects,
    delete: &BTreeSet<ObjectKey>,
) -> BTreeMap<ObjectKey, &'a Workload> {
    let mut holders = BTreeMap::new();
    if delete.is_empty() {
        return holders;
    }
    for workload in state.workloads().iter() {
        let Some(admission) = workload.held() else { continue };
        let queue = QuotaNodeKey::Queue(admission.cluster_queue.clone());
        let queues = [
            object_key(Kind::ClusterQueue, queue.name()),
            object_key(Kind::LocalQueue, workload.submission.local_queue().as_str()),
        ];
        let flavors = admission
            .usage()
            .map(|(flavor_resource, _)| object_key(Kind::ResourceFlavor, flavor_resource.flavor.as_str()));
        let cohorts = ancestors(after, &queue).map(|cohort| object_key(Kind::Cohort, cohort.name()));
        for object in queues.into_iter().chain(flavors).chain(cohorts) {
            if delete.contains(&object) {
                holders.entry(object).or_insert(workload);
            }
        }
    }
    holders
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::parse::read_manifests;

    /// Cohorts `c0`, `c1` and so on, where `parent` gives the number of each one's parent.
    fn cohorts(count: usize, parent: impl Fn(usize) -> usize) -> Objects {
        let manifest = |number| {
            let spec = format!("{{parentName: c{}}}", parent(number));
            format!(
                "- {{apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {{name: c{number}}}, spec: {spec}}}\n"
            )
        };
        let text: String = (0..count).map(manifest).collect();
        read_manifests(&text).unwrap().value.into_objects().into_iter().collect()
    }

    #[test]
    fn a_tree_may_be_only_so_deep_but_a_cycle_is_no_error_by_rule_i1() {
        assert_eq!(check_objects(&cohorts(MAX_TREE_DEPTH, |number| number + 1)), Ok(()));
        assert!(matches!(check_objects(&cohorts(MAX_TREE_DEPTH + 1, |number| number + 1)), Err(Refusal::TooDeep(_))));
        assert_eq!(check_objects(&cohorts(3, |number| (number + 1) % 3)), Ok(()));
    }
}
