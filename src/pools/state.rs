//! What the log has said of each concurrency pool.

use std::collections::BTreeMap;

use crate::model::{Demands, Level, LevelDemand, LevelName, Limits, PoolRule, Time};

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
    pub demand: LevelDemand,
    pub smoothed: f64,
}

impl PoolState {
    /// Folds one period's demand into each level's smoothed demand (rule PL2).
    pub fn fold_sample(&mut self, demands: &Demands, time: Time) {
        self.sampled_at = Some(time);
        for name in demands.keys() {
            self.levels.entry(name.clone()).or_default();
        }
        for (name, level) in &mut self.levels {
            level.demand = demands.get(name).copied().unwrap_or_default();
            let envelope = level.demand.mean + level.demand.stdev;
            level.smoothed = envelope.max(SMOOTHING.0 * level.smoothed + SMOOTHING.1 * envelope);
        }
    }

    /// Forgets every other level, so that one which is applied again later starts with no demand (rule PL7).
    pub fn keep_only(&mut self, levels: &[Level]) {
        self.levels.retain(|name, _| levels.iter().any(|level| level.name == *name));
    }
}
