//! Objects and named tokens.

use super::layout::table;
use crate::{
    api::{Manifest, TokenList},
    model::{Labels, Object, Spec},
    model::{Role, TokenBounds, TokenGrant},
    render::{
        tables::{TableBuilder, cells::optional},
        words::compare_names,
    },
};

/// A table of objects of any kinds.
pub fn list(manifests: &[Manifest]) -> String {
    let mut objects: Vec<&Object> = manifests.iter().map(|Manifest(object)| object).collect();
    objects.sort_by(|one, other| one.key.kind.cmp(&other.key.kind).then(compare_names(&one.key.name, &other.key.name)));
    let columns = TableBuilder::new(&objects)
        .text("Kind", |object| object.key.kind)
        .text("Name", |object| &object.key.name)
        .text("About", |object| about(&object.spec));
    table(&columns.build())
}

/// The most telling field of an object.
fn about(spec: &Spec) -> String {
    match spec {
        Spec::Configuration(configuration) => {
            field("strategy", configuration.fair_sharing.as_ref().map(|sharing| sharing.strategy))
        }
        Spec::Namespace(labels) => label_list(labels),
        Spec::ResourceFlavor(flavor) if flavor.drain_from.is_some() => field("drainFrom", flavor.drain_from),
        Spec::ResourceFlavor(flavor) => label_list(&flavor.node_labels),
        Spec::WorkloadPriorityClass(class) => field("value", Some(class.value)),
        Spec::Cohort(cohort) => field("parentName", cohort.parent_name.as_ref()),
        Spec::ClusterQueue(queue) => field("cohortName", queue.cohort_name.as_ref()),
        Spec::LocalQueue(queue) => field("clusterQueue", Some(&queue.cluster_queue)),
        Spec::ConcurrencyPool(_) | Spec::PriorityLevelConfiguration(_) => String::new(),
    }
}

fn field(name: &str, value: Option<impl std::fmt::Display>) -> String {
    optional(value.map(|value| format!("{name}: {value}")))
}

fn label_list(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

/// A table of the named tokens, with the limits of submitters.
pub fn tokens(tokens: &TokenList) -> String {
    if tokens.items.is_empty() {
        return "There are no named tokens.".into();
    }
    let columns = TableBuilder::new(&tokens.items)
        .text("Name", |token| &token.grant.name)
        .text("Role", |token| token.grant.role)
        .text("Created", |token| token.created.whole_seconds())
        .number("Max priority", |token| optional(submitter_bounds(&token.grant).map(|limits| limits.max_priority)))
        .number("Max grace period", |token| {
            optional(submitter_bounds(&token.grant).map(|limits| limits.max_grace_period))
        })
        .text("Namespaces", |token| {
            let namespaces = token.grant.bounds.iter().flat_map(|limits| &limits.namespaces);
            namespaces.map(|namespace| namespace.as_str()).collect::<Vec<_>>().join(",")
        });
    table(&columns.build())
}

fn submitter_bounds(grant: &TokenGrant) -> Option<&TokenBounds> {
    grant.bounds.as_ref().filter(|_| grant.role == Role::Submitter)
}
