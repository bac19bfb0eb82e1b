//! The readers' side of a log: their own copy of the state, snapshots, an index of events, and share series.
//!
//! The log is cut into *chunks* of about 8,000 events, or of twice as many events as there are live workloads if
//! that is more. A finished chunk has a file in `cache/` with three projections:
//!
//! | projection | holds | answers |
//! | --- | --- | --- |
//! | `snapshot` | the state at the chunk's end | [`LogReader::state_at`] |
//! | `index` | which of the chunk's events mention what | [`LogReader::find`] |
//! | `series` | what each quota node's share depended on | [`LogReader::play_series`] |
//!
//! The newest chunk is still open, and is only in memory. [`Projections::apply_new_entries`] feeds it the entries that have become
//! durable, and so does every read, so the writer never waits for any of this.
//!
//! # How a past state is rebuilt
//!
//! 1. Find the last chunk that ends at or before the event that is asked for.
//! 2. Load its snapshot. If that file is missing or damaged, it is first made again from the log.
//! 3. Apply the log's entries from there up to the event, which is at most one chunk of them.
//!
//! # When `cache/` is lost
//!
//! The newest chunk is then begun from the `restart_point`, so the present state is at hand however long the log is. The
//! chunks before it are *missing* until `rebuild` has made them again. A read that needs one fails with
//! [`StoreError::Rebuilding`].

mod chunk;
mod index;
mod logged_event;
mod reader;
mod rebuild;
mod restart_point;
mod series;
mod snapshot;
mod tip;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use chunk::Chunk;
pub use chunk::apply_stored_entry;
pub use index::IndexTerm;
pub use logged_event::LoggedEvent;
use parking_lot::{Mutex, MutexGuard};
pub use reader::{Direction, LogReader};
pub use rebuild::Rebuilder;
pub use restart_point::RestartPointWriter;
use restart_point::SubmittedUids;
pub use series::{FlavorResourceSeries, QuotaNodeSeries, SeriesSpan};
use tempfile::TempDir;
use tip::Tip;

#[cfg(doc)]
use super::StoreError;
use super::{
    Result,
    disk::{create_private_folder, layout, temporary_folder},
    log::Log,
};
use crate::{model::Seq, state::State};

/// About how many events lie between two snapshots of a small state. See `OpenChunk::is_full` for a large one.
const DEFAULT_CHUNK_WEIGHT: usize = 8192;

/// The projections of one log, shared by all its readers.
pub struct Projections {
    log: Arc<Log>,
    /// Where new chunks are written: the store's `cache/`, or a temporary folder if the store is read-only.
    folder: PathBuf,
    _temporary: Option<TempDir>,
    /// About how many events a chunk holds.
    pub chunk_weight: usize,
    /// Whether the owner runs a [`Rebuilder`]. If not, a read makes whatever it lacks, however long that takes.
    has_rebuilder: bool,
    tip: Mutex<Tip>,
    /// Held by a read while it makes a chunk again, so that two reads do not write the same file.
    repairing: Mutex<()>,
    /// Stands in for the index of the missing chunks when a uid is looked up.
    submitted_uids: Mutex<Option<SubmittedUids>>,
    /// The past state that was last asked for. The next question is often about a moment just after it.
    recent_past: Mutex<Option<Arc<State>>>,
}

impl Projections {
    /// Opens the projections in the store's `cache/`, makes any that are missing, and brings them up to the log's head.
    pub fn open(log: Arc<Log>) -> Result<Self> {
        let projections = Self { has_rebuilder: false, ..Self::open_for_rebuilder(log, DEFAULT_CHUNK_WEIGHT)? };
        Rebuilder::new(&projections).finish()?;
        Ok(projections)
    }

    /// Like [`Self::open`], but leaves the missing chunks to a [`Rebuilder`], which the caller must run.
    pub fn open_for_rebuilder(log: Arc<Log>, chunk_weight: usize) -> Result<Self> {
        let folder = layout::cache_folder(log.dir());
        let is_folder_lost = !folder.exists() && log.head().seq > Seq(0);
        create_private_folder(&folder)?;
        let projections = Self { chunk_weight, has_rebuilder: true, ..Self::resume(log, folder, None)? };
        projections.remove_stray_files();
        if is_folder_lost || projections.missing_events() > 0 {
            tracing::warn!("cache/ is missing or incomplete, so it is made from the log");
        }
        // The loss of the newest files shows only once the log has filled them again.
        let chunks_before = projections.chunks().len();
        projections.apply_new_entries()?;
        let files = projections.chunks().len() - chunks_before;
        if files > 0 {
            tracing::info!(files, "the newest files of cache/ were made from the log");
        }
        Ok(projections)
    }

    /// Opens the projections without writing in the store. Any chunks that it lacks are kept in a temporary folder.
    pub fn open_read_only(log: Arc<Log>) -> Result<Self> {
        let temporary = temporary_folder()?;
        let projections = Self::resume(log, temporary.path().into(), Some(temporary))?;
        Rebuilder::new(&projections).finish()?;
        projections.apply_new_entries()?;
        Ok(projections)
    }

    /// The log that is projected.
    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Applies the entries that have become durable, so that the next read need not.
    pub fn apply_new_entries(&self) -> Result<()> {
        self.current_tip().map(drop)
    }

    /// A consistent view of the whole log, as of now.
    pub fn view(&self) -> Result<LogReader<'_>> {
        Ok(LogReader::new(self, self.current_tip()?.clone()))
    }

    /// Runs `look` on the latest state. Unlike a view, this never causes a copy of the state, but other readers wait for it.
    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        Ok(look(&self.current_tip()?.state))
    }

    fn resume(log: Arc<Log>, folder: PathBuf, temporary: Option<TempDir>) -> Result<Self> {
        Ok(Self {
            tip: Mutex::new(Tip::load(&log, &folder)?),
            log,
            folder,
            _temporary: temporary,
            chunk_weight: DEFAULT_CHUNK_WEIGHT,
            has_rebuilder: false,
            repairing: Mutex::default(),
            submitted_uids: Mutex::default(),
            recent_past: Mutex::default(),
        })
    }

    /// The finished chunks as they are now, oldest first.
    fn chunks(&self) -> Arc<Vec<Chunk>> {
        self.tip.lock().chunks.clone()
    }

    /// Removes the files of chunks that the log no longer has, as after a restore.
    fn remove_stray_files(&self) {
        let chunks = self.chunks();
        let in_use: BTreeSet<&Path> = chunks.iter().filter(|chunk| !chunk.is_missing()).map(Chunk::path).collect();
        for path in chunk::files(&self.folder) {
            if !in_use.contains(path.as_path()) {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Locks the tip, and brings it up to the log's head.
    fn current_tip(&self) -> Result<MutexGuard<'_, Tip>> {
        let mut tip = self.tip.lock();
        tip.apply_new_entries(&self.log, &self.folder, self.chunk_weight)?;
        Ok(tip)
    }
}
