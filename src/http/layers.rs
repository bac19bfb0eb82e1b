//! What every request passes through: its id, its log line, and errors in one form.

use std::time::Instant;

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tower_http::catch_panic::CatchPanicLayer;
use tracing::Instrument;
use uuid::Uuid;

use super::problem::{ApiError, MEDIA_TYPE};

const REQUEST_ID: &str = "x-request-id";
const MAX_REQUEST_ID_BYTES: usize = 128;

pub(super) fn around(router: Router) -> Router {
    router.layer(CatchPanicLayer::custom(|_| ApiError::bug().into_response())).layer(middleware::from_fn(trace))
}

/// The query is not logged: it may hold a message, or a token that was put in the wrong place.
async fn trace(request: Request, next: Next) -> Response {
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let id = given.filter(|id| id.len() <= MAX_REQUEST_ID_BYTES).map_or_else(|| Uuid::new_v4().to_string(), Into::into);
    let (method, path, began) = (request.method().clone(), without_secrets(request.uri().path()), Instant::now());
    let span = tracing::info_span!("request", request_id = without_secrets(&id), %method, path);
    let mut response = as_problem(next.run(request).instrument(span.clone()).await).await;
    let (status, millis) = (response.status().as_u16(), began.elapsed().as_micros() as f64 / 1000.0);
    if (path.starts_with("/v1") && !path.ends_with("/renew")) || status >= 400 {
        tracing::info!(parent: &span, status, millis, "answered");
    } else {
        tracing::debug!(parent: &span, status, millis, "answered");
    }
    response
        .headers_mut()
        .extend(HeaderValue::try_from(id).map(|id| (header::HeaderName::from_static(REQUEST_ID), id)));
    response
}

/// A token that was typed where a name belongs must not reach the log. Ours are 64 hexadecimal digits.
fn without_secrets(path: &str) -> String {
    let shown = |part| if blake3::Hash::from_hex(part).is_ok() { "..." } else { part };
    path.split('/').map(shown).collect::<Vec<_>>().join("/")
}

/// Gives the router's own refusals the form of ours.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    let is_ours =
        |media_type: &HeaderValue| media_type == MEDIA_TYPE || media_type.as_bytes().starts_with(b"text/html");
    if status.as_u16() < 400 || response.headers().get(header::CONTENT_TYPE).is_some_and(is_ours) {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let detail = if text.is_empty() {
        "there is no such call; /openapi.json lists them all".into()
    } else {
        String::from_utf8_lossy(&text)
    };
    let mut problem = ApiError::new(status, detail).into_response();
    problem.headers_mut().extend(parts.headers.get(header::ALLOW).map(|allow| (header::ALLOW, allow.clone())));
    problem
}
