//! The log on disk, and the projections that make questions about it quick.
//!
//! [`log`] is the truth. [`archive`] sees only an ordered log of entries, and can always be rebuilt from it.

pub mod archive;
mod error;
pub mod format;
pub mod log;
mod pack;

pub use error::{Result, StoreError};
