//! `fairlog serve`.

use std::{
    io::IsTerminal,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;
use ureq::{Agent, http::Uri};

use super::{
    client::{Connection, DEFAULT_ADDRESS},
    files,
    output::say,
};
use crate::{
    daemon::{
        Daemon, DaemonOptions, MAX_PENDING_PER_QUEUE, ReplicationConfig,
        token::{self, TOKEN_VARIABLE, Token, TokenLocator},
    },
    http::{self, Access, Tls},
    model::Object,
    store::log::SEAL_EVENTS,
};

#[derive(Args)]
pub struct Serve {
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
    shared: SharedLog,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    listening: Listening,
}

#[derive(Args)]
pub struct SharedLog {
    /// Keep the log in PostgreSQL, where several daemons can share it. DIR then holds a copy
    #[arg(long, value_name = "postgres://...")]
    log: Option<String>,
    /// The URL at which the other daemons reach this one, if not the address that it listens on
    #[arg(long, value_name = "URL", requires = "log")]
    advertise: Option<Uri>,
}

impl SharedLog {
    pub fn sharing(&self, server: &mut Server, connection: &Connection) -> Result<Option<ReplicationConfig>> {
        let Some(log) = &self.log else { return Ok(None) };
        let database = log.parse()?;
        ensure!(
            server.token.is_some(),
            "daemons that share a log need the same admin token; set {TOKEN_VARIABLE} for each"
        );
        let own_url = match &self.advertise {
            Some(url) if matches!(url.scheme_str(), Some("http" | "https")) => {
                url.to_string().trim_end_matches('/').into()
            }
            None if !server.listener.local_addr()?.ip().is_unspecified() => server.url.clone(),
            _ => bail!("the other daemons must know how to reach this one; give --advertise, like https://HOST:7420"),
        };
        server.peers = http::agent(connection.ca_file.as_deref())?;
        Ok(Some(ReplicationConfig { database, own_url }))
    }
}

#[derive(Args)]
pub struct Writing {
    /// Start even if the clock is more than a year past the log
    #[arg(long)]
    allow_time_jump: bool,
    /// Refuse submissions to a queue that has this many pending
    #[arg(long, value_name = "N", default_value_t = MAX_PENDING_PER_QUEUE)]
    max_pending_per_queue: usize,
    /// Seal the log and take snapshots more often. It is for fault tests
    #[arg(long, hide = true, default_value_t = SEAL_EVENTS, value_parser = clap::value_parser!(u64).range(4..=SEAL_EVENTS))]
    seal_events: u64,
}

impl Writing {
    pub fn options(&self, objects: Vec<Object>, sharing: Option<ReplicationConfig>) -> DaemonOptions {
        let Self { allow_time_jump, max_pending_per_queue, seal_events } = *self;
        DaemonOptions { sharing, objects, allow_time_jump, max_pending_per_queue, seal_events }
    }
}

#[derive(Args)]
pub struct Listening {
    #[arg(long, default_value = DEFAULT_ADDRESS, value_name = "ADDR")]
    listen: String,
    /// Serve HTTPS with this certificate and its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve an address other than loopback without TLS, as behind a proxy that adds it
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plain_http: bool,
    /// How to log on standard error. RUST_LOG says how much
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub fn run(self, connection: &Connection) -> Result<()> {
        // All that can fail without touching the store comes first.
        let objects = files::manifests(&self.files)?;
        let mut server = self.listening.bind("info")?;
        let sharing = self.shared.sharing(&mut server, connection)?;
        let daemon = match self.read_only {
            true => Daemon::open_read_only(&self.data)?,
            false => Daemon::start(&self.data, self.writing.options(objects, sharing))?,
        };
        server.serve(daemon, &self.data, announce)
    }
}

pub fn announce(url: &str, _: &Token) -> Result<()> {
    say(format!("fairlog is listening on {url}"))
}

pub struct Server {
    pub runtime: Runtime,
    pub url: String,
    listener: TcpListener,
    tls: Option<Tls>,
    token: Option<Token>,
    peers: Agent,
}

impl Listening {
    pub fn bind(&self, level: &str) -> Result<Server> {
        let filter =
            EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("warn,fairlog={level}")));
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => logs.json().with_span_list(false).flatten_event(true).init(),
        }
        let listener = TcpListener::bind(&self.listen)
            .with_context(|| format!("cannot listen on {}; choose another with --listen", self.listen))?;
        listener.set_nonblocking(true)?;
        let tls = self
            .tls_cert
            .as_deref()
            .zip(self.tls_key.as_deref())
            .map(|(cert, key)| Tls::read(cert, key))
            .transpose()?;
        let address = listener.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() && !self.allow_plain_http {
            bail!(
                "on {address}, tokens would cross the network unencrypted; give --tls-cert and --tls-key, or --allow-plain-http"
            );
        }
        // The usual limit on open files is far below ours on watchers.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Ok(Server {
            runtime: Runtime::new()?,
            url,
            listener,
            tls,
            token: Token::from_environment()?,
            peers: http::agent(None)?,
        })
    }
}

