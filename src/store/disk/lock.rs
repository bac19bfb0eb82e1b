//! Advisory locks, which keep a second fairlog out of a store.

use std::{
    fs::{File, TryLockError},
    io::ErrorKind,
    path::Path,
};

use crate::store::{Result, StoreError, error::AtPath};

/// Whom a lock keeps out.
#[derive(Clone, Copy)]
pub enum LockMode {
    /// A reader's lock, which keeps out only writers.
    Shared,
    /// A writer's lock, which keeps out everybody.
    Exclusive,
}

/// A lock on a file or a folder, held until it is dropped.
pub struct FileLock(File);

impl FileLock {
    /// Takes the lock without waiting, or fails with [`StoreError::InUse`].
    pub fn acquire(path: &Path, mode: LockMode) -> Result<Self> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(StoreError::Missing(path.into())),
            opened => opened.at(path)?,
        };
        let locked = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match locked {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.into())),
            Err(TryLockError::Error(error)) => Err(error).at(path),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing the file is not enough: a child process that another thread is just starting has it open too.
        let _ = self.0.unlock();
    }
}
