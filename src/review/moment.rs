//! How people name a moment, and the state at it.

use std::{fmt, str::FromStr, sync::Arc};

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};

use super::{Result, Review, ReviewError};
use crate::{
    model::{Event, EventType, Invalid, Millis, Seq, Time, as_string, quoted},
    state::{Refold, State},
    store::projections::{Direction, IndexTerm},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum When {
    Seq(Seq),
    Ago(Millis),
    /// As typed, for a time without an offset depends on the zone that the question is asked in.
    Typed(String),
}

as_string!(When, "An RFC 3339 time, a date, a sequence number, `now`, or a span such as `2h ago`");

impl FromStr for When {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let (text, lower) = (text.trim(), text.trim().to_lowercase());
        if lower == "now" {
            return Ok(Self::Ago(Millis::ZERO));
        }
        if let Some(span) = lower.strip_suffix("ago") {
            return span.parse().map(|Span(span)| Self::Ago(span));
        }
        if let Ok(seq @ 0..) = text.parse::<i64>() {
            return Ok(Self::Seq(Seq(seq.unsigned_abs())));
        }
        // A `+` that is not escaped in a URL arrives as a space.
        let spellings = [Some(text.to_owned()), text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"))];
        spellings.into_iter().flatten().find(|text| text.parse::<Time>().is_ok()).map(Self::Typed).ok_or_else(|| {
            let forms = "2026-01-31T09:30:00Z, 2026-01-31, `2h ago` or a sequence number";
            Invalid(format!("{} is not a moment; write it like {forms}", quoted(text)))
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seq(seq) => seq.fmt(f),
            Self::Ago(span) => write!(f, "{span} ago"),
            Self::Typed(text) => f.write_str(text),
        }
    }
}

impl From<Time> for When {
    fn from(time: Time) -> Self {
        Self::Typed(time.to_string())
    }
}

impl When {
    /// Reads a time without an offset as one of `zone`.
    pub fn in_zone(self, zone: &TimeZone) -> Self {
        match &self {
            Self::Typed(text) => Time::parse_in(text, zone).map_or(self, |time| Self::Typed(time.to_string())),
            _ => self,
        }
    }
}

/// A length of time as people type it in a question: `90s`, `7d`, `2 hours`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, utoipa::ToSchema)]
#[schema(value_type = String, examples("1h", "7d"))]
pub struct Span(pub Millis);

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let words = [("second", "s"), ("minute", "m"), ("min", "m"), ("hour", "h"), ("day", "d"), ("week", "w")];
        let short = words.iter().fold(text.replace(' ', ""), |text, (word, unit)| {
            text.replace(&format!("{word}s"), unit).replace(word, unit)
        });
        Millis::parse_with_days(&short).or_else(|_| Millis::parse_with_days(text)).map(Self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Span {
    pub(super) fn positive(span: Option<Self>, field: &'static str) -> Result<Option<Millis>> {
        match span {
            Some(Self(Millis::ZERO)) => Err(ReviewError::invalid(field, "this must be longer than 0s")),
            span => Ok(span.map(|Self(span)| span)),
        }
    }
}

/// A place in the log: the end of an entry, and a time from that entry's up to the next's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, utoipa::ToSchema)]
pub struct Point {
    pub time: Time,
    pub seq: Seq,
}

pub struct Moment {
    pub state: Arc<State>,
    pub time: Time,
}

impl Review<'_> {
    /// Without `when`, the present. A time that has not come yet is the present too.
    pub fn point(&self, when: Option<&When>, field: &'static str) -> Result<Point> {
        let (log, head) = (self.view.log(), self.view.latest().seq());
        let time = match when {
            None => self.now,
            Some(When::Ago(span)) => self.now - *span,
            Some(When::Typed(text)) => {
                text.parse::<Time>().map_err(|invalid| ReviewError::invalid(field, invalid))?.min(self.now)
            }
            Some(When::Seq(Seq(0))) => return Ok(Point { time: self.view.latest().started(), seq: Seq(0) }),
            Some(When::Seq(seq)) => {
                let record = log
                    .cursor()
                    .record(*seq)?
                    .filter(|_| *seq <= head)
                    .map(|record| Point { time: record.time, seq: record.last });
                return record.ok_or_else(|| {
                    ReviewError::invalid(field, format!("the log ends at event {head}, before event {seq}"))
                });
            }
        };
        let seq = if time >= self.view.latest().time() { head } else { log.seq_at(time)?.min(head) };
        Ok(Point { time, seq })
    }

    /// The two ends of a span of the log. Without `from`, it begins `default` before `to`, or with the log.
    pub fn span(&self, from: Option<&When>, to: Option<&When>, default: Option<Millis>) -> Result<(Point, Point)> {
        let (to, started) = (self.point(to, "to")?, self.view.latest().started());
        let from = match (from, default.map(|length| to.time - length).filter(|time| *time > started)) {
            (Some(from), _) => self.point(Some(from), "from")?,
            (None, Some(time)) => Point { time, seq: self.view.log().seq_at(time)? },
            (None, None) => Point { time: started.min(to.time), seq: Seq(0) },
        };
        if from > to {
            return Err(ReviewError::invalid(
                "from",
                format!("{} is after `to`, which is {}; swap them", from.time, to.time),
            ));
        }
        Ok((from, to))
    }

    pub fn moment(&self, at: Option<&When>) -> Result<Moment> {
        self.moment_at(self.point(at, "at")?)
    }

    pub fn moment_at(&self, point: Point) -> Result<Moment> {
        Ok(Moment { state: self.view.state_at(point.seq)?, time: point.time })
    }

    /// The state as it would be if its history had always had other half-lives.
    pub fn refolded(&self, state: &State, mut refold: Refold) -> Result<State> {
        for found in self.checked(self.view.find(
            IndexTerm::Type(EventType::UsageSampled),
            Seq::FIRST..=state.seq(),
            Direction::OldestFirst,
        )) {
            let found = found?;
            if let Event::UsageSampled(sample) = found.event() {
                refold.add(sample, found.entry().rules);
            }
        }
        Ok(refold.replace_history_of(state))
    }
}
