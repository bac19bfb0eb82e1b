//! The calls that change a live workload, or report on it.

use axum::{Extension, http::StatusCode};

use super::{
    bodies::{
        read_boost_request, read_command_request, read_finish_request, read_optional_body, read_patch_request,
        read_precondition, read_requeue_request, read_resize_request,
    },
    lookup,
};
use crate::{
    api::{
        BoostRequest, CommandRequest, FinishRequest, PatchRequest, Precondition, RenewQuery, RequeueRequest,
        ResizeRequest, WorkloadView,
    },
    daemon::{WorkloadChange, WriteError},
    engine::{Refusal, WorkloadTarget},
    http::{
        App,
        answer::Answer,
        auth::Caller,
        extract::{BodyText, MAX_WORKLOAD_BYTES, QueryParams, WorkloadPath, or_empty_map},
        problem::{ApiError, ApiResult},
    },
    model::{Outcome, WorkloadKey, parse::read_one},
    review::{self, Activation},
};

/// Changes a workload's priority, or whether it is active
#[utoipa::path(patch, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = PatchRequest,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn patch_workload(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let PatchRequest { precondition, priority, active } = read_optional_body(&text, read_patch_request)?;
    if let Some(priority) = priority {
        caller.check_priority(priority)?;
    }
    let target = target(key, precondition, query);
    let update = async |priority, active| {
        app.daemon.change_workload(caller.origin(), target.clone(), WorkloadChange::Update { priority, active }).await
    };
    let is_submitter = caller.limits().is_some();
    let Some(wanted) = active.filter(|active| is_submitter || !active) else {
        return Ok(Answer(update(priority, active).await?.view));
    };
    let receipt = match (wanted, activation(&app, &target.key).await?) {
        (true, Activation::Locked { by }) => {
            let detail = format!("{by} deactivated this workload, so only an admin can activate it");
            return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
        }
        (true, Activation::Paused) | (false, Activation::Active) => update(priority, active).await?,
        (false, Activation::Paused) if !is_submitter => {
            // In one event with a new priority, the deactivation could not be told from a change of priority alone.
            let locked = update(None, active).await?;
            if priority.is_some() { update(priority, None).await? } else { locked }
        }
        // A repeat logs nothing, and cannot undo a deactivation that is logged meanwhile.
        (true, Activation::Active) | (false, Activation::Paused | Activation::Locked { .. }) => {
            update(priority, None).await?
        }
    };
    Ok(Answer(receipt.view))
}

async fn activation(app: &App, key: &WorkloadKey) -> ApiResult<Activation> {
    let (key, keyring) = (key.clone(), app.daemon.keyring.borrow().clone());
    app.query(move |review| Ok(review::activation(review, &key, &keyring)?)).await
}

/// Withdraws a workload, and frees at once any quota that it holds
#[utoipa::path(delete, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition),
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn delete_workload(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let target = WorkloadTarget { key, uid: query.uid, attempt: query.attempt };
    change_unless_finished(&app, &caller, target, WorkloadChange::Finish(Outcome::Deleted)).await
}

/// Ends a workload, admitted or not
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/finish", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<FinishRequest>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn finish(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let FinishRequest { precondition, outcome } = read_optional_body(&text, read_finish_request)?;
    let change = WorkloadChange::Finish(outcome.unwrap_or_default());
    change_unless_finished(&app, &caller, target(key, precondition, query), change).await
}

/// Gives an evicted workload's quota back, once it has stopped
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/release", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<Precondition>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn release(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let precondition = read_optional_body(&text, read_precondition)?;
    change_unless_finished(&app, &caller, target(key, precondition, query), WorkloadChange::Release).await
}

/// Gives back any quota that a workload holds, and has it wait again in its place, or out of the line
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/requeue", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<RequeueRequest>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn requeue(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let RequeueRequest { precondition, hold } = read_optional_body(&text, read_requeue_request)?;
    let change = WorkloadChange::Requeue { hold: hold.map(Into::into) };
    change_unless_finished(&app, &caller, target(key, precondition, query), change).await
}

