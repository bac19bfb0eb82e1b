//! The head marker: what was acknowledged, noted outside sled, because a damaged sled can open on an older state.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::LogHead;
use crate::{
    model::Seq,
    store::{Result, StoreError, error::At, format::Chain},
};

/// The two slots are written in turn, each in a block of its own, so a torn write leaves one whole.
const SLOT_SPACING: usize = 4096;

pub(super) struct Marker {
    path: PathBuf,
    file: File,
    id: Uuid,
    writes: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Mark {
    pub id: Uuid,
    pub seq: Seq,
    pub chain: Chain,
}

impl Mark {
    fn to_bytes(self) -> Vec<u8> {
        let body = [&self.id.as_bytes()[..], &self.seq.0.to_le_bytes(), &self.chain.0].concat();
        [&body[..], &crc32fast::hash(&body).to_le_bytes()].concat()
    }

    fn from_bytes(slot: &[u8]) -> Option<Self> {
        let (id, rest) = slot.split_first_chunk()?;
        let (seq, rest) = rest.split_first_chunk()?;
        let mark =
            Self { id: Uuid::from_bytes(*id), seq: Seq(u64::from_le_bytes(*seq)), chain: Chain(*rest.first_chunk()?) };
        slot.starts_with(&mark.to_bytes()).then_some(mark)
    }
}

pub(super) fn path(dir: &Path) -> PathBuf {
    dir.join("head")
}

impl Marker {
    pub fn create(dir: &Path, id: Uuid) -> Result<()> {
        File::create(path(dir)).at(&path(dir))?;
        let mut marker = Self::open(dir, id)?;
        marker.write(LogHead::default())?;
        marker.write(LogHead::default())?;
        marker.sync()
    }

    pub fn open(dir: &Path, id: Uuid) -> Result<Self> {
        let path = path(dir);
        Ok(Self { file: File::options().write(true).open(&path).at(&path)?, path, id, writes: 0 })
    }

    pub fn read(dir: &Path) -> Result<Mark> {
        let path = path(dir);
        let slots = fs::read(&path).at(&path)?;
        let newest = slots.chunks(SLOT_SPACING).filter_map(Mark::from_bytes).max_by_key(|mark| mark.seq);
        newest.ok_or_else(|| StoreError::damaged(&path, "both its slots fail their checksum"))
    }

    /// Whether a folder without an identity is new, rather than a store that has lost it.
    pub fn vouches_for_nothing(dir: &Path) -> bool {
        Self::read(dir).map_or_else(|_| !super::recent::path(dir).exists(), |mark| mark.seq == Seq(0))
    }

    pub fn write(&mut self, head: LogHead) -> Result<()> {
        let (mark, slot) = (Mark { id: self.id, seq: head.seq, chain: head.chain }, self.writes % 2);
        self.writes += 1;
        self.file.write_all_at(&mark.to_bytes(), (slot * SLOT_SPACING) as u64).at(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}
