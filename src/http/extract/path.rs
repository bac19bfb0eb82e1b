//! Reads the names in a request's path.

use std::{fmt::Display, str::FromStr};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};

use crate::{
    http::problem::{ApiError, ApiResult},
    model::{NamespaceName, WorkloadKey},
};

/// The `{name}` of a path, as a validated name of some kind.
pub(in crate::http) struct PathName<T>(pub T);

impl<T: FromStr<Err: Display>, S: Send + Sync> FromRequestParts<S> for PathName<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let Path(name) = path.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
        parse_segment("name", &name).map(Self)
    }
}

/// The `{namespace}/{name}` of a path, as the key of a workload.
pub(in crate::http) struct WorkloadPath(pub WorkloadKey);

impl<S: Send + Sync> FromRequestParts<S> for WorkloadPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::<(String, String)>::from_request_parts(parts, state).await;
        let Path((namespace, name)) = path.map_err(|rejection| ApiError::in_field("name", rejection))?;
        let namespace: NamespaceName = parse_segment("namespace", &namespace)?;
        let name = parse_segment("name", &name)?;
        Ok(Self(WorkloadKey::new(namespace.as_str(), &name)))
    }
}

fn parse_segment<T: FromStr<Err: Display>>(field: &str, text: &str) -> ApiResult<T> {
    text.parse().map_err(|invalid| ApiError::in_field(field, invalid))
}
