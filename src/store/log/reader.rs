//! Reads entries from the segments and the tail.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::RwLock;
use uuid::Uuid;

use super::{LogContents, LogHead, folder::StoreFolder, recovery};
use crate::{
    model::{Entry, Seq, Time},
    store::{
        Result, StoreError,
        error::AtPath,
        format::{Chain, EntryRecord},
        throttle::Throttle,
    },
};

/// How many records of the tail a reader copies at once.
const TAIL_BATCH: usize = 256;

/// Read access to a log. It shows only durable entries, because the appender adds one only after it is synced.
#[derive(Debug)]
pub struct Log {
    id: Uuid,
    dir: PathBuf,
    /// The appender waits for this lock, so a reader never holds it while it reads a file.
    pub(super) contents: RwLock<LogContents>,
}

impl Log {
    /// Opens a log as it is now, and writes nothing in its folder.
    pub fn open_read_only(dir: &Path) -> Result<Arc<Self>> {
        let explain = |error| recovery::with_events_at_stake(dir, error);
        let folder = StoreFolder::open_read_only(dir).map_err(explain)?;
        let contents = recovery::load_checked(&folder).map_err(explain)?;
        Ok(Self::new(&folder, contents))
    }

    /// A log with contents that were loaded from `folder`.
    pub(super) fn new(folder: &StoreFolder, contents: LogContents) -> Arc<Self> {
        Arc::new(Self { id: folder.id(), dir: folder.path().into(), contents: RwLock::new(contents) })
    }

    /// The store's random id.
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The end of the last durable entry.
    pub fn head(&self) -> LogHead {
        self.contents.read().head
    }

    /// A cursor for reading entries by the numbers of their events.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { log: self, batch: Vec::new() }
    }

    /// The free space on the store's file system.
    pub fn free_bytes(&self) -> Result<u64> {
        let space = rustix::fs::statvfs(&self.dir).map_err(std::io::Error::from).at(&self.dir)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    /// The records that hold the events `from` to `to`. An error is the last item.
    pub fn records(&self, from: Seq, to: Seq) -> impl Iterator<Item = Result<EntryRecord>> {
        let mut cursor = self.cursor();
        let mut throttle = Throttle::for_this_thread();
        let mut next = Some(from);
        std::iter::from_fn(move || {
            throttle.yield_if_due();
            let seq = next.take().filter(|seq| *seq <= to)?;
            let record = cursor.record(seq.max(Seq::FIRST)).transpose()?.cloned();
            if let Ok(record) = &record {
                next = Some(record.last.next());
            }
            Some(record)
        })
    }

    /// The decoded entries that hold the events `from` to `to`.
    pub fn entries(&self, from: Seq, to: Seq) -> impl Iterator<Item = Result<Entry>> {
        self.records(from, to).map(|record| record?.entry().at(&self.dir))
    }

    /// The hash of the log up to the end of the entry that holds an event.
    pub fn chain_at(&self, seq: Seq) -> Result<Chain> {
        let segment_before = self.contents.read().segments.iter().rfind(|segment| segment.last <= seq.0).copied();
        let hashed_up_to = segment_before.map_or(Seq(0), |segment| Seq(segment.last));
        self.extend_chain(segment_before.map_or(Chain::default(), |segment| segment.chain), hashed_up_to, seq)
    }

    /// Extends `chain`, the hash up to the event `after`, to the end of the entry that holds the event `to`.
    pub fn extend_chain(&self, mut chain: Chain, after: Seq, to: Seq) -> Result<Chain> {
        for record in self.records(after.next(), to) {
            chain = chain.link(&record?);
        }
        Ok(chain)
    }

    /// Whether `chain` is the hash of the log up to the event `seq`, which must be the last of its entry.
    ///
    /// It hashes forward to the next hash that the log has noted, which is quick for an event near the head.
    pub fn passes_through(&self, seq: Seq, chain: Chain) -> Result<bool> {
        let contents = self.contents.read();
        let segment = contents.segments.iter().find(|segment| segment.last >= seq.0);
        let (noted_seq, noted_chain) =
            segment.map_or((contents.head.seq, contents.head.chain), |segment| (Seq(segment.last), segment.chain));
        drop(contents);
        Ok(seq <= noted_seq && self.extend_chain(chain, seq, noted_seq)? == noted_chain)
    }

    /// The last event at or before a time, or 0 if there is none.
    pub fn seq_at(&self, time: Time) -> Result<Seq> {
        let contents = self.contents.read();
        if let Some(seq) = last_event_by(&contents.tail, time) {
            return Ok(seq);
        }
        let begun = contents.segments.partition_point(|segment| segment.first_time <= time.0);
        let Some(segment) = contents.segments[..begun].last().copied() else { return Ok(Seq(0)) };
        drop(contents);
        let records = segment.frame_at_time(&self.dir, time)?;
        Ok(last_event_by(&records, time).unwrap_or_default())
    }

    /// Hashes the whole log again, and compares the result with what was noted for each segment and for the head.
    pub fn check_chain(&self) -> Result<()> {
        let contents = self.contents.read();
        let segments = contents.segments.clone();
        let tail = contents.tail.clone();
        let head = contents.head;
        drop(contents);

        let mut chain = Chain::default();
        for segment in segments {
            chain = segment.check_chain(&self.dir, chain)?;
        }
        if chain.link_all(&tail) != head.chain {
            return Err(StoreError::damaged(&self.dir, "its recent entries do not hash to the head of its chain"));
        }
        Ok(())
    }

    /// The record that holds an event, with its neighbours: one frame of a segment, or a part of the tail.
    fn batch_around(&self, seq: Seq) -> Result<Vec<EntryRecord>> {
        let contents = self.contents.read();
        let holding = contents.segments.partition_point(|segment| segment.last < seq.0);
        if let Some(segment) = contents.segments.get(holding).copied() {
            drop(contents);
            return segment.frame_with_event(&self.dir, seq);
        }
        let start = contents.tail.partition_point(|record| record.last < seq);
        Ok(contents.tail[start..].iter().take(TAIL_BATCH).cloned().collect())
    }
}

/// The last event of `records` at or before a time.
fn last_event_by(records: &[EntryRecord], time: Time) -> Option<Seq> {
    let early_enough = records.partition_point(|record| record.time <= time);
    records[..early_enough].last().map(|record| record.last)
}

/// Reads entries one at a time. It keeps the records around the last one read, so neighbours are cheap.
pub struct Cursor<'a> {
    log: &'a Log,
    batch: Vec<EntryRecord>,
}

impl Cursor<'_> {
    /// The record that holds an event, or `None` past the head.
    pub fn record(&mut self, seq: Seq) -> Result<Option<&EntryRecord>> {
        if !self.batch_holds(seq) {
            self.batch = self.log.batch_around(seq)?;
        }
        let index = self.batch.partition_point(|record| record.last < seq);
        Ok(self.batch.get(index).filter(|record| record.first <= seq))
    }

    /// The decoded entry that holds an event, or `None` past the head.
    pub fn entry(&mut self, seq: Seq) -> Result<Option<Entry>> {
        let dir = &self.log.dir;
        self.record(seq)?.map(|record| record.entry().at(dir)).transpose()
    }

    fn batch_holds(&self, seq: Seq) -> bool {
        match (self.batch.first(), self.batch.last()) {
            (Some(oldest), Some(newest)) => (oldest.first..=newest.last).contains(&seq),
            _ => false,
        }
    }
}
