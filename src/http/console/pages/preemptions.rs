//! The preemptions of the range, and who preempts whom.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};

use crate::{
    api::{ListOrder, MAX_LIMIT, PreemptionView, PreemptionsQuery},
    http::{
        console::{PageContext, listing::Listing, parts, tables},
        problem::{ApiError, ApiResult},
    },
    model::{Kind, ObjectKey, PreemptionReason, QueueName, QuotaNodeKey},
    render::AddSentences,
    review,
};

const QUEUES_SHOWN: usize = 10;
/// How many shades the stylesheet has for the cells of the matrix.
const HEAT_LEVELS: usize = 4;
const OWN: &str = "the preemptions of or by your own workloads. The page Lost work has the count of every queue";
const FILTERS: [&str; 4] = ["queue", "byQueue", "workload", "reason"];

/// Renders the filters, and the preemptions that match them.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let results = view.attempt(results(view));
    Ok(html! { h1 { "Preemptions" } (filter_form(view)) (parts::only_own(view, OWN)) (results) })
}

/// Refuses a parameter that names a ClusterQueue which has never existed.
pub(super) fn check_queue(view: &PageContext<'_>, parameter: &str) -> ApiResult<()> {
    let Some(name) = view.text(parameter) else { return Ok(()) };
    match ObjectKey::new(Kind::ClusterQueue, name.trim_start_matches("ClusterQueue/")) {
        Ok(key) if review::has_existed(view.review, &key)? => Ok(()),
        _ => Err(ApiError::in_field(parameter, format!("there is no such queue as {name}"))),
    }
}

fn filter_form(view: &PageContext<'_>) -> Markup {
    let reasons = [""].into_iter().chain(PreemptionReason::ALL.iter().map(|reason| reason.as_str()));
    html! {
        form.fields {
            (view.hidden(&FILTERS))
            (parts::input(view, "Victim's queue", "queue", "any"))
            (parts::input(view, "Preemptor's queue", "byQueue", "any"))
            (parts::input(view, "Victim", "workload", "its name"))
            (parts::select("Reason", "reason", view.text("reason").unwrap_or_default(), reasons))
            button { "Filter" }
            @if FILTERS.iter().any(|key| view.text(key).is_some()) { a href=(view.link("/preemptions", &[])) { "Clear" } }
        }
    }
}

/// The victims that the filter names, or `None` for any. A bare name may be that of a workload in each namespace.
fn victims(view: &PageContext<'_>) -> ApiResult<Vec<Option<String>>> {
    let Some(name) = view.text("workload") else { return Ok(vec![None]) };
    let keys = review::workloads_named(view.review, &name.to_lowercase(), view.review.latest())?;
    if keys.is_empty() {
        return Err(ApiError::in_field("workload", format!("there is no such workload as {name}")));
    }
    Ok(keys.iter().map(|key| Some(key.to_string())).collect())
}

fn results(view: &PageContext<'_>) -> ApiResult<Markup> {
    check_queue(view, "queue")?;
    check_queue(view, "byQueue")?;
    let (from, to) = view.span();
    let query = PreemptionsQuery {
        from,
        to,
        queue: view.text("queue").map(Into::into),
        by_queue: view.text("byQueue").map(Into::into),
        reason: view.get("reason")?,
        order: Some(ListOrder::Newest),
        limit: Some(MAX_LIMIT),
        next: view.get("continue")?,
        ..PreemptionsQuery::default()
    };
    let (mut items, mut next) = (Vec::new(), None);
    for workload in victims(view)? {
        let page = review::preemptions(view.review, &PreemptionsQuery { workload, ..query.clone() })?;
        items.extend(page.items);
        next = next.or(page.next);
    }
    items.sort_by_key(|item| Reverse(item.seq));
    let pairs = queue_pairs(&items);
    let if_empty = match view.review.visibility.namespaces() {
        Some(_) => "Your workloads have a part in no such preemption in this range.",
        None => "There are no such preemptions in this range.",
    };
    Ok(html! {
        (parts::gaps(view, &view.review.gaps(view.from.time, view.to.time)?.with_sentences()))
        (parts::more(view, items.len(), next.as_ref()))
        @if !pairs.is_empty() {
            h2 { "Who preempts whom" }
            (matrix(view, &pairs))
            (pair_list(view, &pairs))
            h2 { "Each preemption" }
        }
        (tables::preemptions(view, &items).draw(if_empty))
    })
}

