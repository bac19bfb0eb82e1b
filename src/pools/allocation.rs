//! Divides the seats of a pool among its levels (rules PL1 and PL3 to PL7).

use super::{LevelState, PoolState};
use crate::model::{LevelLimits, PoolLevel, PoolRule};

/// The least target of a limited level. A target of zero could not be scaled up to take spare seats (rule PL6).
const LEAST_TARGET: f64 = 0.001;
/// Keeps a limit that is exactly a half from being rounded down for an error in its last bit.
const ROUNDING_SLACK: f64 = 1e-9;

/// A division of a pool's seats among its levels, with the figures that explain it.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolAllocation {
    /// The rule by which the seats were divided.
    pub rule: PoolRule,
    /// The seats to hand out: the sum of the levels' nominal seats (rule PL1).
    pub total: u64,
    /// What the exempt levels leave of the total, for the limited levels to share (rule PL3).
    pub left: f64,
    /// The part of each level, in the order of the pool's levels.
    pub levels: Vec<LevelAllocation>,
}

/// One level's part of an [`PoolAllocation`], in seats.
#[derive(Debug, Clone, PartialEq)]
pub struct LevelAllocation {
    /// The level, as it is configured.
    pub level: PoolLevel,
    /// The level's demand.
    pub state: LevelState,
    /// The level's part of the pool by its shares, rounded up (rule PL1).
    pub nominal: u64,
    /// The nominal seats, less those that the level may lend (rule PL1).
    pub min: u64,
    /// The nominal seats, plus those that the level may borrow (rule PL1).
    pub max: u64,
    /// The seats that the level needed at its last peak and is entitled to, and at least `min` (rule PL3).
    pub floor: f64,
    /// The seats that the level would like, which spare seats are handed out in proportion to (rule PL6).
    pub target: f64,
    /// The level's limit, before rounding.
    pub unrounded: f64,
}

impl PoolAllocation {
    /// Divides a pool of `seats` among `levels`, by the demand that `state` remembers.
    pub fn new(seats: u32, levels: Vec<PoolLevel>, state: Option<&PoolState>) -> Self {
        let all_shares = levels.iter().map(|level| u64::from(level.terms.nominal_concurrency_shares)).sum();
        let level_seats = |level: PoolLevel| {
            let level_state = state.and_then(|state| state.levels.get(&level.name)).copied().unwrap_or_default();
            LevelAllocation::new(level, level_state, seats.into(), all_shares)
        };
        let mut levels: Vec<LevelAllocation> = levels.into_iter().map(level_seats).collect();

        let total = levels.iter().map(|seats| seats.nominal).sum();
        let mut left = total as f64;
        for exempt in levels.iter().filter(|seats| seats.level.exempt) {
            left -= exempt.floor;
        }

        let is_sampled = state.is_some_and(|state| state.sampled_at.is_some());
        let rule = if is_sampled { divide_by_demand(&mut levels, left) } else { PoolRule::PL7 };
        Self { rule, total, left, levels }
    }

    /// The limit of each level, rounded to the nearest seat.
    pub fn limits(&self) -> LevelLimits {
        let rounded = |seats: &LevelAllocation| (seats.unrounded + 0.5 + ROUNDING_SLACK).floor() as u64;
        self.levels.iter().map(|seats| (seats.level.name.clone(), rounded(seats))).collect()
    }
}

/// Gives each exempt level its floor, shares `left` among the limited levels, and returns the rule that applied.
fn divide_by_demand(levels: &mut [LevelAllocation], left: f64) -> PoolRule {
    let mut limited = Vec::new();
    for seats in levels {
        if seats.level.exempt {
            seats.unrounded = seats.floor;
        } else {
            limited.push(seats);
        }
    }
    let sum_of_mins: f64 = limited.iter().map(|seats| seats.min as f64).sum();
    let sum_of_floors: f64 = limited.iter().map(|seats| seats.floor).sum();
    if left <= sum_of_mins {
        for seats in limited {
            seats.unrounded = seats.min as f64;
        }
        PoolRule::PL4
    } else if left <= sum_of_floors {
        solve(&mut limited, left, LevelAllocation::breakpoints_when_scarce, LevelAllocation::limit_when_scarce);
        PoolRule::PL5
    } else {
        solve(&mut limited, left, LevelAllocation::breakpoints_when_borrowing, LevelAllocation::limit_when_borrowing);
        PoolRule::PL6
    }
}

impl LevelAllocation {
    /// Works out a level's bounds and target. Its limit starts as its nominal seats (rule PL7).
    fn new(level: PoolLevel, state: LevelState, pool_seats: u64, all_shares: u64) -> Self {
        let terms = level.terms;
        let nominal = (pool_seats * u64::from(terms.nominal_concurrency_shares)).div_ceil(all_shares.max(1));
        let percent_of_nominal = |percent: u32| (nominal * u64::from(percent) + 50) / 100;
        let min = nominal - percent_of_nominal(terms.lendable_percent);
        let max = nominal + terms.borrowing_limit_percent.map_or(pool_seats, percent_of_nominal);

        let entitled_peak = if level.exempt { state.demand.high } else { state.demand.high.min(nominal as f64) };
        let floor = entitled_peak.max(min as f64);
        let target = if level.exempt { floor } else { floor.max(state.smoothed).max(LEAST_TARGET) };
        Self { level, state, nominal, min, max, floor, target, unrounded: nominal as f64 }
    }

