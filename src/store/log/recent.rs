//! sled, which holds the unsealed entries and the catalogue of sealed files, and the guards that it needs.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use bincode::{BorrowDecode, Encode};

use super::{
    Head, Shelf,
    folder::{self, Folder},
    marker::{self, Marker},
    sealed::Segment,
};
use crate::{
    model::{Seq, Time},
    store::{
        Result, StoreError,
        error::At,
        format::{self, Chain, FORMAT, Record, Undecodable},
    },
};

/// Larger values could make sled write blob files, which it never syncs.
const BLOCK_PAYLOAD_BYTES: usize = 4000;
const CACHE_BYTES: u64 = 64 << 20;
const BLOCK: u8 = b'b';
const CATALOGUE: u8 = b'c';

/// One value of a commit. All but the payload is the same in each.
#[derive(Encode, BorrowDecode)]
struct Block<'a> {
    format: u8,
    first: u64,
    count: u64,
    parts: u32,
    /// After the commit's last entry.
    chain: Chain,
    payload: &'a [u8],
}

fn key(prefix: u8, first: u64, part: u32) -> Vec<u8> {
    [&[prefix][..], &first.to_be_bytes(), &part.to_be_bytes()].concat()
}

pub(super) fn path(dir: &Path) -> PathBuf {
    dir.join("sled")
}

pub(super) struct Recent {
    path: PathBuf,
    db: sled::Db,
    /// Our own handle on sled's data, for its `flush` is not an fsync.
    data: File,
}

impl Recent {
    pub fn create(dir: &Path) -> Result<()> {
        folder::private_folder(&path(dir))?;
        Self::open(dir)?.sync()
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let path = path(dir);
        let data_path = path.join("db");
        // sled's threads let go of its lock a moment after it is dropped, and our own lock is already held.
        let is_free = || File::open(&data_path).map_or(true, |file| file.try_lock().is_ok());
        (0..500).take_while(|_| !is_free()).for_each(|_| thread::sleep(Duration::from_millis(10)));
        let db = config(&path).open().at(&path)?;
        folder::sync(&path.join("conf"))?;
        folder::sync(&path)?;
        Ok(Self { data: File::open(&data_path).at(&data_path)?, path, db })
    }

    /// Stores records, which must not be empty. `head` is the head after them.
    pub fn append(&self, records: &[Record], head: Head) -> Result<()> {
        let (first, bytes, mut batch) = (records[0].first.0, format::join(records), sled::Batch::default());
        let (count, parts) = (head.seq.0 + 1 - first, bytes.len().div_ceil(BLOCK_PAYLOAD_BYTES) as u32);
        for (part, payload) in (0..).zip(bytes.chunks(BLOCK_PAYLOAD_BYTES)) {
            batch.insert(
                key(BLOCK, first, part),
                format::encode(&Block { format: FORMAT, first, count, parts, chain: head.chain, payload }),
            );
        }
        self.commit(batch)
    }

    /// Enters a sealed file in the catalogue, and drops the blocks that it replaces.
    pub fn catalogue(&self, segment: &Segment) -> Result<()> {
        let mut batch = sled::Batch::default();
        batch.insert(key(CATALOGUE, segment.first, 0), format::encode(&(FORMAT, segment)));
        for replaced in self.db.range(key(BLOCK, 0, 0)..key(BLOCK, segment.last + 1, 0)).keys() {
            batch.remove(replaced.at(&self.path)?);
        }
        self.commit(batch)
    }

    fn commit(&self, batch: sled::Batch) -> Result<()> {
        self.db.apply_batch(batch).at(&self.path)?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        self.db.flush().at(&self.path)?;
        self.data.sync_data().at(&self.path)
    }

    pub fn load(&self) -> Result<Shelf> {
        load(&self.db, &self.path)
    }
}

fn config(path: &Path) -> sled::Config {
    sled::Config::new().path(path).cache_capacity(CACHE_BYTES)
}

