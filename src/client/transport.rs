//! Sends a request to the first daemon that answers.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use ureq::{
    Agent, Body,
    http::{Method, Request, Response, StatusCode, Uri},
};

use super::outbound::{Certificates, agent, tls_advice, was_not_sent};
use crate::{
    api::ProblemDocument,
    daemon::token::{TOKEN_VARIABLE, Token, TokenLocator},
};

/// Where a daemon listens, and where a client calls, unless they are told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
/// How long a daemon on this machine is waited for, in case it was started just before the client.
const STARTUP_TIME: Duration = Duration::from_secs(1);
const STARTUP_RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How every version of the daemon begins its refusal of a path or a method that it does not have.
const UNKNOWN_CALL: &str = "there is no such call";

/// Which daemons a client calls, and with what credentials. This is also what a login file holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The address of a daemon, or those of several on one log, separated by commas.
    pub server: String,
    /// Without one, the token is that of a daemon that this user runs on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// The certificates to trust in place of the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Certificates>,
}

/// The error of a call that may work later. The failed call may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub(super) String);

/// The error of a call whose token the daemon does not accept.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unauthorized(String);

/// The address of one daemon.
struct DaemonAddress {
    url: String,
    /// The daemon's port, if it is on this machine.
    local_port: Option<u16>,
}

impl DaemonAddress {
    fn parse(server: &str) -> Result<Self> {
        let server = server.trim().trim_end_matches('/');
        let url = if server.contains("://") { server.into() } else { format!("http://{server}") };
        let uri = match url.parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => uri,
            _ => bail!("{server:?} is not a daemon's address; write it like http://{DEFAULT_ADDRESS}"),
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        Ok(Self { url, local_port: if is_local { uri.port_u16() } else { None } })
    }

    /// The token that a daemon on this machine has left for its owner to find.
    fn local_token(&self) -> Option<Token> {
        TokenLocator::find_token(self.local_port?)
    }
}

/// A request that can be sent to any of the daemons.
pub(super) struct ApiCall<'a> {
    pub method: Method,
    pub path: &'a str,
    /// The query, already encoded.
    pub query: &'a str,
    /// The media type that the answer should have.
    pub accept: &'a str,
    pub body: &'a str,
}

/// Where a login leads, and with what credentials.
struct Endpoint {
    agent: Agent,
    daemons: Vec<DaemonAddress>,
    token: Option<Token>,
}

/// The connections to the daemons of one log. Clones share them.
#[derive(Clone)]
pub(super) struct Transport {
    endpoint: Arc<RwLock<Arc<Endpoint>>>,
    /// The daemon to call first, modulo their number. It moves on whenever a daemon fails to answer.
    preferred: Arc<AtomicUsize>,
    /// The most time that one request may take.
    pub timeout: Option<Duration>,
}

impl Transport {
    /// Reads the addresses, the token and the certificates. No daemon is called yet.
    pub fn new(login: &Login) -> Result<Self> {
        let daemons = login.server.split(',').map(DaemonAddress::parse).collect::<Result<_>>()?;
        let endpoint = Endpoint { agent: agent(login.certificate.as_ref())?, daemons, token: login.token.clone() };
        Ok(Self { endpoint: Arc::new(RwLock::new(Arc::new(endpoint))), preferred: Arc::default(), timeout: None })
    }

    /// From now on, this and its clones call the daemons of `other`, with its credentials.
    pub fn take_login_of(&self, other: &Self) {
        let endpoint = other.endpoint.read().clone();
        *self.endpoint.write() = endpoint;
    }

    /// The daemons' addresses, separated by commas.
    pub fn addresses(&self) -> String {
        self.endpoint.read().daemons.iter().map(|daemon| daemon.url.as_str()).collect::<Vec<_>>().join(",")
    }

