//! The hash chain, which makes any change to a past entry show at the log's head.

use std::{fmt, str::FromStr};

use bincode::{Decode, Encode};

use super::record::EntryRecord;
use crate::model::{Invalid, as_string, quoted};

/// The hash of all entries up to some point. An empty log's is zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Chain(pub [u8; 32]);

impl Chain {
    /// The chain after one more record.
    pub fn link(self, record: &EntryRecord) -> Self {
        Self(blake3::Hasher::new().update(&self.0).update(&record.bytes).finalize().into())
    }

    /// The chain after several more records.
    pub fn link_all(self, records: &[EntryRecord]) -> Self {
        records.iter().fold(self, Self::link)
    }
}

as_string!(Chain, "A hash, as 64 hexadecimal digits");

impl FromStr for Chain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match blake3::Hash::from_hex(text) {
            Ok(hash) => Ok(Self(hash.into())),
            Err(_) => Err(Invalid(format!("{} is not 64 hexadecimal digits", quoted(text)))),
        }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}
