//! Creates, lists and revokes named tokens.

use std::collections::BTreeSet;

use axum::{Extension, Json, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{CallerQuery, CallerView, TokenList, TokenRequest, TokenView},
    daemon::{TokenChange, token::Token, wall},
    http::{
        App,
        auth::Caller,
        extract::{BodyText, MAX_WORKLOAD_BYTES, PathName, QueryParams},
        problem::ApiResult,
    },
    model::{
        Millis, NamespaceName, Role, TokenBounds, TokenGrant, TokenName,
        parse::{Field, Fields, read_one},
    },
    review,
    store::TokenRecord,
};

const MAX_NAMESPACES: usize = 1000;
const SUBMITTER_BOUNDS: [&str; 2] = ["maxPriority", "maxGracePeriod"];
const DEFAULT_MAX_GRACE_PERIOD: Millis = Millis::MINUTE.times(5);

/// The routes of named tokens.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_token, list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(whoami))
}

/// Says what the caller's token allows, and to which queues a namespace can submit
#[utoipa::path(get, path = "/v1/whoami", tag = "access", params(CallerQuery),
    responses((status = OK, description = "The token and the queues", body = CallerView)))]
async fn whoami(
    app: App,
    Extension(caller): Extension<Caller>,
    QueryParams(query): QueryParams<CallerQuery>,
) -> ApiResult<Json<CallerView>> {
    let grant = caller.grant().clone();
    let namespace = query.namespace.unwrap_or_else(|| grant.default_namespace().into());
    let view =
        app.query_state(|state| CallerView { queues: review::queue_offers(state, &namespace), grant, namespace });
    Ok(Json(view.await?))
}

/// Creates a named token
#[utoipa::path(post, path = "/v1/tokens", tag = "access", request_body = TokenRequest,
    responses((status = CREATED, description = "The token with its secret, which is never shown again", body = TokenView)))]
async fn create_token(
    app: App,
    Extension(caller): Extension<Caller>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<(StatusCode, Json<TokenView>)> {
    let grant = read_one(&text, |root| root.fields(read_token_request))?.value;
    let token = Token::random();
    let created = wall();
    let record = TokenRecord { permit: grant.clone(), created, hash: token.hash().into() };
    app.daemon.change_tokens(caller.origin(), TokenChange::Create(record)).await?;
    Ok((StatusCode::CREATED, Json(TokenView { grant, created, token: Some(token.reveal().into()) })))
}

/// Lists the named tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "access",
    responses((status = OK, description = "The tokens, oldest first", body = TokenList)))]
async fn list_tokens(app: App) -> Json<TokenList> {
    let view = |record: &TokenRecord| TokenView { grant: record.permit.clone(), created: record.created, token: None };
    Json(TokenList { items: app.daemon.keyring.borrow().0.iter().map(view).collect() })
}

/// Revokes a token, and ends its watches
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = OK, description = "The tokens that are left", body = TokenList)))]
async fn revoke_token(
    app: App,
    Extension(caller): Extension<Caller>,
    PathName(name): PathName<TokenName>,
) -> ApiResult<Json<TokenList>> {
    app.daemon.change_tokens(caller.origin(), TokenChange::Revoke(name)).await?;
    Ok(list_tokens(app).await)
}

/// Reads the fields of a [`TokenRequest`]. All are read before any `?`, so that every fault is reported.
fn read_token_request(fields: &mut Fields<'_, '_>) -> Option<TokenGrant> {
    let name = fields.require("name").and_then(|field| read_token_name(&field));
    let role = fields.required("role");
    let bounds = match role {
        Some(Role::Submitter) => Some(read_submitter_bounds(fields)?),
        Some(Role::Viewer) => {
            refuse_bounds(fields, &SUBMITTER_BOUNDS, "only the role Submitter has this bound; remove it");
            let namespaces = fields.get("namespaces").map(|field| read_namespaces(&field));
            namespaces.map(|namespaces| TokenBounds { namespaces, max_priority: 0, max_grace_period: Millis::ZERO })
        }
        Some(Role::Admin) | None => {
            refuse_bounds(fields, &["namespaces"], "only the roles Viewer and Submitter have bounds; remove this");
            refuse_bounds(fields, &SUBMITTER_BOUNDS, "only the role Submitter has this bound; remove it");
            None
        }
    };
    Some(TokenGrant { name: name?, role: role?, bounds })
}

fn read_token_name(field: &Field<'_>) -> Option<TokenName> {
    let name: TokenName = field.parse()?;
    if TokenGrant::RESERVED.contains(&name.as_str()) {
        return field.refuse("the log has an actor of this name; choose another");
    }
    Some(name)
}

fn read_submitter_bounds(fields: &mut Fields<'_, '_>) -> Option<TokenBounds> {
    let namespaces = fields.require("namespaces").map(|field| read_namespaces(&field));
    let max_priority = fields.get("maxPriority").and_then(|field| field.int32()).unwrap_or(0);
    let max_grace_period = fields.parse("maxGracePeriod").unwrap_or(DEFAULT_MAX_GRACE_PERIOD);
    Some(TokenBounds { namespaces: namespaces?, max_priority, max_grace_period })
}

fn read_namespaces(field: &Field<'_>) -> BTreeSet<NamespaceName> {
    field.list(1, MAX_NAMESPACES, |item| item.parse()).into_iter().collect()
}

fn refuse_bounds(fields: &mut Fields<'_, '_>, keys: &[&'static str], why: &str) {
    for key in keys {
        if let Some(field) = fields.get(key) {
            field.error(why);
        }
    }
}
