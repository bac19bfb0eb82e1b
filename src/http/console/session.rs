//! Signing in and out. The session cookie is derived from the token, and is good for the console only.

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
    auth::{Caller, bearer_token},
    extract::{BodyText, QueryParams},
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
}

/// Middleware that redirects to the login form unless the request has a valid cookie or bearer token.
pub(super) async fn require_session(State(app): State<App>, mut request: Request, next: Next) -> Response {
    if let Some(caller) = signed_in_caller(&app, request.headers()) {
        request.extensions_mut().insert(caller);
        return next.run(request).await;
    }
    let address = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let encoded: String = form_urlencoded::byte_serialize(address.as_bytes()).collect();
    Redirect::to(&format!("/login?next={encoded}")).into_response()
}

/// Shows the login form.
pub(super) async fn login_form(QueryParams(form): QueryParams<LoginForm>) -> Markup {
    login_page(&form.next, None)
}

/// Checks the form's token, and sets the session cookie.
pub(super) async fn log_in(State(app): State<App>, BodyText(text): BodyText<MAX_FORM_BYTES>) -> Response {
    let form: LoginForm = serde_urlencoded::from_str(&text).unwrap_or_default();
    let Some(caller) = Caller::with_token(&app, &form.token) else {
        let page = login_page(&form.next, Some("That is not a token of this daemon."));
        return (StatusCode::UNAUTHORIZED, page).into_response();
    };
    let secure = if app.config.tls.is_some() { "; Secure" } else { "" };
    let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax{secure}", cookie_name(&app), caller.session_cookie());
    let next = if is_local_address(&form.next) { &form.next } else { "/" };
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// Removes the session cookie.
pub(super) async fn log_out(State(app): State<App>) -> Response {
    let expired_cookie = format!("{}=; Path=/; Max-Age=0", cookie_name(&app));
    ([(header::SET_COOKIE, expired_cookie)], Redirect::to("/login")).into_response()
}

fn signed_in_caller(app: &App, headers: &HeaderMap) -> Option<Caller> {
    let by_cookie = cookie(headers, &cookie_name(app)).and_then(|value| Caller::with_session_cookie(app, value));
    by_cookie.or_else(|| Caller::with_token(app, bearer_token(headers)?))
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
