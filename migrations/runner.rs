//! Brings a store from an older format to today's. A crash at any point leaves the old store or the new one.
//!
//! A step reads the store, and writes each file or folder that it replaces into a draft. Renaming the draft commits it.
//! Its contents are then moved into place, which is simply done again after a crash.

use std::{fs, path::Path};

use uuid::Uuid;

use super::{
    Result,
    error::At,
    log::{IDENTITY, private_folder, write_identity},
    sync,
};

/// Reads the first folder, and writes in the second.
pub type MigrationStep = fn(&Path, &Path) -> Result<()>;

/// The first step makes format 2 from format 1, and so on. They run while sled is open, so none may replace `sled/`.
pub const STEPS: &[MigrationStep] = &[allow_entries_of_version_2];

/// Format 2 has the files of format 1, so only the number in `store.json` changes, which the runner writes.
fn allow_entries_of_version_2(_store: &Path, _draft: &Path) -> Result<()> {
    Ok(())
}

const DRAFT: &str = "migration.draft";
const COMMITTED: &str = "migration";

/// The store must be locked.
pub fn run(dir: &Path, from: u64, id: Uuid, steps: &[MigrationStep]) -> Result<()> {
    for (format, step) in (2..).zip(steps).filter(|(format, _)| *format > from) {
        let draft = dir.join(DRAFT);
        remove(&draft)?;
        private_folder(&draft)?;
        step(dir, &draft)?;
        write_identity(&draft, format, id)?;
        sync_all(&draft)?;
        fs::rename(&draft, dir.join(COMMITTED)).at(&draft)?;
        sync(dir)?;
        finish(dir)?;
    }
    Ok(())
}

/// Puts a committed step in place, if there is one. The identity comes last, so that no reader takes half for the whole.
pub fn finish(dir: &Path) -> Result<()> {
    let committed = dir.join(COMMITTED);
    if !committed.exists() {
        return Ok(());
    }
    let mut names = names_in(&committed)?;
    names.sort_by_key(|name| name == IDENTITY);
    for name in names {
        let (new, place) = (committed.join(&name), dir.join(&name));
        if new.is_dir() {
            remove(&place)?;
        }
        fs::rename(&new, &place).at(&place)?;
        sync(dir)?;
    }
    remove(&committed).and_then(|()| sync(dir))
}

fn names_in(folder: &Path) -> Result<Vec<std::ffi::OsString>> {
    fs::read_dir(folder).and_then(|items| items.map(|item| Ok(item?.file_name())).collect()).at(folder)
}

fn remove(folder: &Path) -> Result<()> {
    if folder.exists() { fs::remove_dir_all(folder).at(folder) } else { Ok(()) }
}

fn sync_all(path: &Path) -> Result<()> {
    if path.is_dir() {
        names_in(path)?.into_iter().try_for_each(|name| sync_all(&path.join(name)))?;
    }
    sync(path)
}
