//! The one writer of a log. After any error it must be dropped: sled cannot be trusted to go on.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    Log,
    folder::Folder,
    marker::Marker,
    recent::{self, Recent},
    salvage,
    sealed::{self, Segment},
};
use crate::store::{
    Result, StoreError,
    format::{Record, Storable},
};

pub const SEAL_EVENTS: u64 = 32_768;
const SEAL_BYTES: usize = 16 << 20;
const MARKER_SYNC_DELAY: Duration = Duration::from_millis(400);

pub struct Appender {
    log: Arc<Log>,
    recent: Recent,
    marker: Marker,
    marker_unsynced_since: Option<Instant>,
    /// The size of the tail, less what is being sealed.
    unsealed: (u64, usize),
    /// How many events a sealed file holds.
    pub seal_events: u64,
    sealing: Option<JoinHandle<Result<Segment>>>,
    /// Last, so that the lock outlives the rest.
    folder: Folder,
}

impl Appender {
    /// Opens a store, or makes one. A store that fails its checks is left as it was.
    pub fn open(dir: &Path) -> Result<Self> {
        let inspect = || Folder::open_or_create(dir).and_then(|folder| Ok((recent::inspect(&folder)?, folder)));
        let (inspected, folder) = inspect().map_err(|error| salvage::explained(dir, error))?;
        let recent = Recent::open(dir)?;
        let shelf = recent.load()?;
        if shelf.head != inspected.head {
            return Err(StoreError::damaged(&recent::path(dir), "it opened differently from its copy"));
        }
        // What a crash left written but unsynced is about to become visible, so it must become durable first.
        recent.sync()?;
        let mut marker = Marker::open(dir, folder.id)?;
        marker.write(shelf.head)?;
        marker.sync()?;
        let (unsealed, log) = (size(&shelf.tail), Log::new(&folder, shelf));
        Ok(Self {
            log,
            recent,
            marker,
            marker_unsynced_since: None,
            unsealed,
            seal_events: SEAL_EVENTS,
            sealing: None,
            folder,
        })
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Makes entries durable with one sync, and only then shows them to readers.
    pub fn append(&mut self, entries: &[impl Storable]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let records = self.encode(entries);
        self.folder.make_room_for(&records)?;
        let head = self.log.head().after(&records);
        self.recent.append(&records, head)?;
        self.marker.write(head)?;
        self.marker_unsynced_since.get_or_insert_with(Instant::now);
        let (events, bytes) = size(&records);
        self.unsealed = (self.unsealed.0 + events, self.unsealed.1 + bytes);
        let mut shelf = self.log.shelf.write();
        shelf.tail.extend(records);
        shelf.head = head;
        Ok(())
    }

    /// Seals entries straight into a file, with all that came before. For bulk loads, which need not pass through sled.
    pub fn append_sealed(&mut self, entries: &[impl Storable]) -> Result<()> {
        self.finish_sealing()?;
        let new = self.encode(entries);
        self.folder.make_room_for(&new)?;
        let (head, records) = (self.log.head().after(&new), [self.log.shelf.read().tail.clone(), new].concat());
        if records.is_empty() {
            return Ok(());
        }
        let segment = sealed::seal(&self.folder.path, &records, head.chain)?;
        self.recent.catalogue(&segment)?;
        self.marker.write(head)?;
        self.marker.sync()?;
        self.unsealed = (0, 0);
        let mut shelf = self.log.shelf.write();
        shelf.segments.push(segment);
        (shelf.tail, shelf.head) = (Vec::new(), head);
        Ok(())
    }

    fn encode(&self, entries: &[impl Storable]) -> Vec<Record> {
        let records: Vec<Record> = entries.iter().map(Storable::record).collect();
        let follows = records
            .iter()
            .try_fold(self.log.head().seq, |last, record| (record.first == last.next()).then_some(record.last));
        assert!(follows.is_some(), "entries are appended in order, without a gap");
        records
    }

    /// Syncs the marker and seals, when either is due. Call it at least twice a second.
    pub fn maintain(&mut self, has_room: bool) -> Result<()> {
        if self.marker_unsynced_since.take_if(|since| since.elapsed() >= MARKER_SYNC_DELAY).is_some() {
            self.marker.sync()?;
        }
        if self.sealing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.finish_sealing()?;
        }
        if has_room && self.sealing.is_none() && (self.unsealed.0 >= self.seal_events || self.unsealed.1 >= SEAL_BYTES)
        {
            // Compressing takes too long to keep clients waiting for it.
            let (dir, records, chain) =
                (self.folder.path.clone(), self.log.shelf.read().tail.clone(), self.log.head().chain);
            self.sealing = Some(thread::spawn(move || sealed::seal(&dir, &records, chain)));
            self.unsealed = (0, 0);
        }
        Ok(())
    }

    fn finish_sealing(&mut self) -> Result<()> {
        let Some(sealing) = self.sealing.take() else { return Ok(()) };
        let segment = sealing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        self.recent.catalogue(&segment)?;
        let mut shelf = self.log.shelf.write();
        shelf.tail.retain(|record| record.first.0 > segment.last);
        shelf.segments.push(segment);
        Ok(())
    }

    pub fn close(mut self) -> Result<()> {
        self.finish_sealing()?;
        self.marker.sync()
    }
}

/// Events and bytes.
fn size(records: &[Record]) -> (u64, usize) {
    records.iter().fold((0, 0), |(events, bytes), record| {
        (events + record.last.0 + 1 - record.first.0, bytes + record.bytes.len())
    })
}
