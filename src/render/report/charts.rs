//! The charts of a report. None needs colour to be read, and each says so if it shows only some queues.

use maud::{Markup, html};

use super::{
    Comparison, Report, UsageOverTime,
    figures::{hours, unit},
    findings::{furthest_from_due, longest_waiting},
};
use crate::{
    api::{DurationStats, ShareSeries},
    render::{
        html::{
            bars::{Bar, BarPair, paired_bars},
            chart::{ChartSeries, SeriesStyle, chart},
            usage::{amounts, capacity_series, is_queue, usage_bands},
        },
        tables::cells::{median, p95},
    },
};

/// More shades than these cannot be told apart in grey.
const BANDS: usize = 4;
const SMALL_CHARTS: usize = 6;
const BARS_SHOWN: usize = 10;
const WAIT_LEGEND: [&str; 2] = ["median", "95% within"];

/// The usage of all queues under the capacity, and then that of the busiest ones alone.
pub fn usage_over_time(report: &Report, UsageOverTime { history, capacity }: &UsageOverTime) -> Markup {
    let Report { resource, .. } = report;
    let frame = report.chart_frame();
    let queues: Vec<&ShareSeries> = history.series.iter().filter(|series| is_queue(series)).collect();
    let users = report.queues().into_iter().filter(|queue| queue.usage.used_hours(resource) > 0.0);
    let with_series = users.filter_map(|queue| queues.iter().copied().find(|series| series.node.name() == queue.name));
    let busiest: Vec<&ShareSeries> = with_series.take(SMALL_CHARTS).collect();
    let mut bands = usage_bands(&queues, &busiest[..busiest.len().min(BANDS)], resource);
    if capacity.iter().any(|(_, level)| level.0 > 0.0) {
        bands.push(capacity_series(capacity, frame.to));
    }
    let title = html! {
        (resource) " in use "
        span.hint {
            "read every " (history.step.rounded()) ", and stacked from the bottom in the order of the key"
            @if history.next.is_some() { "; only the first " (queues.len()) " queues by name" }
        }
    };
    html! {
        (chart(frame, &title, 190, &bands))
        @if busiest.len() > 1 {
            .multiples { @for series in &busiest {
                @let in_use = amounts(series, resource, |share| &share.usage);
                (chart(frame, &html! { (series.node.name()) }, 56, &[ChartSeries::new("in use", 0, SeriesStyle::Filled, in_use)]))
            } }
            p.hint { "The " (busiest.len()) " queues that used most, each on its own scale." }
        }
    }
}

/// What the queues got while they competed, beside what they were due.
pub fn got_and_due(report: &Report) -> Markup {
    let pairs = furthest_from_due(report).into_iter().map(|(queue, split)| BarPair {
        name: queue.name.into(),
        bars: [split.got_hours, split.due_hours]
            .map(|amount| Bar { value: amount.0, text: hours(&report.resource, amount.0) }),
    });
    let title = format!("{} while queues competed", unit(&report.resource));
    first_queues(&title, "furthest from their due", ["got", "due"], &Vec::from_iter(pairs))
}

/// The waits of the queues.
pub fn waits(report: &Report) -> Markup {
    let pairs = longest_waiting(report).into_iter().map(|queue| wait_bars(queue.name.into(), &queue.usage.waits));
    first_queues("Waits", "that waited longest", WAIT_LEGEND, &Vec::from_iter(pairs))
}

/// The waits of the whole cluster in each run.
pub fn waits_by_policy(comparison: &Comparison) -> Markup {
    let pairs = comparison.runs().into_iter().map(|run| wait_bars(run.label(), &run.total().waits));
    paired_bars(&html! { "Waits of all jobs that started" }, WAIT_LEGEND, &Vec::from_iter(pairs))
}

fn wait_bars(name: String, waits: &DurationStats) -> BarPair {
    let bars = [
        Bar { value: waits.median_seconds.0, text: median(waits) },
        Bar { value: waits.p95_seconds.0, text: p95(waits) },
    ];
    BarPair { name, bars }
}

/// A chart of the first of some queues. `order` says which those are. Bars that are all 0 give no chart.
fn first_queues(title: &str, order: &str, legend: [&str; 2], pairs: &[BarPair]) -> Markup {
    let shown = &pairs[..pairs.len().min(BARS_SHOWN)];
    let title = html! {
        (title) " "
        @if shown.len() < pairs.len() { span.hint { "the " (shown.len()) " queues " (order) ", of " (pairs.len()) } }
    };
    html! { @if shown.iter().flat_map(|pair| &pair.bars).any(|bar| bar.value > 0.0) { (paired_bars(&title, legend, shown)) } }
}
