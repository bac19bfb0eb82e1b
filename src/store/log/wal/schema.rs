//! The keys and values in sled.
//!
//! There are two kinds of value: the *blocks* that a commit is cut into, and the catalogue's segments. A key is the
//! kind's prefix, the number of the first event, and the number of the block, so keys sort in the order of the log.

use std::path::Path;

use bincode::{BorrowDecode, Encode};

use crate::{
    model::Seq,
    store::{
        Result, StoreError,
        error::AtPath,
        format::{self, Chain, EntryRecord, Undecodable},
        log::{LogHead, segment::Segment},
    },
};

/// The most that one block holds. Larger values could make sled write blob files, which it never syncs.
const BLOCK_PAYLOAD_BYTES: usize = 4000;
const BLOCK_PREFIX: u8 = b'b';
/// The first byte of a block.
const BLOCK_VERSION: u8 = 1;
const CATALOGUE_PREFIX: u8 = b'c';
/// The first byte of a value of the catalogue.
const CATALOGUE_VERSION: u8 = 1;

/// The records that one call appended.
pub(super) struct Commit {
    pub records: Vec<EntryRecord>,
    /// The hash chain after the records.
    pub chain: Chain,
}

/// A piece of a commit. Only the payload differs between the blocks of one commit.
#[derive(Encode, BorrowDecode)]
struct CommitBlock<'a> {
    version: u8,
    first_event: u64,
    event_count: u64,
    block_count: u32,
    chain: Chain,
    payload: &'a [u8],
}

fn key(prefix: u8, first_event: u64, block: u32) -> Vec<u8> {
    [&[prefix][..], &first_event.to_be_bytes(), &block.to_be_bytes()].concat()
}

/// Atomically inserts records, of which there must be some, as one commit. `head` is the head after them.
pub(super) fn insert_commit(db: &sled::Db, records: &[EntryRecord], head: LogHead) -> sled::Result<()> {
    let first_event = records[0].first.0;
    let bytes = format::encode_records(records);
    let block_count = bytes.len().div_ceil(BLOCK_PAYLOAD_BYTES) as u32;
    let encode_block = |payload| {
        format::encode(&CommitBlock {
            version: BLOCK_VERSION,
            first_event,
            event_count: head.seq.0 + 1 - first_event,
            block_count,
            chain: head.chain,
            payload,
        })
    };
    // One value is atomic by itself, and a batch costs another write.
    if block_count == 1 {
        db.insert(key(BLOCK_PREFIX, first_event, 0), encode_block(&bytes))?;
        return Ok(());
    }
    let mut batch = sled::Batch::default();
    for (block, payload) in (0..).zip(bytes.chunks(BLOCK_PAYLOAD_BYTES)) {
        batch.insert(key(BLOCK_PREFIX, first_event, block), encode_block(payload));
    }
    db.apply_batch(batch)
}

/// Atomically inserts a segment into the catalogue, and removes the commits up to its last event.
pub(super) fn insert_segment(db: &sled::Db, segment: &Segment) -> sled::Result<()> {
    let mut batch = sled::Batch::default();
    batch.insert(key(CATALOGUE_PREFIX, segment.first, 0), format::encode(&(CATALOGUE_VERSION, segment)));
    for replaced in db.range(key(BLOCK_PREFIX, 0, 0)..key(BLOCK_PREFIX, segment.last + 1, 0)).keys() {
        batch.remove(replaced?);
    }
    db.apply_batch(batch)
}

/// The segments of the catalogue, oldest first. Errors name `path`.
pub(super) fn segments(db: &sled::Db, path: &Path) -> impl Iterator<Item = Result<Segment>> {
    db.scan_prefix([CATALOGUE_PREFIX]).values().map(move |value| {
        let value = value.at(path)?;
        check_version(&value, CATALOGUE_VERSION, "a catalogue").at(path)?;
        let (_version, segment): (u8, Segment) = format::decode(&value).at(path)?;
        Ok(segment)
    })
}

/// The commits, oldest first. Errors name `path`.
pub(super) fn commits(db: &sled::Db, path: &Path) -> impl Iterator<Item = Result<Commit>> {
    let mut blocks = db.scan_prefix([BLOCK_PREFIX]).values().peekable();
    std::iter::from_fn(move || {
        blocks.peek()?;
        Some(read_commit(&mut blocks, path))
    })
}

/// Takes the blocks of one commit from `blocks`, and joins them.
fn read_commit(blocks: impl Iterator<Item = sled::Result<sled::IVec>>, path: &Path) -> Result<Commit> {
    let mut bytes = Vec::new();
    for (blocks_read, value) in (1..).zip(blocks) {
        let value = value.at(path)?;
        check_version(&value, BLOCK_VERSION, "blocks").at(path)?;
        let block: CommitBlock<'_> = format::decode_borrowed(&value).at(path)?;
        bytes.extend_from_slice(block.payload);
        if block.block_count == blocks_read {
            let records = format::decode_records(&bytes, Seq(block.first_event)).at(path)?;
            return Ok(Commit { records, chain: block.chain });
        }
    }
    Err(StoreError::damaged(path, "its last commit is cut short"))
}

/// Checks a value's first byte. That comes before decoding, because a newer version may have another layout.
fn check_version(value: &[u8], known: u8, part: &'static str) -> std::result::Result<(), Undecodable> {
    match value.first() {
        Some(version) if *version == known => Ok(()),
        Some(version) if *version > known => Err(Undecodable::Newer { part, version: (*version).into() }),
        _ => Err(Undecodable::Malformed("a value is of no known version".into())),
    }
}
