//! The cohort tree at one moment: who is over, who is owed, and what a reclaim could take.

use std::{cmp::Reverse, collections::BTreeSet};

use maud::{Markup, html};

use super::{chart::percent, parts, view::View};
use crate::{
    api::{ListOrder, PreemptionsQuery, QuotaNodeView},
    http::problem::ApiResult,
    model::{Figure, Figures, Phase, QuotaNodeKey, ResourceName},
    render::{AddSentences, words},
    review,
    scheduler::{Exposure, reclaimable_workloads},
    state::{QuotaNodeRef, figure},
};

const NODES_SHOWN: usize = 40;
const WORKLOADS_SHOWN: usize = 8;
const LATEST_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// Its share is above that of a sibling that has work waiting.
    Over,
    /// It has work waiting, and a sibling has a higher share.
    Owed,
    Even,
}

struct Row<'a> {
    node: QuotaNodeRef<'a>,
    shown: QuotaNodeView,
    depth: usize,
    standing: Standing,
}

/// Adds siblings and all below them, in the order of the tree.
fn add_rows<'a>(
    siblings: Vec<QuotaNodeRef<'a>>,
    depth: usize,
    show: &impl Fn(QuotaNodeRef<'_>) -> QuotaNodeView,
    rows: &mut Vec<Row<'a>>,
) {
    let mut siblings: Vec<_> = siblings.into_iter().map(|node| (node, show(node))).collect();
    siblings.sort_by_key(|(_, shown)| Reverse(shown.share.weighted_share));
    let highest = siblings.first().map_or(0, |(_, shown)| shown.share.weighted_share);
    let waiting = siblings.iter().filter(|(_, shown)| shown.workloads.pending > 0);
    let lowest_waiting = waiting.map(|(_, shown)| shown.share.weighted_share).min();
    for (node, shown) in siblings {
        let (share, borrows) =
            (shown.share.weighted_share, node.tree_state.present.borrows(&node.tree_state.tree, node.place.node));
        let standing = match lowest_waiting {
            Some(lowest) if borrows && share > lowest => Standing::Over,
            _ if shown.workloads.pending > 0 && share < highest => Standing::Owed,
            _ => Standing::Even,
        };
        rows.push(Row { node, shown, depth, standing });
        add_rows(node.children().collect(), depth + 1, show, rows);
    }
}

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let views = review::QuotaNodeViews::new(view.state());
    let (state, resource, mut rows) = (view.state(), view.resource()?, Vec::new());
    add_rows(
        state.nodes().filter(|node| node.parent().is_none()).collect(),
        0,
        &|node| views.of(node).with_sentences(),
        &mut rows,
    );
    if rows.is_empty() {
        return Ok(html! {
            h1 { "Overview" }
            p.empty { "There are no queues at this moment. Make some with " code { "fairlog apply -f examples/cluster.yaml" } "." }
        });
    }
    let (from, to) = view.span();
    let until = if view.moment.time < view.to.time && view.moment.time >= view.from.time { view.at() } else { to };
    let query = PreemptionsQuery {
        from,
        to: until,
        order: Some(ListOrder::Newest),
        limit: Some(LATEST_SHOWN),
        ..Default::default()
    };
    let (changes, latest) = (
        review::latest_changes(view.review, view.from, view.to, LATEST_SHOWN)?.with_sentences(),
        review::preemptions(view.review, &query)?.with_sentences(),
    );
    let (listed, matching) = listed(&rows, view.text("q").unwrap_or_default(), &resource);
    Ok(html! {
        h1 { "Overview" }
        (parts::gaps(&view.review.gaps(view.moment.time, view.moment.time)?))
        (cards(view, &rows, &resource))
        h2 { "Cohorts and queues" }
        @if rows.len() > NODES_SHOWN || view.resources().len() > 1 {
            form.fields {
                (view.hidden(&["q", "resource"]))
                (parts::input(view, "Name", "q", "a part of it")) (parts::resource_choice(view, &resource)) button { "Show" }
                @if matching > NODES_SHOWN { span.hint { "The " (NODES_SHOWN) " with the highest shares, of " (matching) "." } }
            }
        }
        @if listed.is_empty() { (parts::empty("No queue or cohort has such a name.")) } @else { (tree(view, &listed, &resource)) }
        h2 { "Changes in the range" }
        (parts::changes(view, &changes)?)
        h2 { "Latest preemptions" }
        (parts::preemptions(view, &latest.items))
        h2 { "What a reclaim could take" }
        (at_risk(view, &listed))
    })
}

