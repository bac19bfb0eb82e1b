//! Submits a workload, in such a way that a retry is safe.

use std::sync::Arc;

use axum::{
    Extension,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use uuid::Uuid;

use crate::{
    api::{SubmissionPreview, SubmitRequest, WorkloadView},
    daemon::{WorkloadReceipt, WriteError},
    engine::Refusal,
    http::{
        App,
        answer::Answer,
        auth::Caller,
        extract::{BodyText, MAX_WORKLOAD_BYTES},
        limits::WorkKind,
        problem::{ApiError, ApiResult},
    },
    model::{
        DEFAULT_GRACE_PERIOD, Millis, Submission, WorkloadKey,
        parse::{SubmissionDefaults, read_one, read_submission},
    },
    review,
    simulate::preview_submission,
};

/// Submits a workload
#[utoipa::path(post, path = "/v1/workloads", tag = "workloads", request_body = SubmitRequest, responses(
    (status = CREATED, description = "The new workload, after the scheduler has settled", body = WorkloadView),
    (status = OK, description = "The workload had been submitted before", body = WorkloadView)))]
pub(super) async fn submit(
    app: App,
    Extension(caller): Extension<Caller>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<(StatusCode, Answer<WorkloadView>)> {
    let (submission, has_own_uid) = read_and_check(&app, &caller, &text).await?;
    if has_own_uid && let Some(earlier) = find_earlier(&app, submission.clone()).await? {
        return Ok((StatusCode::OK, Answer(earlier)));
    }
    match app.daemon.submit(caller.origin(), submission.clone()).await {
        // The engine takes an equal submission under a live name for a retry, but another uid means another workload.
        Ok(WorkloadReceipt { view, .. }) if has_own_uid && view.uid != submission.uid => {
            Err(Refusal::NameTaken(view.workload).into())
        }
        Ok(WorkloadReceipt { view, changed: true }) => Ok((StatusCode::CREATED, Answer(view))),
        Ok(WorkloadReceipt { view, changed: false }) => Ok((StatusCode::OK, Answer(view))),
        // The workload was submitted and finished since the search above.
        Err(WriteError::UidJustFinished) => {
            let earlier = find_earlier(&app, submission).await?.ok_or_else(ApiError::bug)?;
            Ok((StatusCode::OK, Answer(earlier)))
        }
        Err(error) => Err(error.into()),
    }
}

/// Says what would come of a submission, and when it would start. Nothing is logged
// This is no parameter of `submit`, because an older daemon would ignore that and submit the workload.
#[utoipa::path(post, path = "/v1/workloads/dry-run", tag = "workloads", request_body = SubmitRequest,
    responses((status = OK, description = "The workload as it would be", body = SubmissionPreview)))]
pub(super) async fn dry_run_submission(
    app: App,
    Extension(caller): Extension<Caller>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Response> {
    let (submission, has_own_uid) = read_and_check(&app, &caller, &text).await?;
    if has_own_uid && let Some(workload) = find_earlier(&app, submission.clone()).await? {
        return Ok(Answer(SubmissionPreview { already_submitted: true, workload }).into_response());
    }
    app.long_query(WorkKind::Question, move |review| {
        let uid = submission.uid;
        let preview = preview_submission(review, submission)??;
        if has_own_uid && preview.workload.uid != uid {
            return Err(Refusal::NameTaken(preview.workload.workload).into());
        }
        Ok(Answer(preview))
    })
    .await
}

/// Reads a submission that the caller may make, and says whether it names its own uid.
async fn read_and_check(app: &App, caller: &Caller, text: &str) -> ApiResult<(Arc<Submission>, bool)> {
    let max_grace_period = caller.limits().map_or(Millis::MAX, |limits| limits.max_grace_period);
    let defaults = SubmissionDefaults { uid: Uuid::new_v4(), grace_period: DEFAULT_GRACE_PERIOD.min(max_grace_period) };
    let submission = Arc::new(read_one(text, |root| root.fields(|fields| read_submission(fields, defaults)))?.value);
    check_submitter_limits(app, caller, &submission).await?;
    let has_own_uid = submission.uid != defaults.uid;
    Ok((submission, has_own_uid))
}

async fn check_submitter_limits(app: &App, caller: &Caller, submission: &Submission) -> ApiResult<()> {
    if caller.limits().is_none() {
        return Ok(());
    }
    caller.check_namespace(submission.key.namespace())?;
    caller.check_grace_period(submission.grace_period.unwrap_or(Millis::MAX))?;
    // The class counts even beside an explicit priority, because a change to the class is copied to the workload.
    let class_priority = match submission.priority_class_name.clone() {
        Some(name) => {
            app.query_state(move |state| state.objects().priority_class(&name).map(|class| class.value)).await?
        }
        None => None,
    };
    caller.check_priority(submission.priority.max(class_priority).unwrap_or(0))
}

/// The workload that an earlier, equal submission made. It may have finished long ago.
///
/// Fails if a different submission has the same uid.
async fn find_earlier(app: &App, submission: Arc<Submission>) -> ApiResult<Option<WorkloadView>> {
    app.query(move |review| match review::workload_by_uid(review, submission.uid)? {
        None => Ok(None),
        Some((earlier, view)) if earlier == submission => Ok(Some(view)),
        Some((_, view)) if !review.visibility.sees(&view.workload) => {
            let workload = WorkloadKey::concealed(view.cluster_queue.as_ref());
            Err(Refusal::UidTaken { uid: view.uid, workload }.into())
        }
        Some((_, view)) => Err(Refusal::UidTaken { uid: view.uid, workload: view.workload }.into()),
    })
    .await
}
