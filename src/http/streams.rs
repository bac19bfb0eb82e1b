//! Server-sent events. A stream reads from the log at its client's pace, so a stalled one holds nobody up.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response,
    sse::{Event, KeepAlive, Sse},
};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use tokio::sync::watch::Receiver;

use super::{App, problem::ApiResult, workloads::present};
use crate::{
    api::{EventView, EventsQuery, Page, WorkloadView},
    model::{Phase, WorkloadKey},
    render::AddSentences,
    review,
};

pub(super) const MEDIA_TYPE: &str = "text/event-stream";
const BATCH: usize = 256;

/// One server-sent event.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Message {
    /// One item of the call's other form, as JSON.
    data: Option<String>,
    /// An event's sequence number, for `Last-Event-ID`.
    id: Option<String>,
}

fn message(value: &impl Serialize) -> Event {
    // `json_data` would look for line ends in every little piece that the serializer writes.
    Event::default().data(serde_json::to_string(value).unwrap_or_default())
}

fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    // The comment makes the headers go out at once, even if there is no news.
    let events = stream::iter([Event::default().comment("")]).chain(events);
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}

/// `None` once the daemon stops.
async fn wait(app: &App, news: &mut Receiver<()>) -> Option<()> {
    tokio::select! { biased; () = app.daemon.watchers.closed() => None, changed = news.changed() => changed.ok() }
}

async fn batch(app: &App, query: &EventsQuery) -> ApiResult<Page<EventView>> {
    let query = EventsQuery { limit: Some(BATCH), order: None, next: None, ..query.clone() };
    app.ask(move |review| Ok(review::events(review, &query)?.with_sentences())).await
}

pub(super) async fn events(app: App, query: EventsQuery) -> ApiResult<Response> {
    let (permit, news) = (app.watcher()?, app.daemon.watchers.log());
    // The first batch is read here, so that a bad query gets its status.
    let first = batch(&app, &query).await?;
    let batches = stream::unfold(
        (app, query, news, Some(first), false, permit),
        |(app, mut query, mut news, first, caught_up, permit)| async move {
            if caught_up {
                query.to.is_none().then_some(wait(&app, &mut news))?.await?;
            }
            let page = match first {
                Some(page) => page,
                None => batch(&app, &query).await.ok()?,
            };
            let caught_up = page.next.is_none();
            let reached = page.items.last().filter(|_| !caught_up).map_or(page.seq, |last| last.seq);
            (query.after, query.from) = (query.after.max(Some(reached.0)), None);
            let messages: Vec<Event> =
                page.items.iter().map(|event| message(event).id(event.seq.to_string())).collect();
            Some((stream::iter(messages), (app, query, news, None, caught_up, permit)))
        },
    );
    Ok(respond(batches.flatten()))
}

/// Sends the workload as it is, and again whenever it has changed. Quick changes may be sent as one.
pub(super) async fn workload(app: App, key: WorkloadKey) -> ApiResult<Response> {
    let (permit, watch) = (app.watcher()?, app.daemon.watchers.workload(&key));
    let first = present(&app, key).await?;
    let opening = stream::iter([message(&first.clone().with_sentences())]);
    let changes = stream::unfold((app, watch, first, permit), |(app, mut watch, last, permit)| async move {
        if last.phase == Phase::Finished {
            return None;
        }
        loop {
            wait(&app, &mut watch.news).await?;
            let next = follow(&app, &last).await?;
            if next != last {
                return Some((message(&next.clone().with_sentences()), (app, watch, next, permit)));
            }
        }
    });
    Ok(respond(opening.chain(changes)))
}

/// By its uid, for its name may already be another's.
async fn follow(app: &App, last: &WorkloadView) -> Option<WorkloadView> {
    let uid = last.uid;
    match present(app, last.workload.clone()).await.ok()? {
        view if view.uid == uid => Some(view),
        _ => app.ask(move |review| Ok(review::workload_by_uid(review, uid)?)).await.ok()?.map(|(_, view)| view),
    }
}
