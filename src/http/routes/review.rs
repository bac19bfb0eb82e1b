//! Incident review: explain, replay, diff, audit, usage, what-if and verify. All of these are long queries.

use axum::{
    extract::Path,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{
        AtQuery, Audit, AuditFormat, AuditQuery, Diff, DiffQuery, Explanation, Replay, ReplayQuery, UsageFormat,
        UsageQuery, UsageReport, Verification, VerifyQuery, WhatIfAnswer, WhatIfBody,
    },
    http::{
        App,
        answer::Answer,
        extract::{BodyText, MAX_MANIFEST_BYTES, QueryParams, WorkloadPath, accepts, or_empty_map},
        limits::WorkKind,
        problem::{ApiError, ApiResult},
    },
    model::{Seq, parse::read_one},
    render::{AddSentences, audit_markdown, usage_csv},
    review,
    simulate::{WhatIfRequest, estimate_in_explanation, what_if},
    store::throttle::throttle_this_thread,
};

/// The routes of incident review.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(explain))
        .routes(routes!(replay))
        .routes(routes!(diff))
        .routes(routes!(audit))
        .routes(routes!(usage))
        .routes(routes!(whatif))
        .routes(routes!(verify))
}

/// Explains what happened to a workload, and why it waits or was preempted
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}/explain", tag = "review",
    params(("namespace" = String, Path), ("name" = String, Path), AtQuery),
    responses((status = OK, description = "The explanation, in sentences and as data", body = Explanation)))]
async fn explain(
    app: App,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<AtQuery>,
) -> ApiResult<Response> {
    let forecasts = app.forecasts.clone();
    app.long_query(WorkKind::Question, move |review| {
        let mut explanation = review::explain(review, &key, query.at.as_ref())?;
        estimate_in_explanation(review, &forecasts, &mut explanation)?;
        Ok(Answer(explanation))
    })
    .await
}

/// Decides a decision's whole entry again, on the state before it
#[utoipa::path(get, path = "/v1/decisions/{id}/replay", tag = "review", params(("id" = u64, Path), ReplayQuery),
    responses((status = OK, description = "Each step, and whether the result matches the log", body = Replay)))]
async fn replay(app: App, Path(id): Path<u64>, QueryParams(query): QueryParams<ReplayQuery>) -> ApiResult<Response> {
    app.long_query(WorkKind::Question, move |review| Ok(Answer(review::replay(review, Seq(id), &query)?))).await
}

/// Compares two moments
#[utoipa::path(get, path = "/v1/diff", tag = "review", params(DiffQuery),
    responses((status = OK, description = "How objects, shares and workloads changed", body = Diff)))]
async fn diff(app: App, QueryParams(query): QueryParams<DiffQuery>) -> ApiResult<Response> {
    app.long_query(WorkKind::Question, move |review| Ok(Answer(review::diff(review, &query)?))).await
}

/// Checks that the guarantees held over a span
#[utoipa::path(get, path = "/v1/audit", tag = "review", params(AuditQuery),
    responses((status = OK, description = "Checks and findings",
        content((Audit = "application/json"), (String = "text/markdown")))))]
async fn audit(app: App, QueryParams(query): QueryParams<AuditQuery>, headers: HeaderMap) -> ApiResult<Response> {
    let wants_markdown = match query.format {
        Some(format) => format == AuditFormat::Markdown,
        None => accepts(&headers, "text/markdown"),
    };
    app.long_query(WorkKind::Report, move |review| {
        let audit = review::audit(review, &query)?;
        if !wants_markdown {
            return Ok(Answer(audit).into_response());
        }
        let markdown = audit_markdown(&audit.with_sentences());
        Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], markdown).into_response())
    })
    .await
}

/// Reports what each team got beside what it pays for
#[utoipa::path(get, path = "/v1/usage", tag = "review", params(UsageQuery),
    responses((status = OK, description = "Exact resource-hours, waits and fairness",
        content((UsageReport = "application/json"), (String = "text/csv")))))]
async fn usage(app: App, QueryParams(query): QueryParams<UsageQuery>, headers: HeaderMap) -> ApiResult<Response> {
    let wants_csv = match query.format {
        Some(format) => format == UsageFormat::Csv,
        None => accepts(&headers, "text/csv"),
    };
    app.long_query(WorkKind::Report, move |review| {
        let usage = review::usage(review, &query)?;
        if !wants_csv {
            return Ok(Answer(usage).into_response());
        }
        let csv = usage_csv(&usage.with_sentences()).map_err(|_| ApiError::bug())?;
        Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response())
    })
    .await
}

/// Plays a span again under other manifests. The log is untouched
#[utoipa::path(post, path = "/v1/whatif", tag = "review", request_body = WhatIfBody,
    responses((status = OK, description = "What happened, beside what would have", body = WhatIfAnswer)))]
async fn whatif(app: App, BodyText(text): BodyText<MAX_MANIFEST_BYTES>) -> ApiResult<Response> {
    app.long_query(WorkKind::Report, move |review| {
        throttle_this_thread();
        let request = read_one(or_empty_map(&text), |root| root.fields(WhatIfRequest::read))?;
        let answer = what_if(review, &request.value)?;
        Ok(Answer(WhatIfAnswer { warnings: request.warnings, ..answer }))
    })
    .await
}

/// Checks the chain and the projections, and decides the whole log again
#[utoipa::path(get, path = "/v1/verify", tag = "review", params(VerifyQuery),
    responses((status = OK, description = "The verdict", body = Verification)))]
async fn verify(app: App, QueryParams(query): QueryParams<VerifyQuery>) -> ApiResult<Response> {
    app.long_query(WorkKind::Report, move |review| {
        throttle_this_thread();
        Ok(Answer(review::verify(review, &query)?))
    })
    .await
}
