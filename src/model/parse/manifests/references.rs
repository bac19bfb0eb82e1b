//! Finds references to objects that do not exist. They are no errors (rule I1), but most are typos.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    CohortName, FlavorName, Kind, Object, ObjectKey, Objects, ResourceGroup, ResourceName, Spec, closest,
    parse::Problem, quotas,
};

/// Bounds the time, because each warning needs a search for the name that was meant.
const MAX_WARNINGS: usize = 100;

/// A name in one object's spec that no object has. Warnings come in the order of these fields.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DanglingReference<'a> {
    kind: Kind,
    name: &'a str,
    referrer: &'a ObjectKey,
}

/// Warns of each reference from one of the `new` objects to an object that is not among `all`.
pub fn dangling_references<'a>(new: impl IntoIterator<Item = &'a Object>, all: &Objects) -> Vec<Problem> {
    let mut references = BTreeSet::new();
    let mut flavors = Vec::new();
    for object in new {
        flavors.extend((object.key.kind == Kind::ResourceFlavor).then_some(object));
        for (kind, name) in missing_targets(&object.spec, all) {
            references.insert(DanglingReference { kind, name, referrer: &object.key });
        }
    }
    let weights = unused_weights(flavors, all).into_iter();
    let weights =
        weights.map(|(key, message)| Problem { object: Some(key.to_string()), ..Problem::without_place(message) });
    references.iter().map(|reference| warning(reference, all)).chain(weights).take(MAX_WARNINGS).collect()
}

/// A clause for each weight of some flavors whose resource is not among those that the flavor has quota for.
pub fn unused_weights<'a>(
    flavors: impl IntoIterator<Item = &'a Object>,
    all: &Objects,
) -> Vec<(&'a ObjectKey, String)> {
    let weights = flavors.into_iter().filter_map(|object| match &object.spec {
        Spec::ResourceFlavor(flavor) => {
            Some(flavor.fair_sharing.resource_weights.keys().map(|name| (&object.key, name)))
        }
        _ => None,
    });
    let mut weights = weights.flatten().peekable();
    if weights.peek().is_none() {
        return Vec::new();
    }
    let resources = resources_by_flavor(all);
    let clause = |(key, resource): (&'a ObjectKey, &ResourceName)| {
        // A flavor may well be applied before the queues that list it.
        let offered = resources.get(&*key.name).filter(|offered| !offered.contains(resource))?;
        let hint = hint(resource.as_str(), offered.iter().map(ResourceName::as_str));
        Some((key, format!("its weight for {resource} has no effect, because it has no quota of that resource{hint}")))
    };
    weights.filter_map(clause).take(MAX_WARNINGS).collect()
}

fn resources_by_flavor(all: &Objects) -> BTreeMap<FlavorName, BTreeSet<ResourceName>> {
    let groups = all.iter().filter_map(|object| match &object.spec {
        Spec::ClusterQueue(queue) => Some(&queue.resource_groups),
        Spec::Cohort(cohort) => Some(&cohort.resource_groups),
        _ => None,
    });
    let mut resources = BTreeMap::<_, BTreeSet<_>>::new();
    for (flavor_resource, _) in groups.flat_map(|groups| quotas(groups)) {
        resources.entry(flavor_resource.flavor).or_default().insert(flavor_resource.resource);
    }
    resources
}

/// The kind and name of each object that a spec refers to and that is not among `all`.
fn missing_targets<'a>(spec: &'a Spec, all: &Objects) -> Vec<(Kind, &'a str)> {
    match spec {
        Spec::ClusterQueue(queue) => {
            missing_parent_and_flavors(queue.cohort_name.as_ref(), &queue.resource_groups, all)
        }
        Spec::Cohort(cohort) => missing_parent_and_flavors(cohort.parent_name.as_ref(), &cohort.resource_groups, all),
        Spec::LocalQueue(queue) if all.queue(&queue.cluster_queue).is_none() => {
            vec![(Kind::ClusterQueue, queue.cluster_queue.as_str())]
        }
        _ => Vec::new(),
    }
}

fn missing_parent_and_flavors<'a>(
    parent: Option<&'a CohortName>,
    groups: &'a [ResourceGroup],
    all: &Objects,
) -> Vec<(Kind, &'a str)> {
    let mut missing = Vec::new();
    // A cohort needs no manifest, so a missing one is suspect only where others have one.
    if let Some(parent) = parent
        && all.cohort(parent).is_none()
        && all.of_kind(Kind::Cohort).next().is_some()
    {
        missing.push((Kind::Cohort, parent.as_str()));
    }
    for flavor in groups.iter().flat_map(|group| &group.flavors) {
        if all.flavor(&flavor.name).is_none() {
            missing.push((Kind::ResourceFlavor, flavor.name.as_str()));
        }
    }
    missing
}

fn warning(reference: &DanglingReference<'_>, all: &Objects) -> Problem {
    let DanglingReference { kind, name, referrer } = *reference;
    let hint = hint(name, all.of_kind(kind).map(|object| &*object.key.name));
    let message = format!("it names the {kind} {name}, which has no manifest{hint}");
    Problem { object: Some(referrer.to_string()), ..Problem::without_place(message) }
}

fn hint<'a>(name: &str, existing: impl Iterator<Item = &'a str>) -> String {
    closest(name, existing).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}
