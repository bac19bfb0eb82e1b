//! Submits, changes, lists and watches workloads.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use super::{
    App,
    access::Caller,
    answer::Answer,
    extract::{MAX_WORKLOAD_BYTES, Named, Params, Text, accepts},
    problem::{ApiError, ApiResult},
    streams,
};
use crate::{
    api::{Page, When, WorkloadView, WorkloadsQuery},
    daemon::{Receipt, WriteError},
    engine::{Command, Origin, Refusal, WorkloadTarget},
    model::{
        DEFAULT_GRACE_PERIOD, Millis, Outcome, PodSet, Submission, WorkloadKey,
        parse::{Fields, SubmissionDefaults, read_one, read_submission},
    },
    review,
};

type Body = Text<MAX_WORKLOAD_BYTES>;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(submit, list_workloads))
        .routes(routes!(get_workload, patch_workload, delete_workload))
        .routes(routes!(finish))
        .routes(routes!(release))
        .routes(routes!(checkpoint))
        .routes(routes!(renew))
}

/// The bodies, for the API's description. They are read field by field, to report every fault at once.
#[expect(dead_code, reason = "only their schemas are used")]
mod bodies {
    use super::{BTreeMap, Millis, Outcome, PodSet, ToSchema, Uuid};

    #[derive(ToSchema)]
    #[schema(rename_all = "camelCase")]
    pub struct Submit {
        name: String,
        /// `default` by default.
        namespace: Option<String>,
        /// A LocalQueue of the namespace.
        queue: String,
        /// With one, a retry is safe even after the workload has finished.
        uid: Option<Uuid>,
        priority: Option<i32>,
        priority_class_name: Option<String>,
        active: Option<bool>,
        labels: Option<BTreeMap<String, String>>,
        owner: Option<String>,
        /// How long it keeps its quota once evicted; 30s by default.
        grace_period: Option<Millis>,
        /// With one, it ends unless it is renewed this often.
        lease: Option<Millis>,
        /// A promise that it saves its work at least this often. By default, that of its ClusterQueue.
        checkpoint_interval: Option<Millis>,
        #[schema(min_items = 1, max_items = 18)]
        pod_sets: Vec<PodSet>,
    }

    /// If `uid` or `attempt` is not the present one, nothing changes.
    #[derive(ToSchema)]
    pub struct Release {
        uid: Option<Uuid>,
        attempt: Option<u32>,
    }

    /// If `uid` or `attempt` is not the present one, nothing changes.
    #[derive(ToSchema)]
    pub struct Finish {
        uid: Option<Uuid>,
        attempt: Option<u32>,
        outcome: Option<Outcome>,
    }

    /// If `uid` or `attempt` is not the present one, nothing changes.
    #[derive(ToSchema)]
    pub struct Patch {
        uid: Option<Uuid>,
        attempt: Option<u32>,
        priority: Option<i32>,
        /// False evicts it, and keeps it out of its line.
        active: Option<bool>,
    }
}

/// The same as in the body, for clients that send none.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Precondition {
    uid: Option<Uuid>,
    attempt: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct GetQuery {
    at: Option<When>,
    /// The same as accepting `text/event-stream`.
    watch: Option<bool>,
}

/// Submits a workload
#[utoipa::path(post, path = "/v1/workloads", tag = "workloads", request_body = bodies::Submit, responses(
    (status = CREATED, description = "The new workload, after the scheduler has settled", body = WorkloadView),
    (status = OK, description = "It had been submitted before", body = WorkloadView)))]
