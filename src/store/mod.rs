//! The log on disk, and the projections that make questions about it quick.
//!
//! [`log`] is the truth. [`archive`] sees only an ordered log of entries, and can always be rebuilt from it.

mod error;
pub mod export;
pub mod format;
mod keyring;
pub mod log;
#[path = "../../migrations/runner.rs"]
pub mod migrations;
pub mod pace;
mod pack;
pub mod postgres;
pub mod projections;
mod recording;

pub use error::{Result, StoreError};
pub use keyring::{Keyring, TokenRecord};
pub use pack::{sync, write_whole};
pub use recording::BulkLoader;
