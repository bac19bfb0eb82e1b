//! Signing in. The cookie is made from the token, and is good for the console only.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{frame, parts};
use crate::http::{
    App,
    access::bearer,
    extract::{Params, Text},
};

/// It holds the address to go back to.
const MAX_FORM_BYTES: usize = 16 << 10;

#[derive(Default, Deserialize)]
pub(super) struct Login {
    #[serde(default)]
    token: String,
    #[serde(default)]
    next: String,
}

/// Daemons on one host share its cookies, so each has its own name. Those on one log may be behind one address.
fn cookie_name(app: &App) -> String {
    if app.daemon.standing().is_some() {
        return "fairlog-shared".into();
    }
    format!("fairlog-{:08x}", app.daemon.projections().log().id().as_fields().0)
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookies.flat_map(|all| all.split(';')).find_map(|one| one.trim().strip_prefix(name)?.strip_prefix('='))
}

pub(super) async fn require(State(app): State<App>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let has_token = || bearer(headers).and_then(|token| app.caller(token)).is_some();
    if cookie(headers, &cookie_name(&app)).is_some_and(|value| app.has_session(value)) || has_token() {
        return next.run(request).await;
    }
    let back = request.uri().path_and_query().map_or("/", |path| path.as_str());
    Redirect::to(&format!("/login?next={}", form_urlencoded::byte_serialize(back.as_bytes()).collect::<String>()))
        .into_response()
}

pub(super) async fn form(Params(login): Params<Login>) -> Markup {
    login_page(&login.next, None)
}

pub(super) async fn begin(State(app): State<App>, Text(form): Text<MAX_FORM_BYTES>) -> Response {
    let login: Login = serde_urlencoded::from_str(&form).unwrap_or_default();
    let Some(caller) = app.caller(&login.token) else {
        return (StatusCode::UNAUTHORIZED, login_page(&login.next, Some("That is not a token of this daemon.")))
            .into_response();
    };
    // Browsers read `//host` and `/\host` as other sites.
    let is_local = login.next.starts_with('/')
        && !login.next.starts_with("//")
        && login.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let secure = if app.access.tls.is_some() { "; Secure" } else { "" };
    let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(&app), caller.session());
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
            p.hint { "Use a named token of any role, or the admin's: " code { "FAIRLOG_TOKEN" } ", or the file that the daemon's log names at its start. That is usually " code { "token" } " in its folder." }
        }
    };
    frame::document("Sign in", &content)
}
