//! Reads an [`Object`] back from the JSON that fairlog wrote for it.
//!
//! It goes through the manifest reader, so that the defaults of the specs are written down in one place.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::{
    Object,
    parse::{Field, Manifests, ProblemReport, Problems, unlimited_documents},
};

impl<'de> Deserialize<'de> for Object {
    /// Reads a manifest that fairlog wrote. A broken rule does not refuse it, because an object that was recorded from
    /// a live cluster, or applied under older rules, is in the log all the same. Input from users goes through
    /// [`read_manifests`](crate::model::parse::read_manifests) instead.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = serde_json::Map::deserialize(deserializer).map(Value::Object)?.to_string();
        let report = ProblemReport::default();
        let mut manifests = Manifests::default();
        for document in unlimited_documents(&text).map_err(D::Error::custom)? {
            manifests.read(Field::root(&document, &report));
        }
        manifests.into_objects().pop().ok_or_else(|| D::Error::custom(Problems(report.take_problems())))
    }
}
