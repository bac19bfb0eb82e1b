//! An event together with the entry that holds it.

use std::sync::Arc;

use crate::model::{Cycle, Entry, Event, Seq, Time};

/// An event of the log, with its entry. Cloning it copies only a pointer.
#[derive(Debug, Clone)]
pub struct LoggedEvent {
    entry: Arc<Entry>,
    index: usize,
}

impl LoggedEvent {
    /// The event `seq` of an entry, if the entry holds it.
    pub fn new(entry: Arc<Entry>, seq: Seq) -> Option<Self> {
        entry.get(seq)?;
        Some(Self { index: (seq.0 - entry.first.0) as usize, entry })
    }

    /// Every event of an entry, in order.
    pub fn all(entry: Entry) -> impl Iterator<Item = Self> {
        let entry = Arc::new(entry);
        (0..entry.events.len()).map(move |index| Self { entry: entry.clone(), index })
    }

    /// The entry that holds the event.
    pub fn entry(&self) -> &Arc<Entry> {
        &self.entry
    }

    /// The event's number in the log.
    pub fn seq(&self) -> Seq {
        Seq(self.entry.first.0 + self.index as u64)
    }

    /// The time of the event, which all events of an entry share.
    pub fn time(&self) -> Time {
        self.entry.time
    }

    /// The scheduling cycle, within the entry, that the event belongs to.
    pub fn cycle(&self) -> Cycle {
        self.entry.events[self.index].0
    }

    /// The event itself.
    pub fn event(&self) -> &Event {
        &self.entry.events[self.index].1
    }
}
