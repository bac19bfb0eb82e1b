//! The cluster at one moment: who has more or less than a fair share, what changed, and what a reclaim could take.

mod reclaimable;
mod rows;
mod tree;

use maud::{Markup, html};
use reclaimable::reclaimable_list;
use rows::{ShareBalance, TreeRow, tree_rows};
use tree::tree_table;

use crate::{
    api::{ListOrder, PreemptionView, PreemptionsQuery, When},
    http::{
        console::{PageContext, parts, tables},
        problem::ApiResult,
    },
    model::{Figure, Phase, ResourceName, Seq},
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
    let gaps = view.review.gaps(view.moment.time, view.moment.time)?.with_sentences();
    let applies = review::latest_applies(
        view.review,
        view.from.seq.next()..=end_of_latest(view),
        LATEST_SHOWN,
        tables::OBJECTS_SHOWN,
    )?;
    let preemptions = latest_preemptions(view)?;
    Ok(html! {
        h1 { "Overview" }
        (parts::gaps(view, &gaps))
        (cards(view, &rows, &resource))
        h2 { "Cohorts and queues" }
        (parts::resource_form(view, &resource))
        (tree_table(view, &rows, &resource))
        h2 { "Latest changes" }
        @if applies.is_empty() { (parts::empty("No object had changed in this range by this moment.")) } @else {
            (tables::applies(view, &applies).draw_excerpt())
            p { a href=(view.link("/diff", &[])) { "All changes in the range ›" } }
        }
        h2 { "Latest preemptions" }
        (parts::only_own(view, "those of or by your own workloads"))
        @if preemptions.is_empty() { (parts::empty("There are none to show in this range.")) } @else {
            (tables::preemptions(view, &preemptions).draw_excerpt())
            p { a href=(view.link("/preemptions", &[])) { "All preemptions in the range ›" } }
        }
        h2 { "What a reclaim could take" }
        (reclaimable_list(view, &rows))
    })
}

/// What happened after the page's moment is not among the latest, unless the whole range is.
fn end_of_latest(view: &PageContext<'_>) -> Seq {
    if (view.from.time..=view.to.time).contains(&view.moment.time) { view.state().seq() } else { view.to.seq }
}

fn latest_preemptions(view: &PageContext<'_>) -> ApiResult<Vec<PreemptionView>> {
    let query = PreemptionsQuery {
        from: view.span().0,
        to: Some(When::Seq(end_of_latest(view).max(view.from.seq))),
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
    let in_phase = |phase: Phase| {
        let count = view.state().workloads().iter().filter(|workload| workload.phase() == phase).count();
        html! { dd.big { a href=(view.link("/workloads", &[("phase", &phase)])) { (count) } } }
    };
    html! {
        dl.cards {
            div { dt { (resource) " in use" } dd.big { (Figure(used)) span.hint { " of " (Figure(capacity)) } } }
            div { dt { "Running" } (in_phase(Phase::Admitted)) }
            div { dt { "Stopping" } (in_phase(Phase::Stopping)) }
            div { dt { "Waiting" } (in_phase(Phase::Pending)) }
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
        @if nodes.len() > NAMES_PER_CARD {
            " and " a href={(view.here(&[("queues.q", &balance.label())])) "#queues"} { (nodes.len() - NAMES_PER_CARD) " more" }
        }
        @if nodes.is_empty() { "Nobody" }
    }
}
