//! A decision that was decided again, step by step.

use super::{events, layout::one_line};
use crate::{
    api::{Replay, StepView},
    scheduler::TraceStep,
};

/// The decision, the scheduler's steps, and whether they lead to what was logged.
pub fn replay(replay: &Replay) -> String {
    let mut lines = vec![events::decision(&replay.decision)];
    if let Some(opinion) = &replay.opinion {
        // Today's rules did not take this decision, and a reader must know that before reading their steps.
        lines.push(format!("\n{}", one_line(&opinion.summary)));
        if !replay.steps.is_empty() {
            lines.push("\nThe steps below are those of today's rules, and not those that led to the decision.".into());
        }
        lines.extend(step_lines(&replay.steps));
    } else {
        for steps in replay.steps.chunk_by(|left, right| left.recorded.cycle == right.recorded.cycle) {
            lines.push(format!("\nCycle {}", steps[0].recorded.cycle));
            lines.extend(step_lines(steps));
        }
    }
    if replay.truncated {
        lines.push("  (some candidates are left out)".into());
    }
    if replay.opinion.is_none() {
        lines.push(match &replay.difference {
            None => "\nDecided again, the whole entry matches the log.".into(),
            Some(difference) => {
                format!("\nDecided again, the entry does not match the log.\n{}", events::difference(difference))
            }
        });
    }
    lines.join("\n")
}

fn step_lines(steps: &[StepView]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut is_in_trial = false;
    for StepView { recorded, summary } in steps {
        if let TraceStep::SearchBegan { trial, .. } = recorded.step {
            is_in_trial = trial;
        }
        let line = format!("{}{}", "  ".repeat(depth(&recorded.step)), one_line(summary));
        // A trial's candidates are mostly those of the search that follows. And a search that makes several passes
        // can say the same of a candidate in each.
        let is_redundant =
            matches!(recorded.step, TraceStep::Candidate(_)) && (is_in_trial || lines.last() == Some(&line));
        if !is_redundant {
            lines.push(line);
        }
    }
    lines
}

/// How far a step is indented: 1 for a workload, 2 for a flavor or a search, and 3 within a search.
fn depth(step: &TraceStep) -> usize {
    match step {
        TraceStep::LineOrdered { .. }
        | TraceStep::RoomHeld { .. }
        | TraceStep::Assigning { .. }
        | TraceStep::Nominated { .. }
        | TraceStep::Turn { .. } => 1,
        TraceStep::Candidate(_) | TraceStep::OutOfTries { .. } | TraceStep::SearchEnded { .. } => 3,
        _ => 2,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::Time,
        render::AddSentences,
        scheduler::{CandidateStep, CandidateVerdict, RecordedStep},
    };

    fn refusal(workload: &str) -> StepView {
        let candidate = CandidateStep {
            workload: workload.parse().unwrap(),
            cluster_queue: "a".parse().unwrap(),
            priority: 0,
            admitted_at: Time(0),
            verdict: CandidateVerdict::NotBorrowing,
        };
        let recorded = RecordedStep { cycle: 1, step: TraceStep::Candidate(candidate) };
        StepView { recorded, summary: String::new() }.with_sentences()
    }

    #[test]
    fn anothers_decision_is_labelled_before_the_steps_and_a_repeated_refusal_is_shown_once() {
        let answer = json!({
            "matches": false, "rules": 2, "truncated": false,
            "opinion": {"agrees": false, "summary": "Version 1 of the rules took this decision."},
            "decision": {
                "id": 9, "time": "2026-01-01T00:00:00Z", "type": "QuotaClaimed", "workload": "b/new", "victims": [],
                "actor": "admin", "entry": 8, "cycle": 1, "rules": 1, "summary": "b/new claimed room",
            },
            "steps": [refusal("a/x"), refusal("a/x"), refusal("a/y")],
        });
        assert_eq!(
            replay(&serde_json::from_value(answer).unwrap()).lines().collect::<Vec<_>>(),
            [
                "Decision 9 at 2026-01-01T00:00:00Z: b/new claimed room.",
                "",
                "Version 1 of the rules took this decision.",
                "",
                "The steps below are those of today's rules, and not those that led to the decision.",
                "      a/x is within its own side's quota",
                "      a/y is within its own side's quota",
            ]
        );
    }
}
