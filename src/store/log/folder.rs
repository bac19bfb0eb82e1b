//! A store's folder: its lock, its identity and its format.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::ErrorKind,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{marker::Marker, recent::Recent, sealed};
use crate::store::{
    Keyring, Result, StoreError,
    error::At,
    format::{Record, STORE_FORMAT},
    migrations, sync, write_whole,
};

pub(in crate::store) const IDENTITY: &str = "store.json";

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u64,
    id: Uuid,
}

pub(super) struct Folder {
    pub path: PathBuf,
    pub id: Uuid,
    format: u64,
    /// The folder itself is locked, so that a reader need not create a file.
    _lock: Lock,
}

pub(super) struct Lock(File);

/// Closing the file is not enough: a child that another thread is just starting has it open too.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Folder {
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let lock = lock(path, File::try_lock_shared)?;
        let Identity { format, id } = identify(path)?.ok_or_else(|| StoreError::Missing(path.into()))?;
        Ok(Self { path: path.into(), id, format, _lock: lock })
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        private_folder(path)?;
        let lock = lock(path, File::try_lock)?;
        migrations::finish(path)?;
        let Identity { format, id } = match identify(path)? {
            Some(identity) => identity,
            None => create(path)?,
        };
        Ok(Self { path: path.into(), id, format, _lock: lock })
    }

    /// Upgrades the store if its format cannot hold these records.
    ///
    /// This waits for the first such record, so that a start which is refused leaves a store that the older build opens.
    pub fn make_room_for(&mut self, records: &[Record]) -> Result<()> {
        if records.iter().any(|record| record.store_format() > self.format) {
            migrations::run(&self.path, self.format, self.id, migrations::STEPS)?;
            self.format = STORE_FORMAT;
        }
        Ok(())
    }
}

pub(in crate::store) fn private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

pub(super) fn lock(path: &Path, try_lock: fn(&File) -> std::result::Result<(), TryLockError>) -> Result<Lock> {
    let folder = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(StoreError::Missing(path.into())),
        opened => opened.at(path)?,
    };
    match try_lock(&folder) {
        Ok(()) => Ok(Lock(folder)),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.into())),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

/// Fails if a newer fairlog wrote the store. Whatever else is wrong with the store's identity is left to the caller.
pub(super) fn refuse_newer(dir: &Path) -> Result<()> {
    match identify(dir) {
        Err(error @ StoreError::NewerFormat { .. }) => Err(error),
        _ => Ok(()),
    }
}

/// `None` if no store was ever completed here.
fn identify(dir: &Path) -> Result<Option<Identity>> {
    let path = dir.join(IDENTITY);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && Marker::vouches_for_nothing(dir) => return Ok(None),
        read => read.at(&path)?,
    };
    match serde_json::from_slice(&text).map_err(|error| StoreError::damaged(&path, error))? {
        Identity { format, .. } if format > STORE_FORMAT => {
            Err(StoreError::NewerFormat { path: dir.into(), found: format })
        }
        Identity { format: 0, .. } => Err(StoreError::damaged(&path, "there is no format 0")),
        identity => Ok(Some(identity)),
    }
}

/// The identity comes last, so a crash on the way leaves a folder that is simply created again.
fn create(dir: &Path) -> Result<Identity> {
    let id = Uuid::new_v4();
    Marker::create(dir, id)?;
    private_folder(&sealed::folder(dir))?;
    Recent::create(dir)?;
    Keyring::default().save(dir)?;
    write_identity(dir, STORE_FORMAT, id)?;
    sync(&dir.join("..")).map(|()| Identity { format: STORE_FORMAT, id })
}

pub(in crate::store) fn write_identity(dir: &Path, format: u64, id: Uuid) -> Result<()> {
    write_whole(&dir.join(IDENTITY), true, |file, _| writeln!(file, "{}", serde_json::json!(Identity { format, id })))
}
