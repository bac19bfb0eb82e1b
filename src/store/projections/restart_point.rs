//! The restart point: what a daemon needs to take writes at once when `cache/` is lost. It has two files.
//!
//! - `state` is a copy of a recent chunk's snapshot, with the hash of the log up to there.
//! - `uids` has a hash of each uid that was submitted up to there, and only grows. A submission that brings its own uid
//!   must not repeat an earlier one, and without this file only the whole index could tell.
//!
//! Both are made from the log, and neither is synced. One that fails its checks is not used, and is made again.

use std::{
    fs::{self, OpenOptions},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use bincode::{Decode, Encode};
use uuid::Uuid;

use super::{
    Projections,
    chunk::{Chunk, VERSION},
    index::IndexTerm,
    snapshot,
};
use crate::{
    model::{Event, EventType, Seq},
    state::State,
    store::{
        Result, StoreError,
        disk::{
            Durability, create_private_folder, layout,
            pack::{self, Pack},
        },
        error::AtPath,
        format::Chain,
        log::Log,
    },
};

const SNAPSHOT_SECTION: usize = 0;
const UID_HASH_BYTES: usize = 8;
/// How far the restart point moves at a time, so that catching up with a long log does not keep a daemon from stopping.
const MAX_CHUNKS_PER_STEP: usize = 32;

/// Two uids with the same hash only make a submission wait for the index.
type UidHash = [u8; UID_HASH_BYTES];

fn hash_of(uid: Uuid) -> UidHash {
    let mut hash = UidHash::default();
    blake3::Hasher::new().update(uid.as_bytes()).finalize_xof().fill(&mut hash);
    hash
}

/// Where in which log a restart point is. The default is the start of any log.
#[derive(Clone, Copy, Default, Encode, Decode)]
struct Position {
    version: u32,
    last: u64,
    /// The hash of the log up to `last`.
    chain: Chain,
    /// How much of the file of uids belongs to this position. A crash may have left more.
    uid_bytes: u64,
    uid_crc: u32,
}

/// A stored restart point, as it was when it was opened.
pub(super) struct RestartPoint {
    pack: Pack<Position>,
    uid_file: PathBuf,
}

impl RestartPoint {
    /// Opens the restart point in the store of `log`, if there is one that this build can read.
    pub fn open(log: &Log) -> Option<Self> {
        let pack = Pack::<Position>::open(&layout::restart_state(log.dir())).ok()?;
        (pack.metadata().version == VERSION).then(|| Self { pack, uid_file: layout::restart_uids(log.dir()) })
    }

    /// The last event that the restart point covers.
    pub fn last(&self) -> Seq {
        Seq(self.pack.metadata().last)
    }

    /// Whether the restart point was made from the very entries that `log` has. Check this before using it.
    pub fn belongs_to(&self, log: &Log) -> bool {
        matches!(log.passes_through(self.last(), self.pack.metadata().chain), Ok(true))
    }

    /// Loads the state at the restart point.
    pub fn state(&self) -> Result<State> {
        Ok(State::from(snapshot::decode(&self.pack.section(SNAPSHOT_SECTION)?).at(self.pack.path())?))
    }

    /// Whether the stored state is `state`. One that cannot be read does not count as a difference, since it is not used.
    pub fn agrees_with(&self, state: &State) -> bool {
        self.pack.section(SNAPSHOT_SECTION).ok().is_none_or(|stored| stored == snapshot::encode(&state.snapshot()))
    }

    /// The hashes of the uids, one after another, unless their file is missing or damaged.
    fn uid_hashes(&self) -> Option<Vec<u8>> {
        let Position { uid_bytes, uid_crc, .. } = *self.pack.metadata();
        let mut bytes = fs::read(&self.uid_file).ok()?;
        bytes.truncate(usize::try_from(uid_bytes).ok()?);
        (bytes.len() as u64 == uid_bytes && crc32fast::hash(&bytes) == uid_crc).then_some(bytes)
    }
}

/// The uids that were submitted up to some event.
pub(super) struct SubmittedUids {
    last: Seq,
    sorted_hashes: Vec<u64>,
}

impl SubmittedUids {
    /// Loads the restart point's uids, if it reaches the event `last`.
    fn load(log: &Log, last: Seq) -> Option<Self> {
        let point = RestartPoint::open(log).filter(|point| point.last() >= last && point.belongs_to(log))?;
        let bytes = point.uid_hashes()?;
        let mut sorted_hashes: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        sorted_hashes.sort_unstable();
        Some(Self { last: point.last(), sorted_hashes })
    }
}

impl Projections {
    /// Whether the restart point shows that no event up to `last` submitted a uid.
    pub(super) fn is_uid_unused_up_to(&self, uid: Uuid, last: Seq) -> bool {
        let mut loaded = self.submitted_uids.lock();
        if loaded.as_ref().is_none_or(|uids| uids.last < last) {
            let Some(uids) = SubmittedUids::load(&self.log, last) else { return false };
            *loaded = Some(uids);
        }
        loaded.as_ref().is_some_and(|uids| uids.sorted_hashes.binary_search(&u64::from_le_bytes(hash_of(uid))).is_err())
    }
}

/// Keeps the restart point of a store at the end of its newest chunk.
pub struct RestartPointWriter<'a> {
    projections: &'a Projections,
    /// What the files hold. It is `None` until they have been checked, and again after a failure.
    saved: Option<Position>,
}

