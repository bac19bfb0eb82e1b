//! The hashes of the named tokens. They are outside the chain, so that an export holds none.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use super::{Result, StoreError, error::At, write_whole};
use crate::model::{Time, TokenGrant};

const FILE: &str = "tokens.json";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keyring(pub Vec<TokenRecord>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub permit: TokenGrant,
    pub created: Time,
    #[serde(with = "hex")]
    pub hash: [u8; 32],
}

/// With a checksum, for a flipped byte must not change what a token may do.
#[derive(Serialize, Deserialize)]
struct Stored {
    crc: u32,
    tokens: Keyring,
}

impl Keyring {
    pub(super) fn crc(&self) -> u32 {
        crc32fast::hash(serde_json::json!(self).to_string().as_bytes())
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let (path, fix) =
            (dir.join(FILE), "it holds the named tokens and no events, so `fairlog salvage` saves all the rest");
        match fs::read(&path).map_err(|error| error.to_string()).map(|bytes| serde_json::from_slice::<Stored>(&bytes)) {
            Ok(Ok(Stored { crc, tokens })) if crc == tokens.crc() => Ok(tokens),
            Ok(_) => Err(StoreError::damaged(&path, format!("it fails its checksum; {fix}"))),
            Err(cause) => Err(StoreError::damaged(&path, format!("{cause}; {fix}"))),
        }
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(&Stored { crc: self.crc(), tokens: self.clone() });
        let text = text.map_err(std::io::Error::from).at(dir)?;
        write_whole(&dir.join(FILE), true, |file, _| writeln!(file, "{text}"))
    }
}