fn of(figures: &Figures, resource: &ResourceName) -> Figure {
    figures.get(resource).copied().unwrap_or_default()
}

/// The top rows whose names hold a text, with their ancestors, and how many match.
fn listed<'a, 'b>(rows: &'b [Row<'a>], text: &str, resource: &ResourceName) -> (Vec<&'b Row<'a>>, usize) {
    let text = text.to_lowercase();
    let mut matching: Vec<&Row<'_>> = rows.iter().filter(|row| row.shown.name.contains(&text)).collect();
    matching
        .sort_by_key(|row| Reverse((row.shown.share.weighted_share, of(&row.shown.share.usage, resource).0.to_bits())));
    let keys: BTreeSet<&QuotaNodeKey> =
        matching.iter().take(NODES_SHOWN).flat_map(|row| row.node.path()).map(QuotaNodeRef::key).collect();
    (rows.iter().filter(|row| keys.contains(&row.shown.node)).collect(), matching.len())
}

fn cards(view: &View<'_>, rows: &[Row<'_>], resource: &ResourceName) -> Markup {
    let pairs = || {
        rows.iter()
            .flat_map(|row| row.shown.flavors.iter().map(move |it| (row, it)))
            .filter(|(_, it)| it.flavor_resource.resource == *resource)
    };
    let used = pairs().filter(|(row, _)| row.node.queue().is_some()).fold(0.0, |sum, (_, it)| sum + it.usage.0);
    let capacity = pairs().fold(0.0, |sum, (_, it)| sum + it.nominal_quota.0);
    let pending = view.state().workloads().iter().filter(|workload| workload.phase() == Phase::Pending).count();
    let named = |standing| {
        let names: Vec<&Row<'_>> = rows.iter().filter(|row| row.standing == standing).collect();
        html! {
            @for (index, row) in names.iter().take(4).enumerate() { @if index > 0 { ", " } (parts::node(view, &row.shown.node)) }
            @if names.len() > 4 { " and " (names.len() - 4) " more" }
            @if names.is_empty() { "Nobody" }
        }
    };
    html! {
        dl.cards {
            div { dt { (resource) " in use" } dd.big { (Figure(used)) span.hint { " of " (Figure(capacity)) } } }
            div { dt { "Running" } dd.big { (view.state().workloads().len() - pending) } }
            div { dt { "Waiting" } dd.big { a href=(view.link("/workloads", &[("phase", &Phase::Pending)])) { (pending) } } }
            div { dt { "Over: it borrows, and has a higher share than a sibling that waits" } dd { (named(Standing::Over)) } }
            div { dt { "Owed: it waits, and a sibling has a higher share" } dd { (named(Standing::Owed)) } }
        }
    }
}

