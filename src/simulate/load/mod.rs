//! Turns another scheduler's accounting records into an observed log. Nothing is simulated.
//!
//! 1. `stored` reads an earlier load back as rows, `extension` checks the new rows against them, and `runs` merges both.
//! 2. `cluster` makes the objects, with the quota that `capacity` works out.
//! 3. `steps` says what happened to each job, and `timeline` logs the steps of all jobs in order of time.
//!
//! A store is extended by writing its log anew. Next month's file has jobs that were submitted before this month's last
//! job ended, and log time never goes back.

mod capacity;
mod cluster;
mod extension;
mod runs;
mod steps;
mod stored;
mod timeline;

use std::{collections::BTreeSet, ops::Range};

pub(super) use capacity::recorded_peaks;
pub use capacity::{CapacitySource, LoadedCapacity};
use cluster::Cluster;
use serde::Serialize;
pub use stored::StoredHistory;

use super::{
    TeamWeight, has_weights, job_names,
    trace::{Capacity, RecordedHistory, RecordedJob, RecordedState, TraceFormat},
};
use crate::{
    api::ReasonCount,
    model::{Entry, Invalid, Millis, Object, QueueName, Time},
    review::LoadedHistory,
    store,
};

/// The longest history. A longer one has a wrong time in it, such as a zero that was read as 1970.
const MAX_YEARS: i64 = 30;

/// What the user says of a history, beside its files.
#[derive(Default)]
pub struct LoadOptions {
    /// The start of the window that the files cover.
    pub from: Option<Time>,
    /// The end of that window.
    pub to: Option<Time>,
    /// The cluster's size, where the files' own figure is not wanted.
    pub capacity: Vec<Capacity>,
    /// The objects of Slurm's accounts. They replace the queues and cohorts of an earlier load.
    pub accounts: Option<Vec<Object>>,
    /// Weights that come before those of `accounts`.
    pub weights: Vec<TeamWeight>,
    /// The classes of qualities of service, which come before those of `accounts`.
    pub priority_classes: Vec<Object>,
    /// Whether each partition is a flavor with a capacity of its own.
    pub partitions_are_flavors: bool,
}

/// A history that is ready to be written.
pub struct Load {
    source: LoadedHistory,
    /// Sorted by job, and then by time.
    runs: Vec<RecordedJob>,
    /// Each job's places in `runs`, in order of submission.
    jobs: Vec<Range<usize>>,
    cluster: Cluster,
    start: Time,
    end: Time,
    incomplete_until: Option<Time>,
    rows: RowCounts,
    warnings: LoadWarnings,
}

/// What a load has put into its store.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadSummary {
    /// The start of the span that questions cover by default.
    pub from: Time,
    /// The end of the log.
    pub to: Time,
    /// The scheduler that took the decisions, if the files tell.
    pub scheduler: Option<String>,
    /// The jobs in the store, from all loads.
    pub jobs: usize,
    /// Of those, the ones that still wait or run at the end.
    pub unfinished: usize,
    /// The runs that ended by a preemption.
    pub preemptions: usize,
    /// How often a job went back in line.
    pub requeues: usize,
    /// The accounts that have jobs.
    pub accounts: usize,
    /// The users that have jobs.
    pub users: usize,
    /// Whether any account has another weight than 1.
    pub has_weights: bool,
    /// The quota that the accounts share.
    pub capacity: Vec<LoadedCapacity>,
    /// Until when the files may lack jobs, because those had ended before they were made.
    pub incomplete_until: Option<Time>,
    /// What became of the files' rows.
    #[serde(flatten)]
    pub rows: RowCounts,
    /// What the store lacks.
    #[serde(flatten)]
    pub warnings: LoadWarnings,
}

/// What became of the rows of a load's files.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowCounts {
    /// All rows.
    pub rows: usize,
    /// The rows that hold no job or cannot be read, by reason.
    pub skipped: Vec<ReasonCount>,
    /// The rows that lie outside the window.
    pub outside_window: usize,
    /// The rows of runs that the store or another row has too.
    pub repeated: usize,
    /// The rows that do not say how their job ended.
    pub without_outcome: usize,
}

/// What a load could not know.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadWarnings {
    /// The stored jobs that were unfinished, and that the new files lack.
    pub forgotten_jobs: usize,
    /// The periods of more than a day that no file covers.
    pub uncovered: Vec<(Time, Time)>,
    /// The qualities of service that were given a priority, and that no job has.
    pub unused_qos: Vec<String>,
    /// The accounts that have jobs, and that the file of accounts lacks.
    pub unlisted_accounts: Vec<QueueName>,
}

