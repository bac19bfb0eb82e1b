//! Job traces: CSV, Slurm's `sacct --parsable2`, and the Standard Workload Format.

mod columns;
mod numbers;
mod queues;
mod rows;
mod table;
mod times;

use std::collections::BTreeSet;

pub use columns::Mapping;
use jiff::tz::TimeZone;
pub use numbers::DecimalMark;
pub use queues::{Capacity, POOL};

use super::{Counted, Script};
use crate::model::{Amount, Invalid, Millis, Object, QueueName, ResourceName, Spec, Time, quotas};

pub const MAX_TRACE_ROWS: usize = 10_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Sacct,
    Swf,
}

#[derive(Debug, Clone)]
pub struct TraceOptions {
    /// Without it, the text decides.
    pub format: Option<Format>,
    /// The names of the columns, for a file that has none.
    pub header: Option<Vec<String>>,
    pub map: Vec<Mapping>,
    pub capacity: Vec<Capacity>,
    /// A strftime pattern, `seconds`, `milliseconds` or `spreadsheet`.
    pub time_format: Option<String>,
    /// Of times that have no offset.
    pub zone: TimeZone,
    pub decimal_mark: Option<DecimalMark>,
}

/// The usable jobs of a trace, in order of submission.
#[derive(Debug)]
pub struct Trace {
    jobs: Vec<Row>,
    capacity: Vec<Capacity>,
    /// Lines that are not a header, a comment or blank.
    pub rows: usize,
    /// Rows that hold no job, such as steps and jobs that never ran.
    pub skipped: Vec<Counted>,
    /// Rows that are skipped because a cell cannot be read.
    pub unreadable: Vec<Counted>,
}

#[derive(Debug)]
struct Row {
    line: u64,
    submit: Time,
    duration: Millis,
    queue: QueueName,
    name: Option<String>,
    priority: Option<i32>,
    requests: Vec<(ResourceName, Amount)>,
}

impl Trace {
    /// `objects` are the manifests that it will be played under, which say what resources matter.
    pub fn read(text: &str, options: &TraceOptions, objects: &[Object]) -> Result<Self, Invalid> {
        let groups = objects.iter().filter_map(|object| match &object.spec {
            Spec::ClusterQueue(queue) => Some(&queue.resource_groups),
            _ => None,
        });
        let mut covered: BTreeSet<ResourceName> =
            groups.flat_map(|groups| quotas(groups)).map(|(flavor_resource, _)| flavor_resource.resource).collect();
        covered.extend(options.capacity.iter().map(|capacity| capacity.resource.clone()));
        if covered.is_empty() {
            let fix = "add --capacity RESOURCE=AMOUNT, such as --capacity nvidia.com/gpu=64, or define queues with -f";
            return Err(Invalid(format!("there is no quota to play this trace on; {fix}")));
        }
        let table = table::Table::read(text, options, &covered)?;
        let rows::Rows { mut jobs, skipped, unreadable } = rows::read(&table, options)?;
        let (skipped, unreadable) = (Counted::tally(skipped), Counted::tally(unreadable));
        if jobs.is_empty() {
            let why = skipped
                .iter()
                .chain(&unreadable)
                .max_by_key(|counted| counted.count)
                .map(|most| format!("; most often, {} ({})", most.reason, most.examples[0]));
            return Err(Invalid(format!(
                "none of its {} rows is a usable job{}",
                table.records.len(),
                why.unwrap_or_default()
            )));
        }
        jobs.sort_by_key(|job| job.submit);
        Ok(Self { jobs, capacity: options.capacity.clone(), rows: table.records.len(), skipped, unreadable })
    }

    /// The script that plays the trace under these manifests, with the queues that they lack.
    pub fn script(&self, objects: &[Object]) -> Result<Script, Invalid> {
        queues::script(&self.jobs, &self.capacity, objects)
    }
}
