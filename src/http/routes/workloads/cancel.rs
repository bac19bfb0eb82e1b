//! Cancels several workloads in one write.

use std::collections::BTreeSet;

use axum::Extension;

use crate::{
    api::{CancelRequest, CancelledWorkloads, WorkloadView, WorkloadsQuery},
    engine::WorkloadTarget,
    http::{
        App,
        answer::Answer,
        auth::Caller,
        extract::{BodyText, MAX_WORKLOAD_BYTES, or_empty_map},
        problem::ApiResult,
    },
    model::{
        NamespaceName, Phase, WorkloadKey,
        parse::{Fields, read_one},
    },
    review::{self, Review},
};

const MAX_NAMES: usize = 10_000;

/// Cancels workloads, all or none. Those that run are first given their grace period
#[utoipa::path(post, path = "/v1/workloads/cancel", tag = "workloads", request_body = CancelRequest,
    responses((status = OK, description = "The workloads afterwards", body = CancelledWorkloads)))]
pub(super) async fn cancel(
    app: App,
    Extension(caller): Extension<Caller>,
    BodyText(text): BodyText<MAX_WORKLOAD_BYTES>,
) -> ApiResult<Answer<CancelledWorkloads>> {
    let request = read_one(or_empty_map(&text), |root| root.fields(read_request))?.value;
    let origin = caller.origin();
    let (targets, mut items) = app.query(move |review| select(review, &caller, request)).await?;
    items.extend(app.daemon.cancel(origin, targets).await?);
    Ok(Answer(CancelledWorkloads { items }))
}

/// The live workloads that a request means, and those that it names although they have finished.
fn select(
    review: &Review<'_>,
    caller: &Caller,
    request: CancelRequest,
) -> ApiResult<(Vec<WorkloadTarget>, Vec<WorkloadView>)> {
    let target = |key: &WorkloadKey, uid| WorkloadTarget { key: key.clone(), uid: Some(uid), attempt: None };
    if request.workloads.is_empty() {
        if let Some(namespace) = &request.namespace {
            caller.check_namespace(namespace)?;
        }
        let query = WorkloadsQuery { namespace: request.namespace, label: request.label, ..WorkloadsQuery::default() };
        let mut selected = review::live_workloads(review.latest(), &query)?;
        selected.retain(|workload| caller.check_namespace(workload.key().namespace()).is_ok());
        return Ok((selected.iter().map(|live| target(live.key(), live.submission.uid)).collect(), Vec::new()));
    }
    let (mut targets, mut finished) = (Vec::new(), Vec::new());
    for key in BTreeSet::from_iter(request.workloads) {
        caller.check_namespace(key.namespace())?;
        match review::workload(review, &key, None)? {
            view if view.phase == Phase::Finished => finished.push(view),
            view => targets.push(target(&view.workload, view.uid)),
        }
    }
    Ok((targets, finished))
}

fn read_request(fields: &mut Fields<'_, '_>) -> Option<CancelRequest> {
    let workloads = fields.list("workloads", MAX_NAMES, |item| item.parse());
    let label = fields.non_empty("label").and_then(|field| field.text()).map(String::from);
    let all = fields.get("all").and_then(|field| field.boolean());
    let namespace = fields.parse::<NamespaceName>("namespace").map(|name| name.to_string());
    if [!workloads.is_empty(), label.is_some(), all == Some(true)].into_iter().filter(|is_given| *is_given).count() != 1
    {
        return fields.whole().refuse("say what to cancel with one of workloads, label and all");
    }
    Some(CancelRequest { workloads, label, all, namespace })
}
