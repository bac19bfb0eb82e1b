//! Saves what is intact of a damaged store. The original is only read.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, Write},
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use super::{LogHead, head_marker::HeadMarker, segment, wal::Wal};
use crate::{
    model::{Seq, Time},
    store::{
        BulkLoader, Keyring, Result, StoreError,
        backup::write_json_line,
        disk::{
            Durability,
            identity::StoreIdentity,
            layout,
            lock::{FileLock, LockMode},
            write_atomically,
        },
        error::AtPath,
        format::EntryRecord,
    },
};

const UNLINKED_FILE: &str = "unlinked.jsonl";

/// What [`salvage`] saved, and what it found to be lost.
#[derive(Debug, Default)]
pub struct Salvaged {
    /// The head of the new store, which has everything before the first gap.
    pub head: LogHead,
    /// The gaps: events that the store once had, and that could not be read.
    pub missing: Vec<RangeInclusive<Seq>>,
    /// The file of the intact entries after the first gap or after `until`, and their events. They are only kept for
    /// people to read.
    pub unlinked: Option<(PathBuf, Vec<RangeInclusive<Seq>>)>,
    /// Whether the head marker still tells how far the log went.
    pub knows_end: bool,
    /// Whether the original is only a daemon's copy of a log in PostgreSQL.
    pub is_from_copy: bool,
    /// Every error that was met in reading the damaged store.
    pub damage: Vec<StoreError>,
}

/// Makes a new store in `into` from what can still be read of the store in `dir`.
///
/// Entries later than `until` are left out of the new store, which is the way back after a clock was far ahead.
pub fn salvage(dir: &Path, into: &Path, until: Option<Time>) -> Result<Salvaged> {
    let _lock = FileLock::acquire(dir, LockMode::Shared)?;
    // A newer store would only look damaged. Anything else that is wrong with the identity does not matter here.
    if let Err(error @ StoreError::NewerFormat { .. }) = StoreIdentity::read(dir) {
        return Err(error);
    }
    if !layout::wal_folder(dir).exists() && !layout::segment_folder(dir).exists() {
        return Err(StoreError::Missing(dir.into()));
    }

    let wal = Wal::remains(dir);
    if let Some(until) = until
        && let Some(first) = first_time(dir, wal.as_ref().ok().and_then(|wal| wal.records.first()))
        && until < first
    {
        return Err(StoreError::UntilBeforeLog { until, first });
    }

    let mut salvager = Salvager::new(dir, into, until)?;
    let wal = salvager.tolerate(wal).unwrap_or_default();
    for path in segment::files(dir) {
        let Some(frames) = salvager.tolerate(segment::frames(&path)) else { continue };
        for frame in frames {
            if let Some(records) = salvager.tolerate(frame) {
                salvager.save(records)?;
            }
        }
    }
    salvager.save(wal.records)?;
    salvager.finish(wal.last_sealed)
}

/// The time of the log's first event, if that can be read.
fn first_time(dir: &Path, first_in_wal: Option<&EntryRecord>) -> Option<Time> {
    let first_sealed = segment::files(dir).into_iter().next().and_then(|path| {
        let records = segment::frames(&path).ok()?.next()?.ok()?;
        records.into_iter().next()
    });
    first_sealed.iter().chain(first_in_wal).find(|record| record.first == Seq::FIRST).map(|record| record.time)
}

/// Sorts the intact records of a store: those before the first gap go into a new store, and the rest into a file.
struct Salvager<'a> {
    dir: &'a Path,
    into: &'a Path,
    until: Option<Time>,
    new_store: BulkLoader<EntryRecord>,
    /// The entries after the first gap, in a temporary file until the new store's folder exists.
    unlinked_entries: BufWriter<File>,
    unlinked_events: Vec<RangeInclusive<Seq>>,
    last_seen: Seq,
    report: Salvaged,
}

impl<'a> Salvager<'a> {
    fn new(dir: &'a Path, into: &'a Path, until: Option<Time>) -> Result<Self> {
        Ok(Self {
            dir,
            into,
            until,
            new_store: BulkLoader::new(into)?,
            unlinked_entries: BufWriter::new(tempfile::tempfile().at(into)?),
            unlinked_events: Vec::new(),
            last_seen: Seq(0),
            report: Salvaged { is_from_copy: layout::copy_marker(dir).exists(), ..Salvaged::default() },
        })
    }

    /// Notes a failed read as damage, so that the salvage can go on.
    fn tolerate<T>(&mut self, read: Result<T>) -> Option<T> {
        match read {
            Ok(value) => Some(value),
            Err(error) => {
                self.report.damage.push(error);
                None
            }
        }
    }

    fn save(&mut self, records: Vec<EntryRecord>) -> Result<()> {
        for record in records {
            // A crash while sealing leaves entries both in a segment and in the write-ahead log.
            if record.first <= self.last_seen {
                continue;
            }
            self.note_missing_up_to(record.first.previous());
            self.last_seen = record.last;
            if self.report.missing.is_empty() && self.until.is_none_or(|until| record.time <= until) {
                self.report.head = self.report.head.after(std::slice::from_ref(&record));
                self.new_store.add(record)?;
            } else {
                self.save_unlinked(&record)?;
            }
        }
        Ok(())
    }

    fn note_missing_up_to(&mut self, last: Seq) {
        if last > self.last_seen {
            self.report.missing.push(self.last_seen.next()..=last);
        }
    }

    fn save_unlinked(&mut self, record: &EntryRecord) -> Result<()> {
        match self.unlinked_events.last_mut() {
            Some(range) if range.end().next() == record.first => *range = *range.start()..=record.last,
            _ => self.unlinked_events.push(record.first..=record.last),
        }
        write_json_line(&mut self.unlinked_entries, &record.exported().at(self.dir)?).at(self.into)
    }

    /// Completes the new store. `last_sealed` is the last event that the damaged store's catalogue knows.
    fn finish(mut self, last_sealed: Seq) -> Result<Salvaged> {
        let acknowledged = self.tolerate(HeadMarker::read(self.dir)).map(|head| head.seq);
        self.report.knows_end = acknowledged.is_some();
        self.note_missing_up_to(acknowledged.unwrap_or_default().max(last_sealed));

        let keyring = self.tolerate(Keyring::load(self.dir)).unwrap_or_default();
        self.new_store.keep_tokens(&keyring)?;
        self.new_store.finish()?;

        if !self.unlinked_events.is_empty() {
            let path = self.into.join(UNLINKED_FILE);
            write_atomically(&path, Durability::Synced, |file, _| {
                self.unlinked_entries.flush()?;
                self.unlinked_entries.rewind()?;
                io::copy(self.unlinked_entries.get_mut(), file)
            })?;
            self.report.unlinked = Some((path, self.unlinked_events));
        }
        Ok(self.report)
    }
}
