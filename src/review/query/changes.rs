//! Changes to objects, field by field.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::{ChangeKind, FieldChange, ObjectAction, ObjectChange},
    model::{Entry, Event, Object, ObjectKey, Objects, Seq},
    review::{error::Result, reader::Review},
    store::projections::{Direction, IndexTerm},
};

/// What became of an object, given its two versions. `None` is an object that does not exist.
pub fn object_action(object: ObjectKey, before: Option<&Object>, after: Option<&Object>) -> ObjectAction {
    let mut fields = Vec::new();
    let action = match (before, after) {
        _ if before == after => ChangeKind::Unchanged,
        (Some(before), Some(after)) => {
            collect_differences("", &before.manifest(), &after.manifest(), &mut fields);
            ChangeKind::Configured
        }
        (None, _) => ChangeKind::Created,
        (_, None) => ChangeKind::Deleted,
    };
    ObjectAction { object, action, fields }
}

fn collect_differences(path: &str, from: &Value, to: &Value, differences: &mut Vec<FieldChange>) {
    match (from, to) {
        _ if from == to => {}
        (Value::Object(before), Value::Object(after)) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                collect_differences(&path, &from[key], &to[key], differences);
            }
        }
        (Value::Array(before), Value::Array(after)) if have_same_items(before, after) => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                let name = before["name"].as_str().map_or(index.to_string(), str::to_owned);
                collect_differences(&format!("{path}[{name}]"), before, after, differences);
            }
        }
        _ => differences.push(FieldChange { path: path.into(), from: from.clone(), to: to.clone() }),
    }
}

/// Whether two lists hold objects of the same names in the same order, so that they can be compared item by item.
fn have_same_items(before: &[Value], after: &[Value]) -> bool {
    before.len() == after.len()
        && before.iter().zip(after).all(|(before, after)| before.is_object() && before["name"] == after["name"])
}

/// The object as an event leaves it. `None` if the event deletes it.
fn manifest_after(event: &Event) -> Option<&Object> {
    match event {
        Event::ObjectApplied { manifest, .. } => Some(manifest),
        _ => None,
    }
}

fn object_change(entry: &Entry, seq: Seq, event: &Event, before: Option<&Object>) -> Option<ObjectChange> {
    let ObjectAction { object, action, fields } = object_action(event.object()?.clone(), before, manifest_after(event));
    Some(ObjectChange {
        seq,
        time: entry.time,
        actor: entry.actor.clone(),
        message: entry.message.clone(),
        object,
        action,
        fields,
        summary: String::new(),
    })
}

/// The changes to objects that an entry makes, given the objects before it.
pub(in crate::review) fn changes_of_entry<'a>(
    entry: &'a Entry,
    before: &'a Objects,
) -> impl Iterator<Item = ObjectChange> {
    entry.numbered().filter_map(|(seq, event)| object_change(entry, seq, event, before.get(event.object()?)))
}

/// The last change to an object up to the event `end`.
pub(in crate::review) fn last_change(review: &Review<'_>, key: &ObjectKey, end: Seq) -> Result<Option<ObjectChange>> {
    let mut changes = review.find(IndexTerm::Object(key), Seq::FIRST..=end, Direction::NewestFirst);
    let Some(last) = changes.next().transpose()? else { return Ok(None) };
    let earlier = changes.next().transpose()?;
    let before = earlier.as_ref().and_then(|earlier| manifest_after(earlier.event()));
    Ok(object_change(last.entry(), last.seq(), last.event(), before))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(from: Value, to: Value) -> Vec<String> {
        let mut differences = Vec::new();
        collect_differences("", &from, &to, &mut differences);
        differences.into_iter().map(|difference| difference.path).collect()
    }

    #[test]
    fn items_of_a_list_are_compared_by_name_unless_the_list_itself_changed() {
        let flavors = |name: &str, quota: u32| json!({"flavors": [{"name": name, "quota": quota}]});
        assert_eq!(paths(flavors("h100", 1), flavors("h100", 2)), ["flavors[h100].quota"]);
        assert_eq!(paths(flavors("h100", 1), flavors("a100", 1)), ["flavors"]);
    }
}
