//! The state at one moment, its ClusterQueues and Cohorts, and their shares.

use axum::response::Response;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{AtQuery, HistoryQuery, Page, QuotaNodeView, QuotaNodesQuery, ShareHistory, StateView},
    http::{
        App,
        answer::Answer,
        extract::{PathName, QueryParams},
        limits::WorkKind,
        problem::ApiResult,
    },
    model::{CohortName, QueueName, QuotaNodeKey},
    review,
};

/// The routes of the state and of its quota nodes.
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
async fn get_state(app: App, QueryParams(query): QueryParams<AtQuery>) -> ApiResult<Response> {
    app.query_as_json(move |review| review::state(review, query.at.as_ref())).await
}

/// Lists the shares of all cohorts and queues
#[utoipa::path(get, path = "/v1/shares", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "The cohorts and then the queues, by name", body = Page<QuotaNodeView>)))]
async fn list_shares(app: App, QueryParams(query): QueryParams<QuotaNodesQuery>) -> ApiResult<Response> {
    app.query_as_json(move |review| review::quota_nodes(review, &query, |_| true)).await
}

/// Gives shares over time
#[utoipa::path(get, path = "/v1/shares/history", tag = "state", params(HistoryQuery),
    responses((status = OK, description = "A series for each cohort and queue", body = ShareHistory)))]
async fn share_history(app: App, QueryParams(query): QueryParams<HistoryQuery>) -> ApiResult<Response> {
    app.long_query(WorkKind::Question, move |review| Ok(Answer(review::share_history(review, &query)?))).await
}

/// Lists ClusterQueues
#[utoipa::path(get, path = "/v1/queues", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "The queues, by name", body = Page<QuotaNodeView>)))]
async fn list_queues(app: App, QueryParams(query): QueryParams<QuotaNodesQuery>) -> ApiResult<Response> {
    let is_queue = |node: &QuotaNodeKey| matches!(node, QuotaNodeKey::Queue(_));
    app.query_as_json(move |review| review::quota_nodes(review, &query, is_queue)).await
}

/// Lists cohorts, those without a manifest too
#[utoipa::path(get, path = "/v1/cohorts", tag = "state", params(QuotaNodesQuery),
    responses((status = OK, description = "The cohorts, by name", body = Page<QuotaNodeView>)))]
async fn list_cohorts(app: App, QueryParams(query): QueryParams<QuotaNodesQuery>) -> ApiResult<Response> {
    let is_cohort = |node: &QuotaNodeKey| matches!(node, QuotaNodeKey::Cohort(_));
    app.query_as_json(move |review| review::quota_nodes(review, &query, is_cohort)).await
}

/// Gives one ClusterQueue
#[utoipa::path(get, path = "/v1/queues/{name}", tag = "state", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "The queue's quota, usage and share", body = QuotaNodeView)))]
async fn get_queue(
    app: App,
    PathName(name): PathName<QueueName>,
    QueryParams(query): QueryParams<AtQuery>,
) -> ApiResult<Response> {
    app.query_as_json(move |review| review::quota_node(review, &QuotaNodeKey::Queue(name), query.at.as_ref())).await
}

/// Gives one cohort
#[utoipa::path(get, path = "/v1/cohorts/{name}", tag = "state", params(("name" = String, Path), AtQuery),
    responses((status = OK, description = "The cohort's quota, usage and share", body = QuotaNodeView)))]
async fn get_cohort(
    app: App,
    PathName(name): PathName<CohortName>,
    QueryParams(query): QueryParams<AtQuery>,
) -> ApiResult<Response> {
    app.query_as_json(move |review| review::quota_node(review, &QuotaNodeKey::Cohort(name), query.at.as_ref())).await
}
