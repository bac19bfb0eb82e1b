//! Errors: the HTTP status of each, and their form as RFC 9457 problem documents.

use std::fmt::Display;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::{
    api::ProblemDocument,
    daemon::WriteError,
    engine::Refusal,
    model::parse::{Problem, Problems},
    review::ReviewError,
    simulate::SimulateError,
    store::StoreError,
};

/// The media type of a problem document.
pub(super) const PROBLEM_JSON: &str = "application/problem+json";

/// The result of a handler, or of one of its steps.
pub(super) type ApiResult<T> = Result<T, ApiError>;

/// Why a request failed. The API sends it as a [`ProblemDocument`], and the console shows its `detail`.
#[derive(Debug)]
pub(super) struct ApiError {
    /// The status of the response.
    pub status: StatusCode,
    /// The cause and the fix.
    pub detail: String,
    /// Each fault of the request, with its place.
    problems: Vec<Problem>,
}

impl ApiError {
    /// An error that is about no particular field.
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: detail.to_string(), problems: Vec::new() }
    }

    /// A 400 for a fault in one parameter or field.
    pub fn in_field(field: &str, message: impl Display) -> Self {
        Self::with_problems(StatusCode::BAD_REQUEST, Problem::in_field(field, message).into())
    }

    /// A 503 that tells the client to try again.
    pub fn busy(reason: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}; try again shortly"))
    }

    /// A 500 for something that should never happen, such as a panic in a handler.
    pub fn bug() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "fairlog has a bug; its log has the details")
    }

    /// What is wrong with one parameter or field, if the error is about that.
    pub fn fault_in(&self, field: &str) -> Option<&str> {
        let problem = self.problems.iter().find(|problem| problem.field.as_deref() == Some(field))?;
        Some(&problem.message)
    }

    fn with_problems(status: StatusCode, problems: Problems) -> Self {
        Self { status, detail: problems.to_string(), problems: problems.0 }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, detail, problems } = self;
        let document = ProblemDocument {
            kind: "about:blank".into(),
            title: status.canonical_reason().unwrap_or("Error").into(),
            status: status.as_u16(),
            detail,
            errors: problems,
        };
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_JSON)], Json(document)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        Self::with_problems(StatusCode::BAD_REQUEST, problems)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::Rebuilding { .. }) {
            return Self::busy(error);
        }
        tracing::error!(%error, "the store cannot be read");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl From<ReviewError> for ApiError {
    fn from(error: ReviewError) -> Self {
        match error {
            ReviewError::NotFound(what) => Self::new(StatusCode::NOT_FOUND, what),
            ReviewError::Forbidden(why) => Self::new(StatusCode::FORBIDDEN, why),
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
            | Refusal::RunTimeAboveCap { .. }
            | Refusal::TooDeep(_)
            | Refusal::TooManyObjects
            | Refusal::TooManyLevels
            | Refusal::UnknownPodSet { .. }
            | Refusal::UnknownLevel { .. } => StatusCode::BAD_REQUEST,
            Refusal::TooManyWorkloads => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::CONFLICT,
        };
        let problems = match &refusal {
            Refusal::Several(refusals) => refusals.iter().map(problem_of_refusal).collect(),
            single => vec![problem_of_refusal(single)],
        };
        Self::with_problems(status, Problems(problems))
    }
}

fn problem_of_refusal(refusal: &Refusal) -> Problem {
    Problem { field: refusal.field().map(Into::into), message: refusal.to_string(), ..Problem::default() }
}

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        let status = match error {
            WriteError::Refused(refusal) => return refusal.into(),
            WriteError::UidJustFinished | WriteError::TokenExists(_) | WriteError::TooManyTokens => {
                StatusCode::CONFLICT
            }
            WriteError::UnknownToken(_) => StatusCode::NOT_FOUND,
            WriteError::QueueFull { .. } | WriteError::TooManyWithoutQueue(_) | WriteError::NamespaceFull { .. } => {
                StatusCode::TOO_MANY_REQUESTS
            }
            WriteError::ReadOnly | WriteError::LoadedHistory | WriteError::Observing | WriteError::BelongsToCluster => {
                StatusCode::FORBIDDEN
            }
            WriteError::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            WriteError::Busy | WriteError::Stopping | WriteError::NotLeader | WriteError::TokensNotSaved(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_pass_by_themselves_ask_for_a_retry() {
        for (error, status, asks_for_retry) in [
            (WriteError::Busy, 503, true),
            (WriteError::TooManyWithoutQueue(3), 429, true),
            (WriteError::Refused(Refusal::TooManyWorkloads), 429, true),
            (WriteError::Refused(Refusal::TooManyObjects), 400, false),
            (WriteError::ReadOnly, 403, false),
            (WriteError::DiskFull, 507, false),
        ] {
            let response = ApiError::from(error).into_response();
            assert_eq!(response.status(), status);
            assert_eq!(response.headers()[header::CONTENT_TYPE], PROBLEM_JSON);
            assert_eq!(response.headers().contains_key(header::RETRY_AFTER), asks_for_retry, "{status}");
        }
    }
}
