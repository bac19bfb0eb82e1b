//! The write-ahead log, which holds the log's tail and the catalogue of segments.
//!
//! It is kept in sled, and nothing outside this folder knows that. `schema` has the keys and values, and `guarded_sled`
//! the precautions that sled needs.

mod guarded_sled;
mod schema;

use std::{fs, path::Path};

use guarded_sled::GuardedSled;
use schema::Commit;

use super::{LogContents, LogHead, segment::Segment};
use crate::{
    model::Seq,
    store::{
        Result, StoreError,
        disk::{create_private_folder, layout},
        error::AtPath,
        format::EntryRecord,
    },
};

/// The open write-ahead log of a store. Each change to it is atomic, and is durable when the method returns.
pub(super) struct Wal {
    sled: GuardedSled,
}

/// What can still be read of a damaged write-ahead log.
#[derive(Default)]
pub(super) struct WalRemains {
    /// The records of the commits before the first damaged one.
    pub records: Vec<EntryRecord>,
    /// The last event of the last segment that the catalogue knows.
    pub last_sealed: Seq,
}

impl Wal {
    /// Creates an empty write-ahead log in the store `dir`.
    pub fn create(dir: &Path) -> Result<()> {
        let path = layout::wal_folder(dir);
        // An earlier try may have left it half made.
        let _ = fs::remove_dir_all(&path);
        create_private_folder(&path)?;
        Self::open(dir)?.sync()
    }

    /// Opens the write-ahead log for writing. That overwrites whatever follows a damaged place, so check a copy first.
    pub fn open(dir: &Path) -> Result<Self> {
        Ok(Self { sled: GuardedSled::open(&layout::wal_folder(dir))? })
    }

    /// Commits records, of which there must be some. `head` is the head after them.
    pub fn append(&self, records: &[EntryRecord], head: LogHead) -> Result<()> {
        schema::insert_commit(self.sled.db(), records, head).at(self.sled.path())?;
        self.sync()
    }

    /// Lists a segment, whose file must be durable, in the catalogue, and drops the commits that it replaces.
    pub fn replace_with_segment(&self, segment: &Segment) -> Result<()> {
        schema::insert_segment(self.sled.db(), segment).at(self.sled.path())?;
        self.sync()
    }

    /// Makes everything that was written durable.
    pub fn sync(&self) -> Result<()> {
        self.sled.sync()
    }

    /// Reads the catalogue and the tail, and checks that they form one unbroken log.
    pub fn load(&self) -> Result<LogContents> {
        load(self.sled.db(), self.sled.path())
    }

    /// Does what [`Self::load`] does, but on a temporary copy, so that the store in `dir` is not changed.
    pub fn load_from_copy(dir: &Path) -> Result<LogContents> {
        let path = layout::wal_folder(dir);
        guarded_sled::check_files_exist(&path)?;
        guarded_sled::read_copy(&path, |db| load(db, &path))
    }

    /// Reads as much as it can from a temporary copy of the write-ahead log of the store in `dir`.
    pub fn remains(dir: &Path) -> Result<WalRemains> {
        let path = layout::wal_folder(dir);
        guarded_sled::read_copy(&path, |db| {
            let last_segment = schema::segments(db, &path).map_while(Result::ok).last();
            let commits = schema::commits(db, &path).map_while(Result::ok);
            Ok(WalRemains {
                records: commits.flat_map(|commit| commit.records).collect(),
                last_sealed: Seq(last_segment.map_or(0, |segment| segment.last)),
            })
        })
    }
}

fn load(db: &sled::Db, path: &Path) -> Result<LogContents> {
    let broken_after = |seq: Seq| StoreError::damaged(path, format!("the log does not go on whole after event {seq}"));
    let mut contents = LogContents::default();
    for segment in schema::segments(db, path) {
        let segment = segment?;
        if Seq(segment.first) != contents.head.seq.next() {
            return Err(broken_after(contents.head.seq));
        }
        contents.segments.push(segment);
        contents.head = contents.sealed_head();
    }
    for commit in schema::commits(db, path) {
        let Commit { records, chain } = commit?;
        let follows = records.first().is_some_and(|record| record.first == contents.head.seq.next());
        let head = contents.head.after(&records);
        if !follows || head.chain != chain {
            return Err(broken_after(contents.head.seq));
        }
        contents.tail.extend(records);
        contents.head = head;
    }
    Ok(contents)
}
