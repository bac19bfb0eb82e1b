//! The log: its events, preemptions and decisions.

use axum::{
    extract::Path,
    http::HeaderMap,
    response::{Response, sse::Event},
};
use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, watch};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::sse::{self, ServerSentEvent};
use crate::{
    api::{DecisionView, EventView, EventsQuery, LogView, Page, PreemptionView, PreemptionsQuery},
    http::{
        App,
        answer::{Answer, EVENT_STREAM},
        extract::{QueryParams, accepts},
        problem::{ApiError, ApiResult},
    },
    model::Seq,
    review,
};

/// How many events a stream reads from the log at a time.
const STREAM_BATCH: usize = 256;

/// The routes that read the log.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(describe_log))
        .routes(routes!(list_events))
        .routes(routes!(list_preemptions))
        .routes(routes!(get_decision))
}

/// Describes the log
#[utoipa::path(get, path = "/v1/log", tag = "log",
    responses((status = OK, description = "The first and the last event of the log", body = LogView)))]
async fn describe_log(app: App) -> ApiResult<Response> {
    let read_only = app.daemon.is_read_only();
    app.query_as_json(move |review| {
        let log = review.reader.log();
        let head = log.head();
        Ok(LogView {
            id: log.id(),
            mode: review.latest().mode(),
            read_only,
            started: review.latest().started(),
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
        content((Page<EventView> = "application/json"), (ServerSentEvent = "text/event-stream")))))]
async fn list_events(
    app: App,
    QueryParams(mut query): QueryParams<EventsQuery>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    if !accepts(&headers, EVENT_STREAM) {
        return app.scan_as_json(move |review| review::events(review, &query)).await;
    }
    if let Some(id) = headers.get("last-event-id") {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        query.after = Some(seq.ok_or_else(|| ApiError::in_field("Last-Event-ID", "this must be the id of an event"))?);
    }
    stream_events(app, query).await
}

/// Lists preemptions, with their evidence
#[utoipa::path(get, path = "/v1/preemptions", tag = "log", params(PreemptionsQuery),
    responses((status = OK, description = "The preemptions that match every filter", body = Page<PreemptionView>)))]
async fn list_preemptions(app: App, QueryParams(query): QueryParams<PreemptionsQuery>) -> ApiResult<Response> {
    app.scan_as_json(move |review| review::preemptions(review, &query)).await
}

/// Gives the evidence for a decision
#[utoipa::path(get, path = "/v1/decisions/{id}", tag = "log", params(("id" = u64, Path)),
    responses((status = OK, description = "The decision as it was logged", body = DecisionView)))]
async fn get_decision(app: App, Path(id): Path<u64>) -> ApiResult<Response> {
    app.query_as_json(move |review| review::decision(review, Seq(id))).await
}

async fn stream_events(app: App, query: EventsQuery) -> ApiResult<Response> {
    let mut follower = LogFollower {
        _permit: app.limits.watcher()?,
        new_entries: app.daemon.watchers.log(),
        app,
        query: EventsQuery { limit: Some(STREAM_BATCH), order: None, next: None, ..query },
        is_caught_up: false,
    };
    // The first batch is read before the response begins, so that a bad query gets its status.
    let first_batch = follower.read_batch().await?;
    let later_batches = stream::unfold(follower, |mut follower| async move {
        let batch = follower.next_batch().await?;
        Some((stream::iter(batch), follower))
    });
    Ok(sse::respond(stream::iter(first_batch).chain(later_batches.flatten())))
}

/// One client's position in the log.
struct LogFollower {
    app: App,
    /// The query for the next batch.
    query: EventsQuery,
    new_entries: watch::Receiver<()>,
    /// Whether the last batch held all that there was.
    is_caught_up: bool,
    _permit: OwnedSemaphorePermit,
}

impl LogFollower {
    /// Waits for more events if need be, and reads them. Returns `None` when the stream is to end.
    async fn next_batch(&mut self) -> Option<Vec<Event>> {
        if self.is_caught_up {
            if self.query.to.is_some() {
                return None;
            }
            sse::wait_for_change(&self.app, &mut self.new_entries).await?;
        }
        self.read_batch().await.ok()
    }

    /// Reads the next batch, and moves past it.
    async fn read_batch(&mut self) -> ApiResult<Vec<Event>> {
        let query = self.query.clone();
        let page = self.app.query(move |review| Ok(review::events(review, &query)?)).await?;
        self.is_caught_up = page.next.is_none();
        let reached = match page.items.last() {
            Some(last) if !self.is_caught_up => last.seq,
            _ => page.seq,
        };
        self.query.after = self.query.after.max(Some(reached.0));
        self.query.from = None;
        Ok(page.items.into_iter().map(server_sent_event).collect())
    }
}

fn server_sent_event(event: EventView) -> Event {
    let id = event.seq.to_string();
    Answer(event).into_event().id(id)
}
