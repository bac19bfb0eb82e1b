//! Usage reports and simulations as CSV.

use crate::{
    api::{DurationStats, ResourceUsage, SimulationSummary, UsageReport, UsageRow},
    model::Figure,
};

/// The columns after those of the period and of the report's dimensions. New ones go at the end, so that formulas keep working.
const COLUMNS: [&str; 17] = [
    "resource",
    "nominalHours",
    "usedHours",
    "unusedHours",
    "borrowedHours",
    "preemptedHours",
    "fairnessError",
    "started",
    "medianWaitSeconds",
    "p95WaitSeconds",
    "longestWaitSeconds",
    "preemptions",
    "incomplete",
    "unsavedHours",
    "medianTurnaroundSeconds",
    "p95TurnaroundSeconds",
    "reservedHours",
];

/// A line for each row and resource. Its texts are validated names, so none can begin a spreadsheet's formula.
pub fn usage_csv(report: &UsageReport) -> std::io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(["from", "to"].into_iter().chain(report.by.iter().map(String::as_str)).chain(COLUMNS))?;
    for item in &report.items {
        for (resource, usage) in &item.row.resources {
            let mut cells = vec![item.from.clone(), item.to.clone()];
            cells.extend(report.by.iter().map(|dimension| item.row.group.get(dimension).cloned().unwrap_or_default()));
            cells.push(resource.to_string());
            cells.extend(figures(&item.row, usage, item.incomplete));
            csv.write_record(cells)?;
        }
    }
    csv.into_inner().map_err(|error| error.into_error())
}

/// A line for each policy, queue and resource. The queue `(all)` is the total, whose percentiles no formula could give.
pub fn simulation_csv(summaries: &[SimulationSummary]) -> std::io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let own_columns = ["workloads", "finished", "stillWaiting", "lostHours"];
    csv.write_record(["from", "to", "policy", "queue"].into_iter().chain(COLUMNS).chain(own_columns))?;
    let unused = ResourceUsage::default();
    for summary in summaries {
        let queues = summary.queues.iter().map(|(name, queue)| (name.as_str(), &queue.usage));
        for (queue, row) in queues.chain([("(all)", &summary.total.usage)]) {
            // A queue whose jobs only waited has no resources of its own, and must not be hidden for that.
            for resource in summary.total.usage.resources.keys() {
                let usage = row.resources.get(resource).unwrap_or(&unused);
                let mut cells = vec![summary.from.to_string(), summary.to.to_string(), spreadsheet_text(&summary.name)];
                cells.extend([queue.into(), resource.to_string()]);
                cells.extend(figures(row, usage, false));
                cells.extend([row.workloads, row.finished, row.still_waiting.count].map(|count| count.to_string()));
                cells.push(number(Some(usage.lost_hours)));
                csv.write_record(cells)?;
            }
        }
    }
    csv.into_inner().map_err(|error| error.into_error())
}

/// Keeps a text that begins like a formula from being run by a spreadsheet.
pub fn spreadsheet_text(name: &str) -> String {
    if name.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{name}") } else { name.into() }
}

fn figures(row: &UsageRow, usage: &ResourceUsage, incomplete: bool) -> [String; COLUMNS.len() - 1] {
    [
        number(usage.nominal_hours),
        number(Some(usage.used_hours)),
        number(usage.unused_hours),
        number(usage.borrowed_hours),
        number(Some(usage.preempted_hours)),
        number(usage.fairness_error.map(Figure)),
        row.first_waits.count.to_string(),
        seconds(&row.waits, row.waits.median_seconds),
        seconds(&row.waits, row.waits.p95_seconds),
        seconds(&row.waits, row.waits.longest_seconds),
        row.preemptions.to_string(),
        incomplete.to_string(),
        number(Some(usage.unsaved_hours)),
        seconds(&row.turnaround, row.turnaround.median_seconds),
        seconds(&row.turnaround, row.turnaround.p95_seconds),
        number(Some(usage.reserved_hours.unwrap_or_default())),
    ]
}

/// A missing or unlimited figure is an empty cell.
fn number(figure: Option<Figure>) -> String {
    match figure {
        Some(Figure(value)) if value.is_finite() => value.to_string(),
        _ => String::new(),
    }
}

/// A percentile of nothing is an empty cell.
fn seconds(stats: &DurationStats, figure: Figure) -> String {
    if stats.count > 0 { number(Some(figure)) } else { String::new() }
}
