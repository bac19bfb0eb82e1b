//! References that lead nowhere. They are no errors (rule I1), but most are typos.

use std::collections::BTreeSet;

use super::Problem;
use crate::model::{Kind, Object, Objects, Spec, closest};

/// Each needs a search for what was meant.
const MAX_WARNINGS: usize = 100;

/// Warns of those of `new`, among `all`.
pub fn dangling<'a>(new: impl IntoIterator<Item = &'a Object>, all: &Objects) -> Vec<Problem> {
    let names = |kind| all.of_kind(kind).map(|object| &*object.key.name);
    let mut missing = BTreeSet::new();
    for object in new {
        let (cohort, groups) = match &object.spec {
            Spec::ClusterQueue(spec) => (spec.cohort_name.as_ref(), &spec.resource_groups[..]),
            Spec::Cohort(spec) => (spec.parent_name.as_ref(), &spec.resource_groups[..]),
            Spec::LocalQueue(spec) if all.queue(&spec.cluster_queue).is_none() => {
                missing.insert((Kind::ClusterQueue, spec.cluster_queue.as_str(), &object.key));
                continue;
            }
            _ => continue,
        };
        // A cohort needs no manifest, so a missing one is suspect only where others have one.
        let cohort = cohort.filter(|name| all.cohort(name).is_none() && names(Kind::Cohort).next().is_some());
        missing.extend(cohort.map(|name| (Kind::Cohort, name.as_str(), &object.key)));
        let flavors = groups.iter().flat_map(|group| &group.flavors).filter(|it| all.flavor(&it.name).is_none());
        missing.extend(flavors.map(|flavor| (Kind::ResourceFlavor, flavor.name.as_str(), &object.key)));
    }
    let warning = |(kind, name, key): (Kind, &str, _)| {
        let hint = closest(name, names(kind)).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
        let message = format!("it names the {kind} {name}, which has no manifest{hint}");
        Problem { object: Some(format!("{key}")), message, ..Problem::default() }
    };
    missing.into_iter().take(MAX_WARNINGS).map(warning).collect()
}
