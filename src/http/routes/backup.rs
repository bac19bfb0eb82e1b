//! Streams the whole log, as an export or as a backup.

use std::io::{self, BufWriter, Write};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use tokio::sync::mpsc;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    daemon::Daemon,
    http::{App, problem::ApiResult},
    store::{backup, throttle::throttle_this_thread},
};

const CHUNK_BYTES: usize = 64 << 10;
/// How many chunks may wait for the client.
const BUFFERED_CHUNKS: usize = 4;

/// The routes of exports and backups.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(export_log)).routes(routes!(backup))
}

/// Gives the whole log as JSON Lines, for `fairlog import`
#[utoipa::path(get, path = "/v1/export", tag = "log",
    responses((status = OK, description = "A header, and a line for each entry", content_type = "application/jsonl")))]
async fn export_log(State(app): State<App>) -> ApiResult<Response> {
    stream_from_thread(app, "application/jsonl", |daemon, out| backup::write(daemon.projections().log(), None, out))
        .await
}

/// Gives the whole log and the hashes of the named tokens, for `fairlog restore`
#[utoipa::path(get, path = "/v1/backup", tag = "log",
    responses((status = OK, description = "An export with the hashes, gzipped", content_type = "application/gzip")))]
async fn backup(State(app): State<App>) -> ApiResult<Response> {
    stream_from_thread(app, "application/gzip", |daemon, out| {
        let keyring = (**daemon.keyring.borrow()).clone();
        backup::write_backup(daemon.projections().log(), keyring, out)
    })
    .await
}

/// Runs `write` in a thread of its own, and streams what it writes.
///
/// The thread goes at its client's pace, so it does not take a query's permit.
async fn stream_from_thread(
    app: App,
    media_type: &'static str,
    write: fn(&Daemon, &mut dyn Write) -> io::Result<()>,
) -> ApiResult<Response> {
    let permit = app.limits.export().await?;
    let (sender, mut receiver) = mpsc::channel(BUFFERED_CHUNKS);
    std::thread::spawn(move || {
        let _permit = permit;
        throttle_this_thread();
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, ResponseWriter(sender.clone()));
        if let Err(error) = write(&app.daemon, &mut out).and_then(|()| out.flush()) {
            tracing::warn!(%error, "a copy of the log was broken off");
            // The error breaks the connection, so that the client cannot take a part for the whole.
            let _ = sender.blocking_send(Err(error));
        }
    });
    let chunks = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    Ok(([(header::CONTENT_TYPE, media_type)], Body::from_stream(chunks)).into_response())
}

/// Writes into a response's body. A write blocks while the client is behind, and fails once the client has left.
struct ResponseWriter(mpsc::Sender<io::Result<Bytes>>);

impl Write for ResponseWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
