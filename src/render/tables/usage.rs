//! The tables of a usage report.

use super::{
    cells::{self, add_longest_wait},
    table::{ReportTable, TableBuilder},
};
use crate::{
    api::{ResourceUsage, SizeWaits, UsageReport, UsageRow},
    model::{Figure, ResourceName},
    render::words::compare_names,
};

/// The length of `YYYY-MM-DD`.
const DATE_LENGTH: usize = 10;

/// Whether a report was asked to be split by the calendar.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UsageGrouping {
    /// Each row is for the whole span.
    WholeSpan,
    /// Each row is for one day, week or month, and begins with its first date.
    ByPeriod,
}

struct DatedRow<'a> {
    /// The start of the row's period. It is empty for the total.
    from: &'a str,
    usage: &'a UsageRow,
}

/// The hours of one resource and the waits, with a row for each group and a last one for the total.
pub fn resource_usage(report: &UsageReport, resource: &ResourceName, grouping: UsageGrouping) -> ReportTable {
    let mut rows = Vec::new();
    for item in &report.items {
        // A group whose workloads have only waited has no hours of any resource, and must not be hidden for that.
        let has_only_waited = item.row.resources.is_empty() && item.row.still_waiting.count > 0;
        if item.row.resources.contains_key(resource) || has_only_waited {
            rows.push(DatedRow { from: &item.from, usage: &item.row });
        }
    }
    let names = |row: &DatedRow<'_>| report.by.iter().map(|by| group_name(row.usage, by)).collect::<Vec<_>>().join(" ");
    rows.sort_by(|one, other| one.from.cmp(other.from).then_with(|| compare_names(&names(one), &names(other))));
    rows.push(DatedRow { from: "", usage: &report.total });

    let mut table = TableBuilder::new(&rows);
    if grouping == UsageGrouping::ByPeriod {
        table = table.text("From", |row| row.from.get(..DATE_LENGTH).unwrap_or(row.from));
    }
    for dimension in &report.by {
        table = table.text(dimension, |row| group_name(row.usage, dimension));
    }
    let hours = |figure: fn(&ResourceUsage) -> Option<Figure>| {
        move |row: &DatedRow<'_>| row.usage.resources.get(resource).and_then(figure)
    };
    let table = table
        .resource_hours("Nominal", resource, hours(|used| used.nominal_hours))
        .resource_hours("Used", resource, hours(|used| Some(used.used_hours)))
        .resource_hours("Unused", resource, hours(|used| used.unused_hours))
        .resource_hours("Borrowed", resource, hours(|used| used.borrowed_hours))
        .resource_hours("Preempted", resource, hours(|used| Some(used.preempted_hours)))
        .resource_hours("Unsaved", resource, hours(|used| Some(used.unsaved_hours)))
        .seconds("Wait: median", |row| Some(&row.usage.waits), |waits| waits.median_seconds)
        .seconds("P95", |row| Some(&row.usage.waits), |waits| waits.p95_seconds);
    add_longest_wait(table, |row| Some(row.usage))
        .seconds("P95 to finish", |row| Some(&row.usage.turnaround), |times| times.p95_seconds)
        .fraction("Fairness error", |row| row.usage.resources.get(resource)?.fairness_error)
        .build()
}

fn group_name(row: &UsageRow, dimension: &str) -> String {
    if row.group.is_empty() { "(all)".into() } else { cells::optional(row.group.get(dimension)) }
}

/// The waits of the workloads that started, with a row for each class of size.
pub fn waits_by_size(sizes: &[SizeWaits]) -> ReportTable {
    TableBuilder::new(sizes)
        .text("Job size", |size| format!("up to {}", size.up_to))
        .number("Started", |size| size.waits.count)
        .number("Wait: median", |size| cells::duration(size.waits.median_seconds))
        .number("P95", |size| cells::duration(size.waits.p95_seconds))
        .number("Longest", |size| cells::duration(size.waits.longest_seconds))
        .build()
}
