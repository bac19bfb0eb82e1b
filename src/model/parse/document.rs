//! YAML and JSON as a tree that keeps lines, and scalars as they were typed.
//!
//! Typed text matters twice: quantities must not pass through floats, and `6214e9` can be a name.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use granit_parser::{Event, Parser, ScalarStyle};
use serde::de::IgnoredAny;

use super::Problem;
use crate::model::quoted;

pub const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 64;
/// How many values aliases may add to those that are written out.
const MAX_ALIASED_VALUES: usize = 1_000_000;

#[derive(Debug, Clone)]
pub struct DocumentNode {
    pub line: u32,
    pub(super) value: Value,
}

#[derive(Debug, Clone)]
pub(super) enum Value {
    Null,
    Scalar(Rc<str>),
    List(Rc<[DocumentNode]>),
    Map(Rc<[Member]>),
}

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub key: Rc<str>,
    /// Its line is that of the key.
    pub node: DocumentNode,
}

/// The documents of a text, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<DocumentNode>, Problem> {
    let mut builder = Builder::default();
    for part in json_stream(text)?.unwrap_or_else(|| vec![text]) {
        builder.read(part)?;
        builder.lines_before += part.matches('\n').count() as u32;
    }
    Ok(builder.documents)
}

/// JSON values one after another, as `jq` prints them, are the one form of JSON that is not YAML.
fn json_stream(text: &str) -> Result<Option<Vec<&str>>, Problem> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        match value {
            Ok(_) => parts.push(&text[start..values.byte_offset()]),
            Err(error) if start > 0 && text[start..].trim_start().starts_with('{') => {
                let cause = if error.is_eof() {
                    "this value of JSON is cut short; remove it"
                } else {
                    "this is not valid JSON"
                };
                return Err(Problem::at_line(error.line() as u32, cause));
            }
            Err(_) => return Ok(None),
        }
        start = values.byte_offset();
    }
    Ok(Some(parts))
}

/// A node with what it would take to write it out, aliases and all.
#[derive(Clone)]
struct Built {
    node: DocumentNode,
    values: usize,
    depth: usize,
}

struct Open {
    is_map: bool,
    anchor: usize,
    line: u32,
    children: Vec<Built>,
}

#[derive(Default)]
struct Builder {
    documents: Vec<DocumentNode>,
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    aliased_values: usize,
    lines_before: u32,
}

impl Builder {
    fn read(&mut self, text: &str) -> Result<(), Problem> {
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let line = self.lines_before + error.marker().line() as u32;
                Problem::at_line(line, format!("this is not valid YAML or JSON: {}", error.info()))
            })?;
            let line = self.lines_before + span.start.line() as u32;
            match event {
                Event::Scalar { value, style, anchor_id, .. } => {
                    let null = matches!(style, ScalarStyle::Plain { .. })
                        && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                    let value = if null { Value::Null } else { Value::Scalar(value.into()) };
                    self.add(Built { node: DocumentNode { line, value }, values: 1, depth: 0 }, anchor_id)?;
                }
                Event::SequenceStart { anchor_id, .. } => self.start(false, anchor_id, line)?,
                Event::MappingStart { anchor_id, .. } => self.start(true, anchor_id, line)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end()?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, line)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, is_map: bool, anchor: usize, line: u32) -> Result<(), Problem> {
        self.open.push(Open { is_map, anchor, line, children: Vec::new() });
        self.check_depth(0, line)
    }

    fn end(&mut self) -> Result<(), Problem> {
        let Some(Open { is_map, anchor, line, children }) = self.open.pop() else { return Ok(()) };
        let values = 1 + children.iter().map(|child| child.values).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let nodes = children.into_iter().map(|child| child.node);
        let value = if is_map { Value::Map(members(nodes)?.into()) } else { Value::List(nodes.collect()) };
        self.add(Built { node: DocumentNode { line, value }, values, depth }, anchor)
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<(), Problem> {
        let Some(built) = self.anchors.get(&anchor).cloned() else {
            return Err(Problem::at_line(line, "this alias refers to a value that contains it; write the value out"));
        };
        self.aliased_values += built.values;
        if self.aliased_values > MAX_ALIASED_VALUES {
            return Err(Problem::at_line(
                line,
                format!("aliases add more than {MAX_ALIASED_VALUES} values; use fewer"),
            ));
        }
        self.add(built, 0)
    }

    fn add(&mut self, built: Built, anchor: usize) -> Result<(), Problem> {
        self.check_depth(built.depth, built.node.line)?;
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        match (self.open.last_mut(), &built.node.value) {
            (Some(parent), _) => parent.children.push(built),
            (None, Value::Null) => {}
            (None, _) => self.documents.push(built.node),
        }
        Ok(())
    }

    fn check_depth(&self, depth: usize, line: u32) -> Result<(), Problem> {
        if self.open.len() + depth > MAX_DEPTH {
            return Err(Problem::at_line(line, format!("values are nested more than {MAX_DEPTH} deep; flatten them")));
        }
        Ok(())
    }
}

/// Pairs keys with values, and resolves YAML's merge key `<<`.
fn members(mut nodes: impl Iterator<Item = DocumentNode>) -> Result<Vec<Member>, Problem> {
    let (mut members, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    while let (Some(DocumentNode { line, value: key }), Some(DocumentNode { value, .. })) = (nodes.next(), nodes.next())
    {
        let Value::Scalar(key) = key else {
            return Err(Problem::at_line(line, "a key must be plain text; is this an unfilled {{ template }}?"));
        };
        match (&*key, value) {
            ("<<", Value::List(maps)) => merged.extend(maps.iter().cloned()),
            ("<<", value) => merged.push(DocumentNode { line, value }),
            (_, value) if seen.insert(key.clone()) => members.push(Member { key, node: DocumentNode { line, value } }),
            _ => {
                let fix = "remove one, or put `---` between two documents";
                return Err(Problem::at_line(line, format!("the key {} is given twice; {fix}", quoted(&key))));
            }
        }
    }
    for node in merged {
        let Value::Map(more) = node.value else {
            return Err(Problem::at_line(node.line, "`<<` can only merge maps"));
        };
        members.extend(more.iter().filter(|member| seen.insert(member.key.clone())).cloned());
    }
    Ok(members)
}