    fn weight(&self) -> f64 {
        self.level.terms.weight.into()
    }

    /// The limit when not every floor can be met. It rises from the min to the floor with `progress`, the λ of rule PL5.
    fn limit_when_scarce(&self, progress: f64) -> f64 {
        self.floor.min(self.min as f64 + progress * self.weight() * (self.floor - self.min as f64))
    }

    /// The progress at which [`Self::limit_when_scarce`] is the min, and at which it reaches the floor.
    fn breakpoints_when_scarce(&self) -> [f64; 2] {
        [0.0, 1.0 / self.weight()]
    }

    /// The limit when every floor can be met. `surplus` is the Δ of rule PL6, and is negative if targets cannot be met.
    fn limit_when_borrowing(&self, surplus: f64) -> f64 {
        let growth = if surplus >= 0.0 { surplus * self.weight() } else { surplus / self.weight() };
        (self.target * (1.0 + growth)).min(self.max as f64).max(self.floor)
    }

    /// The surplus at which [`Self::limit_when_borrowing`] leaves the floor, and at which it reaches the max.
    fn breakpoints_when_borrowing(&self) -> [f64; 2] {
        [self.floor, self.max as f64].map(|limit| {
            let growth = limit / self.target - 1.0;
            if growth >= 0.0 { growth / self.weight() } else { growth * self.weight() }
        })
    }
}

/// Sets the levels' limits so that they sum to `goal`, or as nearly as their bounds allow.
///
/// Every `limit` rises with one common parameter, and is linear except at 0 and at its `breakpoints`. So a binary
/// search finds the two neighbouring breakpoints that enclose the answer, and between them one interpolation is exact.
fn solve(
    levels: &mut [&mut LevelAllocation],
    goal: f64,
    breakpoints: fn(&LevelAllocation) -> [f64; 2],
    limit: fn(&LevelAllocation, f64) -> f64,
) {
    let mut points: Vec<f64> = levels.iter().flat_map(|seats| breakpoints(seats)).chain([0.0]).collect();
    points.sort_by(f64::total_cmp);
    let sum_at = |parameter: f64| levels.iter().map(|seats| limit(seats, parameter)).sum::<f64>();

    let first_reaching_goal = points.partition_point(|point| sum_at(*point) < goal).min(points.len() - 1);
    let low = points[first_reaching_goal.saturating_sub(1)];
    let high = points[first_reaching_goal];
    let shortfall = goal - sum_at(low);
    let rise = sum_at(high) - sum_at(low);
    let fraction = if rise > 0.0 { (shortfall / rise).clamp(0.0, 1.0) } else { 1.0 };
    for seats in levels {
        seats.unrounded = limit(seats, low) + fraction * (limit(seats, high) - limit(seats, low));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LevelDemand, LevelName, LevelTerms, Time};

    /// A pool of 100 seats: the limited levels `a` and `b`, which have half each and may lend half of that, and `exempt`.
    fn allocation(demands: Option<[f64; 3]>) -> PoolAllocation {
        let level = |name: &str, nominal_concurrency_shares| PoolLevel {
            name: LevelName::trusted(name),
            exempt: name == "exempt",
            terms: LevelTerms {
                nominal_concurrency_shares,
                lendable_percent: 50,
                borrowing_limit_percent: None,
                weight: 1,
            },
        };
        let levels = vec![level("a", 1), level("b", 1), level("exempt", 0)];
        let mut state = PoolState::default();
        if let Some(demands) = demands {
            let steady = demands.map(|seats| LevelDemand { high: seats, mean: seats, stdev: 0.0 });
            state.fold_sample(&levels.iter().map(|level| level.name.clone()).zip(steady).collect(), Time(0));
        }
        PoolAllocation::new(100, levels, Some(&state))
    }

    #[test]
    fn what_exempt_levels_leave_chooses_among_rules_pl4_to_pl7() {
        for (demands, rule, limits) in [
            (None, PoolRule::PL7, [50, 50, 0]),
            (Some([50.0, 50.0, 60.0]), PoolRule::PL4, [25, 25, 60]),
            (Some([50.0, 50.0, 20.0]), PoolRule::PL5, [40, 40, 20]),
            (Some([90.0, 0.0, 0.0]), PoolRule::PL6, [75, 25, 0]),
        ] {
            let allocation = allocation(demands);
            assert_eq!(allocation.rule, rule);
            assert_eq!(allocation.limits().into_values().collect::<Vec<_>>(), limits);
        }
    }
}
