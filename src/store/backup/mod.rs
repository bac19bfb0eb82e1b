//! Copies of a whole log: export, import, and the bulk loader that makes a new store.
//!
//! An export is JSON Lines: a [`ExportHeader`], and then one line for each entry. A backup is a gzipped export whose header also
//! holds the tokens' hashes.

mod bulk_loader;
mod export;
mod import;

pub use bulk_loader::BulkLoader;
pub(super) use export::write_json_line;
pub use export::{write, write_backup, write_records};
pub use import::{ImportError, read};
use serde::{Deserialize, Serialize};

use super::{Keyring, format::Chain};

/// The first line of an export. It names the log's head, so that a file that is cut short can be recognised.
#[derive(Serialize, Deserialize)]
pub struct ExportHeader {
    /// The oldest format of a store that may hold the exported entries.
    pub fairlog: u64,
    /// How many events the export holds.
    pub events: u64,
    /// The hash chain after the last entry.
    pub chain: Chain,
    /// The named tokens, which only a backup has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Keyring>,
    /// The checksum of the tokens, which the chain does not cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc: Option<u32>,
}

/// Any line of an export but the first.
#[derive(Serialize, Deserialize)]
struct EntryLine<T> {
    entry: T,
    /// The hash chain after the entry.
    chain: Chain,
}
