//! Binds the port, finds the admin token, and serves a daemon until a signal comes.

use std::{
    io::IsTerminal,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;
use ureq::Agent;

use crate::{
    cli::output::say,
    client::{self, DEFAULT_ADDRESS},
    daemon::{
        Daemon,
        token::{self, TOKEN_VARIABLE, Token, TokenLocator},
    },
    http::{self, ServerConfig, Tls},
};

/// How long unfinished tasks are waited for once the server has stopped.
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);

/// The flags that say where and how a daemon listens.
#[derive(Args)]
pub struct ListenFlags {
    /// The address and the port to listen on
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "ADDR")]
    listen: String,
    /// Serve HTTPS with this certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of that certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve an address other than loopback without TLS, as behind a proxy that adds it
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plain_http: bool,
    /// How to log on standard error. RUST_LOG says how much
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

/// The form of the daemon's messages on standard error.
#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl ListenFlags {
    /// Starts logging, at `log_level` unless RUST_LOG says otherwise, and binds the port.
    pub fn bind(&self, log_level: &str) -> Result<BoundServer> {
        start_logging(self.log_format, log_level);
        let listener = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}; choose another with --listen", self.listen))?;
        listener.set_nonblocking(true)?;
        let tls = match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Some(Tls::read(certificate, key)?),
            _ => None,
        };
        let address = listener.local_addr()?;
        ensure!(
            tls.is_some() || address.ip().is_loopback() || self.allow_plain_http,
            "on {address}, tokens would cross the network unencrypted; give --tls-cert and --tls-key, or --allow-plain-http"
        );
        raise_open_file_limit();
        Ok(BoundServer {
            runtime: Runtime::new()?,
            url: format!("{}://{address}", if tls.is_some() { "https" } else { "http" }),
            address,
            listener,
            tls,
            chosen_token: Token::from_environment()?,
            peer_agent: client::agent(None)?,
        })
    }
}

fn start_logging(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("warn,fairlog={level}")));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().with_span_list(false).flatten_event(true).init(),
    }
}

/// The usual limit on open files is far below the daemon's limit on watchers.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Prints the address at which the daemon is ready.
pub fn announce(url: &str, _: &Token) -> Result<()> {
    say(format!("fairlog is listening on {url}"))
}

/// A server whose port is bound, and that has no daemon to serve yet.
pub struct BoundServer {
    /// The runtime on which the server will run.
    pub runtime: Runtime,
    /// The address with its scheme.
    pub url: String,
    /// The address that is bound.
    pub address: SocketAddr,
    /// The admin token, if the user has set one in the environment.
    pub chosen_token: Option<Token>,
    /// How the server calls the leader of a shared log.
    pub peer_agent: Agent,
    listener: TcpListener,
    tls: Option<Tls>,
}

impl BoundServer {
    /// Serves until SIGTERM or SIGINT. `on_ready` is given the URL and the admin token.
    pub fn serve(self, daemon: Daemon, dir: &Path, on_ready: impl FnOnce(&str, &Token) -> Result<()>) -> Result<()> {
        self.serve_with_task(daemon, dir, on_ready, |_| std::future::pending())
    }

    /// Serves like [`Self::serve`], and also runs a task, whose end stops the daemon.
    pub fn serve_with_task<Task: Future<Output = Result<()>> + Send + 'static>(
        self,
        daemon: Daemon,
        dir: &Path,
        on_ready: impl FnOnce(&str, &Token) -> Result<()>,
        task: impl FnOnce(Arc<Daemon>) -> Task,
    ) -> Result<()> {
        let Self { runtime, url, address, chosen_token, peer_agent, listener, tls } = self;
        let daemon = Arc::new(daemon);
        let admin = match chosen_token {
            Some(token) => AdminToken::chosen(token),
            None => AdminToken::stored(dir, &daemon, address.port())?,
        };
        let access = ServerConfig {
            admin: admin.token.hash(),
            open_metrics: address.ip().is_loopback(),
            tls,
            peers: peer_agent,
        };
        let task = runtime.spawn(task(daemon.clone()));
        let mut task_result = Ok(Ok(()));
        let served = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            let stop = async {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                    result = task => task_result = result,
                }
            };
            let events = daemon.projections().log().head().seq.0;
            tracing::info!(%address, events, read_only = daemon.is_read_only(), "listening");
            // A daemon goes on even if nobody reads its standard output.
            let _ = on_ready(&url, &admin.token);
            http::serve(tokio::net::TcpListener::from_std(listener)?, daemon.clone(), access, stop).await;
            anyhow::Ok(())
        });
        runtime.shutdown_timeout(SHUTDOWN_TIME);
        daemon.stop().context("the daemon has stopped, because it cannot go on with its log")?;
        tracing::info!("stopped");
        task_result??;
        served
    }
}

/// The admin token, with the files through which local clients find it. Dropping it removes the temporary ones.
struct AdminToken {
    token: Token,
    _locator: Option<TokenLocator>,
    _temporary_folder: Option<TempDir>,
}

impl AdminToken {
    fn chosen(token: Token) -> Self {
        tracing::info!("the token is {TOKEN_VARIABLE}");
        Self { token, _locator: None, _temporary_folder: None }
    }

    /// The token in the store's folder. If there is none, one is made there, or elsewhere for a read-only daemon.
    fn stored(dir: &Path, daemon: &Daemon, port: u16) -> Result<Self> {
        let needs_own_folder = daemon.is_read_only() && Token::read(&token::file(dir)).is_err();
        let temporary_folder = if needs_own_folder { Some(tempfile::tempdir()?) } else { None };
        let folder = temporary_folder.as_ref().map_or(dir, TempDir::path);
        let file = token::file(folder);
        let token = Token::of_folder(folder).with_context(|| file.display().to_string())?;
        tracing::info!(file = %file.display(), "the token is in a file");
        let locator = TokenLocator::publish(port, &file)
            .inspect_err(|error| tracing::warn!(%error, "the CLI will need --token-file"));
        Ok(Self { token, _locator: locator.ok(), _temporary_folder: temporary_folder })
    }
}
