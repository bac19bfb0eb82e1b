//! Finding a workload, and its story.

use maud::{Markup, html};

use super::{
    chart::{percent, time_axis},
    parts,
    view::View,
};
use crate::{
    api::{Explanation, WorkloadView, WorkloadsQuery},
    http::problem::ApiResult,
    model::{Event, NamespaceName, Phase, Time, WorkloadKey},
    render::{AddSentences, words},
    review::{self, SEARCH_DEPTH},
};

const PAGE: usize = 50;

fn phase(phase: Phase) -> Markup {
    html! { span class={"badge " (phase)} { (phase) } }
}

pub(super) fn search(view: &View<'_>) -> ApiResult<Markup> {
    let (at, review) = (view.at(), view.review);
    let (items, next) = match view.text("name") {
        Some(text) => {
            let keys = review::search_workloads(review, text, view.state(), PAGE)?;
            (
                keys.iter()
                    .map(|key| review::workload(review, key, at.as_ref()).map(AddSentences::with_sentences))
                    .collect::<Result<_, _>>()?,
                None,
            )
        }
        None => {
            let (queue, phase, next) = (view.text("queue").map(Into::into), view.get("phase")?, view.get("continue")?);
            let page = review::workloads(
                review,
                &WorkloadsQuery { at, queue, phase, limit: Some(PAGE), next, ..Default::default() },
            )?
            .with_sentences();
            (page.items, page.next)
        }
    };
    let row = |it: &WorkloadView| {
        let requests = it.pod_sets.iter().flat_map(|set| {
            set.requests.iter().map(|(name, each)| words::amount(name, each.saturating_mul(set.count.into())))
        });
        let admitted =
            it.admission.as_ref().map(|admission| admission.pod_sets.iter().map(|set| u64::from(set.count)).sum());
        let part = words::part_admitted(admitted, it.pod_sets.iter().map(|set| u64::from(set.count)).sum());
        html! { tr {
            td { (parts::workload(view, &it.workload)) @if let Some(owner) = &it.owner { " " span.hint { (owner) } } }
            td { (phase(it.phase)) } td { (parts::clock(it.since)) }
            td { (it.cluster_queue.as_ref().map_or(it.queue.as_str(), |queue| queue.as_str())) }
            td { (words::listed(requests)) (part) } td.number { (it.priority) } td.number { (it.attempt) }
        } }
    };
    let phases = [""].into_iter().chain(Phase::ALL.iter().map(|phase| phase.as_str()));
    Ok(html! {
        h1 { "Workloads" }
        .row {
            form.fields { (view.hidden(&["name", "queue", "phase"])) (parts::input(view, "Name or owner", "name", "a part of it")) button { "Search" } }
            form.fields {
                (view.hidden(&["name", "queue", "phase"])) (parts::input(view, "Or list by queue", "queue", "any"))
                (parts::select("Phase", "phase", view.text("phase").unwrap_or_default(), phases)) button { "List" }
            }
        }
        @if !items.is_empty() {
            (parts::table(&["Workload", "Phase", "Since", "Queue", "Asks for", "#Priority", "#Runs"], &html! { @for it in &items { (row(it)) } }))
        } @else if view.text("name").is_some() {
            (parts::empty(&format!("None was found up to this moment. A part of a name is sought in the last {SEARCH_DEPTH} submissions, and NAMESPACE/NAME in all.")))
        } @else {
            (parts::empty("There are none at this moment. Search by name, choose the phase Finished, or go to another time."))
        }
        @if let Some(next) = next { p { a.button href=(view.here(&[("continue", &next)])) { "More ›" } } }
    })
}

pub(super) fn story(view: &View<'_>) -> ApiResult<Markup> {
    let key = WorkloadKey::new(view.named::<NamespaceName>("namespace")?.as_str(), &view.named("name")?);
    let it = review::explain(view.review, &key, view.at().as_ref())?.with_sentences();
    let cause = it.preemptions.iter().find_map(|preemption| preemption.recent_changes.first());
    let rows = html! {
        @for event in &it.events {
            tr {
                td { (parts::moment(view, event.time, &event.seq)) } td.words { (event.summary) }
                td { @if matches!(event.event, Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } | Event::WorkloadPreempted(_)) {
                    a href=(view.link(&format!("/decisions/{}", event.seq), &[])) { "Why" }
                } }
            }
        }
    };
    Ok(html! {
        h1 { (it.workload.workload) " " (phase(it.phase)) }
        @if !it.workload.labels.is_empty() { p { @for (key, value) in &it.workload.labels { span.badge { (key) "=" (value) } " " } } }
        (parts::gaps(&it.gaps))
        (life(&it))
        @for paragraph in &it.paragraphs {
            section.story {
                @for (index, sentence) in paragraph.iter().enumerate() { p.first[index == 0] { (parts::sentence(view, sentence)) } }
            }
        }
        @if let Some(change) = cause { h2 { "A change that came before" } (parts::changes(view, [change])?) }
        h2 { "Events" }
        (parts::table(&["Time", "What happened", ""], &rows))
    })
}

fn life(it: &Explanation) -> Markup {
    let phase_after = |event: &Event| match event {
        Event::WorkloadSubmitted { .. } | Event::WorkloadReleased { .. } => Some(Phase::Pending),
        Event::WorkloadAdmitted { .. } => Some(Phase::Admitted),
        Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. } => Some(Phase::Stopping),
        _ => None,
    };
    let starts: Vec<(Time, Phase)> =
        it.events.iter().filter_map(|event| Some((event.time, phase_after(&event.event)?))).collect();
    let (from, to) = (
        starts.first().map_or(it.time, |(time, _)| *time),
        if it.phase == Phase::Finished { it.workload.since } else { it.time },
    );
    let place = |time: Time| (time - from).0 as f64 / (to - from).0.max(1) as f64;
    let ends = starts.iter().skip(1).map(|(time, _)| *time).chain([to]);
    html! {
        figure.life {
            svg role="img" aria-label="Its life on a timeline" {
                @for ((start, phase), end) in starts.iter().zip(ends) {
                    rect class=(phase) x=(percent(place(*start))) width=(percent(place(end) - place(*start))) y="14" height="20" {
                        title { (phase) " for " ((end - *start).rounded()) " from " (parts::clock(*start)) }
                    }
                    @if *phase == Phase::Stopping { text.stop x=(percent(place(*start))) y="11" { "▼" } }
                }
                (time_axis((from, to), 50))
            }
            p.legend {
                span { (parts::clock(from)) " to " (parts::clock(to)) }
                span { span.key.Pending {} "waiting" } span { span.key.Admitted {} "running" } span { span.stop { "▼ " } "told to stop" }
            }
        }
    }
}
