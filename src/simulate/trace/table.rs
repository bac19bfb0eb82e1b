//! Finds a trace's format and its header, and gives the rows below the header.

use std::{cmp::Reverse, ops::ControlFlow};

use csv::StringRecord;

use super::{
    Capacity, MAX_TRACE_ROWS, Purpose, TraceFile, TraceFormat, TraceOptions, columns::ColumnLayout, records::Splitting,
};
use crate::{
    model::{Invalid, Time},
    simulate::script::DEFAULT_START,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many records are tried as the header, which may come after titles and notes.
const MAX_HEADER_CANDIDATES: usize = 100;
/// How many lines are searched for the comments of the Standard Workload Format.
const MAX_SWF_COMMENTS: usize = 1000;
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
/// Columns that only `sacct` has.
const SACCT_RESOURCES: [&str; 6] = ["AllocTRES", "ReqTRES", "AllocGRES", "NCPUS", "AllocCPUS", "ReqCPUS"];
/// The columns of `sacct` that hold what a user typed, and so may hold the separator.
const SACCT_FREE_TEXT: [&str; 8] =
    ["JobName", "Comment", "AdminComment", "SystemComment", "Constraints", "SubmitLine", "WorkDir", "Extra"];
/// The columns of `sacct` that hold lists with commas.
const SACCT_LISTS: [&str; 5] = ["AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES", "NodeList"];

/// A trace as rows of text, with the meaning of its columns.
pub(super) struct TraceTable<'a> {
    pub file: &'a TraceFile,
    pub format: TraceFormat,
    pub splitting: Splitting,
    pub columns: ColumnLayout,
    pub header: StringRecord,
    /// The moment from which times that are given as numbers count.
    pub epoch: Time,
    pub stated_capacity: Option<Capacity>,
    /// 0 if the file has no header.
    header_line: u64,
    /// How many cells a row has, with the empty ones that end every row.
    width: usize,
    /// The column to which the surplus cells of a row belong, if that is certain.
    free_text: Option<usize>,
}

/// The cells of one line.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub line: u64,
    cells: &'a StringRecord,
    /// Whether a separator inside some cell has moved the cells after it.
    pub is_shifted: bool,
    /// Whether it has fewer cells than the header.
    pub is_short: bool,
}

impl<'a> Row<'a> {
    /// The text of a cell. A short row has empty cells at its end.
    pub fn cell(self, column: usize) -> &'a str {
        self.cells.get(column).unwrap_or("").trim()
    }

    /// The text of a cell, unless it says that its value is unknown.
    pub fn known(self, column: usize) -> Option<&'a str> {
        let text = self.cell(column);
        let words = ["", "unknown", "none", "null", "n/a", "na", "nan", "-"];
        (!words.iter().any(|word| text.eq_ignore_ascii_case(word))).then_some(text)
    }
}

impl<'a> TraceTable<'a> {
    /// Looks at the start of a file, to find its columns in the format that is given or detected.
    pub fn find(file: &'a TraceFile, options: &TraceOptions, purpose: &Purpose) -> Result<Self, Invalid> {
        let head = Splitting::WholeLines.head(file, MAX_SWF_COMMENTS)?;
        let lines: Vec<&str> = head.iter().map(|(_, line)| line.as_slice()).collect();
        if lines.is_empty() {
            return Err(Invalid("it is empty".into()));
        }
        if options.format.map_or_else(|| looks_like_swf(&lines), |format| format == TraceFormat::Swf) {
            let header: StringRecord = SWF_FIELDS.into_iter().collect();
            let columns = ColumnLayout::find(&header, TraceFormat::Swf, options, purpose)?;
            let start = swf_comment(&lines, "UnixStartTime").map(|seconds| Time(i64::from(seconds) * 1000));
            let processors = swf_comment(&lines, "MaxProcs").filter(|count| *count > 0);
            return Ok(Self {
                epoch: start.unwrap_or(DEFAULT_START),
                stated_capacity: processors.and_then(|count| format!("cpu={count}").parse().ok()),
                ..Self::new(file, TraceFormat::Swf, Splitting::Swf, columns, header)
            });
        }
        Self::find_header(file, &lines[..lines.len().min(MAX_HEADER_CANDIDATES)], options, purpose)
    }

    fn new(
        file: &'a TraceFile,
        format: TraceFormat,
        splitting: Splitting,
        columns: ColumnLayout,
        header: StringRecord,
    ) -> Self {
        Self {
            free_text: free_text_column(format, &splitting, &columns, &header),
            width: header.len(),
            header_line: 0,
            epoch: Time(0),
            stated_capacity: None,
            file,
            format,
            splitting,
            columns,
            header,
        }
    }

