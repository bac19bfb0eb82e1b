//! Writes a log as an export or a backup.

use std::io::{self, BufWriter, Write};

use flate2::{Compression, write::GzEncoder};
use serde::Serialize;

use super::{EntryLine, ExportHeader};
use crate::{
    model::Seq,
    store::{
        Keyring, Result,
        format::{Chain, EntryRecord, STORE_FORMAT},
        log::{Log, LogHead},
    },
};

/// Exports the log as it is now, with the tokens' hashes if they are given.
pub fn write(log: &Log, tokens: Option<Keyring>, out: &mut dyn Write) -> io::Result<()> {
    let head = log.head();
    let format =
        log.cursor().record(head.seq).map_err(io::Error::other)?.map_or(STORE_FORMAT, EntryRecord::store_format);
    write_records(format, head, log.records(Seq::FIRST, head.seq), tokens, out)
}

/// Writes a backup: a gzipped export with the tokens' hashes.
pub fn write_backup(log: &Log, tokens: Keyring, out: &mut dyn Write) -> io::Result<()> {
    let mut buffered = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write(log, Some(tokens), &mut buffered)?;
    let encoder = buffered.into_inner().map_err(|failure| failure.into_error())?;
    encoder.finish()?;
    Ok(())
}

/// Exports the records of a whole log from any source, and fails unless they hash to `head`.
pub fn write_records(
    format: u64,
    head: LogHead,
    records: impl Iterator<Item = Result<EntryRecord>>,
    tokens: Option<Keyring>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let crc = tokens.as_ref().map(Keyring::crc);
    write_json_line(out, &ExportHeader { fairlog: format, events: head.seq.0, chain: head.chain, tokens, crc })?;

    let mut chain = Chain::default();
    for record in records {
        let record = record.map_err(io::Error::other)?;
        chain = chain.link(&record);
        write_json_line(out, &EntryLine { entry: record.exported().map_err(io::Error::other)?, chain })?;
    }
    if chain != head.chain {
        return Err(io::Error::other("the log does not hash to the head of its chain; run `fairlog verify`"));
    }
    out.flush()
}

/// Writes a value as one line of JSON.
pub fn write_json_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}
