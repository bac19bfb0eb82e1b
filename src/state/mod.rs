//! The cluster as the log's events leave it: objects, quota trees, workloads and history.
//!
//! A [`Snapshot`] holds the facts. Everything else in a [`State`] is an index of them, built for the scheduler.
//! `docs/scheduling.md` has the rules that the comments cite.
//!
//! [`State`] does three things:
//!
//! - `queries` answers questions about the cluster, and [`QuotaNodeRef`] those about one ClusterQueue or Cohort.
//! - `apply` applies events, which is the only way in which the facts change.
//! - `index` keeps the indexes in step with the workloads, and `reindex` with the objects. `usage_limits` takes
//!   workloads out of the line while their LocalQueue is at its limit.
//!
//! It is made of these parts, each of which uses only those before it:
//!
//! - `history`: the moving averages of past usage.
//! - `policy`: the Configuration with its defaults filled in.
//! - `tree`: a quota tree as the manifests define it, with the arithmetic of quota and of shares.
//! - `workloads`: the live workloads, their life cycle, and the orders in which they are admitted and preempted.
//! - `forest`: all quota trees, each with its usage, its history and its workloads.

mod amount;
mod apply;
#[cfg(test)]
pub(crate) mod fixtures;
mod forest;
mod history;
mod index;
mod policy;
mod queries;
mod reindex;
mod snapshot;
mod tree;
mod unsettled;
mod usage_limits;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use amount::{UNLIMITED, WideAmount, figure, to_float};
pub use apply::{EntryBuilder, Impossibility, ImpossibleEvent};
pub use forest::{FlavorResourceStatus, QueueCounts, QuotaNodeRef, TreeGeneration, TreeState};
pub use history::{
    AdmissionSharingPolicy, AverageStep, BorrowingHistories, BorrowingHistory, Consumed, LocalQueueHistory,
    LocalQueueMeter, LocalQueueResourceStatus, LocalQueueUsage, Refold, Smoothing, UsageBasis,
};
pub use policy::{ProtectionPolicy, SchedulingPolicy};
pub use snapshot::Snapshot;
pub use tree::{
    Borrowing, Cell, CellAmount, CellId, FlavorResourceId, Inactive, MAX_TREE_DEPTH, NodeLocation, QueueNode,
    QuotaNode, QuotaNodeId, QuotaTree, ResourceTerm, ResourceVector, Share, ShareFormula, ShareParts, TreeId,
    TreeUsage, UsageSum,
};
pub use unsettled::TreeChange;
pub use workloads::{
    Candidate, ClassHead, CycleId, EventPosition, FlavorMismatch, FlavorOption, FlavorOptions, IndexEntry,
    LeastRequest, LeastRequests, LineJudge, LinePosition, PendingQueue, PhaseChange, PodSetOptions, Preemptor,
    QueueOrder, QueueState, ResourceGroupOptions, SearchLimit, Slot, Transition, UnsavedWork, VictimBound, VictimOrder,
    Withheld, Workload, WorkloadStatus, Workloads,
};

use crate::{
    model::{LogMode, ObjectKey, Objects, PoolName, RulesVersion, Seq, Time},
    pools::PoolState,
};

/// The cluster at one point of the log.
#[derive(Debug, Clone, Default)]
pub struct State {
    seq: Seq,
    time: Time,
    started: Time,
    /// When the last usage sample was taken.
    sampled: Option<Time>,
    mode: LogMode,
    rules: RulesVersion,
    objects: Arc<Objects>,
    workloads: Workloads,
    forest: forest::Forest,
    local_queue_meters: history::LocalQueueMeters,
    pools: BTreeMap<PoolName, PoolState>,

    policy: Arc<SchedulingPolicy>,
    timers: workloads::Timers,
    limited_usage: usage_limits::LimitedUsage,
    /// The workloads that have used some of their tries to preempt (rule L1).
    with_used_tries: BTreeSet<Slot>,
    /// The objects changed by a run of events that has not yet taken effect.
    changed_objects: Vec<ObjectKey>,
    unsettled_trees: unsettled::UnsettledTrees,
}
