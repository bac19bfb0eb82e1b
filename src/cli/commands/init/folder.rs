//! The folder in which a lab's admin keeps the store, the manifests, the certificate and the login files.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

use super::lab::DaemonAddress;
use crate::{
    cli::connection::read_login,
    client::{Certificates, Client, Login, Unavailable},
    daemon::token::{self, TOKEN_VARIABLE, Token, write_private},
    model::TokenGrant,
};

/// The paths of one lab's files.
pub struct LabFolder(pub PathBuf);

/// A daemon on the lab's store.
pub struct LabDaemon {
    /// A client with the admin token.
    pub client: Client,
    /// That token.
    pub admin: Token,
    /// The process, if it was started only to set the lab up. It is stopped when this is dropped.
    temporary: Option<TemporaryDaemon>,
}

struct TemporaryDaemon(Child);

impl LabDaemon {
    /// Whether this is the lab's own daemon, which goes on running.
    pub fn was_running(&self) -> bool {
        self.temporary.is_none()
    }
}

impl Drop for TemporaryDaemon {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

impl LabFolder {
    /// The store.
    pub fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    /// The manifests that were last applied.
    pub fn manifests(&self) -> PathBuf {
        self.0.join("manifests.yaml")
    }

    /// The daemon's certificate.
    pub fn certificate(&self) -> PathBuf {
        self.0.join("cert.pem")
    }

    /// The certificate's private key.
    pub fn key(&self) -> PathBuf {
        self.0.join("key.pem")
    }

    /// The folder of the login files.
    pub fn logins(&self) -> PathBuf {
        self.0.join("logins")
    }

    /// The login file of a member, or of the admin.
    pub fn login(&self, name: &str) -> PathBuf {
        self.logins().join(format!("{name}.yaml"))
    }

    /// The lab's daemon if that is running, and otherwise one that runs only for a moment.
    pub fn connect(&self) -> Result<LabDaemon> {
        if let Some(Login { server, token: Some(admin), certificate }) = self.admin_login()? {
            // The members' name for this machine need not lead here from here.
            let port = server.rsplit(':').next().unwrap_or_default();
            let local = Login { server: format!("https://127.0.0.1:{port}"), token: Some(admin.clone()), certificate };
            let client = Client::new(&local)?;
            match client.whoami(None) {
                Ok(_) => return Ok(LabDaemon { client, admin, temporary: None }),
                Err(error) if error.is::<Unavailable>() => {}
                Err(error) => return Err(error),
            }
        }
        start_temporary_daemon(&self.data())
    }

    /// Makes a certificate, unless there is one for this host. Returns whether it has made one.
    pub fn ensure_certificate(&self, daemon: &DaemonAddress) -> Result<bool> {
        let is_same_host = |login: Login| login.server.starts_with(&format!("https://{}:", daemon.host));
        if self.certificate().exists() && self.key().exists() && self.admin_login()?.is_none_or(is_same_host) {
            return Ok(false);
        }
        let names = [daemon.host.as_str(), "localhost", "127.0.0.1"].map(String::from);
        let made = rcgen::generate_simple_self_signed(names)?;
        write_file(&self.key(), &made.signing_key.serialize_pem())?;
        write_file(&self.certificate(), &made.cert.pem())?;
        Ok(true)
    }

    /// A login for the members' address of the daemon.
    pub fn login_with(&self, daemon: &DaemonAddress, token: Token) -> Result<Login> {
        Ok(Login {
            server: daemon.url(),
            token: Some(token),
            certificate: Some(Certificates::read(&self.certificate())?),
        })
    }

    /// The names of the members who have a login file.
    pub fn members_with_logins(&self) -> Vec<String> {
        let files = fs::read_dir(self.logins()).into_iter().flatten().flatten();
        let names = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".yaml")?.to_owned()));
        names.filter(|name| name != TokenGrant::ADMIN).collect()
    }

    /// The admin's login as it was last written.
    pub fn admin_login(&self) -> Result<Option<Login>> {
        let path = self.login(TokenGrant::ADMIN);
        path.exists().then(|| read_login(&path)).transpose()
    }
}

/// Replaces a file with one that only its owner can read.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    write_private(path, text.as_bytes()).with_context(|| path.display().to_string())
}

fn start_temporary_daemon(data: &Path) -> Result<LabDaemon> {
    let mut command = Command::new("/proc/self/exe");
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--data"])
        .arg(data)
        .env_remove(TOKEN_VARIABLE)
        .env("RUST_LOG", "error");
    let mut daemon = TemporaryDaemon(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?);
    let announcement = daemon.0.stdout.take().and_then(|output| BufReader::new(output).lines().next()).transpose()?;
    let Some(server) = announcement.as_deref().and_then(|line| line.rsplit(' ').next()) else {
        let cause = daemon.0.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
        bail!("the lab's store could not be opened: {}", cause.trim().trim_start_matches("error: "));
    };
    let admin = Token::read(&token::file(data))?;
    let client = Client::new(&Login { server: server.into(), token: Some(admin.clone()), certificate: None })?;
    Ok(LabDaemon { client, admin, temporary: Some(daemon) })
}
