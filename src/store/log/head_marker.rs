//! The head marker: what was acknowledged, noted outside sled, because a damaged sled can open on an older state.
//!
//! The file has two slots, which are written in turn. Each is in a disk block of its own, so a torn write leaves one whole.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::LogHead;
use crate::{
    model::Seq,
    store::{Result, StoreError, disk::layout, error::AtPath, format::Chain},
};

const SLOTS: usize = 2;
const SLOT_SPACING: usize = 4096;

/// The head marker's file, open for writing.
pub(super) struct HeadMarker {
    path: PathBuf,
    file: File,
    store_id: Uuid,
    next_slot: usize,
}

/// The contents of one slot: a head that the log of a store has reached.
#[derive(Debug, Clone, Copy)]
pub(super) struct AcknowledgedHead {
    pub store_id: Uuid,
    pub seq: Seq,
    pub chain: Chain,
}

impl AcknowledgedHead {
    /// The three fields, followed by their checksum.
    fn to_bytes(self) -> Vec<u8> {
        let fields = [&self.store_id.as_bytes()[..], &self.seq.0.to_le_bytes(), &self.chain.0].concat();
        [&fields[..], &crc32fast::hash(&fields).to_le_bytes()].concat()
    }

    /// Reads a slot, unless it is cut short or fails its checksum.
    fn from_bytes(slot: &[u8]) -> Option<Self> {
        let (store_id, rest) = slot.split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let chain = rest.first_chunk()?;
        let head =
            Self { store_id: Uuid::from_bytes(*store_id), seq: Seq(u64::from_le_bytes(*seq)), chain: Chain(*chain) };
        slot.starts_with(&head.to_bytes()).then_some(head)
    }
}

impl HeadMarker {
    /// Durably creates the marker of an empty log.
    pub fn create(dir: &Path, store_id: Uuid) -> Result<()> {
        let path = layout::head_marker(dir);
        File::create(&path).at(&path)?;
        let mut marker = Self::open(dir, store_id)?;
        for _ in 0..SLOTS {
            marker.write(LogHead::default())?;
        }
        marker.sync()
    }

    /// Opens an existing marker for writing.
    pub fn open(dir: &Path, store_id: Uuid) -> Result<Self> {
        let path = layout::head_marker(dir);
        let file = File::options().write(true).open(&path).at(&path)?;
        Ok(Self { path, file, store_id, next_slot: 0 })
    }

    /// Reads the newest head that an intact slot holds.
    pub fn read(dir: &Path) -> Result<AcknowledgedHead> {
        let path = layout::head_marker(dir);
        let bytes = fs::read(&path).at(&path)?;
        let newest = bytes.chunks(SLOT_SPACING).filter_map(AcknowledgedHead::from_bytes).max_by_key(|head| head.seq);
        newest.ok_or_else(|| StoreError::damaged(&path, "both its slots fail their checksum"))
    }

    /// Notes a head in the next slot, without a sync. The entries up to that head must already be durable.
    pub fn write(&mut self, head: LogHead) -> Result<()> {
        let acknowledged = AcknowledgedHead { store_id: self.store_id, seq: head.seq, chain: head.chain };
        let offset = self.next_slot * SLOT_SPACING;
        self.next_slot = (self.next_slot + 1) % SLOTS;
        self.file.write_all_at(&acknowledged.to_bytes(), offset as u64).at(&self.path)
    }

    /// Makes what was written durable.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Notes the heads 1, 2 and 3, flips a bit at each offset, and reads the marker.
    fn read_after_damage(offsets: &[usize]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        HeadMarker::create(dir, Uuid::nil()).unwrap();
        let mut marker = HeadMarker::open(dir, Uuid::nil()).unwrap();
        for seq in 1..=3 {
            marker.write(LogHead { seq: Seq(seq), ..LogHead::default() }).unwrap();
        }
        let mut bytes = fs::read(layout::head_marker(dir)).unwrap();
        for offset in offsets {
            bytes[*offset] ^= 1;
        }
        fs::write(layout::head_marker(dir), bytes).unwrap();
        HeadMarker::read(dir).ok().map(|head| head.seq.0)
    }

    #[test]
    fn the_newest_intact_slot_counts() {
        assert_eq!(read_after_damage(&[]), Some(3));
        assert_eq!(read_after_damage(&[SLOT_SPACING]), Some(3));
        assert_eq!(read_after_damage(&[0, SLOT_SPACING]), None);
    }

    #[test]
    fn damage_to_any_byte_of_the_newest_slot_leaves_the_head_before() {
        let slot = AcknowledgedHead { store_id: Uuid::nil(), seq: Seq(0), chain: Chain::default() }.to_bytes();
        for offset in 0..slot.len() {
            assert_eq!(read_after_damage(&[offset]), Some(2), "byte {offset}");
        }
    }
}