/// Reports where a workload's command runs, or how it ended
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/command", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = CommandRequest,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn report_command(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let CommandRequest { precondition, command } =
        read_one(or_empty_map(&text), |root| root.fields(read_command_request))?.value;
    let change = WorkloadChange::ReportCommand(command.into());
    change_unless_finished(&app, &caller, target(key, precondition, query), change).await
}

/// Reports that a running workload has just saved its work. For one that is not Admitted, nothing changes
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/checkpoint", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = Option<Precondition>,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn checkpoint(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let precondition = read_optional_body(&text, read_precondition)?;
    change_unless_finished(&app, &caller, target(key, precondition, query), WorkloadChange::Checkpoint).await
}

/// Lowers the numbers of a workload's pods, and frees at once the quota of those that it no longer needs
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/resize", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = ResizeRequest,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn resize(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let ResizeRequest { precondition, counts } = read_optional_body(&text, read_resize_request)?;
    change_unless_finished(&app, &caller, target(key, precondition, query), WorkloadChange::Resize(counts)).await
}

/// Lets a workload go first and preempt borrowers, whatever the shares, for some time. Only an admin may
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/boost", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), Precondition), request_body = BoostRequest,
    responses((status = OK, description = "The workload afterwards", body = WorkloadView)))]
pub(super) async fn boost(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<Precondition>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<WorkloadView>> {
    let BoostRequest { precondition, duration, reason } =
        read_one(or_empty_map(&text), |root| root.fields(read_boost_request))?.value;
    let change = WorkloadChange::Boost { duration, reason: reason.into() };
    Ok(Answer(app.daemon.change_workload(caller.origin(), target(key, precondition, query), change).await?.view))
}

/// Renews a workload's lease. One that was requeued because its lease had expired returns to its line
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/renew", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), RenewQuery),
    responses((status = OK, description = "The workload. If it is Finished, the renewal came too late", body = WorkloadView)))]
pub(super) async fn renew(
    app: App,
    Extension(caller): Extension<Caller>,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<RenewQuery>,
) -> ApiResult<Answer<WorkloadView>> {
    caller.check_namespace(key.namespace())?;
    let key = match app.daemon.renew_lease(WorkloadTarget { key, uid: query.uid, attempt: None }).await {
        Ok(view) => return Ok(Answer(view)),
        Err(WriteError::Refused(Refusal::UnknownWorkload(key))) => key,
        Err(error) => return Err(error.into()),
    };
    // The workload is not live. If it has finished, its holder is told how.
    let Some(uid) = query.uid else { return lookup::by_name(&app, key).await.map(Answer) };
    match lookup::by_uid(&app, uid).await? {
        Some(view) if view.workload == key => Ok(Answer(view)),
        _ => Err(Refusal::UnknownWorkload(key).into()),
    }
}

/// Makes a change. A retry may find the workload already finished, which is no error.
async fn change_unless_finished(
    app: &App,
    caller: &Caller,
    target: WorkloadTarget,
    change: WorkloadChange,
) -> ApiResult<Answer<WorkloadView>> {
    match app.daemon.change_workload(caller.origin(), target, change).await {
        Ok(receipt) => Ok(Answer(receipt.view)),
        Err(WriteError::Refused(Refusal::UnknownWorkload(key))) => lookup::by_name(app, key).await.map(Answer),
        Err(error) => Err(error.into()),
    }
}

/// The run that a call means. A precondition may be in the query, for clients that send no body. The body's wins.
fn target(key: WorkloadKey, in_body: Precondition, in_query: Precondition) -> WorkloadTarget {
    WorkloadTarget { key, uid: in_body.uid.or(in_query.uid), attempt: in_body.attempt.or(in_query.attempt) }
}