impl Load {
    /// Puts the files' rows together with what the store has.
    pub fn new(
        history: RecordedHistory,
        stored: Option<StoredHistory>,
        options: &LoadOptions,
    ) -> Result<Self, Invalid> {
        let RecordedHistory { jobs: mut runs, queue_names, stated_capacity, format, rows, skipped, unreadable, .. } =
            history;
        mark_never_eligible(&mut runs);
        runs::identify(&mut runs);
        let outside_window = runs::cut(&mut runs, options.from, options.to);
        let (mut start, mut end) = span(&runs, options)?;
        let without_outcome = runs.iter().filter(|run| run.state == RecordedState::Unknown).count();
        let scheduler = (format == TraceFormat::Sacct).then(|| "Slurm".into());
        let mut source = LoadedHistory { scheduler, from: options.from };

        let mut warnings = LoadWarnings::default();
        let is_extension = stored.is_some();
        let StoredHistory { source: earlier, mut objects, runs: mut stored_runs, end: stored_end, uncovered, .. } =
            stored.unwrap_or_default();
        queue_names.namespaces().for_each(|namespace| objects.insert(namespace));
        if is_extension {
            extension::check_same_reading(&stored_runs, &runs)?;
            source = combined(earlier, &stored_runs, source, &runs);
            let stored_start = stored_runs.iter().map(|run| run.submit).chain(source.from).min().unwrap_or(start);
            warnings.uncovered = extension::uncovered(uncovered, (stored_start, stored_end), (start, end));
            (start, end) = (start.min(stored_start), end.max(stored_end));
            runs.append(&mut stored_runs);
        }
        drop(stored_runs);
        if end - start > Millis::DAY.times(366 * MAX_YEARS) {
            return Err(Invalid(format!(
                "the jobs span more than {MAX_YEARS} years, from {start} to {end}; is a time wrong?"
            )));
        }
        let repeated = runs::merge(&mut runs);
        if is_extension && end > stored_end {
            warnings.forgotten_jobs = runs::end_forgotten(&mut runs, stored_end);
        }
        if let Some(listed) = &options.accounts {
            let listed: BTreeSet<&str> =
                listed.iter().filter(|object| object.key.node().is_some()).map(|object| &*object.key.name).collect();
            let accounts: BTreeSet<&QueueName> = runs.iter().map(|run| &run.queue).collect();
            warnings.unlisted_accounts =
                accounts.into_iter().filter(|name| !listed.contains(name.as_str())).cloned().collect();
        }
        let qualities: BTreeSet<&str> = runs.iter().filter_map(|run| run.qos.as_deref()).collect();
        let used: BTreeSet<_> = qualities.into_iter().map(job_names::priority_class).collect();
        let given = options.priority_classes.iter().map(|class| &*class.key.name);
        warnings.unused_qos = given.filter(|name| !used.contains(*name)).map(Into::into).collect();

        // sacct leaves out the jobs that ended before its window, which began no later than the first end.
        let window_start = source.from.map(|from| from - Millis::SECOND);
        let incomplete_until = window_start.or_else(|| source.scheduler.as_ref().and(first_end(&runs)));
        let skipped = [unreadable, skipped].concat();
        Ok(Self {
            cluster: Cluster::new(&runs, end - start, &stated_capacity, &objects, options)?,
            jobs: runs::jobs(&runs),
            incomplete_until: incomplete_until.filter(|until| *until > start),
            rows: RowCounts { rows, skipped, outside_window, repeated, without_outcome },
            source,
            runs,
            start,
            end,
            warnings,
        })
    }

    /// The times of the log's first and last entries.
    pub fn span(&self) -> Range<Time> {
        self.start..self.end
    }

    /// Gives every entry of the log to `write`, in order.
    pub fn write(self, mut write: impl FnMut(Entry) -> store::Result<()>) -> store::Result<LoadSummary> {
        timeline::write(&self, &mut write)?;
        let runs = || self.runs.iter();
        let later_runs = self.jobs.iter().flat_map(|job| self.runs[job.clone()].windows(2));
        Ok(LoadSummary {
            from: self.source.from.unwrap_or(self.start),
            to: self.end,
            scheduler: self.source.scheduler.as_deref().map(Into::into),
            jobs: self.jobs.len(),
            unfinished: runs().filter(|run| run.end.is_none()).count(),
            preemptions: runs().filter(|run| run.state == RecordedState::Preempted && run.start.is_some()).count(),
            requeues: later_runs.filter(|pair| !runs::is_resize(&pair[0], &pair[1])).count(),
            accounts: runs().map(|run| &run.queue).collect::<BTreeSet<_>>().len(),
            users: runs().filter_map(|run| run.user.as_deref()).collect::<BTreeSet<_>>().len(),
            has_weights: has_weights(self.cluster.objects.iter()),
            capacity: self.cluster.capacity,
            incomplete_until: self.incomplete_until.filter(|_| self.source.from.is_none()),
            rows: self.rows,
            warnings: self.warnings,
        })
    }
}

/// Where files have times of eligibility, a job that has none and never started was held to the last.
fn mark_never_eligible(runs: &mut [RecordedJob]) {
    if runs.iter().any(|run| run.eligible.is_some()) {
        for run in runs.iter_mut().filter(|run| run.start.is_none()) {
            run.eligible.get_or_insert(steps::NEVER);
        }
    }
}

/// The first and the last time of some rows and their window.
fn span(runs: &[RecordedJob], options: &LoadOptions) -> Result<(Time, Time), Invalid> {
    match (runs.iter().map(|run| run.submit).min(), runs.iter().map(runs::last_time).max()) {
        (Some(first), Some(last)) => {
            let end = options.to.unwrap_or(last);
            Ok(options.from.map_or((first, end), |from| (first.min(from), end.max(from))))
        }
        _ => Err(Invalid("no job lies between --from and --to".into())),
    }
}

fn first_end(runs: &[RecordedJob]) -> Option<Time> {
    runs.iter().filter_map(|run| run.end).min()
}

/// The source of two loads together. The window is that of the one which begins first.
fn combined(a: LoadedHistory, a_runs: &[RecordedJob], b: LoadedHistory, b_runs: &[RecordedJob]) -> LoadedHistory {
    let begins = |source: &LoadedHistory, runs| source.from.or(first_end(runs)).unwrap_or(steps::NEVER);
    let from = if begins(&a, a_runs) <= begins(&b, b_runs) { a.from } else { b.from };
    LoadedHistory { scheduler: a.scheduler.filter(|name| b.scheduler.as_ref() == Some(name)), from }
}
