//! The moving average in which borrowing history and the usage of LocalQueues are kept (rules H3 and A2).

use crate::{
    model::{Millis, RulesVersion},
    state::amount::WideAmount,
};

/// An average below this, in the resource's stored unit, counts as forgotten.
const NEGLIGIBLE: f64 = 0.001;

/// The weight, from 0 to 1, of a new value beside an old one.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Smoothing(f64);

impl Smoothing {
    /// Only the new value counts.
    pub const NO_MEMORY: Self = Self(1.0);
    /// Only the old value counts.
    pub const ONLY_MEMORY: Self = Self(0.0);

    /// A weight that was configured as a number.
    pub fn new(weight: f64) -> Self {
        Self(weight)
    }

    /// The weight of what happened in the last `elapsed`, if weights halve with every `half_life`.
    pub fn after(elapsed: Millis, half_life: Millis) -> Self {
        // `libm` gives the same bits on every platform, which replay depends on.
        Self(1.0 - libm::exp2(-(elapsed.0 as f64 / half_life.0 as f64)))
    }

    /// The greater of two weights.
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    /// The weighted mean of an old and a new value.
    pub fn mix(self, old: f64, new: f64) -> f64 {
        (1.0 - self.0) * old + self.0 * new
    }
}

/// What one usage sample does to a moving average. Every fold of samples uses this, so that all agree to the bit.
#[derive(Debug, Clone, Copy)]
pub struct AverageStep {
    smoothing: Smoothing,
    elapsed: Millis,
    floor: f64,
}

impl AverageStep {
    /// The step for a sample that covers `elapsed`, and was logged under `rules`. A half-life of 0 remembers nothing.
    pub fn new(elapsed: Millis, half_life: Millis, rules: RulesVersion) -> Self {
        let smoothing =
            if half_life == Millis::ZERO { Smoothing::NO_MEMORY } else { Smoothing::after(elapsed, half_life) };
        let floor = if rules.drops_negligible_history() { NEGLIGIBLE } else { 0.0 };
        Self { smoothing, elapsed, floor }
    }

    /// The average after the sample. `integral` is the sampled amount times the milliseconds for which it was held.
    pub fn next(self, average: f64, integral: u128) -> f64 {
        if integral > 0 {
            return self.smoothing.mix(average, integral as f64 / self.elapsed.0 as f64);
        }
        let decayed = self.smoothing.mix(average, 0.0);
        if decayed < self.floor { 0.0 } else { decayed }
    }
}

/// Adds an amount that was held for a span of time to an integral of amount times milliseconds.
pub(super) fn integrate(integral: u128, amount: WideAmount, held_for: Millis) -> u128 {
    integral.saturating_add(amount.unsigned_abs().saturating_mul(held_for.0.max(0) as u128))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_half_life(rules: u32) -> AverageStep {
        AverageStep::new(Millis::HOUR, Millis::HOUR, RulesVersion(rules))
    }

    #[test]
    fn h3_history_moves_half_way_to_the_mean_in_one_half_life() {
        let after_borrowing = one_half_life(2).next(0.0, 8 * Millis::HOUR.0 as u128);
        assert_eq!(after_borrowing, 4.0);
        assert_eq!(one_half_life(2).next(after_borrowing, 0), 2.0);
    }

    #[test]
    fn h3_negligible_history_becomes_zero_only_while_nothing_is_borrowed() {
        assert_eq!(one_half_life(2).next(0.0019, 0), 0.0);
        assert_eq!(one_half_life(2).next(0.002, 0), 0.001);
        assert!(one_half_life(2).next(0.0, 1) > 0.0);
    }

    #[test]
    fn samples_of_rules_1_keep_negligible_history() {
        assert_eq!(one_half_life(1).next(0.0019, 0), 0.00095);
    }
}
