//! The demand and the limits of a concurrency pool over time.

use std::collections::{BTreeMap, BTreeSet};

use super::plot::{Grid, Measure, Plotter, for_each_state};
use crate::{
    api::{LevelPoint, LevelSeries, PoolHistory, PoolHistoryQuery},
    model::{Entry, Event, Figure, LevelName, Millis, PoolName},
    model::{Kind, ObjectKey},
    review::query::timeline::deleted_objects,
    review::{error::Result, query::pools::no_such_pool, reader::Review},
};

/// A level's limit, and its highest demand in the last sample.
#[derive(Clone, Copy)]
struct LevelLoad {
    limit: u64,
    demand: f64,
}

impl Measure for LevelLoad {
    fn least(self, other: Self) -> Self {
        Self { limit: self.limit.min(other.limit), demand: self.demand.min(other.demand) }
    }

    fn greatest(self, other: Self) -> Self {
        Self { limit: self.limit.max(other.limit), demand: self.demand.max(other.demand) }
    }
}

/// A series for each level that a pool has at either end of a span.
pub fn pool_history(review: &Review<'_>, name: &PoolName, query: &PoolHistoryQuery) -> Result<PoolHistory> {
    let (from, to) = review.span(query.from.as_ref(), query.to.as_ref(), Some(Millis::DAY))?;
    let mut ends = vec![review.reader.state_at(from.seq)?, review.reader.state_at(to.seq)?];
    let is_the_pool = |key: &ObjectKey| key.kind == Kind::ConcurrencyPool && *key.name == *name.as_str();
    if let Some((_, last)) = deleted_objects(review, from, to)?.into_iter().rfind(|(key, _)| is_the_pool(key)) {
        ends.push(review.reader.state_at(last)?);
    }
    let pool_at_ends: Vec<_> = ends.iter().filter_map(|state| state.pools().get(name)).collect();
    if pool_at_ends.is_empty() {
        return Err(no_such_pool(name));
    }
    let levels: BTreeSet<&LevelName> = pool_at_ends.iter().flat_map(|pool| pool.limits.keys()).collect();
    let grid = Grid::new(from.time, to.time, query.step, levels.len())?;
    let mut plotters: BTreeMap<_, _> = levels.into_iter().map(|level| (level, Plotter::new(&grid))).collect();
    for_each_state(review, from, to, |state, until, entry| {
        if entry.is_some_and(|entry| !changes_limits(entry, name)) {
            return;
        }
        let pool = state.pools().get(name);
        for (level, plotter) in &mut plotters {
            let limit = pool.and_then(|pool| pool.limits.get(*level).copied());
            let sampled = pool.and_then(|pool| pool.levels.get(*level).copied()).unwrap_or_default();
            let measure = || limit.map(|limit| LevelLoad { limit, demand: sampled.demand.high });
            plotter.held_until(until, measure, |time, min: LevelLoad, max| LevelPoint {
                time,
                limit: limit.unwrap_or(0),
                rule: pool.map(|pool| pool.rule).unwrap_or_default(),
                demand: sampled.demand,
                smoothed_demand: Figure(sampled.smoothed),
                min_limit: min.limit,
                max_limit: max.limit,
                max_demand: Figure(max.demand),
            });
        }
    })?;
    let series =
        plotters.into_iter().map(|(level, plotter)| LevelSeries { level: level.clone(), points: plotter.points });
    Ok(PoolHistory { from: from.time, to: to.time, step: grid.step, series: series.collect() })
}

/// Whether an entry can change a pool's limits or its demand.
fn changes_limits(entry: &Entry, name: &PoolName) -> bool {
    let mut events = entry.events.iter().map(|(_, event)| event);
    events.any(|event| event.object().is_some() || matches!(event, Event::LimitsSet { pool, .. } if pool == name))
}
