//! sled, which holds the unsealed entries and the catalogue of sealed files, and the guards that it needs.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use bincode::{BorrowDecode, Encode};

use super::{
    LogHead, Shelf,
    folder::{self, Folder},
    handle::{Handle, prepare},
    marker::{self, Marker},
    sealed::Segment,
};
use crate::{
    model::{Seq, Time},
    store::{
        Result, StoreError,
        error::At,
        format::{self, Chain, Record, Undecodable},
        sync,
    },
};

/// Larger values could make sled write blob files, which it never syncs.
const BLOCK_PAYLOAD_BYTES: usize = 4000;
/// The versions of the two kinds of value in sled. Each value begins with its own.
const BLOCK_VERSION: u8 = 1;
const CATALOGUE_VERSION: u8 = 1;
const BLOCK: u8 = b'b';
const CATALOGUE: u8 = b'c';

/// One value of a commit. All but the payload is the same in each.
#[derive(Encode, BorrowDecode)]
struct Block<'a> {
    version: u8,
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
    db: Handle,
    /// Our own handle on sled's data, for its `flush` is not an fsync.
    data: File,
}

impl Recent {
    pub fn create(dir: &Path) -> Result<()> {
        // An earlier try may have left it half made.
        let _ = fs::remove_dir_all(path(dir));
        folder::private_folder(&path(dir))?;
        Self::open(dir)?.sync()
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let path = path(dir);
        let data_path = path.join("db");
        // sled's threads let go of its lock a moment after it is dropped, and our own lock is already held.
        let is_free = || !matches!(folder::lock(&data_path, File::try_lock), Err(StoreError::InUse(_)));
        (0..500).take_while(|_| !is_free()).for_each(|_| thread::sleep(Duration::from_millis(10)));
        let db = Handle::open(&path)?;
        sync(&path.join("conf"))?;
        sync(&path)?;
        Ok(Self { data: File::open(&data_path).at(&data_path)?, path, db })
    }

    /// Stores records, which must not be empty. `head` is the head after them.
    pub fn append(&self, records: &[Record], head: LogHead) -> Result<()> {
        let (first, bytes, mut batch) = (records[0].first.0, format::join(records), sled::Batch::default());
        let (count, parts) = (head.seq.0 + 1 - first, bytes.len().div_ceil(BLOCK_PAYLOAD_BYTES) as u32);
        let block = |payload| {
            format::encode(&Block { version: BLOCK_VERSION, first, count, parts, chain: head.chain, payload })
        };
        // One value is atomic by itself, and a batch costs another write.
        if parts == 1 {
            return self.db.insert(key(BLOCK, first, 0), block(&bytes)).at(&self.path).and_then(|_| self.sync());
        }
        (0..)
            .zip(bytes.chunks(BLOCK_PAYLOAD_BYTES))
            .for_each(|(part, payload)| batch.insert(key(BLOCK, first, part), block(payload)));
        self.commit(batch)
    }

    /// Enters a sealed file in the catalogue, and drops the blocks that it replaces.
    pub fn catalogue(&self, segment: &Segment) -> Result<()> {
        let mut batch = sled::Batch::default();
        batch.insert(key(CATALOGUE, segment.first, 0), format::encode(&(CATALOGUE_VERSION, segment)));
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

/// Reads and checks a copy of sled. Opening it overwrites whatever follows a damaged place, so the original waits.
pub(super) fn inspect(folder: &Folder) -> Result<Shelf> {
    let original = path(&folder.path);
    for name in ["conf", "db"] {
        original.join(name).metadata().at(&original.join(name))?;
    }
    let shelf = on_a_copy(&original, |db| load(db, &original))?;
    check_against_marker(folder, &shelf)?;
    shelf.segments.iter().try_for_each(|segment| segment.check_size(&folder.path))?;
    Ok(shelf)
}

fn on_a_copy<T>(original: &Path, read: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
    let copy = tempfile::Builder::new().prefix("fairlog-").tempdir().at(&std::env::temp_dir())?;
    copy_folder(original, copy.path())?;
    let read = || read(&prepare(copy.path())?.flush_every_ms(None).open().at(original)?);
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(StoreError::damaged(original, "sled panics on opening it")))
}

/// Every whole commit that a copy of sled still gives, and the last sealed event that its catalogue knows.
pub(super) fn remains(dir: &Path) -> Result<(Vec<Record>, Seq)> {
    let original = path(dir);
    on_a_copy(&original, |db| {
        let sealed =
            db.scan_prefix([CATALOGUE]).values().map_while(|value| format::decode::<(u8, Segment)>(&value.ok()?).ok());
        let records = commits(db, &original).map_while(Result::ok).flat_map(|(records, _)| records).collect();
        Ok((records, Seq(sealed.last().map_or(0, |(_, segment)| segment.last))))
    })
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
    Err(StoreError::damaged(&path(&folder.path), cause))
}

fn sealed_head(segments: &[Segment]) -> LogHead {
    let head =
        |segment: &Segment| LogHead { seq: Seq(segment.last), time: Time(segment.last_time), chain: segment.chain };
    segments.last().map(head).unwrap_or_default()
}

/// The version is checked before the rest of a value, whose layout a newer version may have changed.
fn check_version(value: &[u8], known: u8, part: &'static str) -> std::result::Result<(), Undecodable> {
    match value.first() {
        Some(version) if *version == known => Ok(()),
        Some(version) if *version > known => Err(Undecodable::Newer { part, version: (*version).into() }),
        _ => Err(Undecodable::Malformed("a value is of no known version".into())),
    }
}

fn load(db: &sled::Db, path: &Path) -> Result<Shelf> {
    let mut shelf = Shelf::default();
    let broken =
        |after: Seq| Err(Undecodable::Malformed(format!("the log does not go on whole after event {after}"))).at(path);
    for value in db.scan_prefix([CATALOGUE]).values() {
        let value = value.at(path)?;
        check_version(&value, CATALOGUE_VERSION, "a catalogue").at(path)?;
        let (_, segment): (u8, Segment) = format::decode(&value).at(path)?;
        if Seq(segment.first) != shelf.head.seq.next() {
            return broken(shelf.head.seq);
        }
        shelf.segments.push(segment);
        shelf.head = sealed_head(&shelf.segments);
    }
    for commit in commits(db, path) {
        let (records, chain) = commit?;
        let head = shelf.head.after(&records);
        if head.chain != chain || records.first().is_none_or(|record| record.first != shelf.head.seq.next()) {
            return broken(shelf.head.seq);
        }
        shelf.tail.extend(records);
        shelf.head = head;
    }
    Ok(shelf)
}

/// Each with the chain after it.
fn commits(db: &sled::Db, path: &Path) -> impl Iterator<Item = Result<(Vec<Record>, Chain)>> {
    let mut values = db.scan_prefix([BLOCK]).values().peekable();
    std::iter::from_fn(move || {
        values.peek()?;
        let (mut bytes, mut parts) = (Vec::new(), 0);
        let mut read = || loop {
            let value =
                values.next().ok_or_else(|| StoreError::damaged(path, "its last commit is cut short"))?.at(path)?;
            check_version(&value, BLOCK_VERSION, "blocks").at(path)?;
            let block: Block<'_> = format::decode_borrowed(&value).at(path)?;
            bytes.extend_from_slice(block.payload);
            parts += 1;
            if parts == block.parts {
                return Ok((format::split(&bytes, Seq(block.first)).at(path)?, block.chain));
            }
        };
        Some(read())
    })
}
