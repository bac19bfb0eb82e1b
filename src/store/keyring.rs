//! The hashes of the named tokens. They are kept outside the log, so that an export holds none.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    Result, StoreError,
    disk::{
        Durability, layout,
        lock::{FileLock, LockMode},
        write_atomically,
    },
    error::AtPath,
};
use crate::model::{Time, TokenGrant};

const DAMAGE_ADVICE: &str = "it holds the named tokens and no events, so `fairlog salvage` saves all the rest";

/// All named tokens that are in force.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyring(pub Vec<TokenRecord>);

/// What the store keeps of one named token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRecord {
    /// The token's name, and what its holder may do.
    pub permit: TokenGrant,
    /// When the token was created.
    pub created: Time,
    /// The hash of the secret, which itself is never stored.
    #[serde(with = "hex")]
    pub hash: [u8; 32],
}

/// The contents of `tokens.json`. It has a checksum, because a flipped byte must not change what a token may do.
#[derive(Serialize, Deserialize)]
struct KeyringFile {
    crc: u32,
    tokens: Keyring,
}

impl Keyring {
    /// The checksum of the keyring's JSON.
    pub(super) fn crc(&self) -> u32 {
        crc32fast::hash(serde_json::json!(self).to_string().as_bytes())
    }

    /// Reads and checks the keyring of the store in `dir`.
    pub fn load(dir: &Path) -> Result<Self> {
        let path = layout::keyring(dir);
        let bytes = fs::read(&path).map_err(|error| StoreError::damaged(&path, format!("{error}; {DAMAGE_ADVICE}")))?;
        match serde_json::from_slice(&bytes) {
            Ok(KeyringFile { crc, tokens }) if crc == tokens.crc() => Ok(tokens),
            _ => Err(StoreError::damaged(&path, format!("it fails its checksum; {DAMAGE_ADVICE}"))),
        }
    }

    /// Like [`Self::load`]. Until the second value is dropped, no other process can write the store or replace it.
    pub fn load_to_change(dir: &Path) -> Result<(Self, impl Sized + use<>)> {
        let lock = FileLock::acquire(dir, LockMode::Exclusive)?;
        Ok((Self::load(dir)?, lock))
    }

    /// Durably replaces the keyring of the store in `dir`.
    pub fn save(&self, dir: &Path) -> Result<()> {
        let contents = KeyringFile { crc: self.crc(), tokens: self.clone() };
        let text = serde_json::to_string_pretty(&contents).map_err(std::io::Error::from).at(dir)?;
        write_atomically(&layout::keyring(dir), Durability::Synced, |file, _| writeln!(file, "{text}"))
    }
}
