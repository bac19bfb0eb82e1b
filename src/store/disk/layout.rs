//! The names of the files in a store's folder, which each function here takes as `dir`.

use std::path::{Path, PathBuf};

/// The name of the file that holds the store's id and format.
pub const IDENTITY_FILE: &str = "store.json";
/// The extension of a segment's file.
pub const SEGMENT_EXTENSION: &str = "sealed";
/// The extension of a chunk's file. Existing stores have files with it, so it differs from the word in the code.
pub const CHUNK_EXTENSION: &str = "chapter";

/// The file that notes the last acknowledged entry.
pub fn head_marker(dir: &Path) -> PathBuf {
    dir.join("head")
}

/// The folder of the write-ahead log.
pub fn wal_folder(dir: &Path) -> PathBuf {
    dir.join("sled")
}

/// The folder of the sealed segments.
pub fn segment_folder(dir: &Path) -> PathBuf {
    dir.join("log")
}

/// The file of the segment that begins with the event `first`.
pub fn segment(dir: &Path, first: u64) -> PathBuf {
    segment_folder(dir).join(format!("{first:016}.{SEGMENT_EXTENSION}"))
}

/// The folder of the chunks' files, which can be deleted without loss.
pub fn cache_folder(dir: &Path) -> PathBuf {
    dir.join("cache")
}

/// The file of a recent state, from which a daemon starts if `cache/` is lost. It can be deleted without loss.
pub fn restart_state(dir: &Path) -> PathBuf {
    restart_folder(dir).join("state")
}

/// The file of the uids that were submitted up to [`restart_state`]. It can be deleted without loss.
pub fn restart_uids(dir: &Path) -> PathBuf {
    restart_folder(dir).join("uids")
}

/// The folder of the restart point.
pub fn restart_folder(dir: &Path) -> PathBuf {
    dir.join("restart")
}

/// The file of the named tokens' hashes.
pub fn keyring(dir: &Path) -> PathBuf {
    dir.join("tokens.json")
}

/// The file that marks a folder as holding only a copy of a log in PostgreSQL.
pub fn copy_marker(dir: &Path) -> PathBuf {
    dir.join("copy")
}
