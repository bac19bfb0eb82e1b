//! How a log says that it was loaded from another scheduler's accounting records.
//!
//! Its first entry has the actor [`LOADER`], the scheduler's name as its message, and the start of the records' window
//! as its source time.

use std::sync::Arc;

use super::{error::Result, reader::Review};
use crate::model::{Entry, Seq, Time};

/// The actor of a loaded log's first entry. No token has a space in its name.
pub const LOADER: &str = "fairlog load";

/// Where a loaded log came from.
#[derive(Debug, Clone, Default)]
pub struct LoadedHistory {
    /// The scheduler that took the decisions, if the records tell.
    pub scheduler: Option<Arc<str>>,
    /// The start of the window that the records cover, if it was given. Before it, the log has only the jobs that cross it.
    pub from: Option<Time>,
}

impl LoadedHistory {
    /// What the first entry of a log says, or `None` if the log was not loaded.
    pub fn of_first_entry(entry: &Entry) -> Option<Self> {
        (entry.actor.as_str() == LOADER).then(|| Self { scheduler: entry.message.clone(), from: entry.source_time })
    }
}

impl Review<'_> {
    /// Where the log came from, if `fairlog load` made it.
    pub fn loaded_history(&self) -> Result<Option<LoadedHistory>> {
        if !self.is_observed() {
            return Ok(None);
        }
        Ok(self.event(Seq::FIRST)?.and_then(|first| LoadedHistory::of_first_entry(first.entry())))
    }
}
