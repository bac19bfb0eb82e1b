//! The embedded log: recent entries in sled, older ones in sealed files, and a marker that vouches for both.

mod appender;
mod folder;
mod handle;
mod marker;
mod recent;
mod salvage;
mod sealed;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use appender::{Appender, SEAL_EVENTS};
use folder::Folder;
pub(super) use folder::{IDENTITY, private_folder, write_identity};
use parking_lot::RwLock;
pub use salvage::{Salvaged, salvage};
use sealed::Segment;
use uuid::Uuid;

use super::{
    Result, StoreError,
    error::At,
    format::{Chain, Record},
    pace::Pace,
};
use crate::model::{Entry, Seq, Time};

/// How many unsealed records a reader takes at once.
const TAIL_BATCH: usize = 256;

/// The last durable entry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LogHead {
    pub seq: Seq,
    pub time: Time,
    pub chain: Chain,
}

impl LogHead {
    pub fn after(self, records: &[Record]) -> Self {
        records.last().map_or(self, |last| Self {
            seq: last.last,
            time: last.time,
            chain: self.chain.link_all(records),
        })
    }
}

/// Reads the durable entries. An [`Appender`] adds one only after it is synced.
#[derive(Debug)]
pub struct Log {
    id: Uuid,
    dir: PathBuf,
    shelf: RwLock<Shelf>,
}

#[derive(Debug, Default)]
struct Shelf {
    segments: Vec<Segment>,
    /// Everything after the last segment.
    tail: Vec<Record>,
    head: LogHead,
}

impl Log {
    /// Opens a log as it is now, and writes nothing in its folder.
    pub fn open_read_only(dir: &Path) -> Result<Arc<Self>> {
        let open = || Folder::open_read_only(dir).and_then(|folder| Ok(Self::new(&folder, recent::inspect(&folder)?)));
        open().map_err(|error| salvage::explained(dir, error))
    }

    fn new(folder: &Folder, shelf: Shelf) -> Arc<Self> {
        Arc::new(Self { id: folder.id, dir: folder.path.clone(), shelf: RwLock::new(shelf) })
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn head(&self) -> LogHead {
        self.shelf.read().head
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { log: self, batch: Vec::new() }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let space = rustix::fs::statvfs(&self.dir).map_err(std::io::Error::from).at(&self.dir)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    /// The records that hold the events `from` to `to`.
    pub fn records(&self, mut from: Seq, to: Seq) -> impl Iterator<Item = Result<Record>> {
        let (mut cursor, mut pace) = (self.cursor(), Pace::of_this_thread());
        std::iter::from_fn(move || {
            pace.step();
            let record = (from <= to).then(|| cursor.record(from.max(Seq::FIRST)))?.transpose()?.cloned();
            from = record.as_ref().map_or(Seq(u64::MAX), |record| record.last.next());
            Some(record)
        })
    }

    pub fn entries(&self, from: Seq, to: Seq) -> impl Iterator<Item = Result<Entry>> {
        self.records(from, to).map(|record| record?.entry().at(&self.dir))
    }

    /// The hash of the log up to the end of the entry that holds an event.
    pub fn chain_at(&self, seq: Seq) -> Result<Chain> {
        let sealed = self.shelf.read().segments.iter().rfind(|segment| segment.last <= seq.0).copied();
        let (after, chain) = sealed.map_or((0, Chain::default()), |segment| (segment.last, segment.chain));
        self.records(Seq(after).next(), seq).try_fold(chain, |chain, record| Ok(chain.link(&record?)))
    }

    /// The last event at or before a time, or 0.
    pub fn seq_at(&self, time: Time) -> Result<Seq> {
        let last_by = |records: &[Record]| {
            records[..records.partition_point(|record| record.time <= time)].last().map(|record| record.last)
        };
        let shelf = self.shelf.read();
        if let Some(seq) = last_by(&shelf.tail) {
            return Ok(seq);
        }
        let earlier = shelf.segments.partition_point(|segment| segment.first_time <= time.0);
        let Some(segment) = shelf.segments[..earlier].last().copied() else { return Ok(Seq(0)) };
        drop(shelf);
        Ok(last_by(&segment.frame(&self.dir, |frame| frame.first_time <= time.0)?).unwrap_or_default())
    }

    /// Some records around an event.
    fn batch(&self, seq: Seq) -> Result<Vec<Record>> {
        let shelf = self.shelf.read();
        if let Some(segment) =
            shelf.segments.get(shelf.segments.partition_point(|segment| segment.last < seq.0)).copied()
        {
            drop(shelf);
            return segment.frame(&self.dir, |frame| frame.first <= seq.0);
        }
        let start = shelf.tail.partition_point(|record| record.last < seq);
        Ok(shelf.tail[start..].iter().take(TAIL_BATCH).cloned().collect())
    }

    /// Hashes the whole log again, and compares it with what was noted at each seal and at the head.
    pub fn check_chain(&self) -> Result<()> {
        let shelf = self.shelf.read();
        let (segments, tail, head) = (shelf.segments.clone(), shelf.tail.clone(), shelf.head);
        drop(shelf);
        let chain = segments.iter().try_fold(Chain::default(), |chain, segment| segment.check(&self.dir, chain))?;
        if chain.link_all(&tail) != head.chain {
            return Err(StoreError::damaged(&self.dir, "its recent entries do not hash to the head of its chain"));
        }
        Ok(())
    }
}

/// Reads entries one at a time. It keeps those around the last, so neighbours are cheap.
pub struct Cursor<'a> {
    log: &'a Log,
    batch: Vec<Record>,
}

impl Cursor<'_> {
    /// The record that holds an event, or `None` past the head.
    pub fn record(&mut self, seq: Seq) -> Result<Option<&Record>> {
        let held = self
            .batch
            .first()
            .zip(self.batch.last())
            .is_some_and(|(start, end)| (start.first..=end.last).contains(&seq));
        if !held {
            self.batch = self.log.batch(seq)?;
        }
        Ok(self.batch.get(self.batch.partition_point(|record| record.last < seq)).filter(|record| record.first <= seq))
    }

    pub fn entry(&mut self, seq: Seq) -> Result<Option<Entry>> {
        let dir = &self.log.dir;
        self.record(seq)?.map(|record| record.entry().at(dir)).transpose()
    }
}
