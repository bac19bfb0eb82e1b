//! A cursor over a document that knows its place, and reports what it cannot read.
//!
//! A reader that returns `None` has reported why, or found nothing where that is allowed.

use std::{collections::BTreeMap, fmt::Display, rc::Rc, str::FromStr};

use smallvec::SmallVec;

use super::{
    DocumentNode, Problem, Report,
    document::{Member, Value},
};
use crate::model::{Invalid, closest, quoted};

#[derive(Clone)]
pub struct Field<'a> {
    node: &'a DocumentNode,
    object: Option<Rc<str>>,
    path: String,
    report: &'a Report,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a DocumentNode, report: &'a Report) -> Self {
        Self { node, object: None, path: String::new(), report }
    }

    /// Makes this the top of an object, which problems below it then name.
    pub fn of_object(self, object: &str) -> Self {
        Self { object: Some(object.escape_debug().take(350).collect::<String>().into()), path: String::new(), ..self }
    }

    pub fn node(&self) -> &'a DocumentNode {
        self.node
    }

    pub fn line(&self) -> u32 {
        self.node.line
    }

    pub fn error(&self, message: impl Display) {
        self.report.error(|| self.problem(message));
    }

    /// Reports an error, in place of a value.
    pub fn refuse<T>(&self, message: impl Display) -> Option<T> {
        self.error(message);
        None
    }

    pub fn warn(&self, message: impl Display) {
        self.report.warn(|| self.problem(message));
    }

    fn problem(&self, message: impl Display) -> Problem {
        Problem {
            object: self.object.as_deref().map(Into::into),
            field: Some(self.path.escape_debug().take(350).collect()).filter(|path: &String| !path.is_empty()),
            ..Problem::at_line(self.node.line, message.to_string())
        }
    }

    fn member(&self, key: &str, node: &'a DocumentNode) -> Self {
        let path = if self.path.is_empty() { key.into() } else { [&self.path, ".", key].concat() };
        Self { node, object: self.object.clone(), path, report: self.report }
    }

    fn mismatch<T>(&self, wanted: &str) -> Option<T> {
        let found = match &self.node.value {
            Value::Null => "nothing".into(),
            Value::Scalar(text) => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.refuse(format_args!("found {found}, but this must be {wanted}"))
    }

    fn node_below(&self, path: &[&str]) -> Option<&'a DocumentNode> {
        path.iter().try_fold(self.node, |node, key| match &node.value {
            Value::Map(members) => members.iter().find(|member| *member.key == **key).map(|member| &member.node),
            _ => None,
        })
    }

    /// The field at a path below, without a report if there is none.
    pub fn below(&self, path: &[&str]) -> Option<Self> {
        let node = self.node_below(path).filter(|node| !matches!(node.value, Value::Null))?;
        Some(self.member(&path.join("."), node))
    }

    /// The text at a path below, without a report if there is none.
    pub fn peek(&self, path: &[&str]) -> Option<&'a str> {
        match &self.node_below(path)?.value {
            Value::Scalar(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.value, Value::List(_))
    }

    pub fn text(&self) -> Option<&'a str> {
        match &self.node.value {
            Value::Scalar(text) => Some(text),
            Value::Null => Some(""),
            _ => self.mismatch("a single value"),
        }
    }

    pub fn short_text(&self, max_chars: usize) -> Option<String> {
        match self.text()? {
            text if text.chars().count() <= max_chars => Some(text.into()),
            _ => self.refuse(format_args!("this is too long; use at most {max_chars} characters")),
        }
    }

    pub fn parse<T: FromStr<Err = Invalid>>(&self) -> Option<T> {
        self.parse_with(str::parse)
    }

    pub fn parse_with<T>(&self, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Option<T> {
        parse(self.text()?).map_or_else(|invalid| self.refuse(invalid), Some)
    }

    pub fn integer<T: FromStr + PartialOrd + Display>(&self, min: T, max: T) -> Option<T> {
        let value = self.text()?.parse().ok().filter(|value| (&min..=&max).contains(&value));
        value.or_else(|| self.mismatch(&format!("a whole number from {min} to {max}")))
    }

    pub fn int32(&self) -> Option<i32> {
        self.integer(i32::MIN, i32::MAX)
    }

    /// A finite number that is not negative.
    pub fn number(&self) -> Option<f64> {
        let value = self.text()?.parse::<f64>().ok().filter(|value| value.is_finite() && *value >= 0.0);
        value.map(f64::abs).or_else(|| self.mismatch("a finite number, 0 or more"))
    }

    pub fn boolean(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => self.mismatch("true or false"),
        }
    }

    pub fn items(&self, min: usize, max: usize) -> Vec<Self> {
        let Value::List(nodes) = &self.node.value else { return self.mismatch("a list").unwrap_or_default() };
        if !(min..=max).contains(&nodes.len()) {
            self.error(format_args!("this has {} items; give {min} to {max}", nodes.len()));
        }
        let item = |(index, node)| Self { node, path: format!("{}[{index}]", self.path), ..self.clone() };
        nodes.iter().take(max).enumerate().map(item).collect()
    }

    /// Reads every item, so that all their problems are reported, and keeps the good ones.
    pub fn list<T>(&self, min: usize, max: usize, read: impl FnMut(Self) -> Option<T>) -> Vec<T> {
        self.items(min, max).into_iter().filter_map(read).collect()
    }

    /// Reads a map whose keys the user chooses.
    pub fn map<K, V>(&self, max: usize, mut read: impl FnMut(&K, Self) -> Option<V>) -> BTreeMap<K, V>
    where
        K: FromStr<Err: Display> + Ord,
    {
        let Value::Map(members) = &self.node.value else { return self.mismatch("a map").unwrap_or_default() };
        if members.len() > max {
            self.error(format_args!("this has {} entries; give at most {max}", members.len()));
        }
        let entry = |Member { key, node }: &'a Member| {
            let field = self.member(key, node);
            let key = key.parse().map_or_else(|invalid| field.refuse(invalid), Some)?;
            read(&key, field).map(|value| (key, value))
        };
        members.iter().take(max).filter_map(entry).collect()
    }

    /// Reads a map with fixed keys. Any key that `read` does not ask for is a typo.
    pub fn fields<T>(&self, read: impl FnOnce(&mut Fields<'a, '_>) -> Option<T>) -> Option<T> {
        let Value::Map(members) = &self.node.value else { return self.mismatch("a map") };
        let mut fields = Fields { field: self, members, known: SmallVec::new(), open: false };
        let value = read(&mut fields);
        fields.report_unknown();
        value
    }
}

