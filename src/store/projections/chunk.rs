//! A chunk: one stretch of the log with its projections, first in memory and then in a file.
//!
//! The file is a pack. Its sections are the snapshot, the index's Bloom filter, the index's buckets, and the series.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bincode::{Decode, Encode};

use super::{
    index::{self, BUCKETS, ChunkIndex, IndexTerm},
    series::{ChunkSeries, PlaybackInput, SeriesQuery},
    snapshot,
};
use crate::{
    model::{Entry, Event, Seq, Time},
    state::{State, Transition},
    store::{
        Result, StoreError,
        disk::{
            Durability, create_private_folder, files_with_extension,
            layout::CHUNK_EXTENSION,
            pack::{self, Pack},
        },
        error::AtPath,
        log::Log,
    },
};

/// The version of a chunk's file and of the restart point. Raise it whenever the layout or the meaning changes, and
/// older files are made again.
pub(super) const VERSION: u32 = 7;

const SNAPSHOT_SECTION: usize = 0;
const FILTER_SECTION: usize = 1;
const FIRST_BUCKET_SECTION: usize = 2;
const FIRST_SERIES_SECTION: usize = FIRST_BUCKET_SECTION + BUCKETS;

/// How many rows of a usage sample weigh as much as one event.
const SAMPLE_ROWS_PER_EVENT: usize = 8;

/// Which stretch of which log a chunk's file belongs to.
#[derive(Debug, Clone, PartialEq, Encode, Decode)]
struct ChunkMetadata {
    version: u32,
    store_id: [u8; 16],
    first: u64,
    last: u64,
    last_time: i64,
    /// The checksum of the last entry, which tells this log from one that was restored and then went another way.
    last_crc: u32,
}

impl ChunkMetadata {
    /// Describes the events `first` to `last` of a log. An entry must end with `last`.
    fn of(log: &Log, first: Seq, last: Seq) -> Result<Self> {
        let mut cursor = log.cursor();
        let record = cursor.record(last)?;
        Ok(Self {
            version: VERSION,
            store_id: log.id().into_bytes(),
            first: first.0,
            last: last.0,
            last_time: record.map_or(0, |record| record.time.0),
            last_crc: record.map_or(0, |record| crc32fast::hash(&record.bytes)),
        })
    }
}

/// A finished chunk, whose projections are in a file unless it is missing.
#[derive(Debug, Clone)]
pub(super) struct Chunk {
    path: Arc<Path>,
    metadata: ChunkMetadata,
    /// Whether the file is yet to be made again. Such a chunk may stand for several, whose bounds are not known.
    is_missing: bool,
    /// The index's Bloom filter. It is read at the first look-up, and spares most later ones opening the file.
    filter: Arc<OnceLock<Vec<u8>>>,
}

/// The chunks' files in a folder, whatever log they belong to.
pub(super) fn files(folder: &Path) -> Vec<PathBuf> {
    files_with_extension(folder, CHUNK_EXTENSION)
}

/// Applies an entry of `log` to a state.
///
/// An impossible event means that the log is damaged. It leaves the state half changed.
pub fn apply_stored_entry(state: &mut State, entry: &Entry, log: &Log) -> Result<Vec<Transition>> {
    state.try_apply_entry(entry).map_err(|impossible| StoreError::damaged(log.dir(), impossible))
}

fn file_of(folder: &Path, first: Seq) -> PathBuf {
    folder.join(format!("{:016}.{CHUNK_EXTENSION}", first.0))
}

impl Chunk {
    fn new(path: PathBuf, metadata: ChunkMetadata) -> Self {
        Self { path: path.into(), metadata, is_missing: false, filter: Arc::default() }
    }

    /// A chunk for the events `first` to `last`, whose file in `folder` is yet to be made.
    pub fn missing(folder: &Path, log: &Log, first: Seq, last: Seq) -> Result<Self> {
        Ok(Self { is_missing: true, ..Self::new(file_of(folder, first), ChunkMetadata::of(log, first, last)?) })
    }

    /// The chunks in a folder that were made for the store of `log`, oldest first. They may have gaps, but do not overlap.
    pub fn list(folder: &Path, log: &Log) -> Vec<Self> {
        let mut chunks = Vec::<Self>::new();
        for path in files(folder) {
            let Ok(pack) = Pack::<ChunkMetadata>::open(&path) else { continue };
            let metadata = pack.metadata();
            if metadata.version == VERSION
                && metadata.store_id == log.id().into_bytes()
                && metadata.last <= log.head().seq.0
                && chunks.last().is_none_or(|earlier| earlier.metadata.last < metadata.first)
            {
                chunks.push(Self::new(path, metadata.clone()));
            }
        }
        chunks
    }

    /// Whether the chunk's file is yet to be made again.
    pub fn is_missing(&self) -> bool {
        self.is_missing
    }

    /// Notes that the chunk's file cannot be read, and is to be made again.
    pub fn mark_missing(&mut self) {
        self.is_missing = true;
    }

    /// Whether the chunk ends with the entry that `log` has there.
    pub fn belongs_to(&self, log: &Log) -> bool {
        ChunkMetadata::of(log, self.first(), self.last()).is_ok_and(|expected| expected == self.metadata)
    }

    /// The chunk's first event.
    pub fn first(&self) -> Seq {
        Seq(self.metadata.first)
    }

    /// The path of the chunk's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The chunk's last event.
    pub fn last(&self) -> Seq {
        Seq(self.metadata.last)
    }

    /// The time of the chunk's last entry.
    pub fn last_time(&self) -> Time {
        Time(self.metadata.last_time)
    }

    /// Loads the state at the chunk's end.
    pub fn snapshot(&self) -> Result<State> {
        Ok(State::from(snapshot::decode(&self.snapshot_bytes()?).at(&self.path)?))
    }

