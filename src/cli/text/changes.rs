//! Changes to objects.

use serde_json::Value;

use super::layout::{in_quotes, one_line};
use crate::api::{Applied, FieldChange, ObjectChange};

/// What applying or deleting objects did, or would do.
pub fn applied(applied: &Applied) -> String {
    let suffix = if applied.dry_run { " (dry run)" } else { "" };
    let mut lines = Vec::new();
    for object in &applied.objects {
        lines.push(format!("{} {}{suffix}", object.object, object.action.as_str()));
        lines.extend(object.fields.iter().map(field_line));
    }
    if !applied.effects.is_empty() {
        lines.push(if applied.dry_run { "\nThe log would then say:" } else { "\nAs a result:" }.into());
        lines.extend(applied.effects.iter().map(|effect| format!("  {}", one_line(&effect.summary))));
    } else if applied.dry_run {
        lines.push("\nNo workload would be admitted or preempted right now.".into());
    }
    lines.join("\n")
}

/// Recorded changes in the order of the log, each with who made it and the fields that it changed.
pub fn recorded<'a>(changes: impl IntoIterator<Item = &'a ObjectChange>) -> String {
    let mut changes = Vec::from_iter(changes);
    if changes.is_empty() {
        return "No object changed.".into();
    }
    changes.sort_by_key(|change| change.seq);
    let mut lines = Vec::new();
    for ObjectChange { seq, time, actor, message, object, action, fields, .. } in changes {
        let message = message.as_deref().map(|message| format!(": {}", in_quotes(message))).unwrap_or_default();
        lines.push(format!("{}  {object} {} by {actor} (event {seq}){message}", time.whole_seconds(), action.as_str()));
        lines.extend(fields.iter().map(field_line));
    }
    lines.join("\n")
}

/// One changed field, indented to go under its object.
pub fn field_line(field: &FieldChange) -> String {
    format!("    {}: {} -> {}", one_line(&field.path), field_value(&field.from), field_value(&field.to))
}

fn field_value(value: &Value) -> String {
    match value {
        Value::Null => "(unset)".into(),
        Value::String(text) => one_line(text),
        other => other.to_string(),
    }
}
