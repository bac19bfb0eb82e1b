//! Concurrency pools, at one moment and over time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Continue, Page, Result, Review, ReviewError, Span, When,
    plot::{Extremes, Plotter, grid},
};
use crate::{
    model::{Entry, Event, Figure, LevelDemand, LevelName, Limits, Millis, PoolName, PoolRule, Time},
    pools::{Allocation, Seats},
    state::State,
};

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolView {
    pub name: PoolName,
    /// What the server is to enforce.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub limits: Limits,
    pub rule: PoolRule,
    pub seats: u32,
    /// The sum of the nominal seats, which rounding up can put a few above `seats`.
    pub total: u64,
    /// What the exempt levels leave of it.
    pub left: Figure,
    pub sampled_at: Option<Time>,
    pub levels: Vec<LevelView>,
    /// Seats are alike, so each borrower is taken to draw on all lenders in proportion.
    pub loans: Vec<Loan>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelView {
    pub name: LevelName,
    pub exempt: bool,
    pub weight: u32,
    pub min: u64,
    pub nominal: u64,
    pub max: u64,
    pub demand: LevelDemand,
    pub smoothed_demand: Figure,
    pub floor: Figure,
    pub target: Figure,
    pub limit: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Loan {
    pub from: LevelName,
    pub to: LevelName,
    pub seats: Figure,
}

impl PoolView {
    /// The limits and the rule are those that were logged.
    pub fn of(state: &State, name: &PoolName) -> Option<Self> {
        let (Allocation { total, left, levels, .. }, logged) = (state.allocation(name)?, state.pools().get(name)?);
        let level = |Seats { level, state, nominal, min, max, floor, target, .. }: Seats| LevelView {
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
        let (levels, seats): (Vec<LevelView>, _) =
            (levels.into_iter().map(level).collect(), state.objects().pool(name)?.seats);
        let (limits, rule, sampled_at) = (logged.limits.clone(), logged.rule, logged.sampled_at);
        Some(Self {
            name: name.clone(),
            limits,
            rule,
            seats,
            total,
            left: Figure(left),
            sampled_at,
            loans: loans(&levels),
            levels,
        })
    }

    pub fn all(state: &State) -> impl Iterator<Item = Self> {
        state.pools().keys().filter_map(|name| Self::of(state, name))
    }
}

fn loans(levels: &[LevelView]) -> Vec<Loan> {
    let side = |seats: fn(&LevelView) -> u64| {
        levels.iter().map(move |level| (&level.name, seats(level) as f64)).filter(|(_, seats)| *seats > 0.0)
    };
    let (lenders, borrowers) = (
        side(|level| level.nominal.saturating_sub(level.limit)),
        side(|level| level.limit.saturating_sub(level.nominal)),
    );
    // The two sums differ by rounding, and where exempt demand takes more than anybody lends.
    let all = lenders.clone().map(|(_, seats)| seats).sum::<f64>().max(borrowers.clone().map(|(_, seats)| seats).sum());
    let loans = lenders.flat_map(|(from, lent)| {
        borrowers.clone().map(move |(to, borrowed)| Loan {
            from: from.clone(),
            to: to.clone(),
            seats: Figure(lent * borrowed / all),
        })
    });
    loans.collect()
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolsQuery {
    pub at: Option<When>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolHistoryQuery {
    /// The first point. By default a day before `to`, or the start of the log if that is later.
    pub from: Option<When>,
    /// The last point. By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// By default a round step that gives at most 500 points.
    pub step: Option<Span>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PoolHistory {
    pub from: Time,
    pub to: Time,
    pub step: Millis,
    /// For each level that the pool has at `from` or at `to`.
    pub series: Vec<LevelSeries>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct LevelSeries {
    pub level: LevelName,
    pub points: Vec<LevelPoint>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelPoint {
    pub time: Time,
    pub limit: u64,
    pub rule: PoolRule,
    pub demand: LevelDemand,
    pub smoothed_demand: Figure,
    /// Since the point before.
    pub min_limit: u64,
    pub max_limit: u64,
    pub max_demand: Figure,
}

#[derive(Clone, Copy)]
struct Load {
    limit: u64,
    high: f64,
}

impl Extremes for Load {
    fn least(self, other: Self) -> Self {
        Self { limit: self.limit.min(other.limit), high: self.high.min(other.high) }
    }

    fn greatest(self, other: Self) -> Self {
        Self { limit: self.limit.max(other.limit), high: self.high.max(other.high) }
    }
}

/// How a level's limit moved between two moments.
#[derive(Debug, Serialize, ToSchema)]
pub struct LimitDiff {
    pub pool: PoolName,
    pub level: LevelName,
    /// `null` if it did not exist.
    pub from: Option<u64>,
    pub to: Option<u64>,
}

pub(super) fn limit_diffs(before: &State, after: &State) -> Vec<LimitDiff> {
    let all = [before, after]
        .into_iter()
        .flat_map(State::pools)
        .flat_map(|(pool, state)| state.limits.keys().map(move |level| (pool, level)));
    let diffs = all.collect::<BTreeSet<_>>().into_iter().map(|(pool, level)| {
        let [from, to] = [before, after].map(|state| state.pools().get(pool)?.limits.get(level).copied());
        LimitDiff { pool: pool.clone(), level: level.clone(), from, to }
    });
    diffs.filter(|diff| diff.from != diff.to).collect()
}

fn no_such_pool(name: &PoolName) -> ReviewError {
    ReviewError::NotFound(format!(
        "there is no ConcurrencyPool/{name} at that time; list them with `fairlog get pools`"
    ))
}

impl Review<'_> {
    pub fn pools(&self, query: &PoolsQuery) -> Result<Page<PoolView>> {
        let (point, after) = (
            self.list_point(query.at.as_ref(), query.next.as_ref())?,
            Continue::after::<PoolName>(query.next.as_ref())?,
        );
        let state = self.view.state_at(point.seq)?;
        let listed = state.pools().keys().filter(|name| Some(*name) > after.as_ref());
        Page::of(point, query.limit, listed.filter_map(|name| Some(Ok((name, PoolView::of(&state, name)?)))))
    }

    pub fn pool(&self, name: &PoolName, at: Option<&When>) -> Result<PoolView> {
        PoolView::of(&self.moment(at)?.state, name).ok_or_else(|| no_such_pool(name))
    }

    pub fn pool_history(&self, name: &PoolName, query: &PoolHistoryQuery) -> Result<PoolHistory> {
        let (from, to) = self.span(query.from.as_ref(), query.to.as_ref(), Some(Millis::DAY))?;
        let ends = [self.view.state_at(from.seq)?, self.view.state_at(to.seq)?];
        let known: Vec<_> = ends.iter().filter_map(|state| state.pools().get(name)).collect();
        if known.is_empty() {
            return Err(no_such_pool(name));
        }
        let levels: BTreeSet<&LevelName> = known.iter().flat_map(|pool| pool.limits.keys()).collect();
        let (step, times) = grid(from.time, to.time, query.step, levels.len())?;
        let mut plotters: BTreeMap<&LevelName, Plotter<'_, Load, LevelPoint>> =
            levels.into_iter().map(|level| (level, Plotter::new(&times))).collect();
        let moves = |entry: &Entry| {
            entry.events.iter().any(|(_, event)| {
                event.object().is_some() || matches!(event, Event::LimitsSet { pool, .. } if pool == name)
            })
        };
        self.sweep(from, to, |until, state, entry| {
            let pool = state.pools().get(name);
            for (level, plotter) in plotters.iter_mut().take_while(|_| entry.is_none_or(moves)) {
                let (limit, own) = (
                    pool.and_then(|pool| pool.limits.get(*level).copied()),
                    pool.and_then(|pool| pool.levels.get(*level).copied()).unwrap_or_default(),
                );
                let point = |time, min: Load, max: Load| LevelPoint {
                    time,
                    limit: limit.unwrap_or(0),
                    rule: pool.map(|pool| pool.rule).unwrap_or_default(),
                    demand: own.demand,
                    smoothed_demand: Figure(own.smoothed),
                    min_limit: min.limit,
                    max_limit: max.limit,
                    max_demand: Figure(max.high),
                };
                plotter.held_until(until, || limit.map(|limit| Load { limit, high: own.demand.high }), point);
            }
        })?;
        let series = plotters
            .into_iter()
            .map(|(level, plotter)| LevelSeries { level: level.clone(), points: plotter.points })
            .collect();
        Ok(PoolHistory { from: from.time, to: to.time, step, series })
    }
}
