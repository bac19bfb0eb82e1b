//! A workload's explanation, as paragraphs of sentences.

mod opinion;
mod preempted;
mod remedies;
mod running;
mod verdicts;
mod waiting;

pub use waiting::wait_cause;

use super::{
    AddSentences,
    events::{backfilled_room, command, event},
};
use crate::{
    api::{Explanation, Milestones, Overtaken, WorkloadView},
    model::{Event, OWNER_KIND_LABEL, OWNER_NAME_LABEL, Phase, Time},
    render::words::{self, count},
    state::Withheld,
};

impl AddSentences for Explanation {
    fn add_sentences(&mut self) {
        self.workload.add_sentences();
        self.waiting.add_sentences();
        self.remedies.add_sentences();
        self.opinion.add_sentences();
        self.preemptions.add_sentences();
        self.events.add_sentences();
        self.gaps.add_sentences();
        self.paragraphs = paragraphs(self);
        // The words that stand in for a concealed workload may begin a sentence.
        for sentence in self.paragraphs.iter_mut().flatten().filter(|sentence| sentence.starts_with("a job of ")) {
            sentence.replace_range(..1, "A");
        }
    }
}

fn paragraphs(explanation: &Explanation) -> Vec<Vec<String>> {
    let Explanation { workload, milestones, .. } = explanation;
    let mut opening = vec![status(workload, milestones, explanation.time)];
    if let (Some(reason), Some(time)) = (&workload.reported_wait, milestones.wait_reported_at) {
        opening.push(format!("At {}, Kueue said why: {}.", time.whole_seconds(), reason.trim_end_matches('.')));
    }
    opening.extend(workload.runs_until.map(|end| format!("It reaches its run-time limit at {}.", end.whole_seconds())));
    if let Some(until) = workload.boosted_until.filter(|until| explanation.time < *until) {
        opening.push(format!(
            "An admin has boosted it until {}, so it goes first, and no queue preempts it for a fairer share.",
            until.whole_seconds()
        ));
    }
    opening.extend(past(workload, milestones));
    if let Some(Event::WorkloadAdmitted { evidence: Some(evidence), .. }) =
        milestones.last_admitted.as_ref().map(|admitted| &admitted.event)
        && let Some(backfill) = &evidence.backfill
    {
        opening.push(format!("It started as backfill, in {}.", backfilled_room(backfill)));
    }
    if let Some(exposure) = &explanation.exposure {
        opening.extend(running::sentences(exposure, workload, explanation.protection));
    }
    if let Some(precedence) = &explanation.went_before {
        opening.push(waiting::why_ahead(precedence));
    }
    let mut paragraphs = vec![opening];

    if let (Some(admitted), Some(opinion)) = (&milestones.last_admitted, &explanation.opinion) {
        let admission = format!("At {}, {}.", admitted.time.whole_seconds(), event(&admitted.event));
        paragraphs.push(vec![admission, opinion.summary.clone()]);
    }
    if let Some(wait) = &explanation.waiting {
        let mut sentences = Vec::new();
        if explanation.kueue_decides && wait.could_start {
            sentences.push(
                "The cluster's scheduler decides when it starts. fairlog's rules would start it now, so either it is about \
                 to start, or it waits for something that those rules do not cover."
                    .into(),
            );
        } else {
            if explanation.kueue_decides {
                sentences.push("The cluster's scheduler decides when it starts. By fairlog's rules:".into());
            }
            sentences.extend(waiting::sentences(wait));
        }
        sentences.extend(explanation.overtaken.and_then(overtaken));
        paragraphs.push(sentences);
        let has_remedies_to_tell = wait.withheld.is_none() || !explanation.remedies.is_empty();
        if !wait.could_start && !wait.has_claim && has_remedies_to_tell {
            paragraphs.push(remedies::sentences(&explanation.remedies));
        }
    }
    // A claimant starts when its victims have stopped, which no forecast knows better than the sentence on its claim.
    if let Some(estimate) = workload.estimated_start.as_ref().filter(|_| workload.claim.is_none()) {
        paragraphs.push([&estimate.summary].into_iter().chain(&estimate.assumptions).cloned().collect());
    }
    paragraphs.extend(explanation.preemptions.iter().map(preempted::sentences));
    if let Some(seq) = milestones.earlier_preemption {
        let times = count(explanation.times_preempted - explanation.preemptions.len(), "time");
        paragraphs.push(vec![format!("It was preempted {times} before that. For those, ask at event {seq}.")]);
    }
    paragraphs
}

