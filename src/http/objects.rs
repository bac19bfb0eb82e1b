//! Applies, lists and deletes objects.

use axum::{
    Extension,
    extract::{Path, State},
    response::Response,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    answer::Answer,
    extract::{MAX_MANIFEST_BYTES, Params, Text},
    problem::{ApiError, ApiResult},
};
use crate::{
    api::{Applied, Manifest, ObjectsQuery, Page, When},
    daemon::Receipt,
    engine::{Change, Command, Origin},
    model::{
        Actor, Kind, Object, ObjectKey,
        parse::{Checked, read_manifests},
    },
    review,
};

const MAX_MESSAGE_BYTES: usize = 4096;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(apply))
        .routes(routes!(delete_all))
        .routes(routes!(list_objects))
        .routes(routes!(get_object, delete_object))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct ApplyQuery {
    /// A note for the log, such as a commit.
    message: Option<String>,
    /// Also deletes every object that the manifests do not name.
    prune: Option<bool>,
    /// Only shows what would happen now.
    dry_run: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct DeleteQuery {
    /// Of a LocalQueue that the path names; `default` by default.
    namespace: Option<String>,
    /// A note for the log.
    message: Option<String>,
    /// Only shows what would happen now.
    dry_run: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct GetQuery {
    /// Of a LocalQueue; `default` by default.
    namespace: Option<String>,
    at: Option<When>,
}

async fn read(app: &App, text: String) -> ApiResult<Checked<Vec<Object>>> {
    let Checked { value, warnings } = app.compute(move || Ok(read_manifests(&text)?)).await?;
    Ok(Checked { value: value.into_objects(), warnings })
}

async fn change(
    app: &App,
    actor: Actor,
    message: Option<String>,
    dry_run: Option<bool>,
    change: Change,
) -> ApiResult<Applied> {
    if message.as_ref().is_some_and(|message| message.len() > MAX_MESSAGE_BYTES) {
        return Err(ApiError::in_field(
            "message",
            format_args!("this is too long; use at most {MAX_MESSAGE_BYTES} bytes"),
        ));
    }
    let origin = Origin { actor, message: message.map(Into::into) };
    if dry_run == Some(true) {
        return app.ask(move |review| Ok(review::dry_run(review, change, &origin)?)).await;
    }
    match app.daemon.write(origin, Command::Change(change)).await? {
        Receipt::Objects(applied) => Ok(applied),
        _ => Err(ApiError::bug()),
    }
}

fn key(kind: &str, name: &str, namespace: Option<&str>) -> ApiResult<ObjectKey> {
    let kind = Kind::from_typed(kind).map_err(|invalid| ApiError::in_field("kind", invalid))?;
    let name =
        namespace.filter(|_| kind == Kind::LocalQueue).map_or(name.into(), |namespace| format!("{namespace}/{name}"));
    ObjectKey::new(kind, &name).map_err(|invalid| ApiError::in_field("name", invalid))
}

/// Applies YAML or JSON manifests, all or none
#[utoipa::path(post, path = "/v1/apply", tag = "objects", params(ApplyQuery),
    request_body(content((String = "application/yaml"), (Manifest = "application/json"))),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn apply(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Params(query): Params<ApplyQuery>,
    Text(text): Text<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<Applied>> {
    let (Checked { value: apply, warnings }, prune) = (read(&app, text).await?, query.prune == Some(true));
    if prune && apply.is_empty() {
        return Err(ApiError::in_field(
            "prune",
            "the manifests hold no object, so this would delete everything; check them",
        ));
    }
    let applied =
        change(&app, actor, query.message, query.dry_run, Change { apply, delete: Vec::new(), prune }).await?;
    Ok(Answer(Applied { warnings: [warnings, applied.warnings].concat(), ..applied }))
}

/// Deletes the objects that some manifests name, all or none
#[utoipa::path(post, path = "/v1/delete", tag = "objects", params(DeleteQuery),
    request_body(content((String = "application/yaml"), (Manifest = "application/json"))),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn delete_all(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Params(query): Params<DeleteQuery>,
    Text(text): Text<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<Applied>> {
    let delete = read(&app, text).await?.value.into_iter().map(|object| object.key).collect();
    change(&app, actor, query.message, query.dry_run, Change { delete, ..Change::default() }).await.map(Answer)
}

/// Lists objects as manifests
#[utoipa::path(get, path = "/v1/objects", tag = "objects", params(ObjectsQuery),
    responses((status = OK, description = "By kind and name", body = Page<Manifest>)))]
async fn list_objects(State(app): State<App>, Params(query): Params<ObjectsQuery>) -> ApiResult<Response> {
    app.read(move |review| review::objects(review, &query)).await
}

/// Gives one object as a manifest. The Configuration answers to any name
#[utoipa::path(get, path = "/v1/objects/{kind}/{name}", tag = "objects",
    params(("kind" = Kind, Path), ("name" = String, Path), GetQuery),
    responses((status = OK, description = "With its defaults filled in", body = Manifest)))]
async fn get_object(
    State(app): State<App>,
    Path((kind, name)): Path<(String, String)>,
    Params(query): Params<GetQuery>,
) -> ApiResult<Response> {
    let key = key(&kind, &name, query.namespace.as_deref())?;
    app.read(move |review| review::object(review, &key, query.at.as_ref())).await
}

/// Deletes one object, unless a workload holds quota through it
#[utoipa::path(delete, path = "/v1/objects/{kind}/{name}", tag = "objects",
    params(("kind" = Kind, Path), ("name" = String, Path), DeleteQuery),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn delete_object(
    State(app): State<App>,
    Extension(actor): Extension<Actor>,
    Path((kind, name)): Path<(String, String)>,
    Params(query): Params<DeleteQuery>,
) -> ApiResult<Answer<Applied>> {
    let delete = vec![key(&kind, &name, query.namespace.as_deref())?];
    change(&app, actor, query.message, query.dry_run, Change { delete, ..Change::default() }).await.map(Answer)
}
