//! A connection to PostgreSQL for a thread that blocks. Every call has a deadline, and any failure drops the connection.

use std::time::Duration;

use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};
use tokio_postgres::{Client, Error, error::SqlState};

use super::address::{Attempt, DatabaseAddress};
use crate::store::{Result, StoreError};

/// How long an ordinary call may take.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The settings of each connection. An acknowledged write must be on disk, and on any synchronous standby, whatever the
/// server's default.
const SETTINGS: &str = "SET lock_timeout = '5s'; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local')";

/// A connection that is made at the first call, and made again at the first call after a failure.
pub(super) struct BlockingConnection {
    address: DatabaseAddress,
    client: Option<Client>,
    runtime: Option<Runtime>,
}

impl BlockingConnection {
    /// A connection to `address` that is not yet made.
    pub fn new(address: DatabaseAddress) -> Self {
        Self { address, client: None, runtime: None }
    }

    /// Where the database is.
    pub fn address(&self) -> &DatabaseAddress {
        &self.address
    }

    /// A description of the database, for errors.
    pub fn description(&self) -> String {
        self.address.to_string()
    }

    /// Connects if need be, and runs `call` within `time_limit`. Any failure is a [`StoreError::Unavailable`].
    pub fn call<T>(
        &mut self,
        time_limit: Duration,
        call: impl AsyncFnOnce(&Client) -> std::result::Result<T, Error>,
    ) -> Result<T> {
        // The runtime and the client are put back only if the call succeeds.
        let runtime = match self.runtime.take() {
            Some(runtime) => runtime,
            None => Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(|error| self.unavailable(error.to_string()))?,
        };
        let client = self.client.take();
        let work = async {
            let client = match client {
                Some(client) => client,
                None => connect(&self.address).await?,
            };
            let value = within(time_limit, call(&client)).await?;
            Ok::<_, String>((client, value))
        };
        let cause = match runtime.block_on(work) {
            Ok((client, value)) => {
                self.client = Some(client);
                self.runtime = Some(runtime);
                return Ok(value);
            }
            Err(cause) => cause,
        };
        // This closes the socket, and does not wait for a name that is still being looked up.
        runtime.shutdown_background();
        Err(self.unavailable(cause))
    }

    fn unavailable(&self, cause: String) -> StoreError {
        StoreError::Unavailable { database: self.description(), cause }
    }
}

/// Tries each host in turn, and gives the cause of each failure if none works.
///
/// The driver would time only the opening of a socket, so a host that accepts and says nothing would block the others.
async fn connect(address: &DatabaseAddress) -> std::result::Result<Client, String> {
    let mut causes = Vec::new();
    for attempt in address.attempts() {
        let outcome = match attempt {
            Ok(attempt) => connect_to_host(attempt, address.connect_timeout()).await,
            Err(error) => Err(format!("{error:#}")),
        };
        match outcome {
            Ok(client) => return Ok(client),
            Err(cause) => causes.push(cause),
        }
    }
    Err(causes.join("; at the next host, "))
}

async fn connect_to_host(attempt: Attempt, time_limit: Duration) -> std::result::Result<Client, String> {
    let Attempt { config, tls, password_file_error } = attempt;
    let connecting = async {
        let (client, connection) = config.connect(tls).await?;
        tokio::spawn(connection);
        client.batch_execute(SETTINGS).await?;
        Ok(client)
    };
    within(time_limit, connecting).await.map_err(|cause| match password_file_error {
        Some(error) => format!("{cause}; {error:#}"),
        None => cause,
    })
}

/// Awaits a call to the database for at most `time_limit`, and puts its failure into words.
async fn within<T>(
    time_limit: Duration,
    call: impl Future<Output = std::result::Result<T, Error>>,
) -> std::result::Result<T, String> {
    match timeout(time_limit, call).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Err("it holds no fairlog log".into()),
        Ok(Err(error)) => Err(format!("{:#}", anyhow::Error::from(error))),
        Err(_elapsed) => Err(format!("no answer came within {time_limit:.0?}")),
    }
}
