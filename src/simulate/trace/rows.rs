//! Turns each row of a trace into a job, or into the reason why it is left out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Purpose, RecordedJob, RecordedState, TraceFormat,
    columns::{AmountColumn, ColumnLayout, DurationColumn},
    default_columns::is_gpu,
    names::to_valid_name,
    numbers::{gres_amount, slurm_quantity, tres_amount},
    reading::SurveyedFile,
    records::Splitting,
    table::Row,
    units::Measure,
};
use crate::model::{Amount, Millis, Quantity, QueueName, ResourceName, Time, quoted};

/// The queue of the rows that name none.
pub(super) const NO_QUEUE: &str = "none";
/// What Slurm writes in place of a job's own time limit.
const NO_LIMIT: [&str; 4] = ["UNLIMITED", "INFINITE", "Partition_Limit", "INVALID"];
/// No job asks for fewer bytes of memory, so a smaller number is in some other unit.
const LEAST_PLAUSIBLE_BYTES: f64 = (1 << 20) as f64;
const GPU_FRACTION: &str = "gres/shard and gres/mps are fractions of a GPU, and are not counted";

/// Why a row yields no job.
pub(super) enum SkipReason {
    NotAJob(&'static str),
    Unreadable(&'static str),
    UnreadableCell {
        column: usize,
        expected: &'static str,
    },
    /// The whole file cannot be read until the user answers this.
    Question(String),
}

/// When a job held its resources.
struct Run {
    start: Option<Time>,
    end: Option<Time>,
}

/// Reads the rows of one file, once the forms of its numbers and times are settled.
pub(super) struct RowReader<'a> {
    file: &'a SurveyedFile<'a>,
    columns: &'a ColumnLayout,
    format: TraceFormat,
    purpose: &'a Purpose,
    queues: &'a HashMap<String, QueueName>,
    has_several_clusters: bool,
    /// One copy of each user, partition and QOS.
    labels: HashSet<Arc<str>>,
    /// The numbers of the jobs of an SWF log that have had their summary line.
    summarized: HashSet<u64>,
    /// What the user should know about the last job.
    pub remarks: Vec<&'static str>,
}

impl<'a> RowReader<'a> {
    pub fn new(
        file: &'a SurveyedFile<'a>,
        purpose: &'a Purpose,
        queues: &'a HashMap<String, QueueName>,
        has_several_clusters: bool,
    ) -> Self {
        let (columns, format) = (&file.table.columns, file.table.format);
        let (labels, summarized, remarks) = Default::default();
        Self { file, columns, format, purpose, queues, has_several_clusters, labels, summarized, remarks }
    }

    pub fn read_job(&mut self, row: Row<'_>) -> Result<RecordedJob, SkipReason> {
        let columns = self.columns;
        self.remarks.clear();
        self.check_is_job(row)?;
        let Some(mut submit) = self.time(row, Some(columns.submit))? else {
            return Err(SkipReason::NotAJob("it has no time of submission"));
        };
        let eligible = self.time(row, columns.eligible)?;
        let state = self.state(row);
        let Run { start, end } = match self.purpose {
            Purpose::Simulation(_) => self.run_to_simulate(row, submit.max(eligible.unwrap_or(submit)))?,
            Purpose::History => self.recorded_run(row, submit, state)?,
        };
        let stopped_waiting = start.or(end);
        if let Some(time) = stopped_waiting.filter(|time| *time < submit && matches!(self.purpose, Purpose::History)) {
            self.remarks.push("a job that starts before it was submitted counts as submitted at its start");
            submit = time;
        }
        let requests = self.requests(row)?;
        if requests.is_empty() && matches!(self.purpose, Purpose::Simulation(_)) {
            return Err(if self.remarks.contains(&GPU_FRACTION) {
                SkipReason::Unreadable("it asks only for gres/shard or gres/mps, which are fractions of a GPU")
            } else {
                SkipReason::NotAJob("it asks for none of the resources that have quota")
            });
        }
        if row.is_short {
            self.remarks.push("a row with fewer cells than the header is taken to lack the last ones");
        }
        // A job that overran its limit a little, as Slurm lets it, must still run as long as it did.
        let running_time = start.zip(end).map_or(Millis::ZERO, |(start, end)| end - start);
        Ok(RecordedJob {
            line: row.line,
            id: self.id(row),
            name: columns.name.and_then(|column| to_valid_name(row.cell(column))),
            submit,
            eligible: eligible.map(|time| time.min(stopped_waiting.unwrap_or(time)).max(submit)),
            start,
            end,
            running_until: match start.filter(|_| end.is_none()) {
                Some(start) => self.duration(row, columns.duration)?.map(|elapsed| start + elapsed),
                None => None,
            },
            state: if end.is_none() { RecordedState::Unfinished } else { state },
            priority: self.priority(row)?,
            queue: self.queue(row)?,
            user: self.label(row, columns.user),
            partition: self.label(row, columns.partition),
            qos: self.label(row, columns.qos),
            max_run_time: self.max_run_time(row)?.map(|limit| limit.max(running_time)),
            requests,
        })
    }

