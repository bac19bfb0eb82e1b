//! A log as JSON Lines: a header, and then one line an entry. A backup is the same with the tokens' hashes.

use std::io::{self, BufRead, BufWriter, Read, Write};

use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Keyring, StoreError,
    format::{Chain, Record, STORE_FORMAT},
    log::{Log, LogHead},
};
use crate::model::Seq;

/// The entry of the largest `apply` is smaller.
const MAX_LINE_BYTES: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    /// The oldest format of a store that may hold its entries.
    pub fairlog: u64,
    /// The head is here, so that a file that is cut short shows it.
    pub events: u64,
    pub chain: Chain,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Keyring>,
    /// The tokens are outside the chain, so they have a checksum of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    entry: T,
    /// After it.
    chain: Chain,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("line {0}: {1}")]
    Line(u64, String),
    #[error("it is cut short: it ends at event {0} of {1}")]
    CutShort(Seq, u64),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

/// Writes the log as it is now.
pub fn write(log: &Log, tokens: Option<Keyring>, out: &mut dyn Write) -> io::Result<()> {
    let head = log.head();
    let format = log.cursor().record(head.seq).map_err(io::Error::other)?.map_or(STORE_FORMAT, Record::store_format);
    write_records(format, head, log.records(Seq::FIRST, head.seq), tokens, out)
}

pub fn backup(log: &Log, tokens: Keyring, out: &mut dyn Write) -> io::Result<()> {
    let mut packed = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write(log, Some(tokens), &mut packed)?;
    packed.into_inner().map_err(|failure| failure.into_error())?.finish().map(drop)
}

/// It fails unless what it wrote hashes to the head.
pub fn write_records(
    format: u64,
    head: LogHead,
    records: impl Iterator<Item = super::Result<Record>>,
    tokens: Option<Keyring>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut chain = Chain::default();
    write_line(
        out,
        &Header {
            fairlog: format,
            events: head.seq.0,
            chain: head.chain,
            crc: tokens.as_ref().map(Keyring::crc),
            tokens,
        },
    )?;
    for record in records {
        let record = record.map_err(io::Error::other)?;
        chain = chain.link(&record);
        write_line(out, &Line { entry: record.exported().map_err(io::Error::other)?, chain })?;
    }
    if chain != head.chain {
        return Err(io::Error::other("the log does not hash to the head of its chain; run `fairlog verify`"));
    }
    out.flush()
}

/// Checks each entry against the chain, and hands it on. Only if this succeeds were they all there.
pub fn read(input: &mut dyn BufRead, mut each: impl FnMut(Record) -> super::Result<()>) -> Result<Header, ImportError> {
    let (mut number, mut text) = (0, String::new());
    let mut next_line = || loop {
        number += 1;
        text.clear();
        let bad = move |cause: &dyn std::fmt::Display| ImportError::Line(number, cause.to_string());
        match input.take(MAX_LINE_BYTES).read_line(&mut text).map_err(|error| bad(&error))? {
            0 => return Ok::<_, ImportError>(None),
            _ if text.trim().is_empty() => {}
            _ => {
                let parsed = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}'));
                return Ok(Some((
                    parsed.map_err(|error| bad(&format_args!("this is not one whole value of JSON ({error})")))?,
                    bad,
                )));
            }
        }
    };
    let header = next_line()?.and_then(|(value, _)| Header::deserialize(value).ok());
    let header = header
        .ok_or_else(|| ImportError::Line(1, "this is not what `fairlog export` or `fairlog backup` writes".into()))?;
    if header.fairlog > STORE_FORMAT {
        return Err(ImportError::Line(
            1,
            format!(
                "it has format {}, and this fairlog reads only up to {STORE_FORMAT}; upgrade fairlog",
                header.fairlog
            ),
        ));
    }
    if header.crc != header.tokens.as_ref().map(Keyring::crc) {
        return Err(ImportError::Line(1, "the tokens fail their checksum, so the file was changed".into()));
    }
    let mut head = LogHead::default();
    while let Some((value, bad)) = next_line()? {
        let Line { entry, chain } = Line::<Value>::deserialize(value).map_err(|error| bad(&error))?;
        let record = Record::imported(&entry).map_err(|error| bad(&error))?;
        if record.first != head.seq.next() || (head.seq > Seq(0) && record.time < head.time) {
            return Err(bad(&format_args!("event {} does not follow event {}", record.first, head.seq)));
        }
        head = head.after(std::slice::from_ref(&record));
        if head.chain != chain || (head.seq.0 >= header.events && chain != header.chain) {
            return Err(bad(&format_args!(
                "the entry of event {} does not hash to the chain, so the file was changed",
                record.first
            )));
        }
        each(record)?;
    }
    if head.seq.0 == header.events { Ok(header) } else { Err(ImportError::CutShort(head.seq, header.events)) }
}
