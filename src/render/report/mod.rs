//! A report to send: one HTML file that needs no script and no other file.
//!
//! - `findings` and `comparison` say in words what the log holds, and what other policies would change.
//! - `charts` and `tables` give the figures behind those words, and `page` puts it all in order.

mod charts;
mod comparison;
mod figures;
mod findings;
mod page;
mod tables;

use std::collections::BTreeMap;

pub use comparison::Comparison;

use jiff::tz::TimeZone;

use super::html::chart::ChartFrame;
use crate::{
    api::{RecordGap, RecordSource, ShareHistory, SimulationSummary, UsageReport, UsageRow},
    model::{Figure, Invalid, QuotaNodeKey, ResourceName, Time},
};

const DEFAULT_TITLE: &str = "Cluster usage report";
/// The name of the row of the workloads whose queue does not exist.
const NO_QUEUE: &str = "(no queue)";

/// All that a report says.
pub struct Report {
    /// The heading.
    pub title: String,
    /// Who took the decisions of `record`.
    pub source: RecordSource,
    /// The run that the findings are about.
    pub record: SimulationSummary,
    /// The resource whose hours are compared.
    pub resource: ResourceName,
    /// The figures of `record` by LocalQueue, if they are known.
    pub local_queues: BTreeMap<String, UsageRow>,
    /// The weight of each queue and cohort that is in a cohort at the end of the span. Only a log gives them.
    pub weights: BTreeMap<QuotaNodeKey, Figure>,
    /// Where the record may be incomplete, with their sentences.
    pub gaps: Vec<RecordGap>,
    /// Only a log has a history.
    pub over_time: Option<UsageOverTime>,
    /// Other policies on the same jobs.
    pub comparison: Option<Comparison>,
    /// Sentences about what the figures rest on.
    pub assumptions: Vec<String>,
}

/// What the charts over time are drawn from.
pub struct UsageOverTime {
    /// The history of every queue.
    pub history: ShareHistory,
    /// Each level of the capacity with its start. It is empty if they are not known.
    pub capacity: Vec<(Time, Figure)>,
}

/// The figures of one queue or LocalQueue.
#[derive(Clone, Copy)]
struct NamedRow<'a> {
    name: &'a str,
    usage: &'a UsageRow,
}

impl Report {
    /// The report of a span of a log, from its usage by queue and by LocalQueue.
    pub fn of_usage(by_queue: UsageReport, by_local_queue: UsageReport) -> Result<Self, Invalid> {
        let named = |mut row: UsageRow| {
            let name = row.group.pop_first().map(|(_, name)| name).filter(|name| !name.is_empty());
            (name.unwrap_or_else(|| NO_QUEUE.into()), row)
        };
        let queues = by_queue.items.into_iter().map(|item| named(item.row));
        let record = SimulationSummary {
            name: by_queue.source.as_str().into(),
            from: by_queue.from.parse()?,
            to: by_queue.to.parse()?,
            total: by_queue.total.into(),
            utilisation: BTreeMap::new(),
            queues: queues.map(|(name, row)| (name, row.into())).collect(),
            never_fit: Vec::new(),
            pools: BTreeMap::new(),
        };
        Ok(Self {
            local_queues: by_local_queue.items.into_iter().map(|item| named(item.row)).collect(),
            gaps: by_queue.gaps,
            ..Self::new(by_queue.source, record)
        })
    }

    /// The report of a simulation. Its findings are about the `first` policy, and `others` are compared with that.
    pub fn of_simulations(first: &SimulationSummary, others: &[SimulationSummary]) -> Self {
        let mut report = Self::new(RecordSource::Simulated, first.clone());
        if !others.is_empty() {
            report.comparison = Some(Comparison::of_simulations(first, others));
            report.assumptions.push(format!("Where no policy is named, the figures are those of {}.", first.name));
        }
        report
    }

    fn new(source: RecordSource, record: SimulationSummary) -> Self {
        Self {
            title: DEFAULT_TITLE.into(),
            source,
            resource: main_resource(&record.total.usage),
            record,
            local_queues: BTreeMap::new(),
            weights: BTreeMap::new(),
            gaps: Vec::new(),
            over_time: None,
            comparison: None,
            assumptions: Vec::new(),
        }
    }

    /// The frame of the charts over time.
    pub fn chart_frame(&self) -> ChartFrame<'static> {
        static UTC: TimeZone = TimeZone::UTC;
        ChartFrame { from: self.record.from, to: self.record.to, zone: &UTC, marked: None, is_interactive: false }
    }

    /// The whole file.
    pub fn html(&self) -> String {
        page::page(self).into_string()
    }

    fn total(&self) -> &UsageRow {
        &self.record.total.usage
    }

    /// The queues, with the one that used most first.
    fn queues(&self) -> Vec<NamedRow<'_>> {
        self.by_hours(self.record.queues.iter().map(|(name, queue)| NamedRow { name, usage: &queue.usage }))
    }

    fn by_hours<'a>(&self, rows: impl Iterator<Item = NamedRow<'a>>) -> Vec<NamedRow<'a>> {
        highest_first(rows, |row| row.usage.used_hours(&self.resource))
    }
}

/// Of the resources in use, a device if there is one, because a cluster that has any is about them. Then the scarcest.
fn main_resource(total: &UsageRow) -> ResourceName {
    let ranked = highest_first(&total.resources, |(name, used)| {
        let is_device = name.as_str().contains('/');
        let scarcity = used.utilisation.unwrap_or(0.0).min(1.0);
        if used.used_hours.0 > 0.0 { 1.0 + scarcity + f64::from(is_device) } else { 0.0 }
    });
    ranked.first().map_or_else(|| ResourceName::trusted("cpu"), |(name, _)| (*name).clone())
}

/// Some items in falling order of a figure. Equal ones keep their order.
fn highest_first<T>(items: impl IntoIterator<Item = T>, figure: impl Fn(&T) -> f64) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by(|left, right| figure(right).total_cmp(&figure(left)));
    items
}
