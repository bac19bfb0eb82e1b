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

mod chunk;
mod index;
mod logged_event;
mod reader;
mod series;
mod snapshot;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use chunk::apply_stored_entry;
use chunk::{Chunk, OpenChunk};
pub use index::IndexTerm;
pub use logged_event::LoggedEvent;
use parking_lot::{Mutex, MutexGuard};
pub use reader::{Direction, LogReader};
pub use series::{FlavorResourceSeries, QuotaNodeSeries, SeriesSpan};
use tempfile::TempDir;

use super::{
    Result, StoreError,
    disk::{create_private_folder, layout, temporary_folder},
    log::Log,
};
use crate::state::{ImpossibleEvent, State};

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
    tip: Mutex<Tip>,
    /// The past state that was last asked for. The next question is often about a moment just after it.
    recent_past: Mutex<Option<Arc<State>>>,
}

/// The projections as of the last entry that was applied to them.
///
/// A reader takes a clone, which only copies pointers. A part is copied only if it changes while a reader holds it.
#[derive(Clone)]
struct Tip {
    state: Arc<State>,
    /// The finished chunks, oldest first.
    chunks: Arc<Vec<Chunk>>,
    open: Arc<OpenChunk>,
    /// An event of the log that could not be applied. The state is then half changed, so every later read fails too.
    impossible_event: Option<Arc<ImpossibleEvent>>,
}

impl Projections {
    /// Opens the projections in the store's `cache/`, and brings them up to the log's head.
    pub fn open(log: Arc<Log>) -> Result<Self> {
        let folder = layout::cache_folder(log.dir());
        create_private_folder(&folder)?;
        let projections = Self::resume(log, folder, None)?;
        projections.remove_stray_files();
        Ok(projections)
    }

    /// Opens the projections without writing in the store. Any chunks that it lacks are kept in a temporary folder.
    pub fn open_read_only(log: Arc<Log>) -> Result<Self> {
        let temporary = temporary_folder()?;
        Self::resume(log, temporary.path().into(), Some(temporary))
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

    /// Goes on from the newest stored chunk that is intact and belongs to this log.
    fn resume(log: Arc<Log>, folder: PathBuf, temporary: Option<TempDir>) -> Result<Self> {
        let mut chunks = Chunk::list(&layout::cache_folder(log.dir()), &log);
        let mut state = State::default();
        while let Some(newest) = chunks.last() {
            if let Some(snapshot) = newest.state_to_resume(&log) {
                state = snapshot;
                break;
            }
            chunks.pop();
        }
        let open = OpenChunk::after(&mut state);
        let projections = Self {
            log,
            folder,
            _temporary: temporary,
            chunk_weight: DEFAULT_CHUNK_WEIGHT,
            tip: Mutex::new(Tip {
                state: Arc::new(state),
                chunks: Arc::new(chunks),
                open: Arc::new(open),
                impossible_event: None,
            }),
            recent_past: Mutex::default(),
        };
        projections.apply_new_entries()?;
        Ok(projections)
    }

    /// Removes the files of chunks that the log no longer has, as after a restore.
    fn remove_stray_files(&self) {
        let chunks = self.tip.lock().chunks.clone();
        let in_use: BTreeSet<&Path> = chunks.iter().map(Chunk::path).collect();
        for path in chunk::files(&self.folder) {
            if !in_use.contains(path.as_path()) {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Locks the tip, and brings it up to the log's head.
    fn current_tip(&self) -> Result<MutexGuard<'_, Tip>> {
        let mut guard = self.tip.lock();
        let tip = &mut *guard;
        if let Some(impossible) = &tip.impossible_event {
            return Err(StoreError::damaged(self.log.dir(), impossible));
        }
        for entry in self.log.entries(tip.state.seq().next(), self.log.head().seq) {
            let entry = entry?;
            // 1. Apply the entry to the state.
            if let Err(impossible) = Arc::make_mut(&mut tip.state).try_apply_entry(&entry) {
                return Err(StoreError::damaged(self.log.dir(), tip.impossible_event.insert(Arc::new(impossible))));
            }
            // 2. Add it to the open chunk's index and series.
            Arc::make_mut(&mut tip.open).record(&entry, &tip.state);
            // 3. Write a full chunk to its file, with a snapshot of the state.
            if tip.open.is_full(&tip.state, self.chunk_weight) {
                self.finish_chunk(tip);
            }
        }
        Ok(guard)
    }

    fn finish_chunk(&self, tip: &mut Tip) {
        match tip.open.write(&self.folder, &self.log, &tip.state) {
            Ok(chunk) => {
                Arc::make_mut(&mut tip.chunks).push(chunk);
                tip.open = Arc::new(OpenChunk::after(Arc::make_mut(&mut tip.state)));
            }
            Err(error) => {
                tracing::warn!(%error, "a file of cache/ could not be written, so its contents stay in memory for now");
                Arc::make_mut(&mut tip.open).postpone_writing();
            }
        }
    }

    /// Makes a chunk's file again, by applying the log to the nearest intact snapshot before it.
    fn repair(&self, index: usize) -> Result<Chunk> {
        let mut tip = self.tip.lock();
        let chunks = Arc::make_mut(&mut tip.chunks);
        let mut state = State::default();
        let mut first_to_rebuild = 0;
        for earlier in (0..index).rev() {
            if let Ok(snapshot) = chunks[earlier].snapshot() {
                state = snapshot;
                first_to_rebuild = earlier + 1;
                break;
            }
        }
        for chunk in &mut chunks[first_to_rebuild..=index] {
            let last = chunk.last();
            *chunk = OpenChunk::rebuild(&self.log, &mut state, last)?.write(&self.folder, &self.log, &state)?;
        }
        Ok(chunks[index].clone())
    }
}
