//! What each level of each pool wanted and got, over the samples of a span.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{Figure, LevelName, PoolName},
    pools::PoolState,
};

/// Means over the samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelOutcome {
    pub samples: u64,
    /// Of each sample's high watermark.
    pub mean_demand: Figure,
    pub mean_limit: Figure,
    /// Of the demand beyond the limit that the sample led to.
    pub mean_shortfall: Figure,
}

pub type PoolOutcomes = BTreeMap<PoolName, BTreeMap<LevelName, LevelOutcome>>;

/// `state` is the pool's after a sample.
pub(super) fn observe(outcomes: &mut PoolOutcomes, pool: &PoolName, state: &PoolState) {
    let levels = outcomes.entry(pool.clone()).or_default();
    for (level, limit) in &state.limits {
        let (outcome, demand) =
            (levels.entry(level.clone()).or_default(), state.levels.get(level).map_or(0.0, |level| level.demand.high));
        outcome.samples += 1;
        let limit = *limit as f64;
        for (mean, value) in [
            (&mut outcome.mean_demand, demand),
            (&mut outcome.mean_limit, limit),
            (&mut outcome.mean_shortfall, (demand - limit).max(0.0)),
        ] {
            mean.0 += (value - mean.0) / outcome.samples as f64;
        }
    }
}
