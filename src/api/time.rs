//! How people name a moment or a length of time.

use std::{fmt, str::FromStr};

use jiff::{civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{Invalid, Millis, Seq, Time, as_string, quoted};

/// A moment, as a question names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum When {
    /// The end of the entry that holds this event.
    Seq(Seq),
    /// So long before the present.
    Ago(Millis),
    /// A time as it was typed. One without an offset depends on the zone that the question is asked in.
    Typed(String),
    /// A time of today or of yesterday.
    Recent(RecentTime),
}

/// A time of day on the day of the present, or on the day before.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecentTime {
    is_yesterday: bool,
    time_of_day: civil::Time,
    zone: TimeZone,
}

impl RecentTime {
    /// Reads `today` or `yesterday`, alone for the start of that day, or with a time such as `14:30`.
    fn read(text: &str) -> Option<Self> {
        let (day, time_of_day) = text.split_once(' ').unwrap_or((text, "00:00"));
        let is_yesterday = ["today", "yesterday"].iter().position(|word| *word == day)? == 1;
        Some(Self {
            is_yesterday,
            time_of_day: format!("{:0>5}", time_of_day.trim()).parse().ok()?,
            zone: TimeZone::UTC,
        })
    }

    /// The time that this is when it is `now`.
    pub fn as_of(&self, now: Time) -> Time {
        let today = self.zone.to_datetime(now.timestamp()).date();
        let day = if self.is_yesterday { today.yesterday().unwrap_or(today) } else { today };
        self.zone.to_timestamp(day.to_datetime(self.time_of_day)).map_or(now, Time::from)
    }
}

as_string!(When, "An RFC 3339 time, a date, a sequence number, `now`, `yesterday`, or a span such as `2h ago`");

impl FromStr for When {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let lower = text.to_lowercase();
        if lower == "now" {
            return Ok(Self::Ago(Millis::ZERO));
        }
        if let Some(recent) = RecentTime::read(&lower) {
            return Ok(Self::Recent(recent));
        }
        if let Some(span) = lower.strip_suffix("ago") {
            return span.parse().map(|Span(span)| Self::Ago(span));
        }
        if let Ok(seq @ 0..) = text.parse::<i64>() {
            return Ok(Self::Seq(Seq(seq.unsigned_abs())));
        }
        if text.parse::<Time>().is_ok() {
            return Ok(Self::Typed(text.into()));
        }
        // A `+` that is not escaped in a URL arrives as a space.
        if let Some((time, offset)) = text.rsplit_once(' ') {
            let with_plus = format!("{time}+{offset}");
            if with_plus.parse::<Time>().is_ok() {
                return Ok(Self::Typed(with_plus));
            }
        }
        let forms = "2026-01-31T09:30:00Z, 2026-01-31, `yesterday 14:30`, `2h ago` or a sequence number";
        Err(Invalid(format!("{} is not a moment; write it like {forms}", quoted(text))))
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seq(seq) => seq.fmt(f),
            Self::Ago(span) => write!(f, "{span} ago"),
            Self::Typed(text) => f.write_str(text),
            Self::Recent(RecentTime { is_yesterday, time_of_day, .. }) => {
                write!(f, "{} {time_of_day}", if *is_yesterday { "yesterday" } else { "today" })
            }
        }
    }
}

impl From<Time> for When {
    fn from(time: Time) -> Self {
        Self::Typed(time.to_string())
    }
}

impl When {
    /// Reads a time without an offset as a time of `zone`.
    pub fn in_zone(self, zone: &TimeZone) -> Self {
        match &self {
            Self::Typed(text) => Time::parse_in(text, zone).map_or(self, Self::from),
            Self::Recent(recent) => Self::Recent(RecentTime { zone: zone.clone(), ..*recent }),
            Self::Seq(_) | Self::Ago(_) => self,
        }
    }
}

/// A length of time as people type it in a question: `90s`, `7d`, `2 hours`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Millis);

as_string!(Span, "A length of time, such as `90s`, `1h30m`, `7d` or `2 hours`");

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let units = [("second", "s"), ("minute", "m"), ("min", "m"), ("hour", "h"), ("day", "d"), ("week", "w")];
        let mut short = text.replace(' ', "");
        for (word, unit) in units {
            short = short.replace(&format!("{word}s"), unit).replace(word, unit);
        }
        // The second reading fails too, but its message quotes the text as it was typed.
        short.parse().or_else(|_| text.parse()).map(Self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct LogPoint {
    /// A time from that of the event `seq` up to that of the next event.
    pub time: Time,
    /// The last event up to that time. It is the last event of an entry.
    pub seq: Seq,
}

/// The query of a call that reads one thing at one moment.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AtQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
}

/// Finds a time zone by its name in the IANA database.
pub fn time_zone(name: &str) -> Result<TimeZone, Invalid> {
    TimeZone::get(name)
        .map_err(|_| Invalid(format!("{} is not a time zone; write it like Europe/Berlin", quoted(name))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_read_in_every_form_that_people_type() {
        for (text, expected) in [
            (" NOW ", When::Ago(Millis::ZERO)),
            ("2 hours ago", When::Ago(Millis::HOUR.times(2))),
            ("1w ago", When::Ago(Millis::DAY.times(7))),
            ("42", When::Seq(Seq(42))),
            ("2026-01-31T09:30:00 02:00", When::Typed("2026-01-31T09:30:00+02:00".into())),
        ] {
            assert_eq!(text.parse(), Ok(expected.clone()), "{text}");
            assert_eq!(expected.to_string().parse(), Ok(expected));
        }
        assert!("tomorrow".parse::<When>().is_err());
    }

    #[test]
    fn yesterday_is_a_day_of_the_zone_that_is_asked_about() {
        let now = "2026-03-01T01:00:00Z".parse().unwrap();
        for (text, hours_east, expected) in [
            ("Yesterday", 0, "2026-02-28T00:00:00Z"),
            ("yesterday 3:12", 0, "2026-02-28T03:12:00Z"),
            ("today", -5, "2026-02-28T05:00:00Z"),
        ] {
            let sent_again: When = text.parse::<When>().unwrap().to_string().parse().unwrap();
            let When::Recent(recent) = sent_again.in_zone(&TimeZone::fixed(jiff::tz::offset(hours_east))) else {
                panic!("{text}");
            };
            assert_eq!(recent.as_of(now).to_string(), expected);
        }
    }
}
