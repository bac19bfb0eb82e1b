//! Accepts connections, with or without TLS, and drops those that stall.

use std::{sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};

use super::tls::Tls;

/// Connections beyond this many wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 12_000;
const MAX_HEADER_BYTES: usize = 96 << 10;
/// The limit on the TLS handshake, on a request's headers, and on the idle time between two requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that takes none of what is sent to it for this long is dropped.
const SEND_TIMEOUT_MILLIS: u32 = 60_000;
/// The pause after a failed `accept`, as when the process is out of file descriptors.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long the requests in flight may take to finish once the server stops.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Serves connections until `stop` resolves, and then gives the requests in flight a little more time.
pub(in crate::http) async fn accept(
    listener: TcpListener,
    tls: Option<Tls>,
    router: Router,
    stop: impl Future<Output = ()>,
) {
    let shutdown = GracefulShutdown::new();
    tokio::select! {
        () = accept_forever(listener, tls, router, &shutdown) => {}
        () = stop => {}
    }
    let _ = timeout(SHUTDOWN_GRACE, shutdown.shutdown()).await;
}

async fn accept_forever(listener: TcpListener, tls: Option<Tls>, router: Router, shutdown: &GracefulShutdown) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let connection = serve_connection(stream, tls.clone(), router.clone(), shutdown.watcher());
                tokio::spawn(async move {
                    connection.await;
                    drop(permit);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be taken");
                tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, tls: Option<Tls>, router: Router, shutdown: Watcher) {
    // The connection works without either option.
    let _ = stream.set_nodelay(true);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, SEND_TIMEOUT_MILLIS);
    let Some(tls) = tls else { return serve_requests(stream, router, shutdown).await };
    if let Ok(Ok(encrypted)) = timeout(HEADER_TIMEOUT, tls.acceptor.accept(stream)).await {
        serve_requests(encrypted, router, shutdown).await;
    }
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    shutdown: Watcher,
) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    // One read can take the buffer past its size, so that alone is not an exact limit.
    builder.max_header_size(MAX_HEADER_BYTES);
    let connection = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    // A connection that breaks concerns only its client.
    let _ = shutdown.watch(connection).await;
}
