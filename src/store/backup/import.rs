//! Reads and checks an export or an unzipped backup.

use std::{
    fmt::Display,
    io::{BufRead, Read},
};

use serde::Deserialize;
use serde_json::Value;

use super::{EntryLine, ExportHeader};
use crate::{
    model::Seq,
    store::{
        Keyring, StoreError,
        format::{DECODE_LIMIT, EntryRecord, STORE_FORMAT},
        log::LogHead,
    },
};

/// A bound on the memory for the first line, which is all that is read of a file that is no export.
const MAX_HEADER_BYTES: u64 = 1 << 30;
/// The line of the largest entry that a log can hold. JSON writes a control character as six bytes.
const MAX_ENTRY_LINE_BYTES: u64 = 6 * DECODE_LIMIT as u64;

/// Why an export cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// The line with this number, counted from 1, is wrong for this reason.
    #[error("line {0}: {1}")]
    Line(u64, String),
    /// The file ends at this event, though its header promises this many.
    #[error("it is cut short: it ends at event {0} of {1}")]
    CutShort(Seq, u64),
    /// An entry could not be stored.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Reads an export, checks each entry against the chain, and passes it to `accept`.
///
/// Entries are passed on before the end of the file is seen, so the caller must discard them if this fails.
pub fn read(
    input: &mut dyn BufRead,
    mut accept: impl FnMut(EntryRecord) -> Result<(), StoreError>,
) -> Result<ExportHeader, ImportError> {
    let mut lines = JsonLines { input, number: 0 };
    let header = read_header(&mut lines)?;
    let mut head = LogHead::default();
    while let Some(value) = lines.next_value(MAX_ENTRY_LINE_BYTES)? {
        let EntryLine { entry, chain } = EntryLine::<Value>::deserialize(value).map_err(|error| lines.error(error))?;
        let record = EntryRecord::imported(entry).map_err(|error| lines.error(error))?;
        let first = record.first;

        let goes_back_in_time = head.seq > Seq(0) && record.time < head.time;
        if first != head.seq.next() || goes_back_in_time {
            return Err(lines.error(format!("event {first} does not follow event {}", head.seq)));
        }
        head = head.after(std::slice::from_ref(&record));
        let contradicts_header = head.seq.0 >= header.events && chain != header.chain;
        if head.chain != chain || contradicts_header {
            let cause = format!("the entry of event {first} does not hash to the chain, so the file was changed");
            return Err(lines.error(cause));
        }
        accept(record)?;
    }
    if head.seq.0 != header.events {
        return Err(ImportError::CutShort(head.seq, header.events));
    }
    Ok(header)
}

fn read_header(lines: &mut JsonLines<'_>) -> Result<ExportHeader, ImportError> {
    let refuse = |cause: &str| Err(ImportError::Line(1, cause.into()));
    let Some(Ok(header)) = lines.next_value(MAX_HEADER_BYTES)?.map(ExportHeader::deserialize) else {
        return refuse("this is not what `fairlog export` or `fairlog backup` writes");
    };
    let format = header.fairlog;
    if format > STORE_FORMAT {
        return refuse(&format!(
            "it has format {format}, and this fairlog reads only up to {STORE_FORMAT}; upgrade fairlog"
        ));
    }
    if header.crc != header.tokens.as_ref().map(Keyring::crc) {
        return refuse("the tokens fail their checksum, so the file was changed");
    }
    Ok(header)
}

/// A reader of JSON Lines that knows the number of the line that it read last.
struct JsonLines<'a> {
    input: &'a mut dyn BufRead,
    number: u64,
}

impl JsonLines<'_> {
    /// The value on the next line that is not blank, or `None` at the end of the input.
    fn next_value(&mut self, max_bytes: u64) -> Result<Option<Value>, ImportError> {
        loop {
            self.number += 1;
            let mut text = String::new();
            let read = Read::take(&mut *self.input, max_bytes).read_line(&mut text);
            if read.map_err(|error| self.error(error))? == 0 {
                return Ok(None);
            }
            if text.trim().is_empty() {
                continue;
            }
            // An editor may have added a byte order mark.
            return match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(value) => Ok(Some(value)),
                Err(error) => Err(self.error(format!("this is not one whole value of JSON ({error})"))),
            };
        }
    }

    fn error(&self, cause: impl Display) -> ImportError {
        ImportError::Line(self.number, cause.to_string())
    }
}
