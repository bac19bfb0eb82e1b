//! The readers' side of a log: their own fold, snapshots, an index and share series.
//!
//! The log is cut into *chapters*. Each finished one has a file with the state at its end, its index and its
//! series. A file that is missing or damaged is made again from the log. The writer never waits for any of this.

mod chunk;
mod index;
mod series;
mod slice;
mod snapshot;
mod track;
mod view;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use chunk::{CHAPTER_WEIGHT, Chunk, OpenChunk};
pub use index::IndexTerm;
use parking_lot::{Mutex, MutexGuard};
pub use series::Passage;
use tempfile::TempDir;
pub use track::{FlavorResourceSeries, QuotaNodeSeries};
pub use view::{Direction, LogReader, LoggedEvent};

use super::{
    Result,
    error::At,
    log::{Log, private_folder},
};
use crate::{model::Seq, state::State};

pub struct Projections {
    log: Arc<Log>,
    /// Where new chapters are written: the store's own folder for them, or else a temporary one.
    folder: PathBuf,
    _temporary: Option<TempDir>,
    /// About how many events a chapter holds.
    pub chunk_weight: usize,
    front: Mutex<Tip>,
    /// The past state that was last asked for. The next question is often about a moment just after it.
    recent_past: Mutex<Option<Arc<State>>>,
}

/// Everything as of the last entry folded. A reader's copy costs three counts, and is copied on write.
#[derive(Clone)]
struct Tip {
    state: Arc<State>,
    chunks: Arc<Vec<Chunk>>,
    open: Arc<OpenChunk>,
}

impl Projections {
    pub fn open(log: Arc<Log>) -> Result<Self> {
        let folder = stored_folder(&log);
        private_folder(&folder)?;
        let projections = Self::resume(log, folder, None)?;
        projections.remove_strays();
        Ok(projections)
    }

    /// Reads the chapters that the store has, and keeps any that it lacks in a temporary folder.
    pub fn open_read_only(log: Arc<Log>) -> Result<Self> {
        let temporary = tempfile::Builder::new().prefix("fairlog-").tempdir().at(&std::env::temp_dir())?;
        Self::resume(log, temporary.path().into(), Some(temporary))
    }

    fn resume(log: Arc<Log>, folder: PathBuf, temporary: Option<TempDir>) -> Result<Self> {
        let mut chunks = Chunk::list(&stored_folder(&log), &log);
        let mut state = loop {
            match chunks.last().map(|chunk| chunk.resume(&log)) {
                None => break State::default(),
                Some(Some(state)) => break state,
                Some(None) => drop(chunks.pop()),
            }
        };
        let front =
            Tip { open: Arc::new(OpenChunk::after(&mut state)), state: Arc::new(state), chunks: Arc::new(chunks) };
        let projections = Self {
            log,
            folder,
            _temporary: temporary,
            chunk_weight: CHAPTER_WEIGHT,
            front: Mutex::new(front),
            recent_past: Mutex::default(),
        };
        projections.catch_up()?;
        Ok(projections)
    }

    /// Files of chapters that the log no longer has, as after a restore.
    fn remove_strays(&self) {
        let chunks = self.front.lock().chunks.clone();
        let in_use: std::collections::BTreeSet<&Path> = chunks.iter().map(|chunk| &*chunk.path).collect();
        for path in chunk::files(&self.folder).filter(|path| !in_use.contains(&**path)) {
            let _ = fs::remove_file(path);
        }
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    pub fn catch_up(&self) -> Result<()> {
        self.front().map(drop)
    }

    /// A consistent view of the whole log, as of now.
    pub fn view(&self) -> Result<LogReader<'_>> {
        Ok(LogReader { projections: self, front: self.front()?.clone() })
    }

    /// A quick look at the latest state. Unlike a view, it never makes the fold copy the state.
    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        Ok(look(&self.front()?.state))
    }

    fn front(&self) -> Result<MutexGuard<'_, Tip>> {
        let mut front = self.front.lock();
        for entry in self.log.entries(front.state.seq().next(), self.log.head().seq) {
            let (entry, Tip { state, chunks, open }) = (entry?, &mut *front);
            Arc::make_mut(state).apply_entry(&entry);
            Arc::make_mut(open).record(&entry, state);
            if open.is_full(state, self.chunk_weight) {
                match open.close(&self.folder, &self.log, state) {
                    Ok(chunk) => {
                        Arc::make_mut(chunks).push(chunk);
                        *open = Arc::new(OpenChunk::after(Arc::make_mut(state)));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a chapter could not be written, and stays in memory for now");
                        Arc::make_mut(open).postpone();
                    }
                }
            }
        }
        Ok(front)
    }

    /// Makes a chapter's file again, from the nearest whole snapshot before it.
    fn repair(&self, index: usize) -> Result<Chunk> {
        let mut front = self.front.lock();
        let chunks = Arc::make_mut(&mut front.chunks);
        let whole = (0..index).rev().find_map(|earlier| Some((earlier + 1, chunks[earlier].snapshot().ok()?)));
        let (start, mut state) = whole.unwrap_or_default();
        for chunk in &mut chunks[start..=index] {
            let open = OpenChunk::fold(&self.log, &mut state, Seq(chunk.meta.last))?;
            *chunk = open.close(&self.folder, &self.log, &state)?;
        }
        Ok(chunks[index].clone())
    }
}

fn stored_folder(log: &Log) -> PathBuf {
    log.dir().join("cache")
}