impl Server {
    /// Serves until SIGTERM or SIGINT. `ready` is told the address.
    pub fn serve(self, daemon: Daemon, dir: &Path, ready: impl FnOnce(&str, &Token) -> Result<()>) -> Result<()> {
        self.serve_beside(daemon, dir, ready, |_| std::future::pending())
    }

    /// Also runs a task, whose end stops the daemon.
    pub fn serve_beside<Task: Future<Output = Result<()>> + Send + 'static>(
        self,
        daemon: Daemon,
        dir: &Path,
        ready: impl FnOnce(&str, &Token) -> Result<()>,
        task: impl FnOnce(Arc<Daemon>) -> Task,
    ) -> Result<()> {
        let (daemon, address) = (Arc::new(daemon), self.listener.local_addr()?);
        let (token, _traces) = match self.token {
            Some(token) => {
                tracing::info!("the token is {TOKEN_VARIABLE}");
                (token, Default::default())
            }
            None => stored_token(dir, daemon.is_read_only(), address)?,
        };
        let access =
            Access { admin: token.hash(), open_metrics: address.ip().is_loopback(), tls: self.tls, peers: self.peers };
        let (runtime, mut ended) = (self.runtime, Ok(Ok(())));
        let task = runtime.spawn(task(daemon.clone()));
        let served = runtime.block_on(async {
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let stop = async { tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {}, end = task => ended = end } };
            tracing::info!(%address, events = daemon.projections().log().head().seq.0, read_only = daemon.is_read_only(), "listening");
            // A daemon goes on even if nobody reads its standard output.
            let _ = ready(&self.url, &token);
            http::serve(tokio::net::TcpListener::from_std(self.listener)?, daemon.clone(), access, stop).await;
            anyhow::Ok(())
        });
        runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        daemon.stop().context("the daemon has stopped, because it cannot go on with its log")?;
        tracing::info!("stopped");
        ended?.and(served)
    }
}

/// What must live as long as the daemon, for clients to find its token.
type Traces = (Option<TokenLocator>, Option<TempDir>);

fn stored_token(dir: &Path, read_only: bool, address: SocketAddr) -> Result<(Token, Traces)> {
    let temporary = (read_only && Token::read(&token::file(dir)).is_err()).then(tempfile::tempdir).transpose()?;
    let folder = temporary.as_ref().map_or(dir, TempDir::path);
    let file = token::file(folder);
    let token = Token::of_folder(folder).with_context(|| file.display().to_string())?;
    tracing::info!(file = %file.display(), "the token is in a file");
    let signpost = TokenLocator::put_up(address.port(), &file)
        .inspect_err(|error| tracing::warn!(%error, "the CLI will need --token-file"));
    Ok((token, (signpost.ok(), temporary)))
}
