//! A store's folder and files: their names, locks, atomic writes, and the pack file.

pub(super) mod identity;
pub(super) mod layout;
pub(super) mod lock;
pub(super) mod pack;

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufWriter, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{Result, error::AtPath};

/// Whether a file that was written must survive a power cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// The file and its name are synced before the write returns.
    Synced,
    /// Nothing is synced, which suits a file that can be made again.
    Unsynced,
}

/// Writes a file whole or not at all, by filling a temporary file beside it and renaming that.
///
/// `fill` is given the temporary file and its path.
pub fn write_atomically<T>(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut dyn Write, &Path) -> io::Result<T>,
) -> Result<T> {
    let temporary = path.with_added_extension("draft");
    let fill_and_rename = || -> io::Result<T> {
        let mut writer = BufWriter::new(File::create(&temporary)?);
        let value = fill(&mut writer, &temporary)?;
        let file = writer.into_inner()?;
        if durability == Durability::Synced {
            file.sync_all()?;
        }
        fs::rename(&temporary, path)?;
        Ok(value)
    };
    let written = fill_and_rename();
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    let value = written.at(path)?;
    if durability == Durability::Synced {
        sync(std::path::absolute(path).at(path)?.parent().unwrap_or(path))?;
    }
    Ok(value)
}

/// Makes the contents of a file, or the names in a folder, durable.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).at(path)
}

/// Creates a folder, and any missing parents, that only its owner can enter.
pub(super) fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Creates a folder among the system's temporary files, which is removed when the value is dropped.
pub(super) fn temporary_folder() -> Result<TempDir> {
    tempfile::Builder::new().prefix("fairlog-").tempdir().at(&std::env::temp_dir())
}

/// The files in a folder that have an extension, in order of name. A folder that cannot be read has none.
pub(super) fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let Ok(items) = fs::read_dir(folder) else { return Vec::new() };
    let paths = items.flatten().map(|item| item.path());
    let mut files: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    files.sort();
    files
}
