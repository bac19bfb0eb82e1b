//! Streams the whole log, as an export or as a backup.

use std::io::{self, BufWriter, Write};

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use tokio::sync::mpsc;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    daemon::Daemon,
    http::{App, limits::WorkKind, problem::ApiResult},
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
async fn export_log(app: App) -> ApiResult<Response> {
    stream_from_thread(app, WorkKind::Export, "application/jsonl", |daemon, out| {
        backup::write(daemon.projections().log(), None, out)
    })
    .await
}

/// Gives the whole log and the hashes of the named tokens, for `fairlog restore`
#[utoipa::path(get, path = "/v1/backup", tag = "log",
    responses((status = OK, description = "An export with the hashes, gzipped", content_type = "application/gzip")))]
async fn backup(app: App) -> ApiResult<Response> {
    stream_from_thread(app, WorkKind::Backup, "application/gzip", |daemon, out| {
        let keyring = (**daemon.keyring.borrow()).clone();
        backup::write_backup(daemon.projections().log(), keyring, out)
    })
    .await
}

/// Runs `write` in a thread of its own, and streams what it writes.
async fn stream_from_thread(
    app: App,
    kind: WorkKind,
    media_type: &'static str,
    write: fn(&Daemon, &mut dyn Write) -> io::Result<()>,
) -> ApiResult<Response> {
    let permit = app.unless_revoked(app.permit(kind)).await?;
    let daemon = app.daemon.clone();
    let (sender, receiver) = mpsc::channel(BUFFERED_CHUNKS);
    std::thread::spawn(move || {
        let _permit = permit;
        throttle_this_thread();
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, ResponseWriter(sender.clone()));
        if let Err(error) = write(&daemon, &mut out).and_then(|()| out.flush()) {
            tracing::warn!(%error, "a copy of the log was broken off");
            // The error breaks the connection, so that the client cannot take a part for the whole.
            let _ = sender.blocking_send(Err(error));
        }
    });
    let chunks = futures_util::stream::unfold((app, receiver), |(app, mut receiver)| async move {
        let chunk = match app.unless_revoked(async { Ok(receiver.recv().await) }).await {
            Ok(chunk) => chunk?,
            Err(revoked) => Err(io::Error::other(revoked.detail)),
        };
        Some((chunk, (app, receiver)))
    });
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
