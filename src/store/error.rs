//! What can go wrong with a store.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::format::{STORE_FORMAT, Undecodable};
use crate::model::Seq;

pub type Result<T> = std::result::Result<T, StoreError>;

const RESCUE: &str = "To keep the events, `fairlog backup --data` the daemon's folder that has the most, and `restore --log` that \
    into an empty database. To give them up, delete the folder";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} holds no fairlog store; check the path", .0.display())]
    Missing(PathBuf),
    #[error("{} is not empty; choose a new folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} is in use by another fairlog; stop it first, or ask it over its API", .0.display())]
    InUse(PathBuf),
    #[error("{} is of the newer format {found}, and this fairlog reads only up to {STORE_FORMAT}; upgrade fairlog", path.display())]
    NewerFormat { path: PathBuf, found: u64 },
    #[error("{} has {part} of version {version}, which is newer than this fairlog; upgrade fairlog", path.display())]
    NewerPart { path: PathBuf, part: &'static str, version: u32 },
    #[error("{error}. {at_stake}; nothing was changed. Restore a backup, or see what `fairlog salvage` can save")]
    Unopened { error: Box<Self>, at_stake: String },
    #[error("{database} cannot be used: {cause}")]
    Away { database: String, cause: String },
    #[error("another daemon has taken the lead")]
    Fenced,
    #[error(
        "{database} does not have what this daemon has seen: it ends at event {found}, and the daemon's folder at event {seen}, \
         with another head. {RESCUE}"
    )]
    Behind { database: String, seen: Seq, found: Seq },
    #[error(
        "{database} does not go on from event {after} as this daemon has seen it, so it was restored or altered. {RESCUE}"
    )]
    Diverged { database: String, after: Seq },
    #[error("{0} already holds a log; choose an empty database")]
    HasLog(String),
    #[error("{} is a copy of a log in PostgreSQL; give --log, or make a store of its own with `fairlog export` and `import`", .0.display())]
    IsCopy(PathBuf),
}

impl StoreError {
    pub(super) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }
}

/// Names the file that an operation failed on.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StoreError::Io { path: path.into(), cause })
    }
}

impl<T> At<T> for sled::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error {
            sled::Error::Io(cause) => StoreError::Io { path: path.into(), cause },
            other => StoreError::damaged(path, other),
        })
    }
}

impl<T> At<T> for std::result::Result<T, Undecodable> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error {
            Undecodable::Malformed(cause) => StoreError::damaged(path, cause),
            Undecodable::Newer { part, version } => StoreError::NewerPart { path: path.into(), part, version },
        })
    }
}
