//! Who a request is from, and what they may do.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;

use super::{
    App,
    problem::{ApiError, ApiResult},
    streams,
};
use crate::model::{Actor, Millis, Role, SubmitterLimits, TokenGrant, WorkloadKey};

/// The holder of a token.
#[derive(Debug, Clone)]
pub(super) struct Caller {
    pub permit: Arc<TokenGrant>,
    hash: blake3::Hash,
}

impl App {
    /// The token whose hash passes a test. Hashes compare in constant time.
    fn find_caller(&self, passes: impl Fn(blake3::Hash) -> bool) -> Option<Caller> {
        if passes(self.access.admin) {
            return Some(Caller { permit: Arc::new(TokenGrant::admin()), hash: self.access.admin });
        }
        let keyring = self.daemon.keyring.borrow().clone();
        let key = keyring.0.iter().find(|key| passes(key.hash.into()))?;
        Some(Caller { permit: Arc::new(key.permit.clone()), hash: key.hash.into() })
    }

    pub fn caller(&self, token: &str) -> Option<Caller> {
        let presented = blake3::hash(token.trim().as_bytes());
        self.find_caller(|hash| hash == presented)
    }

    pub fn has_session(&self, cookie: &str) -> bool {
        blake3::Hash::from_hex(cookie)
            .is_ok_and(|presented| self.find_caller(|hash| session(hash) == presented).is_some())
    }

    async fn revoked(self, caller: Caller) {
        let mut changes = self.daemon.keyring.clone();
        while self.find_caller(|hash| hash == caller.hash).is_some() {
            if changes.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

fn session(hash: blake3::Hash) -> blake3::Hash {
    blake3::keyed_hash(hash.as_bytes(), b"console")
}

impl Caller {
    /// What a browser keeps in the token's place. Cookies go to every port of a host, so it opens only the console.
    pub fn session(&self) -> String {
        session(self.hash).to_string()
    }

    pub fn actor(&self) -> Actor {
        Actor::trusted(self.permit.name.as_str())
    }

    fn require(
        &self,
        holds: impl FnOnce(&SubmitterLimits) -> bool,
        limit: impl FnOnce(&SubmitterLimits) -> String,
    ) -> ApiResult<()> {
        match self.permit.bounds.as_ref().filter(|bounds| !holds(bounds)) {
            Some(bounds) => {
                Err(ApiError::new(StatusCode::FORBIDDEN, format!("the token {} {}", self.permit.name, limit(bounds))))
            }
            None => Ok(()),
        }
    }

    pub fn may_touch(&self, key: &WorkloadKey) -> ApiResult<()> {
        let own = |bounds: &SubmitterLimits| {
            format!("may change workloads only in {}", crate::render::words::listed(&bounds.namespaces))
        };
        self.require(|bounds| bounds.namespaces.contains(key.namespace()), own)
    }

    pub fn may_rank(&self, priority: i32) -> ApiResult<()> {
        let limit =
            |bounds: &SubmitterLimits| format!("allows a priority of at most {}, not {priority}", bounds.max_priority);
        self.require(|bounds| priority <= bounds.max_priority, limit)
    }

    pub fn may_linger(&self, grace_period: Millis) -> ApiResult<()> {
        let limit = |bounds: &SubmitterLimits| {
            format!("allows a gracePeriod of at most {}, not {grace_period}", bounds.max_grace_period)
        };
        self.require(|bounds| grace_period <= bounds.max_grace_period, limit)
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// The least role that a call needs. One that is not named here is the admin's.
pub(super) fn least_role(method: &Method, route: &str) -> Role {
    match route {
        "/v1/tokens" | "/v1/backup" => Role::Admin,
        _ if matches!(*method, Method::GET | Method::HEAD) || route == "/v1/whatif" => Role::Viewer,
        _ if route.starts_with("/v1/workloads") => Role::Submitter,
        _ => Role::Admin,
    }
}

pub(super) async fn authorize(State(app): State<App>, mut request: Request, next: Next) -> ApiResult<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or(request.uri().path(), MatchedPath::as_str);
    if !route.starts_with("/v1") && (route != "/metrics" || app.access.open_metrics) {
        return Ok(next.run(request).await);
    }
    let unknown = |detail| ApiError::new(StatusCode::UNAUTHORIZED, detail);
    let token = bearer(request.headers())
        .ok_or_else(|| unknown("this call needs a token; send `Authorization: Bearer TOKEN`"))?;
    let caller = app
        .caller(token)
        .ok_or_else(|| unknown("this is not the daemon's token, nor one that it has given out and not revoked"))?;
    let (needed, TokenGrant { name, role, .. }) = (least_role(request.method(), route), &*caller.permit);
    if *role < needed {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            format!("this call needs the role {needed}, and the token {name} has {role}"),
        ));
    }
    let _room = app.room_for(&request)?;
    request.extensions_mut().insert(caller.actor());
    request.extensions_mut().insert(caller.clone());
    let response = next.run(request).await;
    if response.headers().get(header::CONTENT_TYPE).is_none_or(|media_type| media_type != streams::MEDIA_TYPE) {
        return Ok(response);
    }
    Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(app.revoked(caller)))))
}
