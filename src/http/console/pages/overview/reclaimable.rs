//! The overview's list of the workloads that a reclaim could preempt.

use maud::{Markup, html};

use super::rows::TreeRow;
use crate::{
    http::console::{PageContext, parts},
    render::words,
    scheduler::{Exposure, reclaimable_workloads},
    state::Workload,
};

const WORKLOADS_SHOWN: usize = 8;

/// For each queue that borrows, the workloads that would go if the lenders took everything back.
pub(super) fn reclaimable_list(view: &PageContext<'_>, rows: &[&TreeRow<'_>]) -> Markup {
    let by_row = rows.iter().map(|row| (&row.figures.name, reclaimable_workloads(row.node)));
    let borrowers: Vec<_> = by_row.filter(|(_, workloads)| !workloads.is_empty()).collect();
    if borrowers.is_empty() {
        return parts::empty("No queue is borrowing, so a reclaim could take nothing.");
    }
    html! {
        p.hint { "Workloads like these would go if the owners took back all that each queue borrows." }
        @for (index, (queue, workloads)) in borrowers.iter().enumerate() {
            details open[index == 0] {
                summary { strong { (queue) } ": " (words::count(workloads.len(), "workload")) " on borrowed quota" }
                (workloads_table(view, workloads))
            }
        }
    }
}

fn workloads_table(view: &PageContext<'_>, workloads: &[&Workload]) -> Markup {
    let visible = workloads.iter().filter(|workload| view.review.visibility.sees(workload.key()));
    let shown: Vec<_> = visible.take(WORKLOADS_SHOWN).collect();
    let rows = html! {
        @for workload in &shown { (workload_row(view, workload)) }
        @if workloads.len() > shown.len() {
            tr { td.hint colspan="6" { "and " (workloads.len() - shown.len()) " more" } }
        }
    };
    parts::table(&["Workload", "Holds", "#Priority", "#Has run", "#Unsaved", "Safe from fair sharing until"], &rows)
}

fn workload_row(view: &PageContext<'_>, workload: &Workload) -> Markup {
    let exposure = Exposure::of(view.state(), view.moment.time, workload);
    let safe_until =
        exposure.as_ref().and_then(|exposure| exposure.min_run_time_until.max(exposure.protected_by_loss_until));
    html! {
        tr {
            td { (parts::workload(view, workload.key())) }
            td { (words::usage(workload.held().into_iter().flat_map(|admission| admission.usage()))) }
            td.number { (workload.priority) }
            td.number { ((view.moment.time - workload.since).rounded()) }
            td.number { @if let Some(exposure) = &exposure { (exposure.unsaved_time.rounded()) } }
            td { (safe_until.map_or("–".into(), parts::clock)) }
        }
    }
}
