//! The overview's list of the workloads that a reclaim could preempt.

use maud::{Markup, html};

use super::rows::TreeRow;
use crate::{
    http::console::{PageContext, links, listing::Listing, parts},
    render::words::{self, count},
    scheduler::{Exposure, reclaimable_workloads},
    state::Workload,
};

/// The workloads of all queues that would go if the lenders took everything back.
pub(super) fn reclaimable_list(view: &PageContext<'_>, rows: &[TreeRow<'_>]) -> Markup {
    let by_queue: Vec<_> =
        rows.iter().map(|row| reclaimable_workloads(row.node)).filter(|all| !all.is_empty()).collect();
    if by_queue.is_empty() {
        return parts::empty("No queue is borrowing, so a reclaim could take nothing.");
    }
    let all = by_queue.iter().flatten();
    let visible: Vec<&Workload> =
        all.clone().copied().filter(|workload| view.review.visibility.sees(workload.key())).collect();
    let exposure = |workload: &Workload| Exposure::of(view.state(), view.moment.time, workload);
    let listing = Listing::new(view, "reclaimable", "workload", &visible)
        .text("Workload", |workload| workload.key())
        .shown_as(|workload| links::workload_with_uid(view, workload.key(), workload.submission.uid))
        .queue("Queue", |workload| Some(&workload.held()?.cluster_queue))
        .text("Holds", |workload| words::usage(workload.held().into_iter().flat_map(|admission| admission.usage())))
        .number("Priority", |workload| Some(workload.priority.into()))
        .duration("Has run", |workload| Some(view.moment.time - workload.since))
        .duration("Unsaved", |workload| Some(exposure(workload)?.unsaved_time))
        .time("Safe from fair sharing until", |workload| {
            exposure(workload).and_then(|exposure| exposure.min_run_time_until.max(exposure.protected_by_loss_until))
        });
    html! {
        p.hint {
            "If the owners took back all that is borrowed, " (count(all.count(), "workload")) " of "
            (count(by_queue.len(), "queue")) " would go."
        }
        (listing.draw("None of them is yours."))
    }
}
