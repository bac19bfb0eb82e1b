//! The state without its indexes: what a snapshot keeps, and what two states are compared by.

use std::{collections::BTreeMap, sync::Arc};

use super::{BorrowingHistory, LocalQueueHistory, State, Workload, Workloads};
use crate::model::{FlavorResource, LogMode, Objects, PoolName, QuotaNodeKey, RulesVersion, Seq, Time};
use crate::pools::PoolState;

#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    pub seq: Seq,
    pub time: Time,
    pub started: Time,
    pub sampled: Option<Time>,
    pub mode: LogMode,
    pub rules: RulesVersion,
    pub objects: Arc<Objects>,
    /// In order of key.
    pub workloads: Vec<Workload>,
    pub memories: BTreeMap<(QuotaNodeKey, FlavorResource), BorrowingHistory>,
    pub consumption: LocalQueueHistory,
    pub pools: BTreeMap<PoolName, PoolState>,
}

impl State {
    pub fn snapshot(&self) -> Snapshot {
        let Self { seq, time, started, sampled, mode, rules, .. } = *self;
        let (objects, workloads) = (self.objects.clone(), self.workloads.iter().cloned().collect());
        Snapshot {
            seq,
            time,
            started,
            sampled,
            mode,
            rules,
            objects,
            workloads,
            memories: self.memories(),
            consumption: self.consumption(time),
            pools: self.pools.clone(),
        }
    }
}

impl From<Snapshot> for State {
    fn from(
        Snapshot { seq, time, started, sampled, mode, rules, objects, workloads, memories, consumption, pools }: Snapshot,
    ) -> Self {
        let workloads = Workloads::from(workloads);
        let tried = workloads.slots().filter(|slot| workloads[*slot].tries > 0).collect();
        let mut state =
            Self { seq, time, started, sampled, mode, rules, objects, pools, workloads, tried, ..Self::default() };
        state.reset_tabs(consumption);
        state.rebuild(memories);
        state
    }
}