    /// Tries each way to split the lines and each candidate for the header, until all the needed columns are found.
    fn find_header(
        file: &'a TraceFile,
        lines: &[&str],
        options: &TraceOptions,
        purpose: &Purpose,
    ) -> Result<Self, Invalid> {
        let mut first_error = None;
        for splitting in splittings_by_likelihood(lines) {
            let head = match splitting.head(file, MAX_HEADER_CANDIDATES) {
                Ok(head) => head,
                Err(error) => {
                    first_error = first_error.or(Some(error));
                    continue;
                }
            };
            let candidates: Vec<(u64, StringRecord)> = match &options.header {
                Some(names) => vec![(0, names.iter().map(|name| name.trim()).collect())],
                None => head.iter().map(|(line, record)| (*line, record.iter().map(str::trim).collect())).collect(),
            };
            let widest = candidates.iter().map(|(_, header)| count_filled_cells(header)).max().unwrap_or(0);
            for (header_line, header) in candidates {
                let format = options.format.unwrap_or_else(|| detect_format(&splitting, &header));
                match ColumnLayout::find(&header, format, options, purpose) {
                    Ok(columns) => {
                        // sacct ends its header as it ends its rows.
                        let is_exact = format == TraceFormat::Sacct && header_line > 0 && !is_quoted(&splitting);
                        let padded = if is_exact { None } else { padded_width(&head, header_line, header.len()) };
                        let splitting = with_quoting_of(format, splitting, lines);
                        let table = Self::new(file, format, splitting, columns, header);
                        return Ok(Self { header_line, width: padded.unwrap_or(table.width), ..table });
                    }
                    // A narrow record is a title or a note, and an error about its columns would mislead.
                    Err(_) if count_filled_cells(&header) * 2 <= widest => {}
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
        }
        Err(first_error.unwrap_or(Invalid("it has no rows".into())))
    }

    /// Gives `visit` each row below the header, and counts them.
    pub fn each_row(&self, mut visit: impl FnMut(Row<'_>) -> Result<(), Invalid>) -> Result<usize, Invalid> {
        let mut count = 0;
        let named_width = (1..).zip(&self.header).filter(|(_, name)| !name.is_empty()).last().map_or(0, |(n, _)| n);
        let mut give = |line: u64, cells: &StringRecord| {
            count += 1;
            if count > MAX_TRACE_ROWS {
                return Err(Invalid(format!("it has more than {MAX_TRACE_ROWS} rows; split it")));
            }
            let is_shifted = cells.len() > self.width && self.format != TraceFormat::Swf;
            let row = Row { line, cells, is_shifted, is_short: cells.len() < named_width };
            match self.free_text.filter(|_| is_shifted) {
                Some(column) => visit(Row { cells: &self.rejoin(cells, column), is_shifted: false, ..row }),
                None => visit(row),
            }
        };
        // sacct does not quote a line break either. The rest of such a row would pass for a row with other columns.
        let mut broken: Option<(u64, StringRecord)> = None;
        self.splitting.each_record(self.file, |line, cells| {
            if line <= self.header_line || repeats_header(cells, &self.header) {
                return Ok(ControlFlow::Continue(()));
            }
            let mut joined = None;
            match broken.take() {
                Some((first_line, first)) if first.len() + cells.len() <= self.width + 1 => {
                    joined = Some((first_line, first.iter().chain(cells.iter().skip(1)).collect()));
                }
                Some((first_line, first)) => give(first_line, &first)?,
                None => {}
            }
            let (line, cells) = joined.as_ref().map_or((line, cells), |(line, cells)| (*line, cells));
            if cells.len() < named_width && self.ends_in_free_text(cells) {
                broken = Some((line, cells.clone()));
            } else {
                give(line, cells)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if let Some((line, cells)) = broken {
            give(line, &cells)?;
        }
        Ok(count)
    }

    fn ends_in_free_text(&self, record: &StringRecord) -> bool {
        self.format == TraceFormat::Sacct
            && is_one_of(self.column_name(record.len().saturating_sub(1)), &SACCT_FREE_TEXT)
    }

    /// Puts the surplus cells of a record back into the column from which they came.
    fn rejoin(&self, record: &StringRecord, column: usize) -> StringRecord {
        let cells: Vec<&str> = record.iter().collect();
        let after = column + 1 + cells.len() - self.width;
        let joined = cells[column..after].join(&char::from(self.separator()).to_string());
        cells[..column].iter().copied().chain([joined.as_str()]).chain(cells[after..].iter().copied()).collect()
    }

    pub fn separator(&self) -> u8 {
        match self.splitting {
            Splitting::Delimited { separator, .. } => separator,
            _ => b' ',
        }
    }

    pub fn column_name(&self, column: usize) -> &str {
        self.header.get(column).unwrap_or_default()
    }
}

/// Whether the first row has as many numbers as the Standard Workload Format has fields.
fn looks_like_swf(lines: &[&str]) -> bool {
    let first_row = lines.iter().find(|line| !line.trim_start().starts_with(';')).or(lines.first());
    let count_numbers = |row: &str| row.split_whitespace().filter(|field| field.parse::<f64>().is_ok()).count();
    first_row.is_some_and(|row| count_numbers(row) == SWF_FIELDS.len())
}

/// The number in a comment such as `; UnixStartTime: 749458803`.
fn swf_comment(lines: &[&str], label: &str) -> Option<u32> {
    lines.iter().find_map(|line| {
        let value = line.trim_start().strip_prefix(';')?.trim().strip_prefix(label)?.strip_prefix(':')?;
        value.split_whitespace().next()?.parse().ok()
    })
}

/// The likeliest way comes first, and is the one to report errors about.
fn splittings_by_likelihood(lines: &[&str]) -> Vec<Splitting> {
    let mut separators = SEPARATORS;
    // Commas abound in the lists of sacct, so a separator that is on more lines beats one that is more frequent.
    separators.sort_by_cached_key(|separator| {
        let counts = || lines.iter().map(|line| line.matches(char::from(*separator)).count());
        Reverse((counts().filter(|count| *count > 1).count(), *separator == b'|', counts().sum::<usize>()))
    });
    let delimited = separators.map(|separator| {
        // sacct does not quote, so a quote in a job's name is only a character.
        let quoting = separator != b'|' || lines.iter().any(|line| line.starts_with('"') && line.contains("\"|"));
        Splitting::Delimited { separator, quoting }
    });
    lines.iter().find_map(|line| Splitting::aligned_with(line)).into_iter().chain(delimited).collect()
}

fn is_quoted(splitting: &Splitting) -> bool {
    matches!(splitting, Splitting::Delimited { quoting: true, .. })
}

/// A file with bars that did not come from `sacct` has quotes like any CSV file.
fn with_quoting_of(format: TraceFormat, splitting: Splitting, lines: &[&str]) -> Splitting {
    match splitting {
        Splitting::Delimited { separator, quoting } => {
            let quotes_its_header = quoting && lines.first().is_some_and(|line| line.starts_with('"'));
            Splitting::Delimited {
                separator,
                quoting: format == TraceFormat::Csv || separator != b'|' || quotes_its_header,
            }
        }
        other => other,
    }
}

fn detect_format(splitting: &Splitting, header: &StringRecord) -> TraceFormat {
    let has = |names: &[&str]| header.iter().any(|name| is_one_of(name, names));
    let has_bars = matches!(splitting, Splitting::Delimited { separator: b'|', .. });
    let is_sacct = (has_bars && has(&["JobID", "JobIDRaw"]))
        || (has(&SACCT_RESOURCES) && !has(&["queue", "duration"]))
        || matches!(splitting, Splitting::Aligned(_));
    if is_sacct { TraceFormat::Sacct } else { TraceFormat::Csv }
}

/// The number of cells in most rows, if those rows end in empty cells that the header lacks.
fn padded_width(head: &[(u64, StringRecord)], header_line: u64, header_width: usize) -> Option<usize> {
    let rows = || head.iter().filter(|(line, _)| *line > header_line).map(|(_, record)| record);
    let is_padded = |record: &&StringRecord| record.iter().skip(header_width).all(|cell| cell.trim().is_empty());
    let widths = rows().filter(is_padded).map(StringRecord::len).filter(|width| *width >= header_width);
    widths.max_by_key(|width| (rows().filter(|record| record.len() == *width).count(), Reverse(*width)))
}

/// The first of the columns that may hold the separator, unless a needed column is among several or between them.
fn free_text_column(
    format: TraceFormat,
    splitting: &Splitting,
    columns: &ColumnLayout,
    header: &StringRecord,
) -> Option<usize> {
    let has_commas = matches!(splitting, Splitting::Delimited { separator: b',', .. });
    let is_free = |name: &str| is_one_of(name, &SACCT_FREE_TEXT) || (has_commas && is_one_of(name, &SACCT_LISTS));
    let free: Vec<usize> = (0..).zip(header).filter(|(_, name)| is_free(name)).map(|(column, _)| column).collect();
    let (first, last) = (*free.first()?, *free.last()?);
    let is_certain = first == last || !columns.used().any(|column| (first..=last).contains(&column));
    (format == TraceFormat::Sacct && is_certain).then_some(first)
}

fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn count_filled_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.is_empty()).count()
}

/// Whether a record is the header again, as in files that were concatenated.
fn repeats_header(record: &StringRecord, header: &StringRecord) -> bool {
    let is_name = |(cell, name): (&str, &str)| cell.trim_start_matches('\u{feff}').trim().eq_ignore_ascii_case(name);
    record.len() == header.len() && record.iter().zip(header).all(is_name)
}
