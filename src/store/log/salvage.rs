//! Saves what is intact of a damaged store. The original is only read.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use super::{LogHead, folder, marker::Marker, recent, sealed};
use crate::{
    model::Seq,
    store::{BulkLoader, Keyring, Result, StoreError, error::At, export::write_line, format::Record, write_whole},
};

const UNLINKED: &str = "unlinked.jsonl";

#[derive(Debug, Default)]
pub struct Salvaged {
    /// Of the new store, which has everything before the first gap.
    pub head: LogHead,
    pub missing: Vec<RangeInclusive<Seq>>,
    /// Intact entries after a gap. No state can be made from them, so they are kept in a file, for people.
    pub unlinked: Option<(PathBuf, Vec<RangeInclusive<Seq>>)>,
    /// Whether the marker still tells how far the log went.
    pub knows_end: bool,
    pub damage: Vec<StoreError>,
}

pub fn salvage(dir: &Path, into: &Path) -> Result<Salvaged> {
    let _lock = folder::lock(dir, File::try_lock_shared)?;
    folder::refuse_newer(dir)?;
    if !recent::path(dir).exists() && !sealed::folder(dir).exists() {
        return Err(StoreError::Missing(dir.into()));
    }
    let (mut new, mut salvaged) = (BulkLoader::<Record>::new(into)?, Salvaged::default());
    let (mut spare, mut stretches) =
        (BufWriter::new(tempfile::tempfile().at(into)?), Vec::<RangeInclusive<Seq>>::new());
    let (tail, catalogued) = recent::remains(dir).map_err(|error| salvaged.damage.push(error)).unwrap_or_default();
    let (files, mut reached) = (sealed::files(dir), Seq(0));
    let frames = files.iter().flat_map(|path| {
        let (frames, error) =
            sealed::frames(path).map_or_else(|error| (None, Some(Err(error))), |frames| (Some(frames), None));
        frames.into_iter().flatten().chain(error)
    });
    for frame in frames.chain([Ok(tail)]) {
        // A crash while sealing leaves entries both in a file and in sled.
        for record in frame.map_err(|error| salvaged.damage.push(error)).unwrap_or_default() {
            if record.first <= reached {
                continue;
            }
            salvaged.missing.extend((record.first > reached.next()).then(|| reached.next()..=record.first.previous()));
            reached = record.last;
            if salvaged.missing.is_empty() {
                salvaged.head = salvaged.head.after(std::slice::from_ref(&record));
                new.add(record)?;
            } else {
                let start = stretches
                    .pop_if(|last| last.end().next() == record.first)
                    .map_or(record.first, |last| *last.start());
                stretches.push(start..=record.last);
                write_line(&mut spare, &record.exported().at(dir)?).at(into)?;
            }
        }
    }
    let marked = Marker::read(dir).map_err(|error| salvaged.damage.push(error)).ok().map(|mark| mark.seq);
    let end = marked.unwrap_or_default().max(catalogued);
    salvaged.missing.extend((end > reached).then(|| reached.next()..=end));
    salvaged.knows_end = marked.is_some();
    new.keep_tokens(&Keyring::load(dir).map_err(|error| salvaged.damage.push(error)).unwrap_or_default())?;
    new.finish()?;
    if !stretches.is_empty() {
        let path = into.join(UNLINKED);
        write_whole(&path, true, |file, _| {
            spare.flush().and(spare.rewind()).and_then(|()| std::io::copy(spare.get_mut(), file))
        })?;
        salvaged.unlinked = Some((path, stretches));
    }
    Ok(salvaged)
}

/// Adds to the reason why a store does not open which events are at stake, and the way out.
pub(super) fn explained(dir: &Path, error: StoreError) -> StoreError {
    let path = match &error {
        StoreError::Damaged { path, .. } => path,
        StoreError::Io { path, cause } if cause.kind() == std::io::ErrorKind::NotFound => path,
        _ => return error,
    };
    let last_sealed = || Some(sealed::frames(sealed::files(dir).last()?).ok()?.next_back()?.ok()?.last()?.last);
    let at_stake = match Marker::read(dir).map(|mark| (last_sealed().unwrap_or_default().next(), mark.seq)) {
        Ok((first, last)) if path.starts_with(recent::path(dir)) && first <= last => {
            format!("It held events {first} to {last}")
        }
        Ok((_, Seq(0))) => "The store had no events".into(),
        Ok((_, last)) => format!("The store had events 1 to {last}"),
        Err(_) => "It vouches for all events from 1 on, and holds none".into(),
    };
    StoreError::Unopened { error: Box::new(error), at_stake }
}
