//! Reads the files that commands are given.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use flate2::bufread::MultiGzDecoder;

use super::output::note;
use crate::model::{
    Object, Objects,
    parse::{self, Checked, MAX_TEXT_BYTES, Manifests, Problem, Problems, read_manifests},
};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_FOLDER_DEPTH: usize = 16;
/// The extensions of the files that hold manifests or scenarios.
pub const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Reads an input, and unpacks it if it is gzipped.
pub fn unpacked<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_gzipped = start == GZIP_MAGIC;
    let input = BufReader::new(io::Cursor::new(start).chain(input));
    Ok(if is_gzipped { Box::new(BufReader::new(MultiGzDecoder::new(input))) } else { Box::new(input) })
}

/// Reads a plain or gzipped file of at most `max_bytes` as text.
pub fn text(path: &Path, max_bytes: usize) -> Result<String> {
    read_text(path, max_bytes).with_context(|| path.display().to_string())
}

fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    // The limit holds both packed and unpacked, because gzip can go on for ever and yield nothing.
    let too_many_bytes = max_bytes as u64 + 1;
    let mut packed = open(path)?.take(too_many_bytes);
    let mut bytes = Vec::new();
    let outcome = unpacked(&mut packed)?.take(too_many_bytes).read_to_end(&mut bytes);
    if packed.limit() == 0 || bytes.len() > max_bytes {
        bail!("it holds more than {} MiB; split it", max_bytes >> 20);
    }
    outcome?;
    Ok(parse::decode_text(&bytes).map_err(Problems::from)?.into_owned())
}

/// The extension in lower case, under any `.gz`.
pub fn extension(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension.into())
}

/// Prints the warnings from reading a file, and gives what was read. Every problem is given the file's name.
pub fn report_warnings<T>(path: &Path, read: Result<Checked<T>, Problems>) -> Result<T, Problems> {
    let file = path.display().to_string();
    let Checked { value, warnings } = read.map_err(|problems| problems.in_file(&file))?;
    for warning in Problems(warnings).in_file(&file).0 {
        note("warning", warning);
    }
    Ok(value)
}

/// The objects of some files and folders. The errors of all of them are reported together.
pub fn manifests(paths: &[PathBuf]) -> Result<Vec<Object>> {
    Ok(manifests_as_written(paths)?.into_objects())
}

/// Reads like [`manifests`], and also keeps which settings each Configuration names.
pub fn manifests_as_written(paths: &[PathBuf]) -> Result<Manifests> {
    read_files(paths, read_manifests)
}

/// The manifests of some files and folders, as the changes of a what-if.
pub fn what_if_manifests(paths: &[PathBuf]) -> Result<Manifests> {
    read_files(paths, parse::read_what_if_manifests)
}

fn read_files(paths: &[PathBuf], read: fn(&str) -> Result<Checked<Manifests>, Problems>) -> Result<Manifests> {
    let mut all = Manifests::default();
    let mut problems = Vec::<Problem>::new();
    for given in paths {
        for path in manifest_files(given)? {
            match report_warnings(&path, read(&text(&path, MAX_TEXT_BYTES)?)) {
                Err(Problems(more)) => problems.extend(more),
                Ok(manifests) => {
                    let file = path.display();
                    for key in all.append(manifests) {
                        note("warning", format_args!("{file}: {key} is also in an earlier file, and this one counts"));
                    }
                }
            }
        }
    }
    if !problems.is_empty() {
        return Err(Problems(problems).into());
    }
    crate::engine::check_objects(&all.objects().iter().cloned().collect::<Objects>())?;
    Ok(all)
}

/// A file itself, whatever its name, or the manifests anywhere under a folder.
fn manifest_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files = manifests_under(path, 0)?;
    if files.is_empty() {
        bail!("{} holds no .yaml, .yml or .json file", path.display());
    }
    Ok(files)
}

/// The manifests under a folder, in order of path. Hidden and gzipped files count as put away, and are left out.
fn manifests_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if depth > MAX_FOLDER_DEPTH {
        bail!("{} is more than {MAX_FOLDER_DEPTH} folders deep; is a link going round?", folder.display());
    }
    let mut entries = fs::read_dir(folder)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(|| folder.display().to_string())?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for path in entries.iter().map(fs::DirEntry::path) {
        if path.is_dir() {
            files.extend(manifests_under(&path, depth + 1)?);
        } else if path.extension().is_some_and(is_manifest_extension) {
            files.push(path);
        }
    }
    Ok(files)
}

fn is_manifest_extension(extension: &OsStr) -> bool {
    MANIFEST_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
