//! Writes a new store, which appears whole or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::mpsc::{SyncSender, sync_channel},
    thread::{self, JoinHandle},
};

use tempfile::TempDir;

use super::{
    Keyring, Result, StoreError,
    error::At,
    format::Storable,
    log::{Appender, SEAL_EVENTS},
    projections::Projections,
    sync,
};
use crate::model::Entry;

/// Compressing and indexing go on in a thread beside the caller.
pub struct BulkLoader<T: Storable = Entry> {
    batch: Vec<T>,
    events: u64,
    sender: Option<SyncSender<Vec<T>>>,
    writer: Option<JoinHandle<Result<()>>>,
    draft: TempDir,
    dir: PathBuf,
}

impl<T: Storable> BulkLoader<T> {
    pub fn new(dir: &Path) -> Result<Self> {
        let io = |cause| StoreError::Io { path: dir.into(), cause };
        if fs::read_dir(dir).map_or(dir.exists(), |mut items| items.next().is_some()) {
            return Err(StoreError::NotEmpty(dir.into()));
        }
        let dir = std::path::absolute(dir).map_err(io)?;
        let parent = dir.parent().unwrap_or(&dir);
        fs::create_dir_all(parent).map_err(io)?;
        let draft = tempfile::Builder::new().prefix(".fairlog-draft-").tempdir_in(parent).map_err(io)?;
        let mut appender = Appender::open(&draft.path().join("store"))?;
        let (sender, batches) = sync_channel::<Vec<T>>(2);
        let writer = thread::spawn(move || {
            let projections = Projections::open(appender.log().clone())?;
            for batch in batches {
                appender.append_sealed(&batch)?;
                projections.catch_up()?;
            }
            appender.close()
        });
        Ok(Self { batch: Vec::new(), events: 0, sender: Some(sender), writer: Some(writer), draft, dir })
    }

    pub fn add(&mut self, entry: T) -> Result<()> {
        self.events += entry.events();
        self.batch.push(entry);
        if self.events >= SEAL_EVENTS { self.flush() } else { Ok(()) }
    }

    pub fn keep_tokens(&self, keyring: &Keyring) -> Result<()> {
        keyring.save(&self.draft.path().join("store"))
    }

    fn flush(&mut self) -> Result<()> {
        self.events = 0;
        match self.sender.as_ref().map(|sender| sender.send(std::mem::take(&mut self.batch))) {
            Some(Err(_)) => self.join(),
            _ => Ok(()),
        }
    }

    fn join(&mut self) -> Result<()> {
        self.sender = None;
        self.writer
            .take()
            .map_or(Ok(()), |writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.join()?;
        fs::rename(self.draft.path().join("store"), &self.dir).at(&self.dir)?;
        sync(&self.dir.join(".."))
    }
}

impl<T: Storable> Drop for BulkLoader<T> {
    /// The writer must be gone before its folder is removed.
    fn drop(&mut self) {
        let _ = self.join();
    }
}
