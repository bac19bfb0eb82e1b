//! The tables of a report. Each is narrow enough for a sheet of A4.

use super::{
    Comparison, NamedRow, Report,
    comparison::{Run, never_fit_count},
    figures::{contested, fairness_error, grouped, hours, part_of, unit, unsaved_hours},
};
use crate::{
    api::{ResourceUsage, SizeWaits, UsageRow},
    model::{QueueName, QuotaNodeKey, ResourceName},
    render::tables::{
        ReportTable, TableBuilder,
        cells::{add_longest_wait, duration, median, optional, p95, percent},
        queue_names,
    },
};

const ALL: &str = "(all)";

/// The hours of each resource, beside the capacity.
pub fn resources(report: &Report) -> ReportTable {
    let resources = Vec::from_iter(&report.total().resources);
    TableBuilder::new(&resources)
        .text("Resource", |(name, _)| unit(name))
        .number("Capacity", |(name, used)| optional(used.nominal_hours.map(|nominal| hours(name, nominal.0))))
        .number("Used", |(name, used)| hours(name, used.used_hours.0))
        .number("Utilisation", |(_, used)| percent(used.utilisation))
        .number("Fairness error", |(_, used)| percent(used.fairness_error))
        .build()
}

fn queues_and_total(report: &Report) -> Vec<NamedRow<'_>> {
    let mut rows = report.queues();
    rows.push(NamedRow { name: ALL, usage: report.total() });
    rows
}

/// What each queue used, and what it got and was due while it competed.
pub fn hours_by_queue(report: &Report) -> ReportTable {
    let Report { resource, .. } = report;
    let rows = queues_and_total(report);
    let of_resource = |row: &NamedRow<'_>, figure: fn(&ResourceUsage) -> Option<f64>| {
        optional(row.usage.resources.get(resource).and_then(figure).map(|amount| hours(resource, amount)))
    };
    TableBuilder::new(&rows)
        .text("Queue", |row| row.name)
        .number("Weight", |row| optional(report.weights.get(&QuotaNodeKey::Queue(QueueName::trusted(row.name)))))
        .number("Own quota", |row| of_resource(row, |used| Some(used.nominal_hours?.0)))
        .number("Used", |row| hours(resource, row.usage.used_hours(resource)))
        .number("Part of all", |row| part_of(row.usage.used_hours(resource), report.total().used_hours(resource)))
        .number("Got while competing", |row| of_resource(row, |used| Some(used.contested?.got_hours.0)))
        .number("Due", |row| of_resource(row, |used| Some(used.contested?.due_hours.0)))
        .number("Got ÷ due", |row| {
            optional(contested(row.usage, resource).map(|split| part_of(split.got_hours.0, split.due_hours.0)))
        })
        .build()
}

/// The waits and the preemptions of each queue.
pub fn waits_by_queue(report: &Report) -> ReportTable {
    let Report { resource, .. } = report;
    let rows = queues_and_total(report);
    let table =
        TableBuilder::new(&rows).text("Queue", |row| row.name).number("Jobs", |row| grouped(row.usage.workloads));
    add_waits(table)
        .number("Waiting at the end", |row| grouped(row.usage.still_waiting.count))
        .number("Preemptions", |row| grouped(row.usage.preemptions))
        .number(&format!("Unsaved {}", unit(resource)), |row| hours(resource, unsaved_hours(row.usage, resource)))
        .build()
}

/// The waits of the jobs that started, by their size.
pub fn waits_by_size(sizes: &[SizeWaits]) -> ReportTable {
    TableBuilder::new(sizes)
        .text("Job size", |size| format!("up to {}", size.up_to))
        .number("Starts", |size| grouped(size.waits.count))
        .number("Median wait", |size| median(&size.waits))
        .number("95% within", |size| p95(&size.waits))
        .number("Longest", |size| duration(size.waits.longest_seconds))
        .build()
}

/// The hours and the waits of some LocalQueues.
pub fn local_queues(rows: &[NamedRow<'_>], resource: &ResourceName) -> ReportTable {
    let table = TableBuilder::new(rows)
        .text("LocalQueue", |row| row.name)
        .number(&unit(resource), |row| hours(resource, row.usage.used_hours(resource)))
        .number("Jobs", |row| grouped(row.usage.workloads));
    add_waits(table).build()
}

fn add_waits<'a, 'row>(table: TableBuilder<'a, NamedRow<'row>>) -> TableBuilder<'a, NamedRow<'row>> {
    let table =
        table.number("Median wait", |row| median(&row.usage.waits)).number("95% within", |row| p95(&row.usage.waits));
    add_longest_wait(table, |row| Some(row.usage))
}

/// The title of a row, and its cell for a run.
type Measure<'a> = (String, &'a dyn Fn(&Run) -> String);

/// The whole cluster in each run. The jobs that did not run come first.
pub fn policies(comparison: &Comparison, resource: &ResourceName) -> ReportTable {
    let unit = unit(resource);
    let lost = |run: &Run| run.total().resources.get(resource).map_or(0.0, |used| used.lost_hours.0);
    let measures: [Measure<'_>; 11] = [
        ("Jobs that never fit".into(), &|run| grouped(never_fit_count(&run.summary))),
        ("Jobs left waiting".into(), &|run| grouped(run.total().still_waiting.count)),
        ("Jobs started".into(), &|run| grouped(run.total().first_waits.count)),
        ("Jobs ended".into(), &|run| grouped(run.total().finished)),
        (format!("Used {unit}"), &|run| hours(resource, run.total().used_hours(resource))),
        ("Median wait".into(), &|run| median(&run.total().waits)),
        ("95% of waits within".into(), &|run| p95(&run.total().waits)),
        ("Fairness error".into(), &|run| percent(fairness_error(run.total(), resource))),
        ("Preemptions".into(), &|run| grouped(run.total().preemptions)),
        (format!("Unsaved {unit}"), &|run| hours(resource, unsaved_hours(run.total(), resource))),
        (format!("Repeated {unit}"), &|run| hours(resource, lost(run))),
    ];
    // Without a cost of preemption no work is known to be repeated, and a row of zeros would flatter the policies.
    let knows_losses = comparison.runs().into_iter().any(|run| lost(run) > 0.0);
    let shown = &measures[..measures.len() - usize::from(!knows_losses)];
    let mut table = TableBuilder::new(shown).text("Whole cluster", |(title, _)| title);
    for run in comparison.runs() {
        table = table.number(&run.label(), |(_, cell)| cell(run));
    }
    table.build()
}

/// One figure of each queue in each run.
pub fn queues_by_policy(report: &Report, comparison: &Comparison, cell: impl Fn(&UsageRow) -> String) -> ReportTable {
    let runs = comparison.runs();
    let names = queue_names(&Vec::from_iter(runs.iter().map(|run| &run.summary)));
    let recorded_hours =
        |name: &&str| report.record.queues.get(*name).map_or(0.0, |queue| queue.usage.used_hours(&report.resource));
    let names = super::highest_first(names, recorded_hours);
    let mut table = TableBuilder::new(&names).text("Queue", |name| name);
    for run in runs {
        table = table.number(&run.label(), |name| optional(run.queue(name).map(&cell)));
    }
    table.build()
}
