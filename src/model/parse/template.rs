//! Reads what a Kubernetes pod template asks for (rule M7).

use std::collections::BTreeMap;

use super::{Field, labels, submission::MAX_REQUESTS};
use crate::model::{Amount, Labels, Placement, Quantity, ResourceName};

const MAX_CONTAINERS: usize = 1000;

/// Kubernetes' name for a quantity of each resource. Quantities are summed exactly, and only the pod's total is rounded.
type ResourceList = BTreeMap<ResourceName, Quantity>;

/// The parts of a pod template that matter to quota.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodTemplate {
    /// What one pod needs, in the order of the resources' names.
    pub requests: Vec<(ResourceName, Amount)>,
    /// Which flavors the pod may use.
    pub placement: Placement,
}

impl PodTemplate {
    /// Reads the `spec` of a pod template. A cluster has accepted it, so unknown fields and fractions are no errors.
    pub fn read(spec: &Field<'_>) -> Self {
        let requests = pod_requests(spec).into_iter().map(|(resource, quantity)| {
            let amount = quantity.amount(&resource);
            (resource, amount)
        });
        let placement = spec.fields(|fields| {
            fields.ignore_others();
            Some(labels::read_placement(fields))
        });
        Self { requests: requests.collect(), placement: placement.unwrap_or_default() }
    }
}

/// Reads the `metadata.labels` of a Kubernetes object.
pub fn read_labels(object: &Field<'_>) -> Labels {
    let field = object.below(&["metadata", "labels"]);
    field.map(|field| field.map(labels::MAX_LABELS, |_, value| value.parse())).unwrap_or_default()
}

/// The most that a pod needs at any time, while it starts or while it runs, plus its overhead.
fn pod_requests(spec: &Field<'_>) -> ResourceList {
    // Init containers run one at a time, each beside the sidecars that were started before it.
    let mut sidecars = ResourceList::new();
    let mut starting = ResourceList::new();
    for container in containers(spec, "initContainers") {
        let with_sidecars = combine(sidecars.clone(), own_requests(&container), Quantity::plus);
        if container.peek(&["restartPolicy"]) == Some("Always") {
            sidecars = with_sidecars.clone();
        }
        starting = combine(starting, with_sidecars, Quantity::max);
    }

    let mut running = sidecars;
    for container in containers(spec, "containers") {
        running = combine(running, own_requests(&container), Quantity::plus);
    }

    let mut pod = combine(running, starting, Quantity::max);
    for (resource, quantity) in own_requests(spec) {
        if may_be_set_for_whole_pod(&resource) {
            pod.insert(resource, quantity);
        }
    }
    combine(pod, resource_list(spec, &["overhead"]), Quantity::plus)
}

fn may_be_set_for_whole_pod(resource: &ResourceName) -> bool {
    matches!(resource.as_str(), "cpu" | "memory") || resource.as_str().starts_with("hugepages-")
}

fn containers<'a>(spec: &Field<'a>, key: &str) -> Vec<Field<'a>> {
    spec.below(&[key]).map(|list| list.items(0, MAX_CONTAINERS)).unwrap_or_default()
}

/// The requests in the `resources` of a container or a pod. A limit without a request is the request.
fn own_requests(container_or_pod: &Field<'_>) -> ResourceList {
    let limits = resource_list(container_or_pod, &["resources", "limits"]);
    let requests = resource_list(container_or_pod, &["resources", "requests"]);
    combine(limits, requests, |_limit, request| request)
}

fn resource_list(parent: &Field<'_>, path: &[&str]) -> ResourceList {
    parent.below(path).map(|field| field.map(MAX_REQUESTS, |_, value| value.parse())).unwrap_or_default()
}

/// The resources of both lists. `merge` gives the quantity of a resource that is in both.
fn combine(mut left: ResourceList, right: ResourceList, merge: fn(Quantity, Quantity) -> Quantity) -> ResourceList {
    for (resource, quantity) in right {
        left.entry(resource).and_modify(|earlier| *earlier = merge(*earlier, quantity)).or_insert(quantity);
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::parse::read_one;

    #[test]
    fn a_pod_needs_the_most_that_runs_at_once_by_rule_m7() {
        let asks = |cpu: u32| format!("resources: {{requests: {{cpu: {cpu}}}}}");
        let sidecar = format!("{{restartPolicy: Always, {}}}", asks(1));
        for (spec, amount) in [
            (format!("containers: [{{{}}}, {{{}}}]", asks(1), asks(2)), 3000),
            (format!("initContainers: [{{{}}}]\ncontainers: [{{{}}}]", asks(5), asks(2)), 5000),
            (format!("initContainers: [{sidecar}, {{{}}}]\ncontainers: [{{{}}}]", asks(5), asks(2)), 6000),
            (format!("initContainers: [{{{}}}, {sidecar}]\ncontainers: [{{{}}}]", asks(2), asks(2)), 3000),
            (format!("{}\noverhead: {{cpu: 250m}}\ncontainers: [{{{}}}]", asks(8), asks(2)), 8250),
            ("containers: [{resources: {limits: {cpu: 4}}}]".into(), 4000),
            // A cluster has accepted the template, so a fraction of a device is rounded up as Kueue does.
            ("containers: [{resources: {limits: {nvidia.com/gpu: 500m}}}]".into(), 1),
        ] {
            let template = read_one(&spec, |spec| Some(PodTemplate::read(&spec))).unwrap().value;
            assert_eq!(template.requests[0].1, amount, "{spec}");
        }
    }
}
