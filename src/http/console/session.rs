//! Signing in and out. The cookie holds a token's name and a secret of its own.
//!
//! Cookies go to every port of a host, so a session opens only the console.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::{frame, parts};
use crate::{
    daemon::{ReplicaRole, SessionKey, token::Token},
    http::{
        App,
        auth::{Caller, bearer_token},
        extract::{BodyText, QueryParams},
        problem::ApiError,
    },
};

/// The limit on the login form. It is generous because the form holds the address to go back to.
const MAX_FORM_BYTES: usize = 16 << 10;

/// The fields of the login form.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LoginForm {
    token: String,
    /// The address to go to after signing in.
    next: String,
    /// Whether the reader had a session, which has ended.
    ended: bool,
}

/// The session that a cookie claims. It may have ended, or never have begun.
struct ClaimedSession {
    caller: Caller,
    key: SessionKey,
}

/// Middleware that redirects to the login form unless the request has a valid cookie or bearer token.
pub(super) async fn require_session(State(app): State<App>, mut request: Request, next: Next) -> Response {
    if let Some(caller) = signed_in_caller(&app, request.headers()).await {
        request.extensions_mut().insert(caller);
        return next.run(request).await;
    }
    let address = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let encoded: String = form_urlencoded::byte_serialize(address.as_bytes()).collect();
    let ended = if cookie(request.headers(), &cookie_name(&app)).is_some() { "&ended=true" } else { "" };
    Redirect::to(&format!("/login?next={encoded}{ended}")).into_response()
}

/// Shows the login form.
pub(super) async fn login_form(QueryParams(form): QueryParams<LoginForm>) -> Markup {
    login_page(&form.next, form.ended.then_some("Your session has ended. Sign in again to go on."))
}

/// Checks the form's token, and sets the session cookie.
pub(super) async fn log_in(State(app): State<App>, BodyText(text): BodyText<MAX_FORM_BYTES>) -> Response {
    let form: LoginForm = serde_urlencoded::from_str(&text).unwrap_or_default();
    let Some(caller) = Caller::with_token(&app, &form.token) else {
        let page = login_page(&form.next, Some("That is not a token of this daemon."));
        return (StatusCode::UNAUTHORIZED, page).into_response();
    };
    let secret = Token::random();
    let (daemon, key) = (app.daemon.clone(), caller.session_key(secret.reveal()));
    if spawn_blocking(move || daemon.sessions.begin(key)).await.is_err() {
        return ApiError::bug().into_response();
    }
    let value = format!("{}:{}", caller.grant().name, secret.reveal());
    let secure = if app.config.tls.is_some() { "; Secure" } else { "" };
    let cookie = format!("{}={value}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(&app));
    let next = if is_local_address(&form.next) { &form.next } else { "/" };
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// Ends the session, and removes its cookie.
pub(super) async fn log_out(State(app): State<App>, headers: HeaderMap) -> Response {
    if let Some(ClaimedSession { key, .. }) = claimed_session(&app, &headers) {
        let daemon = app.daemon.clone();
        if !matches!(spawn_blocking(move || daemon.sessions.end(key)).await, Ok(Ok(()))) {
            return super::error_page(ApiError::busy(
                "the database does not answer, so you are not signed out yet; try again",
            ));
        }
    }
    let expired_cookie = format!("{}=; Path=/; Max-Age=0", cookie_name(&app));
    ([(header::SET_COOKIE, expired_cookie)], Redirect::to("/login")).into_response()
}

async fn signed_in_caller(app: &App, headers: &HeaderMap) -> Option<Caller> {
    if let Some(ClaimedSession { caller, key }) = claimed_session(app, headers) {
        let daemon = app.daemon.clone();
        let is_cut_off =
            daemon.replica_status().is_some_and(|status| matches!(status.borrow().role, ReplicaRole::CutOff));
        if spawn_blocking(move || daemon.sessions.is_open(key, !is_cut_off)).await.unwrap_or(false) {
            return Some(caller);
        }
    }
    Caller::with_token(app, bearer_token(headers)?)
}

fn claimed_session(app: &App, headers: &HeaderMap) -> Option<ClaimedSession> {
    let (name, secret) = cookie(headers, &cookie_name(app))?.split_once(':')?;
    let caller = Caller::named(app, name)?;
    Some(ClaimedSession { key: caller.session_key(secret), caller })
}

/// Daemons on one host share its cookies, so each log has its own name.
///
/// The replicas of a shared log may be behind one address, so they all use the same name.
fn cookie_name(app: &App) -> String {
    if app.daemon.replica_status().is_some() {
        return "fairlog-shared".into();
    }
    format!("fairlog-{:08x}", app.daemon.projections().log().id().as_fields().0)
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let values = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(';')).find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

/// Whether a redirect to `address` stays on this site. Browsers read `//host` and `/\host` as other sites.
fn is_local_address(address: &str) -> bool {
    address.starts_with('/')
        && !address.starts_with("//")
        && address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

fn login_page(next: &str, failure: Option<&str>) -> Markup {
    let content = html! {
        main.narrow {
            h1 { "Sign in to fairlog" }
            @if let Some(failure) = failure { (parts::failure(failure)) }
            form #login .fields method="post" action="/login" {
                input type="hidden" name="next" value=(next);
                label.wide {
                    "Token"
                    input type="password" name="token" required autofocus autocomplete="current-password";
                }
                button.primary { "Sign in" }
            }
            p.hint {
                "Use a named token of any role, or the admin's: " code { "FAIRLOG_TOKEN" }
                ", or the file that the daemon's log names at its start. That is usually " code { "token" }
                " in its folder."
            }
        }
    };
    frame::document("Sign in", &content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_never_redirects_to_another_site() {
        assert!(is_local_address("/shares?at=12"));
        for address in ["", "https://example.org", "//example.org", "/\\example.org", "/\t/example.org"] {
            assert!(!is_local_address(address), "{address:?}");
        }
    }
}
