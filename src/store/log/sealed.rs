//! Older stretches of the log, as immutable compressed files.

use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};

use crate::{
    model::Seq,
    store::{
        Result, StoreError,
        error::At,
        format::{self, Chain, Record},
        pace::Pace,
        pack::{self, Pack},
    },
};

/// A frame is what must be unpacked to read one entry.
const FRAME_BYTES: usize = 96 << 10;

/// A sealed file, as the catalogue in sled knows it.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(super) struct Segment {
    pub first: u64,
    pub last: u64,
    pub first_time: i64,
    pub last_time: i64,
    pub file_bytes: u64,
    /// After its last entry.
    pub chain: Chain,
}

#[derive(Encode, Decode)]
struct Contents {
    chain: Chain,
    frames: Vec<Frame>,
}

#[derive(Encode, Decode)]
pub(super) struct Frame {
    pub first: u64,
    pub first_time: i64,
}

pub(super) fn folder(dir: &Path) -> PathBuf {
    dir.join("log")
}

fn path(dir: &Path, first: u64) -> PathBuf {
    folder(dir).join(format!("{first:016}.sealed"))
}

/// The sealed files that a folder has, whatever the catalogue says, in order.
pub(super) fn files(dir: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder(dir)).into_iter().flatten().flatten().map(|item| item.path());
    let mut files: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|it| it == "sealed")).collect();
    files.sort();
    files
}

/// The records of each frame of a file. Each frame has a checksum of its own.
pub(super) fn frames(path: &Path) -> Result<impl DoubleEndedIterator<Item = Result<Vec<Record>>>> {
    let pack = Pack::<Contents>::open(path)?;
    Ok((0..pack.meta().frames.len())
        .map(move |index| format::split(&pack.section(index)?, Seq(pack.meta().frames[index].first)).at(path)))
}

/// `records` must not be empty, and `chain` is the hash after them.
pub(super) fn seal(dir: &Path, records: &[Record], chain: Chain) -> Result<Segment> {
    let mut bytes = 0;
    let frames: Vec<&[Record]> = records
        .split_inclusive(|record| {
            bytes += record.bytes.len();
            (bytes >= FRAME_BYTES).then(|| bytes = 0).is_some()
        })
        .collect();
    let starts = frames.iter().map(|frame| Frame { first: frame[0].first.0, first_time: frame[0].time.0 });
    let (start, end) = (&records[0], &records[records.len() - 1]);
    let contents = Contents { chain, frames: starts.collect() };
    let file_bytes = pack::write(&path(dir, start.first.0), contents, frames.into_iter().map(format::join), true)?;
    Ok(Segment {
        first: start.first.0,
        last: end.last.0,
        first_time: start.time.0,
        last_time: end.time.0,
        file_bytes,
        chain,
    })
}

impl Segment {
    /// Says which events an error puts out of reach.
    fn lost(&self, dir: &Path, cause: impl Into<Cause>) -> StoreError {
        let Cause(cause) = cause.into();
        StoreError::damaged(&path(dir, self.first), format!("{cause}; it holds events {} to {}", self.first, self.last))
    }

    /// The quick check at each start. The contents are checked as they are read.
    pub fn check_size(&self, dir: &Path) -> Result<()> {
        match path(dir, self.first).metadata().map_err(|error| self.lost(dir, Cause(error.to_string())))?.len() {
            bytes if bytes == self.file_bytes => Ok(()),
            bytes => Err(self.lost(dir, Cause(format!("it has {bytes} bytes, and should have {}", self.file_bytes)))),
        }
    }

    fn open(&self, dir: &Path) -> Result<Pack<Contents>> {
        match Pack::<Contents>::open(&path(dir, self.first)).map_err(|error| self.lost(dir, error))? {
            pack if pack.meta().chain == self.chain && pack.meta().frames.len() == pack.sections() => Ok(pack),
            _ => Err(self.lost(dir, Cause("it is not the file that was sealed".into()))),
        }
    }

    fn records(&self, dir: &Path, pack: &Pack<Contents>, index: usize) -> Result<Vec<Record>> {
        let read = || format::split(&pack.section(index)?, Seq(pack.meta().frames[index].first)).at(dir);
        read().map_err(|error| self.lost(dir, error))
    }

    /// The records of the last frame that begins early enough.
    pub fn frame(&self, dir: &Path, early_enough: impl Fn(&Frame) -> bool) -> Result<Vec<Record>> {
        let pack = self.open(dir)?;
        self.records(dir, &pack, pack.meta().frames.partition_point(early_enough).saturating_sub(1))
    }

    /// Follows the chain through the file.
    pub fn check(&self, dir: &Path, mut chain: Chain) -> Result<Chain> {
        let (pack, mut pace) = (self.open(dir)?, Pace::of_this_thread());
        for index in 0..pack.sections() {
            for record in self.records(dir, &pack, index)? {
                pace.step();
                chain = chain.link(&record);
            }
        }
        if chain == self.chain {
            Ok(chain)
        } else {
            Err(self.lost(dir, Cause("its entries do not hash to the chain".into())))
        }
    }
}

/// An error without its path.
struct Cause(String);

impl From<StoreError> for Cause {
    fn from(error: StoreError) -> Self {
        Self(match error {
            StoreError::Io { cause, .. } => cause.to_string(),
            StoreError::Damaged { cause, .. } => cause,
            other => other.to_string(),
        })
    }
}
