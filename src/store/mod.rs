//! The event log on disk, and the projections that make questions about it quick.
//!
//! | module | job |
//! | --- | --- |
//! | [`log`] | the truth: a write-ahead log of the newest entries, and sealed segments of the older ones |
//! | [`projections`] | snapshots, an index and share series, all of which can be rebuilt from the log |
//! | [`mod@format`] | the bytes of an entry, and the hash chain over them |
//! | [`postgres`] | a log that several daemons share, of which each daemon's embedded log is a copy |
//! | [`backup`] | export, import and bulk loading |
//! | [`migrations`] | upgrades of a store's format |
//! | [`throttle`] | keeping long reads out of the writer's way |
//! | `disk` | the names of a store's files, locks, atomic writes and pack files |
//!
//! # How a write becomes durable
//!
//! [`log::Appender::append`] encodes the entries, puts them in the write-ahead log, and calls `fdatasync`. From then on
//! they survive a power cut. It then notes the new head in a marker file, and only after that shows the entries to
//! readers and returns, so that the daemon can reply. With a shared log, [`postgres::Database::append`] commits first.
//!
//! # How a past state is rebuilt
//!
//! The log is cut into *chunks* of about 8,000 events, and the state at the end of each is kept as a snapshot.
//! [`projections::LogReader::state_at`] loads the last snapshot before the event that is asked for, and applies the
//! entries that follow it. The scheduler does not run, because the events already hold its decisions.

pub mod backup;
mod disk;
mod error;
pub mod format;
mod keyring;
pub mod log;
#[path = "../../migrations/runner.rs"]
pub mod migrations;
pub mod postgres;
pub mod projections;
pub mod throttle;

pub use backup::BulkLoader;
pub use disk::{Durability, layout::copy_marker, sync, write_atomically};
pub use error::{Result, StoreError};
pub use keyring::{Keyring, TokenRecord};

/// Waits for a thread and returns its result. If the thread panicked, the panic continues in the caller.
fn join_thread<T>(thread: std::thread::JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
