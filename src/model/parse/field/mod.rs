//! A cursor over a document that knows its place, and reports what it cannot read.
//!
//! A reader that returns `None` has reported why, or has found nothing where that is allowed. Readers ask for all their
//! fields before they give up with `?`, so that every problem is reported and no field is taken for unknown.

mod fields;

use std::{collections::BTreeMap, fmt::Display, rc::Rc, str::FromStr};

use uuid::Uuid;

pub use self::fields::Fields;
use super::{
    document::{DocumentNode, DocumentValue, MapEntry, NO_LINE},
    report::{Problem, ProblemReport, Severity},
};
use crate::model::{Invalid, quoted};

/// How much of an object's name or a field's path is repeated in a problem.
const MAX_PLACE_CHARS: usize = 350;

/// A value in a document, with the path that leads to it and the report that takes its problems.
#[derive(Clone)]
pub struct Field<'a> {
    node: &'a DocumentNode,
    /// The object that the field belongs to, such as `ClusterQueue/vision`.
    object: Option<Rc<str>>,
    /// The path from the top of the object or document, such as `spec.resourceGroups[0]`.
    path: String,
    report: &'a ProblemReport,
}

// Moving about.
impl<'a> Field<'a> {
    /// The top of a document.
    pub fn root(node: &'a DocumentNode, report: &'a ProblemReport) -> Self {
        Self { node, object: None, path: String::new(), report }
    }

    /// About how many bytes the field would take with its aliases written out.
    pub(super) fn expanded_bytes(&self) -> usize {
        self.node.expanded_bytes()
    }

    /// Makes this field the top of the named object. Problems below it name the object, and their paths start here.
    pub fn of_object(self, object: &str) -> Self {
        Self { object: Some(printable(object).into()), path: String::new(), ..self }
    }

    /// The part of the document that this field is.
    pub fn node(&self) -> &'a DocumentNode {
        self.node
    }

    /// The line of this field, counted from 1.
    pub fn line(&self) -> u32 {
        self.node.line
    }

    /// Whether this field is a list.
    pub fn is_list(&self) -> bool {
        matches!(self.node.value, DocumentValue::List(_))
    }

    /// The field at a path of keys below this one. Nothing is reported if it is missing or null.
    pub fn below(&self, path: &[&str]) -> Option<Self> {
        let node = self.node_below(path).filter(|node| !node.is_null())?;
        Some(self.child(&path.join("."), node))
    }

    /// The text of the scalar at a path of keys below this field. Nothing is reported if there is none.
    pub fn peek(&self, path: &[&str]) -> Option<&'a str> {
        self.node_below(path)?.scalar_text()
    }

    fn node_below(&self, path: &[&str]) -> Option<&'a DocumentNode> {
        path.iter().try_fold(self.node, |node, key| node.child(key))
    }

    fn child(&self, key: &str, node: &'a DocumentNode) -> Self {
        let path = if self.path.is_empty() { key.into() } else { [&self.path, ".", key].concat() };
        Self { node, object: self.object.clone(), path, report: self.report }
    }
}

// Reporting problems.
impl Field<'_> {
    /// Reports an error in this field.
    pub fn error(&self, message: impl Display) {
        self.report(Severity::Error, message);
    }

    /// Reports an error in this field, and gives `None` in place of its value.
    pub fn refuse<T>(&self, message: impl Display) -> Option<T> {
        self.error(message);
        None
    }

    /// Reports that this field is not honoured. The input stays valid.
    pub fn warn(&self, message: impl Display) {
        self.report(Severity::Warning, message);
    }

    /// Reports a problem of any severity in this field.
    pub(super) fn report(&self, severity: Severity, message: impl Display) {
        self.report.add(severity, || self.problem(message));
    }

    fn problem(&self, message: impl Display) -> Problem {
        Problem {
            file: None,
            line: (self.node.line != NO_LINE).then_some(self.node.line),
            object: self.object.as_deref().map(Into::into),
            field: (!self.path.is_empty()).then(|| printable(&self.path)),
            message: message.to_string(),
        }
    }

    fn refuse_as_not<T>(&self, wanted: &str) -> Option<T> {
        let found = match &self.node.value {
            DocumentValue::Null => "nothing".into(),
            DocumentValue::String(text) | DocumentValue::Unquoted(text) => quoted(text),
            DocumentValue::List(_) => "a list".into(),
            DocumentValue::Map(_) => "a map".into(),
        };
        self.refuse(format_args!("found {found}, but this must be {wanted}"))
    }
}

