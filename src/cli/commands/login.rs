//! `fairlog login` and `logout`.

use std::{fs, io, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;

use crate::{
    cli::{
        connection::{ConnectionFlags, login_path, read_login, until_answered, write_login},
        output::say,
    },
    client::{Client, Login},
    render::words::listed,
};

/// An admin logs in right after starting the daemon, so that is waited for.
const STARTUP_TIME: Duration = Duration::from_secs(5);
const NO_HOME: &str = "there is no home folder in which to keep a login; set HOME";

/// The arguments of `fairlog login`.
#[derive(Args)]
pub struct LoginCommand {
    /// A login file, as `fairlog init` makes them. Without one, give --server and the token
    file: Option<PathBuf>,
}

impl LoginCommand {
    /// Tries the login, and keeps it if the daemon accepts it.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let login = match &self.file {
            Some(file) => read_login(file)?,
            None => connection.given()?,
        };
        let client = Client::new(&login)?;
        let caller = until_answered(STARTUP_TIME, drop, || client.whoami(None))?.parse()?;
        let path = login_path().context(NO_HOME)?;
        write_login(&path, &Login { server: client.addresses(), ..login })?;
        say(format!(
            "You are {} at {}. The login is kept in {}.",
            caller.grant.name,
            client.addresses(),
            path.display()
        ))?;
        if caller.queues.is_empty() {
            return Ok(());
        }
        let queues = listed(caller.queues.iter().map(|queue| &queue.cluster_queue));
        say(format!("Your workloads go into the namespace {}, and use the quota of {queues}.", caller.namespace))
    }
}

/// Removes the saved login.
pub fn logout() -> Result<()> {
    let path = login_path().context(NO_HOME)?;
    match fs::remove_file(&path) {
        Ok(()) => say("The login is removed from this machine. Its token stays valid until an admin revokes it."),
        Err(error) if error.kind() == io::ErrorKind::NotFound => say("You were not logged in."),
        Err(error) => Err(error).with_context(|| path.display().to_string()),
    }
}
