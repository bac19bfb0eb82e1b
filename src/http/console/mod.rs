//! The web console. Its pages are rendered on the server, from the same answers as the API's, and can change nothing.
//!
//! A page is a function from a [`PageContext`] to HTML, and is listed in [`PAGES`]. `frame` puts the navigation and the
//! `time_control` around it. `listing` is every table, and `parts`, `links` and `tables` have the other pieces that pages
//! share. `review` leaves sentences empty, so a page calls `with_sentences` on each answer whose words it shows.

mod frame;
mod links;
mod listing;
mod pages;
mod palette;
mod parts;
mod posted;
mod session;
mod tables;
mod time;
mod time_control;
mod view;

use axum::{
    Router,
    extract::RawPathParams,
    http::{HeaderValue, StatusCode, Uri, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use maud::{Markup, html};
pub(super) use posted::PostedManifests;
use view::{PageContext, PageRequest, Parameters};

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
    /// The entry of the navigation that the page belongs to. The first page of each is the one that the entry leads to.
    section: &'static str,
    /// The budget that rendering the page counts against. A report takes too long to follow the log.
    work: WorkKind,
    render: fn(&PageContext<'_>) -> ApiResult<Markup>,
}

const fn page(
    route: &'static str,
    section: &'static str,
    work: WorkKind,
    render: fn(&PageContext<'_>) -> ApiResult<Markup>,
) -> ConsolePage {
    ConsolePage { route, section, work, render }
}

const WHAT_IF: ConsolePage = page("/whatif", "What if", WorkKind::Report, pages::whatif::page);
const PAGES: [ConsolePage; 14] = [
    page("/", "Overview", WorkKind::Question, pages::overview::page),
    page("/mine", "My jobs", WorkKind::Question, pages::mine::page),
    page("/shares", "Shares", WorkKind::Question, pages::shares::page),
    page("/timeline", "Timeline", WorkKind::Report, pages::timeline::page),
    page("/preemptions", "Preemptions", WorkKind::Question, pages::preemptions::page),
    page("/decisions/{id}", "Preemptions", WorkKind::Question, pages::decision::page),
    page("/lost", "Lost work", WorkKind::Report, pages::lost::page),
    page("/workloads", "Workloads", WorkKind::Question, pages::workloads::page),
    page("/workloads/{namespace}/{name}", "Workloads", WorkKind::Question, pages::explain::page),
    page("/diff", "Diff", WorkKind::Question, pages::diff::page),
    page("/audit", "Audit", WorkKind::Report, pages::audit::page),
    page("/usage", "Usage", WorkKind::Report, pages::usage::page),
    WHAT_IF,
    page("/pools", "Pools", WorkKind::Question, pages::pools::page),
];

/// The console's routes. The pages need a session, and the login form and the static files do not.
pub(super) fn routes(app: &App) -> Router<App> {
    let mut router = Router::new();
    for page in PAGES {
        router = router.route(page.route, get(move |app, uri, path, query| serve_page(page, app, uri, path, query)));
    }
    router
        .route(WHAT_IF.route, post(posted::ask_what_if))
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
    QueryParams(query): QueryParams<Parameters>,
) -> Response {
    let path_parameters = path_parameters.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    let long_manifests = query.get(posted::PARAMETER).and_then(|name| app.posted_manifests.get(name));
    render_page(page, app, PageRequest { path: uri.path().into(), path_parameters, query, long_manifests }).await
}

async fn render_page(page: ConsolePage, app: App, request: PageRequest) -> Response {
    let forecasts = app.forecasts.clone();
    let response = app.long_query(page.work, move |review| {
        let view = PageContext::new(review, &forecasts, request)?;
        // A page that fails keeps its frame, so that the reader can go on from there.
        let unreadable_time = view.failure.borrow().as_ref().map(|error| parts::failure(&error.detail));
        let content = unreadable_time.unwrap_or_else(|| view.attempt((page.render)(&view)));
        if let Some(csv) = view.csv.take() {
            let file =
                format!("attachment; filename=\"fairlog-{}.csv\"", page.section.to_lowercase().replace(' ', "-"));
            let headers =
                [(header::CONTENT_TYPE, "text/csv; charset=utf-8".into()), (header::CONTENT_DISPOSITION, file)];
            return Ok((headers, csv.map_err(|_| ApiError::bug())?).into_response());
        }
        let status = view.failure.borrow().as_ref().map_or(StatusCode::OK, |error| error.status);
        Ok((status, frame::around(page, &view, &content)?).into_response())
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
