//! Authentication and authorisation: who a request is from, and what the caller may do.
//!
//! [`authorize`] checks the caller's role against the route. A submitter's further limits depend on the request's
//! content, so the handlers check those, through [`Caller`].

mod caller;
mod roles;

use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::Response,
};
pub(super) use caller::Caller;
use futures_util::StreamExt;
pub(super) use roles::required_role;

use super::{
    App,
    answer::EVENT_STREAM,
    extract::BodyCharge,
    problem::{ApiError, ApiResult},
};
use crate::{model::TokenGrant, review::Visibility};

/// Middleware that refuses a request without a sufficient token, and else gives the handler its [`Caller`].
pub(super) async fn authorize(State(app): State<App>, mut request: Request, next: Next) -> ApiResult<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or(request.uri().path(), MatchedPath::as_str);
    let needs_token = route.starts_with("/v1") || (route == "/metrics" && !app.config.open_metrics);
    if !needs_token {
        return Ok(next.run(request).await);
    }
    let caller = authenticate(&app, request.headers())?;
    check_role(&caller, request.method(), route)?;
    // What a body is charged stays charged until its handler has returned.
    let body_charge = BodyCharge::default();
    request.extensions_mut().insert(body_charge.clone());
    request.extensions_mut().insert(caller.clone());
    let response = next.run(request).await;
    Ok(end_stream_when_revoked(response, caller, app))
}

/// The token of an `Authorization: Bearer` header.
pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn authenticate(app: &App, headers: &HeaderMap) -> ApiResult<Caller> {
    let unauthorized = |detail| ApiError::new(StatusCode::UNAUTHORIZED, detail);
    let Some(token) = bearer_token(headers) else {
        return Err(unauthorized("this call needs a token; send `Authorization: Bearer TOKEN`"));
    };
    Caller::with_token(app, token)
        .ok_or_else(|| unauthorized("this is not the daemon's token, nor one that it has given out and not revoked"))
}

fn check_role(caller: &Caller, method: &Method, route: &str) -> ApiResult<()> {
    let required = required_role(method, route);
    let TokenGrant { name, role, .. } = caller.grant();
    if *role < required {
        let detail = format!("this call needs the role {required}, and the token {name} has {role}");
        return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
    }
    if roles::needs_all_namespaces(route) {
        Visibility::of(caller.grant()).check_unconfined()?;
    }
    Ok(())
}

/// A stream of server-sent events can outlive its token, so it is cut off then. Other responses pass unchanged.
fn end_stream_when_revoked(response: Response, caller: Caller, app: App) -> Response {
    let is_stream = response.headers().get(header::CONTENT_TYPE).is_some_and(|media_type| media_type == EVENT_STREAM);
    if !is_stream {
        return response;
    }
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(caller.until_revoked(app))))
}
