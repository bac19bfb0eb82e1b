//! An open sled, kept from panicking and from hanging when a call to the disk fails.

use std::{
    fs, io,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::store::{Result, error::At};

/// Readers never ask sled, so it has little to keep.
const CACHE_BYTES: u64 = 8 << 20;
const NUDGE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Handle(Option<(sled::Db, Sender<()>, JoinHandle<()>)>);

/// sled takes a snapshot that a crash cut short for a damaged one, so those go first.
pub(super) fn prepare(path: &Path) -> Result<sled::Config> {
    let files = fs::read_dir(path).at(path)?.flatten().map(|item| item.path());
    for unfinished in files.filter(|file| file.extension().is_some_and(|it| it == "generating")) {
        fs::remove_file(&unfinished).at(&unfinished)?;
    }
    Ok(sled::Config::new().path(path).cache_capacity(CACHE_BYTES))
}

impl Handle {
    pub fn open(path: &Path) -> Result<Self> {
        let db = catch_unwind(|| prepare(path)?.open().at(path));
        let db = db.unwrap_or_else(|_| Err(io::Error::other("sled could not open it")).at(path))?;
        // A write can fail without waking the flush that waits for it. Another flush wakes it.
        let (nudged, (alive, ended)) = (db.clone(), mpsc::channel());
        let nudger = thread::spawn(move || {
            while ended.recv_timeout(NUDGE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // Before a failure, this flush could be the one that is not woken.
                if nudged.context.global_error().is_err() {
                    let _ = nudged.flush();
                }
            }
        });
        Ok(Self(Some((db, alive, nudger))))
    }
}

impl Deref for Handle {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        &self.0.as_ref().expect("it is there until it is dropped").0
    }
}

/// sled syncs once more when it is dropped, and panics if that fails. All that counts has been synced by then.
impl Drop for Handle {
    fn drop(&mut self) {
        let Some((db, alive, nudger)) = self.0.take() else { return };
        drop(alive);
        let _ = nudger.join();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
    }
}
