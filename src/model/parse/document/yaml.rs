//! Builds document trees from YAML, with its anchors, aliases and merge keys resolved.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::{
    DocumentNode, DocumentValue, MAX_DEPTH, MapEntry, ValueBudget, duplicate_key, nested_too_deep, syntax_error,
};
use crate::model::parse::Problem;

/// How many values aliases may add to those that are written out. A few nested aliases can stand for billions.
const MAX_ALIASED_VALUES: usize = 1_000_000;
/// How many bytes of text aliases may add. One alias of a long string counts as only one value.
const MAX_ALIASED_BYTES: usize = 32 << 20;
/// An anchor takes as much memory as this many values.
const VALUES_PER_ANCHOR: usize = 3;
/// The parser's anchor id for a value without an anchor.
const NO_ANCHOR: usize = 0;
const MERGE_KEY: &str = "<<";

/// Parses a text as a stream of YAML documents, and leaves out the empty ones.
pub(super) fn parse(text: &str, budget: ValueBudget) -> Result<Vec<DocumentNode>, Problem> {
    let mut builder = YamlTreeBuilder {
        documents: Vec::new(),
        open: Vec::new(),
        anchors: HashMap::new(),
        budget,
        aliased_values: 0,
        aliased_bytes: 0,
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(error.marker().line() as u32, error.info()))?;
        let line = span.start.line() as u32;
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let node = DocumentNode { line, value: scalar(&value, style, tag.as_deref()) };
                builder.add(SizedNode { node, values: 1, bytes: value.len(), depth: 0 }, anchor_id)?;
            }
            Event::SequenceStart { anchor_id, .. } => builder.open(CollectionKind::List, anchor_id, line)?,
            Event::MappingStart { anchor_id, .. } => builder.open(CollectionKind::Map, anchor_id, line)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => builder.close()?,
            Event::Alias { anchor_id, .. } => builder.add_alias(anchor_id, line)?,
            // Comments, and the starts and ends of documents, hold no values.
            _ => {}
        }
    }
    Ok(builder.documents)
}

/// Gives a scalar its type. A tag such as `!!str` counts for more than quotes do.
fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> DocumentValue {
    let is_plain = matches!(style, ScalarStyle::Plain { .. });
    let is_string = match tag.and_then(Tag::core_suffix) {
        Some(core_type) => core_type == "str",
        None => !is_plain,
    };
    if is_plain && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        DocumentValue::Null
    } else if is_string {
        DocumentValue::String(text.into())
    } else {
        DocumentValue::Unquoted(text.into())
    }
}

/// A node, with the size that it would have if its aliases were written out.
#[derive(Clone)]
struct SizedNode {
    node: DocumentNode,
    values: usize,
    bytes: usize,
    depth: usize,
}

enum CollectionKind {
    List,
    Map,
}

/// A list or a map whose end has not been reached.
struct OpenCollection {
    kind: CollectionKind,
    anchor: usize,
    line: u32,
    /// The items of a list, or the keys and values of a map in turn.
    children: Vec<SizedNode>,
}

impl OpenCollection {
    fn awaits_key(&self) -> bool {
        matches!(self.kind, CollectionKind::Map) && self.children.len().is_multiple_of(2)
    }
}

struct YamlTreeBuilder {
    documents: Vec<DocumentNode>,
    /// The collections around the parser's position, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, SizedNode>,
    budget: ValueBudget,
    aliased_values: usize,
    aliased_bytes: usize,
}

impl YamlTreeBuilder {
    fn open(&mut self, kind: CollectionKind, anchor: usize, line: u32) -> Result<(), Problem> {
        self.open.push(OpenCollection { kind, anchor, line, children: Vec::new() });
        self.check_depth(0, line)
    }

    fn close(&mut self) -> Result<(), Problem> {
        let Some(OpenCollection { kind, anchor, line, children }) = self.open.pop() else { return Ok(()) };
        let values = 1 + children.iter().map(|child| child.values).sum::<usize>();
        let bytes = children.iter().map(|child| child.bytes).sum();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        let nodes = children.into_iter().map(|child| child.node);
        let value = match kind {
            CollectionKind::List => DocumentValue::List(nodes.collect()),
            CollectionKind::Map => DocumentValue::Map(map_entries(nodes)?.into()),
        };
        self.add(SizedNode { node: DocumentNode { line, value }, values, bytes, depth }, anchor)
    }

    fn add_alias(&mut self, anchor: usize, line: u32) -> Result<(), Problem> {
        let Some(anchored) = self.anchors.get(&anchor).cloned() else {
            return Err(Problem::at_line(line, "this alias refers to a value that contains it; write the value out"));
        };
        self.aliased_values += anchored.values;
        if self.aliased_values > MAX_ALIASED_VALUES {
            let message = format!("aliases add more than {MAX_ALIASED_VALUES} values; use fewer");
            return Err(Problem::at_line(line, message));
        }
        self.aliased_bytes += anchored.bytes;
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            let message = format!("aliases add more than {} MiB; use fewer", MAX_ALIASED_BYTES >> 20);
            return Err(Problem::at_line(line, message));
        }
        self.add(anchored, NO_ANCHOR)
    }

    /// Adds a finished node to the innermost open collection, or else as a document.
    fn add(&mut self, finished: SizedNode, anchor: usize) -> Result<(), Problem> {
        self.check_depth(finished.depth, finished.node.line)?;
        if !self.open.last().is_some_and(OpenCollection::awaits_key) {
            self.budget.take(1, finished.node.line)?;
        }
        if anchor != NO_ANCHOR {
            self.budget.take(VALUES_PER_ANCHOR, finished.node.line)?;
            self.anchors.insert(anchor, finished.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.children.push(finished);
        } else if !finished.node.is_null() {
            self.documents.push(finished.node);
        }
        Ok(())
    }

    fn check_depth(&self, added_depth: usize, line: u32) -> Result<(), Problem> {
        if self.open.len() + added_depth > MAX_DEPTH {
            return Err(nested_too_deep(line));
        }
        Ok(())
    }
}

/// Makes entries of alternating keys and values, and then adds those of merged maps whose keys are still free.
fn map_entries(mut nodes: impl Iterator<Item = DocumentNode>) -> Result<Vec<MapEntry>, Problem> {
    let mut entries = Vec::new();
    let mut keys = HashSet::new();
    let mut to_merge = Vec::new();
    while let Some(DocumentNode { line, value: key }) = nodes.next()
        && let Some(DocumentNode { value, .. }) = nodes.next()
    {
        let (DocumentValue::String(key) | DocumentValue::Unquoted(key)) = key else {
            return Err(Problem::at_line(line, "a key must be plain text; is this an unfilled {{ template }}?"));
        };
        if &*key == MERGE_KEY {
            match value {
                DocumentValue::List(maps) => to_merge.extend_from_slice(&maps),
                value => to_merge.push(DocumentNode { line, value }),
            }
        } else if keys.insert(key.clone()) {
            entries.push(MapEntry { key, node: DocumentNode { line, value } });
        } else {
            return Err(duplicate_key(line, &key, "remove one, or put `---` between two documents"));
        }
    }
    for node in to_merge {
        let DocumentValue::Map(merged) = node.value else {
            return Err(Problem::at_line(node.line, "`<<` can only merge maps"));
        };
        for entry in merged.iter() {
            if keys.insert(entry.key.clone()) {
                entries.push(entry.clone());
            }
        }
    }
    Ok(entries)
}
