//! How an export writes the stored values that JSON has no exact form for.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Writes a time in milliseconds as RFC 3339.
pub mod time {
    use super::{Deserialize, Deserializer, Serialize, Serializer};
    use crate::model::Time;

    /// Writes the value for an export.
    pub fn serialize<S: Serializer>(millis: &i64, serializer: S) -> Result<S::Ok, S::Error> {
        Time(*millis).serialize(serializer)
    }

    /// Reads the value from an export.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
        Time::deserialize(deserializer).map(|time| time.0)
    }
}

/// Writes a 128-bit number as a string of digits.
pub mod digits {
    use super::{Deserialize, Deserializer, Error, Serializer};

    /// Writes the value for an export.
    pub fn serialize<S: Serializer>(number: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    /// Reads the value from an export.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// Writes a finite float as a number, and any other as its bits in hexadecimal.
pub mod float {
    use serde_json::Value;

    use super::{Deserialize, Deserializer, Error, Serializer};

    /// Writes the value for an export.
    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        if number.is_finite() {
            serializer.serialize_f64(*number)
        } else {
            serializer.collect_str(&format_args!("{:x}", number.to_bits()))
        }
    }

    /// Reads the value from an export.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let from_bits = || u64::from_str_radix(value.as_str()?, 16).ok().map(f64::from_bits);
        value.as_f64().or_else(from_bits).ok_or_else(|| D::Error::custom("a share is not a number"))
    }
}

/// Writes stored JSON as itself, and not as a string.
pub mod embedded {
    use std::borrow::Cow;

    use serde_json::Value;

    use super::{Deserialize, Deserializer, Serialize, Serializer};

    /// Writes the value for an export.
    pub fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(text).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }

    /// Reads the value from an export.
    pub fn deserialize<'de, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Cow<'a, str>, D::Error> {
        Value::deserialize(deserializer).map(|value| value.to_string().into())
    }
}
