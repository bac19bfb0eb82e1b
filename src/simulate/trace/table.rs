//! Splits a trace into records, and finds its header.

use std::collections::BTreeSet;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Format, MAX_TRACE_ROWS, TraceOptions, columns::Columns};
use crate::{
    model::{Invalid, ResourceName, Time},
    simulate::script::DEFAULT_START,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a header may stand, under titles and notes.
const MAX_PREAMBLE: usize = 100;
const SWF_FIELDS: [&str; 18] = [
    "job",
    "submit",
    "wait",
    "run",
    "processors",
    "cpuTime",
    "memory",
    "requestedProcessors",
    "requestedTime",
    "requestedMemory",
    "status",
    "user",
    "group",
    "application",
    "queue",
    "partition",
    "precedingJob",
    "thinkTime",
];

pub(super) struct Table {
    pub format: Format,
    pub separator: u8,
    pub columns: Columns,
    pub header: StringRecord,
    /// What a time given in seconds counts from.
    pub epoch: Time,
    /// With their lines.
    pub records: Vec<(u64, StringRecord)>,
}

impl Table {
    pub fn read(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        let first = text.lines().map(str::trim).find(|line| !line.is_empty()).ok_or(Invalid("it is empty".into()))?;
        let is_swf = |line: &str| {
            line.split_whitespace().filter(|field| field.parse::<f64>().is_ok()).count() == SWF_FIELDS.len()
        };
        let first_row =
            text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(';')).unwrap_or(first);
        let table = match options.format {
            Some(Format::Swf) => Self::swf(text, options, covered)?,
            None if is_swf(first_row) => Self::swf(text, options, covered)?,
            _ => Self::separated(text, options, covered)?,
        };
        if table.records.len() > MAX_TRACE_ROWS {
            return Err(Invalid(format!("it has more than {MAX_TRACE_ROWS} rows; split it")));
        }
        Ok(table)
    }

    fn swf(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        let header: StringRecord = SWF_FIELDS.into_iter().collect();
        let columns = Columns::find(&header, Format::Swf, &options.map, covered)?;
        let start =
            |line: &str| line.strip_prefix(';')?.trim().strip_prefix("UnixStartTime:")?.trim().parse::<i32>().ok();
        let epoch = text.lines().find_map(start).map_or(DEFAULT_START, |seconds| Time(i64::from(seconds) * 1000));
        let rows =
            (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with(';'));
        // The format writes -1 for what is unknown.
        let cells = |line: &str| line.split_whitespace().map(|cell| if cell == "-1" { "" } else { cell }).collect();
        let records = rows.take(MAX_TRACE_ROWS + 1).map(|(number, line)| (number, cells(line))).collect();
        Ok(Self { format: Format::Swf, separator: b' ', columns, header, epoch, records })
    }

    fn separated(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        // The separator that gives the most cells is the likeliest, and the one to complain about.
        let mut separators = SEPARATORS;
        separators.sort_by_cached_key(|separator| {
            std::cmp::Reverse(
                records(text, *separator, true).take(MAX_PREAMBLE).map(|(_, record)| record.len() - 1).sum::<usize>(),
            )
        });
        let mut first_error = None;
        for separator in separators {
            let headers: Vec<(u64, StringRecord)> = match &options.header {
                Some(names) => vec![(0, names.iter().map(|name| name.trim()).collect())],
                None => records(text, separator, true).take(MAX_PREAMBLE).collect(),
            };
            let widest = headers.iter().map(|(_, header)| filled(header)).max().unwrap_or(0);
            for (line, header) in headers {
                let has_job_id = header
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case("JobID") || name.eq_ignore_ascii_case("JobIDRaw"));
                let format =
                    options.format.unwrap_or(if separator == b'|' && has_job_id { Format::Sacct } else { Format::Csv });
                match Columns::find(&header, format, &options.map, covered) {
                    Ok(columns) => {
                        let rows = records(text, separator, format == Format::Csv)
                            .filter(|(own, record)| *own > line && !same_names(record, &header));
                        let records = rows.take(MAX_TRACE_ROWS + 1).collect();
                        return Ok(Self { format, separator, columns, header, epoch: Time(0), records });
                    }
                    Err(error) if filled(&header) * 2 > widest => first_error = first_error.or(Some(error)),
                    Err(_) => {}
                }
            }
        }
        Err(first_error.unwrap_or(Invalid("it has no rows".into())))
    }
}

fn filled(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.is_empty()).count()
}

/// Files that were joined repeat their header.
fn same_names(record: &StringRecord, header: &StringRecord) -> bool {
    record.len() == header.len() && record.iter().zip(header).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
}

/// `sacct` does not quote, so a quote in a job's name is only a character.
fn records(text: &str, separator: u8, quoting: bool) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).quoting(quoting).has_headers(false).flexible(true).trim(Trim::All);
    // The reader's own line numbers are those of the blank lines, or of the CRLF, before a record.
    let (mut line, mut counted) = (1, 0);
    reader.from_reader(text.as_bytes()).into_records().flatten().filter(|record| filled(record) > 0).map(
        move |record| {
            let from =
                record.position().map_or(counted, |position| position.byte() as usize).clamp(counted, text.len());
            let start = from + text.as_bytes()[from..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let passed = &text.as_bytes()[counted..start];
            let ends = |(index, byte): &(usize, &u8)| {
                **byte == b'\n' || (**byte == b'\r' && passed.get(index + 1) != Some(&b'\n'))
            };
            line += passed.iter().enumerate().filter(ends).count() as u64;
            counted = start;
            (line, record)
        },
    )
}
