//! The flags that say how a daemon keeps its log.

use std::{num::ParseIntError, str::FromStr};

use anyhow::{Result, bail, ensure};
use clap::Args;
use ureq::http::Uri;

use super::server::BoundServer;
use crate::{
    cli::connection::ConnectionFlags,
    client,
    daemon::{DaemonOptions, MAX_NAMESPACE_MIB, MAX_PENDING_PER_QUEUE, ReplicationConfig, token::TOKEN_VARIABLE},
    model::Object,
    store::log::SEAL_EVENTS,
};

/// The flags for a log that several daemons share.
#[derive(Args)]
pub struct SharedLogFlags {
    /// Keep the log in PostgreSQL, where several daemons can share it. DIR then holds a copy
    #[arg(long, value_name = "postgres://...")]
    log: Option<String>,
    /// The URL at which the other daemons reach this one, if not the address that it listens on
    #[arg(long, value_name = "URL", requires = "log")]
    advertise: Option<Uri>,
}

impl SharedLogFlags {
    /// The settings of a shared log, if the flags ask for one. The server is then set up to call the other daemons.
    pub fn replication(
        &self,
        server: &mut BoundServer,
        connection: &ConnectionFlags,
    ) -> Result<Option<ReplicationConfig>> {
        let Some(log) = &self.log else { return Ok(None) };
        let database = log.parse()?;
        ensure!(
            server.chosen_token.is_some(),
            "daemons that share a log need the same admin token; set {TOKEN_VARIABLE} for each"
        );
        let own_url = match &self.advertise {
            Some(url) if matches!(url.scheme_str(), Some("http" | "https")) => {
                url.to_string().trim_end_matches('/').into()
            }
            None if !server.address.ip().is_unspecified() => server.url.clone(),
            _ => bail!("the other daemons must know how to reach this one; give --advertise, like https://HOST:7420"),
        };
        server.peer_agent = client::agent(connection.certificates()?.as_ref())?;
        Ok(Some(ReplicationConfig { database, own_url }))
    }
}

/// The flags for the daemon's writer.
#[derive(Args)]
pub struct WriterFlags {
    /// Start even if the clock is more than a year past the log, or more than 30 days while workloads hold quota
    #[arg(long)]
    allow_time_jump: bool,
    /// Refuse submissions to a queue that has this many pending
    #[arg(long, value_name = "N", default_value_t = MAX_PENDING_PER_QUEUE, value_parser = limit::<usize>)]
    max_pending_per_queue: usize,
    /// Refuse submissions to a namespace whose unfinished workloads take this many MiB of memory
    #[arg(long, value_name = "N", default_value_t = MAX_NAMESPACE_MIB, value_parser = limit::<u32>)]
    max_namespace_mib: u32,
    /// Seal the log and take snapshots more often. It is for fault tests
    #[arg(long, hide = true, default_value_t = SEAL_EVENTS, value_parser = clap::value_parser!(u64).range(4..=SEAL_EVENTS))]
    seal_events: u64,
}

/// Reads a limit on submissions.
fn limit<T: FromStr<Err = ParseIntError> + PartialEq + From<u8>>(text: &str) -> Result<T> {
    let limit: T = text.parse()?;
    ensure!(limit != T::from(0), "it must be at least 1, because 0 would refuse every submission");
    Ok(limit)
}

impl WriterFlags {
    /// The options of a daemon that applies `objects` when it starts.
    pub fn options(&self, objects: Vec<Object>, replication: Option<ReplicationConfig>) -> DaemonOptions {
        let Self { allow_time_jump, max_pending_per_queue, max_namespace_mib, seal_events } = *self;
        DaemonOptions { replication, objects, allow_time_jump, max_pending_per_queue, max_namespace_mib, seal_events }
    }
}
