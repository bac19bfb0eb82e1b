//! What the API server fills in when it creates a pod, and a job's pod template does not show.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::limit_ranges;
use crate::kube::client::{ApiKind, Collection};

/// The namespace of a cluster-scoped object.
const NO_NAMESPACE: &str = "";

/// The cluster's LimitRanges and RuntimeClasses.
#[derive(Default)]
pub(super) struct PodDefaults {
    objects: BTreeMap<DefaultsKey, Value>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DefaultsKey {
    kind: ApiKind,
    namespace: String,
    name: String,
}

impl DefaultsKey {
    fn new(kind: ApiKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    fn of(kind: ApiKind, object: &Value) -> Self {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(NO_NAMESPACE);
        Self::new(kind, namespace, object["metadata"]["name"].as_str().unwrap_or_default())
    }
}

impl PodDefaults {
    /// The collections from which the defaults come.
    pub const COLLECTIONS: [Collection; 2] = [
        Collection::v1("", ApiKind::LimitRange, "limitranges"),
        Collection::v1("node.k8s.io", ApiKind::RuntimeClass, "runtimeclasses"),
    ];

    /// Adds or replaces an object.
    pub fn insert(&mut self, kind: ApiKind, object: Value) {
        self.objects.insert(DefaultsKey::of(kind, &object), object);
    }

    /// Removes an object.
    pub fn remove(&mut self, kind: ApiKind, object: &Value) {
        self.objects.remove(&DefaultsKey::of(kind, object));
    }

    /// Removes all objects of a kind.
    pub fn remove_all(&mut self, kind: ApiKind) {
        self.objects.retain(|key, _| key.kind != kind);
    }

    /// Gives a pod spec the defaults of its namespace, and the overhead of its RuntimeClass. Fails with a clause if that
    /// class does not exist.
    pub fn apply(&self, namespace: &str, pod_spec: &mut Value) -> Result<(), String> {
        for container in limit_ranges::containers_mut(pod_spec) {
            // A container's own limit is its request, before any default.
            let own_limits = container.get("resources").map_or(Value::Null, |own| own["limits"].clone());
            fill_in(container, "requests", &own_limits);
            for limit in self.limits(namespace).filter(|limit| limit["type"] == "Container") {
                fill_in(container, "requests", &limit["defaultRequest"]);
                fill_in(container, "limits", &limit["default"]);
            }
        }
        if let Some(name) = pod_spec["runtimeClassName"].as_str()
            && pod_spec["overhead"].is_null()
        {
            let class = self.objects.get(&DefaultsKey::new(ApiKind::RuntimeClass, NO_NAMESPACE, name));
            let class = class.ok_or_else(|| format!("its RuntimeClass {name} does not exist"))?;
            if let overhead @ Value::Object(_) = &class["overhead"]["podFixed"] {
                pod_spec["overhead"] = overhead.clone();
            }
        }
        Ok(())
    }

    /// The items of all the LimitRanges of a namespace.
    pub fn limits<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Value> {
        self.in_namespace(ApiKind::LimitRange, namespace)
            .filter_map(|range| range["spec"]["limits"].as_array())
            .flatten()
    }

    fn in_namespace<'a>(&'a self, kind: ApiKind, namespace: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects
            .range(DefaultsKey::new(kind, namespace, "")..)
            .take_while(move |(key, _)| key.kind == kind && key.namespace == namespace)
            .map(|(_, object)| object)
    }
}

/// Adds to a container's `requests` or `limits` those of the amounts that it lacks.
fn fill_in(container: &mut Map<String, Value>, list: &str, amounts: &Value) {
    for (resource, amount) in amounts.as_object().into_iter().flatten() {
        if let Value::Object(resources) = container.entry("resources").or_insert_with(|| Map::new().into())
            && let Value::Object(own) = resources.entry(list).or_insert_with(|| Map::new().into())
        {
            own.entry(resource).or_insert_with(|| amount.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn defaults() -> PodDefaults {
        let limits = json!([
            {"type": "Pod", "defaultRequest": {"memory": "1Gi"}},
            {"type": "Container", "defaultRequest": {"cpu": "2"}},
        ]);
        let limit_range = json!({"metadata": {"namespace": "vision", "name": "limits"}, "spec": {"limits": limits}});
        let mut defaults = PodDefaults::default();
        for (kind, object) in [
            (ApiKind::LimitRange, limit_range),
            (ApiKind::RuntimeClass, json!({"metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": "250m"}}})),
        ] {
            defaults.insert(kind, object);
        }
        defaults
    }

    #[test]
    fn a_limit_range_fills_in_only_what_a_container_of_its_namespace_leaves_open() {
        for (namespace, resources, expected_requests) in [
            ("vision", json!({}), json!({"cpu": "2"})),
            ("vision", json!({"requests": {"cpu": "1"}}), json!({"cpu": "1"})),
            ("vision", json!({"limits": {"cpu": "3"}}), json!({"cpu": "3"})),
            ("speech", json!({}), Value::Null),
        ] {
            for list in ["containers", "initContainers"] {
                let mut pod_spec = json!({list: [{"resources": resources}]});
                defaults().apply(namespace, &mut pod_spec).unwrap();
                assert_eq!(pod_spec[list][0]["resources"]["requests"], expected_requests, "{namespace} {resources}");
            }
        }
    }

    #[test]
    fn a_runtime_class_gives_its_overhead_to_a_pod_that_has_none() {
        for (mut pod_spec, expected) in [
            (json!({"runtimeClassName": "kata"}), json!({"cpu": "250m"})),
            (json!({"runtimeClassName": "kata", "overhead": {"cpu": "1"}}), json!({"cpu": "1"})),
        ] {
            defaults().apply("vision", &mut pod_spec).unwrap();
            assert_eq!(pod_spec["overhead"], expected);
        }
        let refusal = defaults().apply("vision", &mut json!({"runtimeClassName": "unknown"}));
        assert_eq!(refusal, Err("its RuntimeClass unknown does not exist".into()));
    }
}
