//! Changes to objects, field by field.

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Action, Result, Review, words::listed};
use crate::{
    model::{Actor, Entry, Event, Object, ObjectKey, Objects, Seq, Time, quoted},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// How many fields a sentence names.
const FIELDS_IN_SUMMARY: usize = 4;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct FieldChange {
    /// Items of a list that have names are shown by name, as in `flavors[h100]`.
    pub path: String,
    /// `null` if it was not set.
    pub from: Value,
    pub to: Value,
}

/// One event that changed an object.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ObjectChange {
    pub seq: Seq,
    pub time: Time,
    pub actor: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub message: Option<Arc<str>>,
    pub object: ObjectKey,
    pub action: Action,
    pub fields: Vec<FieldChange>,
    pub summary: String,
}

/// What became of an object, and in which fields.
pub(super) fn compare(before: Option<&Object>, after: Option<&Object>) -> (Action, Vec<FieldChange>) {
    let mut fields = Vec::new();
    let action = match (before, after) {
        _ if before == after => Action::Unchanged,
        (Some(before), Some(after)) => {
            differences("", &before.manifest(), &after.manifest(), &mut fields);
            Action::Configured
        }
        (None, _) => Action::Created,
        (_, None) => Action::Deleted,
    };
    (action, fields)
}

fn differences(path: &str, from: &Value, to: &Value, found: &mut Vec<FieldChange>) {
    let names = |items: &[Value]| items.iter().map(|item| item["name"].as_str().map(str::to_owned)).collect::<Vec<_>>();
    match (from, to) {
        _ if from == to => {}
        (Value::Object(before), Value::Object(after)) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                differences(
                    &if path.is_empty() { key.clone() } else { format!("{path}.{key}") },
                    &from[key],
                    &to[key],
                    found,
                );
            }
        }
        (Value::Array(before), Value::Array(after))
            if names(before) == names(after) && before.iter().all(Value::is_object) =>
        {
            for (index, (name, (before, after))) in names(before).into_iter().zip(before.iter().zip(after)).enumerate()
            {
                differences(&format!("{path}[{}]", name.unwrap_or(index.to_string())), before, after, found);
            }
        }
        _ => found.push(FieldChange { path: path.into(), from: from.clone(), to: to.clone() }),
    }
}

impl std::fmt::Display for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |value: &Value| match value {
            Value::Null => "unset".into(),
            Value::String(text) => text.clone(),
            Value::Array(items) if items.iter().any(|item| item["name"].is_string()) => {
                format!("[{}]", items.iter().filter_map(|item| item["name"].as_str()).collect::<Vec<_>>().join(", "))
            }
            other => other.to_string(),
        };
        write!(f, "{} from {} to {}", self.path, shown(&self.from), shown(&self.to))
    }
}

fn applied(event: &Event) -> Option<&Object> {
    match event {
        Event::ObjectApplied { manifest, .. } => Some(manifest),
        _ => None,
    }
}

impl ObjectChange {
    fn new(entry: &Entry, seq: Seq, event: &Event, before: Option<&Object>) -> Option<Self> {
        let (object, (action, fields)) = (event.object()?.clone(), compare(before, applied(event)));
        let (time, actor, message) = (entry.time, entry.actor.clone(), entry.message.clone());
        let more =
            fields.len().checked_sub(FIELDS_IN_SUMMARY).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let what = match action {
            Action::Created => format!("created {object}"),
            Action::Deleted => format!("deleted {object}"),
            _ => format!(
                "changed {object}: {}",
                listed(fields.iter().take(FIELDS_IN_SUMMARY).map(ToString::to_string).chain(more))
            ),
        };
        let note =
            message.as_deref().map(|message| format!(", with the message {}", quoted(message))).unwrap_or_default();
        Some(Self {
            summary: format!("{actor} {what}{note} (event {seq})"),
            seq,
            time,
            actor,
            message,
            object,
            action,
            fields,
        })
    }

    /// The changes of an entry, given the objects before it.
    pub fn all<'a>(entry: &'a Entry, before: &'a Objects) -> impl Iterator<Item = Self> {
        entry.numbered().filter_map(|(seq, event)| Self::new(entry, seq, event, before.get(event.object()?)))
    }
}

impl Review<'_> {
    /// The last change to an object up to an event.
    pub(super) fn last_change(&self, key: &ObjectKey, end: Seq) -> Result<Option<ObjectChange>> {
        let found = self.checked(self.view.find(IndexTerm::Object(key), Seq::FIRST..=end, Direction::NewestFirst));
        let found: Vec<LoggedEvent> = found.take(2).collect::<Result<_>>()?;
        let before = found.get(1).and_then(|earlier| applied(earlier.event()));
        Ok(found.first().and_then(|last| ObjectChange::new(last.entry(), last.seq(), last.event(), before)))
    }
}
