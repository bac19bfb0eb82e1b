//! A store's folder: its lock, its identity and its format.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{marker::Marker, recent::Recent, sealed};
use crate::store::{Result, StoreError, error::At, format::FORMAT};

const IDENTITY: &str = "store.json";

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u64,
    id: Uuid,
}

pub(super) struct Folder {
    pub path: PathBuf,
    pub id: Uuid,
    /// The folder itself is locked, so that a reader need not create a file.
    _lock: File,
}

impl Folder {
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let lock = lock(path, File::try_lock_shared)?;
        let id = identify(path)?.ok_or_else(|| StoreError::Missing(path.into()))?;
        Ok(Self { path: path.into(), id, _lock: lock })
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        private_folder(path)?;
        let lock = lock(path, File::try_lock)?;
        let id = identify(path)?.map_or_else(|| create(path), Ok)?;
        Ok(Self { path: path.into(), id, _lock: lock })
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let space = rustix::fs::statvfs(&self.path).map_err(std::io::Error::from).at(&self.path)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }
}

pub(in crate::store) fn private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

fn lock(path: &Path, try_lock: fn(&File) -> std::result::Result<(), TryLockError>) -> Result<File> {
    let folder = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(StoreError::Missing(path.into())),
        opened => opened.at(path)?,
    };
    match try_lock(&folder) {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.into())),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

/// `None` if no store was ever completed here.
fn identify(dir: &Path) -> Result<Option<Uuid>> {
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
        Identity { id, .. } => Ok(Some(id)),
    }
}

/// The identity comes last, so a crash on the way leaves a folder that is simply created again.
fn create(dir: &Path) -> Result<Uuid> {
    let id = Uuid::new_v4();
    Marker::create(dir, id)?;
    private_folder(&sealed::folder(dir))?;
    Recent::create(dir)?;
    let (draft, path) = (dir.join("store.draft"), dir.join(IDENTITY));
    let identity = serde_json::json!(Identity { format: FORMAT.into(), id });
    File::create(&draft).and_then(|mut file| writeln!(file, "{identity}").and(file.sync_all())).at(&draft)?;
    fs::rename(&draft, &path).at(&path)?;
    sync(dir)?;
    sync(&dir.join("..")).map(|()| id)
}
