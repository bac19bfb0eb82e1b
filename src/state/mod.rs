//! The fold of the events: objects, quota trees, workloads and history.
//!
//! [`Image`] holds the facts. Everything else in [`State`] is an index of them, built for the scheduler.

mod average;
mod book;
mod consumption;
mod fold;
mod forest;
mod image;
mod index;
mod lifecycle;
mod line;
mod memory;
mod menu;
mod policy;
mod pools;
mod refold;
mod share;
mod timers;
mod tree;
mod usage;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use average::{AverageStep, Blend};
pub use book::*;
pub use consumption::{Consumed, Consumption, LocalSharing, LocalUsage, Tab};
pub use fold::Draft;
pub use forest::MAX_TREE_DEPTH;
pub use image::Image;
pub use index::Withheld;
pub use lifecycle::{EventPosition, PhaseChange, Transition, UnsavedWork};
pub use line::*;
pub use memory::*;
pub use menu::*;
pub use policy::*;
pub use pools::*;
pub use refold::Refold;
use rustc_hash::FxHashMap;
pub use share::*;
pub use tree::*;
pub use usage::*;
pub use workloads::*;

use crate::model::{
    LogMode, NodeKey, ObjectKey, Objects, Pair, PoolName, QueueName, RulesVersion, Seq, Time, WorkloadKey,
};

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
    dormant: BTreeMap<(NodeKey, Pair), Memory>,
    tabs: consumption::Tabs,
    pools: BTreeMap<PoolName, PoolState>,

    policy: Arc<Policy>,
    trees: Vec<TreeBook>,
    places: Arc<BTreeMap<NodeKey, Place>>,
    /// Nearly every event looks up a queue. It is never gone through, so its order cannot matter.
    queue_places: Arc<FxHashMap<QueueName, Place>>,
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
        Image { rules: RulesVersion::CURRENT, ..self.image() }.into()
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    pub fn shared_objects(&self) -> Arc<Objects> {
        self.objects.clone()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn workloads(&self) -> &Workloads {
        &self.workloads
    }

    pub fn workload(&self, key: &WorkloadKey) -> Option<&Workload> {
        self.workloads.find(key).map(|slot| &self.workloads[slot])
    }

    /// In order of their roots.
    pub fn trees(&self) -> &[TreeBook] {
        &self.trees
    }

    pub fn tree(&self, id: TreeId) -> &TreeBook {
        &self.trees[id.index()]
    }

    /// Every node, cohorts first, in order of name.
    pub fn nodes(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.places.values().map(|place| self.node_at(*place))
    }

    pub fn node(&self, key: &NodeKey) -> Option<NodeRef<'_>> {
        self.places.get(key).map(|place| self.node_at(*place))
    }

    pub fn queue(&self, name: &QueueName) -> Option<NodeRef<'_>> {
        self.queue_places.get(name).map(|place| self.node_at(*place))
    }

    pub fn node_at(&self, place: Place) -> NodeRef<'_> {
        NodeRef { book: self.tree(place.tree), policy: &self.policy, place }
    }

    pub fn unsettle_all(&mut self) {
        self.unsettled = (0..self.trees.len()).map(TreeId::new).collect();
    }

    pub fn take_unsettled(&mut self) -> BTreeSet<TreeId> {
        std::mem::take(&mut self.unsettled)
    }
}