async fn submit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Text(text): Body,
) -> ApiResult<(StatusCode, Answer<WorkloadView>)> {
    let longest = caller.permit.bounds.as_ref().map_or(Millis::MAX, |bounds| bounds.max_grace_period);
    let defaults = SubmissionDefaults { uid: Uuid::new_v4(), grace_period: DEFAULT_GRACE_PERIOD.min(longest) };
    let submission = Arc::new(read_one(&text, |root| root.fields(|fields| read_submission(fields, defaults)))?.value);
    check_bounds(&app, &caller, &submission).await?;
    let chose_uid = submission.uid != defaults.uid;
    if chose_uid && let Some(known) = known(&app, submission.clone()).await? {
        return Ok((StatusCode::OK, Answer(known)));
    }
    match app.daemon.write(Origin { actor: caller.actor(), message: None }, Command::Submit(submission.clone())).await {
        Ok(Receipt::Workload { view, .. }) if chose_uid && view.uid != submission.uid => {
            Err(Refusal::NameTaken(view.workload).into())
        }
        Ok(Receipt::Workload { view, changed }) => {
            Ok((if changed { StatusCode::CREATED } else { StatusCode::OK }, Answer(*view)))
        }
        Err(WriteError::UidJustFinished) => {
            Ok((StatusCode::OK, Answer(known(&app, submission).await?.ok_or_else(ApiError::bug)?)))
        }
        Err(error) => Err(error.into()),
        Ok(_) => Err(ApiError::bug()),
    }
}

async fn check_bounds(app: &App, caller: &Caller, submission: &Submission) -> ApiResult<()> {
    caller.may_touch(&submission.key)?;
    caller.may_linger(submission.grace_period.unwrap_or(Millis::MAX))?;
    // The class counts beside a priority, for a change to the class is copied to the workload.
    let of_class = match submission.priority_class_name.clone().filter(|_| caller.permit.bounds.is_some()) {
        Some(name) => app.peek(move |state| state.objects().priority_class(&name).map(|class| class.value)).await?,
        None => None,
    };
    caller.may_rank(submission.priority.max(of_class).unwrap_or(0))
}

/// The workload that already has a submission's uid. It may have left the state long ago.
async fn known(app: &App, submission: Arc<Submission>) -> ApiResult<Option<WorkloadView>> {
    app.ask(move |review| match review::workload_by_uid(review, submission.uid)? {
        Some((earlier, view)) if earlier != submission => {
            Err(Refusal::UidTaken { uid: view.uid, workload: view.workload }.into())
        }
        known => Ok(known.map(|(_, view)| view)),
    })
    .await
}

/// Lists workloads
#[utoipa::path(get, path = "/v1/workloads", tag = "workloads", params(WorkloadsQuery),
    responses((status = OK, description = "Those that match every filter", body = Page<WorkloadView>)))]
async fn list_workloads(State(app): State<App>, Params(query): Params<WorkloadsQuery>) -> ApiResult<Response> {
    app.read(move |review| review::workloads(review, &query)).await
}

/// Gives the workload that last had this name, or watches it until it finishes
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), GetQuery),
    responses((status = OK, description = "The workload, or one server-sent event for each change to it",
        content((WorkloadView = "application/json"), (streams::Message = "text/event-stream")))))]
async fn get_workload(
    State(app): State<App>,
    Named(key): Named,
    Params(query): Params<GetQuery>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    match (query.at, query.watch.unwrap_or(accepts(&headers, streams::MEDIA_TYPE))) {
        (Some(_), true) => Err(ApiError::in_field("at", "the past cannot be watched; leave `at` out")),
        (Some(at), false) => app.read(move |review| review::workload(review, &key, Some(&at))).await,
        (None, true) => streams::workload(app, key).await,
        (None, false) => Ok(Answer(present(&app, key).await?).into_response()),
    }
}

pub(super) async fn present(app: &App, key: WorkloadKey) -> ApiResult<WorkloadView> {
    let wanted = key.clone();
    match app.peek(move |state| state.workload(&wanted).map(|workload| review::workload_view(state, workload))).await? {
        Some(live) => Ok(live),
        None => app.ask(move |review| Ok(review::workload(review, &key, None)?)).await,
    }
}

