//! Job traces: CSV, Slurm's `sacct --parsable2`, and the Standard Workload Format.
//!
//! A trace becomes a script in three steps:
//!
//! 1. `table` splits the text into records, and finds the header, in which `columns` finds each field.
//! 2. `rows` turns each record into a job, reading its cells with `numbers` and `times`.
//! 3. `queues` makes the queues that the manifests lack, and a submission for each job.

mod columns;
mod numbers;
mod queues;
mod rows;
mod table;
mod times;

use std::collections::BTreeSet;

pub use columns::ColumnMapping;
use jiff::tz::TimeZone;
pub use numbers::DecimalMark;
pub use queues::Capacity;
use table::TraceTable;

use super::Script;
use crate::api::ReasonCount;
use crate::model::{Amount, Invalid, Millis, Object, QueueName, ResourceName, Spec, Time, quotas};

/// The most rows that a trace may have.
pub const MAX_TRACE_ROWS: usize = 10_000_000;

/// The file formats of traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TraceFormat {
    /// Cells separated by commas, semicolons, tabs or bars.
    Csv,
    /// The output of Slurm's `sacct --parsable2`.
    Sacct,
    /// The Standard Workload Format of the Parallel Workloads Archive.
    Swf,
}

/// How to read a trace. Whatever is not given is worked out from the text.
#[derive(Debug, Clone)]
pub struct TraceOptions {
    /// The file's format.
    pub format: Option<TraceFormat>,
    /// The names of the columns, for a file that has no header.
    pub header: Option<Vec<String>>,
    /// The columns that hold fields and resources, where the format's defaults are wrong.
    pub map: Vec<ColumnMapping>,
    /// The quota of a cohort that is made for the queues which the manifests do not define.
    pub capacity: Vec<Capacity>,
    /// A strftime pattern, `seconds`, `milliseconds`, `spreadsheet`, `day-first` or `month-first`.
    pub time_format: Option<String>,
    /// The time zone of times that have no offset.
    pub zone: TimeZone,
    /// The decimal mark of the file's numbers.
    pub decimal_mark: Option<DecimalMark>,
}

/// The usable jobs of a trace, and an account of the other rows.
#[derive(Debug)]
pub struct Trace {
    /// In order of submission, and never empty.
    jobs: Vec<TraceJob>,
    capacity: Vec<Capacity>,
    /// The number of lines that are not a header, a comment or blank.
    pub rows: usize,
    /// The rows that hold no job, such as Slurm's job steps and jobs that never ran, by reason.
    pub skipped: Vec<ReasonCount>,
    /// The rows that are left out because a cell cannot be read, by reason.
    pub unreadable: Vec<ReasonCount>,
}

/// One job, as its row describes it.
#[derive(Debug)]
struct TraceJob {
    line: u64,
    submit: Time,
    duration: Millis,
    max_run_time: Option<Millis>,
    queue: QueueName,
    name: Option<String>,
    priority: Option<i32>,
    requests: Vec<(ResourceName, Amount)>,
}

/// The text of a cell, and its line in the file.
#[derive(Debug, Clone, Copy)]
struct TraceCell<'a> {
    line: u64,
    text: &'a str,
}

impl Trace {
    /// Reads a trace. `objects` are the manifests under which it will be played, which say what resources matter.
    pub fn read(text: &str, options: &TraceOptions, objects: &[Object]) -> Result<Self, Invalid> {
        let covered = resources_with_quota(objects, &options.capacity);
        if covered.is_empty() {
            let fix = "add --capacity RESOURCE=AMOUNT, such as --capacity nvidia.com/gpu=64, or define queues with -f";
            return Err(Invalid(format!("there is no quota to play this trace on; {fix}")));
        }
        let table = TraceTable::read(text, options, &covered)?;
        let parsed = rows::read(&table, options)?;
        let mut trace = Self {
            jobs: parsed.jobs,
            capacity: options.capacity.clone(),
            rows: table.records.len(),
            skipped: ReasonCount::tally(parsed.skipped),
            unreadable: ReasonCount::tally(parsed.unreadable),
        };
        if trace.jobs.is_empty() {
            return Err(trace.no_jobs_error());
        }
        trace.jobs.sort_by_key(|job| job.submit);
        Ok(trace)
    }

    /// The script that plays the trace under these manifests, with the queues that they lack.
    pub fn script(&self, objects: &[Object]) -> Result<Script, Invalid> {
        queues::script(&self.jobs, &self.capacity, objects)
    }

    fn no_jobs_error(&self) -> Invalid {
        let mut message = format!("none of its {} rows is a usable job", self.rows);
        if let Some(commonest) = self.skipped.iter().chain(&self.unreadable).max_by_key(|counted| counted.count) {
            message += &format!("; most often, {} ({})", commonest.reason, commonest.examples[0]);
        }
        Invalid(message)
    }
}

fn resources_with_quota(objects: &[Object], capacity: &[Capacity]) -> BTreeSet<ResourceName> {
    let mut resources: BTreeSet<_> = capacity.iter().map(|capacity| capacity.resource.clone()).collect();
    for object in objects {
        if let Spec::ClusterQueue(queue) = &object.spec {
            resources.extend(quotas(&queue.resource_groups).map(|(flavor_resource, _)| flavor_resource.resource));
        }
    }
    resources
}
