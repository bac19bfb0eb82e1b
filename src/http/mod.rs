//! The REST API.

mod access;
mod answer;
mod app;
mod connections;
mod console;
mod copies;
mod events;
mod extract;
mod layers;
mod metrics;
mod objects;
mod peers;
mod pools;
mod problem;
mod review;
mod shares;
mod streams;
mod tokens;
mod workloads;

use std::sync::Arc;

use app::App;
use axum::{Json, Router, middleware, routing::get};
pub use connections::Tls;
use tokio::net::TcpListener;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::router::OpenApiRouter;

pub use crate::client::{agent, tls_advice, was_not_sent};
use crate::daemon::Daemon;

/// Who gets in, beside the holders of named tokens, and how.
pub struct Access {
    /// The hash of the admin token.
    pub admin: blake3::Hash,
    /// Whether `/metrics` needs no token.
    pub open_metrics: bool,
    pub tls: Option<Tls>,
    /// How it calls the leader of a shared log.
    pub peers: ureq::Agent,
}

#[derive(OpenApi)]
#[openapi(
    info(title = "fairlog", description = "A fair-share scheduler that remembers. Errors are RFC 9457 problem documents."),
    security(("token" = [])),
    components(schemas(
        problem::ApiError, crate::api::When, crate::api::Span, crate::api::ListOrder, crate::model::Kind, crate::api::Period, crate::api::UsageFormat, crate::api::AuditFormat, crate::api::ContinueToken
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
        tokens::routes(),
        copies::routes(),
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
pub async fn serve(listener: TcpListener, daemon: Arc<Daemon>, access: Access, stop: impl Future<Output = ()>) {
    let ((router, api), watchers, tls) = (routes(), daemon.watchers.clone(), access.tls.clone());
    let app = App::new(daemon, access);
    let (mut router, is_shared) =
        (router.route("/openapi.json", get(Json(Arc::new(api)))), app.daemon.standing().is_some());
    if is_shared {
        router = router.route_layer(middleware::from_fn_with_state(app.clone(), peers::to_the_leader));
    }
    router =
        router.route_layer(middleware::from_fn_with_state(app.clone(), access::authorize)).merge(console::routes(&app));
    if is_shared {
        router = router.route_layer(middleware::from_fn_with_state(app.clone(), peers::catch_up));
    }
    let stop = async {
        tokio::select! { () = stop => watchers.close(), () = watchers.closed() => {} }
    };
    connections::accept(listener, tls, layers::around(router.with_state(app)), stop).await;
}
