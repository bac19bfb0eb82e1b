//! Log time, durations and sequence numbers.

use std::{
    fmt,
    ops::{Add, AddAssign, Sub},
    str::FromStr,
};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Invalid, as_string, quoted};

/// The place of an event in the log. The first event is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Seq(pub u64);

impl Seq {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Milliseconds since the Unix epoch, in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

as_string!(Time, "An RFC 3339 time in UTC");

impl Time {
    /// The first multiple of `interval` after this time.
    pub fn next_multiple(self, interval: Millis) -> Self {
        Self(self.0 - self.0.rem_euclid(interval.0)) + interval
    }

    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    /// Reads an ISO 8601 date or time. One without an offset is in `zone`.
    pub fn parse_in(text: &str, zone: &TimeZone) -> Result<Self, Invalid> {
        let (text, zone) = text.strip_suffix(" UTC").map_or((text, zone.clone()), |time| (time, TimeZone::UTC));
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

/// A length of time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub i64);

as_string!(Millis, "A Go duration, such as `90s` or `1h30m`");

const NANOS_PER_MILLI: u128 = 1_000_000;
const NANOS_PER_SECOND: u128 = 1000 * NANOS_PER_MILLI;
const GO_UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ms", NANOS_PER_MILLI),
    ("s", NANOS_PER_SECOND),
    ("m", 60 * NANOS_PER_SECOND),
    ("h", 3600 * NANOS_PER_SECOND),
];
const CALENDAR_UNITS: [(&str, u128); 2] = [("d", 86_400 * NANOS_PER_SECOND), ("w", 604_800 * NANOS_PER_SECOND)];

impl Millis {
    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.unsigned_abs())
    }

    pub const ZERO: Self = Self(0);
    pub const SECOND: Self = Self(1000);
    pub const MINUTE: Self = Self(60_000);
    pub const HOUR: Self = Self(3_600_000);
    pub const DAY: Self = Self(86_400_000);
    /// Go's limit, about 292 years.
    pub const MAX: Self = Self(i64::MAX / NANOS_PER_MILLI as i64);

    pub const fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// A Go duration that may also count days and weeks. Manifests may not: Kueue would refuse them.
    pub fn parse_with_days(text: &str) -> Result<Self, Invalid> {
        Self::parse(text, &CALENDAR_UNITS, "90s, 1h30m or 7d")
    }

    fn parse(text: &str, more_units: &[(&str, u128)], examples: &str) -> Result<Self, Invalid> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let problem = match nanoseconds(unsigned, more_units) {
            None => format!("is not a duration; write it like {examples}"),
            Some(1..) if text.starts_with('-') => "is negative; use 0s or more".into(),
            Some(nanos) if nanos > i64::MAX as u128 => "is too long; use at most 292 years".into(),
            Some(nanos) => return Ok(Self((nanos / NANOS_PER_MILLI) as i64)),
        };
        Err(Invalid(format!("{} {problem}", quoted(text))))
    }

    /// The two leading units, for people: `3d4h`, `12m5s`.
    pub fn rounded(self) -> String {
        let seconds = self.0 / 1000;
        let parts =
            [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
        let leading = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count != 0);
        let text: String = leading.map(|(count, unit)| format!("{count}{unit}")).collect();
        if text.is_empty() { self.to_string() } else { text }
    }
}

fn nanoseconds(mut text: &str, more_units: &[(&str, u128)]) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
        let (_, per_unit) = GO_UNITS.iter().chain(more_units).find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        total = total.checked_add(digits.checked_mul(*per_unit)? / 10u128.checked_pow(fraction.len() as u32)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

impl FromStr for Millis {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text, &[], "90s, 1h30m or 168h (there is no unit for days)")
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let parts =
            [(self.0 / 3_600_000, "h"), (self.0 / 60_000 % 60, "m"), (self.0 / 1000 % 60, "s"), (self.0 % 1000, "ms")];
        parts.iter().filter(|(count, _)| *count != 0).try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl Add for Millis {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Millis {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Millis {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}
