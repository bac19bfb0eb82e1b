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
pub const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// Whether it is gzipped or not.
pub fn unpacked<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let (is_gzipped, input) = (start == GZIP_MAGIC, BufReader::new(io::Cursor::new(start).chain(input)));
    Ok(if is_gzipped { Box::new(BufReader::new(MultiGzDecoder::new(input))) } else { Box::new(input) })
}

/// The limit holds both packed and unpacked, for gzip can go on for ever and yield nothing.
pub fn text(path: &Path, limit: usize) -> Result<String> {
    let read = || -> Result<String> {
        let (mut packed, mut bytes) = (open(path)?.take(limit as u64 + 1), Vec::new());
        let outcome = unpacked(&mut packed)?.take(limit as u64 + 1).read_to_end(&mut bytes);
        if packed.limit() == 0 || bytes.len() > limit {
            bail!("it holds more than {} MiB; split it", limit >> 20);
        }
        outcome?;
        Ok(parse::decode_text(&bytes).map_err(Problems::from)?.into_owned())
    };
    read().with_context(|| path.display().to_string())
}

/// The extension in lower case, under any `.gz`.
pub fn extension(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension.into())
}

/// Prints a file's warnings, and gives its value.
pub fn checked<T>(path: &Path, read: Result<Checked<T>, Problems>) -> Result<T, Problems> {
    let file = path.display().to_string();
    let Checked { value, warnings } = read.map_err(|problems| problems.in_file(&file))?;
    Problems(warnings).in_file(&file).0.iter().for_each(|warning| note("warning", warning));
    Ok(value)
}

/// The objects of some files and folders. The errors of all of them are reported together.
pub fn manifests(paths: &[PathBuf]) -> Result<Vec<Object>> {
    Ok(read_files(paths, read_manifests)?.into_objects())
}

/// The manifests of some files and folders, as the changes of a what-if.
pub fn read_all(paths: &[PathBuf]) -> Result<Manifests> {
    read_files(paths, parse::read_what_if_manifests)
}

fn read_files(paths: &[PathBuf], read: fn(&str) -> Result<Checked<Manifests>, Problems>) -> Result<Manifests> {
    let (mut all, mut problems) = (Manifests::default(), Vec::<Problem>::new());
    for given in paths {
        let files = expand(given, 0)?;
        if files.is_empty() {
            bail!("{} holds no .yaml, .yml or .json file", given.display());
        }
        for path in files {
            match checked(&path, read(&text(&path, MAX_TEXT_BYTES)?)) {
                Err(Problems(more)) => problems.extend(more),
                Ok(manifests) => {
                    for key in all.append(manifests) {
                        note(
                            "warning",
                            format_args!("{}: {key} is also in an earlier file, and this one counts", path.display()),
                        );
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

/// A file itself, or the manifests anywhere under a folder, in order of path and without hidden ones.
fn expand(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        // A gzipped file in a folder is one that was put away.
        let is_manifest = |ending: &OsStr| MANIFEST_EXTENSIONS.iter().any(|known| ending.eq_ignore_ascii_case(known));
        let wanted = depth == 0 || path.extension().is_some_and(is_manifest);
        return Ok(wanted.then(|| path.into()).into_iter().collect());
    }
    if depth > MAX_FOLDER_DEPTH {
        bail!("{} is more than {MAX_FOLDER_DEPTH} folders deep; is a link going round?", path.display());
    }
    let mut items = fs::read_dir(path)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(|| path.display().to_string())?;
    items.retain(|item| !item.file_name().to_string_lossy().starts_with('.'));
    items.sort_by_key(fs::DirEntry::file_name);
    Ok(items.iter().map(|item| expand(&item.path(), depth + 1)).collect::<Result<Vec<_>>>()?.concat())
}
