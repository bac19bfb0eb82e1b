//! An encoded entry, and the choice of its decoder by its version.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ENTRY_VERSION, Undecodable, bincode_config, decode_borrowed, encode, v1, v2};
use crate::model::{Entry, Seq, Time};

/// An entry as it was first written, with what is needed to find it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EntryRecord {
    /// The number of the entry's first event.
    pub first: Seq,
    /// The number of the entry's last event.
    pub last: Seq,
    /// The entry's time.
    pub time: Time,
    /// The encoded entry, whose first byte is its version. The hash chain covers exactly these bytes.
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

impl EntryRecord {
    /// Encodes an entry in the newest version.
    pub fn new(entry: &Entry) -> Self {
        Self { first: entry.first, last: entry.last(), time: entry.time, bytes: encode(&v2::Entry::from(entry)).into() }
    }

    /// Wraps an encoded entry, of which only the header is decoded and checked.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Undecodable> {
        let header = match bincode::decode_from_slice::<v1::Header, _>(bytes, bincode_config()) {
            Ok((header, _length)) if header.count > 0 => header,
            _ => return Err(Undecodable::Malformed("an entry has no header".into())),
        };
        if !(1..=ENTRY_VERSION).contains(&header.version) {
            return Err(unknown_version(header.version));
        }
        Ok(Self {
            first: Seq(header.first),
            last: Seq(header.first.saturating_add(header.count - 1)),
            time: Time(header.time),
            bytes: bytes.into(),
        })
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

    /// Encodes an entry from the JSON that [`Self::exported`] gives, and checks that it can be decoded.
    pub fn imported(json: serde_json::Value) -> Result<Self, Undecodable> {
        let not_an_entry = |error| Undecodable::Malformed(format!("this is not an entry: {error}"));
        let bytes = match v1::Header::deserialize(&json).map_err(not_an_entry)?.version {
            1 => encode(&v1::Entry::deserialize(&json).map_err(not_an_entry)?),
            2 => encode(&v2::Entry::deserialize(&json).map_err(not_an_entry)?),
            other => return Err(unknown_version(other)),
        };
        // An entry can have gigabytes, so each copy is freed before the next is made.
        drop(json);
        let record = Self::from_bytes(&bytes)?;
        drop(bytes);
        record.entry()?;
        Ok(record)
    }
}

/// An entry, encoded or not, that can be appended to a log.
pub trait Storable: Send + 'static {
    /// How many events the entry holds.
    fn events(&self) -> u64;
    /// The size of the entry, if it is already encoded.
    fn encoded_bytes(&self) -> Option<usize> {
        None
    }
    /// The entry in its encoded form.
    fn record(&self) -> EntryRecord;
}

impl Storable for Entry {
    fn events(&self) -> u64 {
        self.events.len() as u64
    }

    fn record(&self) -> EntryRecord {
        EntryRecord::new(self)
    }
}

impl Storable for EntryRecord {
    fn events(&self) -> u64 {
        self.last.0 - self.first.0 + 1
    }

    fn encoded_bytes(&self) -> Option<usize> {
        Some(self.bytes.len())
    }

    fn record(&self) -> EntryRecord {
        self.clone()
    }
}

/// Encodes several records as one run of bytes.
pub fn encode_records(records: &[EntryRecord]) -> Vec<u8> {
    encode(&records.iter().map(|record| &*record.bytes).collect::<Vec<_>>())
}

/// Decodes what [`encode_records`] gives, and checks that the records follow each other from the event `first`.
pub fn decode_records(bytes: &[u8], first: Seq) -> Result<Vec<EntryRecord>, Undecodable> {
    let encoded: Vec<&[u8]> = decode_borrowed(bytes)?;
    let mut records = Vec::with_capacity(encoded.len());
    let mut expected = first;
    for bytes in encoded {
        let record = EntryRecord::from_bytes(bytes)?;
        if record.first != expected {
            return Err(Undecodable::Malformed(format!("event {} stands where event {expected} should", record.first)));
        }
        expected = record.last.next();
        records.push(record);
    }
    Ok(records)
}
