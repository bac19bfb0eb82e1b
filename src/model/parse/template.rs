//! Reads what a pod template asks for (rule M7).

use std::collections::BTreeMap;

use super::{Field, labels, submission::MAX_REQUESTS};
use crate::model::{Amount, Labels, Placement, Quantity, ResourceName};

const MAX_CONTAINERS: usize = 1000;

type Requests = BTreeMap<ResourceName, Quantity>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodTemplate {
    pub requests: Vec<(ResourceName, Amount)>,
    pub placement: Placement,
}

impl PodTemplate {
    /// From a template's `spec`.
    pub fn read(spec: &Field<'_>) -> Self {
        let containers = |key| spec.below(&[key]).map(|list| list.items(0, MAX_CONTAINERS)).unwrap_or_default();
        let (mut sidecars, mut starting) = (Requests::new(), Requests::new());
        for init in containers("initContainers") {
            let with_sidecars = combined(sidecars.clone(), requested(&init), Quantity::plus);
            if init.peek(&["restartPolicy"]) == Some("Always") {
                sidecars = with_sidecars.clone();
            }
            starting = combined(starting, with_sidecars, Quantity::max);
        }
        let running = containers("containers")
            .iter()
            .map(requested)
            .fold(sidecars, |sum, own| combined(sum, own, Quantity::plus));
        let mut pod = combined(running, starting, Quantity::max);
        let is_pod_level = |name: &str| matches!(name, "cpu" | "memory") || name.starts_with("hugepages-");
        pod.extend(requested(spec).into_iter().filter(|(resource, _)| is_pod_level(resource.as_str())));
        let pod = combined(pod, quantities(spec, &["overhead"]), Quantity::plus);

        let placement = spec.fields(|fields| {
            fields.ignore_others();
            Some(labels::placement(fields))
        });
        Self {
            requests: pod.iter().map(|(resource, quantity)| (resource.clone(), quantity.amount(resource))).collect(),
            placement: placement.unwrap_or_default(),
        }
    }
}

/// The labels of a Kubernetes object.
pub fn read_labels(object: &Field<'_>) -> Labels {
    let field = object.below(&["metadata", "labels"]);
    field.map(|field| field.map(labels::MAX_LABELS, |_, value| value.parse())).unwrap_or_default()
}

/// A limit without a request is the request.
fn requested(holder: &Field<'_>) -> Requests {
    let [limits, requests] = ["limits", "requests"].map(|key| quantities(holder, &["resources", key]));
    combined(limits, requests, |_, request| request)
}

fn quantities(holder: &Field<'_>, path: &[&str]) -> Requests {
    holder.below(path).map(|field| field.map(MAX_REQUESTS, |_, value| value.parse())).unwrap_or_default()
}

fn combined(mut left: Requests, right: Requests, combine: fn(Quantity, Quantity) -> Quantity) -> Requests {
    for (resource, quantity) in right {
        left.entry(resource).and_modify(|own| *own = combine(*own, quantity)).or_insert(quantity);
    }
    left
}
