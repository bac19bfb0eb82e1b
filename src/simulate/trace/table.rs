//! Splits a trace into records, and finds its header.

use std::{cmp::Reverse, collections::BTreeSet};

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{MAX_TRACE_ROWS, TraceFormat, TraceOptions, columns::ColumnLayout};
use crate::{
    model::{Invalid, ResourceName, Time},
    simulate::script::DEFAULT_START,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many records are tried as the header, which may come after titles and notes.
const MAX_HEADER_CANDIDATES: usize = 100;
/// Names for the columns of the Standard Workload Format, which has no header.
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

/// A trace as cells of text, with the meaning of its columns.
pub(super) struct TraceTable {
    pub format: TraceFormat,
    pub separator: u8,
    pub columns: ColumnLayout,
    pub header: StringRecord,
    /// The moment from which times that are given as numbers count.
    pub epoch: Time,
    /// The records below the header, each with its line in the file.
    pub records: Vec<(u64, StringRecord)>,
}

impl TraceTable {
    /// Splits `text` in the format that is given or detected. `covered` are the resources that have quota.
    pub fn read(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Err(Invalid("it is empty".into()));
        }
        let is_swf = match options.format {
            Some(format) => format == TraceFormat::Swf,
            None => looks_like_swf(text),
        };
        let table = if is_swf {
            Self::read_swf(text, options, covered)?
        } else {
            Self::read_delimited(text, options, covered)?
        };
        if table.records.len() > MAX_TRACE_ROWS {
            return Err(Invalid(format!("it has more than {MAX_TRACE_ROWS} rows; split it")));
        }
        Ok(table)
    }

    fn read_swf(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        let header: StringRecord = SWF_FIELDS.into_iter().collect();
        let columns = ColumnLayout::find(&header, TraceFormat::Swf, &options.map, covered)?;
        let epoch = text.lines().find_map(swf_start_time).unwrap_or(DEFAULT_START);
        // The format writes -1 for what is unknown.
        let split = |row: &str| row.split_whitespace().map(|cell| if cell == "-1" { "" } else { cell }).collect();
        let records = swf_rows(text).take(MAX_TRACE_ROWS + 1).map(|(line, row)| (line, split(row))).collect();
        Ok(Self { format: TraceFormat::Swf, separator: b' ', columns, header, epoch, records })
    }

    /// Tries each separator and each candidate for the header, until all the needed columns are found.
    fn read_delimited(text: &str, options: &TraceOptions, covered: &BTreeSet<ResourceName>) -> Result<Self, Invalid> {
        let mut first_error = None;
        for separator in separators_by_likelihood(text) {
            let candidates: Vec<(u64, StringRecord)> = match &options.header {
                Some(names) => vec![(0, names.iter().map(|name| name.trim()).collect())],
                None => split_records(text, separator, TraceFormat::Csv).take(MAX_HEADER_CANDIDATES).collect(),
            };
            let widest = candidates.iter().map(|(_, header)| count_filled_cells(header)).max().unwrap_or(0);
            for (header_line, header) in candidates {
                let format = options.format.unwrap_or_else(|| detect_delimited_format(separator, &header));
                match ColumnLayout::find(&header, format, &options.map, covered) {
                    Ok(columns) => {
                        let records = split_records(text, separator, format)
                            .filter(|(line, record)| *line > header_line && !repeats_header(record, &header))
                            .take(MAX_TRACE_ROWS + 1)
                            .collect();
                        return Ok(Self { format, separator, columns, header, epoch: Time(0), records });
                    }
                    // A narrow record is a title or a note, and an error about its columns would mislead.
                    Err(_) if count_filled_cells(&header) * 2 <= widest => {}
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
        }
        Err(first_error.unwrap_or(Invalid("it has no rows".into())))
    }
}

/// Whether the first row has as many numbers as the Standard Workload Format has fields.
fn looks_like_swf(text: &str) -> bool {
    let first_comment = || text.trim_start().lines().next().unwrap_or_default();
    let first_row = swf_rows(text).next().map_or_else(first_comment, |(_, row)| row);
    first_row.split_whitespace().filter(|field| field.parse::<f64>().is_ok()).count() == SWF_FIELDS.len()
}

/// The lines that are neither blank nor comments, each with its number.
fn swf_rows(text: &str) -> impl Iterator<Item = (u64, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, row)| !row.is_empty() && !row.starts_with(';'))
}

