//! Writes a new store, which appears or takes the place of another whole or not at all.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;

use crate::{
    model::Entry,
    store::{
        Keyring, Result, StoreError,
        disk::{
            identity::StoreIdentity,
            layout,
            lock::{FileLock, LockMode},
        },
        error::AtPath,
        format::Storable,
        join_thread,
        log::{Appender, Log, SEAL_BYTES, SEAL_EVENTS},
        projections::{Projections, RestartPointWriter},
        sync,
    },
};

/// How many full batches may wait for the writing thread before [`BulkLoader::add`] blocks.
const WAITING_BATCHES: usize = 2;

/// Builds a store in a staging folder, and moves it into place when it is finished. Dropping it leaves nothing behind.
pub struct BulkLoader<T: Storable = Entry> {
    batch: Vec<T>,
    batch_events: u64,
    batch_bytes: usize,
    /// `None` once the thread has ended.
    writer: Option<BatchWriter<T>>,
    /// A temporary folder beside the destination, so that a rename can move the store.
    staging: TempDir,
    destination: PathBuf,
    /// The lock on the store at the destination, if this one replaces it.
    replaced: Option<FileLock>,
}

/// The thread that compresses and indexes batches while the caller produces the next ones.
struct BatchWriter<T> {
    batches: SyncSender<Vec<T>>,
    thread: JoinHandle<Result<()>>,
}

impl<T: Storable> BulkLoader<T> {
    /// Begins a store that will appear at `dir`, which must be missing or an empty folder.
    pub fn new(dir: &Path) -> Result<Self> {
        let is_occupied = match fs::read_dir(dir) {
            Ok(mut items) => items.next().is_some(),
            Err(_) => dir.exists(),
        };
        if is_occupied {
            return Err(StoreError::NotEmpty(dir.into()));
        }
        Self::beside(std::path::absolute(dir).at(dir)?, dir, None)
    }

    /// Begins a store that will take the place of `log`'s. It keeps that one's tokens, and any other files in its folder.
    pub fn replacing(log: &Log) -> Result<Self> {
        let dir = log.dir();
        let lock = FileLock::acquire(dir, LockMode::Exclusive)?;
        // Another load may have replaced the store since the log was opened.
        if StoreIdentity::read(dir)?.id != log.id() {
            return Err(StoreError::InUse(dir.into()));
        }
        Self::beside(fs::canonicalize(dir).at(dir)?, dir, Some(lock))
    }

    /// `dir` is the destination as errors name it.
    fn beside(destination: PathBuf, dir: &Path, replaced: Option<FileLock>) -> Result<Self> {
        let parent = destination.parent().unwrap_or(&destination);
        fs::create_dir_all(parent).at(dir)?;
        let staging = tempfile::Builder::new().prefix(".fairlog-draft-").tempdir_in(parent).at(dir)?;

        let appender = Appender::open(&staged_store(&staging))?;
        let (batches, received) = sync_channel(WAITING_BATCHES);
        let thread = thread::spawn(move || write_batches(appender, received));
        Ok(Self {
            batch: Vec::new(),
            batch_events: 0,
            batch_bytes: 0,
            writer: Some(BatchWriter { batches, thread }),
            staging,
            destination,
            replaced,
        })
    }

    /// Adds the next entry of the log.
    pub fn add(&mut self, entry: T) -> Result<()> {
        self.batch_events += entry.events();
        self.batch_bytes += entry.encoded_bytes().unwrap_or(0);
        self.batch.push(entry);
        if self.batch_events >= SEAL_EVENTS || self.batch_bytes >= SEAL_BYTES {
            self.send_batch()?;
        }
        Ok(())
    }

    /// Gives the new store these named tokens.
    pub fn keep_tokens(&self, keyring: &Keyring) -> Result<()> {
        keyring.save(&staged_store(&self.staging))
    }

    /// Writes the remaining entries, and moves the store into place durably.
    pub fn finish(mut self) -> Result<()> {
        self.send_batch()?;
        self.stop_writer()?;
        let (staged, destination) = (staged_store(&self.staging), &self.destination);
        if self.replaced.is_some() {
            Keyring::load(destination)?.save(&staged)?;
            let derived = [layout::cache_folder(destination), layout::restart_folder(destination)];
            link_missing(destination, &staged, &derived)?;
            // The old store ends up in the staging folder, and is removed with that.
            renameat_with(CWD, &staged, CWD, destination, RenameFlags::EXCHANGE)
                .map_err(io::Error::from)
                .at(destination)?;
        } else {
            fs::rename(staged, destination).at(destination)?;
        }
        sync(&self.destination.join(".."))
    }

    fn send_batch(&mut self) -> Result<()> {
        self.batch_events = 0;
        self.batch_bytes = 0;
        let Some(writer) = &self.writer else { return Ok(()) };
        match writer.batches.send(std::mem::take(&mut self.batch)) {
            Ok(()) => Ok(()),
            // The thread hangs up only when it has failed, and its result says why.
            Err(_) => self.stop_writer(),
        }
    }

    /// Lets the thread write what it was sent, and returns its result.
    fn stop_writer(&mut self) -> Result<()> {
        let Some(BatchWriter { batches, thread }) = self.writer.take() else { return Ok(()) };
        drop(batches);
        join_thread(thread)
    }
}

impl<T: Storable> Drop for BulkLoader<T> {
    fn drop(&mut self) {
        // The thread must be gone before its folder is removed.
        let _ = self.stop_writer();
    }
}

/// Gives the folder `to` a hard link to whatever `from` has under a name that it lacks, but for the `stale` paths.
fn link_missing(from: &Path, to: &Path, stale: &[PathBuf]) -> Result<()> {
    for item in fs::read_dir(from).at(from)? {
        let item = item.at(from)?;
        let (original, link) = (item.path(), to.join(item.file_name()));
        if stale.contains(&original) || link.exists() {
            continue;
        }
        if item.file_type().at(&original)?.is_dir() {
            fs::create_dir(&link).at(&link)?;
            link_missing(&original, &link, stale)?;
        } else {
            fs::hard_link(&original, &link).at(&original)?;
        }
    }
    sync(to)
}

fn staged_store(staging: &TempDir) -> PathBuf {
    staging.path().join("store")
}

fn write_batches<T: Storable>(mut appender: Appender, batches: Receiver<Vec<T>>) -> Result<()> {
    let projections = Projections::open(appender.log().clone())?;
    let mut restart_point = RestartPointWriter::new(&projections);
    for batch in batches {
        appender.append_sealed(&batch)?;
        projections.apply_new_entries()?;
        while restart_point.step()? {}
    }
    appender.close()
}
