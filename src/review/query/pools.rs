//! Concurrency pools at one moment.

use crate::{
    api::{LevelView, Loan, Page, PoolView, PoolsQuery, When},
    model::{Figure, LevelName, PoolName},
    pools::LevelAllocation,
    review::{
        error::{Result, ReviewError},
        paging::{last_key, list_point, page},
        reader::Review,
    },
    state::State,
};

/// One page of the pools, by name.
pub fn pools(review: &Review<'_>, query: &PoolsQuery) -> Result<Page<PoolView>> {
    let point = list_point(review, query.at.as_ref(), query.next.as_ref())?;
    let last_listed = last_key::<PoolName>(query.next.as_ref())?;
    let state = review.reader.state_at(point.seq)?;
    let names = state.pools().keys().filter(|name| Some(*name) > last_listed.as_ref());
    page(point, query.limit, names.filter_map(|name| Some(Ok((name, pool_view(&state, name)?)))))
}

/// One pool at one moment.
pub fn pool(review: &Review<'_>, name: &PoolName, at: Option<&When>) -> Result<PoolView> {
    pool_view(&review.moment(at)?.state, name).ok_or_else(|| no_such_pool(name))
}

/// The error for a pool that does not exist.
pub(in crate::review) fn no_such_pool(name: &PoolName) -> ReviewError {
    ReviewError::NotFound(format!(
        "there is no ConcurrencyPool/{name} at that time; list them with `fairlog get pools`"
    ))
}

/// A pool as the API gives it. Its limits and its rule are those that were logged, whatever today's rules would give.
pub fn pool_view(state: &State, name: &PoolName) -> Option<PoolView> {
    let allocation = state.allocation(name)?;
    let logged = state.pools().get(name)?;
    let level_view =
        |LevelAllocation { level, state, nominal, min, max, floor, target, .. }: LevelAllocation| LevelView {
            limit: logged.limits.get(&level.name).copied().unwrap_or(nominal),
            name: level.name,
            exempt: level.exempt,
            weight: level.terms.weight,
            min,
            nominal,
            max,
            demand: state.demand,
            smoothed_demand: Figure(state.smoothed),
            floor: Figure(floor),
            target: Figure(target),
        };
    let levels: Vec<LevelView> = allocation.levels.into_iter().map(level_view).collect();
    Some(PoolView {
        name: name.clone(),
        limits: logged.limits.clone(),
        rule: logged.rule,
        seats: state.objects().pool(name)?.seats,
        total: allocation.total,
        left: Figure(allocation.left),
        sampled_at: logged.sampled_at,
        loans: loans(&levels),
        levels,
    })
}

/// Who lends to whom, if each borrower draws on all lenders in proportion.
fn loans(levels: &[LevelView]) -> Vec<Loan> {
    let with_some = |seats: fn(&LevelView) -> u64| -> Vec<(&LevelName, f64)> {
        levels.iter().filter(|level| seats(level) > 0).map(|level| (&level.name, seats(level) as f64)).collect()
    };
    let lenders = with_some(|level| level.nominal.saturating_sub(level.limit));
    let borrowers = with_some(|level| level.limit.saturating_sub(level.nominal));
    // The two sums differ by rounding, and where exempt demand takes more than anybody lends.
    let sum = |side: &[(&LevelName, f64)]| side.iter().map(|(_, seats)| seats).sum::<f64>();
    let all = sum(&lenders).max(sum(&borrowers));
    let mut loans = Vec::new();
    for (lender, lent) in lenders {
        for (borrower, borrowed) in &borrowers {
            loans.push(Loan { from: lender.clone(), to: (*borrower).clone(), seats: Figure(lent * borrowed / all) });
        }
    }
    loans
}