/// The time in a comment such as `; UnixStartTime: 749458803`.
fn swf_start_time(line: &str) -> Option<Time> {
    let seconds: i32 = line.strip_prefix(';')?.trim().strip_prefix("UnixStartTime:")?.trim().parse().ok()?;
    Some(Time(i64::from(seconds) * 1000))
}

/// The separator that gives the most cells comes first. It is the likeliest, and the one to report errors about.
fn separators_by_likelihood(text: &str) -> [u8; 4] {
    let mut separators = SEPARATORS;
    separators.sort_by_cached_key(|separator| {
        let records = split_records(text, *separator, TraceFormat::Csv).take(MAX_HEADER_CANDIDATES);
        Reverse(records.map(|(_, record)| record.len() - 1).sum::<usize>())
    });
    separators
}

fn detect_delimited_format(separator: u8, header: &StringRecord) -> TraceFormat {
    let is_job_id = |name: &str| name.eq_ignore_ascii_case("JobID") || name.eq_ignore_ascii_case("JobIDRaw");
    if separator == b'|' && header.iter().any(is_job_id) { TraceFormat::Sacct } else { TraceFormat::Csv }
}

fn count_filled_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.is_empty()).count()
}

/// Whether a record is the header again, as in files that were concatenated.
fn repeats_header(record: &StringRecord, header: &StringRecord) -> bool {
    record.len() == header.len() && record.iter().zip(header).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
}

/// The records that are not blank, each with its line in the file.
fn split_records(text: &str, separator: u8, format: TraceFormat) -> impl Iterator<Item = (u64, StringRecord)> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        // `sacct` does not quote, so a quote in a job's name is only a character.
        .quoting(format == TraceFormat::Csv)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let mut lines = LineCounter { text: text.as_bytes(), offset: 0, line: 1 };
    let records = reader.into_records().flatten().filter(|record| count_filled_cells(record) > 0);
    records.map(move |record| (lines.line_of(&record), record))
}

/// Finds the lines of records, in order.
///
/// The CSV reader's own line numbers will not do: they are those of the blank lines, or of the CRLF, before a record.
struct LineCounter<'a> {
    text: &'a [u8],
    /// Where the last record began.
    offset: usize,
    /// The line at `offset`.
    line: u64,
}

impl LineCounter<'_> {
    fn line_of(&mut self, record: &StringRecord) -> u64 {
        let reported = record.position().map_or(self.offset, |position| position.byte() as usize);
        let mut start = reported.clamp(self.offset, self.text.len());
        while matches!(self.text.get(start), Some(b'\r' | b'\n')) {
            start += 1;
        }
        let passed = &self.text[self.offset..start];
        for (index, byte) in passed.iter().enumerate() {
            let is_lone_return = *byte == b'\r' && passed.get(index + 1) != Some(&b'\n');
            if *byte == b'\n' || is_lone_return {
                self.line += 1;
            }
        }
        self.offset = start;
        self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_line_that_an_editor_shows() {
        for (text, expected) in [
            ("a\nb\n\n\nc", [1, 2, 5]),
            ("a\r\nb\r\n\r\nc\r\n", [1, 2, 4]),
            ("a\rb\r\rc", [1, 2, 4]),
            ("\n\"a\na\"\nb\n,\nc", [2, 4, 6]),
        ] {
            let lines: Vec<u64> = split_records(text, b',', TraceFormat::Csv).map(|(line, _)| line).collect();
            assert_eq!(lines, expected, "{text:?}");
        }
    }
}
