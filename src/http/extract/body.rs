//! Reads a request's body, within limits on its size and on the time that it takes to arrive.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, Request},
    http::{StatusCode, request::Parts},
};
use futures_util::StreamExt;
use parking_lot::Mutex;

use crate::{
    http::{
        App,
        limits::Permit,
        problem::{ApiError, ApiResult},
    },
    model::parse::{Problems, decode_text},
};

/// The limit on a body that may hold many manifests. No body may be larger.
pub(in crate::http) const MAX_MANIFEST_BYTES: usize = 32 << 20;
/// The limit on a body that is about one workload or one token.
pub(in crate::http) const MAX_WORKLOAD_BYTES: usize = 256 << 10;
/// The first bytes of a body are not charged, so that no upload can keep a small write out. The limit on connections
/// bounds their sum.
const FREE_BYTES: usize = 16 << 10;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(60);

/// A body of at most `LIMIT` bytes, as text. Its media type is ignored, because the readers tell JSON from YAML.
pub(in crate::http) struct BodyText<const LIMIT: usize>(pub String);

impl<const LIMIT: usize> FromRequest<App> for BodyText<LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> ApiResult<Self> {
        let (parts, body) = request.into_parts();
        let bytes = read_body(app, &parts, body, LIMIT).await?;
        let text = decode_text(&bytes).map_err(Problems::from)?;
        Ok(Self(text.into_owned()))
    }
}

/// What one request's body has taken from the budget for bodies. It is given back when the last clone is dropped.
#[derive(Clone, Default)]
pub(in crate::http) struct BodyCharge(Arc<Mutex<ChargedBytes>>);

#[derive(Default)]
struct ChargedBytes {
    bytes: usize,
    permit: Option<Permit>,
}

impl BodyCharge {
    /// Raises the charge to what a body of this length costs. A body that is read twice is thus charged once.
    fn cover(&self, app: &App, length: usize) -> ApiResult<()> {
        let mut charged = self.0.lock();
        let missing = length.saturating_sub(FREE_BYTES + charged.bytes);
        if missing == 0 {
            return Ok(());
        }
        let more = app.limits.body_bytes(missing, app.token_name())?;
        charged.bytes += missing;
        match &mut charged.permit {
            Some(permit) => permit.merge(more),
            None => charged.permit = Some(more),
        }
        Ok(())
    }
}

/// Reads a whole body of at most `limit` bytes, and charges its bytes to the caller as they arrive.
pub(in crate::http) async fn read_body(app: &App, parts: &Parts, body: Body, limit: usize) -> ApiResult<Bytes> {
    let app = app.for_request(&parts.method, &parts.extensions);
    let charge = parts.extensions.get::<BodyCharge>().cloned().unwrap_or_default();
    let read = async {
        let mut bytes = Vec::new();
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk =
                chunk.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the body is cut short; send it again"))?;
            let length = bytes.len() + chunk.len();
            if length > limit {
                return Err(too_large(limit));
            }
            charge.cover(&app, length)?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    };
    match tokio::time::timeout(MAX_UPLOAD_TIME, app.unless_revoked(read)).await {
        Ok(result) => result,
        Err(_timed_out) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive")),
    }
}

fn too_large(limit: usize) -> ApiError {
    let limit = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over this call's limit of {limit}; send less"))
}

/// The text of an optional body. A blank one stands for a map without fields.
pub(in crate::http) fn or_empty_map(text: &str) -> &str {
    if text.trim().is_empty() { "{}" } else { text }
}