/// Where the workload stands now.
fn status(workload: &WorkloadView, milestones: &Milestones, now: Time) -> String {
    let WorkloadView { workload: key, since, attempt, .. } = workload;
    let length = (now - *since).rounded();
    let held = match &workload.admission {
        Some(admission) => format!("{} in {}", words::usage(admission.usage()), admission.cluster_queue),
        None => String::new(),
    };
    match (workload.phase, workload.stop_by) {
        (Phase::Pending, _) if matches!(workload.withheld_because, Some(Withheld::HeldBack { .. })) => {
            format!("{key} is Pending, and is held back.")
        }
        (Phase::Pending, _) => format!("{key} is Pending, and has waited for {length}."),
        (Phase::Admitted, _) if workload.is_only_reserved() => {
            format!("{key} does not run yet, but has had {held} reserved for {length} (attempt {attempt}).")
        }
        (Phase::Admitted, _) => {
            let length = (now - milestones.last_started_at.map_or(*since, |started| started.max(*since))).rounded();
            format!("{key} is Admitted, and has run for {length} with {held} (attempt {attempt}).")
        }
        (Phase::Stopping, None) => format!("{key} is Stopping, and holds {held} until it releases them."),
        (Phase::Stopping, Some(time)) => {
            format!("{key} is Stopping, and holds {held} until it releases them, or until {time}.")
        }
        (Phase::Finished, _) => format!(
            "{key} is Finished ({}) since {}, after {}.",
            workload.outcome.unwrap_or_default(),
            since.whole_seconds(),
            count(*attempt as usize, "attempt")
        ),
    }
}

/// The workload's submission, its first start and its last eviction.
fn past(workload: &WorkloadView, milestones: &Milestones) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(submitted) = &milestones.submitted
        && let Some(pod_sets) = &milestones.submitted_pod_sets
    {
        sentences.push(format!(
            "It was submitted to the LocalQueue {} at {}, asking for {}; its priority is {}.",
            workload.queue,
            submitted.time.whole_seconds(),
            words::requests(pod_sets),
            workload.priority
        ));
        if *pod_sets != workload.pod_sets {
            sentences.push(format!("It has since been resized to {}.", words::requests(&workload.pod_sets)));
        }
    }
    if let Some(owner) = &workload.owner {
        let label = |key| workload.labels.get(key);
        let outermost =
            label(OWNER_KIND_LABEL).zip(label(OWNER_NAME_LABEL)).map(|(kind, name)| format!("{kind}/{name}"));
        sentences.push(match outermost.filter(|outermost| outermost != owner.as_str()) {
            Some(outermost) => format!("It belongs to {owner}, of {outermost}."),
            None => format!("It belongs to {owner}."),
        });
    }
    sentences.extend(workload.command.as_deref().map(|report| format!("The program {}.", command(report))));
    if let Some(time) = milestones.first_started_at {
        sentences.push(format!("It first started after a wait of {}.", (time - workload.submitted_at).rounded()));
    }
    if let Some(evicted) = &milestones.last_evicted {
        let note = evicted.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        sentences.push(format!("At {}, {}{note}.", evicted.time.whole_seconds(), event(&evicted.event)));
    }
    sentences
}

fn overtaken(Overtaken { in_its_queue, in_other_queues }: Overtaken) -> Option<String> {
    let times = in_its_queue + in_other_queues;
    if times == 0 {
        return None;
    }
    Some(format!(
        "Younger workloads have overtaken it {}: {in_its_queue} in its queue and {in_other_queues} in others.",
        count(times, "time")
    ))
}
