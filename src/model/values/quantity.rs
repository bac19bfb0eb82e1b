//! Kubernetes quantities, such as `500m` or `64Gi`, parsed exactly (rule M1).

use std::{fmt, str::FromStr};

use crate::model::{Invalid, ResourceName, as_string, quoted};

/// A count of a resource: thousandths for `cpu`, whole units for everything else.
pub type Amount = i64;

/// The billionths in one.
const NANOS: i128 = 1_000_000_000;
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS;
const MAX_TEXT_LENGTH: usize = 100;
/// The suffixes for 1024, 1024² and so on.
pub(super) const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The suffixes for 10⁻⁹, 10⁻⁶ and so on.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An exact number that is not negative, kept in billionths and rounded up. It saturates at 2^63 − 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

as_string!(Quantity, "A Kubernetes quantity, such as `4`, `500m` or `64Gi`");

impl Quantity {
    /// The quantity 0.
    pub const ZERO: Self = Self(0);
    /// One billionth, the smallest quantity above 0.
    pub const NANO: Self = Self(1);
    /// The quantity 1.
    pub const ONE: Self = Self(NANOS);

    /// The quantity that an amount of the resource stands for.
    pub fn of(resource: &ResourceName, amount: Amount) -> Self {
        Self(i128::from(amount) * nanos_per_unit(resource))
    }

    /// Whether this is a fraction of a resource that cannot be divided, such as half a GPU (rule M1).
    pub fn is_fraction_of_device(self, resource: &ResourceName) -> bool {
        // Kubernetes takes fractions of these. Their units are so small that rounding up does no harm.
        let name = resource.as_str();
        let is_divisible = matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
        !is_divisible && self.0 % NANOS != 0
    }

    /// The amount of the resource that a request for this quantity takes: rounded up, and saturating.
    pub fn amount(self, resource: &ResourceName) -> Amount {
        let unit = nanos_per_unit(resource);
        Amount::try_from((self.0 + unit - 1) / unit).unwrap_or(Amount::MAX)
    }

    /// The amount of the resource that a quota of this quantity gives, or `None` if it is so large that it means
    /// unlimited.
    pub fn quota(self, resource: &ResourceName) -> Option<Amount> {
        let units_per_whole = (NANOS / nanos_per_unit(resource)) as Amount;
        // The largest whole number that an amount can hold. For `cpu`, that is a whole number of cores.
        let unlimited = Amount::MAX / units_per_whole * units_per_whole;
        let amount = self.amount(resource);
        (amount < unlimited).then_some(amount)
    }

    /// The sum of two quantities. It saturates at the largest quantity that can be written.
    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).min(MAX_NANOS))
    }

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / NANOS as f64
    }
}

/// The billionths in one unit of an [`Amount`] of the resource.
fn nanos_per_unit(resource: &ResourceName) -> i128 {
    if resource.as_str() == "cpu" { NANOS / 1000 } else { NANOS }
}

impl FromStr for Quantity {
    type Err = Invalid;

    /// Works on the decimal digits, because a float would round and the number may not fit any integer.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed =
            || Invalid(format!("{} is not a quantity; write it like 4, 1.5, 500m, 2k or 64Gi", quoted(text)));
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_length = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_length);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.len() > MAX_TEXT_LENGTH || fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(malformed());
        }
        let multiplier = SuffixMultiplier::of(suffix).ok_or_else(malformed)?;

        let mut digits: Vec<u32> =
            whole.bytes().chain(fraction.bytes()).rev().map(|byte| u32::from(byte - b'0')).collect();
        for _ in 0..multiplier.power_of_1024 {
            multiply(&mut digits, 1024);
        }
        // Nine more places turn the number into billionths.
        let exponent = i64::from(multiplier.power_of_ten) + 9 - fraction.len() as i64;
        let nanos = round_up(&digits, exponent);
        if nanos > 0 && text.starts_with('-') {
            return Err(Invalid(format!("{} is negative; use 0 or more", quoted(text))));
        }
        Ok(Self(nanos))
    }
}

