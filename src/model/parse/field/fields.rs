//! Reads a map with fixed keys, and finds the keys that nobody asked for.

use std::str::FromStr;

use smallvec::SmallVec;

use super::Field;
use crate::model::{
    Invalid, closest,
    parse::{document::MapEntry, report::Severity},
};

/// A map with fixed keys, while it is read. The keys that a reader asks for are the map's schema.
pub struct Fields<'a, 'f> {
    map: &'f Field<'a>,
    entries: &'a [MapEntry],
    known_keys: SmallVec<[&'static str; 16]>,
    allows_unknown_keys: bool,
}

impl<'a, 'f> Fields<'a, 'f> {
    /// Begins to read the entries of `map`.
    pub(super) fn new(map: &'f Field<'a>, entries: &'a [MapEntry]) -> Self {
        Self { map, entries, known_keys: SmallVec::new(), allows_unknown_keys: false }
    }

    /// The map itself, for a problem that is in no one field.
    pub fn whole(&self) -> &Field<'a> {
        self.map
    }

    /// An optional field. As in Kubernetes, `null` is the same as leaving it out.
    pub fn get(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known_keys.push(key);
        self.find(key)
    }

    fn find(&self, key: &str) -> Option<Field<'a>> {
        let node = self.map.node.child(key).filter(|node| !node.is_null())?;
        Some(self.map.child(key, node))
    }

    /// An optional field for which the empty string also means "not set".
    pub fn non_empty(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).filter(|field| field.node.scalar_text() != Some(""))
    }

    /// A field whose absence is an error.
    pub fn require(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.get(key).or_else(|| self.map.child(key, self.map.node).refuse("this is required; add it"))
    }

    /// The field, if its key is written with no value or with `null`.
    pub(in crate::model::parse) fn written_as_null(&self, key: &str) -> Option<Field<'a>> {
        let node = self.map.node.child(key).filter(|node| node.is_null())?;
        Some(self.map.child(key, node))
    }

    /// Reads an optional field as a value of the model.
    pub fn parse<T: FromStr<Err = Invalid>>(&mut self, key: &'static str) -> Option<T> {
        self.non_empty(key)?.parse()
    }

    /// Reads a required field as a value of the model.
    pub fn required<T: FromStr<Err = Invalid>>(&mut self, key: &'static str) -> Option<T> {
        self.require(key)?.parse()
    }

    /// Reads an optional list of at most `max` items, and keeps the good ones.
    pub fn list<T>(&mut self, key: &'static str, max: usize, read: impl FnMut(Field<'a>) -> Option<T>) -> Vec<T> {
        self.get(key).map(|field| field.list(0, max, read)).unwrap_or_default()
    }

    /// Reads an optional field that is itself a map with fixed keys.
    pub fn nested<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Fields<'a, '_>) -> Option<T>) -> Option<T> {
        self.get(key)?.fields(read)
    }

    /// Silently accepts fields that say nothing about scheduling.
    pub fn ignore(&mut self, keys: &[&'static str]) {
        self.known_keys.extend_from_slice(keys);
    }

    /// Silently accepts every field that the reader does not ask for.
    pub fn ignore_others(&mut self) {
        self.allows_unknown_keys = true;
    }

    /// Accepts, with a warning, fields that Kueue knows and fairlog does not honour.
    pub fn not_honoured(&mut self, keys: &[&'static str]) {
        for key in keys {
            if let Some(field) = self.get(key) {
                field.warn("Kueue knows this field, but fairlog does not honour it");
            }
        }
    }

    /// Refuses a field that belongs to another version or another place, with `fix` as the message.
    pub fn misplaced(&mut self, key: &'static str, fix: &str) {
        // The key becomes known only if it is there, so that it is never suggested as the cure for a typo.
        if let Some(field) = self.find(key) {
            self.known_keys.push(key);
            field.error(fix);
        }
    }

    /// Reports each key that the reader did not ask for, with the key that was probably meant.
    pub(super) fn report_unknown_keys(&self) {
        if self.allows_unknown_keys {
            return;
        }
        for MapEntry { key, node } in self.entries {
            if !self.known_keys.contains(&&**key) {
                // The search for a similar key is slow, so it is done only for problems that the report keeps.
                self.map.report.add(Severity::Error, || self.map.child(key, node).problem(self.unknown_key(key)));
            }
        }
    }

    fn unknown_key(&self, key: &str) -> String {
        match closest(key, self.known_keys.iter().copied()) {
            Some(meant) => format!("unknown field; did you mean {meant}?"),
            None => format!("unknown field; the fields here are {}", self.known_keys.join(", ")),
        }
    }
}