    /// The two halves of an id such as `7+1`, which Slurm gives to a component of a heterogeneous job.
    pub fn heterogeneous_id<'r>(&self, row: Row<'r>) -> Option<(&'r str, &'r str)> {
        row.cell(self.columns.slurm_id?).split_once('+')
    }

    fn check_is_job(&mut self, row: Row<'_>) -> Result<(), SkipReason> {
        if row.is_shifted {
            return Err(SkipReason::Unreadable("it has more cells than the header"));
        }
        if self.format == TraceFormat::Sacct && self.is_step(row) {
            return Err(SkipReason::NotAJob("it is a step of a job"));
        }
        if self.format == TraceFormat::Swf && self.is_summarized_part(row) {
            return Err(SkipReason::NotAJob("it is a partial execution of a job that has a summary line"));
        }
        if matches!(self.file.table.splitting, Splitting::Aligned(_)) {
            // Two accounts that are cut short could pass for one.
            let is_cut = |column: &usize| row.cell(*column).ends_with('+') && Some(*column) != self.columns.state;
            let is_limit = |column: &usize| self.columns.max_run_time.is_some_and(|limit| limit.index == *column);
            if let Some(column) = self.columns.used().filter(|column| !is_limit(column)).find(is_cut) {
                let (name, text) = (self.file.table.column_name(column), quoted(row.cell(column)));
                let fix = "export the jobs again with sacct --parsable2";
                return Err(SkipReason::Question(format!("sacct has cut the {name} {text} short; {fix}")));
            }
        }
        Ok(())
    }

    fn is_step(&self, row: Row<'_>) -> bool {
        let columns = self.columns;
        if let Some(column) = columns.slurm_id {
            return row.cell(column).contains('.');
        }
        // Only a job has a user and a time limit.
        match columns.user.or(columns.max_run_time.map(|limit| limit.index)) {
            Some(column) => row.cell(column).is_empty(),
            None => columns.job_name.is_some_and(|column| matches!(row.cell(column), "batch" | "extern")),
        }
    }

    /// An SWF log has a summary line for a job that was swapped out, and then a line for each time that it ran.
    fn is_summarized_part(&mut self, row: Row<'_>) -> bool {
        let Some(number) = self.columns.id.and_then(|column| row.cell(column).parse().ok()) else { return false };
        if self.columns.state.is_some_and(|column| matches!(row.cell(column), "2" | "3" | "4")) {
            return self.summarized.contains(&number);
        }
        self.summarized.insert(number);
        false
    }

    /// A simulation needs only the running time. The start serves to tell one attempt from another.
    fn run_to_simulate(&self, row: Row<'_>, arrival: Time) -> Result<Run, SkipReason> {
        let start = self.time(row, self.columns.start);
        let (start, duration) = if self.columns.duration.is_some() {
            (start.unwrap_or(None), self.duration(row, self.columns.duration)?)
        } else {
            let start = start?;
            (start, start.zip(self.time_after(start, row, self.columns.end)?).map(|(start, end)| end - start))
        };
        if duration.is_some_and(|duration| duration < Millis::ZERO) {
            return Err(SkipReason::Unreadable("it ends before it starts"));
        }
        let Some(duration) = duration.filter(|duration| *duration > Millis::ZERO) else {
            return Err(SkipReason::NotAJob("it has no running time"));
        };
        let start = start.unwrap_or(arrival);
        Ok(Run { start: Some(start), end: Some(start + duration) })
    }