/// The factor that a suffix such as `Gi`, `m` or `e3` stands for.
struct SuffixMultiplier {
    power_of_1024: usize,
    power_of_ten: i32,
}

impl SuffixMultiplier {
    fn of(suffix: &str) -> Option<Self> {
        if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Some(Self { power_of_1024: index + 1, power_of_ten: 0 });
        }
        let power_of_ten = match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
            Some(index) => index as i32 * 3 - 9,
            None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
        };
        Some(Self { power_of_1024: 0, power_of_ten })
    }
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

/// Computes `digits × 10^exponent`, rounded up and saturating. The least significant digit comes first.
fn round_up(digits: &[u32], exponent: i64) -> i128 {
    let decimal_places = (-exponent).clamp(0, digits.len() as i64) as usize;
    let (fraction, whole) = digits.split_at(decimal_places);
    // Forty zeros saturate any number but 0, so a huge exponent needs no more.
    let zeros = std::iter::repeat_n(&0, exponent.clamp(0, 40) as usize);
    let mut value = 0;
    for digit in whole.iter().rev().chain(zeros) {
        value = (value * 10 + i128::from(*digit)).min(MAX_NANOS);
    }
    if fraction.iter().any(|digit| *digit > 0) {
        value += 1;
    }
    value.min(MAX_NANOS)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0 / NANOS;
        let fraction = self.0 % NANOS;
        if fraction != 0 {
            return write!(f, "{whole}.{}", format!("{fraction:09}").trim_end_matches('0'));
        }
        let power_of_1024 = (whole.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len());
        // `Ki` is left out: 1024 GPUs should read as a count.
        if whole == 0 || power_of_1024 < 2 {
            return write!(f, "{whole}");
        }
        write!(f, "{}{}", whole >> (10 * power_of_1024), BINARY_SUFFIXES[power_of_1024 - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn m1_a_quantity_is_read_exactly_in_every_spelling() {
        let table = [
            ("4", "4"),
            ("+4", "4"),
            ("-0", "0"),
            ("1.5", "1.5"),
            (".5", "0.5"),
            ("500m", "0.5"),
            ("2k", "2000"),
            ("1e3", "1000"),
            ("1E-2", "0.01"),
            ("1Ki", "1024"),
            ("64Gi", "64Gi"),
            ("1.5Gi", "1536Mi"),
            ("9007199254740993", "9007199254740993"),
            ("1e-30", "0.000000001"),
        ];
        for (typed, shown) in table {
            assert_eq!(quantity(typed).to_string(), shown, "{typed}");
            assert_eq!(quantity(shown), quantity(typed), "{typed}");
        }
    }

    #[test]
    fn m1_a_malformed_or_negative_quantity_is_refused() {
        for text in ["", ".", "Gi", "1.2.3", "1 Gi", "1GB", "1K", "1e", "NaN", "-1", &"1".repeat(101)] {
            assert!(text.parse::<Quantity>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn m1_cpu_is_counted_in_thousandths_and_the_rest_in_whole_units_rounded_up() {
        let table = [("cpu", "1.5", 1500), ("cpu", "100u", 1), ("memory", "1Ki", 1024), ("nvidia.com/gpu", "500m", 1)];
        for (resource, text, amount) in table {
            assert_eq!(quantity(text).amount(&ResourceName::trusted(resource)), amount, "{text} of {resource}");
        }
    }

    #[test]
    fn m1_a_huge_request_saturates_and_a_huge_quota_is_unlimited() {
        for resource in ["cpu", "memory"].map(ResourceName::trusted) {
            assert_eq!(quantity("1e2000000000").amount(&resource), Amount::MAX);
            assert_eq!(quantity("9223372036854775807").quota(&resource), None);
        }
        assert_eq!(quantity("9223372036854775806").quota(&ResourceName::trusted("memory")), Some(Amount::MAX - 1));
    }
}
