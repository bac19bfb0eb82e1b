//! Shares over time.

use super::{
    layout::{push_table, table},
    quota::{add_local_queue_columns, add_share_columns},
};
use crate::{
    api::{LocalQueueSeries, ShareHistory, ShareSeries},
    model::Figure,
    render::{
        tables::{
            ReportTable, TableBuilder,
            cells::{optional, share},
        },
        words::local_usage,
    },
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_BARS: usize = 48;

/// Tables with a row for each series at each time.
pub fn points(history: &ShareHistory) -> String {
    let mut rows = Vec::new();
    for series in &history.series {
        rows.extend(series.points.iter().map(|point| (&series.node, point)));
    }
    let columns = TableBuilder::new(&rows)
        .text("Node", |(node, _)| node)
        .text("Time", |(_, point)| point.time.whole_seconds())
        .number("Min", |(_, point)| share(point.min_weighted_share))
        .number("Max", |(_, point)| share(point.max_weighted_share));
    let mut parts = vec![table(&add_share_columns(columns, |(_, point)| &point.share).build())];

    let mut rows = Vec::new();
    for series in &history.local_queues {
        rows.extend(series.points.iter().map(|point| (&series.local_queue, point)));
    }
    let columns = TableBuilder::new(&rows)
        .text("Local queue", |(local_queue, _)| format!("LocalQueue/{local_queue}"))
        .text("Time", |(_, point)| point.time.whole_seconds());
    push_table(&mut parts, &add_local_queue_columns(columns, |(_, point)| &point.figures).build());
    parts.join("\n\n")
}

/// Tables with a row for each series, which ends in a small bar chart.
pub fn chart(history: &ShareHistory) -> String {
    let span = format!("{} to {}", history.from.whole_seconds(), history.to.whole_seconds());
    let nodes: Vec<_> = history.series.iter().map(ChartRow::of_shares).collect();
    let local_queues: Vec<_> = history.local_queues.iter().map(ChartRow::of_local_queue).collect();
    let mut parts = vec![table(&chart_table("Node", &span, &nodes))];
    push_table(&mut parts, &chart_table("Local queue", &span, &local_queues));
    parts.join("\n\n")
}

/// One series, summed up. The figures are `None` if it has no points.
struct ChartRow {
    name: String,
    lowest: Option<String>,
    highest: Option<String>,
    last: Option<String>,
    bars: String,
}

impl ChartRow {
    fn of_shares(ShareSeries { node, points }: &ShareSeries) -> Self {
        let as_float = |share: i64| if share == i64::MAX { f64::INFINITY } else { share as f64 };
        let highs: Vec<f64> = points.iter().map(|point| as_float(point.max_weighted_share)).collect();
        Self {
            name: node.to_string(),
            lowest: points.iter().map(|point| point.min_weighted_share).min().map(share),
            highest: points.iter().map(|point| point.max_weighted_share).max().map(share),
            last: points.last().map(|point| share(point.share.weighted_share)),
            bars: bars(&highs),
        }
    }

    fn of_local_queue(LocalQueueSeries { local_queue, points, .. }: &LocalQueueSeries) -> Self {
        let lows = points.iter().map(|point| point.min_fair_sharing_usage.0);
        let highs: Vec<f64> = points.iter().map(|point| point.max_fair_sharing_usage.0).collect();
        Self {
            name: format!("LocalQueue/{local_queue}"),
            lowest: lows.reduce(f64::min).map(Figure).map(local_usage),
            highest: highs.iter().copied().reduce(f64::max).map(Figure).map(local_usage),
            last: points.last().map(|point| local_usage(point.figures.fair_sharing_usage)),
            bars: bars(&highs),
        }
    }
}

fn chart_table(name_title: &str, span_title: &str, rows: &[ChartRow]) -> ReportTable {
    TableBuilder::new(rows)
        .text(name_title, |row| &row.name)
        .number("Min", |row| optional(row.lowest.as_ref()))
        .number("Max", |row| optional(row.highest.as_ref()))
        .number("Last", |row| optional(row.last.as_ref()))
        .text(span_title, |row| &row.bars)
        .build()
}

/// A bar chart in one line. Each bar is the highest of the values that it stands for, so that no spike vanishes.
fn bars(values: &[f64]) -> String {
    let full_height = values.iter().copied().filter(|value| value.is_finite()).fold(0.0, f64::max);
    let tallest_bar = (BARS.len() - 1) as f64;
    let bar = |values: &[f64]| match values.iter().copied().fold(0.0, f64::max) {
        0.0 => '·',
        highest => BARS[(highest / full_height * tallest_bar).round().min(tallest_bar) as usize],
    };
    values.chunks(values.len().div_ceil(MAX_BARS).max(1)).map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_keeps_a_spike_and_is_not_flattened_by_an_infinite_share() {
        assert_eq!(bars(&[0.0, 1.0, 7.0, f64::INFINITY]), "·▂██");
        let mut long = vec![0.0; 10 * MAX_BARS];
        long[15] = 3.0;
        assert_eq!(bars(&long), format!("·█{}", "·".repeat(MAX_BARS - 2)));
    }
}
