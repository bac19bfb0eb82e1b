//! The bytes of an entry, and the chain that hashes them. The folders of `migrations/` describe both.
//!
//! An entry is stored as bincode of the types in `v1` or `v2`, never of the model's types, so a change to the model cannot
//! change stored bytes. In those types, the names and the order of fields and variants are part of the format.

mod chain;
mod json;
mod record;
mod specs;
pub(super) mod v1;
pub(super) mod v2;

use bincode::{BorrowDecode, Decode, Encode, config::Config, error::DecodeError};
pub use chain::Chain;
pub use record::{EntryRecord, Storable};
pub(super) use record::{decode_records, encode_records};

/// The newest format of a store that this build can open. An older build refuses a store of a newer format.
pub const STORE_FORMAT: u64 = 2;
/// The version of the entries that this build writes. It reads every version up to this one.
pub const ENTRY_VERSION: u8 = 2;

/// The most memory that decoding one value may claim. Without a limit, a few bad bytes could ask for more memory than there is.
pub(super) const DECODE_LIMIT: usize = 1 << 31;

/// Why stored bytes cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    /// The bytes are not what any fairlog writes.
    #[error("{0}")]
    Malformed(String),
    /// The bytes are whole, and a later fairlog wrote them.
    #[error("it has {part} of version {version}, which is newer than this fairlog; upgrade fairlog")]
    Newer {
        /// The kind of value, such as "entries".
        part: &'static str,
        /// The value's version.
        version: u32,
    },
}

fn bincode_config() -> impl Config {
    bincode::config::standard().with_limit::<DECODE_LIMIT>()
}

/// Encodes a value as bincode.
pub(super) fn encode<T: Encode>(value: &T) -> Vec<u8> {
    bincode::encode_to_vec(value, bincode_config()).expect("stored types always encode")
}

/// Decodes a value that takes up all of `bytes`.
pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, Undecodable> {
    reject_stray_bytes(bytes, bincode::decode_from_slice(bytes, bincode_config()))
}

/// Decodes a value that takes up all of `bytes`, and borrows its strings from them.
pub(super) fn decode_borrowed<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<T, Undecodable> {
    reject_stray_bytes(bytes, bincode::borrow_decode_from_slice(bytes, bincode_config()))
}

fn reject_stray_bytes<T>(bytes: &[u8], decoded: Result<(T, usize), DecodeError>) -> Result<T, Undecodable> {
    match decoded {
        Ok((value, length)) if length == bytes.len() => Ok(value),
        Ok(_) => Err(Undecodable::Malformed("a value is followed by stray bytes".into())),
        Err(error) => Err(Undecodable::Malformed(format!("a value cannot be decoded ({error})"))),
    }
}
