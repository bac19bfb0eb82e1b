//! Divides the seats of a pool among its levels (rules PL1 and PL3 to PL7).

use super::{LevelState, PoolState};
use crate::model::{Level, Limits, PoolRule};

const LEAST_TARGET: f64 = 0.001;
/// Keeps a limit that is exactly a half from being rounded down for an error in its last bit.
const ROUNDING_SLACK: f64 = 1e-9;

#[derive(Debug, Clone, PartialEq)]
pub struct Allocation {
    pub rule: PoolRule,
    /// The sum of the nominal seats.
    pub total: u64,
    /// What exempt levels leave of it.
    pub left: f64,
    pub levels: Vec<Seats>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Seats {
    pub level: Level,
    pub state: LevelState,
    pub nominal: u64,
    pub min: u64,
    pub max: u64,
    pub floor: f64,
    pub target: f64,
    pub unrounded: f64,
}

impl Allocation {
    pub fn new(seats: u32, levels: Vec<Level>, state: Option<&PoolState>) -> Self {
        let shares = levels.iter().map(|level| u64::from(level.terms.nominal_concurrency_shares)).sum();
        let demand = |level: &Level| state.and_then(|state| state.levels.get(&level.name)).copied().unwrap_or_default();
        let mut levels: Vec<Seats> =
            levels.into_iter().map(|level| Seats::new(seats.into(), shares, demand(&level), level)).collect();
        let total = levels.iter().map(|seats| seats.nominal).sum();
        let left =
            levels.iter().filter(|seats| seats.level.exempt).fold(total as f64, |left, seats| left - seats.floor);
        if state.is_none_or(|state| state.sampled_at.is_none()) {
            return Self { rule: PoolRule::PL7, total, left, levels };
        }
        levels.iter_mut().for_each(|seats| seats.unrounded = seats.floor);
        let mut limited: Vec<&mut Seats> = levels.iter_mut().filter(|seats| !seats.level.exempt).collect();
        let rule = if left <= limited.iter().map(|seats| seats.min as f64).sum() {
            limited.iter_mut().for_each(|seats| seats.unrounded = seats.min as f64);
            PoolRule::PL4
        } else if left <= limited.iter().map(|seats| seats.floor).sum() {
            solve(&mut limited, left, |seats| [0.0, 1.0 / seats.weight()], Seats::when_scarce);
            PoolRule::PL5
        } else {
            solve(
                &mut limited,
                left,
                |seats| [seats.floor, seats.max as f64].map(|limit| seats.surplus_for(limit)),
                Seats::when_borrowing,
            );
            PoolRule::PL6
        };
        Self { rule, total, left, levels }
    }

    pub fn limits(&self) -> Limits {
        self.levels
            .iter()
            .map(|seats| (seats.level.name.clone(), (seats.unrounded + 0.5 + ROUNDING_SLACK).floor() as u64))
            .collect()
    }
}

impl Seats {
    fn new(seats: u64, all_shares: u64, state: LevelState, level: Level) -> Self {
        let nominal = (seats * u64::from(level.terms.nominal_concurrency_shares)).div_ceil(all_shares.max(1));
        let percent = |percent: u32| (nominal * u64::from(percent) + 50) / 100;
        let (min, max) = (
            nominal - percent(level.terms.lendable_percent),
            nominal + level.terms.borrowing_limit_percent.map_or(seats, percent),
        );
        let wanted = if level.exempt { state.demand.high } else { state.demand.high.min(nominal as f64) };
        let floor = wanted.max(min as f64);
        let target = if level.exempt { floor } else { floor.max(state.smoothed).max(LEAST_TARGET) };
        Self { level, state, nominal, min, max, floor, target, unrounded: nominal as f64 }
    }

    fn weight(&self) -> f64 {
        self.level.terms.weight.into()
    }

    /// Rule PL5.
    fn when_scarce(&self, part: f64) -> f64 {
        self.floor.min(self.min as f64 + part * self.weight() * (self.floor - self.min as f64))
    }

    /// Rule PL6. A negative surplus is a shortage.
    fn when_borrowing(&self, surplus: f64) -> f64 {
        let growth = if surplus >= 0.0 { surplus * self.weight() } else { surplus / self.weight() };
        (self.target * (1.0 + growth)).min(self.max as f64).max(self.floor)
    }

    /// The reverse of [`Self::when_borrowing`], before its bounds.
    fn surplus_for(&self, limit: f64) -> f64 {
        let growth = limit / self.target - 1.0;
        if growth >= 0.0 { growth / self.weight() } else { growth * self.weight() }
    }
}

/// Sets the limits so that they sum to `goal`, or as nearly as their bounds allow.
///
/// Each rises with one parameter, and is linear between 0 and its `bends`. So bisection finds the stretch between
/// two bends that holds the answer, and there one interpolation is exact.
fn solve(levels: &mut [&mut Seats], goal: f64, bends: impl Fn(&Seats) -> [f64; 2], limit: impl Fn(&Seats, f64) -> f64) {
    let mut bends: Vec<f64> = levels.iter().flat_map(|seats| bends(seats)).chain([0.0]).collect();
    bends.sort_by(f64::total_cmp);
    let sum = |at: f64| levels.iter().map(|seats| limit(seats, at)).sum::<f64>();
    let above = bends.partition_point(|bend| sum(*bend) < goal).min(bends.len() - 1);
    let (low, high) = (bends[above.saturating_sub(1)], bends[above]);
    let (below_goal, rise) = (goal - sum(low), sum(high) - sum(low));
    let part = if rise > 0.0 { (below_goal / rise).clamp(0.0, 1.0) } else { 1.0 };
    for seats in levels {
        seats.unrounded = limit(seats, low) + part * (limit(seats, high) - limit(seats, low));
    }
}
