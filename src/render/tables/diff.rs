//! How shares and limits moved between two moments.

use super::{
    cells,
    table::{ReportTable, TableBuilder},
};
use crate::api::{LimitDiff, ShareDiff, ShareFigures};

/// A row for each queue or cohort, with its share and its usage at both moments.
pub fn share_changes(shares: &[ShareDiff]) -> ReportTable {
    TableBuilder::new(shares)
        .text("Node", |diff| &diff.node)
        .number("Share", |diff| change(diff, |figures| cells::share(figures.weighted_share)))
        .text("Usage", |diff| change(diff, |figures| cells::amounts(&figures.usage)))
        .build()
}

/// A row for each level of a pool, with its limit at both moments.
pub fn limit_changes(limits: &[LimitDiff]) -> ReportTable {
    TableBuilder::new(limits)
        .text("Pool", |diff| &diff.pool)
        .text("Level", |diff| &diff.level)
        .number("Limit", |diff| format!("{} -> {}", or_dash(diff.from), or_dash(diff.to)))
        .build()
}

/// One figure at both moments, or only once if it is the same.
fn change(diff: &ShareDiff, figure: impl Fn(&ShareFigures) -> String) -> String {
    let from = or_dash(diff.from.as_ref().map(&figure));
    let to = or_dash(diff.to.as_ref().map(&figure));
    if from == to { from } else { format!("{from} -> {to}") }
}

fn or_dash(value: Option<impl ToString>) -> String {
    let text = cells::optional(value);
    if text.is_empty() { "-".into() } else { text }
}
