//! Creates, lists and revokes named tokens.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    extract::{MAX_WORKLOAD_BYTES, Text},
    problem::{ApiError, ApiResult},
};
use crate::{
    daemon::{TokenChange, token::Token, wall},
    engine::Origin,
    model::{
        Actor, Millis, Role, SubmitterLimits, Time, TokenGrant, TokenName,
        parse::{Fields, read_one},
    },
    store::TokenRecord,
};

const MAX_NAMESPACES: usize = 1000;
const DEFAULT_MAX_GRACE_PERIOD: Millis = Millis::MINUTE.times(5);

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(create_token, list_tokens)).routes(routes!(revoke_token))
}

/// For the API's description.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct NewToken {
    name: String,
    role: Role,
    /// A submitter needs at least one.
    namespaces: Option<Vec<String>>,
    /// Of a submitter; 0 by default.
    max_priority: Option<i32>,
    /// Of a submitter; 5m by default.
    max_grace_period: Option<Millis>,
}

#[derive(Serialize, ToSchema)]
struct TokenView {
    #[serde(flatten)]
    permit: TokenGrant,
    created: Time,
    /// Only in the reply to its creation. The daemon keeps just a hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Tokens {
    items: Vec<TokenView>,
}

fn read_permit(fields: &mut Fields<'_, '_>) -> Option<TokenGrant> {
    let name = fields.require("name").and_then(|field| match field.parse::<TokenName>()? {
        name if TokenGrant::RESERVED.contains(&name.as_str()) => {
            field.refuse("the log has an actor of this name; choose another")
        }
        name => Some(name),
    });
    let role = fields.required("role");
    if role != Some(Role::Submitter) {
        for key in ["namespaces", "maxPriority", "maxGracePeriod"] {
            fields.get(key).and_then(|field| field.refuse::<()>("only the role Submitter has bounds; remove this"));
        }
        return Some(TokenGrant { name: name?, role: role?, bounds: None });
    }
    let namespaces = fields.require("namespaces").map(|field| field.list(1, MAX_NAMESPACES, |it| it.parse()));
    let max_priority = fields.get("maxPriority").and_then(|field| field.int32()).unwrap_or(0);
    let max_grace_period = fields.parse("maxGracePeriod").unwrap_or(DEFAULT_MAX_GRACE_PERIOD);
    let bounds = SubmitterLimits { namespaces: namespaces?.into_iter().collect(), max_priority, max_grace_period };
    Some(TokenGrant { name: name?, role: role?, bounds: Some(bounds) })
}

/// Creates a named token
#[utoipa::path(post, path = "/v1/tokens", tag = "access", request_body = NewToken,
    responses((status = CREATED, description = "With its secret, which is never shown again", body = TokenView)))]
async fn create_token(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Text(text): Text<MAX_WORKLOAD_BYTES>,
) -> ApiResult<(StatusCode, Json<TokenView>)> {
    let (permit, token, created) = (read_one(&text, |root| root.fields(read_permit))?.value, Token::random(), wall());
    let key = TokenRecord { permit: permit.clone(), created, hash: token.hash().into() };
    app.daemon.change_tokens(Origin { actor, message: None }, TokenChange::Create(key)).await?;
    Ok((StatusCode::CREATED, Json(TokenView { permit, created, token: Some(token.reveal().into()) })))
}

/// Lists the named tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "access", responses((status = OK, description = "Oldest first", body = Tokens)))]
async fn list_tokens(State(app): State<App>) -> Json<Tokens> {
    let view = |key: &TokenRecord| TokenView { permit: key.permit.clone(), created: key.created, token: None };
    Json(Tokens { items: app.daemon.keyring.borrow().0.iter().map(view).collect() })
}

/// Revokes a token, and ends its watches
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = OK, description = "Those that are left", body = Tokens)))]
async fn revoke_token(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Path(name): Path<String>,
) -> ApiResult<Json<Tokens>> {
    let name = name.parse().map_err(|invalid| ApiError::in_field("name", invalid))?;
    app.daemon.change_tokens(Origin { actor, message: None }, TokenChange::Revoke(name)).await?;
    Ok(list_tokens(State(app)).await)
}
