//! Finds references to objects that do not exist. They are no errors (rule I1), but most are typos.

use std::collections::BTreeSet;

use crate::model::{CohortName, Kind, Object, ObjectKey, Objects, ResourceGroup, Spec, closest, parse::Problem};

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
    for object in new {
        for (kind, name) in missing_targets(&object.spec, all) {
            references.insert(DanglingReference { kind, name, referrer: &object.key });
        }
    }
    references.iter().take(MAX_WARNINGS).map(|reference| warning(reference, all)).collect()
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
    let existing_names = all.of_kind(kind).map(|object| &*object.key.name);
    let hint = closest(name, existing_names).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
    let message = format!("it names the {kind} {name}, which has no manifest{hint}");
    Problem { object: Some(referrer.to_string()), ..Problem::without_place(message) }
}