pub struct Fields<'a, 'f> {
    field: &'f Field<'a>,
    members: &'a [Member],
    known: SmallVec<[&'static str; 16]>,
    open: bool,
}

impl<'a> Fields<'a, '_> {
    /// A field that is given. As in Kubernetes, `null` is the same as leaving it out.
    pub fn get(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        let member = self.members.iter().find(|member| &*member.key == key)?;
        (!matches!(member.node.value, Value::Null)).then(|| self.field.member(key, &member.node))
    }

    /// Like `get`, for a field whose empty string also means "not set".
    pub fn non_empty(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).filter(|field| field.peek(&[]) != Some(""))
    }

    pub fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).or_else(|| self.field.member(key, self.field.node).refuse("this is required; add it"))
    }

    pub fn parse<T: FromStr<Err = Invalid>>(&mut self, key: &'static str) -> Option<T> {
        self.non_empty(key)?.parse()
    }

    pub fn required<T: FromStr<Err = Invalid>>(&mut self, key: &'static str) -> Option<T> {
        self.require(key)?.parse()
    }

    pub fn list<T>(&mut self, key: &'static str, max: usize, read: impl FnMut(Field<'a>) -> Option<T>) -> Vec<T> {
        self.get(key).map(|field| field.list(0, max, read)).unwrap_or_default()
    }

    pub fn nested<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Fields<'a, '_>) -> Option<T>) -> Option<T> {
        self.get(key)?.fields(read)
    }

    /// Accepts fields that say nothing about scheduling.
    pub fn ignore(&mut self, keys: &[&'static str]) {
        self.known.extend_from_slice(keys);
    }

    /// Accepts all other fields.
    pub fn ignore_others(&mut self) {
        self.open = true;
    }

    /// Accepts fields that Kueue knows, with a warning.
    pub fn not_honoured(&mut self, keys: &[&'static str]) {
        for field in keys.iter().filter_map(|key| self.get(key)) {
            field.warn("Kueue knows this field, but fairlog does not honour it");
        }
    }

    /// Refuses a field of another version or form, and says what to write.
    pub fn misplaced(&mut self, key: &'static str, fix: &str) {
        if let Some(field) = self.get(key) {
            field.error(fix);
        } else {
            self.known.pop();
        }
    }

    /// The map itself, for a problem that is in no one field.
    pub fn whole(&self) -> &Field<'a> {
        self.field
    }

    fn report_unknown(&self) {
        let unknown = self.members.iter().filter(|member| !self.open && !self.known.contains(&&*member.key));
        for Member { key, node } in unknown {
            let field = self.field.member(key, node);
            field.report.error(|| match closest(key, self.known.iter().copied()) {
                Some(meant) => field.problem(format_args!("unknown field; did you mean {meant}?")),
                None => field.problem(format_args!("unknown field; the fields here are {}", self.known.join(", "))),
            });
        }
    }
}
