//! The cluster at one moment: who has more or less than a fair share, what changed, and what a reclaim could take.

mod reclaimable;
mod rows;
mod tree;

use maud::{Markup, html};
use reclaimable::reclaimable_list;
use rows::{FilteredRows, NODES_SHOWN, ShareBalance, TreeRow, tree_rows};
use tree::tree_table;

use crate::{
    api::{ListOrder, PreemptionView, PreemptionsQuery},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::{Figure, Phase, ResourceName},
    render::AddSentences,
    review,
};

/// How many changes, and how many preemptions, are listed.
const LATEST_SHOWN: usize = 5;
const NAMES_PER_CARD: usize = 4;

/// Renders the overview.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let resource = view.resource()?;
    let rows = tree_rows(view.state());
    if rows.is_empty() {
        return Ok(html! {
            h1 { "Overview" }
            p.empty {
                "There are no queues at this moment. Make some with "
                code { "fairlog apply -f examples/cluster.yaml" } "."
            }
        });
    }
    let FilteredRows { shown, matching } = FilteredRows::new(&rows, view.text("q").unwrap_or_default(), &resource);
    let gaps = view.review.gaps(view.moment.time, view.moment.time)?.with_sentences();
    let changes = review::latest_changes(view.review, view.from, view.to, LATEST_SHOWN)?.with_sentences();
    Ok(html! {
        h1 { "Overview" }
        (parts::gaps(&gaps))
        (cards(view, &rows, &resource))
        h2 { "Cohorts and queues" }
        @if rows.len() > NODES_SHOWN || view.resources().len() > 1 {
            form.fields {
                (view.hidden(&["q", "resource"]))
                (parts::input(view, "Name", "q", "a part of it"))
                (parts::resource_choice(view, &resource))
                button { "Show" }
                @if matching > NODES_SHOWN {
                    span.hint { "The " (NODES_SHOWN) " with the highest shares, of " (matching) "." }
                }
            }
        }
        @if shown.is_empty() {
            (parts::empty("No queue or cohort has such a name."))
        } @else {
            (tree_table(view, &shown, &resource))
        }
        h2 { "Changes in the range" }
        (parts::changes(view, &changes)?)
        h2 { "Latest preemptions" }
        (parts::preemptions(view, &latest_preemptions(view)?))
        h2 { "What a reclaim could take" }
        (reclaimable_list(view, &shown))
    })
}

/// The last preemptions of the range. If the page's moment is within the range, they are the last up to it.
fn latest_preemptions(view: &PageContext<'_>) -> ApiResult<Vec<PreemptionView>> {
    let (from, end_of_range) = view.span();
    let is_moment_in_range = (view.from.time..view.to.time).contains(&view.moment.time);
    let query = PreemptionsQuery {
        from,
        to: if is_moment_in_range { view.at() } else { end_of_range },
        order: Some(ListOrder::Newest),
        limit: Some(LATEST_SHOWN),
        ..PreemptionsQuery::default()
    };
    Ok(review::preemptions(view.review, &query)?.items)
}

/// The headline figures of the whole cluster.
fn cards(view: &PageContext<'_>, rows: &[TreeRow<'_>], resource: &ResourceName) -> Markup {
    let mut used = 0.0;
    let mut capacity = 0.0;
    for row in rows {
        for flavor in row.figures.flavors.iter().filter(|flavor| flavor.flavor_resource.resource == *resource) {
            capacity += flavor.nominal_quota.0;
            // A Cohort's usage is that of its queues, which must not count twice.
            if row.node.is_queue() {
                used += flavor.usage.0;
            }
        }
    }
    let workloads = view.state().workloads();
    let pending = workloads.iter().filter(|workload| workload.phase() == Phase::Pending).count();
    html! {
        dl.cards {
            div { dt { (resource) " in use" } dd.big { (Figure(used)) span.hint { " of " (Figure(capacity)) } } }
            div { dt { "Running" } dd.big { (workloads.len() - pending) } }
            div {
                dt { "Waiting" }
                dd.big { a href=(view.link("/workloads", &[("phase", &Phase::Pending)])) { (pending) } }
            }
            div {
                dt { "Over: it borrows, and has a higher share than a sibling that waits" }
                dd { (names_with_balance(view, rows, ShareBalance::Over)) }
            }
            div {
                dt { "Owed: it waits, and a sibling has a higher share" }
                dd { (names_with_balance(view, rows, ShareBalance::Owed)) }
            }
        }
    }
}

fn names_with_balance(view: &PageContext<'_>, rows: &[TreeRow<'_>], balance: ShareBalance) -> Markup {
    let nodes: Vec<_> = rows.iter().filter(|row| row.balance == balance).map(|row| &row.figures.node).collect();
    html! {
        @for (index, node) in nodes.iter().take(NAMES_PER_CARD).enumerate() {
            @if index > 0 { ", " }
            (parts::node(view, node))
        }
        @if nodes.len() > NAMES_PER_CARD { " and " (nodes.len() - NAMES_PER_CARD) " more" }
        @if nodes.is_empty() { "Nobody" }
    }
}
