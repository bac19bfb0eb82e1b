//! Concurrency pools.

use super::layout::table;
use crate::{
    api::{LevelView, PoolHistory, PoolView},
    model::{Figure, PoolRule},
    render::{tables::TableBuilder, words::count},
};

/// A pool's rule, above a table of its levels.
pub fn one(pool: &PoolView) -> String {
    let rule = match pool.rule {
        PoolRule::PL4 => "exempt demand leaves only the minimums (rule PL4)",
        PoolRule::PL5 => "there is not enough for every floor (rule PL5)",
        PoolRule::PL6 => "there is room to borrow (rule PL6)",
        PoolRule::PL7 => "no sample has come yet",
    };
    let columns = TableBuilder::new(&pool.levels)
        .text("Level", |level| &level.name)
        .number("Weight", |level| if level.exempt { "exempt".into() } else { level.weight.to_string() })
        .number("Min", |level| seats(level.min))
        .number("Nominal", |level| seats(level.nominal))
        .number("Max", |level| seats(level.max))
        .number("Demand", |level| Figure(level.demand.high))
        .number("Smoothed", |level| level.smoothed_demand)
        .number("Target", |level| level.target)
        .number("Limit", |level| seats(level.limit))
        .text("Borrows from", |level| lenders(pool, level));
    format!("{} has {}, and {rule}.\n{}", pool.name, count(pool.seats as usize, "seat"), table(&columns.build()))
}

fn seats(seats: u64) -> Figure {
    Figure(seats as f64)
}

fn lenders(pool: &PoolView, borrower: &LevelView) -> String {
    let loans = pool.loans.iter().filter(|loan| loan.to == borrower.name);
    loans.map(|loan| format!("{} {}", loan.from, loan.seats)).collect::<Vec<_>>().join(", ")
}

/// Each pool in turn.
pub fn list(pools: &[PoolView]) -> String {
    if pools.is_empty() { "No pools.".into() } else { pools.iter().map(one).collect::<Vec<_>>().join("\n\n") }
}

/// A table with a row for each level at each time.
pub fn history(history: &PoolHistory) -> String {
    let mut rows = Vec::new();
    for series in &history.series {
        rows.extend(series.points.iter().map(|point| (&series.level, point)));
    }
    let columns = TableBuilder::new(&rows)
        .text("Level", |(level, _)| level)
        .text("Time", |(_, point)| point.time.whole_seconds())
        .number("Demand", |(_, point)| Figure(point.demand.high))
        .number("Max demand", |(_, point)| point.max_demand)
        .number("Limit", |(_, point)| seats(point.limit))
        .number("Min limit", |(_, point)| seats(point.min_limit))
        .number("Max limit", |(_, point)| seats(point.max_limit))
        .text("Rule", |(_, point)| point.rule);
    table(&columns.build())
}
