//! The policies that a simulation compares.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::input::SimulationInput;
use crate::{
    cli::{files, output::note, policies},
    model::{Configuration, Object, Objects, Spec, parse::ConfigurationPatch},
    render::words::listed,
    simulate::{BuiltInPolicy, Script, TeamWeight, has_weights},
};

/// The manifests of one `--policy`.
pub struct SimulatedPolicy {
    /// What the table calls the policy.
    pub name: String,
    built_in: Option<BuiltInPolicy>,
    objects: Vec<Object>,
    /// The policy's Configuration as it was written, without defaults.
    written_configuration: Option<ConfigurationPatch>,
}

impl SimulatedPolicy {
    /// A policy without manifests.
    pub fn empty(name: &str) -> Self {
        Self { name: name.into(), built_in: None, objects: Vec::new(), written_configuration: None }
    }

    /// Reads a policy from a file or a folder, unless `path` is the name of a built-in one.
    pub fn read(name: String, path: &Path) -> Result<Self> {
        if let Some(policy) = policies::built_in(path)? {
            return Ok(Self { built_in: Some(policy), ..Self::empty(&name) });
        }
        let manifests = files::manifests_as_written(&[path.into()])?;
        let objects = manifests.objects().to_vec();
        let (_, mut configurations) = manifests.into_changes();
        Ok(Self { name, built_in: None, objects, written_configuration: configurations.pop() })
    }

    /// The common objects and then the policy's own, which replace those of the same name when they are applied.
    pub fn on_top_of(&self, common: &[Object]) -> Vec<Object> {
        [common, &self.objects].concat()
    }

    /// The script that plays the input under this policy.
    pub fn script(&self, input: &SimulationInput, common: &[Object], weights: &[TeamWeight]) -> Result<Script> {
        let script = input.script(&self.on_top_of(common))?;
        let mut present: Objects = initial_objects(&script).cloned().collect();
        let mut changed = Objects::default();
        let mut change = |present: &mut Objects, object: Object| {
            present.insert(object.clone());
            changed.insert(object);
        };
        for weight in weights {
            let object = weight.object(&present)?;
            change(&mut present, object);
        }
        let is_trace = matches!(input, SimulationInput::Trace(_));
        if let Some(policy) = self.built_in {
            for object in policy.objects(&present) {
                change(&mut present, object);
            }
        } else if (is_trace || !weights.is_empty()) && has_weights(present.iter()) {
            if initial_configuration(&script).is_none() {
                note(
                    "note",
                    "weights need fair sharing, so that of the policy borrowing is on; choose another with --policy",
                );
                change(&mut present, BuiltInPolicy::Borrowing.configuration(&Configuration::default()).into());
            } else if present.configuration().fair_sharing.is_none() {
                note(
                    "warning",
                    format_args!("fair sharing is off in the policy {}, so the weights change no decision", self.name),
                );
            }
        }
        Ok(script.with_objects(&Vec::from_iter(changed.iter().cloned())))
    }

    /// Warns if the policy's Configuration loses settings of the one that it replaces, by not naming them.
    pub fn warn_of_dropped_settings(&self, common: &[Object], input: &SimulationInput) {
        let (replaced, source) = match (last_configuration(common), input) {
            (Some(configuration), _) => (Some(configuration), "-f"),
            (None, SimulationInput::Scenario(script)) => (initial_configuration(script), "the scenario"),
            (None, SimulationInput::Trace(_)) => return,
        };
        let Some(replaced) = replaced else { return };
        let dropped = self.dropped_settings(replaced);
        if !dropped.is_empty() {
            let warning = format!(
                "the Configuration of the policy {} replaces that of {source} as a whole, which drops {}; \
                 to keep a setting, repeat it in the policy",
                self.name,
                listed(dropped)
            );
            note("warning", warning);
        }
    }

    /// The settings that would differ if the policy's Configuration were merged into `replaced`, as in a what-if.
    fn dropped_settings(&self, replaced: &Configuration) -> Vec<String> {
        let (Some(own), Some(written)) = (last_configuration(&self.objects), &self.written_configuration) else {
            return Vec::new();
        };
        let merged = written.applied_to(replaced).unwrap_or_else(|_| replaced.clone());
        differing_fields("", &json!(merged), &json!(own))
    }
}

fn last_configuration<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Option<&'a Configuration> {
    let mut last = None;
    for object in objects {
        if let Spec::Configuration(configuration) = &object.spec {
            last = Some(configuration.as_ref());
        }
    }
    last
}

/// The Configuration that a scenario starts with, which is the only one that a policy replaces.
fn initial_configuration(script: &Script) -> Option<&Configuration> {
    last_configuration(initial_objects(script))
}

fn initial_objects(script: &Script) -> impl Iterator<Item = &Object> {
    let first_steps = script.steps.iter().take_while(|step| step.time == script.start);
    script.setup.iter().chain(first_steps.flat_map(|step| &step.apply))
}

/// The paths of the fields of `expected` that `actual` lacks, or has with another value.
fn differing_fields(path: &str, expected: &Value, actual: &Value) -> Vec<String> {
    match expected {
        _ if expected == actual => Vec::new(),
        Value::Object(fields) if !fields.is_empty() => {
            let mut paths = Vec::new();
            for (name, value) in fields {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                paths.extend(differing_fields(&path, value, actual.get(name).unwrap_or(&Value::Null)));
            }
            paths
        }
        Value::Object(_) if actual.is_object() => Vec::new(),
        _ => vec![path.into()],
    }
}
