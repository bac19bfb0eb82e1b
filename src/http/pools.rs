//! Concurrency pools.

use axum::{
    Extension,
    extract::{Path, State},
    response::Response,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    answer::Answer,
    extract::{MAX_MANIFEST_BYTES, Params, Text},
    problem::{ApiError, ApiResult},
};
use crate::{
    api::{AtQuery, Page, PoolHistory, PoolHistoryQuery, PoolView, PoolsQuery},
    daemon::Receipt,
    engine::{Command, Origin},
    model::{Actor, LevelDemand, PoolName, parse::read_demands},
    review,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_pools))
        .routes(routes!(get_pool))
        .routes(routes!(pool_history))
        .routes(routes!(sample))
}

/// For the API's description.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct DemandSample {
    /// A level that is left out had no demand.
    levels: std::collections::BTreeMap<String, LevelDemand>,
}

fn pool(name: &str) -> ApiResult<PoolName> {
    name.parse().map_err(|invalid| ApiError::in_field("name", invalid))
}

/// Lists pools
#[utoipa::path(get, path = "/v1/pools", tag = "pools", params(PoolsQuery),
    responses((status = OK, description = "By name", body = Page<PoolView>)))]
async fn list_pools(State(app): State<App>, Params(query): Params<PoolsQuery>) -> ApiResult<Response> {
    app.read(move |review| review::pools(review, &query)).await
}

/// Gives a pool's levels, with their bounds, demand and limits
#[utoipa::path(get, path = "/v1/pools/{name}", tag = "pools", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "With the rule that applied, and who lends to whom", body = PoolView)))]
async fn get_pool(
    State(app): State<App>,
    Path(name): Path<String>,
    Params(query): Params<AtQuery>,
) -> ApiResult<Response> {
    let name = pool(&name)?;
    app.read(move |review| review::pool(review, &name, query.at.as_ref())).await
}

/// Gives a pool's demand and limits over time
#[utoipa::path(get, path = "/v1/pools/{name}/history", tag = "pools", params(("name" = String, Path), PoolHistoryQuery),
    responses((status = OK, description = "A series for each level", body = PoolHistory)))]
async fn pool_history(
    State(app): State<App>,
    Path(name): Path<String>,
    Params(query): Params<PoolHistoryQuery>,
) -> ApiResult<Response> {
    let name = pool(&name)?;
    app.study(move |review| Ok(Answer(review::pool_history(review, &name, &query)?))).await
}

/// Reports one period's demand, as JSON or as a kube-apiserver's `/metrics`
#[utoipa::path(post, path = "/v1/pools/{name}/samples", tag = "pools", params(("name" = String, Path)),
    request_body(content((DemandSample = "application/json"), (String = "text/plain"))),
    responses((status = OK, description = "The pool, with its new `limits`", body = PoolView)))]
async fn sample(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Path(name): Path<String>,
    Text(text): Text<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<PoolView>> {
    let (pool, demands) = (pool(&name)?, app.compute(move || Ok(read_demands(&text)?)).await?);
    match app.daemon.write(Origin { actor, message: None }, Command::Sample { pool, demands }).await? {
        Receipt::Pool(view) => Ok(Answer(*view)),
        _ => Err(ApiError::bug()),
    }
}
