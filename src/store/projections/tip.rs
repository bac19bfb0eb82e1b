//! The projections as of the last entry that was applied to them.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use super::{
    chunk::{Chunk, OpenChunk},
    restart_point::RestartPoint,
};
use crate::{
    model::{Entry, Seq},
    state::{ImpossibleEvent, State},
    store::{Result, StoreError, disk::layout, log::Log},
};

/// The readers' state, and the chunks up to it.
///
/// A reader takes a clone, which only copies pointers. A part is copied only if it changes while a reader holds it.
#[derive(Clone)]
pub(super) struct Tip {
    pub state: Arc<State>,
    /// The finished chunks, oldest first. They follow each other without a gap from the start of the log.
    pub chunks: Arc<Vec<Chunk>>,
    pub open: Arc<OpenChunk>,
    /// Why an entry was only half applied. Applying it again would fail in the same way, so every later read fails.
    failure: Option<FoldFailure>,
}

#[derive(Clone)]
enum FoldFailure {
    Impossible(Arc<ImpossibleEvent>),
    /// A panic in the entry that begins with this event.
    Panicked(Seq),
}

impl Tip {
    /// Goes on from the newest stored state that is intact and belongs to this log. Missing chunks will go in `folder`.
    pub fn load(log: &Log, folder: &Path) -> Result<Self> {
        let mut stored = Chunk::list(&layout::cache_folder(log.dir()), log);
        let mut state = newest_state(log, &mut stored);

        let mut chunks = Vec::new();
        let mut last = state.seq();
        for chunk in stored.into_iter().rev() {
            if chunk.last() < last {
                // The chunks after a gap do not vouch for those before it.
                if !chunk.belongs_to(log) {
                    continue;
                }
                chunks.push(Chunk::missing(folder, log, chunk.last().next(), last)?);
            }
            last = chunk.first().previous();
            chunks.push(chunk);
        }
        if last > Seq(0) {
            chunks.push(Chunk::missing(folder, log, Seq::FIRST, last)?);
        }
        chunks.reverse();

        let open = OpenChunk::after(&mut state);
        Ok(Self { state: Arc::new(state), chunks: Arc::new(chunks), open: Arc::new(open), failure: None })
    }

    /// Applies the entries up to the log's head, and writes the chunks that they fill into `folder`.
    pub fn apply_new_entries(&mut self, log: &Log, folder: &Path, chunk_weight: usize) -> Result<()> {
        self.check_is_whole(log)?;
        for entry in log.entries(self.state.seq().next(), log.head().seq) {
            let entry = entry?;
            self.change(|tip| tip.apply_entry(&entry, log, folder, chunk_weight));
            self.check_is_whole(log)?;
        }
        Ok(())
    }

    fn apply_entry(
        &mut self,
        entry: &Entry,
        log: &Log,
        folder: &Path,
        chunk_weight: usize,
    ) -> std::result::Result<(), ImpossibleEvent> {
        // 1. Apply the entry to the state.
        Arc::make_mut(&mut self.state).try_apply_entry(entry)?;
        // 2. Add it to the open chunk's index and series.
        Arc::make_mut(&mut self.open).record(entry, &self.state);
        // 3. Write a full chunk to its file, with a snapshot of the state.
        if self.open.is_full(&self.state, chunk_weight) {
            self.finish_chunk(log, folder);
        }
        Ok(())
    }

    /// Makes a change, and notes if it breaks off. The lock around a tip is not poisoned by a panic.
    fn change(&mut self, change: impl FnOnce(&mut Self) -> std::result::Result<(), ImpossibleEvent>) {
        let first = self.state.seq().next();
        match catch_unwind(AssertUnwindSafe(|| change(self))) {
            Ok(Ok(())) => {}
            Ok(Err(impossible)) => self.failure = Some(FoldFailure::Impossible(Arc::new(impossible))),
            Err(_panic) => self.failure = Some(FoldFailure::Panicked(first)),
        }
    }

    fn check_is_whole(&self, log: &Log) -> Result<()> {
        match &self.failure {
            None => Ok(()),
            Some(FoldFailure::Impossible(impossible)) => Err(StoreError::damaged(log.dir(), impossible)),
            Some(FoldFailure::Panicked(seq)) => Err(StoreError::FoldPanicked(*seq)),
        }
    }

    fn finish_chunk(&mut self, log: &Log, folder: &Path) {
        match self.open.write(folder, log, &self.state) {
            Ok(chunk) => {
                Arc::make_mut(&mut self.chunks).push(chunk);
                self.open = Arc::new(OpenChunk::after(Arc::make_mut(&mut self.state)));
            }
            Err(error) => {
                tracing::warn!(%error, "a file of cache/ could not be written, so its contents stay in memory for now");
                Arc::make_mut(&mut self.open).postpone_writing();
            }
        }
    }
}

/// The newest state that can be loaded, from a chunk or from the restart point. Any chunks after it are dropped.
fn newest_state(log: &Log, chunks: &mut Vec<Chunk>) -> State {
    let mut restart_point = RestartPoint::open(log);
    loop {
        let last_in_chunks = chunks.last().map_or(Seq(0), Chunk::last);
        if let Some(point) = restart_point.take_if(|point| point.last() > last_in_chunks)
            && point.belongs_to(log)
            && let Ok(state) = point.state()
        {
            return state;
        }
        let Some(newest) = chunks.last() else { return State::default() };
        if newest.belongs_to(log)
            && let Ok(state) = newest.snapshot()
        {
            return state;
        }
        chunks.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{log::Appender, projections::Projections};

    #[test]
    fn after_a_panic_in_the_fold_no_read_gets_the_half_applied_state() {
        let folder = tempfile::tempdir().unwrap();
        let appender = Appender::open(folder.path()).unwrap();
        let projections = Projections::open(appender.log().clone()).unwrap();
        assert!(projections.view().is_ok());

        projections.tip.lock().change(|_| panic!("a bug"));
        assert!(matches!(projections.view(), Err(StoreError::FoldPanicked(Seq::FIRST))));
        assert!(matches!(projections.peek(State::seq), Err(StoreError::FoldPanicked(Seq::FIRST))));
    }
}
