//! What the log has said of each concurrency pool.

use std::collections::BTreeMap;

use super::State;
use crate::model::{Demand, Demands, LevelName, Limits, PoolName, PoolRule, Time};

/// How much of the smoothed demand is kept each period, and how much of the new is let in (rule PL2).
const SMOOTHING: (f64, f64) = (0.977, 0.023);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolState {
    pub sampled_at: Option<Time>,
    /// A level that is missing has had no demand.
    pub levels: BTreeMap<LevelName, LevelState>,
    pub rule: PoolRule,
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LevelState {
    /// Of the last sample.
    pub demand: Demand,
    pub smoothed: f64,
}

impl State {
    pub fn pools(&self) -> &BTreeMap<PoolName, PoolState> {
        &self.pools
    }

    pub(super) fn fold_demands(&mut self, pool: &PoolName, demands: &Demands) {
        let pool = self.pools.entry(pool.clone()).or_default();
        pool.sampled_at = Some(self.time);
        demands.keys().for_each(|level| _ = pool.levels.entry(level.clone()).or_default());
        for (name, level) in &mut pool.levels {
            let demand = demands.get(name).copied().unwrap_or_default();
            let envelope = demand.mean + demand.stdev;
            *level =
                LevelState { demand, smoothed: envelope.max(SMOOTHING.0 * level.smoothed + SMOOTHING.1 * envelope) };
        }
    }

    /// A pool or a level that is applied again later starts with no demand (rule PL7).
    pub(super) fn forget_removed_levels(&mut self) {
        self.pools.retain(|name, pool| {
            let Some(levels) = self.objects.pool(name).map(|spec| self.objects.levels(spec)) else { return false };
            pool.levels.retain(|name, _| levels.iter().any(|level| level.name == *name));
            true
        });
    }
}
