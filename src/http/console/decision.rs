//! One decision: its sentence, the shares compared, each candidate's verdict, and its replay.

use maud::{Markup, html};

use super::{parts, view::View};
use crate::{
    api::{DecisionView, Replay, ReplayQuery, StepView},
    http::problem::ApiResult,
    model::{Seq, ShareChange},
    render::{
        AddSentences,
        sentences::{self, candidate_verdict},
        words,
    },
    review,
    scheduler::{CandidateStep, CandidateVerdict, TraceStep},
};

const CANDIDATES_SHOWN: usize = 200;
const STEPS_SHOWN: usize = 2000;

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let replay = review::replay(view.review, Seq(view.named("id")?), &ReplayQuery::default())?.with_sentences();
    let it = &replay.decision;
    let (look, verdict) = badge(&replay);
    Ok(html! {
        h1 { "Decision " (it.id) " " span class={"badge " (look)} { (verdict) } }
        p.lead { (it.summary) "." }
        p {
            (parts::clock(it.time)) " · " (parts::workload(view, &it.workload)) " · "
            a href=(view.link("/", &[("at", &it.entry.previous())])) { "the cluster just before" } " · "
            a href=(view.link("/", &[("at", &it.id)])) { "just after" }
        }
        @if let Some(opinion) = &replay.opinion { p { (opinion.summary) } }
        @if let Some(difference) = &replay.difference {
            p.notice {
                "Decided again, event " (difference.seq) " would be: "
                (difference.replayed.as_ref().map_or("nothing", |event| &event.summary)) "."
            }
        }
        @if !it.victims.is_empty() {
            h2 { "Victims" }
            ul { @for victim in &it.victims { li {
                (parts::workload(view, &victim.preempted.workload)) " (" (victim.preempted.reason) ")"
                @if let Some(evidence) = &victim.preempted.evidence {
                    ": " (sentences::victim_rule(evidence)) "."
                    @if let Some(work) = evidence.work { " It had " (sentences::work_at_risk(work.unsaved_time, work.cost)) "." }
                }
            } } }
        }
        (shares(view, it))
        (candidates(view, &replay))
        details {
            summary { "Every step (" (replay.steps.len()) ")" }
            ol.steps { @for step in replay.steps.iter().take(STEPS_SHOWN) { li { (step.summary) } } }
        }
    })
}

/// The style and the words that say how the replay came out.
fn badge(replay: &Replay) -> (&'static str, &'static str) {
    let by_older_rules = replay.decision.rules < replay.rules && replay.decision.evidence.is_some();
    match (&replay.opinion, replay.matches) {
        (None, true) => ("good", "✓ The replay matches"),
        (None, false) => ("bad", "✕ The replay differs"),
        (Some(_), true) if by_older_rules => ("good", "✓ Today's rules would do the same"),
        (Some(_), false) if by_older_rules => ("warn", "✕ Today's rules would differ"),
        (Some(_), true) => ("good", "✓ fairlog's rules agree with Kueue"),
        (Some(_), false) => ("warn", "✕ fairlog's rules do not agree with Kueue"),
    }
}

fn shares(view: &View<'_>, it: &DecisionView) -> Markup {
    let mut compared: Vec<(String, &ShareChange)> = Vec::new();
    for (victim, evidence) in
        it.victims.iter().filter_map(|it| Some((&it.preempted.workload, it.preempted.evidence.as_ref()?)))
    {
        let ours = (format!("With {}", it.workload), &evidence.ours);
        compared.extend((!compared.contains(&ours)).then_some(ours));
        compared.push((format!("Without {victim}"), &evidence.theirs));
    }
    if let Some(evidence) = it.evidence.as_ref().filter(|_| compared.is_empty()) {
        compared.extend(evidence.ours.iter().map(|ours| (format!("With {}", it.workload), ours)));
        compared.extend(
            evidence.rival.iter().map(|rival| (format!("With {}, which came second", rival.workload), &rival.share)),
        );
    }
    let rows = html! {
        @for (side, change) in &compared {
            tr {
                td { (parts::node(view, &change.node)) } td { (side) }
                @for share in [change.before, change.after, change.from_history] { td.number { (words::share(share)) } }
            }
        }
    };
    html! { @if !compared.is_empty() { h2 { "Shares compared" } (parts::table(&["Node", "Case", "#Before", "#After", "#From history"], &rows)) } }
}

/// The candidates of the search that stood, each with its last verdict.
fn candidates(view: &View<'_>, replay: &Replay) -> Markup {
    let found_victims =
        |step: &StepView| matches!(&step.recorded.step, TraceStep::SearchEnded { victims } if !victims.is_empty());
    let end = replay.steps.iter().rposition(found_victims).unwrap_or(replay.steps.len());
    let steps = replay.steps[..end]
        .iter()
        .rev()
        .map(|step| &step.recorded.step)
        .take_while(|step| !matches!(step, TraceStep::SearchBegan { .. }));
    let mut seen = std::collections::BTreeSet::new();
    let candidates =
        steps.filter_map(|step| if let TraceStep::Candidate(candidate) = step { Some(candidate) } else { None });
    let mut candidates: Vec<&CandidateStep> = candidates.filter(|candidate| seen.insert(&candidate.workload)).collect();
    candidates.reverse();
    candidates.sort_by_key(|it| (it.verdict != CandidateVerdict::Taken, it.verdict == CandidateVerdict::Listed));
    let rows = html! {
        @for it in candidates.iter().take(CANDIDATES_SHOWN) {
            tr {
                td { (parts::workload(view, &it.workload)) } td { (it.cluster_queue) } td.number { (it.priority) }
                td { (parts::clock(it.admitted_at)) }
                td.words { @match &it.verdict {
                    CandidateVerdict::Taken => span.badge.bad { "taken" },
                    CandidateVerdict::Listed => span.hint { "was not reached" },
                    other => (candidate_verdict(other)),
                } }
            }
        }
    };
    html! {
        @if !candidates.is_empty() {
            h2 { "Candidates" } (parts::table(&["Workload", "Queue", "#Priority", "Running since", "Verdict"], &rows))
            @if candidates.len() > CANDIDATES_SHOWN { p.hint { "And " (candidates.len() - CANDIDATES_SHOWN) " more." } }
        }
    }
}
