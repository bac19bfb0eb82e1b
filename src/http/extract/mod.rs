//! Extractors, which read the parts of a request and fail with a problem document.

mod body;
mod path;
mod query;

use axum::http::{HeaderMap, header};
pub(super) use body::{BodyCharge, BodyText, MAX_MANIFEST_BYTES, MAX_WORKLOAD_BYTES, or_empty_map, read_body};
pub(super) use path::{PathName, WorkloadPath};
pub(super) use query::{QueryParams, parse_query};

/// Whether an `Accept` header names a media type.
pub(super) fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let mut values = headers.get_all(header::ACCEPT).iter();
    values.any(|value| value.to_str().is_ok_and(|accepted| accepted.contains(media_type)))
}
