//! Takes connections, with or without TLS, and drops those that stall.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

/// Further ones wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 12_000;
const MAX_HEADER_BYTES: usize = 96 << 10;
/// For the handshake, for a request's headers, and between two requests.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// For which a client may take none of what is sent to it.
const STALL_MILLIS: u32 = 60_000;
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    pub fn read(certificate: &Path, key: &Path) -> anyhow::Result<Self> {
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.with_context(|| format!("{} is not a certificate in PEM", certificate.display()))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("{} is not a private key in PEM", key.display()))?;
        let provider = rustls::crypto::CryptoProvider::get_default().context("no cryptography is installed")?;
        let config = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key);
        Ok(Self(Arc::new(config.context("the certificate and the key do not go together")?).into()))
    }
}

/// Once `stop` resolves, requests that are under way get a little more time.
pub(super) async fn accept(listener: TcpListener, tls: Option<Tls>, router: Router, stop: impl Future<Output = ()>) {
    let (connections, graceful) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
    let accepting = async {
        while let Ok(permit) = connections.clone().acquire_owned().await {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be taken");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let _ = stream.set_nodelay(true);
            let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_MILLIS);
            let (tls, router, watcher) = (tls.clone(), router.clone(), graceful.watcher());
            tokio::spawn(async move {
                match tls {
                    None => converse(stream, router, watcher).await,
                    Some(Tls(acceptor)) => {
                        if let Ok(Ok(stream)) = timeout(HEADER_TIME, acceptor.accept(stream)).await {
                            converse(stream, router, watcher).await;
                        }
                    }
                }
                drop(permit);
            });
        }
    };
    tokio::select! { () = accepting => {}, () = stop => {} }
    drop(listener);
    let _ = timeout(SHUTDOWN_GRACE, graceful.shutdown()).await;
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, watcher: Watcher) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))).await;
}
