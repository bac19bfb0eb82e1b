//! The state, its queues and cohorts, and their shares.

use axum::{
    extract::{Path, State},
    response::Response,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    answer::Answer,
    extract::Params,
    problem::{ApiError, ApiResult},
};
use crate::{
    api::{AtQuery, HistoryQuery, Page, QuotaNodeView, QuotaNodesQuery, ShareHistory, StateView},
    model::{Invalid, QuotaNodeKey},
    review,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_state))
        .routes(routes!(list_shares))
        .routes(routes!(share_history))
        .routes(routes!(list_queues))
        .routes(routes!(get_queue))
        .routes(routes!(list_cohorts))
        .routes(routes!(get_cohort))
}

/// Gives everything about one moment
#[utoipa::path(get, path = "/v1/state", tag = "state", params(AtQuery),
    responses((status = OK, description = "Objects, usage and live workloads", body = StateView)))]
async fn get_state(State(app): State<App>, Params(query): Params<AtQuery>) -> ApiResult<Response> {
    app.read(move |review| review::state(review, query.at.as_ref())).await
}

/// Lists the shares of all cohorts and queues
#[utoipa::path(get, path = "/v1/shares", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "Cohorts first, by name", body = Page<QuotaNodeView>)))]
async fn list_shares(State(app): State<App>, Params(query): Params<QuotaNodesQuery>) -> ApiResult<Response> {
    app.read(move |review| review::quota_nodes(review, &query, |_| true)).await
}

/// Gives shares over time
#[utoipa::path(get, path = "/v1/shares/history", tag = "state", params(HistoryQuery),
    responses((status = OK, description = "A series for each node", body = ShareHistory)))]
async fn share_history(State(app): State<App>, Params(query): Params<HistoryQuery>) -> ApiResult<Response> {
    app.study(move |review| Ok(Answer(review::share_history(review, &query)?))).await
}

/// Lists ClusterQueues
#[utoipa::path(get, path = "/v1/queues", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "By name", body = Page<QuotaNodeView>)))]
async fn list_queues(State(app): State<App>, Params(query): Params<QuotaNodesQuery>) -> ApiResult<Response> {
    app.read(move |review| review::quota_nodes(review, &query, |node| matches!(node, QuotaNodeKey::Queue(_)))).await
}

/// Lists cohorts, those without a manifest too
#[utoipa::path(get, path = "/v1/cohorts", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "By name", body = Page<QuotaNodeView>)))]
async fn list_cohorts(State(app): State<App>, Params(query): Params<QuotaNodesQuery>) -> ApiResult<Response> {
    app.read(move |review| review::quota_nodes(review, &query, |node| matches!(node, QuotaNodeKey::Cohort(_)))).await
}

/// Gives one ClusterQueue
#[utoipa::path(get, path = "/v1/queues/{name}", tag = "state", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "Its quota, usage and share", body = QuotaNodeView)))]
async fn get_queue(
    State(app): State<App>,
    Path(name): Path<String>,
    Params(query): Params<AtQuery>,
) -> ApiResult<Response> {
    node(&app, name.parse().map(QuotaNodeKey::Queue), query).await
}

/// Gives one cohort
#[utoipa::path(get, path = "/v1/cohorts/{name}", tag = "state", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "Its quota, usage and share", body = QuotaNodeView)))]
async fn get_cohort(
    State(app): State<App>,
    Path(name): Path<String>,
    Params(query): Params<AtQuery>,
) -> ApiResult<Response> {
    node(&app, name.parse().map(QuotaNodeKey::Cohort), query).await
}

async fn node(app: &App, key: Result<QuotaNodeKey, Invalid>, query: AtQuery) -> ApiResult<Response> {
    let key = key.map_err(|invalid| ApiError::in_field("name", invalid))?;
    app.read(move |review| review::quota_node(review, &key, query.at.as_ref())).await
}
