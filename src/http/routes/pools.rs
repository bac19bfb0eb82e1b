//! Concurrency pools: their limits, their history, and the samples of their demand.

use axum::{Extension, response::Response};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{AtQuery, DemandSample, Page, PoolHistory, PoolHistoryQuery, PoolView, PoolsQuery},
    http::{
        App,
        answer::Answer,
        auth::Caller,
        extract::{BodyText, MAX_MANIFEST_BYTES, PathName, QueryParams},
        limits::WorkKind,
        problem::ApiResult,
    },
    model::{PoolName, parse::read_demands},
    review,
};

/// The routes of concurrency pools.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_pools))
        .routes(routes!(get_pool))
        .routes(routes!(pool_history))
        .routes(routes!(sample))
}

/// Lists pools
#[utoipa::path(get, path = "/v1/pools", tag = "pools", params(PoolsQuery),
    responses((status = OK, description = "The pools, by name", body = Page<PoolView>)))]
async fn list_pools(app: App, QueryParams(query): QueryParams<PoolsQuery>) -> ApiResult<Response> {
    app.query_as_json(move |review| review::pools(review, &query)).await
}

/// Gives a pool's levels, with their bounds, demand and limits
#[utoipa::path(get, path = "/v1/pools/{name}", tag = "pools", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "The pool, with the rule that applied and who lends to whom", body = PoolView)))]
async fn get_pool(
    app: App,
    PathName(name): PathName<PoolName>,
    QueryParams(query): QueryParams<AtQuery>,
) -> ApiResult<Response> {
    app.query_as_json(move |review| review::pool(review, &name, query.at.as_ref())).await
}

/// Gives a pool's demand and limits over time
#[utoipa::path(get, path = "/v1/pools/{name}/history", tag = "pools", params(("name" = String, Path), PoolHistoryQuery),
    responses((status = OK, description = "A series for each level", body = PoolHistory)))]
async fn pool_history(
    app: App,
    PathName(name): PathName<PoolName>,
    QueryParams(query): QueryParams<PoolHistoryQuery>,
) -> ApiResult<Response> {
    app.long_query(WorkKind::Question, move |review| Ok(Answer(review::pool_history(review, &name, &query)?))).await
}

/// Reports one period's demand, as JSON or as a kube-apiserver's `/metrics`
#[utoipa::path(post, path = "/v1/pools/{name}/samples", tag = "pools", params(("name" = String, Path)),
    request_body(content((DemandSample = "application/json"), (String = "text/plain"))),
    responses((status = OK, description = "The pool, with its new `limits`", body = PoolView)))]
async fn sample(
    app: App,
    Extension(caller): Extension<Caller>,
    PathName(name): PathName<PoolName>,
    BodyText(text): BodyText<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<PoolView>> {
    let demands = app.run_blocking(move || Ok(read_demands(&text)?)).await?;
    Ok(Answer(app.daemon.sample_pool(caller.origin(), name, demands).await?))
}
