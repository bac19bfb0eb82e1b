//! The console's open sessions. A single daemon keeps them in memory, and those of a shared log keep them in its database.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::wall;
use crate::{
    model::{Millis, Time},
    store::{
        StoreError,
        postgres::{DatabaseAddress, SessionTable},
    },
};

/// How long a session lasts after the sign-in.
const SESSION_LENGTH: Millis = Millis::HOUR.times(12);
/// Past this many, a new session ends the oldest.
const MAX_SESSIONS: usize = 10_000;

/// What a session is kept under. Neither the cookie nor the token can be worked out from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SessionKey(pub blake3::Hash);

/// The open sessions. With a database, every method may block.
#[derive(Default)]
pub struct Sessions {
    /// When each expires. With a database these are the ones that this daemon has seen, for when that does not answer.
    known: Mutex<HashMap<SessionKey, Time>>,
    shared: Option<Mutex<SessionTable>>,
}

impl Sessions {
    /// No session is known yet.
    pub(super) fn new(database: Option<DatabaseAddress>) -> Self {
        Self { known: Mutex::default(), shared: database.map(|address| Mutex::new(SessionTable::new(address))) }
    }

    /// Opens a session.
    pub fn begin(&self, key: SessionKey) {
        let expires = wall() + SESSION_LENGTH;
        self.remember(key, Some(expires));
        if let Some(table) = &self.shared
            && let Err(error) = table.lock().insert(key.0.as_bytes(), expires, MAX_SESSIONS - 1)
        {
            tracing::warn!(%error, "a session of the console could not be shared with the other daemons");
        }
    }

    /// Whether a session has begun, and has neither ended nor expired. `may_ask` is false while the database is away.
    pub fn is_open(&self, key: SessionKey, may_ask: bool) -> bool {
        if let Some(table) = self.shared.as_ref().filter(|_| may_ask)
            && let Ok(expires) = table.lock().expiry(key.0.as_bytes())
        {
            self.remember(key, expires);
        }
        self.known.lock().get(&key).is_some_and(|expires| wall() < *expires)
    }

    /// Ends a session. After an error it has ended only on this daemon.
    pub fn end(&self, key: SessionKey) -> Result<(), StoreError> {
        self.remember(key, None);
        self.shared.as_ref().map_or(Ok(()), |table| table.lock().remove(key.0.as_bytes()))
    }

    fn remember(&self, key: SessionKey, expires: Option<Time>) {
        let mut known = self.known.lock();
        known.remove(&key);
        let Some(expires) = expires else { return };
        if known.len() >= MAX_SESSIONS
            && let Some(oldest) = known.iter().min_by_key(|(_, expires)| **expires).map(|(key, _)| *key)
        {
            known.remove(&oldest);
        }
        known.insert(key, expires);
    }
}
