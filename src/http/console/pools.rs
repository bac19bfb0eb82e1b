//! Demand and limits of a concurrency pool.

use maud::{Markup, html};

use super::{
    chart::{COLOURS, Line, Style, chart},
    parts,
    shares::step,
    view::View,
};
use crate::{api::PoolHistoryQuery, http::problem::ApiResult, model::PoolName, render::words::listed, review};

const LEVELS_CHARTED: usize = 24;

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let names = || view.state().pools().keys();
    let Some(name) = view.get::<PoolName>("pool")?.or_else(|| names().next().cloned()) else {
        return Ok(html! {
            h1 { "Concurrency pools" }
            p.empty { "There is none at this moment. A pool shares a server's seats between priority levels. Make one with " code { "fairlog apply -f examples/pool.yaml" } "." }
        });
    };
    let (pool, (from, to)) = (review::pool(view.review, &name, view.at().as_ref())?, view.span());
    let history =
        review::pool_history(view.review, &name, &PoolHistoryQuery { from, to, step: step(view, pool.levels.len()) })?;
    let rows = html! {
        @for level in &pool.levels { tr {
            th scope="row" { (level.name) @if level.exempt { " " span.badge { "exempt" } } }
            @for figure in [level.weight.into(), level.min, level.nominal, level.max] { td.number { (figure) } }
            td.number { (crate::model::Figure(level.demand.high)) } td.number { (level.smoothed_demand) } td.number { strong { (level.limit) } }
            td.words {
                @let lenders: Vec<String> = pool.loans.iter().filter(|loan| loan.to == level.name).map(|loan| format!("{} from {}", loan.seats, loan.from)).collect();
                @if !lenders.is_empty() { (listed(lenders)) }
            }
        } }
    };
    Ok(html! {
        h1 { "Pool " (name) }
        @if names().count() > 1 { form.fields { (view.hidden(&["pool"])) (parts::select("Pool", "pool", name.as_str(), names())) button { "Show" } } }
        p { (pool.total) " seats, shared by rule " (pool.rule) ". " (pool.sampled_at.map_or("It has had no sample yet.".into(), |time| format!("The last sample was at {}.", parts::clock(time)))) }
        (parts::table(&["Level", "#Weight", "#Min", "#Nominal", "#Max", "#Demand", "#Smoothed", "#Limit", "Borrows"], &rows))
        h2 { "Demand and limits" }
        .multiples {
            @for (index, series) in history.series.iter().take(LEVELS_CHARTED).enumerate() {
                (chart(view, &html! { (series.level) }, 120, &[
                    Line::new("demand", index % COLOURS, Style::Filled, series.points.iter().map(|it| (it.time, it.max_demand.0))),
                    Line::new("smoothed", index % COLOURS, Style::Dashed, series.points.iter().map(|it| (it.time, it.smoothed_demand.0))),
                    Line::new("limit", 0, Style::Limit, series.points.iter().map(|it| (it.time, it.limit as f64))),
                ]))
            }
        }
        @if history.series.len() > LEVELS_CHARTED { p.hint { "The first " (LEVELS_CHARTED) " levels, of " (history.series.len()) "." } }
    })
}
