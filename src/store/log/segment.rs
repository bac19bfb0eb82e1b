//! Segments: older stretches of the log, sealed into immutable compressed files.
//!
//! A segment's file is a pack. Each section of it is a *frame*: the records that must be decompressed to read one of them.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use bincode::{Decode, Encode};

use crate::{
    model::{Seq, Time},
    store::{
        Result, StoreError,
        disk::{
            Durability, files_with_extension, layout,
            pack::{self, Pack},
        },
        error::AtPath,
        format::{self, Chain, EntryRecord},
        throttle::Throttle,
    },
};

/// A frame ends with the record that brings it to this size.
const FRAME_BYTES: usize = 96 << 10;

/// A segment as the catalogue in the write-ahead log describes it.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(super) struct Segment {
    /// The number of the first event.
    pub first: u64,
    /// The number of the last event.
    pub last: u64,
    pub first_time: i64,
    pub last_time: i64,
    pub file_bytes: u64,
    /// The hash chain after the last entry.
    pub chain: Chain,
}

/// The metadata in a segment's file.
#[derive(Encode, Decode)]
struct FrameIndex {
    /// The hash chain after the last entry, which ties the file to its line in the catalogue.
    chain: Chain,
    frames: Vec<FrameStart>,
}

/// The number and the time of a frame's first event.
#[derive(Encode, Decode)]
struct FrameStart {
    first: u64,
    first_time: i64,
}

impl Segment {
    /// Durably writes records, of which there must be some, as a segment's file. `chain` is the hash after them.
    pub fn write(dir: &Path, records: &[EntryRecord], chain: Chain) -> Result<Self> {
        let oldest = &records[0];
        let newest = &records[records.len() - 1];
        let frames = split_into_frames(records);
        let starts = frames.iter().map(|frame| FrameStart { first: frame[0].first.0, first_time: frame[0].time.0 });
        let index = FrameIndex { chain, frames: starts.collect() };
        let sections = frames.into_iter().map(format::encode_records);
        let file_bytes = pack::write(&layout::segment(dir, oldest.first.0), index, sections, Durability::Synced)?;
        Ok(Self {
            first: oldest.first.0,
            last: newest.last.0,
            first_time: oldest.time.0,
            last_time: newest.time.0,
            file_bytes,
            chain,
        })
    }

    /// The records of the frame that holds an event.
    pub fn frame_with_event(&self, dir: &Path, seq: Seq) -> Result<Vec<EntryRecord>> {
        self.last_frame_where(dir, |frame| frame.first <= seq.0)
    }

    /// The records of the last frame that begins at or before a time.
    pub fn frame_at_time(&self, dir: &Path, time: Time) -> Result<Vec<EntryRecord>> {
        self.last_frame_where(dir, |frame| frame.first_time <= time.0)
    }

    /// Checks the size of the file, which is quick enough for each start. The contents are checked as they are read.
    pub fn check_size(&self, dir: &Path) -> Result<()> {
        let bytes = layout::segment(dir, self.first).metadata().map_err(|error| self.damaged(dir, error))?.len();
        if bytes != self.file_bytes {
            return Err(self.damaged(dir, format!("it has {bytes} bytes, and should have {}", self.file_bytes)));
        }
        Ok(())
    }

    /// Extends `chain`, the hash before the segment, over all its records, and checks and returns the result.
    pub fn check_chain(&self, dir: &Path, mut chain: Chain) -> Result<Chain> {
        let pack = self.open(dir)?;
        let mut throttle = Throttle::for_this_thread();
        for index in 0..pack.section_count() {
            for record in read_frame(&pack, index).map_err(|error| self.unreadable(dir, error))? {
                throttle.yield_if_due();
                chain = chain.link(&record);
            }
        }
        if chain != self.chain {
            return Err(self.damaged(dir, "its entries do not hash to the chain"));
        }
        Ok(chain)
    }

    fn open(&self, dir: &Path) -> Result<Pack<FrameIndex>> {
        let pack = Pack::open(&layout::segment(dir, self.first)).map_err(|error| self.unreadable(dir, error))?;
        let FrameIndex { chain, frames } = pack.metadata();
        if *chain != self.chain || frames.len() != pack.section_count() {
            return Err(self.damaged(dir, "it is not the file that was sealed"));
        }
        Ok(pack)
    }

    fn last_frame_where(
        &self,
        dir: &Path,
        begins_early_enough: impl Fn(&FrameStart) -> bool,
    ) -> Result<Vec<EntryRecord>> {
        let pack = self.open(dir)?;
        let index = pack.metadata().frames.partition_point(begins_early_enough).saturating_sub(1);
        read_frame(&pack, index).map_err(|error| self.unreadable(dir, error))
    }

    /// An error that names the segment's file, and the events that are out of reach.
    fn damaged(&self, dir: &Path, cause: impl Display) -> StoreError {
        let cause = format!("{cause}; it holds events {} to {}", self.first, self.last);
        StoreError::damaged(&layout::segment(dir, self.first), cause)
    }

    /// Restates an error from reading the file as damage to the segment, without naming the path twice.
    fn unreadable(&self, dir: &Path, error: StoreError) -> StoreError {
        match error {
            StoreError::Io { cause, .. } => self.damaged(dir, cause),
            StoreError::Damaged { cause, .. } => self.damaged(dir, cause),
            other => self.damaged(dir, other),
        }
    }
}

/// The segments' files that a store has, oldest first, whatever its catalogue says.
pub(super) fn files(dir: &Path) -> Vec<PathBuf> {
    files_with_extension(&layout::segment_folder(dir), layout::SEGMENT_EXTENSION)
}

/// The records of each frame of a segment's file. Each frame has a checksum of its own, so it can fail alone.
pub(super) fn frames(path: &Path) -> Result<impl DoubleEndedIterator<Item = Result<Vec<EntryRecord>>> + use<>> {
    let pack = Pack::<FrameIndex>::open(path)?;
    Ok((0..pack.metadata().frames.len()).map(move |index| read_frame(&pack, index)))
}

fn read_frame(pack: &Pack<FrameIndex>, index: usize) -> Result<Vec<EntryRecord>> {
    let bytes = pack.section(index)?;
    format::decode_records(&bytes, Seq(pack.metadata().frames[index].first)).at(pack.path())
}

fn split_into_frames(records: &[EntryRecord]) -> Vec<&[EntryRecord]> {
    let mut frames = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (index, record) in records.iter().enumerate() {
        bytes += record.bytes.len();
        if bytes >= FRAME_BYTES || index + 1 == records.len() {
            frames.push(&records[start..=index]);
            start = index + 1;
            bytes = 0;
        }
    }
    frames
}
