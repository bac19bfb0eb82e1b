//! What the API server fills in when it creates a pod, and a job's pod template does not show.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kube::client::{ApiKind, Collection};

/// The namespace of a cluster-scoped object.
const NO_NAMESPACE: &str = "";

/// The cluster's LimitRanges, RuntimeClasses and PriorityClasses.
#[derive(Default)]
pub(crate) struct PodDefaults {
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
    pub const COLLECTIONS: [Collection; 3] = [
        Collection::v1("", ApiKind::LimitRange, "limitranges"),
        Collection::v1("node.k8s.io", ApiKind::RuntimeClass, "runtimeclasses"),
        Collection::v1("scheduling.k8s.io", ApiKind::PriorityClass, "priorityclasses"),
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

    /// Returns a pod spec with the default requests of its namespace, and the overhead of its RuntimeClass.
    pub fn apply(&self, namespace: &str, mut pod_spec: Value) -> Value {
        for (resource, amount) in self.default_requests(namespace) {
            request_by_default(&mut pod_spec, resource, amount);
        }
        if pod_spec["overhead"].is_null()
            && let Some(class) = self.class_named(ApiKind::RuntimeClass, &pod_spec["runtimeClassName"])
        {
            pod_spec["overhead"] = class["overhead"]["podFixed"].clone();
        }
        pod_spec
    }

    /// The value of a pod spec's PriorityClass, or else that of the cluster's default class.
    pub fn priority(&self, pod_spec: &Value) -> Option<i32> {
        let named = self.class_named(ApiKind::PriorityClass, &pod_spec["priorityClassName"]);
        let global_default =
            || self.in_namespace(ApiKind::PriorityClass, NO_NAMESPACE).find(|class| class["globalDefault"] == true);
        named.or_else(global_default)?["value"].as_i64()?.try_into().ok()
    }

    /// Each resource and amount that a namespace's LimitRanges request for a container by default.
    fn default_requests<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.in_namespace(ApiKind::LimitRange, namespace)
            .filter_map(|range| range["spec"]["limits"].as_array())
            .flatten()
            .filter(|limit| limit["type"] == "Container")
            .filter_map(|limit| limit["defaultRequest"].as_object())
            .flatten()
    }

    fn in_namespace<'a>(&'a self, kind: ApiKind, namespace: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects
            .range(DefaultsKey::new(kind, namespace, "")..)
            .take_while(move |(key, _)| key.kind == kind && key.namespace == namespace)
            .map(|(_, object)| object)
    }

    fn class_named(&self, kind: ApiKind, name: &Value) -> Option<&Value> {
        self.objects.get(&DefaultsKey::new(kind, NO_NAMESPACE, name.as_str()?))
    }
}

/// Gives a request to each container that has neither a request nor a limit for the resource.
fn request_by_default(pod_spec: &mut Value, resource: &str, amount: &Value) {
    for list in ["containers", "initContainers"] {
        let Some(containers) = pod_spec.get_mut(list).and_then(Value::as_array_mut) else { continue };
        for container in containers {
            let resources = &container["resources"];
            if resources["requests"][resource].is_null() && resources["limits"][resource].is_null() {
                container["resources"]["requests"][resource] = amount.clone();
            }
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
            (ApiKind::PriorityClass, json!({"metadata": {"name": "high"}, "value": 100})),
            (ApiKind::PriorityClass, json!({"metadata": {"name": "usual"}, "value": 10, "globalDefault": true})),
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
            ("vision", json!({"limits": {"cpu": "3"}}), Value::Null),
            ("speech", json!({}), Value::Null),
        ] {
            for list in ["containers", "initContainers"] {
                let pod_spec = defaults().apply(namespace, json!({list: [{"resources": resources}]}));
                assert_eq!(pod_spec[list][0]["resources"]["requests"], expected_requests, "{namespace} {resources}");
            }
        }
    }

    #[test]
    fn a_runtime_class_gives_its_overhead_to_a_pod_that_has_none() {
        for (pod_spec, expected) in [
            (json!({"runtimeClassName": "kata"}), json!({"cpu": "250m"})),
            (json!({"runtimeClassName": "kata", "overhead": {"cpu": "1"}}), json!({"cpu": "1"})),
            (json!({"runtimeClassName": "unknown"}), Value::Null),
        ] {
            assert_eq!(defaults().apply("vision", pod_spec)["overhead"], expected);
        }
    }

    #[test]
    fn a_pod_has_the_priority_of_its_class_or_else_of_the_default_class() {
        let mut defaults = defaults();
        assert_eq!(defaults.priority(&json!({"priorityClassName": "high"})), Some(100));
        assert_eq!(defaults.priority(&json!({})), Some(10));
        defaults.remove(ApiKind::PriorityClass, &json!({"metadata": {"name": "usual"}}));
        assert_eq!(defaults.priority(&json!({})), None);
    }
}
