//! Figures as the text of cells. A figure that is missing gives an empty cell.

use super::table::TableBuilder;
use crate::{
    api::{DurationStats, UsageRow},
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

/// Adds the column of the longest waits, and a footnote if one of them has not ended.
///
/// Waits that have not ended count too, because a starved workload has no other.
pub fn add_longest_wait<'a, T>(
    table: TableBuilder<'a, T>,
    usage_of: impl Fn(&'a T) -> Option<&'a UsageRow>,
) -> TableBuilder<'a, T> {
    let table = table.number("Longest", |item| optional(usage_of(item).map(longest_wait)));
    if table.items().iter().filter_map(usage_of).any(is_longest_wait_unfinished) {
        table.footnote(UNFINISHED_WAIT_NOTE)
    } else {
        table
    }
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
