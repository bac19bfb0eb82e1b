//! The fold of the events: objects, quota trees, workloads and history.
//!
//! [`Snapshot`] holds the facts. Everything else in [`State`] is an index of them, built for the scheduler.

mod average;
mod consumption;
mod fold;
mod forest;
mod index;
mod lifecycle;
mod line;
mod memory;
mod options;
mod policy;
mod refold;
mod share;
mod snapshot;
mod timers;
mod tree;
mod tree_state;
mod usage;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use average::{AverageStep, Smoothing};
pub use consumption::{AdmissionSharingPolicy, Consumed, LocalQueueHistory, LocalQueueMeter, LocalQueueUsage};
pub use fold::EntryBuilder;
pub use forest::MAX_TREE_DEPTH;
pub use index::Withheld;
pub use lifecycle::{EventPosition, PhaseChange, Transition, UnsavedWork};
pub use line::{ClassHead, PendingQueue, QueueOrder};
pub use memory::BorrowingHistory;
pub use options::{FlavorMismatch, FlavorOption, FlavorOptions, PodSetOptions, ResourceGroupOptions};
pub use policy::{ProtectionPolicy, SchedulingPolicy};
pub use refold::Refold;
use rustc_hash::FxHashMap;
pub use share::{Borrowing, ResourceTerm, Share, ShareFormula, ShareParts};
pub use snapshot::Snapshot;
pub use tree::{
    Cell, CellId, FlavorResourceId, Inactive, NodeLocation, QueueNode, QuotaNode, QuotaNodeId, QuotaTree, Slot, TreeId,
    UNLIMITED, WideAmount, figure, to_float,
};
pub use tree_state::{Candidate, QueueState, QuotaNodeRef, SizeClass, TreeState, VictimOrder};
pub use usage::{CellAmount, ResourceVector, TreeUsage};
pub use workloads::{CycleId, IndexEntry, Workload, WorkloadStatus, Workloads};

use crate::model::{
    FlavorResource, LogMode, ObjectKey, Objects, PoolName, QueueName, QuotaNodeKey, RulesVersion, Seq, Time,
    WorkloadKey,
};
use crate::pools::{Allocation, PoolState};

/// The cluster at one point of the log.
#[derive(Debug, Clone, Default)]
pub struct State {
    seq: Seq,
    time: Time,
    started: Time,
    sampled: Option<Time>,
    mode: LogMode,
    rules: RulesVersion,
    objects: Arc<Objects>,
    workloads: Workloads,
    /// History and unsampled usage of the pairs that no tree has at present (rule H3).
    dormant: BTreeMap<(QuotaNodeKey, FlavorResource), BorrowingHistory>,
    tabs: consumption::LocalQueueMeters,
    pools: BTreeMap<PoolName, PoolState>,

    policy: Arc<SchedulingPolicy>,
    trees: Vec<TreeState>,
    places: Arc<BTreeMap<QuotaNodeKey, NodeLocation>>,
    /// Nearly every event looks up a queue. It is never gone through, so its order cannot matter.
    queue_places: Arc<FxHashMap<QueueName, NodeLocation>>,
    timers: timers::Timers,
    /// The workloads that have used tries (rule L1).
    tried: BTreeSet<Slot>,
    /// Objects changed by a run of events that has not yet taken effect.
    reconfigured: Vec<ObjectKey>,
    /// The trees in which something has changed since the scheduler last looked.
    unsettled: BTreeSet<TreeId>,
}

impl State {
    /// The last event applied, or 0.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// The time of the last event applied.
    pub fn time(&self) -> Time {
        self.time
    }

    /// The time of the log's first event.
    pub fn started(&self) -> Time {
        self.started
    }

    pub fn mode(&self) -> LogMode {
        self.mode
    }

    /// The version of the rules that is in force at this point of the log.
    pub fn rules(&self) -> RulesVersion {
        self.rules
    }

    /// A copy in which the current rules and their defaults are in force, to ask what those would do.
    pub fn under_current_rules(&self) -> Self {
        if self.rules == RulesVersion::CURRENT {
            return self.clone();
        }
        Snapshot { rules: RulesVersion::CURRENT, ..self.snapshot() }.into()
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    pub fn shared_objects(&self) -> Arc<Objects> {
        self.objects.clone()
    }

    pub fn policy(&self) -> &SchedulingPolicy {
        &self.policy
    }

    pub fn workloads(&self) -> &Workloads {
        &self.workloads
    }

    pub fn workload(&self, key: &WorkloadKey) -> Option<&Workload> {
        self.workloads.find(key).map(|slot| &self.workloads[slot])
    }

    /// In order of their roots.
    pub fn trees(&self) -> &[TreeState] {
        &self.trees
    }

    pub fn tree(&self, id: TreeId) -> &TreeState {
        &self.trees[id.index()]
    }

    /// Every node, cohorts first, in order of name.
    pub fn nodes(&self) -> impl Iterator<Item = QuotaNodeRef<'_>> {
        self.places.values().map(|place| self.node_at(*place))
    }

    pub fn node(&self, key: &QuotaNodeKey) -> Option<QuotaNodeRef<'_>> {
        self.places.get(key).map(|place| self.node_at(*place))
    }

    pub fn queue(&self, name: &QueueName) -> Option<QuotaNodeRef<'_>> {
        self.queue_places.get(name).map(|place| self.node_at(*place))
    }

    pub fn node_at(&self, place: NodeLocation) -> QuotaNodeRef<'_> {
        QuotaNodeRef { tree_state: self.tree(place.tree), policy: &self.policy, place }
    }

    /// What the log has said of each concurrency pool.
    pub fn pools(&self) -> &BTreeMap<PoolName, PoolState> {
        &self.pools
    }

    /// How a pool's seats are divided by its latest demand.
    pub fn allocation(&self, pool: &PoolName) -> Option<Allocation> {
        let spec = self.objects.pool(pool)?;
        Some(Allocation::new(spec.seats, self.objects.levels(spec), self.pools.get(pool)))
    }

    fn forget_removed_levels(&mut self) {
        self.pools.retain(|name, pool| {
            let Some(spec) = self.objects.pool(name) else { return false };
            pool.keep_only(&self.objects.levels(spec));
            true
        });
    }

    pub fn unsettle_all(&mut self) {
        self.unsettled = (0..self.trees.len()).map(TreeId::new).collect();
    }

    pub fn take_unsettled(&mut self) -> BTreeSet<TreeId> {
        std::mem::take(&mut self.unsettled)
    }
}