    fn recorded_run(&self, row: Row<'_>, submit: Time, state: RecordedState) -> Result<Run, SkipReason> {
        let columns = self.columns;
        let start = match columns.start {
            Some(_) => self.time_after(Some(submit), row, columns.start)?,
            None => self.duration(row, columns.wait)?.map(|wait| submit + wait),
        };
        let end = self.time_after(start, row, columns.end)?;
        let duration = self.duration(row, columns.duration)?;
        let has_run = duration.is_some_and(|duration| duration > Millis::ZERO)
            || start.zip(end).is_some_and(|(start, end)| start != end);
        let may_be_unfinished = state == RecordedState::Unfinished
            || (state == RecordedState::Unknown && self.format != TraceFormat::Swf && columns.end.is_some());

        if !has_run && (start.is_none() || self.was_never_placed(row, state, duration)) {
            let end = if may_be_unfinished { end } else { end.or(start).or(Some(submit)) };
            return Ok(Run { start: None, end });
        }
        let start = start.ok_or(SkipReason::Unreadable("it ran, but has no start time"))?;
        let end = match (end, duration) {
            // Local times repeat in the hour when the clocks go back, but Elapsed is right.
            (Some(end), Some(elapsed)) if self.format == TraceFormat::Sacct => Some(end.max(start + elapsed)),
            (Some(end), _) => Some(end),
            (None, _) if may_be_unfinished => None,
            (None, Some(duration)) => Some(start + duration),
            (None, None) => return Err(SkipReason::Unreadable("it has neither an end nor a running time")),
        };
        if end.is_some_and(|end| end < start) {
            return Err(SkipReason::Unreadable("it ends before it starts"));
        }
        Ok(Run { start: Some(start), end })
    }

    /// Whether the start of a job with no running time is only when it was cancelled, or when it is expected to start.
    fn was_never_placed(&self, row: Row<'_>, state: RecordedState, duration: Option<Millis>) -> bool {
        let says = |column: Option<usize>, text: &str| column.is_some_and(|it| row.cell(it).eq_ignore_ascii_case(text));
        match (self.format, self.columns.node_list) {
            _ if says(self.columns.state, "PENDING") => true,
            (TraceFormat::Sacct, Some(column)) => row.cell(column).starts_with("None"),
            (TraceFormat::Sacct, None) => state == RecordedState::Cancelled,
            _ => state == RecordedState::Cancelled && duration.is_none(),
        }
    }

    fn state(&self, row: Row<'_>) -> RecordedState {
        let text = self.columns.state.map_or("", |column| row.cell(column));
        match self.format {
            TraceFormat::Swf => RecordedState::from_swf_status(text),
            TraceFormat::Csv | TraceFormat::Sacct => RecordedState::from_word(text),
        }
    }

    fn id(&self, row: Row<'_>) -> Option<String> {
        let id = row.known(self.columns.id?)?;
        match self.columns.cluster.filter(|_| self.has_several_clusters) {
            Some(column) => Some(format!("{}-{id}", row.cell(column))),
            None => Some(id.into()),
        }
    }

    fn label(&mut self, row: Row<'_>, column: Option<usize>) -> Option<Arc<str>> {
        let text = Some(row.cell(column?)).filter(|text| !text.is_empty())?;
        if !self.labels.contains(text) {
            self.labels.insert(text.into());
        }
        self.labels.get(text).cloned()
    }

    fn time(&self, row: Row<'_>, column: Option<usize>) -> Result<Option<Time>, SkipReason> {
        let Some(column) = column else { return Ok(None) };
        let expected = "a time in the form that was found or that --time-format gives";
        read_cell(row, column, expected, |cell| self.file.times.read(cell))
    }

    fn time_after(
        &self,
        earlier: Option<Time>,
        row: Row<'_>,
        column: Option<usize>,
    ) -> Result<Option<Time>, SkipReason> {
        Ok(self.time(row, column)?.map(|time| self.file.times.after(earlier, time)))
    }

    fn duration(&self, row: Row<'_>, column: Option<DurationColumn>) -> Result<Option<Millis>, SkipReason> {
        let Some(DurationColumn { index, unit }) = column else { return Ok(None) };
        read_cell(row, index, "a duration", |cell| self.file.mark.duration(cell, unit))
    }

    fn max_run_time(&self, row: Row<'_>) -> Result<Option<Millis>, SkipReason> {
        let is_no_limit = |text: &str| text == "Partition+" || NO_LIMIT.iter().any(|it| text.eq_ignore_ascii_case(it));
        let column = self.columns.max_run_time.filter(|column| !is_no_limit(row.cell(column.index)));
        Ok(self.duration(row, column)?.filter(|limit| *limit > Millis::ZERO))
    }

