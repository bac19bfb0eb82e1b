//! The state without its indexes: what is stored, and what two states are compared by.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    State,
    history::{BorrowingHistories, LocalQueueHistory, LocalQueueMeters},
    workloads::{Workload, Workloads},
};
use crate::{
    model::{LogMode, Objects, PoolName, RulesVersion, Seq, Time},
    pools::PoolState,
};

/// The facts of a [`State`], from which it can be built again.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The last event applied, or 0.
    pub seq: Seq,
    /// The time of the last event applied.
    pub time: Time,
    /// The time of the log's first event.
    pub started: Time,
    /// When the last usage sample was taken.
    pub sampled: Option<Time>,
    /// Whether fairlog takes the log's decisions, or records those of another scheduler.
    pub mode: LogMode,
    /// The version of the rules that is in force.
    pub rules: RulesVersion,
    /// The objects that have been applied, and not deleted.
    pub objects: Arc<Objects>,
    /// The live workloads, in order of key.
    pub workloads: Vec<Workload>,
    /// The borrowing history of the quota nodes.
    pub borrowing_histories: BorrowingHistories,
    /// What the LocalQueues have consumed.
    pub local_queue_history: LocalQueueHistory,
    /// What the log has said of each concurrency pool.
    pub pools: BTreeMap<PoolName, PoolState>,
}

impl Snapshot {
    /// The facts of a state.
    pub(super) fn of(state: &State) -> Self {
        Self {
            seq: state.seq,
            time: state.time,
            started: state.started,
            sampled: state.sampled,
            mode: state.mode,
            rules: state.rules,
            objects: state.objects.clone(),
            workloads: state.workloads.iter().cloned().collect(),
            borrowing_histories: state.forest.histories(state.time),
            local_queue_history: state.local_queue_meters.history(state.time),
            pools: state.pools.clone(),
        }
    }
}

impl From<Snapshot> for State {
    fn from(snapshot: Snapshot) -> Self {
        let workloads = Workloads::from(snapshot.workloads);
        let with_used_tries = workloads.slots().filter(|slot| workloads[*slot].tries > 0).collect();
        let mut state = Self {
            seq: snapshot.seq,
            time: snapshot.time,
            started: snapshot.started,
            sampled: snapshot.sampled,
            mode: snapshot.mode,
            rules: snapshot.rules,
            objects: snapshot.objects,
            pools: snapshot.pools,
            local_queue_meters: LocalQueueMeters::from_history(snapshot.local_queue_history, snapshot.time),
            workloads,
            with_used_tries,
            ..Self::default()
        };
        state.build_indexes(snapshot.borrowing_histories);
        state
    }
}
