//! One decision: its sentence, the shares that were compared, each candidate's verdict, and its replay.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::{
    api::{DecisionView, PreemptionView, Replay, ReplayQuery, StepView},
    http::{
        console::{PageContext, links, listing::Listing, parts},
        problem::ApiResult,
    },
    model::{Seq, ShareChange},
    render::{AddSentences, sentences, words},
    review,
    scheduler::{CandidateStep, CandidateVerdict, TraceStep},
};

/// Renders the decision that the path names.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let id = Seq(view.path_parameter("id")?);
    let replay = review::replay(view.review, id, &ReplayQuery::default())?.with_sentences();
    let decision = &replay.decision;
    Ok(html! {
        h1 { "Decision " (decision.id) " " (replay_badge(&replay)) }
        p.lead { (links::sentence(view, &decision.summary, decision.id)) "." }
        p {
            (view.clock(decision.time)) " · " (parts::workload(view, &decision.workload, decision.id)) " · "
            a href=(view.link("/", &[("at", &decision.entry.previous())])) { "the cluster just before" } " · "
            a href=(view.link("/", &[("at", &decision.id)])) { "just after" }
        }
        @if let Some(opinion) = &replay.opinion { p { (links::sentence(view, &opinion.summary, decision.id)) } }
        @if let Some(difference) = &replay.difference {
            p.notice {
                "Decided again, event " (difference.seq) " would be: "
                (difference.replayed.as_ref().map_or("nothing", |event| &event.summary)) "."
            }
        }
        @if !decision.victims.is_empty() {
            h2 { "Victims" }
            ul { @for victim in &decision.victims { (victim_item(view, victim)) } }
        }
        (shares_table(view, &compared_shares(decision), decision.id))
        (candidates_table(view, &final_candidates(&replay.steps), decision.id))
        (steps_table(view, &replay))
    })
}

fn steps_table(view: &PageContext<'_>, Replay { steps, truncated, decision, .. }: &Replay) -> Markup {
    let summary = format!("{} ({})", if *truncated { "Some of the steps" } else { "Every step" }, steps.len());
    let numbered: Vec<(usize, &StepView)> = (1..).zip(steps).collect();
    Listing::new(view, "steps", "step", &numbered)
        .count("Step", |(number, _)| *number)
        .words("What the scheduler did", |(_, step)| step.summary.clone())
        .shown_as(|(_, step)| links::sentence(view, &step.summary, decision.id))
        .draw_folded(&summary, "There are no steps to show.")
}

/// Says how the replay came out. There is a second opinion only if Kueue or older rules took the decision.
fn replay_badge(replay: &Replay) -> Markup {
    let by_older_rules = replay.decision.rules < replay.rules && replay.decision.evidence.is_some();
    let (class, text) = match (&replay.opinion, replay.matches) {
        (None, true) => ("good", "✓ The replay matches"),
        (None, false) => ("bad", "✕ The replay differs"),
        (Some(_), true) if by_older_rules => ("good", "✓ Today's rules would do the same"),
        (Some(_), false) if by_older_rules => ("warn", "✕ Today's rules would differ"),
        (Some(_), true) => ("good", "✓ fairlog's rules agree with the cluster's scheduler"),
        (Some(_), false) => ("warn", "✕ fairlog's rules do not agree with the cluster's scheduler"),
    };
    html! { span class={"badge " (class)} { (text) } }
}

fn victim_item(view: &PageContext<'_>, victim: &PreemptionView) -> Markup {
    let preempted = &victim.preempted;
    html! {
        li {
            (parts::workload(view, &preempted.workload, victim.seq)) " (" (preempted.reason) ")"
            @if let Some(evidence) = &preempted.evidence {
                ": " (links::sentence(view, &sentences::victim_rule(evidence), victim.seq)) "."
                @if let Some(work) = evidence.work {
                    " It had " (sentences::work_at_risk(work.unsaved_time, work.cost)) "."
                }
            }
        }
    }
}

/// One share that a decision compared.
#[derive(PartialEq)]
struct ComparedShare<'a> {
    /// What is supposed, such as "With team-a/train".
    case: String,
    share: &'a ShareChange,
}

