//! Makes lost or damaged chunks again from the log.
//!
//! A read repairs a few chunks by itself. More are marked as missing, and left to a [`Rebuilder`]. Neither holds the lock
//! that all reads need while it applies the log.

use std::sync::Arc;

use super::{
    Projections,
    chunk::{Chunk, OpenChunk},
};
use crate::{
    model::Seq,
    state::State,
    store::{Result, StoreError},
};

/// The most chunks that a read makes again, if there is a rebuilder. The read may be one that a write waits for.
const MAX_CHUNKS_PER_REPAIR: usize = 3;

/// Makes the missing chunks of some projections again, oldest first.
pub struct Rebuilder<'a> {
    projections: &'a Projections,
    /// The state at the end of the chunk that was made last, which spares loading its snapshot.
    state: Option<State>,
}

impl<'a> Rebuilder<'a> {
    /// A rebuilder for `projections`, which must have no other.
    pub fn new(projections: &'a Projections) -> Self {
        Self { projections, state: None }
    }

    /// Makes all the missing chunks.
    pub fn finish(&mut self) -> Result<()> {
        while self.step()? {}
        Ok(())
    }

    /// Makes at most one chunk. Returns `false` if none was missing.
    pub fn step(&mut self) -> Result<bool> {
        let projections = self.projections;
        let state = self.state.take();
        let Some(missing) = projections.chunks().iter().find(|chunk| chunk.is_missing()).cloned() else {
            projections.submitted_uids.lock().take();
            return Ok(false);
        };
        let mut state = match (state, projections.chunk_before(&missing)) {
            (Some(state), _) if state.seq().next() == missing.first() => state,
            (_, None) => State::default(),
            (_, Some(before)) => match before.snapshot() {
                Ok(state) => state,
                Err(_) => {
                    let _repairing = projections.repairing.lock();
                    projections.mark_missing(&before);
                    return Ok(true);
                }
            },
        };
        let Projections { log, folder, chunk_weight, .. } = projections;
        let rebuilt = OpenChunk::rebuild_until_full(log, &mut state, missing.last(), *chunk_weight)?;
        let mut chunks = vec![rebuilt.write(folder, log, &state)?];
        if state.seq() < missing.last() {
            chunks.push(Chunk::missing(folder, log, state.seq().next(), missing.last())?);
        }
        projections.replace(&missing, chunks);
        self.state = Some(state);
        Ok(true)
    }
}

impl Projections {
    /// How many events lie in chunks that are yet to be made again.
    pub fn missing_events(&self) -> u64 {
        let chunks = self.chunks();
        chunks.iter().filter(|chunk| chunk.is_missing()).map(|chunk| chunk.last().0 - chunk.first().0 + 1).sum()
    }

    /// The error for a read that needs a missing chunk.
    pub(super) fn rebuilding(&self) -> StoreError {
        StoreError::Rebuilding { missing: self.missing_events(), events: self.log.head().seq }
    }

    /// Reads from a chunk's file. If that fails, it makes the file again from the log, and reads once more.
    pub(super) fn read_or_repair<T>(&self, chunk: &Chunk, read: impl Fn(&Chunk) -> Result<T>) -> Result<T> {
        if chunk.is_missing() {
            return Err(self.rebuilding());
        }
        let error = match read(chunk) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let _repairing = self.repairing.lock();
        // Another read, or the rebuilder, may have been at the chunk since the caller's view was taken.
        let current = self.chunk_holding(chunk.first());
        let Some(current) = current.filter(|current| current.last() == chunk.last() && !current.is_missing()) else {
            return Err(self.rebuilding());
        };
        read(&current).or_else(|_| read(&self.repair(current, &error)?))
    }

    /// Makes a chunk's file again, by applying the log to the nearest intact snapshot before it.
    fn repair(&self, mut chunk: Chunk, cause: &StoreError) -> Result<Chunk> {
        let mut unreadable = vec![chunk.clone()];
        let mut state = loop {
            let Some(before) = self.chunk_before(&chunk) else { break State::default() };
            if !before.is_missing()
                && let Ok(state) = before.snapshot()
            {
                break state;
            }
            if before.is_missing() || (self.has_rebuilder && unreadable.len() == MAX_CHUNKS_PER_REPAIR) {
                unreadable.iter().for_each(|chunk| self.mark_missing(chunk));
                return Err(self.rebuilding());
            }
            unreadable.push(before.clone());
            chunk = before;
        };
        tracing::warn!(%cause, "making a file of cache/ again from the log");
        for old in unreadable.iter().rev() {
            chunk = OpenChunk::rebuild(&self.log, &mut state, old.last())?.write(&self.folder, &self.log, &state)?;
            self.replace(old, vec![chunk.clone()]);
        }
        Ok(chunk)
    }

    fn chunk_holding(&self, seq: Seq) -> Option<Chunk> {
        let chunks = self.chunks();
        let chunk = chunks.get(chunks.partition_point(|chunk| chunk.last() < seq));
        chunk.filter(|chunk| chunk.first() <= seq).cloned()
    }

    fn chunk_before(&self, chunk: &Chunk) -> Option<Chunk> {
        self.chunk_holding(chunk.first().previous())
    }

    fn mark_missing(&self, chunk: &Chunk) {
        let mut missing = chunk.clone();
        missing.mark_missing();
        self.replace(chunk, vec![missing]);
    }

    /// Puts `new` in the place of `old`. Together they must hold the same events.
    fn replace(&self, old: &Chunk, new: Vec<Chunk>) {
        let mut tip = self.tip.lock();
        if let Ok(index) = tip.chunks.binary_search_by_key(&(old.first(), old.last()), |own| (own.first(), own.last()))
        {
            Arc::make_mut(&mut tip.chunks).splice(index..=index, new);
        }
    }
}
