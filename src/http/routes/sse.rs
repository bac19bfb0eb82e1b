//! What all streams of server-sent events share.
//!
//! A stream reads from the log at its client's pace, so a stalled client holds nobody up.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response,
    sse::{Event, KeepAlive, Sse},
};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::watch;

use crate::http::App;

/// One server-sent event.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it describes the framing of a stream in the OpenAPI document, and is not JSON")]
pub(super) struct ServerSentEvent {
    /// One item of the call's other form, as JSON.
    data: Option<String>,
    /// An event's sequence number, for `Last-Event-ID`.
    id: Option<String>,
}

/// A response that sends `events`, and keeps the connection alive between them.
pub(super) fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    // The comment makes the headers go out at once, even if there is no event yet.
    let events = stream::iter([Event::default().comment("")]).chain(events);
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}

/// Waits for a notification from the writer. Returns `None` once the daemon stops.
pub(super) async fn wait_for_change(app: &App, changes: &mut watch::Receiver<()>) -> Option<()> {
    tokio::select! {
        biased;
        () = app.daemon.watchers.closed() => None,
        changed = changes.changed() => changed.ok(),
    }
}
