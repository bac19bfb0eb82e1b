//! Decides the commands about concurrency pools.

use super::Refusal;
use crate::{
    model::{Demands, Event, Objects, PoolName},
    state::{EntryBuilder, State},
};

pub(super) fn sample(builder: &mut EntryBuilder<'_>, pool: PoolName, demands: Demands) -> Result<(), Refusal> {
    let objects = builder.state().objects();
    let levels = objects.levels(objects.pool(&pool).ok_or_else(|| Refusal::UnknownPool(pool.clone()))?);
    if let Some(level) = demands.keys().find(|name| levels.iter().all(|level| level.name != **name)) {
        return Err(Refusal::UnknownLevel {
            pool,
            level: level.clone(),
            known: levels.into_iter().map(|level| level.name).collect(),
        });
    }
    builder.record(Event::DemandSampled { pool: pool.clone(), levels: demands });
    builder.record_all(limits(builder.state(), pool));
    Ok(())
}

/// A change to a pool recomputes its limits from the last sample (rule PL7).
pub(super) fn after_change(state: &State, before: &Objects) -> Vec<Event> {
    let terms = |objects: &Objects, pool: &PoolName| objects.pool(pool).map(|spec| (spec.seats, objects.levels(spec)));
    let changed = state
        .objects()
        .pools()
        .map(|(pool, _)| pool)
        .filter(|pool| terms(before, pool) != terms(state.objects(), pool));
    changed.filter_map(|pool| limits(state, pool)).collect()
}

fn limits(state: &State, pool: PoolName) -> Option<Event> {
    let allocation = state.allocation(&pool)?;
    Some(Event::LimitsSet { pool, rule: allocation.rule, limits: allocation.limits() })
}
