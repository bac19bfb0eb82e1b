//! Part of a Configuration, which changes only the settings that it names.

use serde_json::{Map, Value as Json};

use super::{DocumentNode, Problems, document::Value, read_manifests};
use crate::model::{Configuration, Object, Spec};

/// The top-level keys of a Configuration's manifest that fairlog honours.
const SETTINGS: [&str; 7] =
    ["apiVersion", "kind", "fairSharing", "workProtection", "admissionFairSharing", "resources", "featureGates"];

/// The settings that a Configuration's manifest names, as a JSON merge patch (RFC 7386). `null` removes a setting.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigurationPatch(Json);

impl ConfigurationPatch {
    /// `configuration` is what `manifest` reads as. Its values are taken, since they are checked and in one spelling.
    pub(super) fn new(manifest: &DocumentNode, configuration: &Object) -> Self {
        let complete = configuration.manifest();
        let mut patch = named_in(manifest, &complete);
        if let Json::Object(fields) = &mut patch {
            fields.retain(|key, _| SETTINGS.contains(&key.as_str()));
        }
        // In v1beta1 a block has an `enable`, and can be there although fair sharing is off.
        match patch.get_mut("fairSharing") {
            Some(Json::Object(block)) if complete.get("fairSharing").is_some() => _ = block.shift_remove("enable"),
            Some(block) => *block = Json::Null,
            None => {}
        }
        Self(patch)
    }

    /// The patch as a manifest, which reads as the same patch.
    pub fn manifest(&self) -> &Json {
        &self.0
    }

    /// The Configuration that results from patching `base`. It is checked as a whole.
    pub fn applied_to(&self, base: &Configuration) -> Result<Configuration, Problems> {
        let mut manifest = Object::from(base.clone()).manifest();
        merge(&mut manifest, &self.0);
        match read_manifests(&manifest.to_string())?.value.into_objects().pop().map(|object| object.spec) {
            Some(Spec::Configuration(configuration)) => Ok((*configuration).clone()),
            _ => unreachable!("a Configuration's manifest reads as a Configuration"),
        }
    }
}

/// The parts of `complete` that were written out. A setting that was written and is not in `complete` has its default.
fn named_in(written: &DocumentNode, complete: &Json) -> Json {
    match &written.value {
        Value::Null => Json::Null,
        Value::Scalar(_) | Value::List(_) => complete.clone(),
        Value::Map(members) => {
            let named =
                members.iter().map(|member| (member.key.to_string(), named_in(&member.node, &complete[&*member.key])));
            Json::Object(named.collect())
        }
    }
}

fn merge(target: &mut Json, patch: &Json) {
    let Json::Object(changes) = patch else {
        target.clone_from(patch);
        return;
    };
    let mut merged = match target.take() {
        Json::Object(fields) => fields,
        _ => Map::new(),
    };
    for (key, change) in changes {
        if change.is_null() {
            merged.shift_remove(key);
        } else {
            merge(merged.entry(key).or_insert(Json::Null), change);
        }
    }
    *target = Json::Object(merged);
}
