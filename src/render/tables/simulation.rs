//! The tables that simulations and what-ifs end with.

use std::collections::BTreeSet;

use super::{
    cells::{self, add_longest_wait, optional},
    table::{ReportTable, TableBuilder},
};
use crate::{
    api::{LevelOutcome, ResourceUsage, SimulationSummary, UsageRow},
    model::{Figure, LevelName, PoolName, ResourceName},
};

const ALL_QUEUES: &str = "(all)";

/// The resources that anybody used, with the one that is scarcest under the first policy first.
pub fn used_resources<'a>(summaries: &[&'a SimulationSummary]) -> Vec<&'a ResourceName> {
    let Some(first) = summaries.first() else { return Vec::new() };
    let hours = summaries.iter().flat_map(|summary| &summary.total.resource_hours);
    let used: BTreeSet<_> = hours.filter(|(_, hours)| hours.0 != 0.0).map(|(resource, _)| resource).collect();
    let mut resources = Vec::from_iter(used);
    let utilisation = |resource: &ResourceName| first.utilisation.get(resource).copied().unwrap_or(0.0);
    resources.sort_by(|left, right| utilisation(right).total_cmp(&utilisation(left)));
    resources
}

/// The queues that exist under any of the policies, by name.
pub fn queue_names<'a>(summaries: &[&'a SimulationSummary]) -> Vec<&'a str> {
    let names: BTreeSet<&str> =
        summaries.iter().flat_map(|summary| summary.queues.keys()).map(String::as_str).collect();
    Vec::from_iter(names)
}

/// One queue, or all together, under one policy.
struct QueueOutcome<'a> {
    queue: &'a str,
    policy: &'a str,
    /// `None` if the queue does not exist under the policy.
    usage: Option<&'a UsageRow>,
}

impl<'a> QueueOutcome<'a> {
    fn of_queue(summary: &'a SimulationSummary, queue: &'a str) -> Self {
        Self { queue, policy: &summary.name, usage: summary.queues.get(queue).map(|queue| &queue.usage) }
    }

    fn of_all(summary: &'a SimulationSummary) -> Self {
        Self { queue: ALL_QUEUES, policy: &summary.name, usage: Some(&summary.total.usage) }
    }

    fn cell<Cell: ToString>(&self, cell: impl Fn(&UsageRow) -> Cell) -> String {
        optional(self.usage.map(cell))
    }

    fn resource(&self, resource: Option<&ResourceName>) -> Option<&'a ResourceUsage> {
        self.usage?.resources.get(resource?)
    }

    fn hours(&self, resource: Option<&ResourceName>, figure: fn(&ResourceUsage) -> Figure) -> String {
        optional(resource.map(|name| cells::hours(name, self.resource(resource).map(figure))))
    }
}

/// Whether work is known to have been lost. Without a cost of preemption it is not, and zeros would flatter a policy.
fn knows_losses(summary: &SimulationSummary, resource: Option<&ResourceName>) -> bool {
    QueueOutcome::of_all(summary).resource(resource).is_some_and(|used| used.lost_hours.0 > 0.0)
}

/// How one policy fared, with a row for each queue and a last one for the total.
pub fn simulated_queues(summary: &SimulationSummary) -> ReportTable {
    let resources = used_resources(&[summary]);
    let scarcest = resources.first().copied();
    let mut rows: Vec<_> = summary.queues.keys().map(|queue| QueueOutcome::of_queue(summary, queue)).collect();
    rows.push(QueueOutcome::of_all(summary));

    let mut table = TableBuilder::new(&rows)
        .text("Queue", |row| row.queue)
        .number("Jobs", |row| row.cell(|usage| usage.workloads))
        .number("Finished", |row| row.cell(|usage| usage.finished));
    for resource in resources {
        table = table.hours_of(Some(resource), |row| row.hours(Some(resource), |used| used.used_hours));
    }
    table = table
        .number("Wait: median", |row| row.cell(|usage| cells::median(&usage.waits)))
        .number("P95", |row| row.cell(|usage| cells::p95(&usage.waits)));
    table = add_longest_wait(table, |row| row.usage)
        .number("P95 to finish", |row| row.cell(|usage| cells::p95(&usage.turnaround)))
        .number("Preemptions", |row| row.cell(|usage| usage.preemptions));
    if scarcest.is_some() {
        table = table.number("Unsaved hours", |row| row.hours(scarcest, |used| used.unsaved_hours));
    }
    if knows_losses(summary, scarcest) {
        table = table.number("Lost hours", |row| row.hours(scarcest, |used| used.lost_hours));
    }
    table.build()
}

/// Several policies in one resource: a row for each policy in all queues together, and then in each of `queues`.
pub fn policy_comparison(
    summaries: &[&SimulationSummary],
    queues: &[&str],
    resource: Option<&ResourceName>,
) -> ReportTable {
    let mut rows: Vec<_> = summaries.iter().map(|summary| QueueOutcome::of_all(summary)).collect();
    for queue in queues {
        rows.extend(summaries.iter().map(|summary| QueueOutcome::of_queue(summary, queue)));
    }
    let mut table = TableBuilder::new(&rows)
        .text("Queue", |row| row.queue)
        .text("Policy", |row| row.policy)
        .hours_of(resource, |row| row.hours(resource, |used| used.used_hours))
        .exactly(None, |row| Some(row.resource(resource)?.used_hours.0))
        .number("Finished", |row| row.cell(|usage| usage.finished))
        .number("Waiting", |row| row.cell(|usage| usage.still_waiting.count))
        .seconds("P95 wait", |row| Some(&row.usage?.waits), |waits| waits.p95_seconds);
    table = add_longest_wait(table, |row| row.usage)
        .seconds("P95 to finish", |row| Some(&row.usage?.turnaround), |times| times.p95_seconds)
        .number("Preemptions", |row| row.cell(|usage| usage.preemptions))
        .number("Unsaved hours", |row| row.hours(resource, |used| used.unsaved_hours))
        .exactly(None, |row| Some(row.resource(resource)?.unsaved_hours.0));
    if summaries.iter().any(|summary| knows_losses(summary, resource)) {
        table = table
            .number("Lost hours", |row| row.hours(resource, |used| used.lost_hours))
            .exactly(None, |row| Some(row.resource(resource)?.lost_hours.0));
    }
    table.fraction("Fairness error", |row| row.resource(resource)?.fairness_error).build()
}

/// One level of a concurrency pool under one policy.
struct LevelUnderPolicy<'a> {
    pool: &'a PoolName,
    level: &'a LevelName,
    policy: &'a str,
    outcome: &'a LevelOutcome,
}

/// A row for each level of each pool under each policy. There are none if no pool had samples.
pub fn pool_comparison(summaries: &[&SimulationSummary]) -> ReportTable {
    let mut rows = Vec::new();
    for summary in summaries {
        for (pool, levels) in &summary.pools {
            for (level, outcome) in levels {
                rows.push(LevelUnderPolicy { pool, level, policy: &summary.name, outcome });
            }
        }
    }
    rows.sort_by_key(|row| (row.pool, row.level));
    TableBuilder::new(&rows)
        .text("Pool", |row| row.pool)
        .text("Level", |row| row.level)
        .text("Policy", |row| row.policy)
        .number("Mean demand", |row| row.outcome.mean_demand)
        .number("Mean limit", |row| row.outcome.mean_limit)
        .number("Mean shortfall", |row| row.outcome.mean_shortfall)
        .build()
}
