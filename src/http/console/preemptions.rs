//! The preemptions of the range, and who preempts whom.

use std::{cmp::Reverse, collections::BTreeMap};

use maud::{Markup, html};

use super::{parts, view::View};
use crate::{
    api::{ListOrder, MAX_LIMIT, Page, PreemptionView, PreemptionsQuery},
    http::problem::ApiResult,
    model::{PreemptionReason, QueueName},
    review,
};

const PAGE: usize = 50;
const QUEUES_SHOWN: usize = 10;
const FILTERS: [&str; 4] = ["queue", "byQueue", "workload", "reason"];

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let ((from, to), reason) = (view.span(), view.get("reason")?);
    let ask = |limit, next| {
        let [queue, by_queue, workload] = ["queue", "byQueue", "workload"].map(|key| view.text(key).map(Into::into));
        let (from, to, order, limit) = (from.clone(), to.clone(), Some(ListOrder::Newest), Some(limit));
        review::preemptions(
            view.review,
            &PreemptionsQuery { from, to, queue, by_queue, workload, by: None, reason, order, limit, next },
        )
    };
    let reasons = [""].into_iter().chain(PreemptionReason::ALL.iter().map(|reason| reason.as_str()));
    let answers = ask(MAX_LIMIT, None).and_then(|all| Ok((all, ask(PAGE, view.get("continue").ok().flatten())?)));
    Ok(html! {
        h1 { "Preemptions" }
        form.fields {
            (view.hidden(&FILTERS))
            (parts::input(view, "Victim's queue", "queue", "any")) (parts::input(view, "Preemptor's queue", "byQueue", "any"))
            (parts::input(view, "Victim", "workload", "namespace/name"))
            (parts::select("Reason", "reason", view.text("reason").unwrap_or_default(), reasons))
            button { "Filter" }
            @if FILTERS.iter().any(|key| view.text(key).is_some()) { a href=(view.link("/preemptions", &[])) { "Clear" } }
        }
        @match answers {
            Err(error) => (parts::failure(&error.to_string())),
            Ok((all, page)) => {
                (parts::gaps(&page.gaps))
                @if !all.items.is_empty() { h2 { "Who preempts whom" } (matrix(view, &all)) h2 { "Newest first" } }
                (parts::preemptions(view, &page.items))
                @if let Some(next) = &page.next { p { a.button href=(view.here(&[("continue", next)])) { "Older ›" } } }
            }
        }
    })
}

fn matrix(view: &View<'_>, all: &Page<PreemptionView>) -> Markup {
    let (mut counts, mut involved) = (BTreeMap::<_, usize>::new(), BTreeMap::<&QueueName, usize>::new());
    for it in all.items.iter().map(|item| &item.preempted) {
        *counts.entry((&it.by_cluster_queue, &it.cluster_queue)).or_default() += 1;
        [&it.by_cluster_queue, &it.cluster_queue]
            .into_iter()
            .for_each(|queue| *involved.entry(queue).or_default() += 1);
    }
    let mut queues: Vec<&QueueName> = involved.keys().copied().collect();
    queues.sort_by_key(|queue| Reverse(involved.get(queue)));
    queues.truncate(QUEUES_SHOWN);
    let most = counts.values().copied().max().unwrap_or(1);
    html! {
        .scroll tabindex="0" { table.matrix {
            thead { tr { th { "Preemptor ↓ victim →" } @for victim in &queues { th scope="col" { (victim) } } } }
            tbody { @for by in &queues { tr {
                th scope="row" { (by) }
                @for victim in &queues {
                    @match counts.get(&(by, victim)) {
                        Some(count) => td class={"heat" ((count * 4).div_ceil(most))} { a href=(view.here(&[("byQueue", by), ("queue", victim)])) { (count) } },
                        None => td.hint { "·" },
                    }
                }
            } } }
        } }
        p.hint {
            @if involved.len() > queues.len() { "The " (queues.len()) " queues that are most involved, of " (involved.len()) ". " }
            @if all.next.is_some() { "Only the latest " (MAX_LIMIT) " preemptions are counted." }
        }
    }
}
