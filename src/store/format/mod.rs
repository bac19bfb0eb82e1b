//! The bytes of an entry, and the chain that hashes them. The folders of `migrations/` describe both.

mod json;
mod specs;
pub(super) mod v1;
pub(super) mod v2;

use std::{fmt, str::FromStr, sync::Arc};

use bincode::{BorrowDecode, Decode, Encode, config::Config};

use serde::{Deserialize, Serialize};

use crate::model::{Entry, Invalid, Seq, Time, as_string, quoted};

/// The newest format of a store that this build can open. An older build refuses a store of a newer format.
pub const STORE_FORMAT: u64 = 2;
/// The version of the entries that this build writes. It reads every version up to this one.
pub const ENTRY_VERSION: u8 = 2;

/// Without a limit, a few bad bytes could ask for more memory than there is.
const DECODE_LIMIT: usize = 1 << 31;

/// Why stored bytes cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    /// The bytes are not what any fairlog writes.
    #[error("{0}")]
    Malformed(String),
    /// The bytes are whole, and a later fairlog wrote them.
    #[error("it has {part} of version {version}, which is newer than this fairlog; upgrade fairlog")]
    Newer { part: &'static str, version: u32 },
}

fn config() -> impl Config {
    bincode::config::standard().with_limit::<DECODE_LIMIT>()
}

pub(super) fn encode<T: Encode>(value: &T) -> Vec<u8> {
    bincode::encode_to_vec(value, config()).expect("stored types always encode")
}

pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, Undecodable> {
    whole(bytes, bincode::decode_from_slice(bytes, config()))
}

pub(super) fn decode_borrowed<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<T, Undecodable> {
    whole(bytes, bincode::borrow_decode_from_slice(bytes, config()))
}

fn whole<T>(bytes: &[u8], decoded: Result<(T, usize), bincode::error::DecodeError>) -> Result<T, Undecodable> {
    match decoded {
        Ok((value, length)) if length == bytes.len() => Ok(value),
        Ok(_) => Err(Undecodable::Malformed("a value is followed by stray bytes".into())),
        Err(error) => Err(Undecodable::Malformed(format!("a value cannot be decoded ({error})"))),
    }
}

/// An entry as it was first written, with what is needed to find it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub first: Seq,
    pub last: Seq,
    pub time: Time,
    pub bytes: Arc<[u8]>,
}

/// An entry in the stored types of its own version. Its JSON is the form that an export has.
#[derive(Serialize)]
#[serde(untagged)]
enum StoredEntry<'a> {
    V1(v1::Entry<'a>),
    V2(v2::Entry<'a>),
}

fn unknown_version(version: u8) -> Undecodable {
    match version {
        0 => Undecodable::Malformed("an entry has no header of a known version".into()),
        _ => Undecodable::Newer { part: "entries", version: version.into() },
    }
}

impl Record {
    /// Encodes an entry in the newest version.
    pub fn new(entry: &Entry) -> Self {
        Self { first: entry.first, last: entry.last(), time: entry.time, bytes: encode(&v2::Entry::from(entry)).into() }
    }

    /// Reads only the header.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Undecodable> {
        match bincode::decode_from_slice(bytes, config()) {
            Ok((v1::Header { version: 1..=ENTRY_VERSION, first, count: count @ 1.., time }, _)) => Ok(Self {
                first: Seq(first),
                last: Seq(first.saturating_add(count - 1)),
                time: Time(time),
                bytes: bytes.into(),
            }),
            Ok((v1::Header { version, count: 1.., .. }, _)) => Err(unknown_version(version)),
            _ => Err(Undecodable::Malformed("an entry has no header".into())),
        }
    }

    fn version(&self) -> u8 {
        self.bytes.first().copied().unwrap_or(0)
    }

    /// The oldest format of a store that may hold this record.
    pub fn store_format(&self) -> u64 {
        match self.version() {
            1 => 1,
            _ => 2,
        }
    }

    fn stored_entry(&self) -> Result<StoredEntry<'_>, Undecodable> {
        match self.version() {
            1 => decode_borrowed(&self.bytes).map(StoredEntry::V1),
            2 => decode_borrowed(&self.bytes).map(StoredEntry::V2),
            other => Err(unknown_version(other)),
        }
    }

    /// Decodes the entry. One of an older version is upcast, and its bytes stay as they are.
    pub fn entry(&self) -> Result<Entry, Undecodable> {
        match self.stored_entry()? {
            StoredEntry::V1(entry) => v2::Entry::from(entry).try_into(),
            StoredEntry::V2(entry) => entry.try_into(),
        }
    }

    /// The entry as an export has it, from which the same bytes can be made again.
    pub fn exported(&self) -> Result<impl Serialize, Undecodable> {
        self.stored_entry()
    }

    /// The reverse of [`Self::exported`].
    pub fn imported(json: &serde_json::Value) -> Result<Self, Undecodable> {
        let not_an_entry = |error| Undecodable::Malformed(format!("this is not an entry: {error}"));
        let bytes = match v1::Header::deserialize(json).map_err(not_an_entry)?.version {
            1 => encode(&v1::Entry::deserialize(json).map_err(not_an_entry)?),
            2 => encode(&v2::Entry::deserialize(json).map_err(not_an_entry)?),
            other => return Err(unknown_version(other)),
        };
        let record = Self::from_bytes(&bytes)?;
        record.entry().map(|_| record)
    }
}

/// An entry, encoded or not.
pub trait Storable: Send + 'static {
    fn events(&self) -> u64;
    fn record(&self) -> Record;
}

impl Storable for Entry {
    fn events(&self) -> u64 {
        self.events.len() as u64
    }

    fn record(&self) -> Record {
        Record::new(self)
    }
}

impl Storable for Record {
    fn events(&self) -> u64 {
        self.last.0 - self.first.0 + 1
    }

    fn record(&self) -> Record {
        self.clone()
    }
}

/// Several records as one run of bytes.
pub(super) fn join(records: &[Record]) -> Vec<u8> {
    encode(&records.iter().map(|record| &*record.bytes).collect::<Vec<_>>())
}

/// The reverse of [`join`]. The records must follow each other from `first`.
pub(super) fn split(bytes: &[u8], mut first: Seq) -> Result<Vec<Record>, Undecodable> {
    let next = |bytes| match Record::from_bytes(bytes)? {
        record if record.first == first => {
            first = record.last.next();
            Ok(record)
        }
        record => Err(Undecodable::Malformed(format!("event {} stands where event {first} should", record.first))),
    };
    decode_borrowed::<Vec<&[u8]>>(bytes)?.into_iter().map(next).collect()
}

/// The hash of all entries up to some point. An empty log's is zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Chain(pub [u8; 32]);

impl Chain {
    pub fn link(self, record: &Record) -> Self {
        Self(blake3::Hasher::new().update(&self.0).update(&record.bytes).finalize().into())
    }

    pub fn link_all(self, records: &[Record]) -> Self {
        records.iter().fold(self, Self::link)
    }
}

as_string!(Chain, "A hash, as 64 hexadecimal digits");

impl FromStr for Chain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let hash = blake3::Hash::from_hex(text);
        hash.map(|hash| Self(hash.into()))
            .map_err(|_| Invalid(format!("{} is not 64 hexadecimal digits", quoted(text))))
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}
