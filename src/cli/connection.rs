//! Works out which daemon a command calls, from its flags, its environment and the user's login.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::Args;

use super::files;
use crate::{
    client::{Certificates, Client, DEFAULT_ADDRESS, Login, Unavailable},
    daemon::token::{Token, write_private},
    model::parse::{Fields, read_one},
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const TOKEN_FILE_VARIABLE: &str = "FAIRLOG_TOKEN_FILE";
const CA_FILE_VARIABLE: &str = "FAIRLOG_CA_FILE";
const MAX_LOGIN_BYTES: usize = 1 << 20;

/// How to reach the daemon.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The daemon's address, or those of several on one log, separated by commas [default: that of `fairlog login`, or else 127.0.0.1:7420]
    #[arg(long, global = true, env = "FAIRLOG_SERVER", value_name = "URL")]
    server: Option<String>,
    /// A file that holds the token. Otherwise it is FAIRLOG_TOKEN, that of `fairlog login`, or that of a daemon that you run on this machine
    #[arg(long, global = true, env = TOKEN_FILE_VARIABLE, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these certificates, in PEM, in place of the system's
    #[arg(long, global = true, env = CA_FILE_VARIABLE, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl ConnectionFlags {
    /// A client for the daemons that the flags or the login name.
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.login()?)
    }

    /// What the flags say, completed from the saved login.
    pub fn login(&self) -> Result<Login> {
        let given = self.given()?;
        let Some(path) = login_path().filter(|path| path.exists()) else { return Ok(given) };
        let saved = read_login(&path)?;
        // A saved token must never go to another daemon.
        if self.server.is_some() && Client::new(&given)?.addresses() != saved.server {
            return Ok(given);
        }
        Ok(Login {
            server: saved.server,
            token: given.token.or(saved.token),
            certificate: given.certificate.or(saved.certificate),
        })
    }

    /// What the flags and the environment alone say.
    pub fn given(&self) -> Result<Login> {
        let token = match &self.token_file {
            Some(path) => Some(Token::read(path).with_context(|| path.display().to_string())?),
            None => Token::from_environment()?,
        };
        let server = self.server.as_deref().unwrap_or(DEFAULT_ADDRESS).into();
        Ok(Login { server, token, certificate: self.certificates()? })
    }

    /// The certificates of `--ca-file`.
    pub fn certificates(&self) -> Result<Option<Certificates>> {
        self.ca_file.as_deref().map(Certificates::read).transpose()
    }

    /// The environment in which another fairlog command finds the files that the flags name.
    pub fn file_variables(&self) -> io::Result<Vec<(String, PathBuf)>> {
        let files = [(TOKEN_FILE_VARIABLE, &self.token_file), (CA_FILE_VARIABLE, &self.ca_file)];
        let given = files.into_iter().filter_map(|(variable, path)| Some((variable, path.as_ref()?)));
        given.map(|(variable, path)| Ok((variable.into(), std::path::absolute(path)?))).collect()
    }
}

/// Where `fairlog login` keeps the user's login.
pub fn login_path() -> Option<PathBuf> {
    Some(dirs::config_dir()?.join("fairlog/config.yaml"))
}

/// Reads a login file.
pub fn read_login(path: &Path) -> Result<Login> {
    let text = files::text(path, MAX_LOGIN_BYTES)?;
    Ok(files::report_warnings(path, read_one(&text, |root| root.fields(read_login_fields)))?)
}

fn read_login_fields(fields: &mut Fields<'_, '_>) -> Option<Login> {
    let server = fields.require("server").and_then(|field| field.text());
    let token = fields.get("token").and_then(|field| field.parse_with(Token::new));
    let certificate = fields.get("certificate").and_then(|field| field.text()).map(Certificates::from_pem);
    Some(Login { server: server?.into(), token, certificate })
}

/// Writes a login file that only its owner can read.
pub fn write_login(path: &Path, login: &Login) -> Result<()> {
    let write = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
        anyhow::Ok(write_private(path, serde_saphyr::to_string(login)?.as_bytes())?)
    };
    write().with_context(|| path.display().to_string())
}

/// Repeats an idempotent call while no daemon answers, for at most `patience`. `tell` is given the first such error.
pub fn until_answered<T>(
    patience: Duration,
    tell: impl FnOnce(anyhow::Error),
    call: impl Fn() -> Result<T>,
) -> Result<T> {
    let began = Instant::now();
    let mut tell = Some(tell);
    loop {
        match call() {
            Err(error) if error.is::<Unavailable>() && began.elapsed() < patience => {
                if let Some(tell) = tell.take() {
                    tell(error);
                }
                thread::sleep(RETRY_PAUSE);
            }
            answer => return answer,
        }
    }
}
