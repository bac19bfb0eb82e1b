//! Charts of shares, borrowing and usage over the range.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::{
    api::{HistoryQuery, MAX_LIMIT, ShareHistory, SharePoint, ShareSeries},
    http::{
        console::{PageContext, palette::Palette, parts},
        problem::ApiResult,
    },
    model::{Millis, ResourceName},
    render::{
        AddSentences,
        html::{
            chart::{COLOURS, ChartSeries, SeriesStyle, chart},
            usage::{amounts, capacity_series, is_queue, usage_bands},
        },
    },
    review,
};

/// Renders the charts of the quota nodes that the address names, or else of those that used most.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let resource = view.resource()?;
    let history = history_by_usage(view, &resource)?;
    let (queues, cohorts): (Vec<_>, Vec<_>) = history.series.iter().partition(|series| is_queue(series));
    let shows_cohorts = view.text("of") == Some("cohorts");
    let names = view.text("node");
    let matching = match names {
        Some(names) => find_by_names(&history.series, names),
        None if shows_cohorts => cohorts.clone(),
        None => queues.clone(),
    };
    let shown = as_many_as_colours(&matching);
    let palette = palette_of(view, shown);
    Ok(html! {
        h1 { "Share history" }
        (parts::gaps(view, &history.gaps))
        form.fields {
            (view.hidden(&["of", "node", "resource"]))
            (parts::select("Show", "of", if shows_cohorts { "cohorts" } else { "queues" }, ["queues", "cohorts"]))
            (parts::input(view, "Or only these", "node", "names, with commas"))
            (parts::resource_choice(view, &resource))
            button { "Show" }
            span.hint {
                @if matching.len() > shown.len() { "The " (shown.len()) " that used most, of " (matching.len()) ". " }
                "Drag over a chart to zoom, and click to go to that moment."
            }
        }
        @if shown.is_empty() {
            (parts::empty("There is no such queue or cohort in this range."))
        } @else {
            (share_chart(view, "Weighted share", history.step, shown))
            @if names.is_none() && !shows_cohorts && cohorts.len() > 1 {
                (share_chart(view, "Weighted share of cohorts", history.step, as_many_as_colours(&cohorts)))
            }
            (usage_chart(view, &queues, shown, &resource)?)
            h2 { "Borrowed " (resource) ", present and remembered" }
            .multiples {
                @for series in shown { (borrowing_chart(view, series, palette.of(&series.node), &resource)) }
            }
        }
    })
}

/// The history of every quota node over the range. The node that used most of `resource` comes first.
fn history_by_usage(view: &PageContext<'_>, resource: &ResourceName) -> ApiResult<ShareHistory> {
    let (from, to) = view.span();
    let step = Some(view.chart_frame().history_step(view.review.latest().nodes().count()));
    let query =
        HistoryQuery { from, to, step, local_queues: Some(false), limit: Some(MAX_LIMIT), ..HistoryQuery::default() };
    let mut history = review::share_history(view.review, &query)?.with_sentences();
    history.series.sort_by_cached_key(|series| {
        let used: f64 = amounts(series, resource, |share| &share.usage).map(|(_, usage)| usage).sum();
        // Floats without a sign are ordered like their bits.
        Reverse(used.abs().to_bits())
    });
    Ok(history)
}

/// The series that a list of names with commas asks for. If no name matches exactly, a part of a name will do.
fn find_by_names<'a>(all: &'a [ShareSeries], names: &str) -> Vec<&'a ShareSeries> {
    let names = names.to_lowercase();
    let names: Vec<&str> = names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    let matches_exactly = |series: &&ShareSeries| {
        let kind_and_name = series.node.to_string().to_lowercase();
        names.contains(&kind_and_name.as_str()) || names.contains(&series.node.name())
    };
    let exact_matches: Vec<_> = all.iter().filter(matches_exactly).collect();
    if !exact_matches.is_empty() {
        return exact_matches;
    }
    all.iter().filter(|series| names.iter().any(|name| series.node.name().contains(name))).collect()
}

fn palette_of(view: &PageContext<'_>, shown: &[&ShareSeries]) -> Palette {
    Palette::new(view, shown.iter().map(|series| &series.node))
}

fn as_many_as_colours<T>(items: &[T]) -> &[T] {
    &items[..items.len().min(COLOURS)]
}

fn share_chart(view: &PageContext<'_>, title: &str, step: Millis, shown: &[&ShareSeries]) -> Markup {
    let highest_share = |point: &SharePoint| match point.max_weighted_share {
        i64::MAX => (point.time, f64::INFINITY),
        share => (point.time, share as f64),
    };
    let mut lines = Vec::new();
    let palette = palette_of(view, shown);
    for series in shown {
        let points = series.points.iter().map(highest_share);
        lines.push(
            ChartSeries::new(series.node.name(), palette.of(&series.node), SeriesStyle::Solid, points).of_peaks(),
        );
    }
    chart(view.chart_frame(), &html! { (title) " " span.hint { "the highest in each " (step.rounded()) } }, 180, &lines)
}

fn borrowing_chart(view: &PageContext<'_>, series: &ShareSeries, colour: usize, resource: &ResourceName) -> Markup {
    let lines = [
        ChartSeries::new("present", colour, SeriesStyle::Filled, amounts(series, resource, |share| &share.borrowing)),
        ChartSeries::new("remembered", colour, SeriesStyle::Limit, amounts(series, resource, |share| &share.history)),
    ];
    chart(view.chart_frame(), &parts::node(view, &series.node), 100, &lines)
}

/// The usage of all queues, stacked under the capacity.
///
/// Each shown queue has a band of its own, and the others share one. If cohorts are shown, the busiest queues have.
fn usage_chart(
    view: &PageContext<'_>,
    queues: &[&ShareSeries],
    shown: &[&ShareSeries],
    resource: &ResourceName,
) -> ApiResult<Markup> {
    let with_own_band = if shown.iter().all(|series| is_queue(series)) { shown } else { as_many_as_colours(queues) };
    let mut bands = usage_bands(queues, with_own_band, resource);
    let palette = palette_of(view, with_own_band);
    bands.iter_mut().zip(with_own_band).for_each(|(band, series)| band.set_colour(palette.of(&series.node)));
    bands.push(capacity_series(&review::capacity(view.review, resource, view.from, view.to)?, view.to.time));
    Ok(chart(view.chart_frame(), &html! { (resource) " in use, against capacity" }, 220, &bands))
}
