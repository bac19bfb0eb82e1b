//! Turns each record of a trace into a job, or into the reason why it is left out.

use std::collections::HashMap;

use csv::StringRecord;

use super::{
    DecimalMark, TraceCell, TraceFormat, TraceJob, TraceOptions,
    columns::{AmountColumn, DurationColumns},
    numbers::tres_amount,
    table::TraceTable,
    times::TimeReader,
};
use crate::model::{Amount, Invalid, Millis, Quantity, QueueName, ResourceName, Time, quoted};

/// The queue of the rows that name none.
const NO_QUEUE: &str = "none";
/// What Slurm writes in place of a job's own time limit.
const NO_LIMIT: [&str; 4] = ["UNLIMITED", "INFINITE", "Partition_Limit", "INVALID"];
/// Leaves room for the suffix that makes a name unique.
const MAX_NAME_BYTES: usize = 200;

/// The rows of a trace, sorted by what became of them. A row that is left out is a reason and a place in the file.
#[derive(Default)]
pub(super) struct ParsedRows {
    pub jobs: Vec<TraceJob>,
    pub skipped: Vec<(String, String)>,
    pub unreadable: Vec<(String, String)>,
}

/// Why a row yields no job.
enum SkipReason {
    NotAJob(&'static str),
    UnreadableCell { column: usize, expected: &'static str },
    TooManyCells,
}

/// Reads every record. Fails only if the file's numbers or times could be read in two ways.
pub(super) fn read(table: &TraceTable, options: &TraceOptions) -> Result<ParsedRows, Invalid> {
    let mark = match options.decimal_mark {
        Some(mark) => mark,
        None => detect_decimal_mark(table)?,
    };
    let submit_times: Vec<_> = known_cells(table, table.columns.submit).collect();
    let times = TimeReader::new(&submit_times, options.time_format.as_deref(), &options.zone, mark, table.epoch)?;
    drop(submit_times);

    let mut reader = RowReader { table, mark, times, queue_names: HashMap::new() };
    let mut rows = ParsedRows::default();
    for (line, record) in &table.records {
        match reader.read_job(*line, record) {
            Ok(job) => rows.jobs.push(job),
            Err(SkipReason::NotAJob(reason)) => rows.skipped.push((reason.into(), format!("line {line}"))),
            Err(SkipReason::TooManyCells) => {
                rows.unreadable.push(("it has more cells than the header".into(), format!("line {line}")));
            }
            Err(SkipReason::UnreadableCell { column, expected }) => {
                let reason = format!("its {} is not {expected}", quoted(cell(&table.header, column)));
                rows.unreadable.push((reason, format!("line {line}: {}", quoted(cell(record, column)))));
            }
        }
    }
    Ok(rows)
}

/// Judges the decimal mark by all the columns that may hold numbers.
fn detect_decimal_mark(table: &TraceTable) -> Result<DecimalMark, Invalid> {
    let mut numeric_columns = Vec::new();
    for (_, columns) in &table.columns.resources {
        numeric_columns.extend(columns.iter().map(|column| column.index));
    }
    if let DurationColumns::Elapsed(column) = table.columns.duration {
        numeric_columns.push(column);
    }
    numeric_columns.push(table.columns.submit);
    DecimalMark::detect(numeric_columns.into_iter().flat_map(|column| known_cells(table, column)), table.separator)
}

/// The cells of a column that have a value.
fn known_cells(table: &TraceTable, column: usize) -> impl Iterator<Item = TraceCell<'_>> {
    let cells = table.records.iter().map(move |(line, record)| TraceCell { line: *line, text: cell(record, column) });
    cells.filter(|cell| !is_unknown(cell.text))
}

/// Reads the records of one table, once the forms of its numbers and times are settled.
struct RowReader<'a> {
    table: &'a TraceTable,
    mark: DecimalMark,
    times: TimeReader,
    /// A cache of `to_valid_name`, by the text of the cell.
    queue_names: HashMap<&'a str, Option<QueueName>>,
}

