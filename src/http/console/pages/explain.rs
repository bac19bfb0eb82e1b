//! One workload: its phases over time, its explanation, and its events.

use maud::{Markup, html};

use crate::{
    api::{EventView, Explanation},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::{Event, NamespaceName, Phase, Time, WorkloadKey},
    render::{
        AddSentences,
        html::chart::{percent, time_axis},
    },
    review,
};

/// Renders the workload that the path names.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let namespace: NamespaceName = view.path_parameter("namespace")?;
    let key = WorkloadKey::new(namespace.as_str(), &view.path_parameter("name")?);
    let explanation = review::explain(view.review, &key, view.at().as_ref())?.with_sentences();
    let labels = &explanation.workload.labels;
    let earlier_change = explanation.preemptions.iter().find_map(|preemption| preemption.recent_changes.first());
    Ok(html! {
        h1 { (explanation.workload.workload) " " (parts::phase_badge(explanation.phase)) }
        @if !labels.is_empty() { p { @for (key, value) in labels { span.badge { (key) "=" (value) } " " } } }
        (parts::gaps(&explanation.gaps))
        (phase_chart(&explanation))
        @for paragraph in &explanation.paragraphs {
            section.story {
                @for (index, sentence) in paragraph.iter().enumerate() {
                    p.first[index == 0] { (parts::sentence(view, sentence)) }
                }
            }
        }
        @if let Some(change) = earlier_change {
            h2 { "A change that came before" }
            (parts::changes(view, [change])?)
        }
        h2 { "Events" }
        (events_table(view, &explanation.events))
    })
}

fn events_table(view: &PageContext<'_>, events: &[EventView]) -> Markup {
    let is_part_of_decision = |event: &Event| {
        matches!(event, Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } | Event::WorkloadPreempted(_))
    };
    let rows = html! {
        @for EventView { seq, time, event, summary, .. } in events {
            tr {
                td { (parts::moment(view, *time, seq)) }
                td.words { (summary) }
                td { @if is_part_of_decision(event) { a href=(view.link(&format!("/decisions/{seq}"), &[])) { "Why" } } }
            }
        }
    };
    parts::table(&["Time", "What happened", ""], &rows)
}

/// The phase that an event starts, of those that the chart draws.
fn phase_started_by(event: &Event) -> Option<Phase> {
    match event {
        Event::WorkloadSubmitted { .. } | Event::WorkloadReleased { .. } => Some(Phase::Pending),
        Event::WorkloadAdmitted { .. } => Some(Phase::Admitted),
        Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. } => Some(Phase::Stopping),
        _ => None,
    }
}

/// A bar from the workload's submission to its end or to the page's moment, with a segment for each phase.
fn phase_chart(explanation: &Explanation) -> Markup {
    let starts: Vec<(Time, Phase)> =
        explanation.events.iter().filter_map(|event| Some((event.time, phase_started_by(&event.event)?))).collect();
    let from = starts.first().map_or(explanation.time, |(time, _)| *time);
    let to = if explanation.phase == Phase::Finished { explanation.workload.since } else { explanation.time };
    let ends = starts.iter().skip(1).map(|(time, _)| *time).chain([to]);
    let position = |time: Time| (time - from).0 as f64 / (to - from).0.max(1) as f64;
    html! {
        figure.life {
            svg role="img" aria-label="Its life on a timeline" {
                @for ((start, phase), end) in starts.iter().zip(ends) {
                    @let left = position(*start);
                    rect class=(phase) x=(percent(left)) width=(percent(position(end) - left)) y="14" height="20" {
                        title { (phase) " for " ((end - *start).rounded()) " from " (parts::clock(*start)) }
                    }
                    @if *phase == Phase::Stopping { text.stop x=(percent(left)) y="11" { "▼" } }
                }
                (time_axis(from, to, 50))
            }
            p.legend {
                span { (parts::clock(from)) " to " (parts::clock(to)) }
                span { span.key.Pending {} "waiting" }
                span { span.key.Admitted {} "running" }
                span { span.stop { "▼ " } "told to stop" }
            }
        }
    }
}
