//! Small pieces that several pages have. `maud` escapes every value, so what users wrote stays text.

use std::fmt::Display;

use maud::{Markup, html};

use super::view::View;
use crate::{
    api::{DurationStats, ObjectChange, PreemptionView, RecordGap},
    http::problem::ApiResult,
    model::{Figure, Millis, QuotaNodeKey, ResourceName, Time, WorkloadKey},
    review,
};

pub(super) fn clock(time: Time) -> String {
    time.timestamp().strftime("%F %T").to_string()
}

/// A link to this page at that time.
pub(super) fn moment(view: &View<'_>, time: Time, at: &dyn Display) -> Markup {
    html! { a.time href=(view.here(&[("at", at)])) title="Go to this moment" { (clock(time)) } }
}

pub(super) fn workload(view: &View<'_>, key: &WorkloadKey) -> Markup {
    html! { a.name href=(view.link(&format!("/workloads/{key}"), &[])) { (key) } }
}

pub(super) fn node(view: &View<'_>, key: &QuotaNodeKey) -> Markup {
    html! {
        a.name href=(view.link("/shares", &[("node", key)])) { (key.name()) }
        @if matches!(key, QuotaNodeKey::Cohort(_)) { " " span.hint { "cohort" } }
    }
}

pub(super) fn share(rounded: i64) -> String {
    if rounded == i64::MAX { "∞".into() } else { rounded.to_string() }
}

pub(super) fn hours(figure: Option<Figure>) -> String {
    let rounded = |figure: Figure| if figure.0 >= 100.0 { Figure(figure.0.round()) } else { figure };
    figure.map_or("–".into(), |figure| rounded(figure).to_string())
}

pub(super) fn part(part: Option<f64>) -> String {
    part.map_or("–".into(), |part| format!("{:.1}%", (part * 1000.0).round() / 10.0 + 0.0))
}

pub(super) fn wait(waits: &DurationStats, seconds: Figure) -> String {
    if waits.count == 0 { "–".into() } else { Millis((seconds.0 * 1000.0) as i64).rounded() }
}

pub(super) fn failure(detail: &str) -> Markup {
    html! { .failure role="alert" { @for line in detail.lines() { p { (line) } } } }
}

pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

pub(super) fn cut_short(shown: usize, all: usize, which: &str) -> Markup {
    html! { @if all > shown { p.hint { "The " (shown) " " (which) ", of " (all) "." } } }
}

pub(super) fn gaps(gaps: &[RecordGap]) -> Markup {
    html! { @for gap in gaps { p.notice { (gap.summary) "." } } }
}

/// A title that begins with `#` is that of a column of numbers.
pub(super) fn table(titles: &[&str], rows: &Markup) -> Markup {
    html! {
        .scroll tabindex="0" { table {
            thead { tr { @for title in titles { th.number[title.starts_with('#')] scope="col" { (title.trim_start_matches('#')) } } } }
            tbody { (rows) }
        } }
    }
}

pub(super) fn select(label: &str, name: &str, chosen: &str, options: impl IntoIterator<Item = impl Display>) -> Markup {
    html! {
        label { (label) select name=(name) {
            @for option in options.into_iter().map(|option| option.to_string()) {
                option value=(option) selected[option == chosen] { (if option.is_empty() { "any" } else { &option }) }
            }
        } }
    }
}

pub(super) fn input(view: &View<'_>, label: &str, name: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[view.text(name)] placeholder=(example); } }
}

pub(super) fn resource_choice(view: &View<'_>, chosen: &ResourceName) -> Markup {
    let resources = view.resources();
    html! { @if resources.len() > 1 { (select("Resource", "resource", chosen.as_str(), resources)) } }
}

/// The two ends of the range, for a page that is a report on it.
pub(super) fn range_fields(view: &View<'_>) -> Markup {
    html! {
        @for (label, name, time) in [("From", "from", view.from.time), ("To", "to", view.to.time)] {
            (input(view, label, name, &clock(time)))
        }
    }
}

/// A sentence of the review's, with links on the decisions and events that it names.
pub(super) fn sentence(view: &View<'_>, text: &str) -> Markup {
    let (mut before, mut words) = ("", Vec::new());
    for word in text.split_inclusive(' ') {
        let (number, rest) = word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
        words.push(match std::mem::replace(&mut before, word).trim_matches([' ', '(']) {
            "decision" | "Decision" if !number.is_empty() => {
                html! { a href=(view.link(&format!("/decisions/{number}"), &[])) { (number) } (rest) }
            }
            "event" if !number.is_empty() => html! { a href=(view.here(&[("at", &number)])) { (number) } (rest) },
            _ => html! { (word) },
        });
    }
    html! { @for word in words { (word) } }
}

/// A link to what would have happened until the object next changed.
pub(super) fn without(view: &View<'_>, change: &ObjectChange) -> ApiResult<Markup> {
    let until = review::next_change(view.review, change)?.unwrap_or(view.to.time.max(change.time));
    let link = view.link("/whatif", &[("without", &change.seq), ("from", &change.time), ("to", &until), ("at", &"")]);
    Ok(html! { a.button href=(link) { "What if not?" } })
}

pub(super) fn changes<'a>(view: &View<'_>, changes: impl IntoIterator<Item = &'a ObjectChange>) -> ApiResult<Markup> {
    let rows = html! {
        @for change in changes {
            tr {
                td { (moment(view, change.time, &change.seq)) }
                td { (change.object) }
                td.words {
                    @if change.fields.is_empty() { (format!("{:?}", change.action).to_lowercase()) }
                    @for field in &change.fields { div { code { (crate::render::sentences::field_change(field)) } } }
                }
                td.words { strong { (change.actor) } @if let Some(message) = &change.message { div.hint { "“" (message) "”" } } }
                td { (without(view, change)?) }
            }
        }
    };
    Ok(if rows.0.is_empty() {
        empty("No object changed in this range.")
    } else {
        table(&["Time", "Object", "Change", "By", ""], &rows)
    })
}

pub(super) fn preemptions(view: &View<'_>, items: &[PreemptionView]) -> Markup {
    let rows = html! {
        @for PreemptionView { seq, time, preempted: it, .. } in items {
            tr {
                td { (moment(view, *time, seq)) }
                td { (workload(view, &it.workload)) }
                td { (workload(view, &it.by)) }
                td { (it.reason) }
                td { a href=(view.link(&format!("/decisions/{}", it.decision), &[])) { "Decision " (it.decision) } }
            }
        }
    };
    if items.is_empty() {
        empty("There are no such preemptions in this range.")
    } else {
        table(&["Time", "Victim", "Preempted by", "Reason", "Why"], &rows)
    }
}
