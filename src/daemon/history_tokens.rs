//! The named tokens of a loaded history.
//!
//! Such a log ends where its records end, and an event of today would move that end. So only the file of tokens changes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{TokenChange, WriteError};
use crate::store::{Keyring, StoreError};

/// Changes the tokens of a store that has no writer.
pub(super) struct HistoryTokens {
    dir: PathBuf,
    in_force: Mutex<watch::Sender<Arc<Keyring>>>,
}

impl HistoryTokens {
    /// `in_force` is told of each change once that is durable.
    pub fn new(dir: &Path, in_force: watch::Sender<Arc<Keyring>>) -> Self {
        Self { dir: dir.into(), in_force: Mutex::new(in_force) }
    }

    /// Creates or revokes a token.
    pub fn change(&self, change: TokenChange) -> Result<(), WriteError> {
        let not_saved = |error: StoreError| WriteError::TokensNotSaved(error.to_string());
        let in_force = self.in_force.lock();
        let (mut keyring, _lock) = Keyring::load_to_change(&self.dir).map_err(not_saved)?;
        change.apply_to(&mut keyring)?;
        keyring.save(&self.dir).map_err(not_saved)?;
        in_force.send_replace(Arc::new(keyring));
        Ok(())
    }
}
