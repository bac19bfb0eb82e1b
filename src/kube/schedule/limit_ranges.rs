//! Finds the requests for which the API server would refuse to create a pod. Admitting those would only idle quota.

use serde_json::{Map, Value};

use crate::model::Quantity;

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// The containers of a pod spec, to change them.
pub(super) fn containers_mut(pod_spec: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let lists =
        pod_spec.as_object_mut().into_iter().flatten().filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut)
}

/// The request and the limit of a container or a pod, in one resource.
struct Asked {
    request: Option<Quantity>,
    limit: Option<Quantity>,
}

/// Why a pod spec, which has its defaults, breaks one of the items of a LimitRange, as a clause.
pub(super) fn violation<'a>(pod_spec: &Value, items: impl Iterator<Item = &'a Value>) -> Option<String> {
    let containers = || CONTAINER_LISTS.iter().filter_map(|list| pod_spec[list].as_array()).flatten();
    for container in containers() {
        for resource in keys(&container["resources"]["limits"]) {
            if let Asked { request: Some(request), limit: Some(limit) } = of_container(container, resource)
                && request > limit
            {
                return Some(format!(
                    "{} requests {request} of {resource}, and its limit is {limit}",
                    named(container)
                ));
            }
        }
    }
    for item in items {
        for resource in ["min", "max", "maxLimitRequestRatio"].iter().flat_map(|bound| keys(&item[bound])) {
            let broken = match item["type"].as_str() {
                Some("Container") => containers().find_map(|container| {
                    Some((named(container), broken_bound(item, resource, &of_container(container, resource))?))
                }),
                Some("Pod") => {
                    broken_bound(item, resource, &of_pod(pod_spec, resource)).map(|bound| ("its pod".into(), bound))
                }
                _ => None,
            };
            if let Some((who, bound)) = broken {
                return Some(format!(
                    "a LimitRange of its namespace forbids what {who} asks for of {resource}: {bound}"
                ));
            }
        }
    }
    None
}

fn broken_bound(item: &Value, resource: &str, asked: &Asked) -> Option<String> {
    let bound = |name: &str| quantity(&item[name][resource]);
    let mut amounts = asked.request.iter().chain(&asked.limit);
    if let Some(min) = bound("min").filter(|min| asked.request.is_none_or(|request| request < *min)) {
        return Some(format!("the least is {min}"));
    }
    if let Some(max) = bound("max").filter(|max| amounts.any(|amount| amount > max)) {
        return Some(format!("the most is {max}"));
    }
    let ratio = bound("maxLimitRequestRatio")?;
    (asked.limit?.to_f64() > asked.request?.to_f64() * ratio.to_f64())
        .then(|| format!("the limit may be at most {ratio} times the request"))
}

fn of_container(container: &Value, resource: &str) -> Asked {
    let resources = &container["resources"];
    Asked { request: quantity(&resources["requests"][resource]), limit: quantity(&resources["limits"][resource]) }
}

/// The pod's own figure if it has one. Otherwise the sum over the containers that run together, or the largest of those
/// that run alone.
fn of_pod(pod_spec: &Value, resource: &str) -> Asked {
    let total = |list: &str| {
        let amount = |container: &Value| quantity(&container["resources"][list][resource]);
        let containers = |key: &str| pod_spec[key].as_array().into_iter().flatten();
        let (sidecars, alone): (Vec<_>, Vec<_>) =
            containers("initContainers").partition(|container| container["restartPolicy"] == "Always");
        let together = containers("containers").chain(sidecars).filter_map(amount).reduce(Quantity::plus);
        amount(pod_spec).or(together.max(alone.into_iter().filter_map(amount).max()))
    };
    Asked { request: total("requests"), limit: total("limits") }
}

fn quantity(value: &Value) -> Option<Quantity> {
    value.as_str().map_or_else(|| value.to_string(), String::from).parse().ok()
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(Map::keys)
}

fn named(container: &Value) -> String {
    format!("its container {}", container["name"].as_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_bound_of_a_container_or_a_pod_is_checked() {
        let container = |name, request, limit| json!({"name": name, "resources": {"requests": {"cpu": request}, "limits": {"cpu": limit}}});
        let pod_spec = json!({"containers": [container("a", "1", "2"), container("b", "1500m", "6")]});
        for (item, expected) in [
            (json!({"type": "Container", "min": {"cpu": "1"}, "max": {"cpu": 6}}), None),
            (
                json!({"type": "Container", "min": {"cpu": "1200m"}}),
                Some("container a asks for of cpu: the least is 1.2"),
            ),
            (json!({"type": "Container", "max": {"cpu": "4"}}), Some("container b asks for of cpu: the most is 4")),
            (json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "3"}}), Some("at most 3 times the request")),
            (json!({"type": "Pod", "max": {"cpu": "8"}}), None),
            (json!({"type": "Pod", "max": {"cpu": "7"}}), Some("its pod asks for of cpu: the most is 7")),
            (json!({"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}}), None),
        ] {
            let found = violation(&pod_spec, [&item].into_iter());
            assert_eq!(found.is_some(), expected.is_some(), "{item}: {found:?}");
            assert!(found.unwrap_or_default().ends_with(expected.unwrap_or_default()), "{item}");
        }
        let above_its_limit = json!({"containers": [container("a", "3", "2")]});
        assert_eq!(
            violation(&above_its_limit, [].into_iter()).unwrap(),
            "its container a requests 3 of cpu, and its limit is 2"
        );
    }
}
