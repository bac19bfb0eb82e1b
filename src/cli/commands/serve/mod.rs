//! The commands that run a daemon: `fairlog serve`, `demo` and `kube`.

mod daemon_flags;
mod demo;
mod kube;
mod server;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use daemon_flags::{SharedLogFlags, WriterFlags};
pub use demo::DemoCommand;
pub use kube::KubeCommand;
use server::{ListenFlags, announce};

use crate::{
    cli::{connection::ConnectionFlags, files},
    daemon::{Daemon, StartError},
};

/// The arguments of `fairlog serve`.
#[derive(Args)]
pub struct ServeCommand {
    /// The store's folder. It is made if there is none
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Manifests to apply at every start. An object that they name returns to what they say, and others are left alone
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", conflicts_with = "read_only")]
    files: Vec<PathBuf>,
    /// Answer questions about the log as it is, and write nothing in DIR
    #[arg(long, conflicts_with = "log")]
    read_only: bool,
    #[command(flatten)]
    shared: SharedLogFlags,
    #[command(flatten)]
    writer: WriterFlags,
    #[command(flatten)]
    listen_flags: ListenFlags,
}

impl ServeCommand {
    /// Runs the daemon until it is told to stop.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        // All that can fail without touching the store comes first.
        let objects = files::manifests(&self.files)?;
        let mut server = self.listen_flags.bind("info")?;
        let replication = self.shared.replication(&mut server, connection)?;
        let daemon = if self.read_only {
            Daemon::open_read_only(&self.data)?
        } else {
            let asks_to_write = !objects.is_empty() || replication.is_some();
            match Daemon::start(&self.data, self.writer.options(objects, replication)) {
                Err(StartError::Observed) if !asks_to_write => Daemon::open_loaded_history(&self.data)?,
                started => started?,
            }
        };
        server.serve(daemon, &self.data, announce)
    }
}
