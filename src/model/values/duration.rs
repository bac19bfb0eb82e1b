//! Lengths of time, in Go's syntax, such as `1h30m`, and in days and weeks (rule M1).

use std::{fmt, ops::Add, ops::AddAssign, ops::Sub, str::FromStr, time::Duration};

use crate::model::{Invalid, as_string, quoted};

const NANOS_PER_MILLI: u128 = 1_000_000;
const NANOS_PER_SECOND: u128 = 1000 * NANOS_PER_MILLI;
/// The units that Go accepts, and days and weeks, in nanoseconds. Microseconds may have the micro sign or the Greek mu.
const UNITS: [(&str, u128); 10] = [
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ms", NANOS_PER_MILLI),
    ("s", NANOS_PER_SECOND),
    ("m", 60 * NANOS_PER_SECOND),
    ("h", 3600 * NANOS_PER_SECOND),
    ("d", 86_400 * NANOS_PER_SECOND),
    ("w", 604_800 * NANOS_PER_SECOND),
];

/// A length of time, in milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub i64);

as_string!(Millis, "A duration, such as `90s`, `1h30m` or `7d`");

impl Millis {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// One second.
    pub const SECOND: Self = Self(1000);
    /// One minute.
    pub const MINUTE: Self = Self(60_000);
    /// One hour.
    pub const HOUR: Self = Self(3_600_000);
    /// 24 hours.
    pub const DAY: Self = Self(86_400_000);
    /// The longest duration that Go can hold, about 292 years.
    pub const MAX: Self = Self(i64::MAX / NANOS_PER_MILLI as i64);

    /// This length multiplied by `factor`, saturating.
    pub const fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    /// This length as the standard library's type, without its sign.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.unsigned_abs())
    }

    /// This length in seconds.
    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// This length in its two largest units, for people to read: `3d4h`, `12m5s`.
    pub fn rounded(self) -> String {
        let seconds = self.0 / 1000;
        let parts =
            [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
        let leading = parts.into_iter().skip_while(|(count, _)| *count == 0).take(2);
        let mut text = String::new();
        for (count, unit) in leading {
            if count != 0 {
                text += &format!("{count}{unit}");
            }
        }
        if text.is_empty() { self.to_string() } else { text }
    }
}

/// Sums terms such as `1.5h` and `30m`. Returns `None` if the text is malformed or the sum overflows.
fn nanoseconds(mut text: &str) -> Option<u128> {
    if text == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let (_, nanos_per_unit) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let divisor = 10u128.checked_pow(fraction.len() as u32)?;
        total = total.checked_add(digits.checked_mul(*nanos_per_unit)? / divisor)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

impl FromStr for Millis {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let problem = match nanoseconds(unsigned) {
            None => "is not a duration; write it like 90s, 1h30m or 7d",
            Some(1..) if text.starts_with('-') => "is negative; use 0s or more",
            Some(nanos) if nanos > i64::MAX as u128 => "is too long; use at most 292 years",
            Some(nanos) => return Ok(Self((nanos / NANOS_PER_MILLI) as i64)),
        };
        Err(Invalid(format!("{} {problem}", quoted(text))))
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let parts =
            [(self.0 / 3_600_000, "h"), (self.0 / 60_000 % 60, "m"), (self.0 / 1000 % 60, "s"), (self.0 % 1000, "ms")];
        for (count, unit) in parts {
            if count != 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn m1_a_duration_is_written_as_in_go() {
        let table = [
            ("0", "0s"),
            ("90s", "1m30s"),
            ("1.5h", "1h30m"),
            ("30m1h", "1h30m"),
            ("1w1d", "192h"),
            ("1500ms", "1s500ms"),
            ("1999µs", "1ms"),
        ];
        for (typed, shown) in table {
            assert_eq!(typed.parse::<Millis>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn m1_a_bad_duration_is_refused_with_its_reason() {
        let table = [
            ("", "is not a duration"),
            ("90", "is not a duration"),
            ("1h30", "is not a duration"),
            ("1.2.3s", "is not a duration"),
            ("-1s", "is negative"),
            ("2562048h", "is too long"),
        ];
        for (typed, reason) in table {
            let error = typed.parse::<Millis>().unwrap_err();
            assert!(error.0.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_rounded_duration_keeps_its_two_largest_units() {
        for (exact, rounded) in [("76h5m", "3d4h"), ("12m5s9ms", "12m5s"), ("24h5m", "1d"), ("250ms", "250ms")] {
            assert_eq!(exact.parse::<Millis>().unwrap().rounded(), rounded);
        }
    }
}
