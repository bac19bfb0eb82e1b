//! Part of a Configuration, which changes only the settings that it names.

use serde_json::{Map, Value};

use super::{ConfigurationForm, object::read_object};
use crate::model::{
    Configuration, Object, Spec,
    parse::{DocumentNode, Problems, document::DocumentValue, read_document},
};

/// The top-level keys of a Configuration's manifest that fairlog honours.
const HONOURED_KEYS: [&str; 8] = [
    "apiVersion",
    "kind",
    "fairSharing",
    "workProtection",
    "admissionFairSharing",
    "overtakingLimit",
    "resources",
    "featureGates",
];

/// The settings that a Configuration's manifest names, as a JSON merge patch (RFC 7386). `null` removes a setting.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigurationPatch(Value);

impl ConfigurationPatch {
    /// Makes a patch of a manifest as it was `written`, and of the `configuration` that it was read as.
    ///
    /// The keys come from the first. The values come from the second, where they are checked and have one spelling.
    pub(super) fn new(written: &DocumentNode, configuration: &Object) -> Self {
        let complete = configuration.manifest();
        let mut patch = written_parts(written, &complete);
        if let Value::Object(settings) = &mut patch {
            settings.retain(|key, _| HONOURED_KEYS.contains(&key.as_str()));
        }
        // In v1beta1 the block has an `enable`, and can be there although fair sharing is off.
        let has_fair_sharing = complete.get("fairSharing").is_some();
        match patch.get_mut("fairSharing") {
            Some(Value::Object(block)) if has_fair_sharing => {
                block.shift_remove("enable");
            }
            Some(block) => *block = Value::Null,
            None => {}
        }
        Self(patch)
    }

    /// The patch as a manifest, which reads as the same patch.
    pub fn manifest(&self) -> &Value {
        &self.0
    }

    /// The Configuration that results from patching `base`. It is checked as a whole.
    pub fn applied_to(&self, base: &Configuration) -> Result<Configuration, Problems> {
        let mut manifest = Object::from(base.clone()).manifest();
        merge(&mut manifest, &self.0);
        let patched = read_document(&DocumentNode::from(&manifest), |root| {
            let root = root.of_object("Configuration");
            match root.fields(|fields| read_object(fields, ConfigurationForm::Whole))?.spec {
                Spec::Configuration(configuration) => Some(Configuration::clone(&configuration)),
                _ => root.refuse("a patch cannot change the kind"),
            }
        })?;
        Ok(patched.value)
    }
}

/// The parts of `complete` whose keys were written.
///
/// A setting that was written and is not in `complete` has its default. It becomes null, and so resets the base's.
fn written_parts(written: &DocumentNode, complete: &Value) -> Value {
    match &written.value {
        DocumentValue::Null => Value::Null,
        DocumentValue::String(_) | DocumentValue::Unquoted(_) | DocumentValue::List(_) => complete.clone(),
        DocumentValue::Map(entries) => {
            let mut parts = Map::new();
            for entry in entries.iter() {
                parts.insert(entry.key.to_string(), written_parts(&entry.node, &complete[&*entry.key]));
            }
            Value::Object(parts)
        }
    }
}

/// Applies a JSON merge patch.
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        target.clone_from(patch);
        return;
    };
    let mut merged = match target.take() {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (key, change) in changes {
        if change.is_null() {
            merged.shift_remove(key);
        } else {
            merge(merged.entry(key).or_insert(Value::Null), change);
        }
    }
    *target = Value::Object(merged);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Millis, parse::read_what_if_manifests};

    fn patched(base: &Configuration, settings: &str) -> Result<Configuration, Problems> {
        let text = format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{settings}");
        let (_, patches) = read_what_if_manifests(&text)?.value.into_changes();
        patches[0].applied_to(base)
    }

    #[test]
    fn a_patch_changes_what_it_names_and_the_result_is_checked_whole() {
        let base = patched(&Configuration::default(), "fairSharing: {strategy: HistoricalBorrowing}").unwrap();

        let changed = patched(&base, "workProtection: {holdAfter: 1h}").unwrap();
        assert_eq!(changed.fair_sharing, base.fair_sharing);
        assert_eq!(changed.work_protection.unwrap().hold_after, Some(Millis::HOUR));
        assert_eq!(patched(&changed, "workProtection:"), Ok(base.clone()));

        let problems = patched(&base, "workProtection: {enable: false}").unwrap_err().to_string();
        assert!(problems.starts_with("Configuration: fairSharing: without work protection"), "{problems}");
    }
}
