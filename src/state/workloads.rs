//! The live workloads.

use std::{
    collections::{BTreeMap, HashMap},
    ops::{Bound, Index, IndexMut},
    sync::Arc,
};

use uuid::Uuid;

use super::{NodeLocation, ResourceVector, Slot};
use crate::model::{Admission, Cycle, Millis, Phase, Seq, Submission, Time, WorkloadKey};

/// One cycle among all those of the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CycleId {
    /// The first event of the cycle's entry.
    pub entry: Seq,
    pub cycle: Cycle,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    pub submission: Arc<Submission>,
    /// The event that submitted it. A smaller one is older.
    pub submitted_seq: Seq,
    pub submitted_at: Time,
    pub priority: i32,
    pub active: bool,
    /// How often it has been admitted.
    pub attempt: u32,
    /// Rule L1.
    pub tries: u32,
    /// The age of the workload that last preempted it (rule L2).
    pub preempted_by: Option<Seq>,
    /// When it entered its phase.
    pub since: Time,
    /// When it last reported a checkpoint, if it has done so since its last admission.
    pub checkpointed_at: Option<Time>,
    /// The sum of its unsaved times at all its preemptions (rule W5).
    pub loss: Millis,
    pub status: WorkloadStatus,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WorkloadStatus {
    Waiting,
    /// Still in the phase Pending (rule K3).
    Claiming {
        admission: Arc<Admission>,
        decision: Seq,
    },
    Admitted {
        admission: Arc<Admission>,
        decision: Seq,
        stamp: CycleId,
    },
    /// `eviction` is the event that stopped it.
    Stopping {
        admission: Arc<Admission>,
        eviction: Seq,
        stop_by: Option<Time>,
    },
}

impl Workload {
    pub fn new(submission: Arc<Submission>, priority: i32, submitted_seq: Seq, now: Time) -> Self {
        let (active, status) = (submission.active, WorkloadStatus::Waiting);
        Self {
            submission,
            submitted_seq,
            submitted_at: now,
            priority,
            active,
            attempt: 0,
            tries: 0,
            preempted_by: None,
            since: now,
            checkpointed_at: None,
            loss: Millis::ZERO,
            status,
        }
    }

    pub fn key(&self) -> &WorkloadKey {
        &self.submission.key
    }

    pub fn phase(&self) -> Phase {
        match self.status {
            WorkloadStatus::Waiting | WorkloadStatus::Claiming { .. } => Phase::Pending,
            WorkloadStatus::Admitted { .. } => Phase::Admitted,
            WorkloadStatus::Stopping { .. } => Phase::Stopping,
        }
    }

    /// The quota that it holds or claims.
    pub fn admission(&self) -> Option<&Arc<Admission>> {
        match &self.status {
            WorkloadStatus::Waiting => None,
            WorkloadStatus::Claiming { admission, .. }
            | WorkloadStatus::Admitted { admission, .. }
            | WorkloadStatus::Stopping { admission, .. } => Some(admission),
        }
    }

    /// The quota that it holds.
    pub fn held(&self) -> Option<&Arc<Admission>> {
        self.admission().filter(|_| self.phase() != Phase::Pending)
    }

    /// While it is Admitted: the latest time up to which its work is known to be saved.
    pub fn saved_at(&self) -> Time {
        self.checkpointed_at.unwrap_or(self.since)
    }

    /// While it is Stopping: the end of its grace period, if that has one.
    pub fn deadline(&self) -> Option<Time> {
        match self.status {
            WorkloadStatus::Stopping { stop_by, .. } => stop_by,
            _ => None,
        }
    }

    /// When it would have to stop, were it evicted at `now`.
    pub fn stop_by(&self, now: Time) -> Option<Time> {
        self.submission.grace_period.map(|grace| now + grace)
    }
}

/// Where a workload is indexed.
#[derive(Debug, Clone)]
pub struct IndexEntry {
    pub place: NodeLocation,
    pub in_line: bool,
    /// Of its grant.
    pub resources: ResourceVector,
}

/// Slots are reused, and differ between two folds of one log. No decision may depend on their order.
#[derive(Debug, Clone, Default)]
pub struct Workloads {
    slots: Vec<Option<(Workload, Option<IndexEntry>)>>,
    free: Vec<Slot>,
    by_key: BTreeMap<WorkloadKey, Slot>,
    /// It is never gone through, so its order cannot matter.
    by_uid: HashMap<Uuid, Slot>,
}

impl Workloads {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn find(&self, key: &WorkloadKey) -> Option<Slot> {
        self.by_key.get(key).copied()
    }

    pub fn find_uid(&self, uid: Uuid) -> Option<Slot> {
        self.by_uid.get(&uid).copied()
    }

    /// In order of key.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.by_key.values().copied()
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = &Workload> {
        self.after(None)
    }

    pub fn after(&self, key: Option<&WorkloadKey>) -> impl Iterator<Item = &Workload> + use<'_> {
        let start = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_key.range::<WorkloadKey, _>((start, Bound::Unbounded)).map(|(_, slot)| &self[*slot])
    }

    /// `None` while its queue does not exist.
    pub fn index_entry(&self, slot: Slot) -> Option<&IndexEntry> {
        self.slots[slot.index()].as_ref()?.1.as_ref()
    }

    pub(super) fn replace_seat(&mut self, slot: Slot, index_entry: Option<IndexEntry>) -> Option<IndexEntry> {
        std::mem::replace(&mut self.slots[slot.index()].as_mut()?.1, index_entry)
    }

    pub(super) fn insert(&mut self, workload: Workload) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            Slot::new(self.slots.len() - 1)
        });
        self.by_key.insert(workload.key().clone(), slot);
        self.by_uid.insert(workload.submission.uid, slot);
        self.slots[slot.index()] = Some((workload, None));
        slot
    }

    pub(super) fn remove(&mut self, slot: Slot) -> Option<Workload> {
        let (workload, _) = self.slots[slot.index()].take()?;
        self.by_key.remove(workload.key());
        self.by_uid.remove(&workload.submission.uid);
        self.free.push(slot);
        Some(workload)
    }
}

/// Far quicker than inserting each, if they come in order of key.
impl From<Vec<Workload>> for Workloads {
    fn from(workloads: Vec<Workload>) -> Self {
        let numbered = || workloads.iter().enumerate().map(|(index, workload)| (workload, Slot::new(index)));
        Self {
            by_key: numbered().map(|(workload, slot)| (workload.key().clone(), slot)).collect(),
            by_uid: numbered().map(|(workload, slot)| (workload.submission.uid, slot)).collect(),
            slots: workloads.into_iter().map(|workload| Some((workload, None))).collect(),
            free: Vec::new(),
        }
    }
}

impl Index<Slot> for Workloads {
    type Output = Workload;

    fn index(&self, slot: Slot) -> &Workload {
        &self.slots[slot.index()].as_ref().expect("only live workloads are indexed").0
    }
}

impl IndexMut<Slot> for Workloads {
    fn index_mut(&mut self, slot: Slot) -> &mut Workload {
        &mut self.slots[slot.index()].as_mut().expect("only live workloads are indexed").0
    }
}
