//! The embedded log, which one [`Appender`] writes and any number of threads read through a [`Log`].
//!
//! It has three parts on disk:
//!
//! - The **write-ahead log** (`wal`) holds the newest entries, called the *tail*, and the catalogue of segments.
//! - **Segments** (`segment`) are immutable compressed files that hold all older entries.
//! - The **head marker** (`head_marker`) notes the last acknowledged entry, so that a loss in the write-ahead log is noticed.
//!
//! # The life of an entry
//!
//! 1. [`Appender::append`] syncs it to the write-ahead log. It is now durable.
//! 2. The same call notes it in the head marker, and adds it to the copy of the tail in memory. Readers now see it.
//! 3. Once the tail is long, [`Appender::maintain`] *seals* it: a background thread writes it to a segment's file and
//!    syncs that. One atomic commit then lists the segment in the catalogue and drops its entries from the write-ahead log.
//!
//! After a crash, `recovery` checks the three parts against each other, and a store that lacks an acknowledged entry is
//! refused. [`salvage()`] saves what is left of such a store.

mod appender;
mod folder;
mod head_marker;
mod reader;
mod recovery;
mod salvage;
mod segment;
mod wal;

pub use appender::{Appender, SEAL_BYTES, SEAL_EVENTS};
pub use reader::{Cursor, Log};
pub use salvage::{Salvaged, salvage};
use segment::Segment;

use super::format::{Chain, EntryRecord};
use crate::model::{Seq, Time};

/// The end of a log. The default is the head of an empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogHead {
    /// The number of the last event.
    pub seq: Seq,
    /// The time of the last entry.
    pub time: Time,
    /// The hash chain after the last entry.
    pub chain: Chain,
}

impl LogHead {
    /// The head that the log has once `records` are appended.
    pub fn after(self, records: &[EntryRecord]) -> Self {
        match records.last() {
            Some(newest) => Self { seq: newest.last, time: newest.time, chain: self.chain.link_all(records) },
            None => self,
        }
    }
}

/// Where all durable entries are. It is kept in memory, so readers never ask the write-ahead log.
#[derive(Debug, Default)]
struct LogContents {
    /// The sealed segments, oldest first.
    segments: Vec<Segment>,
    /// The records after the last segment.
    tail: Vec<EntryRecord>,
    head: LogHead,
}

impl LogContents {
    /// The head that the log would have without its tail.
    fn sealed_head(&self) -> LogHead {
        match self.segments.last() {
            Some(segment) => LogHead { seq: Seq(segment.last), time: Time(segment.last_time), chain: segment.chain },
            None => LogHead::default(),
        }
    }
}