/// Reads and checks a copy of sled. Opening it overwrites whatever follows a damaged place, so the original waits.
pub(super) fn inspect(folder: &Folder) -> Result<Shelf> {
    let original = path(&folder.path);
    for name in ["conf", "db"] {
        original.join(name).metadata().at(&original.join(name))?;
    }
    let copy = tempfile::Builder::new().prefix("fairlog-").tempdir().at(&std::env::temp_dir())?;
    copy_folder(&original, copy.path())?;
    let read = || load(&config(copy.path()).flush_every_ms(None).open().at(&original)?, &original);
    let shelf = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(StoreError::damaged(&original, "sled panics on opening it")))?;
    check_against_marker(folder, &shelf)?;
    shelf.segments.iter().try_for_each(|segment| segment.check_size(&folder.path))?;
    Ok(shelf)
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for item in fs::read_dir(from).at(from)? {
        let item = item.at(from)?;
        let (from, to) = (item.path(), to.join(item.file_name()));
        if from.is_dir() {
            fs::create_dir(&to).at(&to)?;
            copy_folder(&from, &to)?;
        } else {
            // Not `fs::copy`, which would also copy the permissions of a write-protected store.
            std::io::copy(&mut File::open(&from).at(&from)?, &mut File::create(&to).at(&to)?).at(&to)?;
        }
    }
    Ok(())
}

fn check_against_marker(folder: &Folder, shelf: &Shelf) -> Result<()> {
    let (mark, head) = (Marker::read(&folder.path)?, shelf.head);
    if mark.id != folder.id {
        return Err(StoreError::damaged(&marker::path(&folder.path), "it belongs to another store than store.json"));
    }
    let sealed = sealed_head(&shelf.segments);
    let marked = shelf.tail.partition_point(|record| record.last <= mark.seq);
    let cause = if mark.seq > head.seq {
        format!("events {} to {} were acknowledged, and are missing from it", head.seq.next(), mark.seq)
    } else if mark.seq >= sealed.seq && sealed.chain.link_all(&shelf.tail[..marked]) != mark.chain {
        format!("its events up to {} are not those that were acknowledged", mark.seq)
    } else {
        return Ok(());
    };
    Err(StoreError::damaged(&path(&folder.path), format!("{cause}; nothing was changed, so restore it from a backup")))
}

fn sealed_head(segments: &[Segment]) -> Head {
    let head = |segment: &Segment| Head { seq: Seq(segment.last), time: Time(segment.last_time), chain: segment.chain };
    segments.last().map(head).unwrap_or_default()
}

fn load(db: &sled::Db, path: &Path) -> Result<Shelf> {
    let mut shelf = Shelf::default();
    let broken = |after: Seq| Err(Undecodable(format!("the log does not go on whole after event {after}"))).at(path);
    for value in db.scan_prefix([CATALOGUE]).values() {
        let (version, segment): (u8, Segment) = format::decode(&value.at(path)?).at(path)?;
        if version != FORMAT || Seq(segment.first) != shelf.head.seq.next() {
            return broken(shelf.head.seq);
        }
        shelf.segments.push(segment);
        shelf.head = sealed_head(&shelf.segments);
    }
    let (mut commit, mut parts) = (Vec::new(), 0);
    for value in db.scan_prefix([BLOCK]).values() {
        let value = value.at(path)?;
        let block: Block<'_> = format::decode_borrowed(&value).at(path)?;
        if block.format != FORMAT || Seq(block.first) != shelf.head.seq.next() {
            return broken(shelf.head.seq);
        }
        commit.extend_from_slice(block.payload);
        parts += 1;
        if parts == block.parts {
            let records = format::split(&commit, Seq(block.first)).at(path)?;
            let head = shelf.head.after(&records);
            if head.chain != block.chain || head.seq.0 - shelf.head.seq.0 != block.count {
                return broken(shelf.head.seq);
            }
            shelf.tail.extend(records);
            (shelf.head, parts) = (head, 0);
            commit.clear();
        }
    }
    if parts == 0 { Ok(shelf) } else { broken(shelf.head.seq) }
}
