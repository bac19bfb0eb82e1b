//! The demand and the limits of one concurrency pool.

use maud::{Markup, html};

use crate::{
    api::{LevelPoint, LevelSeries, PoolHistoryQuery, PoolView},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::{Figure, LevelName, PoolName},
    render::{
        html::chart::{COLOURS, ChartSeries, SeriesStyle, chart},
        words::listed,
    },
    review,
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
    let levels = review::pool_history(view.review, &name, &PoolHistoryQuery { from, to, step })?.series;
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
                Some(time) => { "The last sample was at " (parts::clock(time)) "." },
                None => "It has had no sample yet.",
            }
        }
        (levels_table(&pool))
        h2 { "Demand and limits" }
        .multiples {
            @for (index, level) in levels.iter().take(LEVELS_CHARTED).enumerate() {
                (level_chart(view, level, index % COLOURS))
            }
        }
        @if levels.len() > LEVELS_CHARTED { p.hint { "The first " (LEVELS_CHARTED) " levels, of " (levels.len()) "." } }
    })
}

fn levels_table(pool: &PoolView) -> Markup {
    let rows = html! {
        @for level in &pool.levels {
            tr {
                th scope="row" { (level.name) @if level.exempt { " " span.badge { "exempt" } } }
                @for number in [level.weight.into(), level.min, level.nominal, level.max] { td.number { (number) } }
                td.number { (Figure(level.demand.high)) }
                td.number { (level.smoothed_demand) }
                td.number { strong { (level.limit) } }
                td.words { (loans_to(pool, &level.name)) }
            }
        }
    };
    parts::table(&["Level", "#Weight", "#Min", "#Nominal", "#Max", "#Demand", "#Smoothed", "#Limit", "Borrows"], &rows)
}

fn loans_to(pool: &PoolView, borrower: &LevelName) -> Markup {
    let loans = pool.loans.iter().filter(|loan| loan.to == *borrower);
    let loans: Vec<String> = loans.map(|loan| format!("{} from {}", loan.seats, loan.from)).collect();
    html! { @if !loans.is_empty() { (listed(loans)) } }
}

fn level_chart(view: &PageContext<'_>, level: &LevelSeries, colour: usize) -> Markup {
    let points = |value: fn(&LevelPoint) -> f64| level.points.iter().map(move |point| (point.time, value(point)));
    let series = [
        ChartSeries::new("demand", colour, SeriesStyle::Filled, points(|point| point.max_demand.0)),
        ChartSeries::new("smoothed", colour, SeriesStyle::Dashed, points(|point| point.smoothed_demand.0)),
        ChartSeries::new("limit", 0, SeriesStyle::Limit, points(|point| point.limit as f64)),
    ];
    chart(view.chart_frame(), &html! { (level.level) }, 120, &series)
}
