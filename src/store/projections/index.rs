//! The index of a chunk: which of its events mention what.
//!
//! It holds only the hashes of terms, so a reader must check each event that it is sent to. In a file, the hashes are
//! spread over buckets, behind a Bloom filter that says which hashes the chunk certainly lacks.

use std::collections::BTreeMap;

use smallvec::{SmallVec, smallvec};
use uuid::Uuid;

use crate::{
    model::{Event, EventType, ObjectKey, PreemptionReason, QueueName, Seq, WorkloadKey},
    store::format::{Undecodable, decode, decode_borrowed, encode},
};

/// How many buckets a stored index has. A look-up decompresses one of them.
pub(super) const BUCKETS: usize = 32;

/// Something by which events can be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexTerm<'a> {
    /// The events of this type.
    Type(EventType),
    /// The events about a workload of this name.
    Workload(&'a WorkloadKey),
    /// The submission with this uid.
    Uid(Uuid),
    /// The submissions whose owner, or whose outermost owner, has this name.
    Owner(&'a str),
    /// The events that apply or delete this object.
    Object(&'a ObjectKey),
    /// The preemptions for this workload.
    Preemptor(&'a WorkloadKey),
    /// The preemptions whose victim is in this ClusterQueue.
    VictimIn(&'a QueueName),
    /// The preemptions for a workload of this ClusterQueue.
    PreemptorIn(&'a QueueName),
    /// The preemptions with this reason.
    Reason(PreemptionReason),
}

impl<'a> IndexTerm<'a> {
    /// Whether the term finds an event.
    pub fn matches(self, event: &Event) -> bool {
        IndexTerm::all_of(event).contains(&self)
    }

    fn all_of(event: &'a Event) -> SmallVec<[Self; 6]> {
        let mut terms: SmallVec<_> = smallvec![Self::Type(event.event_type())];
        if let Some(workload) = event.workload() {
            terms.push(Self::Workload(workload));
        }
        if let Some(object) = event.object() {
            terms.push(Self::Object(object));
        }
        if let Event::WorkloadSubmitted { submission, .. } = event {
            terms.push(Self::Uid(submission.uid));
            terms.extend(submission.owner_names().map(Self::Owner));
        }
        if let Event::WorkloadPreempted(preempted) = event {
            terms.extend([
                Self::Preemptor(&preempted.by),
                Self::Reason(preempted.reason),
                Self::VictimIn(&preempted.cluster_queue),
                Self::PreemptorIn(&preempted.by_cluster_queue),
            ]);
        }
        terms
    }

    /// The hash under which the term is indexed. Chunks' files hold these, so a change needs a new version of those.
    pub(super) fn hash(self) -> u32 {
        let (seed, bytes) = match &self {
            Self::Type(event_type) => (0, event_type.as_str().as_bytes()),
            Self::Workload(key) => (1, key.as_str().as_bytes()),
            Self::Uid(uid) => (2, &uid.as_bytes()[..]),
            Self::Object(key) => (3, key.name.as_bytes()),
            Self::Preemptor(key) => (4, key.as_str().as_bytes()),
            Self::VictimIn(queue) => (5, queue.as_str().as_bytes()),
            Self::Reason(reason) => (6, reason.as_str().as_bytes()),
            Self::PreemptorIn(queue) => (7, queue.as_str().as_bytes()),
            Self::Owner(name) => (8, name.as_bytes()),
        };
        let mut hasher = crc32fast::Hasher::new_with_initial(seed);
        hasher.update(bytes);
        hasher.finalize()
    }
}

/// The index of an open chunk: for each hash of a term, the offsets of its events from the chunk's first.
#[derive(Clone, Default)]
pub(super) struct ChunkIndex(BTreeMap<u32, SmallVec<[u64; 3]>>);

/// The hashes of one bucket, and the events of each.
#[derive(Clone, Default)]
struct IndexBucket {
    /// Four bytes for each hash, which can be searched without decoding anything.
    hashes: Vec<u8>,
    /// For each hash, the distance of each event from the one before, which takes fewer bytes than its offset.
    distances: Vec<Vec<u64>>,
}

impl ChunkIndex {
    /// Lists an event under each of its terms. Offsets must be added in ascending order.
    pub fn add(&mut self, offset: u64, event: &Event) {
        for term in IndexTerm::all_of(event) {
            let offsets = self.0.entry(term.hash()).or_default();
            if offsets.last() != Some(&offset) {
                offsets.push(offset);
            }
        }
    }

    /// The offsets of the events that are listed under a hash.
    pub fn offsets(&self, hash: u32) -> &[u64] {
        self.0.get(&hash).map_or(&[], SmallVec::as_slice)
    }

    /// The stored form of the index: the Bloom filter, and then each bucket.
    pub fn sections(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut filter = vec![0; self.0.len()];
        let mut buckets = vec![IndexBucket::default(); BUCKETS];
        for (hash, offsets) in &self.0 {
            for (byte, mask) in filter_bits(*hash, filter.len()) {
                filter[byte] |= mask;
            }
            let previous_offsets = std::iter::once(&0).chain(offsets);
            let distances = offsets.iter().zip(previous_offsets).map(|(offset, previous)| offset - previous);
            let bucket = &mut buckets[bucket_of(*hash)];
            bucket.hashes.extend(hash.to_le_bytes());
            bucket.distances.push(distances.collect());
        }
        let buckets = buckets.into_iter().map(|bucket| encode(&(bucket.hashes, encode(&bucket.distances))));
        std::iter::once(filter).chain(buckets)
    }
}

/// Whether a stored index may have a hash, judging by its Bloom filter. A "no" is always right.
pub(super) fn may_contain(filter: &[u8], hash: u32) -> bool {
    filter_bits(hash, filter.len()).all(|(byte, mask)| filter.get(byte).is_some_and(|bits| bits & mask != 0))
}

/// The number of the bucket that holds a hash.
pub(super) fn bucket_of(hash: u32) -> usize {
    hash as usize % BUCKETS
}

/// The events that a stored bucket lists under a hash. `first` is the chunk's first event.
pub(super) fn look_up_in_bucket(bucket: &[u8], hash: u32, first: Seq) -> Result<Vec<Seq>, Undecodable> {
    let (hashes, distances): (&[u8], &[u8]) = decode_borrowed(bucket)?;
    let (hashes, _) = hashes.as_chunks();
    let Some(position) = hashes.iter().position(|stored| *stored == hash.to_le_bytes()) else {
        return Ok(Vec::new());
    };
    let distances = decode::<Vec<Vec<u64>>>(distances)?.into_iter().nth(position).unwrap_or_default();
    let mut events = Vec::with_capacity(distances.len());
    let mut seq = first;
    for distance in distances {
        seq = Seq(seq.0 + distance);
        events.push(seq);
    }
    Ok(events)
}

/// A hash's bits in a Bloom filter, each as a byte's index and a mask.
///
/// A filter has one byte for each hash in it, so three bits leave about 3% of false hits.
fn filter_bits(hash: u32, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let mix = |value: u64| value.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let first = mix(hash.into());
    let second = mix(first);
    let third = mix(second);
    [first, second, third].into_iter().map(move |mixed| ((mixed >> 3) as usize % filter_bytes.max(1), 1 << (mixed & 7)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKLOADS: u64 = 1000;

    fn workload(number: u64) -> WorkloadKey {
        WorkloadKey::trusted(format!("team/job-{number}"))
    }

    fn hash_of(number: u64) -> u32 {
        IndexTerm::Workload(&workload(number)).hash()
    }

    /// An index in which each workload has two events, `WORKLOADS` apart.
    fn filled_index() -> ChunkIndex {
        let mut index = ChunkIndex::default();
        for offset in 0..2 * WORKLOADS {
            index.add(offset, &Event::WorkloadCheckpointed { workload: workload(offset % WORKLOADS), attempt: 1 });
        }
        index
    }

    #[test]
    fn a_stored_index_finds_every_event_that_the_open_one_does() {
        let index = filled_index();
        let sections: Vec<_> = index.sections().collect();
        assert_eq!(sections.len(), 1 + BUCKETS);
        for number in 0..WORKLOADS {
            let hash = hash_of(number);
            assert_eq!(index.offsets(hash), [number, number + WORKLOADS]);
            assert!(may_contain(&sections[0], hash));
            let found = look_up_in_bucket(&sections[1 + bucket_of(hash)], hash, Seq(50)).unwrap();
            assert_eq!(found, [Seq(50 + number), Seq(50 + number + WORKLOADS)]);
        }
    }

    #[test]
    fn the_filter_stops_most_absent_terms_and_the_bucket_stops_the_rest() {
        let sections: Vec<_> = filled_index().sections().collect();
        let absent = (WORKLOADS..2 * WORKLOADS).map(hash_of);
        let false_hits: Vec<u32> = absent.filter(|hash| may_contain(&sections[0], *hash)).collect();
        assert!(false_hits.len() < 60, "{} false hits in {WORKLOADS}", false_hits.len());
        for hash in false_hits {
            assert_eq!(look_up_in_bucket(&sections[1 + bucket_of(hash)], hash, Seq::FIRST).unwrap(), []);
        }
    }

    #[test]
    fn an_empty_filter_contains_nothing() {
        assert!(!may_contain(&[], hash_of(0)));
    }
}
