//! Reads some files in two passes: one to settle how each is written, and one to make the jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Purpose, QueueSource, RecordedHistory, RecordedJob, TraceCell, TraceFile, TraceFormat, TraceOptions,
    names::to_valid_name,
    numbers::{DecimalMark, MarkSurvey},
    rows::{NO_QUEUE, RowReader, SkipReason},
    table::{Row, TraceTable},
    times::TimeReader,
};
use crate::{
    api::ReasonCount,
    model::{Invalid, Millis, QueueName, Time, quoted},
};

const MAX_EXAMPLES: usize = 10;
const NO_START_TIMES: &str = "it records no start times, so it is not a history; play it with `fairlog simulate`, or \
                              name their column with --map start=COLUMN";

/// What the files hold.
pub(super) struct Reading {
    /// For a simulation, every job has a start and an end, which are its running time apart.
    pub history: RecordedHistory,
    /// The columns with values that tell what really happened, and that a simulation does not use.
    pub ignored_columns: Vec<String>,
}

/// What the first pass finds out about one file.
pub(super) struct SurveyedFile<'a> {
    pub table: TraceTable<'a>,
    pub mark: DecimalMark,
    pub times: TimeReader,
    /// The spelling of the queue of all its rows, if the options choose one.
    pub queue: Option<String>,
    rows: usize,
}

/// What the first pass finds out about all the files together.
#[derive(Default)]
struct Spellings {
    queues: BTreeSet<String>,
    clusters: BTreeSet<String>,
}

/// Reads every row. Fails if a file's columns are not found, if they could be read in two ways, or if no row is a job.
pub(super) fn read(files: &[TraceFile], options: &TraceOptions, purpose: &Purpose) -> Result<Reading, Invalid> {
    let mut spellings = Spellings::default();
    let mut surveyed = Vec::new();
    for file in files {
        surveyed.push(survey(file, options, purpose, &mut spellings).map_err(|error| file.error(error))?);
    }
    let format = surveyed.first().ok_or(Invalid("there is no file to read".into()))?.table.format;
    let mut warnings: Vec<String> = surveyed.iter().flat_map(missing_column_warnings).collect();
    let mut queue_names = options.queue_names.clone();
    let queues = queue_names.assign(&spellings.queues, &mut warnings);

    let rows = surveyed.iter().map(|file| file.rows).sum();
    let mut collector =
        Collector { jobs: Vec::with_capacity(rows), has_several_files: files.len() > 1, ..Collector::default() };
    for file in &surveyed {
        let reader = RowReader::new(file, purpose, &queues, spellings.clusters.len() > 1);
        collector.read_file(reader, &file.table, purpose).map_err(|error| file.table.file.error(error))?;
    }
    collector.drop_repeats(&surveyed);

    for ReasonCount { reason, count, examples } in collector.remarks.finish() {
        warnings.push(format!("{reason} (in {count} of the rows, such as {})", examples[0]));
    }
    let stated = surveyed.iter().filter_map(|file| file.table.stated_capacity.clone());
    let history = RecordedHistory {
        jobs: collector.jobs,
        queue_names,
        stated_capacity: stated.max_by_key(|capacity| capacity.amount).into_iter().collect(),
        format,
        rows,
        skipped: collector.skipped.finish(),
        unreadable: collector.unreadable.finish(),
        warnings,
    };
    if history.jobs.is_empty() {
        return Err(no_jobs_error(&history, files));
    }
    Ok(Reading { history, ignored_columns: collector.ignored_columns })
}

