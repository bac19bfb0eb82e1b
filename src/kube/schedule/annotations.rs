//! fairlog's settings on Kueue's objects. They are annotations, because the API server drops fields that Kueue lacks.

use serde_json::{Value, json};

use crate::{
    kube::observation::Observation,
    model::{
        Invalid, Kind, Millis,
        parse::{DocumentNode, Field, Manifests, ProblemReport},
        quoted,
    },
};

/// With the value `true` on a ClusterQueue that Kueue holds: fairlog is to schedule it.
pub(super) const SCHEDULE: &str = "fairlog.dev/schedule";
/// With the value `true` on such a ClusterQueue: fairlog is to admit nothing there either.
pub(super) const HOLD: &str = "fairlog.dev/hold";
/// On a pod template, or on a ClusterQueue as the default: the `checkpointInterval`.
pub(super) const CHECKPOINT_INTERVAL: &str = "fairlog.dev/checkpoint-interval";
/// On a ResourceFlavor: its `resourceWeights`, as a map in YAML or JSON.
pub(super) const RESOURCE_WEIGHTS: &str = "fairlog.dev/resource-weights";
/// On a ClusterQueue: its `overtakingLimit`.
const OVERTAKING_LIMIT: &str = "fairlog.dev/overtaking-limit";
/// On a ResourceFlavor: its `drainFrom`.
const DRAIN_FROM: &str = "fairlog.dev/drain-from";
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
    let mut manifest = raw.clone();
    let mut warnings = Vec::new();
    for (name, text) in fairlogs(raw) {
        let setting = match (kind, name) {
            (Kind::ClusterQueue, SCHEDULE | HOLD) if ["true", "false"].contains(&&*text.to_lowercase()) => continue,
            (Kind::ClusterQueue, SCHEDULE | HOLD) => Err("it must be true or false".into()),
            (Kind::ClusterQueue, CHECKPOINT_INTERVAL) => Ok(("workloadDefaults", json!({"checkpointInterval": text}))),
            (Kind::ClusterQueue, OVERTAKING_LIMIT) => Ok(("overtakingLimit", json!(text))),
            (Kind::ResourceFlavor, DRAIN_FROM) => Ok(("drainFrom", json!(text))),
            (Kind::ResourceFlavor, RESOURCE_WEIGHTS) => match serde_saphyr::from_str::<Value>(text) {
                Ok(weights @ Value::Object(_)) => Ok(("fairSharing", json!({"resourceWeights": weights}))),
                _ => Err("it must be a map, like `nvidia.com/gpu: 4`".into()),
            },
            _ => Err(format!("a {kind} has no such setting")),
        };
        let outcome = setting.and_then(|(field, value)| {
            let with_setting = with_field(&manifest, field, value);
            Ok((read_again(observation, &with_setting, field)?, with_setting))
        });
        match outcome {
            Ok(with_setting) => (amended, manifest) = with_setting,
            Err(cause) => warnings.push(ignored(name, text, &cause)),
        }
    }
    (amended, warnings)
}

/// The checkpoint interval that a Workload's annotations give, and a sentence about each annotation that is ignored.
///
/// It is the longest that the pod templates promise, since the workload has saved only what all its pods have.
pub(super) fn read_workload(raw: &Value) -> (Option<Millis>, Vec<String>) {
    let templates = raw["spec"]["podSets"].as_array().into_iter().flatten().map(|pod_set| &pod_set["template"]);
    let mut longest = None;
    let mut warnings = Vec::new();
    for (name, text) in templates.chain([raw]).flat_map(fairlogs) {
        let interval = match (name, text.parse::<Millis>()) {
            (CHECKPOINT_INTERVAL, Ok(interval)) if interval > Millis::ZERO => Ok(interval),
            (CHECKPOINT_INTERVAL, Ok(_)) => Err("it must be longer than 0s".into()),
            (CHECKPOINT_INTERVAL, Err(Invalid(cause))) => Err(cause),
            _ => Err(format!("the only setting of a job is {CHECKPOINT_INTERVAL}")),
        };
        match interval {
            Ok(interval) => longest = longest.max(Some(interval)),
            Err(cause) => warnings.push(ignored(name, text, &cause)),
        }
    }
    warnings.dedup();
    (longest, warnings)
}

/// The names and the values of an object's annotations that are meant for fairlog.
fn fairlogs(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations
        .filter(|(name, _)| name.starts_with(PREFIX))
        .map(|(name, text)| (name.as_str(), text.as_str().unwrap_or_default().trim()))
}

fn ignored(name: &str, text: &str, cause: &str) -> String {
    format!("The annotation {name}={} is ignored: {cause}.", quoted(text))
}

fn with_field(raw: &Value, field: &str, value: Value) -> Value {
    let mut manifest = raw.clone();
    if !manifest["spec"].is_object() {
        manifest["spec"] = json!({});
    }
    manifest["spec"][field] = value;
    manifest
}

/// Reads an object again with more fields in its spec, so that their values are checked as in any manifest.
fn read_again(observation: &Observation, manifest: &Value, field: &str) -> Result<Observation, String> {
    let node = DocumentNode::from(manifest);
    match Observation::read(&node) {
        Ok(Some(read)) if read.not_modelled == observation.not_modelled => {
            Ok(Observation { raw: observation.raw.clone(), ..read })
        }
        _ => Err(problem_of(&node, field).unwrap_or_else(|| "its value is not valid".into())),
    }
}

/// What is wrong with a field of a manifest's spec. An observation keeps only the names of such fields.
fn problem_of(manifest: &DocumentNode, field: &str) -> Option<String> {
    let report = ProblemReport::default();
    Manifests::default().read(Field::root(manifest, &report));
    let path = format!("spec.{field}");
    let mut problems = report.take_problems().into_iter();
    problems
        .find(|problem| problem.field.as_ref().is_some_and(|at| at.starts_with(&path)))
        .map(|problem| problem.message)
}
