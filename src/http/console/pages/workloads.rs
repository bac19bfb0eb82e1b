//! Finds workloads by name or owner, or lists them by queue and phase.

use maud::{Markup, html};

use crate::{
    api::{WorkloadView, WorkloadsQuery},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::Phase,
    render::words,
    review::{self, SEARCH_DEPTH},
};

const PAGE_SIZE: usize = 50;
const FILTERS: [&str; 3] = ["name", "queue", "phase"];

/// Renders the two forms, and the workloads that the one in use finds.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let results = match view.text("name") {
        Some(text) => search(view, text)?,
        None => list(view)?,
    };
    let phases = [""].into_iter().chain(Phase::ALL.iter().map(|phase| phase.as_str()));
    Ok(html! {
        h1 { "Workloads" }
        .row {
            form.fields {
                (view.hidden(&FILTERS))
                (parts::input(view, "Name or owner", "name", "a part of it"))
                button { "Search" }
            }
            form.fields {
                (view.hidden(&FILTERS))
                (parts::input(view, "Or list by queue", "queue", "any"))
                (parts::select("Phase", "phase", view.text("phase").unwrap_or_default(), phases))
                button { "List" }
            }
        }
        (results)
    })
}

fn search(view: &PageContext<'_>, text: &str) -> ApiResult<Markup> {
    let at = view.at();
    let mut workloads = Vec::new();
    for key in review::search_workloads(view.review, text, view.state(), PAGE_SIZE)? {
        workloads.push(review::workload(view.review, &key, at.as_ref())?);
    }
    if workloads.is_empty() {
        return Ok(parts::empty(&format!(
            "None was found up to this moment. A part of a name is sought in the last {SEARCH_DEPTH} submissions, \
             and NAMESPACE/NAME in all."
        )));
    }
    Ok(table(view, &workloads))
}

fn list(view: &PageContext<'_>) -> ApiResult<Markup> {
    let query = WorkloadsQuery {
        at: view.at(),
        queue: view.text("queue").map(Into::into),
        phase: view.get("phase")?,
        limit: Some(PAGE_SIZE),
        next: view.get("continue")?,
        ..WorkloadsQuery::default()
    };
    let page = review::workloads(view.review, &query)?;
    Ok(html! {
        @if page.items.is_empty() {
            (parts::empty("There are none at this moment. Search by name, choose the phase Finished, or go to another time."))
        } @else {
            (table(view, &page.items))
        }
        @if let Some(next) = &page.next { p { a.button href=(view.here(&[("continue", next)])) { "More ›" } } }
    })
}

fn table(view: &PageContext<'_>, workloads: &[WorkloadView]) -> Markup {
    let rows = html! {
        @for workload in workloads {
            tr {
                td {
                    (parts::workload(view, &workload.workload))
                    @if let Some(owner) = &workload.owner { " " span.hint { (owner) } }
                }
                td {
                    (parts::phase_badge(workload.phase))
                    @if workload.is_only_reserved() { " " span.hint { "reserved" } }
                }
                td { (parts::clock(workload.since)) }
                td { (workload.cluster_queue.as_ref().map_or(workload.queue.as_str(), |queue| queue.as_str())) }
                td { (requests(workload)) }
                td.number { (workload.priority) }
                td.number { (workload.attempt) }
            }
        }
    };
    parts::table(&["Workload", "Phase", "Since", "Queue", "Asks for", "#Priority", "#Runs"], &rows)
}

/// What a workload asks for, and how many of its pods were admitted if not all were.
fn requests(workload: &WorkloadView) -> Markup {
    let amounts = workload.pod_sets.iter().flat_map(|pod_set| {
        let count = pod_set.count.into();
        pod_set.requests.iter().map(move |(resource, per_pod)| words::amount(resource, per_pod.saturating_mul(count)))
    });
    let requested_pods = workload.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
    let admitted_pods = workload
        .admission
        .as_ref()
        .map(|admission| admission.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum());
    html! { (words::listed(amounts)) (words::part_admitted(admitted_pods, requested_pods)) }
}
