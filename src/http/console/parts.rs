//! Small pieces that several pages share. `maud` escapes every value, so what users wrote stays text.

use std::fmt::Display;

use maud::{Markup, html};

pub(super) use super::links::{moment, node, workload};
use super::{links, view::PageContext};
use crate::{
    api::{ContinueToken, RecordGap, WorkloadView},
    model::{Phase, ResourceName},
    render::tables::cells::optional,
    review::Runs,
};

/// A workload's phase in its colour. A finished workload's is its outcome.
pub(super) fn phase_badge(workload: &WorkloadView) -> Markup {
    html! { span class={"badge " (workload.phase)} { (phase(workload)) } }
}

/// The text of that badge.
pub(super) fn phase(workload: &WorkloadView) -> String {
    match workload.phase {
        Phase::Finished => optional(workload.outcome),
        _ if workload.is_only_reserved() => "Reserved".into(),
        phase => phase.to_string(),
    }
}

/// An error message, with a paragraph for each line.
pub(super) fn failure(detail: &str) -> Markup {
    html! { .failure role="alert" { @for line in detail.lines() { p { (line) } } } }
}

/// What is wrong with a field's value, to be shown beside the field.
pub(super) fn fault(view: &PageContext<'_>, name: &str) -> Markup {
    let failure = view.failure.borrow();
    html! { @if let Some(fault) = failure.as_ref().and_then(|error| error.fault_in(name)) { span.fault { (fault) } } }
}

/// The note that stands in for an empty list.
pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

/// A note that a list has only a part of what the log holds, with a link to the next part. It is empty if there is none.
pub(super) fn more(view: &PageContext<'_>, shown: usize, next: Option<&ContinueToken>) -> Markup {
    html! {
        @if let Some(next) = next {
            p.notice {
                "There are more than these " (shown) ", and the table, its search and its download cover only these. "
                a href=(view.here(&[("continue", next)])) { "Show the next ones ›" }
            }
        }
    }
}

/// A notice for each gap in a record. The gaps must have their sentences.
pub(super) fn gaps(view: &PageContext<'_>, gaps: &[RecordGap]) -> Markup {
    html! { @for gap in gaps { p.notice { (links::sentence(view, &gap.summary, view.to.seq)) "." } } }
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

/// A text field for the query parameter `name`, with its label and any fault of its value.
pub(super) fn input(view: &PageContext<'_>, label: &str, name: &str, example: &str) -> Markup {
    html! { label { (label) input name=(name) value=[view.text(name)] placeholder=(example); (fault(view, name)) } }
}

/// A drop-down list of the resources, unless there is only one.
pub(super) fn resource_choice(view: &PageContext<'_>, chosen: &ResourceName) -> Markup {
    let resources = view.resources();
    html! { @if resources.len() > 1 { (select("Resource", "resource", chosen.as_str(), resources)) } }
}

/// A form with only that list.
pub(super) fn resource_form(view: &PageContext<'_>, chosen: &ResourceName) -> Markup {
    html! {
        @if view.resources().len() > 1 {
            form.fields { (view.hidden(&["resource"])) (resource_choice(view, chosen)) button { "Show" } }
        }
    }
}

/// A note that the range has too many runs. It is empty if all were read.
pub(super) fn runs_cut_short(view: &PageContext<'_>, runs: &Runs) -> Markup {
    html! {
        @if runs.until < view.to.time {
            p.notice { "The range has too many runs, so this ends at " (view.clock(runs.until)) ". Choose a shorter one." }
        }
    }
}

/// A note that a list leaves other teams out. It is empty for a token that sees everything.
pub(super) fn only_own(view: &PageContext<'_>, what: &str) -> Markup {
    html! { @if view.review.visibility.namespaces().is_some() { p.notice { "Your token shows only " (what) "." } } }
}
