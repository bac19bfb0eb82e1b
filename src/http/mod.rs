//! The REST API and the web console.
//!
//! A request passes through these steps:
//!
//! 1. `server` takes the connection, gives the request an id, and logs it.
//! 2. `auth` finds the caller from the bearer token, and checks its role.
//! 3. On a shared log, a follower forwards a write to the leader (`server/forwarding.rs`).
//! 4. A handler in `routes` reads the request with the extractors of `extract`, into the types of [`crate::api`]. It then
//!    calls a write method of the [`Daemon`], or runs a query through `App`, within the bounds of `limits`.
//! 5. `answer` adds the sentences to the result, or `problem` turns an error into a problem document.
//!
//! `console` renders the same answers as HTML, and `metrics` gives the state to Prometheus.

mod answer;
mod app;
mod auth;
mod console;
mod extract;
mod limits;
mod metrics;
mod openapi;
mod problem;
mod routes;
mod server;

use std::sync::Arc;

use app::App;
use axum::{Json, Router, middleware::from_fn_with_state, routing::get};
pub use openapi::openapi;
pub use server::tls::Tls;
use server::{connections, forwarding, layers};
use tokio::net::TcpListener;

use crate::daemon::Daemon;

/// The server's settings for authentication and encryption. Named tokens are in the daemon's keyring instead.
pub struct ServerConfig {
    /// The hash of the admin token.
    pub admin: blake3::Hash,
    /// Whether `/metrics` needs no token.
    pub open_metrics: bool,
    /// The server's certificate. Without one, the server speaks plain HTTP.
    pub tls: Option<Tls>,
    /// The HTTP client with which a follower calls the leader of a shared log.
    pub peers: ureq::Agent,
}

/// Serves the API and the console until `stop` resolves or the daemon's writer ends.
pub async fn serve(listener: TcpListener, daemon: Arc<Daemon>, config: ServerConfig, stop: impl Future<Output = ()>) {
    let watchers = daemon.watchers.clone();
    let tls = config.tls.clone();
    let router = router(App::new(daemon, config));
    let stop = async {
        tokio::select! {
            () = stop => watchers.close(),
            () = watchers.closed() => {}
        }
    };
    connections::accept(listener, tls, router, stop).await;
}

/// All routes with their middleware. The layer that is added last sees a request first.
fn router(app: App) -> Router {
    let is_log_shared = app.daemon.replica_status().is_some();
    let mut router = Router::from(routes::all()).route("/openapi.json", get(Json(Arc::new(openapi()))));
    if is_log_shared {
        router = router.route_layer(from_fn_with_state(app.clone(), forwarding::forward_writes_to_leader));
    }
    router = router.route_layer(from_fn_with_state(app.clone(), auth::authorize));
    // The console comes after `authorize`, because it also accepts a cookie.
    router = router.merge(console::routes(&app));
    if is_log_shared {
        router = router.route_layer(from_fn_with_state(app.clone(), forwarding::catch_up_with_leader));
    }
    layers::wrap(router.with_state(app))
}
