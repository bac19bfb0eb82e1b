//! What the log has said of each concurrency pool.

use std::collections::BTreeMap;

use crate::model::{LevelDemand, LevelDemands, LevelLimits, LevelName, PoolLevel, PoolRule, Time};

/// The part of the smoothed demand that is kept each period (rule PL2).
const OLD_DEMAND_WEIGHT: f64 = 0.977;
/// The part of a period's demand that enters the smoothed demand. It is written out, because `1.0 - 0.977` has other bits.
const NEW_DEMAND_WEIGHT: f64 = 0.023;

/// The demand and the limits of one concurrency pool.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolState {
    /// The time of the last sample, or `None` before the first.
    pub sampled_at: Option<Time>,
    /// The demand of each level. A level that is missing has had no demand.
    pub levels: BTreeMap<LevelName, LevelState>,
    /// The rule that set the present limits.
    pub rule: PoolRule,
    /// The seats that each level may use at present.
    pub limits: LevelLimits,
}

/// What is remembered of one priority level's demand.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LevelState {
    /// The demand in the last sample.
    pub demand: LevelDemand,
    /// The demand in seats, averaged so that it rises at once and falls slowly (rule PL2).
    pub smoothed: f64,
}

impl PoolState {
    /// Folds one period's demand into each level's smoothed demand (rule PL2).
    pub fn fold_sample(&mut self, demands: &LevelDemands, time: Time) {
        self.sampled_at = Some(time);
        for name in demands.keys() {
            self.levels.entry(name.clone()).or_default();
        }
        for (name, level) in &mut self.levels {
            level.demand = demands.get(name).copied().unwrap_or_default();
            let envelope = level.demand.mean + level.demand.stdev;
            level.smoothed = envelope.max(OLD_DEMAND_WEIGHT * level.smoothed + NEW_DEMAND_WEIGHT * envelope);
        }
    }

    /// Forgets all levels but these, so that a level that is applied again later starts with no demand (rule PL7).
    pub fn keep_only(&mut self, levels: &[PoolLevel]) {
        self.levels.retain(|name, _| levels.iter().any(|level| level.name == *name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smoothed_demand_rises_at_once_and_falls_slowly_by_rule_pl2() {
        let name = LevelName::trusted("low");
        let mut pool = PoolState::default();
        pool.fold_sample(
            &LevelDemands::from([(name.clone(), LevelDemand { high: 200.0, mean: 80.0, stdev: 20.0 })]),
            Time(0),
        );
        assert_eq!(pool.levels[&name].smoothed, 100.0);

        pool.fold_sample(&LevelDemands::new(), Time(10_000));
        assert_eq!(pool.levels[&name], LevelState { demand: LevelDemand::default(), smoothed: 0.977 * 100.0 });
    }
}
