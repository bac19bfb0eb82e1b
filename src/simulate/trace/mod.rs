//! Job traces: CSV, Slurm's `sacct --parsable2`, and the Standard Workload Format.
//!
//! A trace is streamed, so only its jobs are held in memory:
//!
//! 1. `file` gives its text, `records` splits that into cells, and `table` finds the header.
//! 2. `columns` finds each field in the header, and its unit with `units`.
//! 3. `reading` makes two passes. The first settles how `numbers`, `times` and `names` are read, and in the second
//!    `rows` turns each row into a job.
//! 4. The jobs are either a history (`recorded`), or `queues` makes a script of them, with the queues that it needs.

mod columns;
mod default_columns;
mod file;
mod names;
mod numbers;
mod queues;
mod reading;
mod recorded;
mod records;
mod rows;
mod table;
mod times;
mod units;

use std::{collections::BTreeSet, sync::Arc};

pub use columns::ColumnMapping;
pub use file::TraceFile;
use jiff::tz::TimeZone;
pub use names::{QueueNames, to_valid_name};
pub use numbers::DecimalMark;
pub use queues::Capacity;
pub(super) use queues::{CAPACITY_COHORT, add_capacity_cohort};
use reading::Reading;
pub use recorded::{RecordedHistory, RecordedJob, RecordedState};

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
    /// What names the queue of each job.
    pub queue: QueueSource,
    /// The accounts that have their queues already, from a file of accounts or an earlier load.
    pub queue_names: QueueNames,
}

impl Default for TraceOptions {
    fn default() -> Self {
        Self {
            format: None,
            header: None,
            map: Vec::new(),
            capacity: Vec::new(),
            time_format: None,
            zone: TimeZone::UTC,
            decimal_mark: None,
            queue: QueueSource::Column,
            queue_names: QueueNames::default(),
        }
    }
}

/// What names the queue of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum QueueSource {
    /// Its cell in the column for `queue`.
    Column,
    /// Nothing in the file: every job is in this queue.
    Constant(QueueName),
    /// The name of its file, without the extension.
    FileName,
}

/// What the rows are read for.
enum Purpose {
    /// To be played again, on quota for these resources.
    Simulation(BTreeSet<ResourceName>),
    /// To be kept as they were recorded.
    History,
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
    /// What else the user should know about how the files were read.
    pub warnings: Vec<String>,
    /// The columns that record when jobs really ran and how they ended, which a simulation decides anew.
    pub ignored_columns: Vec<String>,
}

/// One job, as its row describes it.
#[derive(Debug)]
struct TraceJob {
    line: u64,
    /// When it was free to start, which is later than its submission if it was held or depended on another job.
    submit: Time,
    duration: Millis,
    max_run_time: Option<Millis>,
    queue: QueueName,
    user: Option<Arc<str>>,
    partition: Option<Arc<str>>,
    qos: Option<Arc<str>>,
    name: Option<String>,
    priority: Option<i32>,
    requests: Vec<(ResourceName, Amount)>,
}

impl TraceJob {
    fn new(job: RecordedJob) -> Option<Self> {
        let RecordedJob { line, max_run_time, queue, user, partition, qos, name, priority, requests, .. } = job;
        let (submit, duration) = (job.eligible.unwrap_or(job.submit), job.end? - job.start?);
        Some(Self { line, submit, duration, max_run_time, queue, user, partition, qos, name, priority, requests })
    }
}

/// The text of a cell, and its line in the file.
#[derive(Debug, Clone, Copy)]
struct TraceCell<'a> {
    line: u64,
    text: &'a str,
}

impl Trace {
    /// Reads a trace. `objects` are the manifests under which it will be played, which say what resources matter.
    pub fn read(files: &[TraceFile], options: &TraceOptions, objects: &[Object]) -> Result<Self, Invalid> {
        let covered = resources_with_quota(objects, &options.capacity);
        if covered.is_empty() {
            let (capacity, warning) = queues::default_capacity(files, options)?;
            let mut trace = Self::read(files, &TraceOptions { capacity, ..options.clone() }, objects)?;
            trace.warnings.push(warning);
            return Ok(trace);
        }
        let Reading { history, ignored_columns } = reading::read(files, options, &Purpose::Simulation(covered))?;
        let RecordedHistory { jobs, rows, skipped, unreadable, warnings, .. } = history;
        let mut jobs: Vec<TraceJob> = jobs.into_iter().filter_map(TraceJob::new).collect();
        // This sorts the keys, and needs no second copy of the jobs.
        jobs.sort_by_cached_key(|job| job.submit);
        Ok(Self { jobs, capacity: options.capacity.clone(), rows, skipped, unreadable, warnings, ignored_columns })
    }

    /// The script that plays the trace under these manifests, with the queues that they lack.
    pub fn script(&self, objects: &[Object]) -> Result<Script, Invalid> {
        queues::script(&self.jobs, &self.capacity, objects)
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