    fn requests(&mut self, row: Row<'_>) -> Result<Vec<(ResourceName, Amount)>, SkipReason> {
        let mut requests = Vec::new();
        for (resource, columns) in &self.columns.resources {
            let amount = self.amount(row, resource, columns)?;
            if amount > 0 {
                // A million jobs are kept, so spare room in each adds up.
                requests.reserve_exact(1);
                requests.push((resource.clone(), amount));
            } else if is_gpu(resource.as_str()) && columns.iter().any(|it| has_gpu_fraction(row.cell(it.index))) {
                self.remarks.push(GPU_FRACTION);
            } else if columns.iter().any(|it| row.known(it.index).is_none() && !row.cell(it.index).is_empty()) {
                self.remarks.push("an amount that is not known counts as 0");
            }
        }
        Ok(requests)
    }

    /// The amount in the first of the columns that has more than zero. A job that never started was allocated nothing.
    fn amount(&self, row: Row<'_>, resource: &ResourceName, columns: &[AmountColumn]) -> Result<Amount, SkipReason> {
        for column in columns {
            let read = |cell: &str| self.quantity(cell, resource, column);
            let quantity = read_cell(row, column.index, "an amount", read)?.unwrap_or(Quantity::ZERO);
            if quantity == Quantity::ZERO {
                continue;
            }
            if quantity.is_fraction_of_device(resource) {
                return Err(SkipReason::UnreadableCell { column: column.index, expected: "a whole number of devices" });
            }
            self.check_unit(row, resource, column)?;
            let processors = column.per_processor.iter().find_map(|it| row.cell(*it).parse::<u32>().ok());
            return Ok(quantity.amount(resource).saturating_mul(processors.map_or(1, Amount::from)));
        }
        Ok(0)
    }

    fn quantity(&self, cell: &str, resource: &ResourceName, column: &AmountColumn) -> Option<Quantity> {
        if cell.contains('=') {
            tres_amount(cell, &column.tres_key)
        } else if column.is_gres {
            gres_amount(cell, &column.tres_key)
        } else if self.format == TraceFormat::Sacct && column.suffix.is_none() {
            // sacct shortens 2048 to 2K, as it does in a TRES list.
            slurm_quantity(cell)
        } else {
            self.file.mark.quantity(cell, column.suffix, Measure::of_resource(resource.as_str()))
        }
    }

    fn check_unit(&self, row: Row<'_>, resource: &ResourceName, column: &AmountColumn) -> Result<(), SkipReason> {
        let text = row.cell(column.index);
        let has_no_unit = resource.as_str() == "memory" && column.suffix.is_none();
        if has_no_unit && self.file.mark.number(text).is_some_and(|number| number < LEAST_PLAUSIBLE_BYTES) {
            let (name, units) = (self.file.table.column_name(column.index), Measure::Bytes.choices());
            let fix = format!("add --map {}, where UNIT is {units}", quoted(&format!("memory={name}:UNIT")));
            return Err(SkipReason::Question(format!("the memory {} has no unit; {fix}", quoted(text))));
        }
        Ok(())
    }

    fn priority(&self, row: Row<'_>) -> Result<Option<i32>, SkipReason> {
        let Some(column) = self.columns.priority else { return Ok(None) };
        read_cell(row, column, "a 32-bit whole number", |cell| {
            let number = self.file.mark.number(cell)?;
            let priority = number as i32;
            (f64::from(priority) == number).then_some(priority)
        })
    }

    fn queue(&self, row: Row<'_>) -> Result<QueueName, SkipReason> {
        let find = |spelling: &str| self.queues.get(spelling).cloned();
        match (&self.file.queue, self.columns.queue) {
            (Some(spelling), _) => {
                find(spelling).ok_or(SkipReason::Unreadable("its file's name has no letter or digit to name a queue"))
            }
            (None, Some(column)) if !row.cell(column).is_empty() => {
                find(row.cell(column)).ok_or(SkipReason::UnreadableCell { column, expected: "a name" })
            }
            (None, _) => Ok(QueueName::trusted(NO_QUEUE)),
        }
    }
}

fn has_gpu_fraction(tres: &str) -> bool {
    tres.contains("gres/shard") || tres.contains("gres/mps")
}

/// Reads a cell with `read`. `Ok(None)` if the cell says that its value is unknown.
fn read_cell<T>(
    row: Row<'_>,
    column: usize,
    expected: &'static str,
    read: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, SkipReason> {
    row.known(column).map(|text| read(text).ok_or(SkipReason::UnreadableCell { column, expected })).transpose()
}
