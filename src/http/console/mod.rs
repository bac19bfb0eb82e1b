//! The web console. Its pages are rendered on the server, from the same answers as the API's, and can change nothing.
//!
//! A page is a function from a [`PageContext`] to HTML, and is listed in [`PAGES`]. `frame` puts the navigation and the
//! `timeline` around it, and `parts` and `chart` have the pieces that pages share. `review` leaves sentences empty, so a
//! page calls `with_sentences` on each answer whose words it shows.

mod frame;
mod pages;
mod parts;
mod session;
mod timeline;
mod view;

use std::collections::BTreeMap;

use axum::{
    Router,
    extract::RawPathParams,
    http::{HeaderValue, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use maud::{Markup, html};
use view::PageContext;

use super::{
    App,
    extract::QueryParams,
    limits::WorkKind,
    problem::{ApiError, ApiResult},
};

const STYLE: &str = concat!(include_str!("../../render/html/chart.css"), include_str!("console.css"));
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                                       connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// One page of the console.
#[derive(Clone, Copy)]
struct ConsolePage {
    route: &'static str,
    /// The entry of the navigation that the page belongs to.
    section: &'static str,
    /// The budget that rendering the page counts against.
    work: WorkKind,
    render: fn(&PageContext<'_>) -> ApiResult<Markup>,
}

const PAGES: [ConsolePage; 11] = [
    ConsolePage { route: "/", section: "Overview", work: WorkKind::Question, render: pages::overview::page },
    ConsolePage { route: "/shares", section: "Shares", work: WorkKind::Question, render: pages::shares::page },
    ConsolePage {
        route: "/preemptions",
        section: "Preemptions",
        work: WorkKind::Question,
        render: pages::preemptions::page,
    },
    ConsolePage {
        route: "/decisions/{id}",
        section: "Preemptions",
        work: WorkKind::Question,
        render: pages::decision::page,
    },
    ConsolePage { route: "/workloads", section: "Workloads", work: WorkKind::Question, render: pages::workloads::page },
    ConsolePage {
        route: "/workloads/{namespace}/{name}",
        section: "Workloads",
        work: WorkKind::Question,
        render: pages::explain::page,
    },
    ConsolePage { route: "/diff", section: "Diff", work: WorkKind::Question, render: pages::reports::diff },
    ConsolePage { route: "/audit", section: "Audit", work: WorkKind::Report, render: pages::reports::audit },
    ConsolePage { route: "/usage", section: "Usage", work: WorkKind::Report, render: pages::reports::usage },
    ConsolePage { route: "/whatif", section: "What if", work: WorkKind::Report, render: pages::whatif::page },
    ConsolePage { route: "/pools", section: "Pools", work: WorkKind::Question, render: pages::pools::page },
];

/// The console's routes. The pages need a session, and the login form and the static files do not.
pub(super) fn routes(app: &App) -> Router<App> {
    let mut router = Router::new();
    for page in PAGES {
        router = router.route(page.route, get(move |app, uri, path, query| serve_page(page, app, uri, path, query)));
    }
    router
        .route_layer(middleware::from_fn_with_state(app.clone(), session::require_session))
        .route("/login", get(session::login_form).post(session::log_in))
        .route("/logout", post(session::log_out))
        .route("/console.css", static_file("text/css", STYLE))
        .route("/console.js", static_file("text/javascript", include_str!("console.js")))
        .route("/favicon.svg", static_file("image/svg+xml", include_str!("favicon.svg")))
        .route_layer(middleware::map_response(add_security_headers))
}

fn static_file(media_type: &'static str, text: &'static str) -> MethodRouter<App> {
    get(async move || ([(header::CONTENT_TYPE, media_type)], text))
}

async fn serve_page(
    page: ConsolePage,
    app: App,
    uri: Uri,
    path_parameters: RawPathParams,
    QueryParams(query): QueryParams<BTreeMap<String, String>>,
) -> Response {
    let path_parameters = path_parameters.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let response = app.long_query(page.work, move |review| {
        let view = PageContext::new(review, uri.path().into(), path_parameters, query)?;
        // A page that fails keeps its frame, so that the reader can go to another moment.
        let (status, content) = match (page.render)(&view) {
            Ok(content) => (StatusCode::OK, content),
            Err(error) => (error.status, parts::failure(&error.detail)),
        };
        Ok((status, frame::around(page.section, &view, &content)?))
    });
    response.await.unwrap_or_else(error_page)
}

/// The page for an error that leaves no moment to put a frame around.
fn error_page(error: ApiError) -> Response {
    let content = html! { main { (parts::failure(&error.detail)) p { a href="/" { "Go to the overview" } } } };
    (error.status, frame::document("Error", &content)).into_response()
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
