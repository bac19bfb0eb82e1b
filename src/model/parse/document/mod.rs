//! YAML and JSON as one kind of tree, which keeps lines, and keeps scalars as they were written.
//!
//! The written text matters twice: a quantity must not pass through a float, and `6214e9` can be a name.

mod json;
mod yaml;

use std::rc::Rc;

use self::json::JsonOutcome;
use super::Problem;
use crate::model::quoted;

/// The size of the largest file of manifests, scenario or saved record that is read.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// How many values a request or a file of manifests may have. In a tree, a value of two bytes takes about a hundred.
const MAX_VALUES: usize = 1_000_000;
/// How deep lists and maps may be nested. It bounds the recursion of everything that walks a tree.
const MAX_DEPTH: usize = 64;
/// The line of a node that was not read from text.
pub(super) const NO_LINE: u32 = 0;

/// A value in a YAML or JSON document, with everything that it contains.
#[derive(Debug, Clone)]
pub struct DocumentNode {
    /// The line of the value, or of its key if it is in a map, counted from 1. It is 0 if there was no text.
    pub line: u32,
    pub(super) value: DocumentValue,
}

/// The contents of a [`DocumentNode`]. They are shared, so that a YAML alias copies nothing.
#[derive(Debug, Clone)]
pub(super) enum DocumentValue {
    Null,
    /// A scalar that can only be a string: a JSON string, or a YAML scalar in quotes or in a block.
    String(Rc<str>),
    /// A scalar without quotes. The field that holds it decides whether it is a number, a boolean or a name.
    Unquoted(Rc<str>),
    List(Rc<[DocumentNode]>),
    /// The entries in the order in which they were written. No two have the same key.
    Map(Rc<[MapEntry]>),
}

/// A key of a map, and its value.
#[derive(Debug, Clone)]
pub(super) struct MapEntry {
    pub key: Rc<str>,
    pub node: DocumentNode,
}

impl DocumentNode {
    /// The value of a key, if this node is a map that has the key.
    pub(super) fn child(&self, key: &str) -> Option<&Self> {
        let DocumentValue::Map(entries) = &self.value else { return None };
        entries.iter().find(|entry| &*entry.key == key).map(|entry| &entry.node)
    }

    /// The text of this node, if it is a scalar other than null.
    pub(super) fn scalar_text(&self) -> Option<&str> {
        match &self.value {
            DocumentValue::String(text) | DocumentValue::Unquoted(text) => Some(text),
            DocumentValue::Null | DocumentValue::List(_) | DocumentValue::Map(_) => None,
        }
    }

    /// About how many bytes this node would take with its aliases written out: its text, and one for each value.
    pub(super) fn expanded_bytes(&self) -> usize {
        let contents = match &self.value {
            DocumentValue::Null => 0,
            DocumentValue::String(text) | DocumentValue::Unquoted(text) => text.len(),
            DocumentValue::List(items) => items.iter().map(Self::expanded_bytes).sum(),
            DocumentValue::Map(entries) => {
                entries.iter().map(|entry| entry.key.len() + entry.node.expanded_bytes()).sum()
            }
        };
        contents + 1
    }

    /// Whether this node is null, which in YAML includes a key with nothing after it.
    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, DocumentValue::Null)
    }
}

/// Makes a tree without printing and parsing the value. Problems that are found in it name no line.
impl From<&serde_json::Value> for DocumentNode {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value;
        let value = match json {
            Value::Null => DocumentValue::Null,
            Value::Bool(_) | Value::Number(_) => DocumentValue::Unquoted(json.to_string().into()),
            Value::String(text) => DocumentValue::String(text.as_str().into()),
            Value::Array(items) => DocumentValue::List(items.iter().map(Self::from).collect()),
            Value::Object(map) => {
                let entries = map.iter().map(|(key, value)| MapEntry { key: key.as_str().into(), node: value.into() });
                DocumentValue::Map(entries.collect())
            }
        };
        Self { line: NO_LINE, value }
    }
}

/// Parses a text into its documents, and leaves out the empty ones.
///
/// Text that is valid JSON is JSON, and so are JSON values one after another, as `jq` prints them. Any other text is
/// YAML. A media type could not decide this, because `curl -d` calls every body a form.
pub fn documents(text: &str) -> Result<Vec<DocumentNode>, Problem> {
    parse(text, MAX_VALUES)
}

/// Parses like [`documents`], with no limit on the number of values. It is for local files, and never for a request.
pub fn unlimited_documents(text: &str) -> Result<Vec<DocumentNode>, Problem> {
    parse(text, usize::MAX)
}

fn parse(text: &str, max_values: usize) -> Result<Vec<DocumentNode>, Problem> {
    match json::parse(text, ValueBudget(max_values)) {
        JsonOutcome::Documents(documents) => Ok(documents),
        JsonOutcome::Refused(problem) => Err(problem),
        // The YAML parser runs on past a missing comma or quote, so the JSON parser's line is the more exact.
        JsonOutcome::Broken(problem) => yaml::parse(text, ValueBudget(max_values)).map_err(|_| problem),
        JsonOutcome::NotJson => yaml::parse(text, ValueBudget(max_values)),
    }
}

/// How many more values a parser may add to its trees. The keys of maps do not count.
struct ValueBudget(usize);

impl ValueBudget {
    fn take(&mut self, values: usize, line: u32) -> Result<(), Problem> {
        let too_many =
            || Problem::at_line(line, format!("there are more than {MAX_VALUES} values; send fewer at a time"));
        self.0 = self.0.checked_sub(values).ok_or_else(too_many)?;
        Ok(())
    }
}

