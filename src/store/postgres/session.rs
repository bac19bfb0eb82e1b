//! A connection to PostgreSQL for a thread that blocks. Every call has a deadline, and any failure drops the connection.

use std::time::Duration;

use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{Client, Error, error::SqlState};

use super::Address;
use crate::store::{Result, StoreError};

pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// An acknowledged write must be on disk, and on any synchronous standby, whatever the server's default.
const SETTINGS: &str = "SET lock_timeout = '5s'; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local')";

pub(super) struct Session {
    pub address: Address,
    client: Option<Client>,
    runtime: Option<Runtime>,
}

impl Session {
    pub fn new(address: Address) -> Self {
        Self { address, client: None, runtime: None }
    }

    pub fn call<T>(
        &mut self,
        patience: Duration,
        call: impl AsyncFnOnce(&Client) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        let away = |cause: String| StoreError::Away { database: self.address.to_string(), cause };
        let runtime =
            self.runtime.take().map_or_else(|| tokio::runtime::Builder::new_current_thread().enable_all().build(), Ok);
        let (runtime, client) = (runtime.map_err(|error| away(error.to_string()))?, self.client.take());
        let work = async {
            let client = match client {
                Some(client) => client,
                None => connect(&self.address).await?,
            };
            call(&client).await.map(|value| (client, value))
        };
        match runtime.block_on(async { timeout(patience, work).await }) {
            Ok(Ok((client, value))) => {
                (self.client, self.runtime) = (Some(client), Some(runtime));
                Ok(value)
            }
            failed => {
                // This closes the socket, and does not wait for a name that is still being looked up.
                runtime.shutdown_background();
                let cause = failed.ok().and_then(std::result::Result::err).map(|error| match error.code() {
                    Some(&SqlState::UNDEFINED_TABLE) => "it holds no fairlog log".into(),
                    _ => format!("{:#}", anyhow::Error::from(error)),
                });
                Err(away(cause.unwrap_or_else(|| format!("no answer came within {patience:.0?}"))))
            }
        }
    }
}

async fn connect(address: &Address) -> std::result::Result<Client, Error> {
    let (client, connection) = address.config.connect(address.tls.clone()).await?;
    tokio::spawn(connection);
    client.batch_execute(SETTINGS).await.map(|()| client)
}
