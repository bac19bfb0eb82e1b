//! The web console. Pages are rendered here, from the same answers as the API's, and can change nothing.

mod chart;
mod decision;
mod frame;
mod overview;
mod parts;
mod pools;
mod preemptions;
mod reports;
mod session;
mod shares;
mod timeline;
mod view;
mod whatif;
mod workloads;

use std::collections::BTreeMap;

use axum::{
    Router,
    extract::{RawPathParams, State},
    http::{HeaderName, HeaderValue, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use maud::{Markup, html};
use view::View;

use super::{App, extract::Params, problem::ApiResult};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

type Render = fn(&View<'_>) -> ApiResult<Markup>;

pub(super) fn routes(app: &App) -> Router<App> {
    let pages: [(&str, &'static str, Render); 11] = [
        ("/", "Overview", overview::page),
        ("/shares", "Shares", shares::page),
        ("/preemptions", "Preemptions", preemptions::page),
        ("/decisions/{id}", "Preemptions", decision::page),
        ("/workloads", "Workloads", workloads::search),
        ("/workloads/{namespace}/{name}", "Workloads", workloads::story),
        ("/diff", "Diff", reports::diff),
        ("/audit", "Audit", reports::audit),
        ("/usage", "Usage", reports::usage),
        ("/whatif", "What if", whatif::page),
        ("/pools", "Pools", pools::page),
    ];
    let file =
        |media_type: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, media_type)], text));
    (pages.into_iter().fold(Router::new(), |router, (path, tab, render)| router.route(path, page(tab, render))))
        .route_layer(middleware::from_fn_with_state(app.clone(), session::require))
        .route("/login", get(session::form).post(session::begin))
        .route("/logout", post(session::end))
        .route("/console.css", file("text/css", include_str!("console.css")))
        .route("/console.js", file("text/javascript", include_str!("console.js")))
        .route("/favicon.svg", file("image/svg+xml", include_str!("favicon.svg")))
        .route_layer(middleware::map_response(guarded))
}

fn page(tab: &'static str, render: Render) -> MethodRouter<App> {
    get(
        async move |State(app): State<App>,
                    uri: Uri,
                    path: RawPathParams,
                    Params(query): Params<BTreeMap<String, String>>| {
            let named = path.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            let answer = app.study(move |review| {
                let view = View::new(review, uri.path().into(), named, query)?;
                let (status, content) = match render(&view) {
                    Ok(content) => (StatusCode::OK, content),
                    Err(error) => (error.status(), parts::failure(&error.detail)),
                };
                Ok((status, frame::around(tab, &view, &content)?))
            });
            answer.await.unwrap_or_else(|error| {
                let content =
                    html! { main { (parts::failure(&error.detail)) p { a href="/" { "Go to the overview" } } } };
                (error.status(), frame::document("Error", &content)).into_response()
            })
        },
    )
}

async fn guarded(mut response: Response) -> Response {
    let headers: [(HeaderName, &'static str); 4] = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