fn survey<'a>(
    file: &'a TraceFile,
    options: &TraceOptions,
    purpose: &Purpose,
    spellings: &mut Spellings,
) -> Result<SurveyedFile<'a>, Invalid> {
    let table = TraceTable::find(file, options, purpose)?;
    let columns = &table.columns;
    let numeric_columns = columns.numeric();
    let mut marks = MarkSurvey::new(table.separator());
    // One buffer for all the times of submission takes far less memory than a string for each.
    let mut submit_texts = String::new();
    let mut submit_spans = Vec::new();
    let mut has_starts = false;
    let rows = table.each_row(|row| {
        if row.is_shifted {
            return Ok(());
        }
        for text in numeric_columns.iter().filter_map(|column| row.known(*column)) {
            marks.add(TraceCell { line: row.line, text });
        }
        if let Some(text) = row.known(columns.submit) {
            submit_spans.push((row.line, submit_texts.len()..submit_texts.len() + text.len()));
            submit_texts.push_str(text);
        }
        note_spelling(&mut spellings.queues, row, columns.queue);
        note_spelling(&mut spellings.clusters, row, columns.cluster);
        has_starts = has_starts || columns.start_or_wait().is_some_and(|column| row.known(column).is_some());
        Ok(())
    })?;
    // sacct has the column even in a month in which no job started.
    let may_lack_starts = submit_spans.is_empty() || (table.format == TraceFormat::Sacct && columns.start.is_some());
    if matches!(purpose, Purpose::History) && !has_starts && !may_lack_starts {
        return Err(Invalid(NO_START_TIMES.into()));
    }
    let mark = options.decimal_mark.map_or_else(|| marks.finish(), Ok)?;
    let cells: Vec<_> =
        submit_spans.into_iter().map(|(line, span)| TraceCell { line, text: &submit_texts[span] }).collect();
    let times = TimeReader::new(&cells, options.time_format.as_deref(), &options.zone, mark, table.epoch)?;
    let queue = match &options.queue {
        QueueSource::Column => None,
        QueueSource::Constant(queue) => Some(queue.to_string()),
        QueueSource::FileName => Some(file.stem()),
    };
    spellings.queues.extend(queue.clone());
    Ok(SurveyedFile { table, mark, times, queue, rows })
}

fn note_spelling(spellings: &mut BTreeSet<String>, row: Row<'_>, column: Option<usize>) {
    if let Some(text) = column.map(|column| row.cell(column)).filter(|text| !text.is_empty())
        && !spellings.contains(text)
    {
        spellings.insert(text.into());
    }
}

fn missing_column_warnings(SurveyedFile { table, queue, .. }: &SurveyedFile<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    let path = table.file.path();
    if table.columns.queue.is_none() && queue.is_none() {
        let fix = "choose with --map queue=COLUMN, --queue NAME or --queue-from-file-name";
        warnings.push(format!("{path} has no column for queue, so all its jobs are in the queue {NO_QUEUE}; {fix}"));
    }
    if table.format == TraceFormat::Sacct && table.columns.id.is_none() {
        let fix = "export it with JobID, or with --allocations";
        warnings.push(format!("{path} has no JobID, so some steps of jobs may count as jobs; {fix}"));
    }
    warnings
}

fn no_jobs_error(history: &RecordedHistory, files: &[TraceFile]) -> Invalid {
    let whose = if files.len() == 1 { "its" } else { "their" };
    let paths: Vec<String> = files.iter().map(|file| file.path().to_string()).collect();
    let mut message = format!("{}: none of {whose} {} rows is a usable job", paths.join(", "), history.rows);
    if let Some(commonest) = history.skipped.iter().chain(&history.unreadable).max_by_key(|counted| counted.count) {
        message += &format!("; most often, {} ({})", commonest.reason, commonest.examples[0]);
    }
    Invalid(message)
}

/// Sorts the rows of the second pass by what becomes of them.
#[derive(Default)]
struct Collector {
    jobs: Vec<RecordedJob>,
    /// For each file, how many jobs there are up to its end.
    file_ends: Vec<usize>,
    has_several_files: bool,
    skipped: Tally,
    unreadable: Tally,
    remarks: Tally,
    ignored_columns: Vec<String>,
}

/// What the components of a heterogeneous job have in common, if they can be one workload.
type GangKey = (String, QueueName, Time, Option<Time>, Option<Time>);

impl Collector {
    fn read_file(
        &mut self,
        mut reader: RowReader<'_>,
        table: &TraceTable<'_>,
        purpose: &Purpose,
    ) -> Result<(), Invalid> {
        let file = self.has_several_files.then_some(table.file);
        let stem = file.and_then(|file| to_valid_name(&file.stem()));
        let mut unseen_outcomes = table.columns.outcomes();
        let mut gangs = HashMap::<GangKey, (usize, Vec<String>)>::new();
        table.each_row(|row| {
            let place = || place(file, row.line);
            let mut job = match reader.read_job(row) {
                Ok(job) => job,
                Err(reason) => return self.leave_out(reason, table, row, place()),
            };
            for remark in reader.remarks.drain(..) {
                self.remarks.add(remark, place);
            }
            for column in unseen_outcomes.extract_if(.., |column| row.known(*column).is_some()) {
                let name = table.column_name(column).to_owned();
                if matches!(purpose, Purpose::Simulation(_)) && !self.ignored_columns.contains(&name) {
                    self.ignored_columns.push(name);
                }
            }
            if let (None, Some(stem)) = (&job.name, &stem) {
                job.name = Some(format!("{stem}-line-{}", row.line));
            }
            if let Some((leader, component)) = reader.heterogeneous_id(row) {
                let key = (leader.to_owned(), job.queue.clone(), job.submit, job.start, job.end);
                let (index, components) = gangs.entry(key).or_insert((self.jobs.len(), Vec::new()));
                let is_repeated = components.iter().any(|seen| seen == component);
                components.push(component.into());
                if let Some(gang) = self.jobs.get_mut(*index) {
                    if !is_repeated {
                        add_component(gang, job, leader);
                    }
                    self.skipped.add(if is_repeated { REPEATED } else { COMPONENT }, place);
                    return Ok(());
                }
            }
            self.jobs.push(job);
            Ok(())
        })?;
        self.file_ends.push(self.jobs.len());
        Ok(())
    }

