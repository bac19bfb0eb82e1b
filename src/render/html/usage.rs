//! The series of charts of usage, made from a history of shares.

use std::collections::BTreeMap;

use super::chart::{COLOURS, ChartSeries, SeriesStyle};
use crate::{
    api::{ShareFigures, ShareSeries},
    model::{Figure, Figures, QuotaNodeKey, ResourceName, Time},
};

/// Whether a series is that of a queue, and not of a cohort.
pub fn is_queue(series: &ShareSeries) -> bool {
    matches!(series.node, QuotaNodeKey::Queue(_))
}

/// One resource's amount at each point, in the figures that `select` picks.
pub fn amounts(
    series: &ShareSeries,
    resource: &ResourceName,
    select: fn(&ShareFigures) -> &Figures,
) -> impl Iterator<Item = (Time, f64)> {
    series
        .points
        .iter()
        .map(move |point| (point.time, select(&point.share).get(resource).map_or(0.0, |amount| amount.0)))
}

/// The usage of all queues as stacked bands. Those that have no band of their own share one.
pub fn usage_bands(
    queues: &[&ShareSeries],
    with_own_band: &[&ShareSeries],
    resource: &ResourceName,
) -> Vec<ChartSeries> {
    // Stacked series must all have the same times, though a queue may not exist at some.
    let zeros: BTreeMap<Time, f64> =
        queues.iter().flat_map(|series| &series.points).map(|point| (point.time, 0.0)).collect();
    let band = |name: &str, colour: usize, members: &[&ShareSeries]| {
        let mut sums = zeros.clone();
        for (time, usage) in members.iter().flat_map(|series| amounts(series, resource, |share| &share.usage)) {
            *sums.entry(time).or_default() += usage;
        }
        ChartSeries::new(name, colour, SeriesStyle::Stacked, sums)
    };
    let mut bands = Vec::new();
    for (colour, series) in with_own_band.iter().enumerate() {
        bands.push(band(series.node.name(), colour, &[series]));
    }
    let mut others = queues.to_vec();
    others.retain(|series| with_own_band.iter().all(|own| own.node != series.node));
    if !others.is_empty() {
        bands.push(band("others", COLOURS, &others));
    }
    bands
}

/// The capacity as a staircase: each level holds until the next begins, and the last until `to`.
pub fn capacity_series(levels: &[(Time, Figure)], to: Time) -> ChartSeries {
    let ends = levels.iter().skip(1).map(|(start, _)| *start).chain([to]);
    let corners = levels.iter().zip(ends).flat_map(|((start, level), end)| [(*start, level.0), (end, level.0)]);
    ChartSeries::new("capacity", 0, SeriesStyle::Limit, corners)
}
