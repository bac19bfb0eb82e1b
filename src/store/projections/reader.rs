//! Questions to the projections, all answered as of one entry.

use std::{ops::RangeInclusive, path::PathBuf, sync::Arc};

use super::{
    Projections, Tip,
    chunk::{Chunk, OpenChunk, apply_stored_entry},
    index::IndexTerm,
    logged_event::LoggedEvent,
    restart_point::RestartPoint,
    series::{Playback, SeriesQuery, SeriesSpan},
};
use crate::{
    model::{Entry, Millis, QuotaNodeKey, Seq, Time},
    state::State,
    store::{Result, StoreError, disk::layout, log::Log},
};

/// A consistent view of a log and its projections, which later entries do not change.
pub struct LogReader<'a> {
    projections: &'a Projections,
    tip: Tip,
}

/// The order in which events are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// The order of the log.
    OldestFirst,
    /// The reverse of the order of the log.
    NewestFirst,
}

impl Direction {
    /// Puts items that are in the order of the log into this order.
    fn arrange<T>(self, mut items: Vec<T>) -> Vec<T> {
        if self == Self::NewestFirst {
            items.reverse();
        }
        items
    }
}

impl<'a> LogReader<'a> {
    /// A view of `projections` as of `tip`.
    pub(super) fn new(projections: &'a Projections, tip: Tip) -> Self {
        Self { projections, tip }
    }

