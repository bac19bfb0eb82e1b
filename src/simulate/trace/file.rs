//! Opens a trace as a stream of text, as often as it is needed.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::model::Invalid;

/// The limit holds both packed and unpacked, because gzip can go on for ever and yield nothing.
const MAX_TRACE_BYTES: u64 = 2 << 30;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// Enough to hold each of the signatures below.
const SIGNATURE_BYTES: u64 = 512;
/// The files that are taken for traces: where their signature is, the signature, and what to tell the user.
const OTHER_FILES: [(usize, &[u8], &str); 9] = [
    (257, b"ustar", "a tar archive; unpack it, and give the files in it"),
    (0, b"PK\x03\x04", "a zip archive or a spreadsheet's workbook; unpack it, or save it as CSV"),
    (0, b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (0, b"7z\xbc\xaf", "a 7z archive; unpack it, and give the files in it"),
    (4, b"1AY&SY", "a bzip2 archive; unpack it with bunzip2"),
    (0, b"\xfd7zXZ", "an xz archive; unpack it with unxz"),
    (0, b"\x28\xb5\x2f\xfd", "a zstd archive; unpack it with unzstd"),
    (0, b"PAR1\x15", "a Parquet file; export it as CSV"),
    (0, GZIP_MAGIC, "a gzip archive inside another; unpack it with gunzip"),
];

/// A file that holds a trace.
pub struct TraceFile {
    path: PathBuf,
    /// The bytes of what can be read only once, such as a pipe.
    held: Option<Vec<u8>>,
}

impl TraceFile {
    /// The files at these paths, where `-` is standard input.
    pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Self>, Invalid> {
        let open = |path: &PathBuf| Self::open(path).map_err(|error| Invalid(format!("{}: {error}", path.display())));
        paths.iter().map(open).collect()
    }

    /// A file whose bytes are at hand.
    pub fn in_memory(path: impl Into<PathBuf>, bytes: Vec<u8>) -> Self {
        Self { path: path.into(), held: Some(bytes) }
    }

    fn open(path: &Path) -> io::Result<Self> {
        if path.is_file() {
            return Ok(Self { path: path.into(), held: None });
        }
        if path.is_dir() {
            return Err(io::Error::other("it is a folder; give the files in it"));
        }
        let input: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        Limited::new(input).read_to_end(&mut bytes)?;
        Ok(Self::in_memory(path, bytes))
    }

    /// The text from its start, in UTF-8, with a line feed for every kind of line end.
    pub(super) fn text(&self) -> io::Result<impl Read + '_> {
        let packed: Box<dyn Read> = match &self.held {
            Some(bytes) => Box::new(bytes.as_slice()),
            None => Box::new(Limited::new(File::open(&self.path)?)),
        };
        let (start, packed) = peek(packed)?;
        let unpacked: Box<dyn Read> = if start.starts_with(GZIP_MAGIC) {
            Box::new(Limited::new(MultiGzDecoder::new(BufReader::new(packed))))
        } else {
            Box::new(packed)
        };
        let (start, unpacked) = peek(unpacked)?;
        for (offset, signature, description) in OTHER_FILES {
            if start.get(offset..).is_some_and(|bytes| bytes.starts_with(signature)) {
                return Err(io::Error::other(format!("it is {description}")));
            }
        }
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
        Ok(LineFeeds { inner: decoded, after_return: false })
    }

    /// The file's name, without its folder and its extensions.
    pub(super) fn stem(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        name.rsplit_once('.').map_or(name, |(stem, _)| stem).into()
    }

    pub(super) fn path(&self) -> impl std::fmt::Display {
        self.path.display()
    }

    /// An error that starts with the file's path.
    pub(super) fn error(&self, Invalid(message): Invalid) -> Invalid {
        Invalid(format!("{}: {message}", self.path()))
    }
}

/// The first bytes of an input, and the whole input.
fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

/// Fails at the limit, where `Take` alone would cut the input short.
struct Limited<R>(io::Take<R>);

impl<R: Read> Limited<R> {
    fn new(input: R) -> Self {
        Self(input.take(MAX_TRACE_BYTES + 1))
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        if self.0.limit() == 0 {
            return Err(io::Error::other(format!("it holds more than {} MiB; split it", MAX_TRACE_BYTES >> 20)));
        }
        Ok(length)
    }
}

/// Turns CRLF and CR into LF, which is all that the CSV reader counts lines by.
struct LineFeeds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.inner.read(buffer)?;
            if length == 0 || !(self.after_return || buffer[..length].contains(&b'\r')) {
                return Ok(length);
            }
            let mut kept = 0;
            for index in 0..length {
                let byte = buffer[index];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}
