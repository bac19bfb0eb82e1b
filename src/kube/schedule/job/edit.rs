//! Edits to single fields of a Kubernetes object, and the JSON merge patch that makes them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A new value for one field. Running jobs hold these in an annotation, so the JSON form must not change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FieldEdit {
    pub path: Vec<String>,
    /// The new value. `null` removes the field.
    pub value: Value,
}

impl FieldEdit {
    /// An edit that sets the field at `path`.
    pub fn new(path: &[&str], value: impl Into<Value>) -> Self {
        Self { path: path.iter().map(|key| (*key).into()).collect(), value: value.into() }
    }

    /// The value that the field has in an object, or `null` if the object lacks it.
    pub fn current_value<'a>(&self, object: &'a Value) -> &'a Value {
        self.path.iter().fold(object, |value, key| &value[key])
    }
}

/// Combines edits into one JSON merge patch. Where two overlap, the later one wins.
pub(super) fn merge_patch(edits: Vec<FieldEdit>) -> Value {
    let mut patch = Value::Null;
    for edit in edits {
        let mut field = &mut patch;
        for key in &edit.path {
            // Indexing turns `null` into an object, but would panic on any other value that an earlier edit put here.
            if !field.is_object() {
                *field = Value::Null;
            }
            field = &mut field[key];
        }
        *field = edit.value;
    }
    patch
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_edit_wins_even_below_a_scalar() {
        let edits = vec![FieldEdit::new(&["a"], 1), FieldEdit::new(&["a", "b"], 2), FieldEdit::new(&["a", "c"], 3)];
        assert_eq!(merge_patch(edits), json!({"a": {"b": 2, "c": 3}}));
    }
}
