//! The table of all live workloads.

use std::{
    collections::{BTreeMap, HashMap},
    ops::{Bound, Index, IndexMut},
};

use uuid::Uuid;

use super::workload::Workload;
use crate::{
    model::WorkloadKey,
    state::tree::{NodeLocation, Renumbering, ResourceVector},
};

/// A live workload's position in [`Workloads`], by which the indexes refer to it.
///
/// Slots are reused, and differ between two replays of one log. No decision may depend on their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u32);

impl Slot {
    /// The least slot, for the bounds of ranges.
    pub(super) const FIRST: Self = Self(0);

    fn new(index: usize) -> Self {
        Self(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a workload is entered in the quota trees, so that it can be taken out of exactly that again.
#[derive(Debug, Clone)]
pub struct IndexEntry {
    /// The ClusterQueue whose quota the workload holds, claims or waits for.
    pub location: NodeLocation,
    /// Whether the workload is in that ClusterQueue's pending queue.
    pub(crate) is_queued: bool,
    /// What the workload holds or claims.
    pub resources: ResourceVector,
}

#[derive(Debug, Clone)]
struct IndexedWorkload {
    workload: Workload,
    index_entry: Option<IndexEntry>,
}

/// All live workloads, by slot, by key and by uid.
#[derive(Debug, Clone, Default)]
pub struct Workloads {
    slots: Vec<Option<IndexedWorkload>>,
    free_slots: Vec<Slot>,
    by_key: BTreeMap<WorkloadKey, Slot>,
    /// This map is never iterated, so its order cannot matter.
    by_uid: HashMap<Uuid, Slot>,
}

impl Workloads {
    /// How many workloads are live.
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Whether no workload is live.
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// The slot of the live workload with this key.
    pub fn find(&self, key: &WorkloadKey) -> Option<Slot> {
        self.by_key.get(key).copied()
    }

    /// The slot of the live workload with this uid.
    pub fn find_uid(&self, uid: Uuid) -> Option<Slot> {
        self.by_uid.get(&uid).copied()
    }

    /// The slots of all live workloads, in order of key.
    pub(in crate::state) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.by_key.values().copied()
    }

    /// All live workloads in the order of their slots, which is the quickest to go through, and must decide nothing.
    pub(in crate::state) fn unordered(&self) -> impl Iterator<Item = (Slot, &Workload)> {
        self.slots.iter().enumerate().filter_map(|(index, live)| Some((Slot::new(index), &live.as_ref()?.workload)))
    }

    /// The slots of the live workloads of one namespace, in order of key.
    pub(in crate::state) fn slots_in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Slot> {
        let from_first = self.by_key.range(WorkloadKey::trusted(format!("{namespace}/"))..);
        from_first.take_while(move |(key, _)| key.namespace() == namespace).map(|(_, slot)| *slot)
    }

    /// All live workloads, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = &Workload> {
        self.after(None)
    }

    /// The live workloads whose keys come after this one, in order of key.
    pub fn after(&self, key: Option<&WorkloadKey>) -> impl Iterator<Item = &Workload> + use<'_> {
        let start = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_key.range::<WorkloadKey, _>((start, Bound::Unbounded)).map(|(_, slot)| &self[*slot])
    }

    /// Where a workload is entered in the quota trees. It is nowhere while its queue does not exist.
    pub fn index_entry(&self, slot: Slot) -> Option<&IndexEntry> {
        self.slots[slot.index()].as_ref()?.index_entry.as_ref()
    }

    /// Sets a workload's index entry, and returns the one that it had.
    pub(in crate::state) fn replace_index_entry(
        &mut self,
        slot: Slot,
        entry: Option<IndexEntry>,
    ) -> Option<IndexEntry> {
        std::mem::replace(&mut self.slots[slot.index()].as_mut()?.index_entry, entry)
    }

    /// Gives a workload's index entry the ids of a new build of the trees.
    pub(in crate::state) fn renumber(&mut self, slot: Slot, renumbering: &Renumbering<'_>) {
        if let Some(IndexedWorkload { index_entry: Some(entry), .. }) = &mut self.slots[slot.index()] {
            entry.location = renumbering.location;
            entry.resources.renumber(renumbering);
        }
    }

    /// Adds a workload whose key is not live.
    pub(in crate::state) fn insert(&mut self, workload: Workload) -> Slot {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            Slot::new(self.slots.len() - 1)
        });
        self.by_key.insert(workload.key().clone(), slot);
        self.by_uid.insert(workload.submission.uid, slot);
        self.slots[slot.index()] = Some(IndexedWorkload { workload, index_entry: None });
        slot
    }

    /// Takes a workload out, and frees its slot.
    pub(in crate::state) fn remove(&mut self, slot: Slot) -> Workload {
        let IndexedWorkload { workload, .. } = self.slots[slot.index()].take().expect(ONLY_LIVE_SLOTS);
        self.by_key.remove(workload.key());
        self.by_uid.remove(&workload.submission.uid);
        self.free_slots.push(slot);
        workload
    }
}

const ONLY_LIVE_SLOTS: &str = "only the slots of live workloads are in use";

/// This is far quicker than inserting each workload, if they come in order of key.
impl From<Vec<Workload>> for Workloads {
    fn from(workloads: Vec<Workload>) -> Self {
        let numbered = || workloads.iter().enumerate().map(|(index, workload)| (workload, Slot::new(index)));
        Self {
            by_key: numbered().map(|(workload, slot)| (workload.key().clone(), slot)).collect(),
            by_uid: numbered().map(|(workload, slot)| (workload.submission.uid, slot)).collect(),
            slots: workloads
                .into_iter()
                .map(|workload| Some(IndexedWorkload { workload, index_entry: None }))
                .collect(),
            free_slots: Vec::new(),
        }
    }
}

impl Index<Slot> for Workloads {
    type Output = Workload;

    fn index(&self, slot: Slot) -> &Workload {
        &self.slots[slot.index()].as_ref().expect(ONLY_LIVE_SLOTS).workload
    }
}

impl IndexMut<Slot> for Workloads {
    fn index_mut(&mut self, slot: Slot) -> &mut Workload {
        &mut self.slots[slot.index()].as_mut().expect(ONLY_LIVE_SLOTS).workload
    }
}