// Reading scalars.
impl<'a> Field<'a> {
    /// Reads any scalar as the text that was written. Null reads as the empty text.
    pub fn text(&self) -> Option<&'a str> {
        match &self.node.value {
            DocumentValue::String(text) | DocumentValue::Unquoted(text) => Some(text),
            DocumentValue::Null => Some(""),
            DocumentValue::List(_) | DocumentValue::Map(_) => self.refuse_as_not("a single value"),
        }
    }

    /// Reads a text of at most `max_chars` characters.
    pub fn short_text(&self, max_chars: usize) -> Option<String> {
        let text = self.text()?;
        if text.chars().count() > max_chars {
            return self.refuse(format_args!("this is too long; use at most {max_chars} characters"));
        }
        Some(text.into())
    }

    /// Reads a value of the model, such as a name, a quantity or a duration, from the text of any scalar.
    pub fn parse<T: FromStr<Err = Invalid>>(&self) -> Option<T> {
        self.parse_with(str::parse)
    }

    /// Reads the text of any scalar with `parse`, and reports its error.
    pub fn parse_with<T>(&self, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Option<T> {
        match parse(self.text()?) {
            Ok(value) => Some(value),
            Err(invalid) => self.refuse(invalid),
        }
    }

    /// Reads a UUID.
    pub fn uid(&self) -> Option<Uuid> {
        let fix = "write it like 123e4567-e89b-42d3-a456-426614174000";
        self.parse_with(|text| text.parse().map_err(|_| Invalid(format!("{} is not a uuid; {fix}", quoted(text)))))
    }

    /// Reads a whole number from `min` to `max`. A string is refused, even if it spells one.
    pub fn integer<T: FromStr + PartialOrd + Display>(&self, min: T, max: T) -> Option<T> {
        let value = self.integer_or_string(min, max)?;
        self.check_not_string("a whole number")?;
        Some(value)
    }

    /// Reads a whole number from `min` to `max` where only strings can be stored, as in an annotation.
    pub(super) fn integer_or_string<T: FromStr + PartialOrd + Display>(&self, min: T, max: T) -> Option<T> {
        match self.text()?.parse() {
            Ok(value) if min <= value && value <= max => Some(value),
            _ => self.refuse_as_not(&format!("a whole number from {min} to {max}")),
        }
    }

    /// Reads any whole number that fits Kubernetes' `int32`.
    pub fn int32(&self) -> Option<i32> {
        self.integer(i32::MIN, i32::MAX)
    }

    /// Reads a weight: a finite number that is not negative. Like a quantity, it may be written as a string.
    pub fn number(&self) -> Option<f64> {
        match self.text()?.parse::<f64>() {
            // `abs` turns -0 into 0.
            Ok(value) if value.is_finite() && value >= 0.0 => Some(value.abs()),
            _ => self.refuse_as_not("a finite number, 0 or more"),
        }
    }

    /// Reads a boolean, also in the spellings of YAML 1.1 that `kubectl` takes. A string is refused.
    pub fn boolean(&self) -> Option<bool> {
        let wanted = "true or false";
        let value = match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => true,
            "false" | "no" | "off" => false,
            _ => return self.refuse_as_not(wanted),
        };
        self.check_not_string(wanted)?;
        Some(value)
    }

    fn check_not_string(&self, wanted: &str) -> Option<()> {
        let DocumentValue::String(text) = &self.node.value else { return Some(()) };
        self.refuse(format_args!("found the string {}, but this must be {wanted}, without quotes", quoted(text)))
    }
}

// Reading lists and maps.
impl<'a> Field<'a> {
    /// The items of a list that must have from `min` to `max` of them.
    pub fn items(&self, min: usize, max: usize) -> Vec<Self> {
        let DocumentValue::List(nodes) = &self.node.value else {
            return self.refuse_as_not("a list").unwrap_or_default();
        };
        if !(min..=max).contains(&nodes.len()) {
            self.error(format_args!("this has {} items; give {min} to {max}", nodes.len()));
        }
        let item = |(index, node)| Self {
            node,
            object: self.object.clone(),
            path: format!("{}[{index}]", self.path),
            report: self.report,
        };
        nodes.iter().take(max).enumerate().map(item).collect()
    }

