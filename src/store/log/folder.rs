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
use crate::store::{Keyring, Result, StoreError, error::At, format::FORMAT, migrations, sync, write_whole};

pub(in crate::store) const IDENTITY: &str = "store.json";

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u64,
    id: Uuid,
}

pub(super) struct Folder {
    pub path: PathBuf,
    pub id: Uuid,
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
        match identify(path)?.ok_or_else(|| StoreError::Missing(path.into()))? {
            Identity { format, .. } if format < FORMAT.into() => Err(StoreError::OlderFormat(path.into())),
            Identity { id, .. } => Ok(Self { path: path.into(), id, _lock: lock }),
        }
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        private_folder(path)?;
        let lock = lock(path, File::try_lock)?;
        migrations::finish(path)?;
        let id = match identify(path)? {
            Some(Identity { format, id }) => migrations::run(path, format, id, migrations::STEPS).map(|()| id)?,
            None => create(path)?,
        };
        Ok(Self { path: path.into(), id, _lock: lock })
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

/// `None` if no store was ever completed here.
fn identify(dir: &Path) -> Result<Option<Identity>> {
    let path = dir.join(IDENTITY);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && Marker::vouches_for_nothing(dir) => return Ok(None),
        read => read.at(&path)?,
    };
    match serde_json::from_slice(&text).map_err(|error| StoreError::damaged(&path, error))? {
        Identity { format, .. } if format > FORMAT.into() => {
            Err(StoreError::NewerFormat { path: dir.into(), found: format })
        }
        Identity { format: 0, .. } => Err(StoreError::damaged(&path, "there is no format 0")),
        identity => Ok(Some(identity)),
    }
}

/// The identity comes last, so a crash on the way leaves a folder that is simply created again.
fn create(dir: &Path) -> Result<Uuid> {
    let id = Uuid::new_v4();
    Marker::create(dir, id)?;
    private_folder(&sealed::folder(dir))?;
    Recent::create(dir)?;
    Keyring::default().save(dir)?;
    write_identity(dir, FORMAT.into(), id)?;
    sync(&dir.join("..")).map(|()| id)
}

pub(in crate::store) fn write_identity(dir: &Path, format: u64, id: Uuid) -> Result<()> {
    write_whole(&dir.join(IDENTITY), true, |file, _| writeln!(file, "{}", serde_json::json!(Identity { format, id })))
}
