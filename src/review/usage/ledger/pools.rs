//! What each level of each pool wanted and got, over the samples of a span.

use crate::{
    api::PoolOutcomes,
    model::{Figure, PoolName},
    pools::PoolState,
};

/// Adds one sample to the means of a pool's levels. `state` is the pool's state after that sample.
pub(super) fn add_sample(outcomes: &mut PoolOutcomes, pool: &PoolName, state: &PoolState) {
    let levels = outcomes.entry(pool.clone()).or_default();
    for (level, limit) in &state.limits {
        let limit = *limit as f64;
        let demand = state.levels.get(level).map_or(0.0, |level| level.demand.high);
        let outcome = levels.entry(level.clone()).or_default();
        outcome.samples += 1;
        let add_to_mean = |mean: &mut Figure, value: f64| mean.0 += (value - mean.0) / outcome.samples as f64;
        add_to_mean(&mut outcome.mean_demand, demand);
        add_to_mean(&mut outcome.mean_limit, limit);
        add_to_mean(&mut outcome.mean_shortfall, (demand - limit).max(0.0));
    }
}
