//! Reads a request's body, within limits on its size and on the time that it takes to arrive.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, Request},
    http::StatusCode,
};

use crate::{
    http::problem::{ApiError, ApiResult},
    model::parse::{Problems, decode_text},
};

/// The limit on a body that may hold many manifests. No body may be larger.
pub(in crate::http) const MAX_MANIFEST_BYTES: usize = 32 << 20;
/// The limit on a body that is about one workload or one token.
pub(in crate::http) const MAX_WORKLOAD_BYTES: usize = 256 << 10;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(60);

/// A body of at most `LIMIT` bytes, as text. Its media type is ignored, because the readers tell JSON from YAML.
pub(in crate::http) struct BodyText<const LIMIT: usize>(pub String);

impl<const LIMIT: usize, S: Sync> FromRequest<S> for BodyText<LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let bytes = read_body(request.into_body(), LIMIT).await?;
        let text = decode_text(&bytes).map_err(Problems::from)?;
        Ok(Self(text.into_owned()))
    }
}

/// Reads a whole body of at most `limit` bytes.
pub(in crate::http) async fn read_body(body: Body, limit: usize) -> ApiResult<Bytes> {
    match tokio::time::timeout(MAX_UPLOAD_TIME, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => {
            let detail = format!("the body is cut short, or over {} KiB", limit >> 10);
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
        }
        Err(_timed_out) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive")),
    }
}

/// The text of an optional body. A blank one stands for a map without fields.
pub(in crate::http) fn or_empty_map(text: &str) -> &str {
    if text.trim().is_empty() { "{}" } else { text }
}
