//! The precautions that sled needs before it can be trusted with a log.
//!
//! - Its `flush` is not an fsync, so its data file is synced from here.
//! - Opening it overwrites whatever follows a damaged place, so checks read a copy.
//! - It can panic or hang when a call to the disk fails, so panics are caught and a watchdog wakes it.

use std::{
    fs::{self, File},
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use crate::store::{
    Result, StoreError,
    disk::{
        lock::{FileLock, LockMode},
        temporary_folder,
    },
    error::AtPath,
    sync,
};

const CONFIG_FILE: &str = "conf";
const DATA_FILE: &str = "db";
/// The size of sled's cache, which is small because readers never ask sled.
const CACHE_BYTES: u64 = 8 << 20;
const WATCHDOG_INTERVAL: Duration = Duration::from_secs(1);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);
const LOCK_POLLS: u32 = 500;

/// An open sled that can be synced for real, and that neither panics nor hangs when the disk fails.
pub(super) struct GuardedSled {
    path: PathBuf,
    sled: WatchedSled,
    /// A second handle on sled's data file, for syncing it.
    data_file: File,
}

impl GuardedSled {
    /// Opens the sled in the folder `path`, or creates one there.
    pub fn open(path: &Path) -> Result<Self> {
        let data_path = path.join(DATA_FILE);
        wait_until_unlocked(&data_path);
        let db = match catch_unwind(|| prepare(path)?.open().at(path)) {
            Ok(opened) => opened?,
            Err(_panic) => return Err(io::Error::other("sled could not open it")).at(path),
        };
        let sled = WatchedSled::new(db);
        sync(&path.join(CONFIG_FILE))?;
        sync(path)?;
        Ok(Self { path: path.into(), sled, data_file: File::open(&data_path).at(&data_path)? })
    }

    /// The database. What is written to it is durable only after [`Self::sync`].
    pub fn db(&self) -> &sled::Db {
        self.sled.db.as_ref().expect("the database is taken only when it is dropped")
    }

    /// The database's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has sled write its buffers, and then calls `fdatasync` on its data file.
    pub fn sync(&self) -> Result<()> {
        self.db().flush().at(&self.path)?;
        self.data_file.sync_data().at(&self.path)
    }
}

/// A database with a watchdog thread. The fields are `None` only while it is dropped.
struct WatchedSled {
    db: Option<sled::Db>,
    watchdog: Option<Watchdog>,
}

struct Watchdog {
    /// Dropping this ends the thread.
    keep_running: Sender<()>,
    thread: JoinHandle<()>,
}

impl WatchedSled {
    /// Starts the watchdog. A write can fail without waking the flush that waits for it, and another flush wakes that one.
    fn new(db: sled::Db) -> Self {
        let watched = db.clone();
        let (keep_running, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(WATCHDOG_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // Before a failure, this flush could itself be the one that is not woken.
                if watched.context.global_error().is_err() {
                    let _ = watched.flush();
                }
            }
        });
        Self { db: Some(db), watchdog: Some(Watchdog { keep_running, thread }) }
    }
}

impl Drop for WatchedSled {
    fn drop(&mut self) {
        if let Some(Watchdog { keep_running, thread }) = self.watchdog.take() {
            drop(keep_running);
            let _ = thread.join();
        }
        // sled syncs once more when it is dropped, and panics if that fails. All that counts has been synced by then.
        let db = self.db.take();
        let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
    }
}

/// Fails unless the folder `path` has sled's files. Without them, sled would open as an empty database.
pub(super) fn check_files_exist(path: &Path) -> Result<()> {
    for name in [CONFIG_FILE, DATA_FILE] {
        let file = path.join(name);
        file.metadata().at(&file)?;
    }
    Ok(())
}

/// Opens a temporary copy of the sled in the folder `original`, and passes it to `read`.
pub(super) fn read_copy<T>(original: &Path, read: impl FnOnce(&sled::Db) -> Result<T>) -> Result<T> {
    let copy = temporary_folder()?;
    copy_folder(original, copy.path())?;
    let open_and_read = || {
        let db = prepare(copy.path())?.flush_every_ms(None).open().at(original)?;
        read(&db)
    };
    catch_unwind(AssertUnwindSafe(open_and_read))
        .unwrap_or_else(|_panic| Err(StoreError::damaged(original, "sled panics on opening it")))
}

/// Returns sled's configuration, after removing snapshots that a crash cut short, which sled would take for damage.
fn prepare(path: &Path) -> Result<sled::Config> {
    for item in fs::read_dir(path).at(path)?.flatten() {
        let file = item.path();
        if file.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(&file).at(&file)?;
        }
    }
    Ok(sled::Config::new().path(path).cache_capacity(CACHE_BYTES))
}

/// Waits a while for a sled that was just dropped, whose threads release its lock a moment later.
///
/// No other fairlog can be the holder, because the caller has locked the store's folder.
fn wait_until_unlocked(data_path: &Path) {
    for _ in 0..LOCK_POLLS {
        match FileLock::acquire(data_path, LockMode::Exclusive) {
            Err(StoreError::InUse(_)) => thread::sleep(LOCK_POLL_INTERVAL),
            _ => return,
        }
    }
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for item in fs::read_dir(from).at(from)? {
        let item = item.at(from)?;
        let source = item.path();
        let target = to.join(item.file_name());
        if source.is_dir() {
            fs::create_dir(&target).at(&target)?;
            copy_folder(&source, &target)?;
        } else {
            // `fs::copy` would also copy the permissions of a write-protected store.
            io::copy(&mut File::open(&source).at(&source)?, &mut File::create(&target).at(&target)?).at(&target)?;
        }
    }
    Ok(())
}
