//! Why a workload was preempted, and what that cost, in words.

use super::{running::CHEAPER_TO_STOP, verdicts};
use crate::{
    api::{CostlierVictim, FreedQuota, HeldPriority, Outranking, PreemptionExplanation, VictimChoice},
    model::{FlavorResource, Millis, Preempted, VictimWork},
    render::{
        sentences::{
            AddSentences,
            events::{victim_rule, work_at_risk},
        },
        words::{self, count, listed},
    },
};

impl AddSentences for PreemptionExplanation {
    fn add_sentences(&mut self) {
        self.preemption.add_sentences();
        self.passed_over.add_sentences();
        self.opinion.add_sentences();
        self.recent_changes.add_sentences();
    }
}

/// The paragraph about one preemption.
pub(super) fn sentences(explanation: &PreemptionExplanation) -> Vec<String> {
    let time = explanation.preemption.time;
    let Preempted { reason, decision, evidence, .. } = &explanation.preemption.preempted;
    let work = evidence.as_ref().and_then(|evidence| evidence.work);
    let cause = match explanation.preemption.preempted.preemptor() {
        Some(by) => format!(" by {by} ({reason}, decision {decision})"),
        None => "; the records do not say by whom, or why".into(),
    };
    let mut sentences = vec![format!("At {}, it was preempted{cause}.", time.whole_seconds())];
    if let Some(evidence) = evidence {
        sentences.push(format!("The rule was {}: {}.", evidence.rule, victim_rule(evidence)));
    }
    if let Some(Outranking { victim, preemptor }) = explanation.outranking {
        sentences.push(format!(
            "Its priority was {}, and the preemptor's was {}.",
            priority(victim),
            priority(preemptor)
        ));
    }
    if let Some(work) = &work {
        sentences.extend(work_lost(work));
    }
    if let Some(opinion) = &explanation.opinion {
        sentences.push(opinion.summary.clone());
    }
    sentences.extend(explanation.room.iter().map(|room| room_made(explanation, room)));
    match &explanation.choice {
        Some(choice) => {
            sentences.extend(cheaper_victims(choice));
            sentences.push(place_in_queue(choice));
            if !explanation.passed_over.is_empty() {
                sentences.push(format!("Left running were {}.", verdicts::joined(&explanation.passed_over)));
            }
        }
        None if explanation.opinion.is_some() => {}
        None => {
            sentences.push("Today's rules decide that moment differently, so only what was logged is shown.".into())
        }
    }
    sentences.push(run_and_wait(explanation));
    if let Some(work) = work
        && work.lost_work_allowance.is_some()
        && Some(work.unsaved_time) == explanation.ran
        && work.unsaved_time >= Millis::HOUR
    {
        sentences.push(CHEAPER_TO_STOP.into());
    }
    for change in &explanation.recent_changes {
        sentences.push(match time - change.time {
            Millis::ZERO => format!("At that very moment, {}.", change.summary),
            earlier => format!("{} earlier, {}.", earlier.rounded(), change.summary),
        });
    }
    sentences
}

fn priority(HeldPriority { value, change }: HeldPriority) -> String {
    match change {
        Some((time, before)) => format!("{value} (changed from {before} at {})", time.whole_seconds()),
        None => value.to_string(),
    }
}

/// What the victim stood to lose, and why that was allowed.
fn work_lost(work: &VictimWork) -> Vec<String> {
    let mut sentences = vec![format!("It had {}.", work_at_risk(work.unsaved_time, work.cost))];
    match work.allowance {
        Some(allowance) if work.cost <= allowance => {
            sentences.push(format!("The gap between the two shares allowed a loss of up to {}.", allowance.rounded()));
        }
        Some(allowance) => sentences.push(format!(
            "The gap between the two shares allowed only {}, but the preemptor had waited long enough to exceed that (rule W7).",
            allowance.rounded()
        )),
        None => {}
    }
    sentences
}

/// Why no victim that would have lost less was taken (rule W2).
fn cheaper_victims(choice: &VictimChoice) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(cap) = choice.highest_failed_cap {
        sentences.push(format!(
            "The scheduler looked for cheaper victims, but those that would lose at most {} each could not make the room.",
            cap.rounded()
        ));
    }
    if let Some(cap) = choice.cost_cap {
        sentences.push(format!("It was one of the cheapest victims, which would lose at most {} each.", cap.rounded()));
    }
    if let Some(CostlierVictim { workload, cost }) = &choice.costlier {
        sentences.push(format!("Stopping {workload} instead would have cost {}.", cost.rounded()));
    }
    sentences
}

fn room_made(explanation: &PreemptionExplanation, room: &FreedQuota) -> String {
    let FreedQuota { flavor_resource: FlavorResource { flavor, resource }, needed, free, freed } = room;
    let victims = match explanation.others.len() {
        0 => "it".into(),
        others => format!("it and {}", count(others, "other victim")),
    };
    let preemptor = &explanation.preemption.preempted.by;
    format!("{preemptor} needed {needed} {resource} on {flavor}, and {free} were free; {victims} freed {freed}.")
}

/// Where the victim stood among the candidates of its own queue (rules V3 and A6).
fn place_in_queue(choice: &VictimChoice) -> String {
    let among = if choice.cost_cap.is_some() { "Among those of its queue" } else { "In its queue" };
    let first = if choice.ordered_by_usage {
        "the LocalQueue that has used most, then the lowest priority,"
    } else {
        "the lowest priority"
    };
    let place = match choice.candidates_behind {
        0 => "was the last that could be taken".into(),
        others => format!("came before {}", count(others, "other")),
    };
    format!(
        "{among}, {first} goes first, and then the latest to start. With priority {} and a start at {}, it {place}.",
        choice.priority,
        choice.admitted_at.whole_seconds()
    )
}

/// The run that the preemption ended, and the wait after it.
fn run_and_wait(explanation: &PreemptionExplanation) -> String {
    let run = match explanation.ran {
        Some(ran) => {
            let hours = explanation.resource_hours.iter();
            let hours =
                hours.map(|(resource, hours)| format!("{} {resource} hours", words::hours(resource.as_str(), hours.0)));
            format!("The run had lasted {} and used {}.", ran.rounded(), listed(hours))
        }
        None => "The start of that run is not in the record.".into(),
    };
    let waited = explanation.waited.rounded();
    if explanation.admitted_again {
        format!("{run} It was admitted again {waited} later.")
    } else if explanation.ended_waiting {
        format!("{run} It did not run again, and ended {waited} later.")
    } else if explanation.waited >= Millis::SECOND {
        format!("{run} It has not run in the {waited} since.")
    } else {
        run
    }
}
