//! What the API server fills in when it makes a pod, and a template does not show (rule M7).

use std::collections::BTreeMap;

use serde_json::Value;

use crate::kube::cluster::Source;

/// By kind, namespace and name.
#[derive(Default)]
pub(super) struct PodDefaults(pub BTreeMap<(&'static str, String, String), Value>);

impl PodDefaults {
    pub const SOURCES: [Source; 3] = [
        Source::v1("", "LimitRange", "limitranges"),
        Source::v1("node.k8s.io", "RuntimeClass", "runtimeclasses"),
        Source::v1("scheduling.k8s.io", "PriorityClass", "priorityclasses"),
    ];

    fn all<'a>(&'a self, kind: &'static str, namespace: &'a str) -> impl Iterator<Item = &'a Value> {
        let from = self.0.range((kind, namespace.to_owned(), String::new())..);
        from.take_while(move |((its_kind, its_namespace, _), _)| *its_kind == kind && its_namespace == namespace)
            .map(|(_, object)| object)
    }

    fn named(&self, kind: &'static str, name: &Value) -> Option<&Value> {
        self.0.get(&(kind, String::new(), name.as_str()?.into()))
    }

    pub fn filled_in(&self, namespace: &str, mut spec: Value) -> Value {
        let limits = self.all("LimitRange", namespace).filter_map(|range| range["spec"]["limits"].as_array()).flatten();
        let requests =
            limits.filter(|limit| limit["type"] == "Container").filter_map(|limit| limit["defaultRequest"].as_object());
        for (resource, amount) in requests.flatten() {
            for list in ["containers", "initContainers"] {
                for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                    if ["requests", "limits"].iter().all(|key| container["resources"][key][resource].is_null()) {
                        container["resources"]["requests"][resource] = amount.clone();
                    }
                }
            }
        }
        if let Some(class) =
            self.named("RuntimeClass", &spec["runtimeClassName"]).filter(|_| spec["overhead"].is_null())
        {
            spec["overhead"] = class["overhead"]["podFixed"].clone();
        }
        spec
    }

    pub fn priority(&self, spec: &Value) -> Option<i32> {
        let default = || self.all("PriorityClass", "").find(|class| class["globalDefault"] == true);
        self.named("PriorityClass", &spec["priorityClassName"]).or_else(default)?["value"].as_i64()?.try_into().ok()
    }
}
