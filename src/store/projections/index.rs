//! Which events of a chapter mention what. It holds hashes, so a reader checks each event that it is sent to.

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};
use uuid::Uuid;

use super::chunk::{Chunk, FILTER, FIRST_BUCKET};
use crate::{
    model::{Event, EventType, ObjectKey, PreemptionReason, QueueName, WorkloadKey},
    store::{
        Result,
        error::At,
        format::{decode, decode_borrowed, encode},
    },
};

/// A look-up unpacks one of these.
pub(super) const BUCKETS: usize = 32;

/// Something by which events can be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexTerm<'a> {
    Type(EventType),
    Workload(&'a WorkloadKey),
    /// The submission with this uid.
    Uid(Uuid),
    /// The submissions whose owner has this name.
    Owner(&'a str),
    Object(&'a ObjectKey),
    Preemptor(&'a WorkloadKey),
    VictimIn(&'a QueueName),
    PreemptorIn(&'a QueueName),
    Reason(PreemptionReason),
}

impl<'a> IndexTerm<'a> {
    fn of(event: &'a Event) -> SmallVec<[Self; 6]> {
        let mut terms: SmallVec<_> = smallvec![Self::Type(event.event_type())];
        terms.extend(event.workload().map(Self::Workload).into_iter().chain(event.object().map(Self::Object)));
        match event {
            Event::WorkloadSubmitted { submission, .. } => {
                terms.push(Self::Uid(submission.uid));
                terms.extend(submission.owner.as_ref().map(|owner| Self::Owner(owner.name())));
            }
            Event::WorkloadPreempted(preempted) => terms.extend([
                Self::Preemptor(&preempted.by),
                Self::Reason(preempted.reason),
                Self::VictimIn(&preempted.cluster_queue),
                Self::PreemptorIn(&preempted.by_cluster_queue),
            ]),
            _ => {}
        }
        terms
    }

    pub fn matches(self, event: &Event) -> bool {
        IndexTerm::of(event).contains(&self)
    }

    fn hash(self) -> u32 {
        let (kind, bytes) = match &self {
            Self::Type(event_type) => (0, event_type.as_str().as_bytes()),
            Self::Workload(key) => (1, key.as_str().as_bytes()),
            Self::Uid(uid) => (2, &uid.as_bytes()[..]),
            Self::Owner(name) => (8, name.as_bytes()),
            Self::Object(key) => (3, key.name.as_bytes()),
            Self::Preemptor(key) => (4, key.as_str().as_bytes()),
            Self::VictimIn(queue) => (5, queue.as_str().as_bytes()),
            Self::PreemptorIn(queue) => (7, queue.as_str().as_bytes()),
            Self::Reason(reason) => (6, reason.as_str().as_bytes()),
        };
        let mut hasher = crc32fast::Hasher::new_with_initial(kind);
        hasher.update(bytes);
        hasher.finalize()
    }

    /// The offsets of its events from the start of a finished chapter.
    pub(super) fn look_up(self, chunk: &Chunk) -> Result<Vec<u64>> {
        let filter = match chunk.filter.get() {
            Some(filter) => filter,
            None => chunk.open()?.section(FILTER).map(|filter| chunk.filter.get_or_init(|| filter))?,
        };
        let hash = self.hash();
        if !bits(hash, filter.len()).all(|(byte, bit)| filter.get(byte).is_some_and(|byte| byte & bit != 0)) {
            return Ok(Vec::new());
        }
        let pack = chunk.open()?;
        let bytes = pack.section(FIRST_BUCKET + hash as usize % BUCKETS)?;
        let (hashes, lists): (&[u8], &[u8]) = decode_borrowed(&bytes).at(pack.path())?;
        let Some(place) = hashes.as_chunks().0.iter().position(|other| *other == hash.to_le_bytes()) else {
            return Ok(Vec::new());
        };
        let gaps = decode::<Vec<Vec<u64>>>(lists).at(pack.path())?.into_iter().nth(place);
        let offsets = gaps.into_iter().flatten().scan(0, |offset, gap| {
            *offset += gap;
            Some(*offset)
        });
        Ok(offsets.collect())
    }
}

/// A hash's places in a Bloom filter. With a byte a hash, three leave about 3% of false hits.
fn bits(hash: u32, bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let mixed =
        std::iter::successors(Some(u64::from(hash)), |it| Some(it.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)));
    mixed.skip(1).take(3).map(move |it| ((it >> 3) as usize % bytes.max(1), 1 << (it & 7)))
}

#[derive(Clone, Default)]
pub(super) struct Postings(BTreeMap<u32, SmallVec<[u64; 3]>>);

impl Postings {
    pub fn add(&mut self, offset: u64, event: &Event) {
        for term in IndexTerm::of(event) {
            let offsets = self.0.entry(term.hash()).or_default();
            if offsets.last() != Some(&offset) {
                offsets.push(offset);
            }
        }
    }

    pub fn look_up(&self, term: IndexTerm<'_>) -> Vec<u64> {
        self.0.get(&term.hash()).map(|offsets| offsets.to_vec()).unwrap_or_default()
    }

    /// The filter, and then the buckets. Gaps between events are smaller than offsets.
    pub fn sections(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut buckets = vec![(Vec::<u8>::new(), Vec::<Vec<u64>>::new()); BUCKETS];
        let mut filter = vec![0; self.0.len()];
        for (hash, offsets) in &self.0 {
            bits(*hash, filter.len()).for_each(|(byte, bit)| filter[byte] |= bit);
            let gaps = offsets.iter().zip([0].iter().chain(offsets)).map(|(offset, before)| offset - before);
            let (hashes, lists) = &mut buckets[*hash as usize % BUCKETS];
            hashes.extend(hash.to_le_bytes());
            lists.push(gaps.collect());
        }
        [filter].into_iter().chain(buckets.into_iter().map(|(hashes, lists)| encode(&(hashes, encode(&lists)))))
    }
}
