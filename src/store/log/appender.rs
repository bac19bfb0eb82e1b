//! The one writer of a log. [`Appender::append`] is where a write becomes durable.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{folder::StoreFolder, head_marker::HeadMarker, reader::Log, recovery, segment::Segment, wal::Wal};
use crate::store::{
    Result, StoreError,
    disk::layout,
    format::{EntryRecord, Storable},
    join_thread,
};

/// How many events the tail holds, by default, before it is sealed into a segment.
pub const SEAL_EVENTS: u64 = 32_768;
/// The size at which the tail is sealed, however few events it holds.
pub const SEAL_BYTES: usize = 16 << 20;
/// How long a write to the head marker may stay unsynced.
const MARKER_SYNC_DELAY: Duration = Duration::from_millis(400);

/// Write access to a log. After any error it must be dropped, because the write-ahead log cannot be trusted to go on.
pub struct Appender {
    log: Arc<Log>,
    wal: Wal,
    marker: HeadMarker,
    marker_unsynced_since: Option<Instant>,
    /// The size of the tail, less what is being sealed.
    unsealed: TailSize,
    /// How many events the tail holds before it is sealed into a segment.
    pub seal_events: u64,
    /// The thread that is writing a segment, if one is.
    sealing: Option<JoinHandle<Result<Segment>>>,
    /// This field is the last, so that the folder's lock is released after all else is closed.
    folder: StoreFolder,
}

#[derive(Default)]
struct TailSize {
    events: u64,
    bytes: usize,
}

impl TailSize {
    fn add(&mut self, records: &[EntryRecord]) {
        for record in records {
            self.events += record.events();
            self.bytes += record.bytes.len();
        }
    }
}

impl Appender {
    /// Opens the store in `dir`, or creates one. A store that fails its checks is left as it was.
    pub fn open(dir: &Path) -> Result<Self> {
        // 1. Lock the folder, and check the store without changing it.
        let explain = |error| recovery::with_events_at_stake(dir, error);
        let folder = StoreFolder::open_or_create(dir).map_err(explain)?;
        let checked_head = recovery::load_checked(&folder).map_err(explain)?.head;

        // 2. Open the write-ahead log itself, which must hold what its checked copy held.
        let wal = Wal::open(dir)?;
        let contents = wal.load()?;
        if contents.head != checked_head {
            return Err(StoreError::damaged(&layout::wal_folder(dir), "it opened differently from its copy"));
        }

        // 3. What a crash left written but unsynced is about to become visible, so it must become durable first.
        wal.sync()?;
        let mut marker = HeadMarker::open(dir, folder.id())?;
        marker.write(contents.head)?;
        marker.sync()?;

        let mut unsealed = TailSize::default();
        unsealed.add(&contents.tail);
        Ok(Self {
            log: Log::new(&folder, contents),
            wal,
            marker,
            marker_unsynced_since: None,
            unsealed,
            seal_events: SEAL_EVENTS,
            sealing: None,
            folder,
        })
    }

    /// Read access to the log that this appender writes.
    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Makes entries durable, all or none and with one sync, and only then shows them to readers.
    ///
    /// # Panics
    ///
    /// If the entries do not follow the log's head without a gap, which is a bug in the caller.
    pub fn append(&mut self, entries: &[impl Storable]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        // 1. Encode the entries, and extend the hash chain over them.
        let records = self.encode(entries);
        self.folder.upgrade_format_for(&records)?;
        let head = self.log.head().after(&records);

        // 2. Commit them to the write-ahead log, which syncs. From here on they survive a power cut.
        self.wal.append(&records, head)?;

        // 3. Note the new head. `maintain` syncs the marker later, which spares each write a second sync. That is safe,
        //    because a marker that lags only vouches for less.
        self.marker.write(head)?;
        self.marker_unsynced_since.get_or_insert_with(Instant::now);

        // 4. Show them to readers.
        self.unsealed.add(&records);
        let mut contents = self.log.contents.write();
        contents.tail.extend(records);
        contents.head = head;
        Ok(())
    }

    /// Makes entries durable by sealing them, with the tail, straight into a segment. Bulk loads write this way.
    pub fn append_sealed(&mut self, entries: &[impl Storable]) -> Result<()> {
        self.finish_sealing()?;
        let new_records = self.encode(entries);
        self.folder.upgrade_format_for(&new_records)?;
        let head = self.log.head().after(&new_records);
        let mut records = self.log.contents.read().tail.clone();
        records.extend(new_records);
        if records.is_empty() {
            return Ok(());
        }

        let segment = Segment::write(self.folder.path(), &records, head.chain)?;
        self.wal.replace_with_segment(&segment)?;
        self.marker.write(head)?;
        self.marker.sync()?;

        self.unsealed = TailSize::default();
        let mut contents = self.log.contents.write();
        contents.segments.push(segment);
        contents.tail = Vec::new();
        contents.head = head;
        Ok(())
    }

    /// Syncs the head marker and seals the tail, when either is due. Call it at least twice a second.
    pub fn maintain(&mut self) -> Result<()> {
        self.maintain_without_writing_a_segment()?;
        let tail_is_full = self.unsealed.events >= self.seal_events || self.unsealed.bytes >= SEAL_BYTES;
        if tail_is_full && self.sealing.is_none() {
            self.begin_sealing();
        }
        Ok(())
    }

    /// [`Self::maintain`] for a disk that is nearly full: no sealing begins.
    pub fn maintain_without_writing_a_segment(&mut self) -> Result<()> {
        if self.marker_unsynced_since.is_some_and(|since| since.elapsed() >= MARKER_SYNC_DELAY) {
            self.marker_unsynced_since = None;
            self.marker.sync()?;
        }
        if self.sealing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.finish_sealing()?;
        }
        Ok(())
    }

    /// Finishes any sealing, syncs the head marker, and releases the store.
    pub fn close(mut self) -> Result<()> {
        self.finish_sealing()?;
        self.marker.sync()
    }

    fn encode(&self, entries: &[impl Storable]) -> Vec<EntryRecord> {
        let records: Vec<EntryRecord> = entries.iter().map(Storable::record).collect();
        let mut last = self.log.head().seq;
        for record in &records {
            assert!(record.first == last.next(), "entries are appended in order, without a gap");
            last = record.last;
        }
        records
    }

    /// Writes the tail to a segment on another thread, because compressing takes too long to keep clients waiting.
    fn begin_sealing(&mut self) {
        let dir = self.folder.path().to_owned();
        let records = self.log.contents.read().tail.clone();
        let chain = self.log.head().chain;
        self.sealing = Some(thread::spawn(move || Segment::write(&dir, &records, chain)));
        self.unsealed = TailSize::default();
    }

    /// Waits for the segment that is being written, if any, and lets it replace its entries in the tail.
    fn finish_sealing(&mut self) -> Result<()> {
        let Some(sealing) = self.sealing.take() else { return Ok(()) };
        let segment = join_thread(sealing)?;
        self.wal.replace_with_segment(&segment)?;
        let mut contents = self.log.contents.write();
        contents.tail.retain(|record| record.first.0 > segment.last);
        contents.segments.push(segment);
        Ok(())
    }
}
