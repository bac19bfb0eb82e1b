//! Builds document trees from JSON.
//!
//! The parser is `jiter`, because `serde_json` tells neither where a value is nor how a number was written.

use std::{collections::HashSet, rc::Rc};

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::{
    DocumentNode, DocumentValue, MAX_DEPTH, MapEntry, ValueBudget, duplicate_key, nested_too_deep, syntax_error,
};
use crate::model::parse::Problem;

/// Up to this many keys, comparing each with the others is faster than hashing them.
const MAX_KEYS_COMPARED_DIRECTLY: usize = 16;

/// What came of parsing a text as JSON.
pub(super) enum JsonOutcome {
    /// The text is one JSON value, or several in a row. These are the ones that are not null.
    Documents(Vec<DocumentNode>),
    /// The text has a fault that reading it as YAML would not cure.
    Refused(Problem),
    /// The text begins like JSON, but has a syntax error. It may still be valid YAML.
    Broken(Problem),
    /// The text does not look like JSON.
    NotJson,
}

/// Parses a text as a sequence of JSON values.
pub(super) fn parse(text: &str, budget: ValueBudget) -> JsonOutcome {
    let mut parser = JsonParser { text, tokens: Jiter::new(text.as_bytes()), line: 1, counted_up_to: 0, budget };
    let mut documents = Vec::new();
    let mut is_first_value = true;
    // Peeking fails only at the end of the text.
    while let Ok(next) = parser.tokens.peek() {
        match parser.node(next, 0) {
            Ok(node) if node.is_null() => {}
            Ok(node) => documents.push(node),
            Err(JsonFault::Refused(problem)) => return JsonOutcome::Refused(problem),
            Err(JsonFault::Syntax(error)) if is_first_value && begins_like_json(text) => {
                return JsonOutcome::Broken(syntax_error(line_at(text, error.index), error.error_type));
            }
            // In YAML, a map cannot follow a complete value without `---`.
            Err(JsonFault::Syntax(error)) if !is_first_value && next == Peek::Object => {
                return JsonOutcome::Refused(broken_later_value(text, &error));
            }
            Err(JsonFault::Syntax(_)) => return JsonOutcome::NotJson,
        }
        is_first_value = false;
    }
    JsonOutcome::Documents(documents)
}

/// Whether a text opens a map or a list, and goes on with a double quote, as YAML seldom does.
fn begins_like_json(text: &str) -> bool {
    let is_opening = |c: char| c == '{' || c == '[' || c.is_whitespace();
    text.trim_start().starts_with(['{', '[']) && text.trim_start_matches(is_opening).starts_with('"')
}

/// Describes a syntax error after the first value. A saved stream often ends in the middle of its last value.
fn broken_later_value(text: &str, error: &JiterError) -> Problem {
    use JsonErrorType::{EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue};
    let message = match &error.error_type {
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue,
        ) => "this value of JSON is cut short; remove it".into(),
        cause => format!("this is not valid JSON: {cause}"),
    };
    Problem::at_line(line_at(text, error.index), message)
}

fn line_at(text: &str, byte_offset: usize) -> u32 {
    1 + count_newlines(&text.as_bytes()[..byte_offset.min(text.len())])
}

fn count_newlines(bytes: &[u8]) -> u32 {
    bytes.iter().filter(|byte| **byte == b'\n').count() as u32
}

enum JsonFault {
    Syntax(JiterError),
    /// The syntax is right so far, but a key is given twice, or values are too many or nested too deep.
    Refused(Problem),
}

impl From<JiterError> for JsonFault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

struct JsonParser<'a> {
    text: &'a str,
    tokens: Jiter<'a>,
    /// The line of the byte offset `counted_up_to`. Both only advance, so each byte is counted once.
    line: u32,
    counted_up_to: usize,
    budget: ValueBudget,
}

impl JsonParser<'_> {
    fn current_line(&mut self) -> u32 {
        let offset = self.tokens.current_index();
        self.line += count_newlines(self.text.as_bytes().get(self.counted_up_to..offset).unwrap_or_default());
        self.counted_up_to = offset;
        self.line
    }

    /// Parses the value that begins with `next`, inside `depth` lists and maps.
    fn node(&mut self, next: Peek, depth: usize) -> Result<DocumentNode, JsonFault> {
        let line = self.current_line();
        self.budget.take(1, line).map_err(JsonFault::Refused)?;
        let value = match next {
            Peek::Array | Peek::Object if depth >= MAX_DEPTH => return Err(JsonFault::Refused(nested_too_deep(line))),
            Peek::Array => self.list(depth + 1)?,
            Peek::Object => self.map(depth + 1)?,
            Peek::String => DocumentValue::String(self.tokens.known_str()?.into()),
            Peek::Null => {
                self.tokens.known_null()?;
                DocumentValue::Null
            }
            _ => self.number_or_boolean(next)?,
        };
        Ok(DocumentNode { line, value })
    }

    fn number_or_boolean(&mut self, next: Peek) -> Result<DocumentValue, JsonFault> {
        let start = self.tokens.current_index();
        self.tokens.known_skip(next)?;
        let written = self.text.get(start..self.tokens.current_index()).unwrap_or_default();
        Ok(DocumentValue::Unquoted(written.into()))
    }

    fn list(&mut self, depth: usize) -> Result<DocumentValue, JsonFault> {
        let mut items = Vec::new();
        let mut next_item = self.tokens.known_array()?;
        while let Some(next) = next_item {
            items.push(self.node(next, depth)?);
            next_item = self.tokens.array_step()?;
        }
        Ok(DocumentValue::List(items.into()))
    }

    fn map(&mut self, depth: usize) -> Result<DocumentValue, JsonFault> {
        let mut entries = Vec::new();
        let mut next_key = self.tokens.known_object()?.map(Rc::from);
        while let Some(key) = next_key {
            let line = self.current_line();
            let next = self.tokens.peek()?;
            let value = self.node(next, depth)?.value;
            entries.push(MapEntry { key, node: DocumentNode { line, value } });
            next_key = self.tokens.next_key()?.map(Rc::from);
        }
        match first_repeated_key(&entries) {
            Some(entry) => Err(JsonFault::Refused(duplicate_key(entry.node.line, &entry.key, "remove one"))),
            None => Ok(DocumentValue::Map(entries.into())),
        }
    }
}

/// The first entry whose key an earlier entry has too.
fn first_repeated_key(entries: &[MapEntry]) -> Option<&MapEntry> {
    if entries.len() > MAX_KEYS_COMPARED_DIRECTLY {
        let mut seen = HashSet::with_capacity(entries.len());
        return entries.iter().find(|entry| !seen.insert(&*entry.key));
    }
    for (index, entry) in entries.iter().enumerate() {
        if entries[..index].iter().any(|earlier| earlier.key == entry.key) {
            return Some(entry);
        }
    }
    None
}
