//! Changes to objects in words.

use serde_json::Value;

use super::AddSentences;
use crate::{
    api::{ChangeKind, FieldChange, ObjectChange},
    model::quoted,
    render::words::listed,
};

/// How many of the changed fields a sentence names.
const FIELDS_NAMED: usize = 4;

impl AddSentences for ObjectChange {
    fn add_sentences(&mut self) {
        let Self { seq, actor, message, object, action, fields, .. } = self;
        let what = match action {
            ChangeKind::Created => format!("created {object}"),
            ChangeKind::Deleted => format!("deleted {object}"),
            ChangeKind::Configured | ChangeKind::Unchanged => {
                let mut named: Vec<String> = fields.iter().take(FIELDS_NAMED).map(field_change).collect();
                if fields.len() > FIELDS_NAMED {
                    named.push(format!("{} more", fields.len() - FIELDS_NAMED));
                }
                format!("changed {object}: {}", listed(named))
            }
        };
        let note = message.as_deref().map(|message| format!(", with the message {}", quoted(message)));
        self.summary = format!("{actor} {what}{} (event {seq})", note.unwrap_or_default());
    }
}

/// One changed field, as in `spec.fairSharing.weight from 2 to 0.2`.
pub fn field_change(FieldChange { path, from, to }: &FieldChange) -> String {
    format!("{path} from {} to {}", field_value(from), field_value(to))
}

/// A value of a manifest. A list of named items is shown by their names alone.
fn field_value(value: &Value) -> String {
    match value {
        Value::Null => "unset".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().any(|item| item["name"].is_string()) => {
            format!("[{}]", items.iter().filter_map(|item| item["name"].as_str()).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
