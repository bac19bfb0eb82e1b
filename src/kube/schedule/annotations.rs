//! fairlog's settings on Kueue's objects. They are annotations, because the API server drops fields that Kueue lacks.

use serde_json::{Value, json};

use crate::{
    kube::observation::Observation,
    model::{
        Kind,
        parse::{DocumentNode, Problem},
    },
};

/// With the value `true` on a ClusterQueue that Kueue holds: fairlog is to schedule it.
pub(super) const SCHEDULE: &str = "fairlog.dev/schedule";
/// With the value `true` on such a ClusterQueue: fairlog is to admit nothing there either.
pub(super) const HOLD: &str = "fairlog.dev/hold";
/// On a pod template, or on a ClusterQueue as the default: the `checkpointInterval`.
pub(super) const CHECKPOINT_INTERVAL: &str = "fairlog.dev/checkpoint-interval";
/// On a ResourceFlavor: its `resourceWeights`, as a map in YAML or JSON.
const RESOURCE_WEIGHTS: &str = "fairlog.dev/resource-weights";
const PREFIX: &str = "fairlog.dev/";

/// The value of one of an object's annotations.
pub(super) fn value<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

/// Whether an object has an annotation with the value `true`.
pub(super) fn is_set(object: &Value, name: &str) -> bool {
    value(object, name).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

/// An object with the settings of its annotations in its spec, and a sentence about each annotation that is ignored.
pub(super) fn read(kind: Kind, observation: &Observation, raw: &Value) -> (Observation, Vec<String>) {
    let mut amended = observation.clone();
    let mut warnings = Vec::new();
    let annotations = raw["metadata"]["annotations"].as_object().into_iter().flatten();
    for (name, text) in annotations.filter(|(name, _)| name.starts_with(PREFIX)) {
        let text = text.as_str().unwrap_or_default().trim();
        let outcome = match (kind, name.as_str()) {
            (Kind::ClusterQueue, SCHEDULE | HOLD) if ["true", "false"].contains(&&*text.to_lowercase()) => continue,
            (Kind::ClusterQueue, SCHEDULE | HOLD) => Err("it must be true or false".into()),
            (Kind::ClusterQueue, CHECKPOINT_INTERVAL) => {
                with_field(observation, raw, "workloadDefaults", json!({"checkpointInterval": text}))
            }
            (Kind::ResourceFlavor, RESOURCE_WEIGHTS) => match serde_saphyr::from_str::<Value>(text) {
                Ok(weights @ Value::Object(_)) => {
                    with_field(observation, raw, "fairSharing", json!({"resourceWeights": weights}))
                }
                _ => Err("it must be a map, like `nvidia.com/gpu: 4`".into()),
            },
            _ => Err(format!("a {kind} has no such setting")),
        };
        match outcome {
            Ok(with_setting) => amended = with_setting,
            Err(cause) => warnings.push(format!("The annotation {name} is ignored: {cause}.")),
        }
    }
    (amended, warnings)
}

/// Reads an object again with one more field in its spec, so that the value is checked as in any manifest.
fn with_field(observation: &Observation, raw: &Value, field: &str, value: Value) -> Result<Observation, String> {
    let mut manifest = raw.clone();
    if !manifest["spec"].is_object() {
        manifest["spec"] = json!({});
    }
    manifest["spec"][field] = value;
    let first_message = |problems: Vec<Problem>| problems.first().map(ToString::to_string).unwrap_or_default();
    match Observation::read(&DocumentNode::from(&manifest)).map_err(first_message)? {
        Some(read) if read.not_modelled == observation.not_modelled => {
            Ok(Observation { raw: observation.raw.clone(), ..read })
        }
        _ => Err("its value is not valid".into()),
    }
}
