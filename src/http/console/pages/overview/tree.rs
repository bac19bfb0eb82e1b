//! The overview's table of cohorts and queues.

use maud::{Markup, html};

use super::rows::{ShareBalance, TreeRow, amount_of};
use crate::{
    http::console::{PageContext, parts},
    model::{Phase, ResourceName},
    render::html::chart::percent,
};

/// One level of indentation: an em space and an en space.
const INDENT: &str = "\u{2003}\u{2002}";

/// The table, with each row's quota and usage of one resource, and its legend.
pub(super) fn tree_table(view: &PageContext<'_>, rows: &[&TreeRow<'_>], resource: &ResourceName) -> Markup {
    let amounts =
        rows.iter().flat_map(|row| [row.subtree_usage(resource).0, amount_of(&row.figures.quota, resource).0]);
    let full_width = amounts.filter(|amount| amount.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
    let titles = [
        "Name",
        "",
        resource.as_str(),
        "#Quota",
        "#Used",
        "#Borrowed",
        "#Remembered",
        "#Weight",
        "#Share",
        "#Running",
        "#Waiting",
    ];
    html! {
        (parts::table(&titles, &html! { @for row in rows { (table_row(view, row, resource, full_width)) } }))
        p.legend {
            span { span.key.quota {} "quota" }
            span { span.key.used {} "used within it" }
            span { span.key.borrowed {} "borrowed" }
            span {
                "A share is borrowing over what can be lent, in thousandths, divided by the weight. "
                "The lowest goes first."
            }
        }
    }
}

/// `full_width` is the amount that fills a meter, which is the same for all rows.
fn table_row(view: &PageContext<'_>, row: &TreeRow<'_>, resource: &ResourceName, full_width: f64) -> Markup {
    let figures = &row.figures;
    let usage = row.subtree_usage(resource);
    let quota = amount_of(&figures.quota, resource);
    let borrowed = amount_of(&figures.share.borrowing, resource);
    let pending = figures.workloads.pending;
    html! {
        tr {
            td { span.branch { (INDENT.repeat(row.depth)) } (parts::node(view, &figures.node)) }
            td {
                @match row.balance {
                    ShareBalance::Over => span.badge.warn { "▲ over" },
                    ShareBalance::Owed => span.badge.info { "▼ owed" },
                    ShareBalance::Even => {},
                }
                @if let Some(reason) = &figures.inactive { span.badge.bad title=(reason) { "inactive" } }
            }
            td {
                svg.meter aria-hidden="true" {
                    rect.quota width=(percent((quota.0 / full_width).min(1.0))) height="14" {}
                    rect.borrowed width=(percent(usage.0 / full_width)) y="3" height="8" {}
                    rect.used width=(percent((usage.0 - borrowed.0).max(0.0) / full_width)) y="3" height="8" {}
                }
            }
            td.number { (quota) }
            td.number { (usage) }
            td.number { (borrowed) }
            td.number { (amount_of(&figures.share.history, resource)) }
            td.number { (figures.weight) }
            td.number { strong { (parts::share(figures.share.weighted_share)) } }
            td.number { (figures.workloads.admitted) }
            td.number {
                @if row.node.is_queue() && pending > 0 {
                    a href=(view.link("/workloads", &[("queue", &figures.name), ("phase", &Phase::Pending)])) { (pending) }
                } @else {
                    (pending)
                }
            }
        }
    }
}