    /// Gives the body of a successful answer. The next daemon is tried only if that cannot double the call's effect.
    pub fn send(&self, call: &ApiCall<'_>) -> Result<Body> {
        let began = Instant::now();
        let first = self.preferred.load(Ordering::Relaxed);
        let mut index = first;
        let endpoint = self.endpoint.read().clone();
        loop {
            let daemon = &endpoint.daemons[index % endpoint.daemons.len()];
            let token = endpoint.token.clone().or_else(|| daemon.local_token());
            match endpoint.agent.run(self.request(&endpoint.agent, call, daemon, token.as_ref())?) {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                Ok(response) if response.status() == StatusCode::UNAUTHORIZED && token.is_none() => {
                    // A daemon that has only just started may have left its token since the request was made.
                    if daemon.local_token().is_none() {
                        bail!(
                            "no token was found for {}; use `fairlog login`, set {TOKEN_VARIABLE}, or give --token-file",
                            daemon.url
                        );
                    }
                }
                Ok(response) => {
                    if response.status().is_server_error() {
                        self.preferred.store(index + 1, Ordering::Relaxed);
                    }
                    return Err(refusal(response, daemon));
                }
                Err(error) => {
                    index += 1;
                    self.preferred.store(index, Ordering::Relaxed);
                    let has_untried_daemon = index - first < endpoint.daemons.len();
                    if has_untried_daemon && (call.method == Method::GET || was_not_sent(&error)) {
                        continue;
                    }
                    let may_be_starting =
                        daemon.local_port.is_some() && self.timeout.is_none() && began.elapsed() < STARTUP_TIME;
                    if !(may_be_starting && was_not_sent(&error)) {
                        bail!(no_answer(&error, daemon, endpoint.token.is_some()));
                    }
                    std::thread::sleep(STARTUP_RETRY_PAUSE);
                }
            }
        }
    }

    fn request<'a>(
        &self,
        agent: &Agent,
        call: &ApiCall<'a>,
        daemon: &DaemonAddress,
        token: Option<&Token>,
    ) -> Result<Request<&'a str>> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(format!("{}{}?{}", daemon.url, call.path, call.query))
            .header("accept", call.accept)
            .header("content-type", "application/json");
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {}", token.reveal()));
        }
        Ok(agent.configure_request(request.body(call.body)?).timeout_global(self.timeout).build())
    }
}

fn no_answer(error: &ureq::Error, daemon: &DaemonAddress, has_token: bool) -> Unavailable {
    // Whoever was given a token or an address uses somebody else's daemon.
    let advice = match (tls_advice(error), has_token || daemon.local_port.is_none()) {
        (Some(advice), true) => advice.into(),
        (None, true) => "it may be restarting, so try again in a moment, or ask whoever runs it".into(),
        (advice, false) => format!(
            "if you were given a login file, use `fairlog login FILE`. Otherwise {}",
            advice.unwrap_or("name a daemon with --server")
        ),
    };
    Unavailable(format!("no daemon answers at {} ({error}); {advice}", daemon.url))
}

/// The error for an answer whose status is not a success.
fn refusal(mut response: Response<Body>, daemon: &DaemonAddress) -> anyhow::Error {
    let status = response.status();
    let message = match serde_json::from_reader(response.body_mut().as_reader()) {
        Ok(ProblemDocument { detail, .. }) if detail.starts_with(UNKNOWN_CALL) => {
            format!("{detail}. The daemon may be older than this CLI")
        }
        Ok(ProblemDocument { detail, .. }) => detail,
        Err(_) => format!("{} answered {status}; is it a fairlog daemon?", daemon.url),
    };
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        Unavailable(message).into()
    } else if status == StatusCode::UNAUTHORIZED {
        Unauthorized(message).into()
    } else {
        anyhow!(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_counts_as_this_machine() {
        for (typed, url, local_port) in [
            ("127.0.0.1:7420", "http://127.0.0.1:7420", Some(7420)),
            (" https://[::1]:1/ ", "https://[::1]:1", Some(1)),
            ("https://fairlog.example:7420", "https://fairlog.example:7420", None),
        ] {
            let address = DaemonAddress::parse(typed).unwrap();
            assert_eq!((address.url.as_str(), address.local_port), (url, local_port));
        }
        assert!(DaemonAddress::parse("ftp://localhost").is_err());
    }
}
