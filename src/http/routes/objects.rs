//! Applies, lists and deletes objects.

use axum::{Extension, extract::Path, response::Response};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    api::{Applied, ApplyQuery, DeleteQuery, Manifest, ObjectQuery, ObjectsQuery, Page},
    engine::{ObjectChanges, Origin},
    http::{
        App,
        answer::Answer,
        auth::Caller,
        extract::{BodyText, MAX_MANIFEST_BYTES, QueryParams},
        problem::{ApiError, ApiResult},
    },
    model::{
        Kind, Object, ObjectKey,
        parse::{Checked, read_manifests},
    },
    review,
};

const MAX_MESSAGE_BYTES: usize = 4096;

/// The routes of objects such as queues and flavors.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(apply))
        .routes(routes!(delete_all))
        .routes(routes!(list_objects))
        .routes(routes!(get_object, delete_object))
}

/// Applies YAML or JSON manifests, all or none
#[utoipa::path(post, path = "/v1/apply", tag = "objects", params(ApplyQuery),
    request_body(content((String = "application/yaml"), (Manifest = "application/json"))),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn apply(
    app: App,
    Extension(caller): Extension<Caller>,
    QueryParams(query): QueryParams<ApplyQuery>,
    BodyText(text): BodyText<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<Applied>> {
    let Checked { value: objects, mut warnings } = parse_manifests(&app, text).await?;
    let prune = query.prune == Some(true);
    if prune && objects.is_empty() {
        let message = "the manifests hold no object, so this would delete everything; check them";
        return Err(ApiError::in_field("prune", message));
    }
    let origin = origin_with_message(&caller, query.message)?;
    let change = ObjectChanges { apply: objects, delete: Vec::new(), prune };
    let applied = change_objects(&app, origin, change, ChangeMode::of(query.dry_run)).await?;
    warnings.extend(applied.warnings);
    Ok(Answer(Applied { warnings, ..applied }))
}

/// Deletes the objects that some manifests name, all or none
#[utoipa::path(post, path = "/v1/delete", tag = "objects", params(DeleteQuery),
    request_body(content((String = "application/yaml"), (Manifest = "application/json"))),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn delete_all(
    app: App,
    Extension(caller): Extension<Caller>,
    QueryParams(query): QueryParams<DeleteQuery>,
    BodyText(text): BodyText<MAX_MANIFEST_BYTES>,
) -> ApiResult<Answer<Applied>> {
    let objects = parse_manifests(&app, text).await?.value;
    let keys = objects.into_iter().map(|object| object.key).collect();
    delete(&app, &caller, keys, query).await
}

/// Lists objects as manifests
#[utoipa::path(get, path = "/v1/objects", tag = "objects", params(ObjectsQuery),
    responses((status = OK, description = "The objects, by kind and name", body = Page<Manifest>)))]
async fn list_objects(app: App, QueryParams(query): QueryParams<ObjectsQuery>) -> ApiResult<Response> {
    app.query_as_json(move |review| review::objects(review, &query)).await
}

/// Gives one object as a manifest. The Configuration answers to any name
#[utoipa::path(get, path = "/v1/objects/{kind}/{name}", tag = "objects",
    params(("kind" = Kind, Path), ("name" = String, Path), ObjectQuery),
    responses((status = OK, description = "The manifest, with its defaults filled in", body = Manifest)))]
async fn get_object(
    app: App,
    Path((kind, name)): Path<(String, String)>,
    QueryParams(query): QueryParams<ObjectQuery>,
) -> ApiResult<Response> {
    let key = object_key(&kind, &name, query.namespace.as_deref())?;
    app.query_as_json(move |review| review::object(review, &key, query.at.as_ref())).await
}

/// Deletes one object, unless a workload holds quota through it
#[utoipa::path(delete, path = "/v1/objects/{kind}/{name}", tag = "objects",
    params(("kind" = Kind, Path), ("name" = String, Path), DeleteQuery),
    responses((status = OK, description = "What changed", body = Applied)))]
async fn delete_object(
    app: App,
    Extension(caller): Extension<Caller>,
    Path((kind, name)): Path<(String, String)>,
    QueryParams(query): QueryParams<DeleteQuery>,
) -> ApiResult<Answer<Applied>> {
    let key = object_key(&kind, &name, query.namespace.as_deref())?;
    delete(&app, &caller, vec![key], query).await
}

/// Whether a change is logged, or only tried.
enum ChangeMode {
    Commit,
    DryRun,
}

impl ChangeMode {
    fn of(dry_run: Option<bool>) -> Self {
        if dry_run == Some(true) { Self::DryRun } else { Self::Commit }
    }
}

async fn delete(app: &App, caller: &Caller, keys: Vec<ObjectKey>, query: DeleteQuery) -> ApiResult<Answer<Applied>> {
    let origin = origin_with_message(caller, query.message)?;
    let change = ObjectChanges { delete: keys, ..ObjectChanges::default() };
    change_objects(app, origin, change, ChangeMode::of(query.dry_run)).await.map(Answer)
}

async fn change_objects(app: &App, origin: Origin, change: ObjectChanges, mode: ChangeMode) -> ApiResult<Applied> {
    match mode {
        ChangeMode::Commit => Ok(app.daemon.change_objects(origin, change).await?),
        ChangeMode::DryRun => app.query(move |review| Ok(review::dry_run(review, change, &origin)?)).await,
    }
}

async fn parse_manifests(app: &App, text: String) -> ApiResult<Checked<Vec<Object>>> {
    let Checked { value, warnings } = app.run_blocking(move || Ok(read_manifests(&text)?)).await?;
    Ok(Checked { value: value.into_objects(), warnings })
}

fn origin_with_message(caller: &Caller, message: Option<String>) -> ApiResult<Origin> {
    if message.as_ref().is_some_and(|message| message.len() > MAX_MESSAGE_BYTES) {
        return Err(ApiError::in_field("message", format!("this is too long; use at most {MAX_MESSAGE_BYTES} bytes")));
    }
    Ok(Origin { message: message.map(Into::into), ..caller.origin() })
}

/// The key that a path names. Only a LocalQueue has a namespace, so it is ignored for other kinds.
fn object_key(kind: &str, name: &str, namespace: Option<&str>) -> ApiResult<ObjectKey> {
    let kind = Kind::from_typed(kind).map_err(|invalid| ApiError::in_field("kind", invalid))?;
    let key = match namespace {
        Some(namespace) if kind == Kind::LocalQueue => ObjectKey::new(kind, &format!("{namespace}/{name}")),
        _ => ObjectKey::new(kind, name),
    };
    key.map_err(|invalid| ApiError::in_field("name", invalid))
}
