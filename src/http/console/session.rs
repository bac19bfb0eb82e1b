//! Signing in. The cookie is made from the token, and is good for the console only.

use axum::{
    Form,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{frame, parts};
use crate::http::{App, extract::Params, layers::bearer};

#[derive(Deserialize)]
pub(super) struct Login {
    #[serde(default)]
    token: String,
    #[serde(default)]
    next: String,
}

/// Daemons on one host share its cookies, so each has its own name.
fn cookie_name(app: &App) -> String {
    format!("fairlog-{:08x}", app.daemon.archive().log().id().as_fields().0)
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookies.flat_map(|all| all.split(';')).find_map(|one| one.trim().strip_prefix(name)?.strip_prefix('='))
}

pub(super) async fn require(State(app): State<App>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_session = |value: &str| blake3::hash(value.as_bytes()) == blake3::hash(app.token.session().as_bytes());
    if cookie(headers, &cookie_name(&app)).is_some_and(is_session)
        || bearer(headers).is_some_and(|token| app.token.matches(token))
    {
        return next.run(request).await;
    }
    let back = request.uri().path_and_query().map_or("/", |path| path.as_str());
    Redirect::to(&format!("/login?next={}", form_urlencoded::byte_serialize(back.as_bytes()).collect::<String>()))
        .into_response()
}

pub(super) async fn form(Params(login): Params<Login>) -> Markup {
    login_page(&login.next, None)
}

pub(super) async fn begin(State(app): State<App>, Form(login): Form<Login>) -> Response {
    if !app.token.matches(login.token.trim()) {
        return (StatusCode::UNAUTHORIZED, login_page(&login.next, Some("That is not a token of this daemon.")))
            .into_response();
    }
    // Browsers read `//host` and `/\host` as other sites.
    let is_local = login.next.starts_with('/')
        && !login.next.starts_with("//")
        && login.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax", cookie_name(&app), app.token.session());
    ([(header::SET_COOKIE, cookie)], Redirect::to(if is_local { &login.next } else { "/" })).into_response()
}

pub(super) async fn end(State(app): State<App>) -> Response {
    ([(header::SET_COOKIE, format!("{}=; Path=/; Max-Age=0", cookie_name(&app)))], Redirect::to("/login"))
        .into_response()
}

fn login_page(next: &str, failure: Option<&str>) -> Markup {
    let content = html! {
        main.narrow {
            h1 { "Sign in to fairlog" }
            @if let Some(failure) = failure { (parts::failure(failure)) }
            form #login .fields method="post" action="/login" {
                input type="hidden" name="next" value=(next);
                label.wide { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
            p.hint { "It is the API's token: " code { "FAIRLOG_TOKEN" } ", or the file " code { "token" } " in the daemon's folder." }
        }
    };
    frame::document("Sign in", &content)
}
