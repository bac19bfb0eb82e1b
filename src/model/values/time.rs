//! Points in time.

use std::{fmt, ops::Add, ops::Sub, str::FromStr};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use crate::model::{Invalid, Millis, as_string, quoted};

/// A point in time, as milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

as_string!(Time, "An RFC 3339 time in UTC");

impl Time {
    /// The first multiple of `interval` after this time.
    pub fn next_multiple(self, interval: Millis) -> Self {
        Self(self.0 - self.0.rem_euclid(interval.0)) + interval
    }

    /// This time, rounded down to a whole second.
    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }

    /// This time as a `jiff` timestamp, clamped to the range that `jiff` supports.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    /// Reads an ISO 8601 date or time. Text that has no offset, and does not end in ` UTC`, is taken to be in `zone`.
    pub fn parse_in(text: &str, zone: &TimeZone) -> Result<Self, Invalid> {
        let (text, zone) = match text.strip_suffix(" UTC") {
            Some(time) => (time, TimeZone::UTC),
            None => (text, zone.clone()),
        };
        let timestamp = text.parse::<Timestamp>().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?));
        timestamp
            .map(Self::from)
            .map_err(|_| Invalid(format!("{} is not a time; write it like 2026-01-31T09:30:00Z", quoted(text))))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse_in(text, &TimeZone::UTC)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 == 0 { write!(f, "{}", self.timestamp()) } else { write!(f, "{:.3}", self.timestamp()) }
    }
}

impl Add<Millis> for Time {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Millis> for Time {
    type Output = Self;

    fn sub(self, span: Millis) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Time {
    type Output = Millis;

    fn sub(self, earlier: Self) -> Millis {
        Millis(self.0.saturating_sub(earlier.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_an_offset_is_in_the_given_zone_and_is_shown_in_utc() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let table = [
            ("2026-01-31T09:30:00", "2026-01-31T07:30:00Z"),
            ("2026-01-31", "2026-01-30T22:00:00Z"),
            ("2026-01-31 09:30:00 UTC", "2026-01-31T09:30:00Z"),
            ("2026-01-31T09:30:00.25+01:00", "2026-01-31T08:30:00.250Z"),
        ];
        for (typed, shown) in table {
            assert_eq!(Time::parse_in(typed, &zone).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn h2_the_next_multiple_of_an_interval_is_strictly_later() {
        for (time, next) in [(-1, 0), (0, 1000), (999, 1000), (1000, 2000)] {
            assert_eq!(Time(time).next_multiple(Millis::SECOND), Time(next));
        }
    }
}
