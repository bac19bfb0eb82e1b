//! Workloads and their explanations.

use std::collections::BTreeSet;

use super::layout::{one_line, table, wrapped};
use crate::{
    api::{Explanation, WorkloadView},
    model::{Figures, Outcome, Phase, Quantity, Time},
    render::tables::cells,
    render::{
        tables::{
            TableBuilder,
            cells::{amounts, optional},
        },
        words::{self, compare_names, listed},
    },
};

/// A workload in one line.
pub fn status(workload: &WorkloadView) -> String {
    format!("{} is {}{}", workload.workload, workload.phase, status_detail(workload))
}

fn status_detail(workload: &WorkloadView) -> String {
    match (workload.phase, workload.stop_by) {
        (Phase::Admitted, _) if workload.is_only_reserved() => {
            format!(", but does not run yet: {}", one_line(workload.reported_wait.as_deref().unwrap_or_default()))
        }
        (Phase::Admitted, _) => {
            format!(" in {} on {}", optional(workload.cluster_queue.as_ref()), listed(flavors(workload)))
        }
        (Phase::Stopping, Some(deadline)) => format!(", and has until {}", deadline.whole_seconds()),
        (Phase::Finished, _) => format!(": {}", phase(workload)),
        (Phase::Pending | Phase::Stopping, _) => waiting_detail(workload),
    }
}

fn waiting_detail(workload: &WorkloadView) -> String {
    if workload.claim.is_some() {
        ", and has room set aside while others stop".into()
    } else if let Some(reason) = &workload.withheld {
        format!(": {}", one_line(reason))
    } else if let Some(reason) = &workload.reported_wait {
        format!(", and Kueue says: {}", one_line(reason))
    } else if let Some(reason) = &workload.never_fits {
        format!(", and can never fit: {}", one_line(reason))
    } else {
        String::new()
    }
}

/// The flavors that a workload holds, or last held.
pub(super) fn flavors(workload: &WorkloadView) -> BTreeSet<&str> {
    let usage = workload.admission.iter().flat_map(|admission| admission.usage());
    usage.map(|(flavor_resource, _)| flavor_resource.flavor.as_str()).collect()
}

/// A table of workloads. With `now`, it shows how long each has been in its phase, and otherwise since when.
pub fn list(workloads: &[WorkloadView], now: Option<Time>) -> String {
    if workloads.is_empty() {
        return "No workloads.".into();
    }
    // Finished workloads come newest first, and stay so.
    let mut rows: Vec<&WorkloadView> = workloads.iter().collect();
    if rows.iter().all(|workload| workload.phase != Phase::Finished) {
        rows.sort_by(|one, other| compare_names(one.workload.as_str(), other.workload.as_str()));
    }
    let mut columns = TableBuilder::new(&rows)
        .text("Workload", |workload| &workload.workload)
        .text("Queue", |workload| optional(workload.cluster_queue.as_ref()))
        .text("Phase", |workload| phase(workload))
        .text("Since", |workload| match now {
            Some(now) => format!("{} ago", (now - workload.since).rounded()),
            None => workload.since.whole_seconds().to_string(),
        })
        .number("Priority", |workload| workload.priority)
        .number("Attempt", |workload| workload.attempt)
        .text("Flavors", |workload| Vec::from_iter(flavors(workload)).join(","))
        .text("Requests", |workload| requests(workload));
    if let Some(now) = now
        && workloads.iter().any(|workload| workload.estimated_start.is_some())
    {
        columns = columns.text("Estimated start", |workload| {
            workload.estimated_start.as_ref().map(|estimate| cells::estimate(estimate, now)).unwrap_or_default()
        });
    }
    table(&columns.build())
}

/// A workload's phase, or for a finished one its outcome, as a cell of a table.
pub(super) fn phase(workload: &WorkloadView) -> String {
    match (workload.phase, workload.outcome) {
        (Phase::Admitted, _) if workload.is_only_reserved() => "Admitted (reserved)".into(),
        (Phase::Pending, _) if workload.withheld.is_some() => "Pending (withheld)".into(),
        (Phase::Stopping, _) if workload.cancelled => "Stopping (cancelled)".into(),
        (_, Some(outcome)) => format!("{outcome}{}", exit_status(workload)),
        (phase, None) => phase.to_string(),
    }
}

fn exit_status(workload: &WorkloadView) -> String {
    match (workload.outcome, workload.command.as_ref().and_then(|command| command.exit_status)) {
        (Some(Outcome::Failed), Some(status)) => format!(" (exit {status})"),
        _ => String::new(),
    }
}

/// One workload's status, above its row of the table.
pub fn one(workload: &WorkloadView) -> String {
    format!("{}\n\n{}", status(workload), list(std::slice::from_ref(workload), None))
}

/// All that a workload asks for, with a remark if only some of its pods were admitted.
pub(super) fn requests(workload: &WorkloadView) -> String {
    let mut total = Figures::new();
    for pod_set in workload.pod_sets.iter() {
        for (resource, per_pod) in &pod_set.requests {
            let per_pod = Quantity::of(resource, *per_pod).to_f64();
            total.entry(resource.clone()).or_default().0 += per_pod * f64::from(pod_set.count);
        }
    }
    let asked = workload.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
    let admission = workload.admission.as_ref();
    let admitted = admission.map(|admission| admission.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum());
    amounts(&total) + &words::part_admitted(admitted, asked)
}

/// The paragraphs of an explanation, each with its later sentences indented under the first.
pub fn explanation(explanation: &Explanation) -> String {
    let mut paragraphs = Vec::new();
    for sentences in &explanation.paragraphs {
        let mut lines = Vec::new();
        for sentence in sentences {
            lines.push(wrapped(sentence, if lines.is_empty() { "" } else { "  " }));
        }
        paragraphs.push(lines.join("\n"));
    }
    paragraphs.join("\n\n")
}
