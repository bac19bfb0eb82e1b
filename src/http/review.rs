//! Incident review: explain, replay, diff, audit, usage, what-if and verify.

use axum::{
    extract::{Path, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    answer::Answer,
    extract::{MAX_MANIFEST_BYTES, Named, Params, Text, accepts},
    problem::{ApiError, ApiResult},
};
use crate::{
    api::{
        AtQuery, Audit, AuditFormat, AuditQuery, Diff, DiffQuery, Explanation, Replay, ReplayQuery, UsageFormat,
        UsageQuery, UsageReport, Verification, VerifyQuery, WhatIfAnswer,
    },
    model::{Seq, parse::read_one},
    render::{AddSentences, audit_markdown, usage_csv},
    review,
    simulate::{WhatIfRequest, what_if},
    store::pace,
};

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

/// The bodies, for the API's description. They are read field by field, to report every fault at once.
#[expect(dead_code, reason = "only their schemas are used")]
mod bodies {
    use utoipa::ToSchema;

    use crate::api::{Manifest, Span, When};

    #[derive(ToSchema)]
    #[schema(rename_all = "camelCase")]
    pub struct WhatIfQuestion {
        /// By default just before the first change that is left out, or else the start of the log.
        from: Option<When>,
        to: Option<When>,
        /// Applied at `from`.
        changes: Option<Vec<Manifest>>,
        /// The events of recorded changes to leave out.
        without: Option<Vec<u64>>,
        /// Several alternatives, each on top of `changes` and `without`.
        #[schema(max_items = 8)]
        policies: Option<Vec<WhatIfPolicy>>,
        /// A preempted job starts again from nothing.
        restart: Option<bool>,
        /// A preempted job goes back to its last checkpoint, and has one at this interval.
        checkpoint: Option<Span>,
        /// Each preemption adds this much running time.
        restart_cost: Option<Span>,
    }

    #[derive(ToSchema)]
    pub struct WhatIfPolicy {
        name: String,
        changes: Option<Vec<Manifest>>,
        without: Option<Vec<u64>>,
    }
}

/// Tells a workload's story, and why it waits or was preempted
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}/explain", tag = "review",
    params(("namespace" = String, Path), ("name" = String, Path), AtQuery),
    responses((status = OK, description = "In sentences, and as data", body = Explanation)))]
async fn explain(State(app): State<App>, Named(key): Named, Params(query): Params<AtQuery>) -> ApiResult<Response> {
    app.study(move |review| Ok(Answer(review::explain(review, &key, query.at.as_ref())?))).await
}

/// Decides a decision's whole entry again, on the state before it
#[utoipa::path(get, path = "/v1/decisions/{id}/replay", tag = "review", params(("id" = u64, Path), ReplayQuery),
    responses((status = OK, description = "Each step, and whether the result matches the log", body = Replay)))]
async fn replay(
    State(app): State<App>,
    Path(id): Path<u64>,
    Params(query): Params<ReplayQuery>,
) -> ApiResult<Response> {
    app.study(move |review| Ok(Answer(review::replay(review, Seq(id), &query)?))).await
}

/// Compares two moments
#[utoipa::path(get, path = "/v1/diff", tag = "review", params(DiffQuery),
    responses((status = OK, description = "Objects, shares and workloads", body = Diff)))]
async fn diff(State(app): State<App>, Params(query): Params<DiffQuery>) -> ApiResult<Response> {
    app.study(move |review| Ok(Answer(review::diff(review, &query)?))).await
}

/// Checks that the guarantees held over a span
#[utoipa::path(get, path = "/v1/audit", tag = "review", params(AuditQuery),
    responses((status = OK, description = "Checks and findings", content((Audit = "application/json"), (String = "text/markdown")))))]
async fn audit(State(app): State<App>, Params(query): Params<AuditQuery>, headers: HeaderMap) -> ApiResult<Response> {
    let markdown = query.format.map_or(accepts(&headers, "text/markdown"), |format| format == AuditFormat::Markdown);
    app.study(move |review| match review::audit(review, &query)? {
        audit if markdown => {
            Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], audit_markdown(&audit.with_sentences()))
                .into_response())
        }
        audit => Ok(Answer(audit).into_response()),
    })
    .await
}

/// Reports what each team got beside what it pays for
#[utoipa::path(get, path = "/v1/usage", tag = "review", params(UsageQuery),
    responses((status = OK, description = "Exact resource-hours, waits and fairness", content((UsageReport = "application/json"), (String = "text/csv")))))]
async fn usage(State(app): State<App>, Params(query): Params<UsageQuery>, headers: HeaderMap) -> ApiResult<Response> {
    let csv = query.format.map_or(accepts(&headers, "text/csv"), |format| format == UsageFormat::Csv);
    app.study(move |review| match review::usage(review, &query)? {
        usage if csv => {
            Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], usage_csv(&usage).map_err(|_| ApiError::bug())?)
                .into_response())
        }
        usage => Ok(Answer(usage).into_response()),
    })
    .await
}

/// Plays a span again under other manifests. The log is untouched
#[utoipa::path(post, path = "/v1/whatif", tag = "review", request_body = bodies::WhatIfQuestion,
    responses((status = OK, description = "What happened, beside what would have", body = WhatIfAnswer)))]
async fn whatif(State(app): State<App>, Text(text): Text<MAX_MANIFEST_BYTES>) -> ApiResult<Response> {
    app.study(move |review| {
        pace::give_way();
        let question =
            read_one(if text.trim().is_empty() { "{}" } else { &text }, |root| root.fields(WhatIfRequest::read))?;
        Ok(Answer(WhatIfAnswer { warnings: question.warnings, ..what_if(review, &question.value)? }))
    })
    .await
}

/// Checks the chain and the projections, and decides the whole log again
#[utoipa::path(get, path = "/v1/verify", tag = "review", params(VerifyQuery),
    responses((status = OK, description = "The verdict", body = Verification)))]
async fn verify(State(app): State<App>, Params(query): Params<VerifyQuery>) -> ApiResult<Response> {
    app.study(move |review| {
        pace::give_way();
        Ok(Answer(review::verify(review, &query)?))
    })
    .await
}
