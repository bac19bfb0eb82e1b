//! Lists workloads, gives one, and watches one.

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use tokio::sync::OwnedSemaphorePermit;

use super::lookup;
use crate::{
    api::{Page, WorkloadQuery, WorkloadView, WorkloadsQuery},
    daemon::WorkloadWatch,
    http::{
        App,
        answer::{Answer, EVENT_STREAM},
        extract::{QueryParams, WorkloadPath, accepts},
        limits::WorkKind,
        problem::{ApiError, ApiResult},
        routes::sse::{self, ServerSentEvent},
    },
    model::{Phase, WorkloadKey},
    review,
    simulate::estimate_in_list,
};

/// Lists workloads
#[utoipa::path(get, path = "/v1/workloads", tag = "workloads", params(WorkloadsQuery),
    responses((status = OK, description = "The workloads that match every filter", body = Page<WorkloadView>)))]
pub(super) async fn list_workloads(app: App, QueryParams(query): QueryParams<WorkloadsQuery>) -> ApiResult<Response> {
    if query.estimate != Some(true) {
        return app.scan_as_json(move |review| review::workloads(review, &query)).await;
    }
    let forecasts = app.forecasts.clone();
    app.long_query(WorkKind::Question, move |review| {
        let mut page = review::workloads(review, &query)?;
        estimate_in_list(review, &forecasts, &mut page)?;
        Ok(Answer(page))
    })
    .await
}

/// Gives the workload that last had this name, or watches it until it finishes
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}", tag = "workloads",
    params(("namespace" = String, Path), ("name" = String, Path), WorkloadQuery),
    responses((status = OK, description = "The workload, or one server-sent event for each change to it",
        content((WorkloadView = "application/json"), (ServerSentEvent = "text/event-stream")))))]
pub(super) async fn get_workload(
    app: App,
    WorkloadPath(key): WorkloadPath,
    QueryParams(query): QueryParams<WorkloadQuery>,
    headers: HeaderMap,
) -> ApiResult<Response> {
    let is_watch = query.watch.unwrap_or_else(|| accepts(&headers, EVENT_STREAM));
    match query.at {
        Some(_) if is_watch => Err(ApiError::in_field("at", "the past cannot be watched; leave `at` out")),
        Some(at) => app.query_as_json(move |review| review::workload(review, &key, Some(&at))).await,
        None if is_watch => watch_workload(app, key).await,
        None => Ok(Answer(lookup::by_name(&app, key).await?).into_response()),
    }
}

/// Sends the workload as it is, and again whenever it has changed. Quick changes may be sent as one.
async fn watch_workload(app: App, key: WorkloadKey) -> ApiResult<Response> {
    let permit = app.limits.watcher()?;
    // The name may be that of the workload's job.
    let key = lookup::by_name(&app, key).await?.workload;
    // The watch begins before the first read, so that no change can fall between the two.
    let watch = app.daemon.watchers.workload(&key);
    let first = lookup::by_name(&app, key).await?;
    let follower = WorkloadFollower { app, watch, last_sent: first.clone(), _permit: permit };
    let changes = stream::unfold(follower, |mut follower| async move {
        let view = follower.next_change().await?;
        Some((view, follower))
    });
    Ok(sse::respond(stream::iter([first]).chain(changes).map(|view| Answer(view).into_event())))
}

/// One client's watch on one workload.
struct WorkloadFollower {
    app: App,
    watch: WorkloadWatch,
    last_sent: WorkloadView,
    _permit: OwnedSemaphorePermit,
}

impl WorkloadFollower {
    /// Waits until the workload differs from what was last sent. Returns `None` when the stream is to end.
    async fn next_change(&mut self) -> Option<WorkloadView> {
        if self.last_sent.phase == Phase::Finished {
            return None;
        }
        loop {
            sse::wait_for_change(&self.app, &mut self.watch.changes).await?;
            let view = self.read_again().await?;
            if view != self.last_sent {
                self.last_sent = view.clone();
                return Some(view);
            }
        }
    }

    async fn read_again(&self) -> Option<WorkloadView> {
        let view = lookup::by_name(&self.app, self.last_sent.workload.clone()).await.ok()?;
        if view.uid == self.last_sent.uid {
            return Some(view);
        }
        // The workload has finished, and a new one has its name.
        lookup::by_uid(&self.app, self.last_sent.uid).await.ok()?
    }
}
