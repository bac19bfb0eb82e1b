//! Decides the commands about concurrency pools.

use super::Refusal;
use crate::{
    model::{Event, LevelDemands, Objects, PoolName},
    state::{EntryBuilder, State},
};

/// Records a sample of a pool's demand, and the limits that follow from it.
pub(super) fn sample(builder: &mut EntryBuilder<'_>, pool: PoolName, demands: LevelDemands) -> Result<(), Refusal> {
    let objects = builder.state().objects();
    let Some(spec) = objects.pool(&pool) else { return Err(Refusal::UnknownPool(pool)) };
    let levels = objects.levels(spec);
    if let Some(unknown) = demands.keys().find(|name| !levels.iter().any(|level| level.name == **name)) {
        let known = levels.into_iter().map(|level| level.name).collect();
        return Err(Refusal::UnknownLevel { pool, level: unknown.clone(), known });
    }
    builder.record(Event::DemandSampled { pool: pool.clone(), levels: demands });
    builder.record_all(limits_event(builder.state(), pool));
    Ok(())
}

/// Recomputes, from its last sample, the limits of each pool whose seats or levels differ from `before` (rule PL7).
pub(super) fn limits_after_change(state: &State, before: &Objects) -> Vec<Event> {
    let seats_and_levels =
        |objects: &Objects, pool: &PoolName| objects.pool(pool).map(|spec| (spec.seats, objects.levels(spec)));
    let after = state.objects();
    after
        .pools()
        .filter(|(pool, _)| seats_and_levels(before, pool) != seats_and_levels(after, pool))
        .filter_map(|(pool, _)| limits_event(state, pool))
        .collect()
}

fn limits_event(state: &State, pool: PoolName) -> Option<Event> {
    let allocation = state.allocation(&pool)?;
    Some(Event::LimitsSet { pool, rule: allocation.rule, limits: allocation.limits() })
}
