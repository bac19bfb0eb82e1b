//! Shares, borrowing and usage over the range.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{
    chart::{COLOURS, Line, Style, chart},
    parts,
    view::View,
};
use crate::{
    api::{HistoryQuery, MAX_LIMIT, ShareFigures, SharePoint, ShareSeries, Span},
    http::problem::ApiResult,
    model::{Figures, Millis, QuotaNodeKey, ResourceName, Time},
    render::AddSentences,
    review,
};

const POINTS: i64 = 280;
/// With many nodes, each gets fewer points.
const ALL_POINTS: i64 = 60_000;

/// A step that gives a chart enough points.
pub(super) fn step(view: &View<'_>, series: usize) -> Option<Span> {
    let points = (ALL_POINTS / series.max(1) as i64).clamp(12, POINTS);
    let step = Millis((view.to.time - view.from.time).0 / points + 1);
    Some(Span(if step > Millis::MINUTE { Millis::MINUTE.times(step.0 / Millis::MINUTE.0 + 1) } else { step }))
}

fn amounts(series: &ShareSeries, resource: &ResourceName, which: fn(&ShareFigures) -> &Figures) -> Vec<(Time, f64)> {
    series.points.iter().map(|point| (point.time, which(&point.share).get(resource).map_or(0.0, |it| it.0))).collect()
}

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let (resource, (from, to), nodes) = (view.resource()?, view.span(), view.review.latest().nodes().count());
    let query = HistoryQuery { from, to, step: step(view, nodes), limit: Some(MAX_LIMIT), ..HistoryQuery::default() };
    let mut history = review::share_history(view.review, &query)?.with_sentences();
    let used =
        |series: &ShareSeries| amounts(series, &resource, |it| &it.usage).iter().map(|(_, used)| used).sum::<f64>();
    history.series.sort_by_cached_key(|series| std::cmp::Reverse(used(series).abs().to_bits()));
    let (queues, cohorts): (Vec<&ShareSeries>, Vec<&ShareSeries>) =
        history.series.iter().partition(|it| matches!(it.node, QuotaNodeKey::Queue(_)));

    let (of_cohorts, typed) = (view.text("of") == Some("cohorts"), view.text("node").map(str::to_lowercase));
    let is_named = |series: &&ShareSeries, exactly: bool| {
        let mut names = typed.iter().flat_map(|typed| typed.split(',')).map(str::trim);
        let (key, own) = (series.node.to_string().to_lowercase(), series.node.name());
        names.any(|name| name == key || name == own || (!exactly && !name.is_empty() && own.contains(name)))
    };
    let exactly = history.series.iter().any(|series| is_named(&series, true));
    let candidates = match &typed {
        Some(_) => history.series.iter().filter(|series| is_named(series, exactly)).collect(),
        None if of_cohorts => cohorts.clone(),
        None => queues.clone(),
    };
    let chosen = &candidates[..candidates.len().min(COLOURS)];
    let share = |point: &SharePoint| match point.max_weighted_share {
        i64::MAX => (point.time, f64::INFINITY),
        share => (point.time, share as f64),
    };
    let shares = |title: &str, nodes: &[&ShareSeries]| {
        let line = |(colour, it): (usize, &&ShareSeries)| {
            Line::new(it.node.name(), colour, Style::Solid, it.points.iter().map(share))
        };
        let lines: Vec<Line> = nodes.iter().take(COLOURS).enumerate().map(line).collect();
        chart(view, &html! { (title) " " span.hint { "the highest in each " (history.step.rounded()) } }, 180, &lines)
    };
    Ok(html! {
        h1 { "Share history" }
        (parts::gaps(&history.gaps))
        form.fields {
            (view.hidden(&["of", "node", "resource"]))
            (parts::select("Show", "of", if of_cohorts { "cohorts" } else { "queues" }, ["queues", "cohorts"]))
            (parts::input(view, "Or only these", "node", "names, with commas")) (parts::resource_choice(view, &resource))
            button { "Show" }
            span.hint {
                @if candidates.len() > chosen.len() { "The " (chosen.len()) " that used most, of " (candidates.len()) ". " }
                "Drag over a chart to zoom, and click to go to that moment."
            }
        }
        @if chosen.is_empty() { (parts::empty("There is no such queue or cohort in this range.")) } @else {
            (shares("Weighted share", chosen))
            @if typed.is_none() && !of_cohorts && cohorts.len() > 1 { (shares("Weighted share of cohorts", &cohorts)) }
            (chart(view, &html! { (resource) " in use, against capacity" }, 220, &stack(view, &queues, chosen, &resource)?))
            h2 { "Borrowed " (resource) ", present and remembered" }
            .multiples {
                @for (colour, series) in chosen.iter().enumerate() {
                    (chart(view, &parts::node(view, &series.node), 100, &[
                        Line::new("present", colour, Style::Filled, amounts(series, &resource, |it| &it.borrowing)),
                        Line::new("remembered", colour, Style::Limit, amounts(series, &resource, |it| &it.history)),
                    ]))
                }
            }
        }
    })
}

/// The chosen queues, or else the top ones, with all others in one band.
fn stack(
    view: &View<'_>,
    queues: &[&ShareSeries],
    chosen: &[&ShareSeries],
    resource: &ResourceName,
) -> ApiResult<Vec<Line>> {
    let are_queues = chosen.iter().all(|series| matches!(series.node, QuotaNodeKey::Queue(_)));
    let named = if are_queues { chosen } else { &queues[..queues.len().min(COLOURS)] };
    let times: BTreeMap<Time, f64> =
        queues.iter().flat_map(|series| &series.points).map(|point| (point.time, 0.0)).collect();
    let band = |members: &mut dyn Iterator<Item = &&ShareSeries>| {
        let mut sums = times.clone();
        members
            .flat_map(|series| amounts(series, resource, |it| &it.usage))
            .for_each(|(time, used)| *sums.entry(time).or_default() += used);
        sums
    };
    let own = named
        .iter()
        .enumerate()
        .map(|(colour, it)| Line::new(it.node.name(), colour, Style::Stacked, band(&mut [it].into_iter())));
    let mut lines: Vec<Line> = own.collect();
    let mut others = queues.iter().filter(|series| named.iter().all(|own| own.node != series.node));
    lines.extend((queues.len() > named.len()).then(|| Line::new("others", COLOURS, Style::Stacked, band(&mut others))));
    let steps = review::capacity(view.review, resource, view.from, view.to)?;
    let ends = steps.iter().skip(1).map(|(time, _)| *time).chain([view.to.time]);
    let corners = steps.iter().zip(ends).flat_map(|((start, level), end)| [(*start, level.0), (end, level.0)]);
    lines.push(Line::new("capacity", 0, Style::Limit, corners));
    Ok(lines)
}
