//! Calls the daemon.

use std::{
    io::{self, BufRead, BufReader},
    net::IpAddr,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use serde_json::Value;
use ureq::{
    Agent, Body,
    http::{Method, Request, Response, Uri},
};

use crate::{
    api::MAX_LIMIT,
    daemon::token::{TOKEN_VARIABLE, Token, TokenLocator},
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
const START_TIME: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The daemon's address, or those of several on one log, separated by commas
    #[arg(long, global = true, env = "FAIRLOG_SERVER", default_value = DEFAULT_ADDRESS, value_name = "URL")]
    server: String,
    /// A file that holds the token. Otherwise it is FAIRLOG_TOKEN, or that of a daemon that you run on this machine
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these certificates, in PEM, in place of the system's
    #[arg(long, global = true, env = "FAIRLOG_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    /// Each with its port, if it is on this machine.
    daemons: Arc<[(String, Option<u16>)]>,
    token: Option<Token>,
    /// It moves on whenever a daemon fails to answer.
    turn: Arc<AtomicUsize>,
    timeout: Option<Duration>,
}

/// The same call may work later, and this one may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

/// A query's parameters. Those without a value are left out.
#[derive(Clone, Default)]
pub struct Query(Vec<(&'static str, String)>);

impl Query {
    pub fn with(mut self, key: &'static str, value: Option<impl ToString>) -> Self {
        self.0.extend(value.map(|value| (key, value.to_string())));
        self
    }

    pub fn flag(self, key: &'static str, on: bool) -> Self {
        self.with(key, on.then_some(true))
    }

    pub fn list(self, key: &'static str, values: &[impl ToString]) -> Self {
        values.iter().fold(self, |query, value| query.with(key, Some(value.to_string())))
    }
}

impl Connection {
    pub fn connect(&self) -> Result<Client> {
        let daemons = self.server.split(',').map(Self::daemon).collect::<Result<_>>()?;
        let token = match &self.token_file {
            Some(path) => Some(Token::read(path).with_context(|| path.display().to_string())?),
            None => Token::from_environment()?,
        };
        Ok(Client {
            token,
            agent: crate::http::agent(self.ca_file.as_deref())?,
            daemons,
            turn: Arc::default(),
            timeout: None,
        })
    }

    fn daemon(server: &str) -> Result<(String, Option<u16>)> {
        let server = server.trim().trim_end_matches('/');
        let base = if server.contains("://") { server.into() } else { format!("http://{server}") };
        let uri = base.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri
            .with_context(|| format!("{server:?} is not a daemon's address; write it like http://{DEFAULT_ADDRESS}"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        Ok((base, uri.port_u16().filter(|_| is_local)))
    }
}

impl Client {
    /// The daemons' addresses, as `--server` takes them.
    pub fn addresses(&self) -> String {
        self.daemons.iter().map(|(address, _)| address.as_str()).collect::<Vec<_>>().join(",")
    }

    /// One that gives each call only so long.
    pub fn within(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    fn call(&self, method: Method, path: &str, query: &Query, accept: &str, body: &str) -> Result<Response<Body>> {
        let first = self.turn.load(Ordering::Relaxed);
        let (mut turn, began) = (first, Instant::now());
        loop {
            let (base, port) = &self.daemons[turn % self.daemons.len()];
            let signposted = || TokenLocator::follow((*port)?);
            let token = &self.token.clone().or_else(signposted);
            let url = format!("{base}{path}?{}", serde_urlencoded::to_string(&query.0)?);
            let mut request = Request::builder().method(&method).uri(url).header("accept", accept);
            if let Some(token) = token {
                request = request.header("authorization", format!("Bearer {}", token.reveal()));
            }
            let request = self.agent.configure_request(request.header("content-type", "application/json").body(body)?);
            let answer = self.agent.run(request.timeout_global(self.timeout).build());
            turn += 1;
            if !answer.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
                self.turn.store(turn, Ordering::Relaxed);
            }
            match answer {
                // A daemon that was started just before this command may have needed a moment.
                Ok(response) if response.status() == 401 && token.is_none() && signposted().is_some() => turn -= 1,
                Ok(response) => return checked(response, base, token.is_some()),
                Err(error)
                    if turn - first < self.daemons.len()
                        && (method == Method::GET || crate::http::was_not_sent(&error)) => {}
                Err(error)
                    if port.is_some()
                        && self.timeout.is_none()
                        && began.elapsed() < START_TIME
                        && crate::http::was_not_sent(&error) =>
                {
                    std::thread::sleep(START_TIME / 20);
                }
                Err(error) => {
                    let fix = "start one with `fairlog serve` or `fairlog demo`, or name another with --server";
                    let fix = crate::http::tls_advice(&error).unwrap_or(fix);
                    bail!(Unavailable(format!("no daemon answers at {base} ({error}); {fix}")));
                }
            }
        }
    }

    pub fn send(&self, method: Method, path: &str, query: &Query, body: &str) -> Result<Value> {
        let reader = self.call(method, path, query, "application/json", body)?.into_body().into_reader();
        serde_json::from_reader(BufReader::new(reader)).map_err(|error| {
            Unavailable(format!("the answer is not whole JSON ({error}); is it a fairlog daemon?")).into()
        })
    }

    /// Posts a body that was made from flags. Its one line is not the user's, so errors do not name it.
    pub fn post_flags(&self, path: &str, body: &Value) -> Result<Value> {
        let sent = self.send(Method::POST, path, &Query::default(), &body.to_string());
        sent.map_err(
            |error| if error.is::<Unavailable>() { error } else { anyhow!(error.to_string().replace("line 1: ", "")) },
        )
    }

    pub fn get(&self, path: &str, query: &Query) -> Result<Value> {
        self.send(Method::GET, path, query, "")
    }

    pub fn get_text(&self, path: &str, query: &Query) -> Result<String> {
        Ok(io::read_to_string(self.download(path, query)?)?)
    }

    pub fn download(&self, path: &str, query: &Query) -> Result<impl io::Read + use<>> {
        Ok(self.call(Method::GET, path, query, "*/*", "")?.into_body().into_reader())
    }

    /// A list as one page, with at most `limit` items. It keeps `continue` if there are more.
    pub fn list(&self, path: &str, query: &Query, limit: Option<usize>) -> Result<Value> {
        self.pages(path, query, &["items"], limit, MAX_LIMIT)
    }

    /// `fields` are the lists that each page adds to. `limit` counts the first of them.
    pub fn pages(
        &self,
        path: &str,
        query: &Query,
        fields: &[&str],
        limit: Option<usize>,
        per_page: usize,
    ) -> Result<Value> {
        let (mut lists, mut next) = (vec![Vec::new(); fields.len()], None::<String>);
        loop {
            let wanted = limit.map_or(per_page, |limit| (limit - lists[0].len()).min(per_page));
            let mut page = self.get(path, &query.clone().with("limit", Some(wanted)).with("continue", next))?;
            for (field, list) in fields.iter().zip(&mut lists) {
                list.append(
                    page.get_mut(field).and_then(Value::as_array_mut).context("the daemon's answer is not a list")?,
                );
            }
            next = page["continue"].as_str().map(Into::into);
            if next.is_none() || limit.is_some_and(|limit| lists[0].len() >= limit) {
                fields.iter().zip(lists).for_each(|(field, list)| page[field] = list.into());
                return Ok(page);
            }
        }
    }

    /// Server-sent events, until the connection ends.
    pub fn stream(&self, path: &str, query: &Query) -> Result<impl Iterator<Item = Value> + use<>> {
        let reader = self.call(Method::GET, path, query, "text/event-stream", "")?.into_body().into_reader();
        let lines = BufReader::new(reader).lines().map_while(io::Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()))
    }
}

fn checked(mut response: Response<Body>, base: &str, has_token: bool) -> Result<Response<Body>> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let problem: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap_or_default();
    let message = match problem["detail"].as_str() {
        _ if status == 401 && !has_token => {
            format!("no token was found for {base}; set {TOKEN_VARIABLE}, or give --token-file")
        }
        Some(detail) => detail.into(),
        None => format!("{base} answered {status}; is it a fairlog daemon?"),
    };
    Err(if status.is_server_error() || status == 429 { Unavailable(message).into() } else { anyhow!(message) })
}
