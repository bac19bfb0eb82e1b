//! Finds a workload as it is now, whether it is live or finished.

use uuid::Uuid;

use crate::{
    api::WorkloadView,
    http::{App, problem::ApiResult},
    model::WorkloadKey,
    review,
};

/// The workload that last had a name.
pub(super) async fn by_name(app: &App, key: WorkloadKey) -> ApiResult<WorkloadView> {
    app.visibility().check_namespace(key.namespace())?;
    let live_key = key.clone();
    let live = app.query_state(move |state| Some(review::workload_view(state, state.workload(&live_key)?))).await?;
    match live {
        Some(view) => Ok(view),
        // A finished workload has left the state, and is only in the log.
        None => app.query(move |review| Ok(review::workload(review, &key, None)?)).await,
    }
}

/// The workload that has a uid, if any has.
pub(super) async fn by_uid(app: &App, uid: Uuid) -> ApiResult<Option<WorkloadView>> {
    let found = app.query(move |review| Ok(review::workload_by_uid(review, uid)?)).await?;
    Ok(found.map(|(_submission, view)| view))
}