    /// The log itself, which may have grown since the view was taken.
    pub fn log(&self) -> &'a Log {
        &self.projections.log
    }

    /// The state after the view's last entry.
    pub fn latest(&self) -> &Arc<State> {
        &self.tip.state
    }

    /// The state at the end of the entry that holds an event.
    pub fn state_at(&self, seq: Seq) -> Result<Arc<State>> {
        if seq >= self.latest().seq() {
            return Ok(self.latest().clone());
        }
        let state = self.rebuild_past_state(seq)?;
        self.remember(state.clone());
        Ok(state)
    }

    /// The state at the end of the entry that holds an event, as a value that the caller may change.
    pub fn own_state_at(&self, seq: Seq) -> Result<State> {
        if seq >= self.latest().seq() {
            return Ok(State::clone(self.latest()));
        }
        Ok(Arc::unwrap_or_clone(self.rebuild_past_state(seq)?))
    }

    /// Keeps a state for the next question to go on from. It must be the log's state at the end of an entry.
    pub fn remember(&self, state: Arc<State>) {
        let earlier = self.projections.recent_past.lock().replace(state);
        // Dropping a state takes a while, so it happens after the lock is released.
        drop(earlier);
    }

    fn rebuild_past_state(&self, seq: Seq) -> Result<Arc<State>> {
        // 1. Find the last chunk that ends at or before the event.
        let chunks = &self.tip.chunks;
        let (earlier, later) = chunks.split_at(chunks.partition_point(|chunk| chunk.last() <= seq));
        let chunk_before = earlier.last();
        let snapshot_seq = chunk_before.map_or(Seq(0), Chunk::last);
        // A missing chunk may stand for most of the log, which is too much to apply for one read.
        if seq > snapshot_seq && later.first().is_some_and(Chunk::is_missing) {
            return Err(self.projections.rebuilding());
        }

        // 2. Start from its snapshot, unless the state of the last question is at least as near.
        let nearer = self.projections.recent_past.lock().take_if(|state| (snapshot_seq..=seq).contains(&state.seq()));
        let mut state = match (nearer, chunk_before) {
            (Some(state), _) => state,
            (None, Some(chunk)) => Arc::new(self.projections.read_or_repair(chunk, Chunk::snapshot)?),
            (None, None) => Arc::new(State::default()),
        };

        // 3. Apply the entries from there up to the event.
        for entry in self.log().entries(state.seq().next(), seq) {
            apply_stored_entry(Arc::make_mut(&mut state), &entry?, self.log())?;
        }
        Ok(state)
    }

    /// Fails with [`StoreError::Rebuilding`] if any chunk of the view is yet to be made again.
    pub fn check_nothing_is_missing(&self) -> Result<()> {
        if self.tip.chunks.iter().any(Chunk::is_missing) { Err(self.projections.rebuilding()) } else { Ok(()) }
    }

    /// Applies the log from its start, and returns the first file of a chunk or of the restart point that differs.
    ///
    /// `check_cancelled` is called before each chunk, and ends the check by failing.
    pub fn check_projections<E: From<StoreError>>(
        &self,
        check_cancelled: impl Fn() -> std::result::Result<(), E>,
    ) -> std::result::Result<Option<PathBuf>, E> {
        let restart_point = RestartPoint::open(self.log()).filter(|point| point.belongs_to(self.log()));
        let mut state = State::default();
        for stored in self.tip.chunks.iter() {
            check_cancelled()?;
            let rebuilt = OpenChunk::rebuild(self.log(), &mut state, stored.last())?;
            if !rebuilt.agrees_with(stored, &state) {
                return Ok(Some(stored.path().into()));
            }
            if restart_point.as_ref().is_some_and(|point| point.last() == state.seq() && !point.agrees_with(&state)) {
                return Ok(Some(layout::restart_state(self.log().dir())));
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
        let mut cursor = self.log().cursor();
        // Several hits are often in one entry, which is then decoded only once.
        let mut last_entry: Option<Arc<Entry>> = None;
        let mut fetch_if_matching = move |seq: Seq| -> Result<Option<LoggedEvent>> {
            if last_entry.as_ref().is_none_or(|entry| entry.get(seq).is_none()) {
                last_entry = cursor.entry(seq)?.map(Arc::new);
            }
            let event = last_entry.clone().and_then(|entry| LoggedEvent::new(entry, seq));
            Ok(event.filter(|logged| term.matches(logged.event())))
        };
        self.postings(term, range, direction).filter_map(move |seq| seq.and_then(&mut fetch_if_matching).transpose())
    }

    /// The numbers of the events in a range that the index lists for a term.
    ///
    /// The index holds only hashes, so very rarely an event is another term's. [`Self::find`] leaves those out.
    pub fn postings<'v>(
        &'v self,
        term: IndexTerm<'v>,
        range: RangeInclusive<Seq>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Seq>> + 'v {
        let chunk_holding = |seq: Seq| self.tip.chunks.partition_point(|chunk| chunk.last() < seq);
        let chunk_indexes = (chunk_holding(*range.start())..=chunk_holding(*range.end())).collect();
        direction.arrange(chunk_indexes).into_iter().flat_map(move |index| match self.look_up(index, term) {
            Ok(events) => direction.arrange(events.into_iter().filter(|seq| range.contains(seq)).map(Ok).collect()),
            Err(error) => vec![Err(error)],
        })
    }

    /// Looks a term up in one chunk. The index after the last finished chunk means the open one.
    fn look_up(&self, index: usize, term: IndexTerm<'_>) -> Result<Vec<Seq>> {
        let Some(chunk) = self.tip.chunks.get(index) else { return Ok(self.tip.open.look_up(term)) };
        match (self.projections.read_or_repair(chunk, |chunk| chunk.look_up(term)), term) {
            // Submissions wait for this answer, so it must not wait for the chunk.
            (Err(StoreError::Rebuilding { .. }), IndexTerm::Uid(uid))
                if self.projections.is_uid_unused_up_to(uid, chunk.last()) =>
            {
                Ok(Vec::new())
            }
            (result, _) => result,
        }
    }

    /// Plays the shares of some quota nodes past the points `times`, which must ascend.
    ///
    /// `visit` is given a node's index in `nodes`, and each of its spans in order. A `half_life` replaces the configured
    /// one. `check_cancelled` is called before each chunk, and ends the playback by failing.
    pub fn play_series<E: From<StoreError>>(
        &self,
        nodes: &[QuotaNodeKey],
        times: &[Time],
        half_life: Option<Millis>,
        visit: impl FnMut(usize, SeriesSpan<'_>),
        check_cancelled: impl Fn() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let chunks = &self.tip.chunks;
        let chunk_holding = |time: &Time| chunks.partition_point(|chunk| chunk.last_time() <= *time);
        // Under another half-life the stored histories do not apply, so they are computed from the start of the log.
        let first = if half_life.is_some() { 0 } else { times.first().map_or(0, chunk_holding) };
        let last = times.last().map_or(0, chunk_holding);

        let query = SeriesQuery::new(nodes, times, half_life);
        let mut playback = Playback::new(&query, visit);
        for chunk in chunks.iter().take(last + 1).skip(first) {
            check_cancelled()?;
            let input = self.projections.read_or_repair(chunk, |chunk| chunk.read_series(&query))?;
            playback.play(input, chunk.path())?;
        }
        Ok(playback.finish(self.tip.open.series(), self.log().dir())?)
    }
}