fn tree(view: &View<'_>, rows: &[&Row<'_>], resource: &ResourceName) -> Markup {
    // A cohort's own figure leaves out what its children keep to themselves, which would not add up in a tree.
    let used = |row: &Row<'_>| {
        let queues = row.node.queues().into_iter();
        let cells = queues
            .flat_map(|queue| queue.cells())
            .filter(|cell| row.node.tree_state.tree.flavor_resource_of(*cell).resource == *resource);
        figure(resource, cells.map(|cell| row.node.tree_state.present[cell]).sum())
    };
    let sizes = rows.iter().flat_map(|row| [used(row).0, of(&row.shown.quota, resource).0]);
    let scale = sizes.filter(|size| size.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
    let body = html! {
        @for row @ Row { shown, depth, standing, .. } in rows {
            @let (usage, quota, borrowed) = (used(row), of(&shown.quota, resource), of(&shown.share.borrowing, resource));
            tr {
                td { span.branch { ("\u{2003}\u{2002}".repeat(*depth)) } (parts::node(view, &shown.node)) }
                td {
                    @match standing {
                        Standing::Over => span.badge.warn { "▲ over" },
                        Standing::Owed => span.badge.info { "▼ owed" },
                        Standing::Even => {},
                    }
                    @if let Some(why) = &shown.inactive { span.badge.bad title=(why) { "inactive" } }
                }
                td { svg.meter aria-hidden="true" {
                    rect.quota width=(percent((quota.0 / scale).min(1.0))) height="14" {}
                    rect.borrowed width=(percent(usage.0 / scale)) y="3" height="8" {}
                    rect.used width=(percent((usage.0 - borrowed.0).max(0.0) / scale)) y="3" height="8" {}
                } }
                td.number { (quota) } td.number { (usage) } td.number { (borrowed) }
                td.number { (of(&shown.share.history, resource)) } td.number { (shown.weight) }
                td.number { strong { (parts::share(shown.share.weighted_share)) } }
                td.number { (shown.workloads.admitted) }
                td.number {
                    @if row.node.queue().is_some() && shown.workloads.pending > 0 {
                        a href=(view.link("/workloads", &[("queue", &shown.name), ("phase", &Phase::Pending)])) { (shown.workloads.pending) }
                    } @else { (shown.workloads.pending) }
                }
            }
        }
    };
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
        (parts::table(&titles, &body))
        p.legend { span { span.key.quota {} "quota" } span { span.key.used {} "used within it" } span { span.key.borrowed {} "borrowed" }
            span { "A share is borrowing over what can be lent, in thousandths, divided by the weight. The lowest goes first." } }
    }
}

fn at_risk(view: &View<'_>, rows: &[&Row<'_>]) -> Markup {
    let queues = rows.iter().map(|row| (row, reclaimable_workloads(row.node))).filter(|(_, taken)| !taken.is_empty());
    let list = html! {
        @for (index, (row, taken)) in queues.enumerate() {
            details open[index == 0] {
                summary { strong { (row.shown.name) } ": " (words::count(taken.len(), "workload")) " on borrowed quota" }
                (parts::table(&["Workload", "Holds", "#Priority", "#Has run", "#Unsaved", "Safe from fair sharing until"], &html! {
                    @for workload in taken.iter().take(WORKLOADS_SHOWN) {
                        @let exposure = Exposure::of(view.state(), view.moment.time, workload);
                        @let safe_until = exposure.as_ref().and_then(|it| it.min_run_time_until.max(it.protected_by_loss_until));
                        tr {
                            td { (parts::workload(view, workload.key())) }
                            td { (words::usage(workload.held().into_iter().flat_map(|admission| admission.usage()))) }
                            td.number { (workload.priority) }
                            td.number { ((view.moment.time - workload.since).rounded()) }
                            td.number { @if let Some(exposure) = &exposure { (exposure.unsaved_time.rounded()) } }
                            td { (safe_until.map_or("–".into(), parts::clock)) }
                        }
                    }
                    @if taken.len() > WORKLOADS_SHOWN { tr { td.hint colspan="6" { "and " (taken.len() - WORKLOADS_SHOWN) " more" } } }
                }))
            }
        }
    };
    html! {
        @if list.0.is_empty() { (parts::empty("No queue is borrowing, so a reclaim could take nothing.")) } @else {
            p.hint { "Workloads like these would go if the owners took back all that each queue borrows." } (list)
        }
    }
}
