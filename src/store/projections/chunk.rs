//! One stretch of the log, and the file of its projections.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bincode::{Decode, Encode};

use super::{
    index::{BUCKETS, Postings},
    series::Series,
    snapshot,
};
use crate::{
    model::{Entry, Event, Seq},
    state::State,
    store::{
        Result,
        error::At,
        log::Log,
        pack::{self, Pack},
    },
};

/// Goes up whenever the layout or the meaning of a chapter's file changes. Older files are then made again.
const VERSION: u32 = 3;
/// About how many events lie between two snapshots, which is the most that a past state must fold.
pub(super) const CHAPTER_WEIGHT: usize = 8192;
const EXTENSION: &str = "chapter";

const SNAPSHOT: usize = 0;
pub(super) const FILTER: usize = 1;
pub(super) const FIRST_BUCKET: usize = 2;
pub(super) const SERIES: usize = FIRST_BUCKET + BUCKETS;

#[derive(Debug, Clone, Encode, Decode)]
pub(super) struct Meta {
    version: u32,
    store: [u8; 16],
    pub first: u64,
    pub last: u64,
    pub last_time: i64,
    /// Of its last entry. It tells this log from one that was restored and then went another way.
    last_crc: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Chunk {
    pub path: Arc<Path>,
    pub meta: Meta,
    /// It is read at the first look-up, and spares most later ones the file.
    pub filter: Arc<OnceLock<Vec<u8>>>,
}

pub(super) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|item| item.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
}

fn crc_of_entry(log: &Log, seq: u64) -> Result<u32> {
    Ok(log.cursor().record(Seq(seq))?.map_or(0, |record| crc32fast::hash(&record.bytes)))
}

impl Chunk {
    /// The chapters that follow each other from the start of this log.
    pub fn list(folder: &Path, log: &Log) -> Vec<Self> {
        let read = |path: PathBuf| {
            Some(Self {
                meta: Pack::<Meta>::open(&path).ok()?.meta().clone(),
                path: path.into(),
                filter: Arc::default(),
            })
        };
        let usable = |Self { meta, .. }: &Self| {
            meta.version == VERSION && meta.store == log.id().into_bytes() && meta.last <= log.head().seq.0
        };
        let mut by_first: BTreeMap<u64, Self> =
            files(folder).filter_map(read).filter(usable).map(|chunk| (chunk.meta.first, chunk)).collect();
        let first = by_first.remove(&Seq::FIRST.0);
        std::iter::successors(first, |chunk| by_first.remove(&(chunk.meta.last + 1))).collect()
    }

    pub fn open(&self) -> Result<Pack<Meta>> {
        Pack::open(&self.path)
    }

    /// The state at its end.
    pub fn snapshot(&self) -> Result<State> {
        snapshot::decode(&self.open()?.section(SNAPSHOT)?).at(&self.path).map(State::from)
    }

    /// The state at its end, if the fold can go on from there.
    pub fn resume(&self, log: &Log) -> Option<State> {
        (crc_of_entry(log, self.meta.last).ok()? == self.meta.last_crc).then(|| self.snapshot().ok())?
    }
}

/// The projections of the entries since the last finished chapter.
#[derive(Clone)]
pub(super) struct OpenChunk {
    pub first: Seq,
    pub postings: Postings,
    pub series: Series,
    weight: usize,
}

impl OpenChunk {
    pub fn after(state: &mut State) -> Self {
        state.tidy();
        Self { first: state.seq().next(), postings: Postings::default(), series: Series::after(state), weight: 0 }
    }

    /// Brings a state up to `last`, and returns the chapter in between.
    pub fn fold(log: &Log, state: &mut State, last: Seq) -> Result<Self> {
        let mut open = Self::after(state);
        for entry in log.entries(open.first, last) {
            let entry = entry?;
            state.apply_entry(&entry);
            open.record(&entry, state);
        }
        Ok(open)
    }

    /// `state` is that after the entry.
    pub fn record(&mut self, entry: &Entry, state: &State) {
        for (seq, event) in entry.numbered() {
            self.postings.add(seq.0 - self.first.0, event);
            self.weight += match event {
                Event::UsageSampled(sample) => 1 + (sample.nodes.len() + sample.local_queues.len()) / 8,
                _ => 1,
            };
        }
        if entry.events.iter().any(|(_, event)| event.object().is_some()) {
            // Folding it builds the trees again, which costs about as much as loading a snapshot.
            self.weight += (state.workloads().len() + state.nodes().count()) / 2;
        }
        self.series.record(entry, state);
    }

    /// Chapters grow with the state, so that snapshots never take more room than the events between them.
    pub fn is_full(&self, state: &State, weight: usize) -> bool {
        self.weight >= weight.max(2 * state.workloads().len())
    }

    pub fn postpone(&mut self) {
        self.weight = 0;
    }

    fn sections(&self, state: &State) -> impl Iterator<Item = Vec<u8>> {
        [snapshot::encode(&state.snapshot())].into_iter().chain(self.postings.sections()).chain(self.series.sections())
    }

    pub fn close(&self, folder: &Path, log: &Log, state: &State) -> Result<Chunk> {
        let (first, last) = (self.first.0, state.seq().0);
        let meta = Meta {
            version: VERSION,
            store: log.id().into_bytes(),
            first,
            last,
            last_time: state.time().0,
            last_crc: crc_of_entry(log, last)?,
        };
        let path = folder.join(format!("{first:016}.{EXTENSION}"));
        pack::write(&path, &meta, self.sections(state), false)?;
        Ok(Chunk { path: path.into(), meta, filter: Arc::default() })
    }

    /// A section that fails its checksum is not held against the file: it is made again when it is needed.
    pub fn agrees_with(&self, chunk: &Chunk, state: &State) -> bool {
        let Ok(pack) = chunk.open() else { return true };
        self.sections(state)
            .enumerate()
            .all(|(index, made)| pack.section(index).ok().is_none_or(|stored| stored == made))
    }
}
