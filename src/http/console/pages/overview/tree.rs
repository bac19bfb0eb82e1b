//! The overview's table of cohorts and queues.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::rows::{ShareBalance, TreeRow, amount_of};
use crate::{
    http::console::{
        PageContext,
        listing::{Listing, ROWS_PER_PAGE},
        parts,
    },
    model::{Phase, ResourceName},
    render::{html::chart::percent, tables::cells::optional},
};

/// One level of indentation: an em space and an en space.
const INDENT: &str = "\u{2003}\u{2002}";

/// The table, with each row's quota and usage of one resource, and its legend.
///
/// A tree that does not fit on one page is a list, which begins with the nodes that are owed or over.
pub(super) fn tree_table(view: &PageContext<'_>, rows: &[TreeRow<'_>], resource: &ResourceName) -> Markup {
    let amounts =
        rows.iter().flat_map(|row| [row.subtree_usage(resource).0, amount_of(&row.figures.quota, resource).0]);
    let full_width = amounts.filter(|amount| amount.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
    let mut rows = Vec::from_iter(rows);
    let is_tree = rows.len() <= ROWS_PER_PAGE && view.text("queues.sort").or(view.text("queues.q")).is_none();
    if !is_tree {
        rows.sort_by_key(|row| (row.balance, Reverse(row.figures.share.weighted_share)));
    }
    let mut listing =
        Listing::new(view, "queues", "row", &rows).text("Name", |row| &row.figures.name).shown_as(|row| {
            html! { @if is_tree { span.branch { (INDENT.repeat(row.depth)) } } (parts::node(view, &row.figures.node)) }
        });
    if !is_tree || view.text("csv").is_some() {
        listing = listing
            .text("Cohort", |row| optional(row.figures.parent.as_ref().map(|parent| parent.name())))
            .shown_as(|row| html! { @if let Some(parent) = &row.figures.parent { (parts::node(view, parent)) } });
    }
    let listing = listing
        .text("Balance", |row| row.balance.label())
        .shown_as(|row| badges(row))
        .extra(resource.as_str(), |row| meter(row, resource, full_width))
        .number("Quota", |row| Some(amount_of(&row.figures.quota, resource).0))
        .number("Used", |row| Some(row.subtree_usage(resource).0))
        .number("Borrowed", |row| Some(amount_of(&row.figures.share.borrowing, resource).0))
        .number("Remembered", |row| Some(amount_of(&row.figures.share.history, resource).0))
        .number("Weight", |row| Some(row.figures.weight.0))
        .share("Share", |row| Some(row.figures.share.weighted_share))
        .count("Running", |row| row.figures.workloads.admitted)
        .count("Stopping", |row| row.figures.workloads.stopping)
        .count("Waiting", |row| row.figures.workloads.pending)
        .shown_as(|row| waiting(view, row));
    html! {
        (listing.draw(""))
        p.legend {
            span { span.key.quota {} "quota" }
            span { span.key.used {} "used within it" }
            span { span.key.borrowed {} "borrowed" }
            span {
                "A share is borrowing over what can be lent, in thousandths, divided by the weight. "
                "The lowest goes first. Borrowing is counted for each flavor, so a queue can borrow one while it leaves another unused."
            }
        }
    }
}

fn badges(row: &TreeRow<'_>) -> Markup {
    html! {
        @if row.balance != ShareBalance::Even {
            span.badge.warn[row.balance == ShareBalance::Over].info[row.balance == ShareBalance::Owed] { (row.balance.label()) }
        }
        @if let Some(reason) = &row.figures.inactive { span.badge.bad title=(reason) { "inactive" } }
    }
}

/// `full_width` is the amount that fills a meter, which is the same for all rows.
fn meter(row: &TreeRow<'_>, resource: &ResourceName, full_width: f64) -> Markup {
    let usage = row.subtree_usage(resource).0;
    let quota = amount_of(&row.figures.quota, resource).0;
    let borrowed = amount_of(&row.figures.share.borrowing, resource).0;
    html! {
        svg.meter aria-hidden="true" {
            rect.quota width=(percent((quota / full_width).min(1.0))) height="14" {}
            rect.borrowed width=(percent(usage / full_width)) y="3" height="8" {}
            rect.used width=(percent((usage - borrowed).max(0.0) / full_width)) y="3" height="8" {}
        }
    }
}

fn waiting(view: &PageContext<'_>, row: &TreeRow<'_>) -> Markup {
    let pending = row.figures.workloads.pending;
    html! {
        @if row.node.is_queue() && pending > 0 {
            a href=(view.link("/workloads", &[("queue", &row.figures.name), ("phase", &Phase::Pending)])) { (pending) }
        } @else {
            (pending)
        }
    }
}
