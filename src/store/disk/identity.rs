//! `store.json`, which says which store a folder holds, and in which format.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Durability, layout::IDENTITY_FILE, write_atomically};
use crate::store::{Result, StoreError, error::AtPath, format::STORE_FORMAT};

/// The contents of `store.json`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StoreIdentity {
    /// The version of the store's format.
    pub format: u64,
    /// A random id, which ties the head marker and the chunks' files to this store.
    pub id: Uuid,
}

impl StoreIdentity {
    /// Reads the identity of the store in `dir`, and refuses a format that this build does not know.
    pub fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(IDENTITY_FILE);
        let bytes = fs::read(&path).at(&path)?;
        let identity: Self = serde_json::from_slice(&bytes).map_err(|error| StoreError::damaged(&path, error))?;
        match identity.format {
            0 => Err(StoreError::damaged(&path, "there is no format 0")),
            1..=STORE_FORMAT => Ok(identity),
            found => Err(StoreError::NewerFormat { path: dir.into(), found }),
        }
    }

    /// Writes the identity durably into `dir`.
    pub fn write(self, dir: &Path) -> Result<()> {
        let json = serde_json::json!(self);
        write_atomically(&dir.join(IDENTITY_FILE), Durability::Synced, |file, _| writeln!(file, "{json}"))
    }
}