    /// Reads every item of a list, so that all their problems are reported, and keeps the good ones.
    pub fn list<T>(&self, min: usize, max: usize, read: impl FnMut(Self) -> Option<T>) -> Vec<T> {
        self.items(min, max).into_iter().filter_map(read).collect()
    }

    /// Reads a map of at most `max` entries whose keys the user chooses, and keeps the good entries.
    pub fn map<K, V>(&self, max: usize, mut read: impl FnMut(&K, Self) -> Option<V>) -> BTreeMap<K, V>
    where
        K: FromStr<Err: Display> + Ord,
    {
        let DocumentValue::Map(entries) = &self.node.value else {
            return self.refuse_as_not("a map").unwrap_or_default();
        };
        if entries.len() > max {
            self.error(format_args!("this has {} entries; give at most {max}", entries.len()));
        }
        let mut map = BTreeMap::new();
        for MapEntry { key, node } in entries.iter().take(max) {
            let field = self.child(key, node);
            match key.parse() {
                Ok(key) => {
                    if let Some(value) = read(&key, field) {
                        map.insert(key, value);
                    }
                }
                Err(invalid) => field.error(invalid),
            }
        }
        map
    }

    /// Reads a map with fixed keys. Any key that `read` does not ask for is reported as a typo.
    pub fn fields<T>(&self, read: impl FnOnce(&mut Fields<'a, '_>) -> Option<T>) -> Option<T> {
        let DocumentValue::Map(entries) = &self.node.value else { return self.refuse_as_not("a map") };
        let mut fields = Fields::new(self, entries);
        let value = read(&mut fields);
        fields.report_unknown_keys();
        value
    }
}

/// Escapes and shortens a place, which is made of the user's own keys and names.
fn printable(place: &str) -> String {
    place.escape_debug().take(MAX_PLACE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::parse::{read_document, read_one};

    /// What `read` makes of the field `x`, or the problems.
    fn read_x<T: Display>(text: &str, read: impl Fn(&Field<'_>) -> Option<T>) -> String {
        match read_one(text, |root| root.fields(|fields| read(&fields.require("x")?))) {
            Ok(checked) => checked.value.to_string(),
            Err(problems) => problems.to_string(),
        }
    }

    #[test]
    fn a_string_is_no_integer() {
        let refusal = r#"line 1: x: found the string "7", but this must be a whole number, without quotes"#;
        for (text, expected) in [(r#"{"x": 7}"#, "7"), ("x: 7", "7"), (r#"{"x": "7"}"#, refusal), ("x: '7'", refusal)] {
            assert_eq!(read_x(text, |field| field.int32()), expected);
        }
    }

    #[test]
    fn a_string_is_no_boolean() {
        let refusal = r#"line 1: x: found the string "off", but this must be true or false, without quotes"#;
        for (text, expected) in
            [(r#"{"x": true}"#, "true"), ("x: off", "false"), (r#"{"x": "off"}"#, refusal), ("x: 'off'", refusal)]
        {
            assert_eq!(read_x(text, |field| field.boolean()), expected);
        }
    }

    #[test]
    fn a_quantity_or_a_weight_is_a_number_or_a_string() {
        for text in [r#"{"x": 1.5}"#, r#"{"x": "1.5"}"#, "x: 1.5", "x: '1.5'"] {
            assert_eq!(read_x(text, |field| field.number()), "1.5");
            assert_eq!(read_x(text, |field| field.parse::<crate::model::Quantity>()), "1.5");
        }
    }

    #[test]
    fn a_problem_in_a_json_value_names_no_line() {
        let document = DocumentNode::from(&json!({"x": [[]]}));
        let problems = read_document(&document, |root| root.below(&["x"])?.items(1, 1)[0].int32()).unwrap_err();
        assert_eq!(problems.to_string(), "x[0]: found a list, but this must be a single value");
    }
}
