//! Opens, creates and upgrades a store's folder.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::{head_marker::HeadMarker, wal::Wal};
use crate::{
    model::Seq,
    store::{
        Keyring, Result, StoreError,
        disk::{
            create_private_folder,
            identity::StoreIdentity,
            layout,
            lock::{FileLock, LockMode},
        },
        format::{EntryRecord, STORE_FORMAT},
        migrations, sync,
    },
};

/// A locked folder that holds a store of a format that this build can read.
pub(super) struct StoreFolder {
    path: PathBuf,
    identity: StoreIdentity,
    /// The lock is on the folder itself, so that a reader need not create a file.
    _lock: FileLock,
}

impl StoreFolder {
    /// Opens an existing store, and keeps writers out of it.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let lock = FileLock::acquire(path, LockMode::Shared)?;
        let identity = find_store(path)?.ok_or_else(|| StoreError::Missing(path.into()))?;
        Ok(Self { path: path.into(), identity, _lock: lock })
    }

    /// Opens a store or creates an empty one, and keeps everybody else out of it.
    pub fn open_or_create(path: &Path) -> Result<Self> {
        create_private_folder(path)?;
        let lock = FileLock::acquire(path, LockMode::Exclusive)?;
        migrations::finish(path)?;
        let identity = match find_store(path)? {
            Some(identity) => identity,
            None => create_store(path)?,
        };
        Ok(Self { path: path.into(), identity, _lock: lock })
    }

    /// The path of the folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The store's random id.
    pub fn id(&self) -> Uuid {
        self.identity.id
    }

    /// Upgrades the store if its format cannot hold these records.
    ///
    /// The upgrade waits for the first such record, so that a start which is refused leaves a store that the older build opens.
    pub fn upgrade_format_for(&mut self, records: &[EntryRecord]) -> Result<()> {
        if records.iter().any(|record| record.store_format() > self.identity.format) {
            migrations::run(&self.path, self.identity.format, self.identity.id, migrations::STEPS)?;
            self.identity.format = STORE_FORMAT;
        }
        Ok(())
    }
}

/// The identity of the store in `dir`, or `None` if no store was ever completed there.
fn find_store(dir: &Path) -> Result<Option<StoreIdentity>> {
    match StoreIdentity::read(dir) {
        Err(StoreError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound && never_held_events(dir) => Ok(None),
        read => read.map(Some),
    }
}

/// Whether a folder without an identity is new, rather than a store that has lost that file.
fn never_held_events(dir: &Path) -> bool {
    match HeadMarker::read(dir) {
        Ok(acknowledged) => acknowledged.seq == Seq(0),
        Err(_) => !layout::wal_folder(dir).exists(),
    }
}

/// Creates an empty store. The identity comes last, so a crash on the way leaves a folder that is simply created again.
fn create_store(dir: &Path) -> Result<StoreIdentity> {
    let identity = StoreIdentity { format: STORE_FORMAT, id: Uuid::new_v4() };
    HeadMarker::create(dir, identity.id)?;
    create_private_folder(&layout::segment_folder(dir))?;
    Wal::create(dir)?;
    Keyring::default().save(dir)?;
    identity.write(dir)?;
    sync(&dir.join(".."))?;
    Ok(identity)
}
