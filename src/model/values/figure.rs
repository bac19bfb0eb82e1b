//! Measurements as people read them: floats in cores, bytes or devices.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::quantity::BINARY_SUFFIXES;
use crate::model::ResourceName;

/// A number. For a resource, it is in cores, bytes or devices. `null` means unlimited or infinite.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, ToSchema)]
#[schema(value_type = Option<f64>)]
pub struct Figure(pub f64);

/// A figure for each resource.
pub type Figures = BTreeMap<ResourceName, Figure>;

impl ResourceName {
    /// Converts a number of the units in which the resource is counted to cores, bytes or devices.
    pub fn to_figure(&self, amount: f64) -> Figure {
        Figure(if self.as_str() == "cpu" { amount / 1000.0 } else { amount })
    }

    /// Converts cores, bytes or devices to the units in which the resource is counted. It undoes [`Self::to_figure`].
    pub(in crate::model) fn counted(&self, figure: Figure) -> f64 {
        if self.as_str() == "cpu" { figure.0 * 1000.0 } else { figure.0 }
    }
}

impl Serialize for Figure {
    /// Writes a whole number without a decimal point. JSON has no infinity, so that becomes `null`.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let whole = self.0 as i64;
        if whole as f64 == self.0 { serializer.serialize_i64(whole) } else { serializer.serialize_f64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Figure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or(f64::INFINITY)))
    }
}

/// A smaller number could be a count of devices or cores, so it is written out in full.
const SMALLEST_SHOWN_AS_SIZE: f64 = 64.0 * 1024.0 * 1024.0;

impl Figure {
    /// The number and the suffix with which the figure is shown.
    fn in_largest_unit(self) -> (f64, &'static str) {
        if self.0 >= SMALLEST_SHOWN_AS_SIZE {
            for (index, suffix) in BINARY_SUFFIXES.iter().enumerate().rev() {
                let unit = (1u64 << (10 * (index + 1))) as f64;
                if self.0 >= unit {
                    return (self.0 / unit, suffix);
                }
            }
        }
        (self.0, "")
    }
}

impl fmt::Display for Figure {
    /// Rounds to two decimals, unless three are exact, as they are for millicores. Sizes get a binary suffix.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_infinite() {
            return f.write_str("unlimited");
        }
        let (value, suffix) = self.in_largest_unit();
        let thousandths = value * 1000.0;
        let is_exact_in_thousandths = (thousandths - thousandths.round()).abs() < 1e-6;
        let decimals = if suffix.is_empty() && is_exact_in_thousandths { 3 } else { 2 };
        write!(f, "{}{suffix}", format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_rounded_for_people_and_only_a_large_one_is_a_size() {
        let mebibyte = 1024.0 * 1024.0;
        let table = [
            (0.0, "0"),
            (100.0, "100"),
            (0.125, "0.125"),
            (2.0 / 3.0, "0.67"),
            (mebibyte, "1048576"),
            (64.0 * mebibyte, "64Mi"),
            (1536.0 * mebibyte, "1.5Gi"),
            (f64::INFINITY, "unlimited"),
        ];
        for (value, shown) in table {
            assert_eq!(Figure(value).to_string(), shown);
        }
    }

    #[test]
    fn an_infinite_figure_is_null_in_json() {
        for (value, json) in [(f64::INFINITY, "null"), (4.0, "4"), (0.5, "0.5")] {
            assert_eq!(serde_json::to_string(&Figure(value)).unwrap(), json);
            assert_eq!(serde_json::from_str::<Figure>(json).unwrap(), Figure(value));
        }
    }
}
