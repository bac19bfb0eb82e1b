//! Figures as the text of cells. A figure that is missing gives an empty cell.

use super::table::TableBuilder;
use crate::{
    api::{DurationStats, UsageRow},
    api::{StartEstimate, StartOutlook, WorkloadView},
    model::Time,
    model::{Figure, Figures, Millis, ResourceName},
    render::words,
};

const UNFINISHED_WAIT_NOTE: &str = "A wait marked + had not ended: the workload was still pending at the end.";

/// A value, or nothing if there is none.
pub fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A rounded share.
pub fn share(share: i64) -> String {
    if share == i64::MAX { "infinite".into() } else { share.to_string() }
}

/// An estimate as a cell of a table, in lengths of time from `now`.
pub fn estimate(estimate: &StartEstimate, now: Time) -> String {
    let ahead = |time: Option<Time>| time.map_or("?".into(), |time| (time - now).rounded());
    match estimate.outlook {
        StartOutlook::Estimated => {
            format!("in {} ({} to {})", ahead(estimate.expected), ahead(estimate.earliest), ahead(estimate.latest))
        }
        StartOutlook::AfterForecast => format!("beyond the forecast ({})", ahead(estimate.forecast_end)),
        StartOutlook::NoBasis => "no basis".into(),
        StartOutlook::TooFarBack => "too far back".into(),
        StartOutlook::Blocked => "blocked".into(),
    }
}

/// When a pending workload will start, or why it is not in line.
pub fn estimated_start(workload: &WorkloadView, now: Time) -> String {
    match (&workload.withheld, &workload.estimated_start) {
        (Some(reason), _) => format!("not in line, because {reason}"),
        _ if workload.claim.is_some() => "once others have stopped".into(),
        (None, start) => optional(start.as_ref().map(|start| estimate(start, now))),
    }
}

/// Amounts of resources without the zeros, as in `cpu=8,memory=1Gi`.
pub fn amounts(figures: &Figures) -> String {
    let mut shown = Vec::new();
    for (resource, figure) in figures {
        let figure = figure.to_string();
        if figure != "0" {
            shown.push(format!("{resource}={figure}"));
        }
    }
    shown.join(",")
}

/// A fraction as a percentage, to one decimal.
pub fn percent(fraction: Option<f64>) -> String {
    // Adding zero turns a negative zero into a plain one.
    optional(fraction.map(|fraction| format!("{:.1}%", (fraction * 1000.0).round() / 10.0 + 0.0)))
}

/// Hours of a resource. The hours of an unlimited quota give an empty cell.
pub fn hours(resource: &ResourceName, hours: Option<Figure>) -> String {
    match hours {
        Some(Figure(hours)) if hours.is_finite() => words::hours(resource.as_str(), hours),
        _ => String::new(),
    }
}

/// A number of seconds in its two largest units.
pub fn duration(seconds: Figure) -> String {
    Millis((seconds.0 * 1000.0) as i64).rounded()
}

/// The median of some lengths of time, if there are any.
pub fn median(stats: &DurationStats) -> String {
    if stats.count == 0 { String::new() } else { duration(stats.median_seconds) }
}

/// The 95th percentile of some lengths of time, if there are any.
pub fn p95(stats: &DurationStats) -> String {
    if stats.count == 0 { String::new() } else { duration(stats.p95_seconds) }
}

impl<'a, T> TableBuilder<'a, T> {
    /// Adds a column of one figure of some lengths of time, which is empty where there are none.
    pub(super) fn seconds(
        self,
        title: &str,
        stats: impl Fn(&'a T) -> Option<&'a DurationStats>,
        figure: fn(&DurationStats) -> Figure,
    ) -> Self {
        let seconds = |item| stats(item).filter(|stats| stats.count > 0).map(figure);
        self.number(title, |item| optional(seconds(item).map(duration)))
            .exactly(Some("seconds"), |item| Some(seconds(item)?.0))
    }

    /// Adds a column of the hours of a resource.
    pub(super) fn resource_hours(
        self,
        title: &str,
        resource: &ResourceName,
        figure: impl Fn(&'a T) -> Option<Figure>,
    ) -> Self {
        self.number(title, |item| hours(resource, figure(item))).exactly(Some("hours"), |item| Some(figure(item)?.0))
    }

    /// Adds a column of percentages.
    pub(super) fn fraction(self, title: &str, fraction: impl Fn(&'a T) -> Option<f64>) -> Self {
        self.number(title, |item| percent(fraction(item))).exactly(Some("fraction"), fraction)
    }
}

/// Adds the column of the longest waits, and a footnote if one of them has not ended.
///
/// Waits that have not ended count too, because a starved workload has no other.
pub fn add_longest_wait<'a, T>(
    table: TableBuilder<'a, T>,
    usage_of: impl Fn(&'a T) -> Option<&'a UsageRow>,
) -> TableBuilder<'a, T> {
    let has_unfinished = table.items().iter().filter_map(&usage_of).any(is_longest_wait_unfinished);
    let unit = if has_unfinished { "seconds so far" } else { "seconds" };
    let table =
        table.number("Longest", |item| optional(usage_of(item).map(longest_wait))).exactly(Some(unit), |item| {
            let waits = usage_of(item).into_iter().flat_map(|row| [&row.waits, &row.still_waiting]);
            waits.filter(|waits| waits.count > 0).map(|waits| waits.longest_seconds.0).reduce(f64::max)
        });
    if has_unfinished { table.footnote(UNFINISHED_WAIT_NOTE) } else { table }
}

fn longest_wait(row: &UsageRow) -> String {
    if is_longest_wait_unfinished(row) {
        format!("{}+", duration(row.still_waiting.longest_seconds))
    } else if row.waits.count > 0 {
        duration(row.waits.longest_seconds)
    } else {
        String::new()
    }
}

fn is_longest_wait_unfinished(UsageRow { waits, still_waiting, .. }: &UsageRow) -> bool {
    still_waiting.count > 0 && (waits.count == 0 || still_waiting.longest_seconds > waits.longest_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_wait_is_marked_only_if_it_has_not_ended() {
        let longest = |seconds: Option<f64>| DurationStats {
            count: seconds.iter().len(),
            longest_seconds: Figure(seconds.unwrap_or(0.0)),
            ..DurationStats::default()
        };
        for (ended, unfinished, expected) in [
            (None, None, ""),
            (Some(60.0), None, "1m"),
            (Some(60.0), Some(30.0), "1m"),
            (Some(0.0), Some(180_000.0), "2d2h+"),
            (None, Some(30.0), "30s+"),
        ] {
            let rows = [UsageRow { waits: longest(ended), still_waiting: longest(unfinished), ..UsageRow::default() }];
            let table = add_longest_wait(TableBuilder::new(&rows), Some).build();
            assert_eq!(table.rows, [[expected]]);
            assert_eq!(table.footnote.is_some(), expected.ends_with('+'));
        }
    }
}
