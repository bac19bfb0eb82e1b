//! The demand and the limits of one concurrency pool.

use maud::{Markup, html};

use crate::{
    api::{LevelPoint, LevelSeries, PoolHistoryQuery, PoolView},
    http::{
        console::{PageContext, listing::Listing, parts},
        problem::ApiResult,
    },
    model::{LevelName, PoolName},
    render::{
        html::chart::{COLOURS, ChartSeries, SeriesStyle, chart},
        words::listed,
    },
    review::{self, ReviewError},
};

const LEVELS_CHARTED: usize = 24;

/// Renders the pool that the address names, or else the first.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let pools = view.state().pools();
    let Some(name) = view.get::<PoolName>("pool")?.or_else(|| pools.keys().next().cloned()) else {
        return Ok(html! {
            h1 { "Concurrency pools" }
            p.empty {
                "There is none at this moment. A pool shares a server's seats between priority levels. Make one with "
                code { "fairlog apply -f examples/pool.yaml" } "."
            }
        });
    };
    let pool = review::pool(view.review, &name, view.at().as_ref())?;
    let (from, to) = view.span();
    let step = Some(view.chart_frame().history_step(pool.levels.len()));
    let levels = match review::pool_history(view.review, &name, &PoolHistoryQuery { from, to, step }) {
        Err(ReviewError::NotFound(_)) => Vec::new(),
        history => history?.series,
    };
    let sought = view.text("levels.q").unwrap_or_default().to_lowercase();
    let charted: Vec<_> =
        levels.iter().enumerate().filter(|(_, level)| level.level.as_str().contains(&sought)).collect();
    Ok(html! {
        h1 { "Pool " (name) }
        @if pools.len() > 1 {
            form.fields {
                (view.hidden(&["pool"]))
                (parts::select("Pool", "pool", name.as_str(), pools.keys()))
                button { "Show" }
            }
        }
        p {
            (pool.total) " seats, shared by rule " (pool.rule) ". "
            @match pool.sampled_at {
                Some(time) => { "The last sample was at " (view.clock(time)) "." },
                None => "It has had no sample yet.",
            }
        }
        (levels_table(view, &pool))
        h2 { "Demand and limits" }
        @if levels.is_empty() { (parts::empty("The pool did not exist in this range.")) }
        .multiples { @for (index, level) in charted.iter().take(LEVELS_CHARTED) { (level_chart(view, level, index % COLOURS)) } }
        @if charted.len() > LEVELS_CHARTED {
            p.hint { "The first " (LEVELS_CHARTED) " levels, of " (charted.len()) ". Search the table for a level to see its chart." }
        }
    })
}

fn levels_table(view: &PageContext<'_>, pool: &PoolView) -> Markup {
    Listing::new(view, "levels", "level", &pool.levels)
        .text("Level", |level| &level.name)
        .shown_as(|level| html! { (level.name) @if level.exempt { " " span.badge { "exempt" } } })
        .number("Weight", |level| Some(level.weight.into()))
        .count("Min", |level| level.min as usize)
        .count("Nominal", |level| level.nominal as usize)
        .count("Max", |level| level.max as usize)
        .number("Demand", |level| Some(level.demand.high))
        .number("Smoothed", |level| Some(level.smoothed_demand.0))
        .count("Limit", |level| level.limit as usize)
        .words("Borrows", |level| loans_to(pool, &level.name))
        .draw("The pool has no levels.")
}

fn loans_to(pool: &PoolView, borrower: &LevelName) -> String {
    let loans = pool.loans.iter().filter(|loan| loan.to == *borrower);
    let loans: Vec<String> = loans.map(|loan| format!("{} from {}", loan.seats, loan.from)).collect();
    if loans.is_empty() { String::new() } else { listed(loans) }
}

/// The peaks have a series of their own, because the limit beside them is that of a later moment.
fn level_chart(view: &PageContext<'_>, level: &LevelSeries, colour: usize) -> Markup {
    let points = |value: fn(&LevelPoint) -> f64| level.points.iter().map(move |point| (point.time, value(point)));
    let series = [
        ChartSeries::new("demand", colour, SeriesStyle::Filled, points(|point| point.demand.high)),
        ChartSeries::new("smoothed", colour, SeriesStyle::Dashed, points(|point| point.smoothed_demand.0)),
        ChartSeries::new("limit", 0, SeriesStyle::Limit, points(|point| point.limit as f64)),
        ChartSeries::new("peak demand", COLOURS, SeriesStyle::Solid, points(|point| point.max_demand.0)).of_peaks(),
    ];
    chart(view.chart_frame(), &html! { (level.level) }, 120, &series)
}