/// Reads a command's optional body, and gives the command.
async fn command(
    app: App,
    caller: Caller,
    (key, query, text): (WorkloadKey, Precondition, String),
    read: impl FnOnce(WorkloadTarget, &mut Fields<'_, '_>) -> Command,
) -> ApiResult<Answer<WorkloadView>> {
    caller.may_touch(&key)?;
    let read = |fields: &mut Fields<'_, '_>| {
        let uid = fields.get("uid").and_then(|field| field.uid()).or(query.uid);
        let attempt = fields.get("attempt").and_then(|field| field.integer(0, u32::MAX)).or(query.attempt);
        Some(read(WorkloadTarget { key, uid, attempt }, fields))
    };
    let command = read_one(if text.trim().is_empty() { "{}" } else { &text }, |root| root.fields(read))?.value;
    if let Command::Update { priority: Some(priority), .. } = command {
        caller.may_rank(priority)?;
    }
    let may_be_late = !matches!(command, Command::Update { .. });
    match app.daemon.write(Origin { actor: caller.actor(), message: None }, command).await {
        Ok(Receipt::Workload { view, .. }) => Ok(Answer(*view)),
        // A retry finds the workload already finished, which is no error.
        Err(WriteError::Refused(Refusal::UnknownWorkload(key))) if may_be_late => present(&app, key).await.map(Answer),
        Err(error) => Err(error.into()),
        Ok(_) => Err(ApiError::bug()),
    }
}

/// Changes a workload's priority, or whether it is active
#[utoipa::path(patch, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = bodies::Patch,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
async fn patch_workload(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(query): Params<Precondition>,
    Text(text): Body,
) -> ApiResult<Answer<WorkloadView>> {
    let update = |target, fields: &mut Fields<'_, '_>| Command::Update {
        target,
        priority: fields.get("priority").and_then(|field| field.int32()),
        active: fields.get("active").and_then(|field| field.boolean()),
    };
    command(app, caller, (key, query, text), update).await
}

/// Withdraws a workload, and frees at once any quota that it holds
#[utoipa::path(delete, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition),
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
async fn delete_workload(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(query): Params<Precondition>,
) -> ApiResult<Answer<WorkloadView>> {
    command(app, caller, (key, query, String::new()), |target, _| Command::Finish { target, outcome: Outcome::Deleted })
        .await
}

/// Ends a workload, admitted or not
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/finish", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<bodies::Finish>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
async fn finish(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(query): Params<Precondition>,
    Text(text): Body,
) -> ApiResult<Answer<WorkloadView>> {
    command(app, caller, (key, query, text), |target, fields| Command::Finish {
        target,
        outcome: fields
            .get("outcome")
            .and_then(|field| match field.parse()? {
                Outcome::LeaseExpired => field.refuse("only the daemon ends a lease; use Succeeded, Failed or Deleted"),
                outcome => Some(outcome),
            })
            .unwrap_or_default(),
    })
    .await
}

/// Gives an evicted workload's quota back, once it has stopped
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/release", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<bodies::Release>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
async fn release(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(query): Params<Precondition>,
    Text(text): Body,
) -> ApiResult<Answer<WorkloadView>> {
    command(app, caller, (key, query, text), |target, _| Command::Release(target)).await
}

/// Reports that a running workload has just saved its work. For one that is not Admitted, nothing changes
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/checkpoint", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<bodies::Release>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
async fn checkpoint(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(query): Params<Precondition>,
    Text(text): Body,
) -> ApiResult<Answer<WorkloadView>> {
    command(app, caller, (key, query, text), |target, _| Command::Checkpoint(target)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RenewQuery {
    /// Without it, the workload that last had the name.
    uid: Option<Uuid>,
}

/// Renews a workload's lease, and logs nothing
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/renew", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), RenewQuery),
    responses((status = OK, description = "The workload. If it is Finished, it was too late", body = WorkloadView)))]
async fn renew(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Named(key): Named,
    Params(RenewQuery { uid }): Params<RenewQuery>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.may_touch(&key)?;
    match (app.daemon.renew(WorkloadTarget { key, uid, attempt: None }).await, uid) {
        (Ok(Receipt::Workload { view, .. }), _) => Ok(Answer(*view)),
        (Err(WriteError::Refused(Refusal::UnknownWorkload(key))), None) => present(&app, key).await.map(Answer),
        (Err(WriteError::Refused(Refusal::UnknownWorkload(key))), Some(uid)) => {
            let known = app.ask(move |review| Ok(review::workload_by_uid(review, uid)?)).await?;
            let known = known.filter(|(_, view)| view.workload == key).ok_or(Refusal::UnknownWorkload(key))?;
            Ok(Answer(known.1))
        }
        (Err(error), _) => Err(error.into()),
        (Ok(_), _) => Err(ApiError::bug()),
    }
}
