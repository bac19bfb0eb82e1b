//! One workload: its phases over time, its explanation, and its events.

use maud::{Markup, html};

use crate::{
    api::{EventView, Explanation, MAX_LIMIT},
    http::{
        console::{PageContext, links, listing::Listing, parts, tables},
        problem::ApiResult,
    },
    model::{Event, NamespaceName, Phase, Seq, Time, WorkloadKey},
    render::{
        AddSentences,
        html::chart::{percent, time_axis},
        tables::cells::optional,
    },
    review,
    simulate::estimate_in_explanation,
};

/// Renders the workload that the path names: the one with the uid of the address, or else the last.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let namespace: NamespaceName = view.path_parameter("namespace")?;
    let key = WorkloadKey::new(namespace.as_str(), &view.path_parameter("name")?);
    let mut explanation = match view.get("uid")? {
        Some(uid) => review::explain_uid(view.review, &key, uid, view.at().as_ref())?,
        None => review::explain(view.review, &key, view.at().as_ref())?,
    };
    estimate_in_explanation(view.review, view.forecasts, &mut explanation)?;
    let explanation = explanation.with_sentences();
    let workload = &explanation.workload;
    Ok(html! {
        h1 { (workload.workload) " " (parts::phase_badge(workload)) }
        @if view.is_past && explanation.seq > view.state().seq() {
            p.notice { "It was submitted after the chosen moment, so it is shown as it is now." }
        }
        p {
            @if let Some(owner) = &workload.owner { "Owner: " (owner) " " }
            @for (key, value) in &workload.labels { span.badge { (key) "=" (value) } " " }
        }
        (parts::gaps(view, &explanation.gaps))
        (phase_chart(view, &explanation))
        (story(view, &explanation))
        (earlier_change(view, &explanation)?)
        h2 { "Events" }
        @if explanation.events.first().is_some_and(|first| !matches!(first.event, Event::WorkloadSubmitted { .. })) {
            p.notice { "These are its last " (explanation.events.len()) " events. " code { "fairlog events" } " gives all." }
        }
        (events_table(view, &explanation.events))
        (namesakes(view, &explanation)?)
    })
}

/// A paragraph about a preemption names the workloads of that time. The others name those of the workload's last event.
fn story(view: &PageContext<'_>, explanation: &Explanation) -> Markup {
    let last_event = explanation.events.last().map_or(explanation.seq, |last| last.seq);
    let latest = if explanation.phase == Phase::Finished { last_event } else { explanation.seq };
    let event_of = |paragraph: &[String]| {
        let mut preemptions = explanation.preemptions.iter().map(|explained| &explained.preemption);
        let is_named =
            |decision: Seq| paragraph.first().is_some_and(|first| first.contains(&format!("decision {decision})")));
        preemptions
            .find(|preemption| is_named(preemption.preempted.decision))
            .map_or(latest, |preemption| preemption.seq)
    };
    html! {
        @for paragraph in &explanation.paragraphs {
            section.story {
                @for (index, sentence) in paragraph.iter().enumerate() {
                    p.first[index == 0] { (links::sentence(view, sentence, event_of(paragraph))) }
                }
            }
        }
    }
}

fn earlier_change(view: &PageContext<'_>, explanation: &Explanation) -> ApiResult<Markup> {
    let change = explanation.preemptions.iter().find_map(|preemption| preemption.recent_changes.first());
    let Some(change) = change else { return Ok(html! {}) };
    let applies = review::latest_applies(view.review, change.seq..=change.seq, 1, tables::OBJECTS_SHOWN)?;
    Ok(
        html! { @if !applies.is_empty() { h2 { "A change that came before" } (tables::applies(view, &applies).draw_excerpt()) } },
    )
}

fn events_table(view: &PageContext<'_>, events: &[EventView]) -> Markup {
    let is_part_of_decision = |event: &Event| {
        matches!(event, Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } | Event::WorkloadPreempted(_))
    };
    Listing::new(view, "events", "event", events)
        .moment("Time", |event| (event.time, event.seq))
        .words("What happened", |event| event.summary.clone())
        .shown_as(|event| links::sentence(view, &event.summary, event.seq))
        .extra(
            "",
            |event| html! { @if is_part_of_decision(&event.event) { (links::decision(view, &event.seq, &"Why")) } },
        )
        .draw("It has no events.")
}

fn namesakes(view: &PageContext<'_>, explanation: &Explanation) -> ApiResult<Markup> {
    let key = &explanation.workload.workload;
    let mut others = review::namesakes(view.review, key, view.review.latest().seq(), MAX_LIMIT)?;
    let is_cut = others.len() == MAX_LIMIT;
    others.retain(|other| other.submission.uid != explanation.workload.uid);
    let listing = Listing::new(view, "namesakes", "job", &others)
        .text("Uid", |other| other.submission.uid)
        .shown_as(|other| links::workload_with_uid(view, key, other.submission.uid))
        .time("Submitted", |other| Some(other.submitted_at))
        .text("Owner", |other| optional(other.submission.owner.as_ref()))
        .text("Outcome", |other| optional(other.outcome));
    Ok(html! {
        @if !others.is_empty() {
            h2 { "Other jobs of this name" }
            @if is_cut { p.notice { "Only the latest " (MAX_LIMIT) " are listed." } }
            (listing.draw(""))
        }
    })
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
fn phase_chart(view: &PageContext<'_>, explanation: &Explanation) -> Markup {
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
                        title { (phase) " for " ((end - *start).rounded()) " from " (view.clock(*start)) }
                    }
                    @if *phase == Phase::Stopping { text.stop x=(percent(left)) y="11" { "▼" } }
                }
                (time_axis(from, to, &view.zone, 50))
            }
            p.legend {
                span { (view.clock(from)) " to " (view.clock(to)) }
                span { span.key.Pending {} "waiting" }
                span { span.key.Admitted {} "running" }
                span { span.stop { "▼ " } "told to stop" }
            }
        }
    }
}
