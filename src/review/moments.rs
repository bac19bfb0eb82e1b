//! Finds the place in the log that a question names, and the state there.

use std::sync::Arc;

use super::{
    error::{Result, ReviewError},
    reader::Review,
};
use crate::{
    api::{LogPoint, Span, When},
    model::{Millis, Seq, Time},
    state::State,
};

/// The state at a time.
pub struct Moment {
    /// The state after the last entry up to `time`.
    pub state: Arc<State>,
    /// The time that was asked about. It may be later than the state's last event.
    pub time: Time,
}

impl Moment {
    /// Where in the log this moment is.
    pub fn point(&self) -> LogPoint {
        LogPoint { time: self.time, seq: self.state.seq() }
    }
}

impl Review<'_> {
    /// The place that `when` names, or the present. A time that has not come yet is the present too.
    ///
    /// `field` is the parameter that an error names.
    pub fn point(&self, when: Option<&When>, field: &'static str) -> Result<LogPoint> {
        let time = match when {
            None => self.now,
            Some(When::Ago(span)) => self.now - *span,
            Some(When::Typed(text)) => {
                text.parse::<Time>().map_err(|invalid| ReviewError::invalid(field, invalid))?.min(self.now)
            }
            Some(When::Recent(recent)) => recent.as_of(self.now).min(self.now),
            Some(When::Seq(seq)) => return self.end_of_entry(*seq, field),
        };
        let last = self.latest().seq();
        let seq = if time >= self.latest().time() { last } else { self.seq_at(time)?.min(last) };
        Ok(LogPoint { time, seq })
    }

    fn end_of_entry(&self, seq: Seq, field: &'static str) -> Result<LogPoint> {
        if seq == Seq(0) {
            return Ok(LogPoint { time: self.latest().started(), seq });
        }
        let last = self.latest().seq();
        match self.reader.log().cursor().record(seq)? {
            Some(record) if seq <= last => Ok(LogPoint { time: record.time, seq: record.last }),
            _ => Err(ReviewError::invalid(field, format!("the log ends at event {last}, before event {seq}"))),
        }
    }

    /// The two ends of a span. Without `from`, the span is `default_length` long, or else begins with the log,
    /// or with the window of a loaded history.
    pub fn span(
        &self,
        from: Option<&When>,
        to: Option<&When>,
        default_length: Option<Millis>,
    ) -> Result<(LogPoint, LogPoint)> {
        let end = self.point(to, "to")?;
        let window_start = self.loaded_history()?.and_then(|history| history.from).filter(|from| *from <= end.time);
        let started = window_start.unwrap_or(self.latest().started());
        let start = match (from, default_length.map(|length| end.time - length)) {
            (Some(from), _) => self.point(Some(from), "from")?,
            (None, Some(time)) if time > started => LogPoint { time, seq: self.seq_at(time)? },
            (None, _) if window_start.is_some() => LogPoint { time: started, seq: self.seq_at(started - Millis(1))? },
            (None, _) => LogPoint { time: started.min(end.time), seq: Seq(0) },
        };
        if start > end {
            let message = format!("{} is after `to`, which is {}; swap them", start.time, end.time);
            return Err(ReviewError::invalid("from", message));
        }
        Ok((start, end))
    }

    /// A span that includes what happened at its first instant, and that begins no earlier than the log.
    pub fn whole_span(&self, from: Option<&When>, to: Option<&When>) -> Result<(LogPoint, LogPoint)> {
        let (start, end) = self.span(from, to, None)?;
        let start = self.before_events(start, from)?;
        let earliest = self.latest().started().min(end.time);
        Ok((LogPoint { time: start.time.max(earliest), ..start }, end))
    }

    /// Moves a point that was named by a time to just before that time's events. One named by an event stays.
    pub fn before_events(&self, point: LogPoint, named_by: Option<&When>) -> Result<LogPoint> {
        match named_by {
            Some(When::Typed(_) | When::Ago(_) | When::Recent(_)) => {
                Ok(LogPoint { seq: self.seq_at(point.time - Millis(1))?.min(point.seq), ..point })
            }
            Some(When::Seq(_)) | None => Ok(point),
        }
    }

    /// The state at the moment that `at` names, or at present.
    pub fn moment(&self, at: Option<&When>) -> Result<Moment> {
        self.moment_at(self.point(at, "at")?)
    }

    /// The state at a place in the log. It is rebuilt from the nearest snapshot before that place.
    pub fn moment_at(&self, point: LogPoint) -> Result<Moment> {
        Ok(Moment { state: self.reader.state_at(point.seq)?, time: point.time })
    }
}

/// The length of an optional parameter that must not be 0s.
pub(super) fn positive(span: Option<Span>, field: &'static str) -> Result<Option<Millis>> {
    match span {
        Some(Span(Millis::ZERO)) => Err(ReviewError::invalid(field, "this must be longer than 0s")),
        span => Ok(span.map(|Span(length)| length)),
    }
}
