//! The log: its events, preemptions and decisions.

use axum::{
    extract::{Path, State},
    http::HeaderMap,
    response::Response,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    extract::{Params, accepts},
    problem::{ApiError, ApiResult},
    streams,
};
use crate::{
    api::{DecisionView, EventView, EventsQuery, LogView, Page, PreemptionView, PreemptionsQuery},
    model::Seq,
    review,
};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(describe_log))
        .routes(routes!(list_events))
        .routes(routes!(list_preemptions))
        .routes(routes!(get_decision))
}

/// Describes the log
#[utoipa::path(get, path = "/v1/log", tag = "log", responses((status = OK, description = "Its two ends", body = LogView)))]
async fn describe_log(State(app): State<App>) -> ApiResult<Response> {
    let read_only = app.daemon.is_read_only();
    app.read(move |review| {
        let (log, state) = (review.reader.log(), review.latest());
        let (head, mode, started) = (log.head(), state.mode(), state.started());
        Ok(LogView {
            id: log.id(),
            mode,
            read_only,
            started,
            seq: head.seq,
            time: head.time,
            chain: head.chain.to_string(),
            now: review.now,
        })
    })
    .await
}

/// Lists events, or streams them if the client accepts `text/event-stream`
#[utoipa::path(get, path = "/v1/events", tag = "log", params(EventsQuery),
    responses((status = OK, description = "A page, or one server-sent event for each event, with its `seq` as the id",
        content((Page<EventView> = "application/json"), (streams::Message = "text/event-stream")))))]
async fn list_events(
    State(app): State<App>,
    Params(mut query): Params<EventsQuery>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    if !accepts(&headers, streams::MEDIA_TYPE) {
        return app.read(move |review| review::events(review, &query)).await;
    }
    if let Some(id) = headers.get("last-event-id") {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        query.after = Some(seq.ok_or_else(|| ApiError::in_field("Last-Event-ID", "this must be the id of an event"))?);
    }
    streams::events(app, query).await
}

/// Lists preemptions, with their evidence
#[utoipa::path(get, path = "/v1/preemptions", tag = "log", params(PreemptionsQuery),
    responses((status = OK, description = "Those that match every filter", body = Page<PreemptionView>)))]
async fn list_preemptions(State(app): State<App>, Params(query): Params<PreemptionsQuery>) -> ApiResult<Response> {
    app.read(move |review| review::preemptions(review, &query)).await
}

/// Gives the evidence for a decision
#[utoipa::path(get, path = "/v1/decisions/{id}", tag = "log", params(("id" = u64, Path)),
    responses((status = OK, description = "As it was logged", body = DecisionView)))]
async fn get_decision(State(app): State<App>, Path(id): Path<u64>) -> ApiResult<Response> {
    app.read(move |review| review::decision(review, Seq(id))).await
}
