//! Questions to the archive, all answered as of one entry.

use std::{ops::RangeInclusive, path::PathBuf, sync::Arc};

use super::{
    IndexTerm, Passage, Projections, Tip,
    chunk::{Chunk, OpenChunk},
    series::Playback,
};
use crate::{
    model::{Cycle, Entry, Event, Millis, QuotaNodeKey, Seq, Time},
    state::State,
    store::{Result, StoreError, log::Log},
};

pub struct LogReader<'a> {
    pub(super) projections: &'a Projections,
    pub(super) front: Tip,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    OldestFirst,
    NewestFirst,
}

/// An event in its entry.
#[derive(Debug, Clone)]
pub struct LoggedEvent {
    entry: Arc<Entry>,
    index: usize,
}

impl LoggedEvent {
    pub fn new(entry: Arc<Entry>, seq: Seq) -> Option<Self> {
        entry.get(seq)?;
        Some(Self { index: (seq.0 - entry.first.0) as usize, entry })
    }

    pub fn all(entry: Entry) -> impl Iterator<Item = Self> {
        let entry = Arc::new(entry);
        (0..entry.events.len()).map(move |index| Self { entry: entry.clone(), index })
    }

    pub fn entry(&self) -> &Arc<Entry> {
        &self.entry
    }

    pub fn seq(&self) -> Seq {
        Seq(self.entry.first.0 + self.index as u64)
    }

    pub fn time(&self) -> Time {
        self.entry.time
    }

    pub fn cycle(&self) -> Cycle {
        self.entry.events[self.index].0
    }

    pub fn event(&self) -> &Event {
        &self.entry.events[self.index].1
    }
}

impl<'a> LogReader<'a> {
    pub fn log(&self) -> &'a Log {
        &self.projections.log
    }

    pub fn latest(&self) -> &Arc<State> {
        &self.front.state
    }

    /// The state at the end of the entry that holds an event.
    pub fn state_at(&self, seq: Seq) -> Result<Arc<State>> {
        if seq >= self.latest().seq() {
            return Ok(self.latest().clone());
        }
        let state = self.past_state(seq)?;
        self.remember(state.clone());
        Ok(state)
    }

    /// The same, for one who will change it.
    pub fn own_state_at(&self, seq: Seq) -> Result<State> {
        Ok(Arc::unwrap_or_clone(if seq >= self.latest().seq() { self.latest().clone() } else { self.past_state(seq)? }))
    }

    /// The next question may go on from this state, which must be the log's at the end of an entry.
    pub fn remember(&self, state: Arc<State>) {
        // Dropping a state takes a while, so the lock goes first.
        let earlier = self.projections.recent_past.lock().replace(state);
        drop(earlier);
    }

    fn past_state(&self, seq: Seq) -> Result<Arc<State>> {
        let finished = self.front.chunks.partition_point(|chunk| chunk.meta.last <= seq.0);
        let snapshot_seq = self.front.chunks[..finished].last().map_or(0, |chunk| chunk.meta.last);
        let nearby =
            self.projections.recent_past.lock().take_if(|state| (snapshot_seq..=seq.0).contains(&state.seq().0));
        let mut state = match (nearby, finished.checked_sub(1)) {
            (Some(state), _) => state,
            (None, Some(chunk)) => Arc::new(self.read(chunk, Chunk::snapshot)?),
            (None, None) => Arc::default(),
        };
        for entry in self.log().entries(state.seq().next(), seq) {
            Arc::make_mut(&mut state).apply_entry(&entry?);
        }
        Ok(state)
    }

    /// Reads from a chapter's file, which is made again if that fails.
    fn read<T>(&self, index: usize, read: impl Fn(&Chunk) -> Result<T>) -> Result<T> {
        read(&self.front.chunks[index]).or_else(|error| {
            tracing::warn!(%error, "making a chapter again from the log");
            read(&self.projections.repair(index)?)
        })
    }

    /// Folds the log from its start, and returns the first file whose projections are not what that gives.
    pub fn check_projections<E: From<StoreError>>(
        &self,
        go_on: impl Fn() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<PathBuf>, E> {
        let mut state = State::default();
        for chunk in self.front.chunks.iter() {
            go_on()?;
            if !OpenChunk::fold(self.log(), &mut state, Seq(chunk.meta.last))?.agrees_with(chunk, &state) {
                return Ok(Some(chunk.path.to_path_buf()));
            }
        }
        Ok(None)
    }

    /// The events in a range that a term matches.
    pub fn find<'v>(
        &'v self,
        term: IndexTerm<'v>,
        range: RangeInclusive<Seq>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<LoggedEvent>> + 'v {
        let (mut cursor, mut last) = (self.log().cursor(), None::<Arc<Entry>>);
        let mut fetch = move |seq: Seq| -> Result<Option<LoggedEvent>> {
            if last.as_ref().is_none_or(|entry| entry.get(seq).is_none()) {
                last = cursor.entry(seq)?.map(Arc::new);
            }
            Ok(last.clone().and_then(|entry| LoggedEvent::new(entry, seq)).filter(|found| term.matches(found.event())))
        };
        self.postings(term, range, direction).filter_map(move |seq| seq.and_then(&mut fetch).transpose())
    }

    /// Where the index says that a term occurs. It holds hashes, so very rarely one is another term's.
    pub fn postings<'v>(
        &'v self,
        term: IndexTerm<'v>,
        range: RangeInclusive<Seq>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Seq>> + 'v {
        let Tip { chunks, open, .. } = &self.front;
        let holding = |seq: &Seq| chunks.partition_point(|chunk| chunk.meta.last < seq.0);
        let indexes = directed((holding(range.start())..=holding(range.end())).collect(), direction);
        indexes.into_iter().flat_map(move |index| {
            let (first, offsets) = match chunks.get(index) {
                Some(chunk) => (chunk.meta.first, self.read(index, |chunk| term.look_up(chunk))),
                None => (open.first.0, Ok(open.postings.look_up(term))),
            };
            let seqs = |offsets: Vec<u64>| {
                offsets
                    .into_iter()
                    .map(|offset| Seq(first + offset))
                    .filter(|seq| range.contains(seq))
                    .map(Ok)
                    .collect()
            };
            directed(offsets.map_or_else(|error| vec![Err(error)], seqs), direction)
        })
    }

    /// Plays the series of some nodes past the points `times`. `show` is told each node's place in `nodes`, and `go_on`
    /// is asked between chapters.
    pub fn play_series<E: From<StoreError>>(
        &self,
        nodes: &[QuotaNodeKey],
        times: &[Time],
        half_life: Option<Millis>,
        show: impl FnMut(usize, Passage<'_>),
        go_on: impl Fn() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let Tip { chunks, open, .. } = &self.front;
        let holding = |time: Option<&Time>| chunks.partition_point(|chunk| Some(&Time(chunk.meta.last_time)) <= time);
        let (first, last) = (holding(times.first().filter(|_| half_life.is_none())), holding(times.last()));
        let mut playback = Playback::new(nodes, times, half_life, show);
        for (index, chunk) in chunks.iter().enumerate().take(last + 1).skip(first) {
            go_on()?;
            let excerpt = self.read(index, |chunk| playback.read(&chunk.open()?))?;
            playback.play(excerpt, &chunk.path)?;
        }
        Ok(playback.finish(&open.series, self.log().dir())?)
    }
}

fn directed<T>(mut items: Vec<T>, direction: Direction) -> Vec<T> {
    if direction == Direction::NewestFirst {
        items.reverse();
    }
    items
}