    /// The encoded state at the chunk's end.
    pub fn snapshot_bytes(&self) -> Result<Vec<u8>> {
        self.open()?.section(SNAPSHOT_SECTION)
    }

    /// The events that the chunk's index lists for a term, oldest first.
    pub fn look_up(&self, term: IndexTerm<'_>) -> Result<Vec<Seq>> {
        let hash = term.hash();
        if !index::may_contain(self.filter()?, hash) {
            return Ok(Vec::new());
        }
        let bucket = self.open()?.section(FIRST_BUCKET_SECTION + index::bucket_of(hash))?;
        index::look_up_in_bucket(&bucket, hash, Seq(self.metadata.first)).at(&self.path)
    }

    /// Reads the parts of the chunk's series that a query needs.
    pub fn read_series(&self, query: &SeriesQuery<'_>) -> Result<PlaybackInput> {
        let pack = self.open()?;
        query.read(|section| pack.section(FIRST_SERIES_SECTION + section), pack.path())
    }

    fn open(&self) -> Result<Pack<ChunkMetadata>> {
        let pack = Pack::open(&self.path)?;
        // A file that was made again may end at another event than the one that an older view knows.
        if *pack.metadata() != self.metadata {
            return Err(StoreError::damaged(&self.path, "it holds other events than it did"));
        }
        Ok(pack)
    }

    fn filter(&self) -> Result<&[u8]> {
        if let Some(filter) = self.filter.get() {
            return Ok(filter);
        }
        let filter = self.open()?.section(FILTER_SECTION)?;
        Ok(self.filter.get_or_init(|| filter))
    }
}

/// The projections of the entries since the last finished chunk, in memory.
#[derive(Clone)]
pub(super) struct OpenChunk {
    first: Seq,
    index: ChunkIndex,
    series: ChunkSeries,
    /// The cost of applying the chunk's entries, in units of one ordinary event.
    weight: usize,
}

impl OpenChunk {
    /// An empty chunk that begins after `state`, which is tidied first.
    pub fn after(state: &mut State) -> Self {
        state.tidy();
        Self { first: state.seq().next(), index: ChunkIndex::default(), series: ChunkSeries::after(state), weight: 0 }
    }

    /// Applies the log to `state` up to the event `last`, and returns the chunk of the entries that were applied.
    pub fn rebuild(log: &Log, state: &mut State, last: Seq) -> Result<Self> {
        Self::rebuild_until_full(log, state, last, usize::MAX)
    }

    /// Like [`Self::rebuild`], but ends early if the chunk is full.
    pub fn rebuild_until_full(log: &Log, state: &mut State, last: Seq, least_weight: usize) -> Result<Self> {
        let mut chunk = Self::after(state);
        for entry in log.entries(chunk.first, last) {
            let entry = entry?;
            apply_stored_entry(state, &entry, log)?;
            chunk.record(&entry, state);
            if chunk.is_full(state, least_weight) {
                break;
            }
        }
        Ok(chunk)
    }

    /// Adds an entry to the index and the series. `state` is the state after the entry.
    pub fn record(&mut self, entry: &Entry, state: &State) {
        for (seq, event) in entry.numbered() {
            self.index.add(seq.0 - self.first.0, event);
            self.weight += 1;
            if let Event::UsageSampled(sample) = event {
                self.weight += (sample.nodes.len() + sample.local_queues.len()) / SAMPLE_ROWS_PER_EVENT;
            }
        }
        if entry.events.iter().any(|(_, event)| event.object().is_some()) {
            // A change of objects builds the quota trees again, which costs about as much as loading a snapshot.
            self.weight += (state.workloads().len() + state.nodes().count()) / 2;
        }
        self.series.record(entry, state);
    }

    /// Whether the chunk should be written. Chunks grow with the state, so snapshots never take more room than events.
    pub fn is_full(&self, state: &State, least_weight: usize) -> bool {
        self.weight >= least_weight.max(2 * state.workloads().len())
    }

    /// Puts off the next try at writing the chunk until as many events have come again.
    pub fn postpone_writing(&mut self) {
        self.weight = 0;
    }

    /// The events that the chunk's index lists for a term, oldest first.
    pub fn look_up(&self, term: IndexTerm<'_>) -> Vec<Seq> {
        self.index.offsets(term.hash()).iter().map(|offset| Seq(self.first.0 + offset)).collect()
    }

    /// The share series of the chunk so far.
    pub fn series(&self) -> &ChunkSeries {
        &self.series
    }

    /// Writes the chunk's file, with `state` as its snapshot. The file is not synced, because it can be made again.
    pub fn write(&self, folder: &Path, log: &Log, state: &State) -> Result<Chunk> {
        let metadata = ChunkMetadata::of(log, self.first, state.seq())?;
        let path = file_of(folder, self.first);
        // The folder may have been deleted while the daemon runs.
        create_private_folder(folder)?;
        pack::write(&path, &metadata, self.sections(state), Durability::Unsynced)?;
        Ok(Chunk::new(path, metadata))
    }

    /// Whether a stored chunk holds what this one would write.
    ///
    /// A file or a section that cannot be read does not count as a difference, since it is made again when it is needed.
    pub fn agrees_with(&self, stored: &Chunk, state: &State) -> bool {
        let Ok(pack) = stored.open() else { return true };
        self.sections(state).enumerate().all(|(index, expected)| match pack.section(index) {
            Ok(found) => found == expected,
            Err(_) => true,
        })
    }

    fn sections(&self, state: &State) -> impl Iterator<Item = Vec<u8>> {
        std::iter::once(snapshot::encode(&state.snapshot())).chain(self.index.sections()).chain(self.series.sections())
    }
}
