//! On a shared log, any daemon takes any call: a read waits for the log's head, and a write goes to the leader.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    extract::{MatchedPath, Request, State},
    http::{self, HeaderValue, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use tokio::time::{Instant, timeout, timeout_at};
use ureq::Agent;

use super::{
    App,
    access::least_role,
    extract::{MAX_MANIFEST_BYTES, upload},
    problem::{ApiError, ApiResult},
    tls_advice, was_not_sent,
};
use crate::{
    daemon::{ReplicaRole, WriteError},
    model::Role,
};

const FORWARDED: &str = "x-fairlog-forwarded";
/// A change of leader is over by then.
const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_ANSWER_TIME: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// It comes before the token is checked, for that may be new or revoked. Probes must answer at once.
pub(super) async fn catch_up(State(app): State<App>, request: Request, next: Next) -> Response {
    if !matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics") {
        app.daemon.catch_up().await;
    }
    next.run(request).await
}

pub(super) async fn to_the_leader(State(app): State<App>, request: Request, next: Next) -> ApiResult<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let is_write = !request.method().is_safe() && least_role(request.method(), route) > Role::Viewer;
    let Some(mut standing) = app.daemon.standing().filter(|_| is_write && !app.daemon.leads()).cloned() else {
        return Ok(next.run(request).await);
    };
    let (deadline, (parts, body)) = (Instant::now() + MAX_WAIT, request.into_parts());
    let body = upload(body, MAX_MANIFEST_BYTES).await?;
    loop {
        let part = standing.borrow_and_update().part.clone();
        match part {
            ReplicaRole::Leader => return Ok(next.run(Request::from_parts(parts, body.into())).await),
            _ if parts.headers.contains_key(FORWARDED) => {
                return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, WriteError::NotLeader));
            }
            ReplicaRole::CutOff => {
                return Err(ApiError::busy("the database cannot be reached, and nothing was changed"));
            }
            ReplicaRole::Follower(None) => {}
            ReplicaRole::Follower(Some((_, leader))) => {
                let call = forward(app.access.peers.clone(), &leader, &parts, body.clone());
                // A leader that hangs never answers, and is replaced.
                let answer = tokio::select! { answer = call => answer, _ = standing.changed() => Err(None) };
                match answer {
                    Ok(answer) if answer.status() == StatusCode::MISDIRECTED_REQUEST => {}
                    Ok(answer) if answer.status() == StatusCode::UNAUTHORIZED => {
                        let detail = format!(
                            "the leader at {leader} does not know this token; all daemons need the same FAIRLOG_TOKEN"
                        );
                        return Err(ApiError::new(StatusCode::UNAUTHORIZED, detail));
                    }
                    Ok(answer) => return Ok(answer),
                    Err(Some(error @ ureq::Error::Io(_))) if tls_advice(&error).is_some() => {
                        let fix = "check this daemon's --ca-file, and the leader's --advertise";
                        let detail = format!(
                            "the leader at {leader} cannot be called ({error}), and nothing was changed; {fix}"
                        );
                        return Err(ApiError::new(StatusCode::BAD_GATEWAY, detail));
                    }
                    Err(Some(error)) if was_not_sent(&error) => {}
                    Err(error) => {
                        let cause = error.map_or("it was replaced".into(), |error| error.to_string());
                        return Err(ApiError::busy(format!(
                            "the leader at {leader} did not answer ({cause}), so this may or may not have been logged"
                        )));
                    }
                }
            }
        }
        if timeout_at(deadline, timeout(RETRY_PAUSE, standing.changed())).await.is_err()
            || app.daemon.watchers.is_closed()
        {
            let part = standing.borrow().part.clone();
            return Err(ApiError::busy(format!(
                "no leader can be reached (this daemon {part}), and nothing was changed"
            )));
        }
    }
}

/// The caller's own token goes along, so the leader checks it and names it in the log.
async fn forward(agent: Agent, leader: &str, parts: &Parts, body: Bytes) -> Result<Response, Option<ureq::Error>> {
    let url = format!("{leader}{}", parts.uri.path_and_query().map_or("", |it| it.as_str()));
    let mut request =
        http::Request::builder().method(&parts.method).uri(url).header(FORWARDED, HeaderValue::from_static("1"));
    for name in ["authorization", "content-type", "accept", "x-request-id"] {
        request = parts.headers.get_all(name).iter().fold(request, |request, value| request.header(name, value));
    }
    let call = move || {
        let request = agent.configure_request(request.body(&body[..])?).timeout_connect(Some(Duration::from_secs(2)));
        let (mut parts, body) = agent.run(request.timeout_global(Some(MAX_ANSWER_TIME)).build())?.into_parts();
        [header::CONNECTION, header::TRANSFER_ENCODING].iter().for_each(|name| drop(parts.headers.remove(name)));
        Ok(Response::from_parts(parts, Body::from(body.into_with_config().limit(u64::MAX).read_to_vec()?)))
    };
    tokio::task::spawn_blocking(call).await.map_err(|_| None)?.map_err(Some)
}
