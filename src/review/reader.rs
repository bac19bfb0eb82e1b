//! The log as one question sees it.

use std::{ops::RangeInclusive, sync::Arc};

use super::{
    error::{Cancel, Result},
    visibility::{Concealer, Visibility},
};
use crate::{
    api::{RecordGap, RecordSource},
    engine::Origin,
    model::{Entry, Event, EventType, LogMode, Seq, Time},
    state::{State, Transition},
    store::projections::{Direction, IndexTerm, LogReader, LoggedEvent, apply_stored_entry},
};

/// The log as one question sees it: up to one entry, however much is appended meanwhile.
///
/// Every iterator that it gives ends with an error once the question is cancelled.
pub struct Review<'a> {
    /// Past states, the index and the entries themselves.
    pub reader: LogReader<'a>,
    /// The daemon's time, or the last entry's where nothing writes the log.
    pub now: Time,
    /// Whether anything writes the log.
    pub is_live: bool,
    /// Set when nobody waits for the answer any more.
    pub cancel: Cancel,
    /// Whose workloads the answers may show.
    pub visibility: Visibility,
}

impl<'a> Review<'a> {
    /// `now` is the daemon's time, or `None` if nothing writes the log.
    pub fn new(reader: LogReader<'a>, now: Option<Time>, cancel: Cancel) -> Self {
        let last = reader.latest().time();
        Self {
            now: now.map_or(last, |now| now.max(last)),
            is_live: now.is_some(),
            reader,
            cancel,
            visibility: Visibility::default(),
        }
    }

    /// What conceals other teams' workloads in an answer that is about no one moment.
    pub(super) fn concealer(&self) -> Concealer<'_> {
        Concealer { visibility: &self.visibility, state: self.latest() }
    }

    /// The state after the last entry.
    pub fn latest(&self) -> &Arc<State> {
        self.reader.latest()
    }

    /// Whether the log records a cluster that runs Kueue. fairlog may still have taken some of its decisions.
    pub fn is_observed(&self) -> bool {
        self.latest().mode() == LogMode::Observing
    }

    /// Who took the decisions of a span that begins after the event `start`.
    pub fn source(&self, start: Seq) -> Result<RecordSource> {
        if self.is_observed() {
            return Ok(RecordSource::Observed);
        }
        let first = self.event(Seq::FIRST)?;
        if first.is_none_or(|first| first.entry().actor != Origin::simulation().actor) {
            return Ok(RecordSource::Actual);
        }
        // A daemon can go on with a log that a simulation began, and what it decides then is real.
        let mut starts =
            self.find(IndexTerm::Type(EventType::DaemonStarted), Seq::FIRST..=start, Direction::OldestFirst);
        let has_daemon_started = start >= Seq::FIRST && starts.next().transpose()?.is_some();
        Ok(if has_daemon_started { RecordSource::Actual } else { RecordSource::Simulated })
    }

    /// Whether it was Kueue that took a decision. fairlog takes its own in cycles.
    pub fn is_by_kueue(&self, decision: &LoggedEvent) -> bool {
        self.is_observed() && decision.cycle() == 0
    }

    /// The last event at or before a time, or 0 if there is none.
    pub fn seq_at(&self, time: Time) -> Result<Seq> {
        Ok(self.reader.log().seq_at(time)?)
    }

    /// One event, if the log has come that far.
    pub fn event(&self, seq: Seq) -> Result<Option<LoggedEvent>> {
        if seq > self.latest().seq() {
            return Ok(None);
        }
        let entry = self.reader.log().cursor().entry(seq)?;
        Ok(entry.and_then(|entry| LoggedEvent::new(Arc::new(entry), seq)))
    }

    /// The entries that hold the events `from` to `to`.
    pub fn entries(&self, from: Seq, to: Seq) -> impl Iterator<Item = Result<Entry>> {
        self.cancellable(self.reader.log().entries(from, to.min(self.latest().seq())))
    }

    /// Applies one of the log's entries to a state, and returns how it moved the workloads.
    pub fn apply(&self, state: &mut State, entry: &Entry) -> Result<Vec<Transition>> {
        Ok(apply_stored_entry(state, entry, self.reader.log())?)
    }

    /// The events of a range that the index has under a term.
    pub fn find<'b>(
        &'b self,
        term: IndexTerm<'b>,
        range: RangeInclusive<Seq>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<LoggedEvent>> {
        self.cancellable(self.reader.find(term, range, direction))
    }

    /// Turns the store's items into a question's, and checks for cancellation before each.
    pub(super) fn cancellable<T>(
        &self,
        items: impl Iterator<Item = crate::store::Result<T>>,
    ) -> impl Iterator<Item = Result<T>> {
        items.map(|item| {
            self.cancel.check()?;
            Ok(item?)
        })
    }

    /// The gaps in a record of Kueue that touch a span. One that was marked again while it lasted counts once.
    pub fn gaps(&self, from: Time, to: Time) -> Result<Vec<RecordGap>> {
        let mut gaps = Vec::<RecordGap>::new();
        for logged in self.informational_events(EventType::GapRecorded)? {
            if let &Event::GapRecorded { since, cause } = logged.event()
                && since <= to
                && from <= logged.time()
            {
                gaps.pop_if(|last| last.from == since && last.cause == cause);
                gaps.push(RecordGap { from: since, to: logged.time(), cause, summary: String::new() });
            }
        }
        Ok(gaps)
    }

    /// The features that a recorded cluster uses and fairlog lacks.
    pub fn not_modelled(&self) -> Result<Vec<String>> {
        let mut features = Vec::new();
        for logged in self.informational_events(EventType::FeatureNotModelled)? {
            if let Event::FeatureNotModelled { feature } = logged.event() {
                features.push(feature.clone());
            }
        }
        Ok(features)
    }

    /// All events of a type that only a record of Kueue has.
    fn informational_events(&self, kind: EventType) -> Result<Vec<LoggedEvent>> {
        if !self.is_observed() {
            return Ok(Vec::new());
        }
        self.find(IndexTerm::Type(kind), Seq::FIRST..=self.latest().seq(), Direction::OldestFirst).collect()
    }
}
