//! The state without its indexes: what a snapshot keeps, and what two states are compared by.

use std::{collections::BTreeMap, sync::Arc};

use super::{Consumption, Memory, PoolState, State, Workload, Workloads};
use crate::model::{LogMode, NodeKey, Objects, Pair, PoolName, RulesVersion, Seq, Time};

#[derive(Debug, Clone, PartialEq)]
pub struct Image {
    pub seq: Seq,
    pub time: Time,
    pub started: Time,
    pub sampled: Option<Time>,
    pub mode: LogMode,
    pub rules: RulesVersion,
    pub objects: Arc<Objects>,
    /// In order of key.
    pub workloads: Vec<Workload>,
    pub memories: BTreeMap<(NodeKey, Pair), Memory>,
    pub consumption: Consumption,
    pub pools: BTreeMap<PoolName, PoolState>,
}

impl State {
    pub fn image(&self) -> Image {
        let Self { seq, time, started, sampled, mode, rules, .. } = *self;
        let (objects, workloads) = (self.objects.clone(), self.workloads.iter().cloned().collect());
        Image {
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

impl From<Image> for State {
    fn from(
        Image { seq, time, started, sampled, mode, rules, objects, workloads, memories, consumption, pools }: Image,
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
