//! Splits a trace's text into records of cells, one at a time.

use std::{
    io::Read,
    ops::{ControlFlow, Range},
};

use csv::{ErrorKind, ReaderBuilder, StringRecord};

use super::TraceFile;
use crate::model::Invalid;

/// Ends the last line. It lands in a cell only if that cell's quote is never closed.
const PADDING: &str = "\n\n\n\n";

/// How a line is split into cells.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Splitting {
    /// At a separator.
    Delimited { separator: u8, quoting: bool },
    /// Not at all.
    WholeLines,
    /// At runs of spaces, as in the Standard Workload Format, which writes -1 for what is unknown.
    Swf,
    /// At these positions, as `sacct` prints without `--parsable2`.
    Aligned(Vec<Range<usize>>),
}

impl Splitting {
    /// Gives `visit` each record that is not blank, with its line in the file. Cells are not trimmed.
    pub fn each_record(
        &self,
        file: &TraceFile,
        mut visit: impl FnMut(u64, &StringRecord) -> Result<ControlFlow<()>, Invalid>,
    ) -> Result<(), Invalid> {
        let (separator, quoting) = match *self {
            Self::Delimited { separator, quoting } => (separator, quoting),
            // This byte is never part of UTF-8.
            _ => (0xff, false),
        };
        let text = file.text().map_err(|error| Invalid(error.to_string()))?;
        let mut reader = ReaderBuilder::new()
            .delimiter(separator)
            .quoting(quoting)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.chain(PADDING.as_bytes()));
        let mut record = StringRecord::new();
        let mut split = StringRecord::new();
        loop {
            let outcome = reader.read_record(&mut record);
            // A record's own position is that of the blank lines before it, so its line is counted from its end.
            let last_line = reader.position().line().saturating_sub(1);
            if !outcome.map_err(|error| read_error(&error, last_line))? {
                return Ok(());
            }
            let inner_lines = if quoting { record.as_slice().matches('\n').count() as u64 } else { 0 };
            let line = last_line.saturating_sub(inner_lines);
            if record.as_slice().ends_with(PADDING) {
                return Err(Invalid(format!("line {}: a quote is never closed; close it, or remove it", line + 1)));
            }
            let cells = self.split_further(&record, &mut split);
            if !cells.as_slice().trim().is_empty() && visit(line, cells)?.is_break() {
                return Ok(());
            }
        }
    }

    /// The first records, at most `count`.
    pub fn head(&self, file: &TraceFile, count: usize) -> Result<Vec<(u64, StringRecord)>, Invalid> {
        let mut records = Vec::new();
        self.each_record(file, |line, record| {
            records.push((line, record.clone()));
            Ok(if records.len() < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(records)
    }

    fn split_further<'a>(&self, record: &'a StringRecord, split: &'a mut StringRecord) -> &'a StringRecord {
        let line = record.as_slice();
        split.clear();
        match self {
            Self::Delimited { .. } | Self::WholeLines => return record,
            Self::Swf if line.trim_start().starts_with(';') => {}
            Self::Swf => split.extend(line.split_whitespace().map(|cell| if cell == "-1" { "" } else { cell })),
            Self::Aligned(_) if is_rule(line) => {}
            Self::Aligned(spans) => {
                // sacct pads by bytes, and may cut a letter in two.
                let within = |position: usize| position.min(line.len());
                for span in spans {
                    split.push_field(&String::from_utf8_lossy(&line.as_bytes()[within(span.start)..within(span.end)]));
                }
            }
        }
        split
    }

    /// The columns that a line of dashes under a header marks, if it is such a line.
    pub fn aligned_with(rule: &str) -> Option<Self> {
        let mut spans = Vec::new();
        let mut start = 0;
        for dashes in rule.split(' ') {
            if !dashes.is_empty() {
                spans.push(start..start + dashes.len());
            }
            start += dashes.len() + 1;
        }
        (is_rule(rule) && spans.len() > 1).then_some(Self::Aligned(spans))
    }
}

fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b'-' | b' '))
}

fn read_error(error: &csv::Error, line: u64) -> Invalid {
    if matches!(error.kind(), ErrorKind::Utf8 { .. }) {
        let fix = "save it as UTF-8, or if it is Latin-1, convert it with `iconv -f latin1 -t utf-8`";
        return Invalid(format!("line {line}: this text is not valid UTF-8; {fix}"));
    }
    Invalid(error.to_string())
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
            let file = TraceFile::in_memory("t.csv", text.into());
            let records = Splitting::Delimited { separator: b',', quoting: true }.head(&file, 9).unwrap();
            assert_eq!(records.iter().map(|(line, _)| *line).collect::<Vec<_>>(), expected, "{text:?}");
        }
    }
}