/// How often the workloads of one queue preempted those of another.
struct QueuePair<'a> {
    preemptor: &'a QueueName,
    victim: &'a QueueName,
    count: usize,
}

/// The pair with the most preemptions comes first.
fn queue_pairs(items: &[PreemptionView]) -> Vec<QueuePair<'_>> {
    let mut counts = BTreeMap::<(&QueueName, &QueueName), usize>::new();
    for PreemptionView { preempted, .. } in items.iter().filter(|item| item.preempted.preemptor().is_some()) {
        *counts.entry((&preempted.by_cluster_queue, &preempted.cluster_queue)).or_default() += 1;
    }
    let mut pairs: Vec<_> =
        counts.into_iter().map(|((preemptor, victim), count)| QueuePair { preemptor, victim, count }).collect();
    pairs.sort_by_key(|pair| Reverse(pair.count));
    pairs
}

fn pair_link(view: &PageContext<'_>, pair: &QueuePair<'_>) -> Markup {
    html! { a href=(view.here(&[("byQueue", pair.preemptor), ("queue", pair.victim)])) { (pair.count) } }
}

/// All that the matrix has no room for.
fn pair_list(view: &PageContext<'_>, pairs: &[QueuePair<'_>]) -> Markup {
    Listing::new(view, "pairs", "pair", pairs)
        .queue("Preemptor's queue", |pair| Some(pair.preemptor))
        .queue("Victim's queue", |pair| Some(pair.victim))
        .count("Preemptions", |pair| pair.count)
        .shown_as(|pair| pair_link(view, pair))
        .draw_folded("Every pair of queues, as a table", "")
}

/// The pairs among the queues that are most involved.
fn matrix(view: &PageContext<'_>, pairs: &[QueuePair<'_>]) -> Markup {
    let link = |queue: &QueueName| parts::node(view, &QuotaNodeKey::Queue(queue.clone()));
    let mut by_queue = BTreeMap::<&QueueName, usize>::new();
    for pair in pairs {
        *by_queue.entry(pair.preemptor).or_default() += pair.count;
        *by_queue.entry(pair.victim).or_default() += pair.count;
    }
    let mut queues: Vec<&QueueName> = by_queue.keys().copied().collect();
    queues.sort_by_key(|queue| Reverse(by_queue.get(queue)));
    queues.truncate(QUEUES_SHOWN);
    let highest = pairs.first().map_or(1, |pair| pair.count);
    let by_queues = BTreeMap::from_iter(pairs.iter().map(|pair| ((pair.preemptor, pair.victim), pair)));
    let cell = |preemptor: &QueueName, victim: &QueueName| match by_queues.get(&(preemptor, victim)) {
        Some(pair) => {
            html! { td class={"heat" ((pair.count * HEAT_LEVELS).div_ceil(highest))} { (pair_link(view, pair)) } }
        }
        None => html! { td.hint { "·" } },
    };
    html! {
        .scroll tabindex="0" {
            table.matrix {
                thead { tr { th { "Preemptor ↓ victim →" } @for victim in &queues { th scope="col" { (link(victim)) } } } }
                tbody {
                    @for preemptor in &queues {
                        tr { th scope="row" { (link(preemptor)) } @for victim in &queues { (cell(preemptor, victim)) } }
                    }
                }
            }
        }
        p.hint {
            @if by_queue.len() > queues.len() {
                "The " (queues.len()) " queues that are most involved, of " (by_queue.len()) "."
            }
        }
    }
}