impl<'a> RowReader<'a> {
    fn read_job(&mut self, line: u64, record: &'a StringRecord) -> Result<TraceJob, SkipReason> {
        let TraceTable { columns, header, format, .. } = self.table;
        // An unquoted separator in one cell has moved all the cells after it.
        if *format == TraceFormat::Csv && record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(SkipReason::TooManyCells);
        }
        if columns.job_id.is_some_and(|column| cell(record, column).contains('.')) {
            return Err(SkipReason::NotAJob("it is a step of a job"));
        }
        let Some(submit) = self.time(record, columns.submit)? else {
            return Err(SkipReason::NotAJob("it has no time of submission"));
        };
        let Some(duration) = self.duration(record)?.filter(|duration| *duration > Millis::ZERO) else {
            return Err(SkipReason::NotAJob("it has no running time"));
        };
        let requests = self.requests(record)?;
        if requests.is_empty() {
            return Err(SkipReason::NotAJob("it asks for none of the resources that have quota"));
        }
        let priority = self.priority(record)?;
        let queue = self.queue(record)?;
        let name = columns.name.and_then(|column| to_valid_name(cell(record, column)));
        // A job that overran its limit a little, as Slurm lets it, must still run as long as it did.
        let max_run_time = self.max_run_time(record)?.map(|limit| limit.max(duration));
        Ok(TraceJob { line, submit, duration, max_run_time, queue, name, priority, requests })
    }

    fn time(&self, record: &StringRecord, column: usize) -> Result<Option<Time>, SkipReason> {
        let expected = "a time in the form that was found or that --time-format gives";
        read_cell(record, column, expected, |cell| self.times.read(cell))
    }

    fn duration(&self, record: &StringRecord) -> Result<Option<Millis>, SkipReason> {
        match self.table.columns.duration {
            DurationColumns::Elapsed(column) => {
                read_cell(record, column, "a duration", |cell| self.mark.duration(cell))
            }
            DurationColumns::Between { start, end } => match (self.time(record, start)?, self.time(record, end)?) {
                (Some(start), Some(end)) => Ok(Some(end - start)),
                _ => Ok(None),
            },
        }
    }

    fn max_run_time(&self, record: &StringRecord) -> Result<Option<Millis>, SkipReason> {
        let Some(column) = self.table.columns.max_run_time else { return Ok(None) };
        if NO_LIMIT.iter().any(|word| cell(record, column).eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let limit = read_cell(record, column, "a duration", |cell| self.mark.duration(cell))?;
        Ok(limit.filter(|limit| *limit > Millis::ZERO))
    }

    fn requests(&self, record: &StringRecord) -> Result<Vec<(ResourceName, Amount)>, SkipReason> {
        let mut requests = Vec::new();
        for (resource, columns) in &self.table.columns.resources {
            let amount = self.quantity(record, resource, columns)?.amount(resource);
            if amount > 0 {
                requests.push((resource.clone(), amount));
            }
        }
        Ok(requests)
    }

    /// The quantity in the first of the columns that has a value, or else zero.
    fn quantity(
        &self,
        record: &StringRecord,
        resource: &ResourceName,
        columns: &[AmountColumn],
    ) -> Result<Quantity, SkipReason> {
        for AmountColumn { index, tres_key } in columns {
            let read = |cell: &str| {
                if cell.contains('=') {
                    tres_amount(cell, tres_key)
                } else if self.table.format == TraceFormat::Sacct {
                    // sacct shortens 2048 to 2K, as it does in a TRES list.
                    tres_amount(&format!("{tres_key}={cell}"), tres_key)
                } else {
                    self.mark.quantity(cell)
                }
            };
            if let Some(quantity) = read_cell(record, *index, "an amount", read)? {
                if quantity.is_fraction_of_device(resource) {
                    return Err(SkipReason::UnreadableCell { column: *index, expected: "a whole number of devices" });
                }
                return Ok(quantity);
            }
        }
        Ok(Quantity::ZERO)
    }

    fn priority(&self, record: &StringRecord) -> Result<Option<i32>, SkipReason> {
        let Some(column) = self.table.columns.priority else { return Ok(None) };
        read_cell(record, column, "a 32-bit whole number", |cell| {
            let number = self.mark.number(cell)?;
            let priority = number as i32;
            (f64::from(priority) == number).then_some(priority)
        })
    }

    fn queue(&mut self, record: &'a StringRecord) -> Result<QueueName, SkipReason> {
        let Some(column) = self.table.columns.queue.filter(|column| !cell(record, *column).is_empty()) else {
            return Ok(QueueName::trusted(NO_QUEUE));
        };
        let text = cell(record, column);
        let name = self.queue_names.entry(text).or_insert_with(|| to_valid_name(text).map(QueueName::trusted));
        name.clone().ok_or(SkipReason::UnreadableCell { column, expected: "a name" })
    }
}

/// The text of a cell. A short record has empty cells at its end.
fn cell(record: &StringRecord, column: usize) -> &str {
    record.get(column).unwrap_or("")
}

fn is_unknown(cell: &str) -> bool {
    ["", "unknown", "none", "null", "n/a", "na", "nan", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Reads a cell with `read`. `Ok(None)` if the cell says that its value is unknown.
fn read_cell<T>(
    record: &StringRecord,
    column: usize,
    expected: &'static str,
    read: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, SkipReason> {
    let text = cell(record, column);
    if is_unknown(text) {
        return Ok(None);
    }
    read(text).map(Some).ok_or(SkipReason::UnreadableCell { column, expected })
}

/// The nearest valid name: `Team_A` becomes `team-a`. Letters beyond ASCII become their code, so names stay distinct.
fn to_valid_name(text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    if lower.len() <= MAX_NAME_BYTES && lower.parse::<QueueName>().is_ok() {
        return Some(lower);
    }
    let spell = |c: char| if c.is_ascii() { c.to_string() } else { format!("u{:x}", u32::from(c)) };
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let ascii_words: Vec<String> = words.map(|word| word.chars().map(spell).collect()).collect();
    let mut name = ascii_words.join("-");
    name.truncate(MAX_NAME_BYTES);
    let name = name.trim_end_matches('-');
    (!name.is_empty()).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_with_a_letter_or_a_digit_becomes_a_valid_name() {
        for (text, expected) in
            [("team.a", Some("team.a")), (" Team_A!", Some("team-a")), ("Zoë", Some("zoueb")), ("***", None)]
        {
            assert_eq!(to_valid_name(text).as_deref(), expected);
        }
        assert_eq!(to_valid_name(&"x".repeat(300)), Some("x".repeat(MAX_NAME_BYTES)));
    }
}
