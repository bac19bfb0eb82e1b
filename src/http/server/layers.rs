//! The middleware of every request: its id, its line in the daemon's log, and one form for all errors.

use std::time::Instant;

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, HeaderValue, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tower_http::catch_panic::CatchPanicLayer;
use tracing::Instrument;
use uuid::Uuid;

use crate::http::problem::{ApiError, PROBLEM_JSON};

const REQUEST_ID: &str = "x-request-id";
const MAX_REQUEST_ID_BYTES: usize = 128;
/// The most text that is taken over from an error of axum's own.
const MAX_REJECTION_BYTES: usize = 4096;

/// Puts the middleware around all routes.
pub(in crate::http) fn wrap(router: Router) -> Router {
    router.layer(CatchPanicLayer::custom(|_| ApiError::bug().into_response())).layer(middleware::from_fn(log_request))
}

/// The query string is not logged, because it may hold a message, or a token that was put in the wrong place.
async fn log_request(request: Request, next: Next) -> Response {
    let started = Instant::now();
    let id = request_id(request.headers());
    let path = without_secrets(request.uri().path());
    let span = tracing::info_span!("request", request_id = without_secrets(&id), method = %request.method(), path);

    let response = next.run(request).instrument(span.clone()).await;
    let mut response = with_problem_document(response).await;

    let status = response.status().as_u16();
    let millis = started.elapsed().as_micros() as f64 / 1000.0;
    // Probes, console pages and lease renewals would drown the other lines.
    let is_routine = !path.starts_with("/v1") || path.ends_with("/renew");
    if is_routine && status < 400 {
        tracing::debug!(parent: &span, status, millis, "answered");
    } else {
        tracing::info!(parent: &span, status, millis, "answered");
    }
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    response
}

/// The id that the client chose, or else a new one.
fn request_id(headers: &HeaderMap) -> String {
    match headers.get(REQUEST_ID).map(HeaderValue::to_str) {
        Some(Ok(id)) if id.len() <= MAX_REQUEST_ID_BYTES => id.into(),
        _ => Uuid::new_v4().to_string(),
    }
}

/// Hides a token that was typed where a name belongs. fairlog's tokens are 64 hexadecimal digits, like a hash.
fn without_secrets(path: &str) -> String {
    let hide_token = |segment| if blake3::Hash::from_hex(segment).is_ok() { "..." } else { segment };
    path.split('/').map(hide_token).collect::<Vec<_>>().join("/")
}

/// Turns an error of axum's own, such as for an unknown path, into a problem document.
async fn with_problem_document(response: Response) -> Response {
    let status = response.status();
    let is_from_fairlog = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|media_type| media_type == PROBLEM_JSON || media_type.as_bytes().starts_with(b"text/html"));
    if status.as_u16() < 400 || is_from_fairlog {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, MAX_REJECTION_BYTES).await.unwrap_or_default();
    let detail = if text.is_empty() {
        "there is no such call; /openapi.json lists them all".into()
    } else {
        String::from_utf8_lossy(&text)
    };
    let mut problem = ApiError::new(status, detail).into_response();
    if let Some(allowed_methods) = parts.headers.get(header::ALLOW) {
        problem.headers_mut().insert(header::ALLOW, allowed_methods.clone());
    }
    problem
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::token::Token;

    #[test]
    fn a_token_in_a_path_is_not_logged() {
        assert_eq!(without_secrets(&format!("/v1/tokens/{}", Token::random().reveal())), "/v1/tokens/...");
        assert_eq!(without_secrets("/v1/tokens/cafe"), "/v1/tokens/cafe");
    }
}
