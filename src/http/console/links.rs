//! Links to moments, workloads and queues, on their own and within sentences.

use std::fmt::Display;

use maud::{Markup, html};
use uuid::Uuid;

use super::view::PageContext;
use crate::{
    model::{CohortName, QueueName, QuotaNodeKey, Seq, Time, WorkloadKey},
    review,
};

/// A shorter name could be a word of the sentence.
const SHORTEST_BARE_NAME: usize = 3;

/// A time, as a link to this page at the moment `at`.
pub(super) fn moment(view: &PageContext<'_>, time: Time, at: &dyn Display) -> Markup {
    html! { a.time href=(view.here(&[("at", at)])) title="Go to this moment" { (view.clock(time)) } }
}

/// A name, as a link to the workload that had it at the event `seq`. It is only text if the reader may not see that.
pub(super) fn workload(view: &PageContext<'_>, key: &WorkloadKey, seq: Seq) -> Markup {
    match review::uid_at(view.review, key, seq) {
        Ok(Some(uid)) => workload_with_uid(view, key, uid),
        Ok(None) | Err(_) => html! { (key) },
    }
}

/// A name, as a link to one workload of all that have had it.
pub(super) fn workload_with_uid(view: &PageContext<'_>, key: &WorkloadKey, uid: Uuid) -> Markup {
    html! { a.name href=(view.link(&format!("/workloads/{key}"), &[("uid", &uid)])) { (key) } }
}

/// The name of a ClusterQueue or a Cohort, as a link to its charts.
pub(super) fn node(view: &PageContext<'_>, key: &QuotaNodeKey) -> Markup {
    html! {
        a.name href=(view.link("/shares", &[("node", key)])) { (key.name()) }
        @if matches!(key, QuotaNodeKey::Cohort(_)) { " " span.hint { "cohort" } }
    }
}

/// A link to the page of a decision.
pub(super) fn decision(view: &PageContext<'_>, id: &dyn Display, label: &dyn Display) -> Markup {
    html! { a href=(view.link(&format!("/decisions/{id}"), &[])) { (label) } }
}

/// A sentence about the event `seq`, in which each decision, event, workload and queue is a link. Its times are
/// in the page's zone.
pub(super) fn sentence(view: &PageContext<'_>, text: &str, seq: Seq) -> Markup {
    let has_pairs = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in text.split(|letter| letter == '`' && has_pairs).enumerate() {
            @if index.is_multiple_of(2) { (linked_words(view, part, seq)) } @else { code { (part) } }
        }
    }
}

fn linked_words(view: &PageContext<'_>, text: &str, seq: Seq) -> Markup {
    let mut previous = "";
    let mut pieces = Vec::new();
    for piece in text.split_inclusive(' ') {
        let opened = piece.trim_start_matches('(');
        let word = opened.trim_end_matches([' ', '.', ',', ':', ';', ')']).trim_end_matches("'s");
        let (before, after) = (&piece[..piece.len() - opened.len()], &opened[word.len()..]);
        pieces.push(html! { (before) (linked_word(view, previous, word, seq)) (after) });
        previous = word;
    }
    html! { @for piece in pieces { (piece) } }
}

fn linked_word(view: &PageContext<'_>, previous: &str, word: &str, seq: Seq) -> Markup {
    if view.zone_name() != "UTC"
        && word.ends_with('Z')
        && let Ok(time) = word.parse()
    {
        return html! { span.time title=(word) { (view.clock(time)) } };
    }
    let bare_names = [QuotaNodeKey::Queue(QueueName::trusted(word)), QuotaNodeKey::Cohort(CohortName::trusted(word))];
    let exists = |node: &QuotaNodeKey| view.state().node(node).is_some() || view.review.latest().node(node).is_some();
    let node = match word.contains('/') {
        true => word.parse().ok(),
        false => bare_names.into_iter().filter(|_| word.len() >= SHORTEST_BARE_NAME).find(exists),
    };
    match (previous, word.parse::<u64>(), node, word.parse::<WorkloadKey>()) {
        ("decision" | "Decision", Ok(id), _, _) => decision(view, &id, &id),
        ("event", Ok(event), _, _) => html! { a href=(view.here(&[("at", &event)])) { (word) } },
        (_, _, Some(node), _) if word.contains('/') || previous != "the" => {
            html! { a href=(view.link("/shares", &[("node", &node)])) { (word) } }
        }
        (_, _, _, Ok(key)) => workload(view, &key, seq),
        _ => html! { (word) },
    }
}