    fn leave_out(
        &mut self,
        reason: SkipReason,
        table: &TraceTable<'_>,
        row: Row<'_>,
        place: String,
    ) -> Result<(), Invalid> {
        match reason {
            SkipReason::NotAJob(reason) => self.skipped.add(reason, || place),
            SkipReason::Unreadable(reason) => self.unreadable.add(reason, || place),
            SkipReason::UnreadableCell { column, expected } => {
                let reason = format!("its {} is not {expected}", quoted(table.column_name(column)));
                self.unreadable.add(&reason, || format!("{place}: {}", quoted(row.cell(column))));
            }
            SkipReason::Question(question) => return Err(Invalid(format!("line {}: {question}", row.line))),
        }
        Ok(())
    }

    /// Keeps the most complete record of each attempt that several exports have.
    fn drop_repeats(&mut self, files: &[SurveyedFile<'_>]) {
        let jobs = &self.jobs;
        let file_of = |index: usize| self.file_ends.partition_point(|end| *end <= index);
        let submission = |index: usize| (jobs[index].submit, &jobs[index].id, &jobs[index].queue);
        let run = |index: usize| (jobs[index].start, jobs[index].end);
        let mut order: Vec<usize> = (0..jobs.len()).filter(|index| jobs[*index].id.is_some()).collect();
        // A record that knows less comes right before one that knows more.
        order.sort_by(|a, b| (submission(*a), run(*a)).cmp(&(submission(*b), run(*b))));
        let mut is_repeat = vec![false; jobs.len()];
        for (&index, &next) in order.iter().zip(order.iter().skip(1)) {
            let is_same_attempt =
                submission(index) == submission(next) && (run(index) == (None, None) || run(index).0 == run(next).0);
            let table = &files[file_of(index)].table;
            // Within one file, only Slurm's ids are known to name one job each.
            if is_same_attempt && (table.format == TraceFormat::Sacct || file_of(index) != file_of(next)) {
                is_repeat[index] = true;
                self.skipped.add(REPEATED, || place(self.has_several_files.then_some(table.file), jobs[index].line));
            }
        }
        let mut is_repeat = is_repeat.into_iter();
        self.jobs.retain(|_| is_repeat.next() == Some(false));
    }
}

const REPEATED: &str = "another row has the same job";
const COMPONENT: &str = "it is a component of a heterogeneous job, and counts in that job";

fn add_component(gang: &mut RecordedJob, component: RecordedJob, leader: &str) {
    if gang.name.as_ref().is_some_and(|name| name.starts_with(&format!("{leader}-"))) {
        gang.name = to_valid_name(leader);
    }
    gang.max_run_time = gang.max_run_time.zip(component.max_run_time).map(|(one, other)| Millis::max(one, other));
    for (resource, amount) in component.requests {
        match gang.requests.iter_mut().find(|(held, _)| *held == resource) {
            Some((_, total)) => *total = total.saturating_add(amount),
            None => gang.requests.push((resource, amount)),
        }
    }
    gang.requests.sort();
}

fn place(file: Option<&TraceFile>, line: u64) -> String {
    match file {
        Some(file) => format!("{} line {line}", file.path()),
        None => format!("line {line}"),
    }
}

/// Counts rows by reason, and keeps only the first examples of each.
#[derive(Default)]
struct Tally(BTreeMap<String, (usize, Vec<String>)>);

impl Tally {
    fn add(&mut self, reason: &str, example: impl FnOnce() -> String) {
        let (count, examples) = self.0.entry(reason.into()).or_default();
        *count += 1;
        if examples.len() < MAX_EXAMPLES {
            examples.push(example());
        }
    }

    /// The commonest reason comes first.
    fn finish(self) -> Vec<ReasonCount> {
        let mut counts: Vec<_> =
            self.0.into_iter().map(|(reason, (count, examples))| ReasonCount { reason, count, examples }).collect();
        counts.sort_by_key(|counted| std::cmp::Reverse(counted.count));
        counts
    }
}
