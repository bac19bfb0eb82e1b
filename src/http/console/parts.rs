//! Small pieces that several pages share. `maud` escapes every value, so what users wrote stays text.

use std::fmt::Display;

use maud::{Markup, html};

use super::view::PageContext;
use crate::{
    api::{ObjectChange, PreemptionView, RecordGap},
    http::problem::ApiResult,
    model::{Phase, QuotaNodeKey, ResourceName, Time, WorkloadKey},
    render::sentences::field_change,
    review,
};

/// A time in UTC, to the second.
pub(super) fn clock(time: Time) -> String {
    time.timestamp().strftime("%F %T").to_string()
}

/// A time, as a link to this page at the moment `at`.
pub(super) fn moment(view: &PageContext<'_>, time: Time, at: &dyn Display) -> Markup {
    html! { a.time href=(view.here(&[("at", at)])) title="Go to this moment" { (clock(time)) } }
}

/// A workload's name, as a link to its page.
pub(super) fn workload(view: &PageContext<'_>, key: &WorkloadKey) -> Markup {
    if key.is_concealed() {
        return html! { (key) };
    }
    html! { a.name href=(view.link(&format!("/workloads/{key}"), &[])) { (key) } }
}

/// The name of a ClusterQueue or a Cohort, as a link to its charts.
pub(super) fn node(view: &PageContext<'_>, key: &QuotaNodeKey) -> Markup {
    html! {
        a.name href=(view.link("/shares", &[("node", key)])) { (key.name()) }
        @if matches!(key, QuotaNodeKey::Cohort(_)) { " " span.hint { "cohort" } }
    }
}

/// A workload's phase, in its colour.
pub(super) fn phase_badge(phase: Phase) -> Markup {
    html! { span class={"badge " (phase)} { (phase) } }
}

/// A weighted share. The highest value stands for infinity.
pub(super) fn share(rounded: i64) -> String {
    if rounded == i64::MAX { "∞".into() } else { rounded.to_string() }
}

/// An error message, with a paragraph for each line.
pub(super) fn failure(detail: &str) -> Markup {
    html! { .failure role="alert" { @for line in detail.lines() { p { (line) } } } }
}

/// The note that stands in for an empty list.
pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

/// A note that a list is not complete, such as "The 50 latest, of 120." It is empty if all are shown.
pub(super) fn cut_short(shown: usize, all: usize, which: &str) -> Markup {
    html! { @if all > shown { p.hint { "The " (shown) " " (which) ", of " (all) "." } } }
}

/// A notice for each gap in a record of Kueue. The gaps must have their sentences.
pub(super) fn gaps(gaps: &[RecordGap]) -> Markup {
    html! { @for gap in gaps { p.notice { (gap.summary) "." } } }
}

/// A table that scrolls sideways. A title that begins with `#` is that of a column of numbers.
pub(super) fn table(titles: &[&str], rows: &Markup) -> Markup {
    html! {
        .scroll tabindex="0" {
            table {
                thead {
                    tr {
                        @for title in titles {
                            th.number[title.starts_with('#')] scope="col" { (title.trim_start_matches('#')) }
                        }
                    }
                }
                tbody { (rows) }
            }
        }
    }
}

/// A drop-down list with its label. An empty option is shown as "any".
pub(super) fn select(label: &str, name: &str, chosen: &str, options: impl IntoIterator<Item = impl Display>) -> Markup {
    html! {
        label { (label) select name=(name) {
            @for option in options.into_iter().map(|option| option.to_string()) {
                option value=(option) selected[option == chosen] { (if option.is_empty() { "any" } else { &option }) }
            }
        } }
    }
}

/// A text field for the query parameter `name`, with its label.
pub(super) fn input(view: &PageContext<'_>, label: &str, name: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[view.text(name)] placeholder=(example); } }
}

/// A drop-down list of the resources, unless there is only one.
pub(super) fn resource_choice(view: &PageContext<'_>, chosen: &ResourceName) -> Markup {
    let resources = view.resources();
    html! { @if resources.len() > 1 { (select("Resource", "resource", chosen.as_str(), resources)) } }
}

/// Text fields for the two ends of the range, for a page that reports on it.
pub(super) fn range_fields(view: &PageContext<'_>) -> Markup {
    html! {
        @for (label, name, time) in [("From", "from", view.from.time), ("To", "to", view.to.time)] {
            (input(view, label, name, &clock(time)))
        }
    }
}

/// A sentence in which the number after "decision" or "event" is a link.
pub(super) fn sentence(view: &PageContext<'_>, text: &str) -> Markup {
    let mut previous_word = "";
    let mut words = Vec::new();
    for word in text.split_inclusive(' ') {
        let digits = word.find(|character: char| !character.is_ascii_digit()).unwrap_or(word.len());
        let (number, rest) = word.split_at(digits);
        words.push(match previous_word {
            _ if number.is_empty() => html! { (word) },
            "decision" | "Decision" => {
                html! { a href=(view.link(&format!("/decisions/{number}"), &[])) { (number) } (rest) }
            }
            "event" => html! { a href=(view.here(&[("at", &number)])) { (number) } (rest) },
            _ => html! { (word) },
        });
        previous_word = word.trim_matches([' ', '(']);
    }
    html! { @for word in words { (word) } }
}

/// A button for the what-if that leaves a change out, up to the time when its object next changed.
pub(super) fn what_if_button(view: &PageContext<'_>, change: &ObjectChange) -> ApiResult<Markup> {
    let until = review::next_change(view.review, change)?.unwrap_or(view.to.time.max(change.time));
    let link = view.link("/whatif", &[("without", &change.seq), ("from", &change.time), ("to", &until), ("at", &"")]);
    Ok(html! { a.button href=(link) { "What if not?" } })
}

/// A table of changes to objects, each with a link to a what-if without it.
pub(super) fn changes<'a>(
    view: &PageContext<'_>,
    changes: impl IntoIterator<Item = &'a ObjectChange>,
) -> ApiResult<Markup> {
    let rows = html! {
        @for change in changes {
            tr {
                td { (moment(view, change.time, &change.seq)) }
                td { (change.object) }
                td.words {
                    @if change.fields.is_empty() { (change.action.as_str()) }
                    @for field in &change.fields { div { code { (field_change(field)) } } }
                }
                td.words {
                    strong { (change.actor) }
                    @if let Some(message) = &change.message { div.hint { "“" (message) "”" } }
                }
                td { (what_if_button(view, change)?) }
            }
        }
    };
    Ok(if rows.0.is_empty() {
        empty("No object changed in this range.")
    } else {
        table(&["Time", "Object", "Change", "By", ""], &rows)
    })
}

/// A table of preemptions, each with a link to its decision.
pub(super) fn preemptions(view: &PageContext<'_>, items: &[PreemptionView]) -> Markup {
    let rows = html! {
        @for PreemptionView { seq, time, preempted, .. } in items {
            tr {
                td { (moment(view, *time, seq)) }
                td { (workload(view, &preempted.workload)) }
                td { @if let Some(by) = preempted.preemptor() { (workload(view, by)) } @else { "not recorded" } }
                td { (preempted.reason) }
                @let decision = preempted.decision;
                td { a href=(view.link(&format!("/decisions/{decision}"), &[])) { "Decision " (decision) } }
            }
        }
    };
    if items.is_empty() {
        empty("There are no such preemptions in this range.")
    } else {
        table(&["Time", "Victim", "Preempted by", "Reason", "Why"], &rows)
    }
}
