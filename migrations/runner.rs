//! Brings a store from an older format to today's. A crash at any point leaves the old store or the new one.
//!
//! A step reads the store, and writes each file or folder that it replaces into a staging folder. Renaming that folder
//! commits the step. Its contents are then moved into place, which is simply done again after a crash.

use std::{ffi::OsString, fs, path::Path};

use uuid::Uuid;

use super::{
    Result,
    disk::{create_private_folder, identity::StoreIdentity, layout::IDENTITY_FILE},
    error::AtPath,
    sync,
};

/// An upgrade by one format. It reads the store in the first folder, and writes replacements into the second.
pub type MigrationStep = fn(&Path, &Path) -> Result<()>;

/// All steps: the first makes format 2 from format 1, and so on. They run while sled is open, so none may replace `sled/`.
pub const STEPS: &[MigrationStep] = &[allow_entries_of_version_2];

const STAGING_FOLDER: &str = "migration.draft";
const COMMITTED_FOLDER: &str = "migration";

/// Format 2 has the files of format 1, so only the number in `store.json` changes, which the runner writes.
fn allow_entries_of_version_2(_store: &Path, _staging: &Path) -> Result<()> {
    Ok(())
}

/// Runs the steps that a store of the format `from` still needs. The caller must hold the store's lock.
pub fn run(dir: &Path, from: u64, id: Uuid, steps: &[MigrationStep]) -> Result<()> {
    for (format, step) in (2..).zip(steps) {
        if format <= from {
            continue;
        }
        // 1. Stage the replacements, and make them durable.
        let staging = dir.join(STAGING_FOLDER);
        remove_folder(&staging)?;
        create_private_folder(&staging)?;
        step(dir, &staging)?;
        StoreIdentity { format, id }.write(&staging)?;
        sync_recursively(&staging)?;

        // 2. Commit them.
        fs::rename(&staging, dir.join(COMMITTED_FOLDER)).at(&staging)?;
        sync(dir)?;

        // 3. Move them into place.
        finish(dir)?;
    }
    Ok(())
}

/// Moves the files of a committed step into place, if there is such a step.
pub fn finish(dir: &Path) -> Result<()> {
    let committed = dir.join(COMMITTED_FOLDER);
    if !committed.exists() {
        return Ok(());
    }
    let mut names = names_in(&committed)?;
    // The identity comes last, so that no reader takes a half-moved store for one of the new format.
    names.sort_by_key(|name| name == IDENTITY_FILE);
    for name in names {
        let replacement = committed.join(&name);
        let target = dir.join(&name);
        if replacement.is_dir() {
            remove_folder(&target)?;
        }
        fs::rename(&replacement, &target).at(&target)?;
        sync(dir)?;
    }
    remove_folder(&committed)?;
    sync(dir)
}

fn names_in(folder: &Path) -> Result<Vec<OsString>> {
    let items = fs::read_dir(folder).at(folder)?;
    items.map(|item| Ok(item.at(folder)?.file_name())).collect()
}

fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).at(folder)?;
    }
    Ok(())
}

fn sync_recursively(path: &Path) -> Result<()> {
    if path.is_dir() {
        for name in names_in(path)? {
            sync_recursively(&path.join(name))?;
        }
    }
    sync(path)
}