impl<'a> RestartPointWriter<'a> {
    /// A writer for the store of `projections`, which must not be read-only.
    pub fn new(projections: &'a Projections) -> Self {
        Self { projections, saved: None }
    }

    /// Moves the restart point towards the end of the newest chunk. Returns `false` if it cannot move now.
    pub fn step(&mut self) -> Result<bool> {
        let saved = self.saved.take().or_else(|| self.intact_position()).unwrap_or_default();
        let all_chunks = self.projections.chunks();
        let later = all_chunks.iter().skip_while(|chunk| chunk.last().0 <= saved.last);
        let chunks: Vec<&Chunk> = later.take_while(|chunk| !chunk.is_missing()).take(MAX_CHUNKS_PER_STEP).collect();
        let Some(newest) = chunks.last() else {
            self.saved = Some(saved);
            return Ok(false);
        };
        let mut new_hashes = Vec::new();
        for chunk in &chunks {
            self.collect_uids(chunk, Seq(saved.last), &mut new_hashes)?;
        }
        self.saved = Some(self.save(saved, newest, &new_hashes)?);
        Ok(true)
    }

    fn intact_position(&self) -> Option<Position> {
        let log = self.projections.log();
        let point = RestartPoint::open(log).filter(|point| point.belongs_to(log))?;
        point.pack.section(SNAPSHOT_SECTION).ok()?;
        point.uid_hashes()?;
        Some(*point.pack.metadata())
    }

    /// Appends the hashes of the uids that a chunk's events after `after` submit.
    fn collect_uids(&self, chunk: &Chunk, after: Seq, hashes: &mut Vec<u8>) -> Result<()> {
        let term = IndexTerm::Type(EventType::WorkloadSubmitted);
        let mut cursor = self.projections.log().cursor();
        let mut read_to = after;
        for seq in self.projections.read_or_repair(chunk, |chunk| chunk.look_up(term))? {
            if seq > read_to
                && let Some(entry) = cursor.entry(seq)?
            {
                read_to = entry.last();
                for (_, event) in &entry.events {
                    if let Event::WorkloadSubmitted { submission, .. } = event {
                        hashes.extend(hash_of(submission.uid));
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds the uids first, so that a crash between the two files leaves the earlier restart point whole.
    fn save(&self, saved: Position, newest: &Chunk, new_hashes: &[u8]) -> Result<Position> {
        let log = self.projections.log();
        create_private_folder(&layout::restart_folder(log.dir()))?;
        let path = layout::restart_uids(log.dir());
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path).at(&path)?;
        if file.metadata().at(&path)?.len() < saved.uid_bytes {
            return Err(StoreError::damaged(&path, "it was deleted or cut short, and will be made again"));
        }
        file.write_all_at(new_hashes, saved.uid_bytes).at(&path)?;

        let mut uid_crc = crc32fast::Hasher::new_with_initial(saved.uid_crc);
        uid_crc.update(new_hashes);
        let position = Position {
            version: VERSION,
            last: newest.last().0,
            chain: log.extend_chain(saved.chain, Seq(saved.last), newest.last())?,
            uid_bytes: saved.uid_bytes + new_hashes.len() as u64,
            uid_crc: uid_crc.finalize(),
        };
        let snapshot = self.projections.read_or_repair(newest, Chunk::snapshot_bytes)?;
        pack::write(&layout::restart_state(log.dir()), position, std::iter::once(snapshot), Durability::Unsynced)?;
        Ok(position)
    }
}
