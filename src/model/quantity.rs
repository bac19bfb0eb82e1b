//! Kubernetes quantities, parsed exactly (rule M1).

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{Invalid, ResourceName, as_string, quoted};

/// A count of a resource: thousandths for `cpu`, whole units for everything else.
pub type Amount = i64;

const NANOS: i128 = 1_000_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS;
const MAX_LENGTH: usize = 100;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A number that is not negative, in billionths, rounded up. It saturates at 2^63 − 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

as_string!(Quantity, "A Kubernetes quantity, such as `4`, `500m` or `64Gi`");

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const NANO: Self = Self(1);
    pub const ONE: Self = Self(NANOS);

    pub fn of(resource: &ResourceName, amount: Amount) -> Self {
        Self(i128::from(amount) * resource.nanos_per_unit())
    }

    /// As a request: rounded up, and saturating.
    pub fn amount(self, resource: &ResourceName) -> Amount {
        let unit = resource.nanos_per_unit();
        Amount::try_from((self.0 + unit - 1) / unit).unwrap_or(Amount::MAX)
    }

    /// As a quota: `None` if it is so large that it means unlimited.
    pub fn quota(self, resource: &ResourceName) -> Option<Amount> {
        let per_whole = (NANOS / resource.nanos_per_unit()) as Amount;
        Some(self.amount(resource)).filter(|amount| *amount < Amount::MAX / per_whole * per_whole)
    }

    /// Saturates at the largest quantity that can be written.
    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).min(i128::from(Amount::MAX) * NANOS))
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / NANOS as f64
    }
}

impl ResourceName {
    fn nanos_per_unit(&self) -> i128 {
        if self.as_str() == "cpu" { NANOS / 1000 } else { NANOS }
    }

    /// Converts a count to the unit that people use: cores, bytes or devices.
    pub fn natural(&self, amount: f64) -> Figure {
        Figure(if self.as_str() == "cpu" { amount / 1000.0 } else { amount })
    }

    /// Converts a figure in cores, bytes or devices to a count. It is the inverse of [`Self::natural`].
    pub(super) fn counted(&self, figure: Figure) -> f64 {
        if self.as_str() == "cpu" { figure.0 * 1000.0 } else { figure.0 }
    }
}

impl FromStr for Quantity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed =
            || Invalid(format!("{} is not a quantity; write it like 4, 1.5, 500m, 2k or 64Gi", quoted(text)));
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_length = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_length);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.len() > MAX_LENGTH || fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(malformed());
        }
        let (kibis, exponent) = scale(suffix).ok_or_else(malformed)?;
        let mut digits: Vec<u32> = whole.bytes().chain(fraction.bytes()).rev().map(|d| u32::from(d - b'0')).collect();
        for _ in 0..kibis {
            multiply(&mut digits, 1024);
        }
        let nanos = round_up(&digits, i64::from(exponent) + 9 - fraction.len() as i64);
        if nanos > 0 && text.starts_with('-') {
            return Err(Invalid(format!("{} is negative; use 0 or more", quoted(text))));
        }
        Ok(Self(nanos))
    }
}

/// The powers of 1024 and of 10 that a suffix stands for.
fn scale(suffix: &str) -> Option<(usize, i32)> {
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((index + 1, 0));
    }
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((0, index as i32 * 3 - 9));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

/// Long multiplication of decimal digits, least significant first.
fn multiply(digits: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in digits.iter_mut() {
        carry += *digit * factor;
        *digit = carry % 10;
        carry /= 10;
    }
    while carry > 0 {
        digits.push(carry % 10);
        carry /= 10;
    }
}

/// `digits × 10^exponent`, rounded up and saturating.
fn round_up(digits: &[u32], exponent: i64) -> i128 {
    let (dropped, kept) = digits.split_at((-exponent).clamp(0, digits.len() as i64) as usize);
    let zeros = std::iter::repeat_n(&0, exponent.clamp(0, 40) as usize);
    let value = kept.iter().rev().chain(zeros).fold(0, |value, digit| (value * 10 + i128::from(*digit)).min(MAX_NANOS));
    (value + i128::from(dropped.iter().any(|digit| *digit > 0))).min(MAX_NANOS)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (whole, fraction) = (self.0 / NANOS, self.0 % NANOS);
        if fraction != 0 {
            return write!(f, "{whole}.{}", format!("{fraction:09}").trim_end_matches('0'));
        }
        // `Ki` is left out: 1024 GPUs should read as a count.
        match (whole.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len()) {
            kibis if whole != 0 && kibis >= 2 => write!(f, "{}{}", whole >> (10 * kibis), BINARY_SUFFIXES[kibis - 1]),
            _ => write!(f, "{whole}"),
        }
    }
}

/// A measurement in natural units: cores, bytes or devices. `null` stands for an unlimited one.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, ToSchema)]
#[schema(value_type = Option<f64>)]
pub struct Figure(pub f64);

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i64;
        if whole as f64 == self.0 { serializer.serialize_i64(whole) } else { serializer.serialize_f64(self.0) }
    }
}

impl<'de> serde::Deserialize<'de> for Figure {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or(f64::INFINITY)))
    }
}

impl fmt::Display for Figure {
    /// Rounded for people: two decimals at most, unless three are exact, as of millicores. Sizes are in binary units.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_infinite() {
            return f.write_str("unlimited");
        }
        let scaled = |kibis: usize| self.0 / (1u64 << (10 * kibis)) as f64;
        let large = (2..=BINARY_SUFFIXES.len()).rev().find(|kibis| scaled(*kibis) >= 1.0 && scaled(2) >= 64.0);
        let (value, suffix) = large.map_or((self.0, ""), |kibis| (scaled(kibis), BINARY_SUFFIXES[kibis - 1]));
        let decimals =
            if suffix.is_empty() && (value * 1000.0 - (value * 1000.0).round()).abs() < 1e-6 { 3 } else { 2 };
        write!(f, "{}{suffix}", format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.'))
    }
}

/// A figure for each resource.
pub type Figures = BTreeMap<ResourceName, Figure>;
