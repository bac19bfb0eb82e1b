//! The console's open sessions, which all daemons of a shared log must agree on. They are no part of the log.

use tokio_postgres::types::Type;

use super::{
    DatabaseAddress, Parameters,
    connection::{BlockingConnection, CALL_TIMEOUT},
    sql,
};
use crate::{model::Time, store::Result};

/// One daemon's access to the table of sessions.
pub struct SessionTable(BlockingConnection);

impl SessionTable {
    /// The connection is made when it is first needed, and the table at the first sign-in.
    pub fn new(address: DatabaseAddress) -> Self {
        Self(BlockingConnection::new(address))
    }

    /// Adds a session. Of the others, only the `kept` that expire last stay.
    pub fn insert(&mut self, key: &[u8], expires: Time, kept: usize) -> Result<()> {
        let parameters: Parameters<'_> = &[(&key, Type::BYTEA), (&expires.0, Type::INT8), (&(kept as i64), Type::INT8)];
        self.0.call(CALL_TIMEOUT, async |client| {
            client.batch_execute(sql::CREATE_SESSIONS).await?;
            client.query_typed(sql::INSERT_SESSION, parameters).await.map(drop)
        })
    }

    /// When a session expires, unless it has been ended.
    pub fn expiry(&mut self, key: &[u8]) -> Result<Option<Time>> {
        self.0.call(CALL_TIMEOUT, async |client| {
            let rows = client.query_typed(sql::READ_SESSION, &[(&key, Type::BYTEA)]).await?;
            rows.first().map(|row| row.try_get("expires").map(Time)).transpose()
        })
    }

    /// Ends a session.
    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.0.call(CALL_TIMEOUT, async |client| {
            client.query_typed(sql::DELETE_SESSION, &[(&key, Type::BYTEA)]).await.map(drop)
        })
    }
}