/// The shares of the preemptor and of each victim. Without victims, those of the winner and the runner-up.
fn compared_shares(decision: &DecisionView) -> Vec<ComparedShare<'_>> {
    let with_workload = |share| ComparedShare { case: format!("With {}", decision.workload), share };
    let mut compared = Vec::new();
    for PreemptionView { preempted, .. } in &decision.victims {
        let Some(evidence) = preempted.evidence.as_ref().filter(|evidence| evidence.has_two_sides()) else { continue };
        let preemptor = with_workload(&evidence.ours);
        if !compared.contains(&preemptor) {
            compared.push(preemptor);
        }
        compared.push(ComparedShare { case: format!("Without {}", preempted.workload), share: &evidence.theirs });
    }
    if decision.victims.is_empty()
        && let Some(evidence) = &decision.evidence
    {
        compared.extend(evidence.ours.iter().map(with_workload));
        if let Some(runner_up) = &evidence.rival {
            let case = format!("With {}, which came second", runner_up.workload);
            compared.push(ComparedShare { case, share: &runner_up.share });
        }
    }
    compared
}

fn shares_table(view: &PageContext<'_>, compared: &[ComparedShare<'_>], id: Seq) -> Markup {
    let written =
        words::shares_apart(&Vec::from_iter(compared.iter().flat_map(|row| [row.share.before, row.share.after])));
    let listing = Listing::new(view, "shares", "share", compared)
        .text("Node", |row| &row.share.node)
        .shown_as(|row| parts::node(view, &row.share.node))
        .words("Case", |row| row.case.clone())
        .shown_as(|row| links::sentence(view, &row.case, id))
        .number("Before", |row| Some(row.share.before.0))
        .shown_as(|row| html! { (written(row.share.before)) })
        .number("After", |row| Some(row.share.after.0))
        .shown_as(|row| html! { (written(row.share.after)) })
        .number("From history", |row| Some(row.share.from_history.0))
        .shown_as(|row| html! { (words::share(row.share.from_history)) });
    html! { @if !compared.is_empty() { h2 { "Shares compared" } (listing.draw("")) } }
}

/// The candidates of the last search that found victims, or else of the last search, each with its last verdict.
///
/// The victims come first, and the candidates that the search did not reach come last.
fn final_candidates(steps: &[StepView]) -> Vec<&CandidateStep> {
    let found_victims =
        |step: &StepView| matches!(&step.recorded.step, TraceStep::SearchEnded { victims } if !victims.is_empty());
    let end = steps.iter().rposition(found_victims).unwrap_or(steps.len());
    let mut seen = BTreeSet::new();
    let mut candidates = Vec::new();
    for step in steps[..end].iter().rev() {
        match &step.recorded.step {
            TraceStep::SearchBegan { .. } => break,
            TraceStep::Candidate(candidate) if seen.insert(&candidate.workload) => candidates.push(candidate),
            _ => {}
        }
    }
    candidates.reverse();
    candidates.sort_by_key(|candidate| match candidate.verdict {
        CandidateVerdict::Taken => 0,
        CandidateVerdict::Listed => 2,
        _ => 1,
    });
    candidates
}

fn candidates_table(view: &PageContext<'_>, candidates: &[&CandidateStep], id: Seq) -> Markup {
    let verdict = |candidate: &CandidateStep| match &candidate.verdict {
        CandidateVerdict::Taken => "taken".into(),
        CandidateVerdict::Listed => "was not reached".into(),
        other => sentences::candidate_verdict(other),
    };
    let listing = Listing::new(view, "candidates", "candidate", candidates)
        .workload("Workload", move |candidate| (&candidate.workload, id))
        .queue("Queue", |candidate| Some(&candidate.cluster_queue))
        .number("Priority", |candidate| Some(candidate.priority.into()))
        .time("Running since", |candidate| Some(candidate.admitted_at))
        .words("Verdict", |candidate| verdict(candidate))
        .shown_as(|candidate| match candidate.verdict {
            CandidateVerdict::Taken => html! { span.badge.bad { (verdict(candidate)) } },
            _ => links::sentence(view, &verdict(candidate), id),
        });
    html! { @if !candidates.is_empty() { h2 { "Candidates" } (parts::only_own(view, "those that are your own workloads")) (listing.draw("")) } }
}
