//! The checks that a store must pass whenever it is opened, and the error for one that fails them.

use std::{io::ErrorKind, path::Path};

use super::{LogContents, folder::StoreFolder, head_marker::HeadMarker, segment, wal::Wal};
use crate::{
    model::Seq,
    store::{Result, StoreError, disk::layout},
};

/// Loads a log without changing its folder, and checks that no acknowledged entry is missing.
pub(super) fn load_checked(folder: &StoreFolder) -> Result<LogContents> {
    let contents = Wal::load_from_copy(folder.path())?;
    check_against_marker(folder, &contents)?;
    for segment in &contents.segments {
        segment.check_size(folder.path())?;
    }
    Ok(contents)
}

/// Checks that the log passes through the head that the marker notes. It may go further, since the marker is written second.
fn check_against_marker(folder: &StoreFolder, contents: &LogContents) -> Result<()> {
    let dir = folder.path();
    let acknowledged = HeadMarker::read(dir)?;
    if acknowledged.store_id != folder.id() {
        return Err(StoreError::damaged(&layout::head_marker(dir), "it belongs to another store than store.json"));
    }
    if acknowledged.seq > contents.head.seq {
        let first_missing = contents.head.seq.next();
        let cause =
            format!("events {first_missing} to {} were acknowledged, and are missing from it", acknowledged.seq);
        return Err(StoreError::damaged(&layout::wal_folder(dir), cause));
    }
    let sealed = contents.sealed_head();
    let acknowledged_tail = &contents.tail[..contents.tail.partition_point(|record| record.last <= acknowledged.seq)];
    if acknowledged.seq >= sealed.seq && sealed.chain.link_all(acknowledged_tail) != acknowledged.chain {
        let cause = format!("its events up to {} are not those that were acknowledged", acknowledged.seq);
        return Err(StoreError::damaged(&layout::wal_folder(dir), cause));
    }
    Ok(())
}

/// Adds to an error about a damaged or missing file which events are at stake, and the way out. Other errors are unchanged.
pub(super) fn with_events_at_stake(dir: &Path, error: StoreError) -> StoreError {
    let at_stake = match &error {
        StoreError::Damaged { path, .. } => events_at_stake(dir, path),
        StoreError::Io { path, cause } if cause.kind() == ErrorKind::NotFound => events_at_stake(dir, path),
        _ => return error,
    };
    StoreError::Unopened { error: Box::new(error), at_stake }
}

fn events_at_stake(dir: &Path, damaged: &Path) -> String {
    let Ok(acknowledged) = HeadMarker::read(dir) else {
        return "It vouches for all events from 1 on, and holds none".into();
    };
    let last = acknowledged.seq;
    let first_unsealed = last_sealed_event(dir).unwrap_or_default().next();
    if damaged.starts_with(layout::wal_folder(dir)) && first_unsealed <= last {
        format!("It held events {first_unsealed} to {last}")
    } else if last == Seq(0) {
        "The store had no events".into()
    } else {
        format!("The store had events 1 to {last}")
    }
}

/// The last event in the newest segment's file, if that can be read.
fn last_sealed_event(dir: &Path) -> Option<Seq> {
    let newest_file = segment::files(dir).pop()?;
    let last_frame = segment::frames(&newest_file).ok()?.next_back()?.ok()?;
    Some(last_frame.last()?.last)
}
