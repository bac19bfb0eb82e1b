//! The preemptions of the range, and who preempts whom.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};

use crate::{
    api::{ListOrder, MAX_LIMIT, Page, PreemptionView, PreemptionsQuery},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::{PreemptionReason, QueueName},
    render::AddSentences,
    review::{self, ReviewError},
};

const PAGE_SIZE: usize = 50;
const QUEUES_SHOWN: usize = 10;
/// How many shades the stylesheet has for the cells of the matrix.
const HEAT_LEVELS: usize = 4;
const FILTERS: [&str; 4] = ["queue", "byQueue", "workload", "reason"];

/// Renders the filters, and the preemptions that match them.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let query = PreemptionsQuery {
        from,
        to,
        queue: view.text("queue").map(Into::into),
        by_queue: view.text("byQueue").map(Into::into),
        workload: view.text("workload").map(Into::into),
        reason: view.get("reason")?,
        order: Some(ListOrder::Newest),
        ..PreemptionsQuery::default()
    };
    Ok(html! {
        h1 { "Preemptions" }
        (filter_form(view))
        // The form stays when a filter is wrong, so that the reader can correct it.
        (results(view, query).unwrap_or_else(|error| parts::failure(&error.to_string())))
    })
}

fn filter_form(view: &PageContext<'_>) -> Markup {
    let reasons = [""].into_iter().chain(PreemptionReason::ALL.iter().map(|reason| reason.as_str()));
    html! {
        form.fields {
            (view.hidden(&FILTERS))
            (parts::input(view, "Victim's queue", "queue", "any"))
            (parts::input(view, "Preemptor's queue", "byQueue", "any"))
            (parts::input(view, "Victim", "workload", "namespace/name"))
            (parts::select("Reason", "reason", view.text("reason").unwrap_or_default(), reasons))
            button { "Filter" }
            @if FILTERS.iter().any(|key| view.text(key).is_some()) { a href=(view.link("/preemptions", &[])) { "Clear" } }
        }
    }
}

fn results(view: &PageContext<'_>, query: PreemptionsQuery) -> Result<Markup, ReviewError> {
    let all = review::preemptions(view.review, &PreemptionsQuery { limit: Some(MAX_LIMIT), ..query.clone() })?;
    let next = view.get("continue").ok().flatten();
    let page =
        review::preemptions(view.review, &PreemptionsQuery { limit: Some(PAGE_SIZE), next, ..query })?.with_sentences();
    Ok(html! {
        (parts::gaps(&page.gaps))
        @if !all.items.is_empty() {
            h2 { "Who preempts whom" }
            (matrix(view, &all))
            h2 { "Newest first" }
        }
        (parts::preemptions(view, &page.items))
        @if let Some(next) = &page.next { p { a.button href=(view.here(&[("continue", next)])) { "Older ›" } } }
    })
}

/// How often each queue preempted each other queue, for the queues that are most involved.
fn matrix(view: &PageContext<'_>, all: &Page<PreemptionView>) -> Markup {
    let mut by_preemptor_and_victim = BTreeMap::<(&QueueName, &QueueName), usize>::new();
    let mut by_queue = BTreeMap::<&QueueName, usize>::new();
    for PreemptionView { preempted, .. } in &all.items {
        *by_preemptor_and_victim.entry((&preempted.by_cluster_queue, &preempted.cluster_queue)).or_default() += 1;
        *by_queue.entry(&preempted.by_cluster_queue).or_default() += 1;
        *by_queue.entry(&preempted.cluster_queue).or_default() += 1;
    }
    let mut queues: Vec<&QueueName> = by_queue.keys().copied().collect();
    queues.sort_by_key(|queue| Reverse(by_queue.get(queue)));
    queues.truncate(QUEUES_SHOWN);
    let highest = by_preemptor_and_victim.values().copied().max().unwrap_or(1);
    let cell = |preemptor: &QueueName, victim: &QueueName| match by_preemptor_and_victim.get(&(preemptor, victim)) {
        Some(count) => html! {
            td class={"heat" ((count * HEAT_LEVELS).div_ceil(highest))} {
                a href=(view.here(&[("byQueue", preemptor), ("queue", victim)])) { (count) }
            }
        },
        None => html! { td.hint { "·" } },
    };
    html! {
        .scroll tabindex="0" {
            table.matrix {
                thead { tr { th { "Preemptor ↓ victim →" } @for victim in &queues { th scope="col" { (victim) } } } }
                tbody {
                    @for preemptor in &queues {
                        tr { th scope="row" { (preemptor) } @for victim in &queues { (cell(preemptor, victim)) } }
                    }
                }
            }
        }
        p.hint {
            @if by_queue.len() > queues.len() {
                "The " (queues.len()) " queues that are most involved, of " (by_queue.len()) ". "
            }
            @if all.next.is_some() { "Only the latest " (MAX_LIMIT) " preemptions are counted." }
        }
    }
}
