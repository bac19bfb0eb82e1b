//! The REST API.

mod app;
mod console;
mod events;
mod extract;
mod layers;
mod metrics;
mod objects;
mod pools;
mod problem;
mod review;
mod shares;
mod streams;
mod workloads;

use std::{future::Future, sync::Arc, time::Duration};

use app::App;
use axum::{Json, Router, middleware, routing::get, serve::ListenerExt};
use tokio::net::TcpListener;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

use crate::daemon::{Daemon, token::Token};

/// How long requests that are under way may take once the daemon is told to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

#[derive(OpenApi)]
#[openapi(
    info(title = "fairlog", description = "A fair-share scheduler that remembers. Errors are RFC 9457 problem documents."),
    security(("token" = [])),
    components(schemas(
        problem::ApiError, crate::review::When, crate::review::Span, crate::review::Order, crate::model::Kind, crate::review::Period, crate::review::UsageFormat, crate::review::AuditFormat, crate::review::Continue
    ))
)]
struct Api;

fn routes() -> (Router<App>, utoipa::openapi::OpenApi) {
    let parts = [
        objects::routes(),
        workloads::routes(),
        shares::routes(),
        events::routes(),
        review::routes(),
        pools::routes(),
        metrics::routes(),
    ];
    let (router, mut api) =
        parts.into_iter().fold(OpenApiRouter::with_openapi(Api::openapi()), OpenApiRouter::merge).split_for_parts();
    api.components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    problem::document(&mut api);
    (router, api)
}

/// The API's description, as `api/openapi.json` holds it.
pub fn openapi() -> utoipa::openapi::OpenApi {
    routes().1
}

/// Serves until `stop` resolves or the writer ends.
pub async fn serve(
    listener: TcpListener,
    daemon: Arc<Daemon>,
    token: Token,
    stop: impl Future<Output = ()>,
) -> std::io::Result<()> {
    let ((router, api), watchers) = (routes(), daemon.watchers.clone());
    let app = App::new(daemon, token);
    let router = router
        .route("/openapi.json", get(Json(Arc::new(api))))
        .layer(middleware::from_fn_with_state(app.clone(), layers::authorize))
        .merge(console::routes(&app));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let closing = watchers.clone();
    let serving = axum::serve(listener, layers::around(router.with_state(app)))
        .with_graceful_shutdown(async move { closing.closed().await });
    let impatience = async {
        tokio::select! { () = stop => watchers.close(), () = watchers.closed() => {} }
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! { served = serving.into_future() => served, () = impatience => Ok(()) }
}
