//! Lets any replica of a shared log take any call: a read waits for the log's head, and a write goes to the leader.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    extract::{MatchedPath, Request},
    http::{self, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use tokio::time::{Instant, timeout, timeout_at};
use ureq::Agent;

use crate::{
    client::{tls_advice, was_not_sent},
    daemon::{ReplicaRole, WriteError},
    http::{
        App,
        auth::required_role,
        extract::{MAX_MANIFEST_BYTES, read_body},
        problem::{ApiError, ApiResult},
    },
    model::Role,
};

/// Marks a forwarded request, so that it is never forwarded a second time.
const FORWARDED: &str = "x-fairlog-forwarded";
/// The caller's own token goes along, so that the leader checks it and names it in the log.
const FORWARDED_HEADERS: [&str; 4] = ["authorization", "content-type", "accept", "x-request-id"];
/// How long a write waits for a leader. A change of leader is over within this time.
const MAX_LEADER_WAIT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Why a forwarded write got no response.
#[derive(Debug, thiserror::Error)]
enum ForwardError {
    #[error(transparent)]
    Transport(#[from] ureq::Error),
    #[error("it was replaced")]
    LeaderReplaced,
}

/// Middleware that makes a request wait until this replica has every acknowledged write.
///
/// It runs before the token is checked, because the token may be new or revoked. Probes skip it, to answer at once.
pub(in crate::http) async fn catch_up_with_leader(app: App, request: Request, next: Next) -> Response {
    if !matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics") {
        app.daemon.wait_for_shared_log().await;
    }
    next.run(request).await
}

/// Middleware that sends a write on to the leader, unless this replica leads or comes to lead while the write waits.
pub(in crate::http) async fn forward_writes_to_leader(app: App, request: Request, next: Next) -> ApiResult<Response> {
    let mut status = match app.daemon.replica_status() {
        Some(status) if is_write(&request) && !app.daemon.is_leader() => status.clone(),
        _ => return Ok(next.run(request).await),
    };
    let deadline = Instant::now() + MAX_LEADER_WAIT;
    let (parts, body) = request.into_parts();
    let body = read_body(&app, &parts, body, MAX_MANIFEST_BYTES).await?;
    loop {
        let role = status.borrow_and_update().role.clone();
        match role {
            ReplicaRole::Leader => return Ok(next.run(Request::from_parts(parts, body.into())).await),
            _ if parts.headers.contains_key(FORWARDED) => {
                return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, WriteError::NotLeader));
            }
            ReplicaRole::CutOff => {
                return Err(ApiError::busy("the database cannot be reached, and nothing was changed"));
            }
            ReplicaRole::Follower(None) => {}
            ReplicaRole::Follower(Some((_term, leader))) => {
                let result = tokio::select! {
                    result = call_leader(app.config.peers.clone(), &leader, &parts, body.clone()) => result,
                    // A leader that hangs never answers, and is replaced.
                    _ = status.changed() => Err(ForwardError::LeaderReplaced),
                };
                if !can_retry(&result) {
                    return relay(result, &leader);
                }
            }
        }
        let pause = timeout(RETRY_PAUSE, status.changed());
        let is_past_deadline = timeout_at(deadline, pause).await.is_err();
        if is_past_deadline || app.daemon.watchers.is_closed() {
            let role = status.borrow().role.clone();
            let reason = format!("no leader can be reached (this daemon {role}), and nothing was changed");
            return Err(ApiError::busy(reason));
        }
    }
}

fn is_write(request: &Request) -> bool {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    !request.method().is_safe() && required_role(request.method(), route) > Role::Viewer
}

/// Whether the write surely changed nothing, and may succeed with the next leader.
fn can_retry(result: &Result<Response, ForwardError>) -> bool {
    match result {
        Ok(response) => response.status() == StatusCode::MISDIRECTED_REQUEST,
        Err(ForwardError::Transport(error)) => was_not_sent(error) && !is_tls_failure(error),
        Err(ForwardError::LeaderReplaced) => false,
    }
}

fn is_tls_failure(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Io(_)) && tls_advice(error).is_some()
}

/// What the client is told of a forwarded write that is not tried again.
fn relay(result: Result<Response, ForwardError>, leader: &str) -> ApiResult<Response> {
    match result {
        Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
            let detail =
                format!("the leader at {leader} does not know this token; all daemons need the same FAIRLOG_TOKEN");
            Err(ApiError::new(StatusCode::UNAUTHORIZED, detail))
        }
        Ok(response) => Ok(response),
        Err(ForwardError::Transport(error)) if is_tls_failure(&error) => {
            let fix = "check this daemon's --ca-file, and the leader's --advertise";
            let detail = format!("the leader at {leader} cannot be called ({error}), and nothing was changed; {fix}");
            Err(ApiError::new(StatusCode::BAD_GATEWAY, detail))
        }
        Err(cause) => Err(ApiError::busy(format!(
            "the leader at {leader} did not answer ({cause}), so this may or may not have been logged"
        ))),
    }
}

async fn call_leader(agent: Agent, leader: &str, parts: &Parts, body: Bytes) -> Result<Response, ForwardError> {
    let path_and_query = parts.uri.path_and_query().map_or("", |path| path.as_str());
    let mut request =
        http::Request::builder().method(&parts.method).uri(format!("{leader}{path_and_query}")).header(FORWARDED, "1");
    for name in FORWARDED_HEADERS {
        for value in parts.headers.get_all(name) {
            request = request.header(name, value);
        }
    }
    match tokio::task::spawn_blocking(move || send(&agent, request, &body)).await {
        Ok(result) => Ok(result?),
        // The call may have got through, just as to a leader that was replaced.
        Err(_task_failed) => Err(ForwardError::LeaderReplaced),
    }
}

fn send(agent: &Agent, request: http::request::Builder, body: &[u8]) -> Result<Response, ureq::Error> {
    let request = agent
        .configure_request(request.body(body)?)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(RESPONSE_TIMEOUT))
        .build();
    let (mut parts, body) = agent.run(request)?.into_parts();
    // These two describe the connection to the leader, not the one to the client.
    parts.headers.remove(header::CONNECTION);
    parts.headers.remove(header::TRANSFER_ENCODING);
    let body = body.into_with_config().limit(u64::MAX).read_to_vec()?;
    Ok(Response::from_parts(parts, Body::from(body)))
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[test]
    fn a_write_that_may_have_been_logged_is_never_sent_again() {
        let io_error = |kind: std::io::ErrorKind| Err(ureq::Error::Io(kind.into()).into());
        assert!(can_retry(&Ok(StatusCode::MISDIRECTED_REQUEST.into_response())));
        assert!(can_retry(&io_error(std::io::ErrorKind::ConnectionRefused)));
        assert!(!can_retry(&io_error(std::io::ErrorKind::ConnectionReset)));
        assert!(!can_retry(&Ok(StatusCode::SERVICE_UNAVAILABLE.into_response())));
        assert!(!can_retry(&Err(ForwardError::LeaderReplaced)));
    }
}
