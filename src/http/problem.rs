//! Errors, as RFC 9457 problem documents.

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::{
    ToSchema,
    openapi::{Content, OpenApi, Ref, ResponseBuilder},
};

use crate::{
    daemon::WriteError,
    engine::Refusal,
    model::parse::{Problem, Problems},
    review::ReviewError,
    simulate::SimulateError,
    store::StoreError,
};

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

pub(super) type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct ApiError {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// The cause and the fix.
    pub detail: String,
    /// Each fault of the request, with its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    errors: Vec<Problem>,
}

impl ApiError {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        Self { kind: "about:blank", title, status: status.as_u16(), detail: detail.to_string(), errors: Vec::new() }
    }

    fn of(status: StatusCode, problems: Problems) -> Self {
        Self { errors: problems.0.clone(), ..Self::new(status, problems) }
    }

    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub fn in_field(field: &str, message: impl std::fmt::Display) -> Self {
        Self::of(StatusCode::BAD_REQUEST, Problem::in_field(field, message).into())
    }

    pub fn busy(why: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; try again shortly"))
    }

    pub fn bug() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "fairlog has a bug; its log has the details")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = self.status();
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        Self::of(StatusCode::BAD_REQUEST, problems)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the store cannot be read");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<ReviewError> for ApiError {
    fn from(error: ReviewError) -> Self {
        match error {
            ReviewError::NotFound(what) => Self::new(StatusCode::NOT_FOUND, what),
            ReviewError::Invalid { field, message } => Self::in_field(field, message),
            ReviewError::Cancelled => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            ReviewError::Store(error) => error.into(),
        }
    }
}

impl From<SimulateError> for ApiError {
    fn from(error: SimulateError) -> Self {
        match error {
            SimulateError::Refused { refusal, .. } => Self::in_field("changes", refusal),
            SimulateError::TooLong(_) => Self::in_field("changes", error),
            SimulateError::Review(error) => error.into(),
            SimulateError::Store(error) => error.into(),
            SimulateError::Output(_) => Self::bug(),
        }
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::UnknownWorkload(_) | Refusal::UnknownObject(_) | Refusal::UnknownPool(_) => StatusCode::NOT_FOUND,
            Refusal::UnknownPriorityClass(_)
            | Refusal::TooDeep(_)
            | Refusal::TooManyObjects
            | Refusal::TooManyLevels
            | Refusal::UnknownLevel { .. } => StatusCode::BAD_REQUEST,
            Refusal::TooManyWorkloads => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::CONFLICT,
        };
        let each = if let Refusal::Several(refusals) = refusal { refusals } else { vec![refusal] };
        let problem = |refusal: Refusal| Problem {
            field: refusal.field().map(Into::into),
            message: refusal.to_string(),
            ..Problem::default()
        };
        Self::of(status, Problems(each.into_iter().map(problem).collect()))
    }
}

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Refused(refusal) => refusal.into(),
            WriteError::UidJustFinished | WriteError::TokenExists(_) | WriteError::TooManyTokens => {
                Self::new(StatusCode::CONFLICT, error)
            }
            WriteError::UnknownToken(_) => Self::new(StatusCode::NOT_FOUND, error),
            WriteError::QueueFull(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            WriteError::ReadOnly | WriteError::Observing => Self::new(StatusCode::FORBIDDEN, error),
            WriteError::DiskFull => Self::new(StatusCode::INSUFFICIENT_STORAGE, error),
            WriteError::Busy | WriteError::Stopping | WriteError::NotLeader => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
        }
    }
}

/// Says of every call what role it needs, and that any other status comes with a problem document.
pub(super) fn document(api: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name("ApiError")));
    let response = ResponseBuilder::new().description("An error").content(MEDIA_TYPE, content).build();
    for (path, item) in &mut api.paths.paths {
        let operations = [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete];
        let operations = [Method::GET, Method::POST, Method::PATCH, Method::DELETE].into_iter().zip(operations);
        for (method, operation) in operations.filter_map(|(method, operation)| Some((method, operation.as_mut()?))) {
            if path.starts_with("/v1") {
                operation.description = Some(format!("Needs the role {}.", super::access::least_role(&method, path)));
            }
            operation.responses.responses.insert("default".into(), response.clone().into());
        }
    }
}
