//! Turns records into jobs, or into the reason why one is none.

use std::collections::HashMap;

use csv::StringRecord;

use super::{
    DecimalMark, Format, Row, TraceOptions,
    columns::{Length, Source},
    numbers::tres,
    table::Table,
    times::TimeReader,
};
use crate::model::{Invalid, Millis, Quantity, QueueName, Time, quoted};

/// The queue of rows that name none.
const NO_QUEUE: &str = "none";

pub(super) struct Rows {
    pub jobs: Vec<Row>,
    /// Each with a reason and a place.
    pub skipped: Vec<(String, String)>,
    pub unreadable: Vec<(String, String)>,
}

enum Skip {
    NoJob(&'static str),
    Unreadable { column: usize, wanted: &'static str },
    Ragged,
}

struct Reader<'a> {
    table: &'a Table,
    mark: DecimalMark,
    times: TimeReader,
    queues: HashMap<&'a str, Option<QueueName>>,
}

fn cell(record: &StringRecord, column: usize) -> &str {
    record.get(column).unwrap_or("")
}

fn is_unknown(cell: &str) -> bool {
    ["", "unknown", "none", "null", "n/a", "na", "nan", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub(super) fn read(table: &Table, options: &TraceOptions) -> Result<Rows, Invalid> {
    let columns = &table.columns;
    let cells = |column: usize| {
        table
            .records
            .iter()
            .map(move |(line, record)| (*line, cell(record, column)))
            .filter(|(_, cell)| !is_unknown(cell))
    };
    let duration = match columns.duration {
        Length::Column(column) => Some(column),
        Length::Between { .. } => None,
    };
    let numeric = columns
        .resources
        .iter()
        .flat_map(|(_, sources)| sources)
        .map(|source| source.column)
        .chain(duration)
        .chain([columns.submit]);
    let mark =
        options.decimal_mark.map_or_else(|| DecimalMark::of_file(numeric.flat_map(cells), table.separator), Ok)?;
    let times = TimeReader::new(
        &cells(columns.submit).collect::<Vec<_>>(),
        options.time_format.as_deref(),
        &options.zone,
        mark,
        table.epoch,
    )?;

    let mut reader = Reader { table, mark, times, queues: HashMap::new() };
    let mut rows = Rows { jobs: Vec::new(), skipped: Vec::new(), unreadable: Vec::new() };
    for (line, record) in &table.records {
        match reader.row(*line, record) {
            Ok(job) => rows.jobs.push(job),
            Err(Skip::NoJob(reason)) => rows.skipped.push((reason.into(), format!("line {line}"))),
            Err(Skip::Ragged) => {
                rows.unreadable.push(("it has more cells than the header".into(), format!("line {line}")));
            }
            Err(Skip::Unreadable { column, wanted }) => {
                let reason = format!("its {} is not {wanted}", quoted(cell(&table.header, column)));
                rows.unreadable.push((reason, format!("line {line}: {}", quoted(cell(record, column)))));
            }
        }
    }
    Ok(rows)
}

impl<'a> Reader<'a> {
    fn row(&mut self, line: u64, record: &'a StringRecord) -> Result<Row, Skip> {
        let Table { columns, header, format, .. } = self.table;
        // An unquoted separator in one cell has moved all the others.
        if *format == Format::Csv && record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(Skip::Ragged);
        }
        if columns.job_id.is_some_and(|column| cell(record, column).contains('.')) {
            return Err(Skip::NoJob("it is a step of a job"));
        }
        let submit = self.time(record, columns.submit)?.ok_or(Skip::NoJob("it has no time of submission"))?;
        let duration = match columns.duration {
            Length::Column(column) => parse(record, column, "a duration", |cell| self.mark.duration(cell))?,
            Length::Between { start, end } => {
                self.time(record, start)?.zip(self.time(record, end)?).map(|(start, end)| end - start)
            }
        };
        let duration =
            duration.filter(|duration| *duration > Millis::ZERO).ok_or(Skip::NoJob("it has no running time"))?;
        let mut requests = Vec::new();
        for (resource, sources) in &columns.resources {
            let amount = self.quantity(record, sources)?.amount(resource);
            requests.extend((amount > 0).then(|| (resource.clone(), amount)));
        }
        if requests.is_empty() {
            return Err(Skip::NoJob("it asks for none of the resources that have quota"));
        }
        let whole = |cell: &str| {
            self.mark.number(cell).filter(|number| f64::from(*number as i32) == *number).map(|number| number as i32)
        };
        let priority =
            columns.priority.map(|column| parse(record, column, "a 32-bit whole number", whole)).transpose()?.flatten();
        let name = columns.name.and_then(|column| as_name(cell(record, column)));
        Ok(Row { line, submit, duration, queue: self.queue(record)?, name, priority, requests })
    }

    fn time(&self, record: &StringRecord, column: usize) -> Result<Option<Time>, Skip> {
        parse(record, column, "a time in the form that was found or that --time-format gives", |cell| {
            self.times.read(cell)
        })
    }

    fn quantity(&self, record: &StringRecord, sources: &[Source]) -> Result<Quantity, Skip> {
        let Some(Source { column, key }) = sources.iter().find(|source| !is_unknown(cell(record, source.column)))
        else {
            return Ok(Quantity::ZERO);
        };
        let read = |cell: &str| match self.table.format {
            _ if cell.contains('=') => tres(cell, key),
            // sacct shortens 2048 to 2K.
            Format::Sacct => tres(&format!("{key}={cell}"), key),
            _ => self.mark.quantity(cell),
        };
        Ok(parse(record, *column, "an amount", read)?.unwrap_or_default())
    }

    fn queue(&mut self, record: &'a StringRecord) -> Result<QueueName, Skip> {
        let Some(column) = self.table.columns.queue.filter(|column| !cell(record, *column).is_empty()) else {
            return Ok(QueueName::trusted(NO_QUEUE));
        };
        let name =
            self.queues.entry(cell(record, column)).or_insert_with_key(|text| as_name(text).map(QueueName::trusted));
        name.clone().ok_or(Skip::Unreadable { column, wanted: "a name" })
    }
}

/// `None` for a cell that says that its value is unknown.
fn parse<T>(
    record: &StringRecord,
    column: usize,
    wanted: &'static str,
    read: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, Skip> {
    let cell = cell(record, column);
    if is_unknown(cell) { Ok(None) } else { read(cell).map(Some).ok_or(Skip::Unreadable { column, wanted }) }
}

/// The nearest valid name: `Team_A` becomes `team-a`. Letters beyond ASCII become their code, so names stay apart.
fn as_name(text: &str) -> Option<String> {
    let lower = text.to_lowercase();
    if lower.len() <= 200 && lower.parse::<QueueName>().is_ok() {
        return Some(lower);
    }
    let spell = |c: char| if c.is_ascii() { c.to_string() } else { format!("u{:x}", u32::from(c)) };
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.map(|word| word.chars().map(spell).collect::<String>()).collect::<Vec<_>>().join("-");
    name.truncate(200);
    Some(name.trim_end_matches('-').to_owned()).filter(|name| !name.is_empty())
}
