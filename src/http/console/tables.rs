//! The listings that several pages have: of changes, of preemptions and of workloads.

use maud::{Markup, html};

use super::{links, listing::Listing, parts, view::PageContext};
use crate::{
    api::{ObjectChange, PreemptionView, WorkloadView},
    model::Seq,
    render::{
        AddSentences,
        sentences::field_change,
        tables::cells::optional,
        words::{self, count},
    },
    review::{self, Apply},
};

/// How many objects of one apply are shown before the reader asks for the rest.
pub(super) const OBJECTS_SHOWN: usize = 3;

/// One apply in a sentence, with its author and its message.
pub(super) fn apply_summary(apply: &Apply) -> String {
    let first = optional(apply.changes.first().map(|change| change.clone().with_sentences().summary));
    match apply.objects {
        0 | 1 => first,
        objects => format!("{first}, and {} with it", count(objects - 1, "other object")),
    }
}

/// A button for the what-if that leaves a change out, up to the time when its object next changed.
pub(super) fn what_if_button(view: &PageContext<'_>, change: &ObjectChange, last: Seq) -> Markup {
    let next = review::next_change(view.review, change).ok().flatten();
    let until = next.unwrap_or(view.to.time.max(change.time));
    let without = if last == change.seq { last.to_string() } else { format!("{}-{last}", change.seq) };
    let link = view.link("/whatif", &[("without", &without), ("from", &change.time), ("to", &until), ("at", &"")]);
    html! { @if view.review.visibility.namespaces().is_none() { a.button href=(link) { "What if not?" } } }
}

/// A row for each apply, with a link to a what-if without it.
pub(super) fn applies<'a>(view: &'a PageContext<'a>, applies: &'a [Apply]) -> Listing<'a, Apply> {
    Listing::new(view, "changes", "change", applies)
        .moment("Time", |apply| (apply.time, *apply.events.end()))
        .words("Change", |apply| Vec::from_iter(apply.changes.iter().map(change_text)).join("; "))
        .shown_as(|apply| changed_objects(view, apply))
        .text("By", |apply| optional(apply.changes.first().map(|change| &change.actor)))
        .words("Message", |apply| optional(apply.changes.first().and_then(|change| change.message.as_ref())))
        .extra("", |apply| html! { @if let Some(first) = apply.changes.first() { (what_if_button(view, first, *apply.events.end())) } })
}

fn change_text(change: &ObjectChange) -> String {
    let fields = Vec::from_iter(change.fields.iter().map(field_change)).join(", ");
    format!("{} {}", change.object, if fields.is_empty() { change.action.as_str() } else { &fields })
}

/// The objects that the reader searches for come first.
fn changed_objects(view: &PageContext<'_>, apply: &Apply) -> Markup {
    let sought = view.text("changes.q").unwrap_or_default().to_lowercase();
    let mut texts: Vec<String> = apply.changes.iter().map(change_text).collect();
    texts.sort_by_cached_key(|text| !text.to_lowercase().contains(&sought));
    let (first, rest) = texts.split_at(texts.len().min(OBJECTS_SHOWN));
    let lines =
        |texts: &[String]| html! { @for text in texts { div { (links::sentence(view, text, *apply.events.end())) } } };
    html! {
        (lines(first))
        @if apply.objects > texts.len() {
            @let span = [("from", &apply.events.start().previous() as &dyn std::fmt::Display), ("to", apply.events.end())];
            a href=(view.link("/diff", &span)) { "and " (count(apply.objects - first.len(), "more object")) }
        } @else if !rest.is_empty() {
            details { summary { "and " (count(rest.len(), "more object")) } (lines(rest)) }
        }
    }
}

/// A row for each preemption, with a link to its decision.
pub(super) fn preemptions<'a>(view: &'a PageContext<'a>, items: &'a [PreemptionView]) -> Listing<'a, PreemptionView> {
    Listing::new(view, "preemptions", "preemption", items)
        .moment("Time", |item| (item.time, item.seq))
        .workload("Victim", |item| (&item.preempted.workload, item.seq))
        .queue("Its queue", |item| Some(&item.preempted.cluster_queue))
        .preemptor(|item| (&item.preempted, item.seq))
        .queue("Of the queue", |item| item.preempted.preemptor().and(Some(&item.preempted.by_cluster_queue)))
        .text("Reason", |item| item.preempted.reason)
        .text("Decision", |item| item.preempted.decision)
        .shown_as(|item| {
            links::decision(view, &item.preempted.decision, &format!("Decision {}", item.preempted.decision))
        })
}

/// A row for each workload, with the columns that any list of them begins with.
pub(super) fn workloads<'a>(
    view: &'a PageContext<'a>,
    id: &str,
    items: &'a [WorkloadView],
) -> Listing<'a, WorkloadView> {
    Listing::new(view, id, "workload", items)
        .text("Workload", |item| &item.workload)
        .shown_as(|item| links::workload_with_uid(view, &item.workload, item.uid))
        .text("Owner", |item| optional(item.owner.as_ref()))
        .queue("Queue", |item| item.cluster_queue.as_ref())
        .text("Asks for", requests)
        .text("Phase", parts::phase)
        .shown_as(parts::phase_badge)
        .time("Since", |item| Some(item.since))
}

/// What a workload asks for, and how many of its pods were admitted if not all were.
fn requests(workload: &WorkloadView) -> String {
    let amounts = workload.pod_sets.iter().flat_map(|pod_set| {
        let count = pod_set.count.into();
        pod_set.requests.iter().map(move |(resource, per_pod)| words::amount(resource, per_pod.saturating_mul(count)))
    });
    let requested_pods = workload.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
    let admitted = workload.admission.as_ref();
    let admitted_pods =
        admitted.map(|admission| admission.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum());
    format!("{}{}", words::listed(amounts), words::part_admitted(admitted_pods, requested_pods))
}
