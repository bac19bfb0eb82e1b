//! The units that a column's numbers can be in, as a header or `--map` names them.

use crate::model::Millis;

/// What a column measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Duration,
    Bytes,
    /// CPUs or devices.
    Count,
}

/// The unit of a column's plain numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Time(Millis),
    /// The suffix that makes a number a Kubernetes quantity.
    Suffix(&'static str),
}

impl Measure {
    pub fn of_resource(resource: &str) -> Self {
        let is_bytes = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
        if is_bytes { Self::Bytes } else { Self::Count }
    }

    /// The unit that a word names, in any case.
    pub fn unit(self, word: &str) -> Option<Unit> {
        Some(match (self, word.trim().to_lowercase().as_str()) {
            (Self::Duration, "ms" | "msec" | "millis" | "milliseconds") => Unit::Time(Millis(1)),
            (Self::Duration, "s" | "sec" | "secs" | "second" | "seconds" | "hh:mm:ss" | "h:mm:ss" | "mm:ss") => {
                Unit::Time(Millis::SECOND)
            }
            (Self::Duration, "m" | "min" | "mins" | "minute" | "minutes") => Unit::Time(Millis::MINUTE),
            (Self::Duration, "h" | "hr" | "hrs" | "hour" | "hours" | "hh:mm" | "h:mm") => Unit::Time(Millis::HOUR),
            (Self::Duration, "d" | "day" | "days") => Unit::Time(Millis::DAY),
            (Self::Bytes, "b" | "byte" | "bytes") => Unit::Suffix(""),
            (Self::Bytes, "kb") => Unit::Suffix("k"),
            (Self::Bytes, "mb") => Unit::Suffix("M"),
            (Self::Bytes, "gb") => Unit::Suffix("G"),
            (Self::Bytes, "tb") => Unit::Suffix("T"),
            (Self::Bytes, "ki" | "kib") => Unit::Suffix("Ki"),
            (Self::Bytes, "mi" | "mib") => Unit::Suffix("Mi"),
            (Self::Bytes, "gi" | "gib") => Unit::Suffix("Gi"),
            (Self::Bytes, "ti" | "tib") => Unit::Suffix("Ti"),
            (Self::Count, "count" | "core" | "cores" | "devices" | "#") => Unit::Suffix(""),
            (Self::Count, "m" | "milli" | "millis" | "millicores") => Unit::Suffix("m"),
            (Self::Count, "%" | "percent" | "pct") => Unit::Suffix("e-2"),
            _ => return None,
        })
    }

    /// The units to offer in a message.
    pub fn choices(self) -> &'static str {
        match self {
            Self::Duration => "ms, s, min, h or d",
            Self::Bytes => "bytes, KiB, MiB, GiB, TiB, kB, MB, GB or TB",
            Self::Count => "count, millicores, milli or percent",
        }
    }

    /// Splits a column's name into its stem and what may be its unit: anything in brackets, or a unit as its last word.
    pub fn split_header(self, name: &str) -> Option<(&str, &str)> {
        if let Some(bracketed) = name.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '['])) {
            return Some(bracketed);
        }
        let starts_word = |(index, letter): &(usize, char)| {
            let previous = name[..*index].chars().next_back();
            previous.is_some_and(|last| !last.is_alphanumeric() || (last.is_lowercase() && letter.is_uppercase()))
        };
        let mut splits = name.char_indices().filter(starts_word).map(|(index, _)| name.split_at(index));
        splits.find(|(_, word)| self.unit(word).is_some())
    }
}
