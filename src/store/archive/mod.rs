//! The readers' side of a log: their own fold, snapshots, an index and share series.
//!
//! The log is cut into *chapters*. Each finished one has a file with the state at its end, its index and its
//! series. A file that is missing or damaged is made again from the log. The writer never waits for any of this.

mod chapter;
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

use chapter::{CHAPTER_WEIGHT, Chapter, OpenChapter};
pub use index::Term;
use parking_lot::{Mutex, MutexGuard};
pub use series::Passage;
use tempfile::TempDir;
pub use track::{NodeSeries, PairSeries};
pub use view::{Direction, Found, View};

use super::{
    Result,
    error::At,
    log::{Log, private_folder},
};
use crate::{model::Seq, state::State};

pub struct Archive {
    log: Arc<Log>,
    /// Where new chapters are written: the store's own folder for them, or else a temporary one.
    folder: PathBuf,
    _temporary: Option<TempDir>,
    /// About how many events a chapter holds.
    pub chapter_weight: usize,
    front: Mutex<Front>,
    /// The past state that was last asked for. The next question is often about a moment just after it.
    recent_past: Mutex<Option<Arc<State>>>,
}

/// Everything as of the last entry folded. A reader's copy costs three counts, and is copied on write.
#[derive(Clone)]
struct Front {
    state: Arc<State>,
    chapters: Arc<Vec<Chapter>>,
    open: Arc<OpenChapter>,
}

impl Archive {
    pub fn open(log: Arc<Log>) -> Result<Self> {
        let folder = stored_folder(&log);
        private_folder(&folder)?;
        let archive = Self::resume(log, folder, None)?;
        archive.remove_strays();
        Ok(archive)
    }

    /// Reads the chapters that the store has, and keeps any that it lacks in a temporary folder.
    pub fn open_read_only(log: Arc<Log>) -> Result<Self> {
        let temporary = tempfile::Builder::new().prefix("fairlog-").tempdir().at(&std::env::temp_dir())?;
        Self::resume(log, temporary.path().into(), Some(temporary))
    }

    fn resume(log: Arc<Log>, folder: PathBuf, temporary: Option<TempDir>) -> Result<Self> {
        let mut chapters = Chapter::list(&stored_folder(&log), &log);
        let mut state = loop {
            match chapters.last().map(|chapter| chapter.resume(&log)) {
                None => break State::default(),
                Some(Some(state)) => break state,
                Some(None) => drop(chapters.pop()),
            }
        };
        let front = Front {
            open: Arc::new(OpenChapter::after(&mut state)),
            state: Arc::new(state),
            chapters: Arc::new(chapters),
        };
        let archive = Self {
            log,
            folder,
            _temporary: temporary,
            chapter_weight: CHAPTER_WEIGHT,
            front: Mutex::new(front),
            recent_past: Mutex::default(),
        };
        archive.catch_up()?;
        Ok(archive)
    }

    /// Files of chapters that the log no longer has, as after a restore.
    fn remove_strays(&self) {
        let chapters = self.front.lock().chapters.clone();
        let in_use: std::collections::BTreeSet<&Path> = chapters.iter().map(|chapter| &*chapter.path).collect();
        for path in chapter::files(&self.folder).filter(|path| !in_use.contains(&**path)) {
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
    pub fn view(&self) -> Result<View<'_>> {
        Ok(View { archive: self, front: self.front()?.clone() })
    }

    /// A quick look at the latest state. Unlike a view, it never makes the fold copy the state.
    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        Ok(look(&self.front()?.state))
    }

    fn front(&self) -> Result<MutexGuard<'_, Front>> {
        let mut front = self.front.lock();
        for entry in self.log.entries(front.state.seq().next(), self.log.head().seq) {
            let (entry, Front { state, chapters, open }) = (entry?, &mut *front);
            Arc::make_mut(state).apply_entry(&entry);
            Arc::make_mut(open).record(&entry, state);
            if open.is_full(state, self.chapter_weight) {
                match open.close(&self.folder, &self.log, state) {
                    Ok(chapter) => {
                        Arc::make_mut(chapters).push(chapter);
                        *open = Arc::new(OpenChapter::after(Arc::make_mut(state)));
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
    fn repair(&self, index: usize) -> Result<Chapter> {
        let mut front = self.front.lock();
        let chapters = Arc::make_mut(&mut front.chapters);
        let whole = (0..index).rev().find_map(|earlier| Some((earlier + 1, chapters[earlier].snapshot().ok()?)));
        let (start, mut state) = whole.unwrap_or_default();
        for chapter in &mut chapters[start..=index] {
            let open = OpenChapter::fold(&self.log, &mut state, Seq(chapter.meta.last))?;
            *chapter = open.close(&self.folder, &self.log, &state)?;
        }
        Ok(chapters[index].clone())
    }
}

fn stored_folder(log: &Log) -> PathBuf {
    log.dir().join("cache")
}
