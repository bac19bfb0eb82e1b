//! Reads the parts of a request.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use serde::de::DeserializeOwned;

use super::problem::{ApiError, ApiResult};
use crate::model::{NamespaceName, WorkloadKey, parse};

pub(super) const MAX_MANIFEST_BYTES: usize = 32 << 20;
pub(super) const MAX_WORKLOAD_BYTES: usize = 256 << 10;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(60);

/// The query. An empty value is the same as none, and a repeated key is a list.
pub(super) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let malformed = |error: &dyn std::fmt::Display| {
            ApiError::new(StatusCode::BAD_REQUEST, format!("the query is malformed: {error}"))
        };
        let pairs: Vec<(String, String)> =
            serde_urlencoded::from_str(parts.uri.query().unwrap_or("")).map_err(|error| malformed(&error))?;
        let mut merged = BTreeMap::<String, Vec<String>>::new();
        pairs
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|(key, value)| merged.entry(key).or_default().push(value));
        let merged: Vec<(String, String)> = merged.into_iter().map(|(key, values)| (key, values.join(","))).collect();
        let query = serde_urlencoded::to_string(merged).map_err(|error| malformed(&error))?;
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
            query.as_bytes(),
        )));
        parsed.map(Self).map_err(|error| ApiError::in_field(&error.path().to_string(), error.inner()))
    }
}

/// A body of at most `LIMIT` bytes. YAML and JSON are read alike, so its media type does not matter.
pub(super) struct Text<const LIMIT: usize>(pub String);

impl<const LIMIT: usize, S: Sync> FromRequest<S> for Text<LIMIT> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let bytes = upload(request.into_body(), LIMIT).await?;
        Ok(Self(parse::decode_text(&bytes).map_err(parse::Problems::from)?.into_owned()))
    }
}

pub(super) async fn upload(body: Body, limit: usize) -> ApiResult<Bytes> {
    let read = tokio::time::timeout(MAX_UPLOAD_TIME, axum::body::to_bytes(body, limit)).await;
    let read = read.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive"))?;
    read.map_err(|_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short, or over {} KiB", limit >> 10))
    })
}

/// The `{namespace}/{name}` of a path.
pub(super) struct Named(pub WorkloadKey);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let Path((namespace, name)) = Path::<(String, String)>::from_request_parts(parts, state)
            .await
            .map_err(|error| ApiError::in_field("name", error))?;
        let namespace: NamespaceName = namespace.parse().map_err(|invalid| ApiError::in_field("namespace", invalid))?;
        Ok(Self(WorkloadKey::new(
            namespace.as_str(),
            &name.parse().map_err(|invalid| ApiError::in_field("name", invalid))?,
        )))
    }
}

pub(super) fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get_all(header::ACCEPT)
        .iter()
        .any(|accepted| accepted.to_str().is_ok_and(|accepted| accepted.contains(media_type)))
}