fn syntax_error(line: u32, cause: impl std::fmt::Display) -> Problem {
    Problem::at_line(line, format!("this is not valid YAML or JSON: {cause}"))
}

fn nested_too_deep(line: u32) -> Problem {
    Problem::at_line(line, format!("values are nested more than {MAX_DEPTH} deep; flatten them"))
}

fn duplicate_key(line: u32, key: &str, fix: &str) -> Problem {
    Problem::at_line(line, format!("the key {} is given twice; {fix}", quoted(key)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The tree on one line, with strings in quotes and each key followed by its line.
    fn outline(node: &DocumentNode) -> String {
        match &node.value {
            DocumentValue::Null => "null".into(),
            DocumentValue::String(text) => format!("'{text}'"),
            DocumentValue::Unquoted(text) => text.to_string(),
            DocumentValue::List(items) => format!("[{}]", items.iter().map(outline).collect::<Vec<_>>().join(" ")),
            DocumentValue::Map(entries) => {
                let entry = |entry: &MapEntry| format!("{}@{}={}", entry.key, entry.node.line, outline(&entry.node));
                format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(" "))
            }
        }
    }

    fn parsed(text: &str) -> String {
        match documents(text) {
            Ok(documents) => documents.iter().map(outline).collect::<Vec<_>>().join("; "),
            Err(problem) => problem.to_string(),
        }
    }

    #[test]
    fn json_keeps_lines_types_and_the_exact_text_of_numbers() {
        let text =
            "{\n\t\"a\": [9007199254740993, 1.10, 1e999, -0],\r\n\n\"b\":\n{\"c\": \"7\", \"d\": true, \"e\": null}}";
        assert_eq!(parsed(text), "{a@2=[9007199254740993 1.10 1e999 -0] b@4={c@5='7' d@5=true e@5=null}}");
    }

    #[test]
    fn json_that_yaml_would_refuse_or_alter_is_read_as_json() {
        for (text, expected) in [
            ("{\"a\": \"x\u{80}\u{7f}\u{ffff}y\"}", "{a@1='x\u{80}\u{7f}\u{ffff}y'}"),
            (r#"{"a": "\ud83d\ude00\/"}"#, "{a@1='😀/'}"),
            (r#"{"<<": 1}"#, "{<<@1=1}"),
            ("{\"a\": 1}\nnull\n{\"b\": 2} []", "{a@1=1}; {b@3=2}; []"),
        ] {
            assert_eq!(parsed(text), expected);
        }
    }

    #[test]
    fn text_that_is_not_json_is_yaml() {
        for (text, expected) in [
            ("{name: x}", "{name@1=x}"),
            ("{\"a\": x, } # note", "{a@1=x}"),
            ("\"a\": '1'\nb: !!str 2\nc: !!int '3'\nd:", "{a@1='1' b@2='2' c@3=3 d@4=null}"),
            ("{\"a\": 1}\n---\n{\"b\": 2}", "{a@1=1}; {b@3=2}"),
            ("a: &x {b: 1, c: 2}\nd: {<<: *x, c: 3}", "{a@1={b@1=1 c@1=2} d@2={c@2=3 b@1=1}}"),
            (" \n", ""),
        ] {
            assert_eq!(parsed(text), expected);
        }
    }

    #[test]
    fn faults_are_refused_with_their_line() {
        let many_keys: String = (0..40).map(|index| format!("\"k{index}\": 0,\n")).collect();
        for (text, start) in [
            ("{\"a\": 1,\n\"b\": \"x\"\n\"c\": 3}", "line 3: this is not valid YAML or JSON: expected `,` or `}`"),
            ("[{\"a\": \"x,\n\"b\": \"y\"\n}]", "line 1: this is not valid YAML or JSON"),
            ("{\"a\": 1}\n{\"b\":", "line 2: this value of JSON is cut short"),
            ("{\"a\": 1}\n{\"b\" 2}", "line 2: this is not valid JSON"),
            ("a: 1\nb: [}", "line 2: this is not valid YAML or JSON"),
            ("{\"a\": 1,\n\"\\u0061\": 2}", "line 2: the key \"a\" is given twice"),
            (&format!("{{{many_keys}\"k7\": 0}}"), "line 41: the key \"k7\" is given twice"),
            ("a: 1\na: 2", "line 2: the key \"a\" is given twice"),
        ] {
            assert!(parsed(text).starts_with(start), "{text}: {}", parsed(text));
        }
    }

    #[test]
    fn json_and_yaml_have_the_same_limit_on_nesting() {
        for innermost in ["1", "yaml"] {
            let nested = |depth| format!("{}{innermost}{}", "[".repeat(depth), "]".repeat(depth));
            assert!(documents(&nested(MAX_DEPTH)).is_ok());
            for depth in [MAX_DEPTH + 1, 100_000] {
                assert_eq!(documents(&nested(depth)).unwrap_err(), nested_too_deep(1));
            }
        }
    }

    #[test]
    fn json_and_yaml_count_values_alike_and_an_anchor_counts_as_three() {
        for (text, values) in [(r#"{"a": [1, null], "b": {}}"#, 5), ("a: [1, ~]\nb: {}", 5), ("a: &x 1\nb: *x", 6)] {
            assert!(parse(text, values).is_ok(), "{text}");
            assert!(parse(text, values - 1).is_err(), "{text}");
        }
    }

    #[test]
    fn a_json_value_gives_the_same_tree_without_lines() {
        let node = DocumentNode::from(&json!({"a": [1, 0.5, "2", false, null]}));
        assert_eq!(outline(&node), "{a@0=[1 0.5 '2' false null]}");
    }
}
