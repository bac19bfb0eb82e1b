//! What can go wrong with a store.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::format::{STORE_FORMAT, Undecodable};
use crate::model::{Seq, Time};

/// The result of an operation on a store.
pub type Result<T> = std::result::Result<T, StoreError>;

/// The advice for a daemon whose own copy of the log has events that the database lacks.
const RESCUE: &str = "To keep the events, `fairlog backup --data` the daemon's folder that has the most, and `restore --log` that \
    into an empty database. To give them up, delete the folder";

/// Why an operation on a store, or on a shared log in PostgreSQL, failed.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// A call to the file system failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// Stored bytes are not what was written.
    #[error("{} is damaged: {cause}", path.display())]
    Damaged {
        /// The damaged file or folder, or a description of the database.
        path: PathBuf,
        /// What is wrong.
        cause: String,
    },
    /// A read needs a part of `cache/` that was lost, and is still being made again. Trying again later will succeed.
    #[error(
        "this needs a part of cache/ that is being made again from the log, with {missing} of {events} events to go"
    )]
    Rebuilding {
        /// How many events have no projections yet.
        missing: u64,
        /// How many events the log has.
        events: Seq,
    },
    /// The code that applies entries for the readers panicked, so their state cannot be trusted.
    #[error(
        "a bug in fairlog stopped the readers at event {0}, so reads fail; the daemon's diagnostics have the details"
    )]
    FoldPanicked(Seq),
    /// The folder holds no store.
    #[error("{} holds no fairlog store; check the path", .0.display())]
    Missing(PathBuf),
    /// The folder for a new store already holds something.
    #[error("{} is not empty; choose a new folder", .0.display())]
    NotEmpty(PathBuf),
    /// Another process holds the store's lock.
    #[error("{} is in use by another fairlog; stop it first, or ask it over its API", .0.display())]
    InUse(PathBuf),
    /// The store has a format that only a later fairlog reads.
    #[error("{} is of the newer format {found}, and this fairlog reads only up to {STORE_FORMAT}; upgrade fairlog", path.display())]
    NewerFormat {
        /// The store's folder, or a description of the database.
        path: PathBuf,
        /// The store's format.
        found: u64,
    },
    /// A value in the store has a version that only a later fairlog reads.
    #[error("{} has {part} of version {version}, which is newer than this fairlog; upgrade fairlog", path.display())]
    NewerPart {
        /// The file or folder that holds the value.
        path: PathBuf,
        /// The kind of value, such as "entries".
        part: &'static str,
        /// The value's version.
        version: u32,
    },
    /// The store failed the checks on opening, and was left as it was.
    #[error("{error}. {at_stake}; nothing was changed. Restore a backup, or see what `fairlog salvage` can save")]
    Unopened {
        /// The check that failed.
        error: Box<Self>,
        /// A sentence that says which events may be lost.
        at_stake: String,
    },
    /// The database could not be reached, or failed a call. Trying again may succeed.
    #[error("{database} cannot be used: {cause}")]
    Unavailable {
        /// A description of the database, without its password.
        database: String,
        /// What went wrong.
        cause: String,
    },
    /// The database refused an append, because this daemon no longer leads.
    #[error("another daemon has taken the lead")]
    Fenced,
    /// The database's log ends before this daemon's copy, or ends differently.
    #[error(
        "{database} does not have what this daemon has seen: it ends at event {found}, and the daemon's folder at event {seen}, \
         with another head. {RESCUE}"
    )]
    Behind {
        /// A description of the database, without its password.
        database: String,
        /// The last event of the daemon's copy.
        seen: Seq,
        /// The last event in the database.
        found: Seq,
    },
    /// The database's next entry does not continue this daemon's copy.
    #[error(
        "{database} does not go on from event {after} as this daemon has seen it, so it was restored or altered. {RESCUE}"
    )]
    Diverged {
        /// A description of the database, without its password.
        database: String,
        /// The last event of the daemon's copy.
        after: Seq,
    },
    /// A salvage was to end before the log's first event.
    #[error("--until is {until}, and the log begins only at {first}, so no event would be kept; give a later time")]
    UntilBeforeLog {
        /// The time after which events were to be left out.
        until: Time,
        /// The time of the log's first event.
        first: Time,
    },
    /// The database for an import is not empty.
    #[error("{0} already holds a log; choose an empty database")]
    HasLog(String),
    /// The folder is a copy of a shared log, and cannot be served without its database.
    #[error("{} is a copy of a log in PostgreSQL; give --log, or make a store of its own with `fairlog export` and `import`", .0.display())]
    IsCopy(PathBuf),
}

impl StoreError {
    /// A [`StoreError::Damaged`] for a file.
    pub(super) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.into(), cause: cause.to_string() }
    }
}

/// Converts a lower layer's error into a [`StoreError`] that names a file.
pub(super) trait AtPath<T> {
    /// Attributes any error to `path`.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StoreError::Io { path: path.into(), cause })
    }
}

impl<T> AtPath<T> for sled::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error {
            sled::Error::Io(cause) => StoreError::Io { path: path.into(), cause },
            other => StoreError::damaged(path, other),
        })
    }
}

impl<T> AtPath<T> for std::result::Result<T, Undecodable> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| match error {
            Undecodable::Malformed(cause) => StoreError::damaged(path, cause),
            Undecodable::Newer { part, version } => StoreError::NewerPart { path: path.into(), part, version },
        })
    }
}
