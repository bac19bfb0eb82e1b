//! The scheduler's steps in words.

use super::{AddSentences, events::work_at_risk, reasons::obstacle};
use crate::{
    api::StepView,
    model::{FlavorResource, PreemptionStrategy},
    render::words::{count, listed, local_usage, shares_apart},
    scheduler::{AssignmentMode, CandidateStep, CandidateVerdict, FlavorTrial, FlavorVerdict, TraceStep, TurnOutcome},
};

impl AddSentences for StepView {
    fn add_sentences(&mut self) {
        self.summary = summary(&self.recorded.step);
    }
}

fn summary(step: &TraceStep) -> String {
    match step {
        TraceStep::LineOrdered { cluster_queue, usage } => {
            let usages = usage.iter().map(|(local_queue, usage)| format!("{local_queue} {}", local_usage(*usage)));
            format!("In {cluster_queue}, the LocalQueue that has used least goes first: {}", listed(usages))
        }
        TraceStep::RoomHeld { workload, cluster_queue, limit, start } => format!(
            "In {cluster_queue}, room is held for {workload}, which has waited longer than {limit}{}",
            start.map(|time| format!(" and could start at {}", time.whole_seconds())).unwrap_or_default()
        ),
        TraceStep::Assigning { workload, cut, honours_protection } => {
            let fewer = if *cut > 0 { format!(" with {} fewer", count(*cut as usize, "pod")) } else { String::new() };
            format!(
                "Judging {workload}{fewer}{}",
                if *honours_protection { "" } else { " again, to see whether only protections keep it out" }
            )
        }
        TraceStep::ResourceNotCovered { .. } | TraceStep::FlavorNotEligible { .. } => {
            format!("No: {}", obstacle(step).unwrap_or_default())
        }
        TraceStep::FlavorTried(trial) => flavor_trial(trial),
        TraceStep::PodSetMovedFirst { pod_set } => {
            format!("The pod set {pod_set} got no flavor, so it now chooses first")
        }
        TraceStep::SearchBegan { cost_cap: Some(cap), .. } => {
            format!("Searching for cheaper victims, which cost at most {} each", cap.rounded())
        }
        TraceStep::SearchBegan { trial, contested, within_nominal, cost_cap: None } => {
            let flavor_resources = listed(
                contested
                    .iter()
                    .map(|flavor_resource| format!("{} on {}", flavor_resource.resource, flavor_resource.flavor)),
            );
            let side = if *within_nominal { "within" } else { "beyond" };
            format!(
                "{} for {flavor_resources}, {side} its nominal quota",
                if *trial { "Trying a search for victims" } else { "Searching for victims" }
            )
        }
        TraceStep::OutOfTries { tries } => {
            format!("It has preempted {tries} times since anything changed, which is the limit (rule L1)")
        }
        TraceStep::Candidate(CandidateStep { workload, verdict, .. }) => {
            format!("{workload} {}", candidate_verdict(verdict))
        }
        TraceStep::SearchEnded { victims } if victims.is_empty() => "The search found no victims".into(),
        TraceStep::SearchEnded { victims } => format!("The search found {}", listed(victims)),
        TraceStep::Nominated { workload, mode: AssignmentMode::Fit, .. } => format!("{workload} fits"),
        TraceStep::Nominated { workload, victims, .. } if victims.is_empty() => format!("{workload} cannot start"),
        TraceStep::Nominated { workload, victims, .. } => format!("{workload} fits in place of {}", listed(victims)),
        TraceStep::Turn { workload, outcome, .. } => format!("At its turn, {workload} {}", turn(*outcome)),
    }
}

fn flavor_trial(
    FlavorTrial { flavor_resource, requested, available, verdict, borrowing_height, .. }: &FlavorTrial,
) -> String {
    let FlavorResource { flavor, resource } = flavor_resource;
    let outcome = match verdict {
        FlavorVerdict::TooLarge => "it is more than the queue could ever get",
        FlavorVerdict::MayNotPreempt => "it may not preempt in order to borrow",
        FlavorVerdict::Held => "that room is held for another workload",
        FlavorVerdict::Blocked => "no victims can make room",
        FlavorVerdict::Preempt => "it fits by preempting, at least in its own queue",
        FlavorVerdict::Reclaim => "it fits by preempting in other queues",
        FlavorVerdict::Fit if *borrowing_height > 0 => "it fits by borrowing",
        FlavorVerdict::Fit => "it fits",
    };
    format!("On {flavor}, it asks for {requested} {resource} and {available} are free: {outcome}")
}

fn turn(outcome: TurnOutcome) -> &'static str {
    match outcome {
        TurnOutcome::NoFit => "fits nowhere",
        TurnOutcome::Waits => "waits",
        TurnOutcome::HoldsCapacity => "waits, and holds room against those after it",
        TurnOutcome::HoldsUntilProtectionsEnd => {
            "waits only because running workloads are protected, and holds room against those after it"
        }
        TurnOutcome::VictimAlreadyTaken => "is skipped, because one before it has taken its victim",
        TurnOutcome::NoLongerFits => "is skipped, because those before it have taken or hold its room",
        TurnOutcome::Chosen => "is chosen",
    }
}

/// What became of a candidate. It follows the candidate's name.
pub fn candidate_verdict(verdict: &CandidateVerdict) -> String {
    match verdict {
        CandidateVerdict::Listed => "is a candidate".into(),
        CandidateVerdict::Taken => "is taken".into(),
        CandidateVerdict::Spared => "is spared, because the others are enough".into(),
        CandidateVerdict::GivenBack => "is given back, because the victims were not enough, or no longer fair".into(),
        CandidateVerdict::ExcludedByPolicy { policy, same_queue: true } => {
            format!("is out of reach: withinClusterQueue is {policy}")
        }
        CandidateVerdict::ExcludedByPolicy { policy, .. } => {
            format!("is out of reach: reclaimWithinCohort is {policy}")
        }
        CandidateVerdict::NotBorrowing => "is within its own side's quota".into(),
        CandidateVerdict::Guarded => "may not be preempted by a workload that borrows".into(),
        CandidateVerdict::Boosted { until } => format!("is boosted until {until}"),
        CandidateVerdict::Protected { until } => format!("has its minimum run time until {until}"),
        CandidateVerdict::TooCostly { unsaved_time, cost, allowance } => {
            format!(
                "has {}, and the gap between the shares allows only {}",
                work_at_risk(*unsaved_time, *cost),
                allowance.rounded()
            )
        }
        CandidateVerdict::PreemptorMustWait { until } => {
            format!("may not be taken before {}, when the preemptor's preemptionDelay ends", until.whole_seconds())
        }
        CandidateVerdict::ProtectedByLoss { loss, until } => {
            format!("has already lost {} to preemptions, and may run until {}", loss.rounded(), until.whole_seconds())
        }
        CandidateVerdict::AboveCostCap { cost, cap } => {
            format!("would cost {}, which is more than {}", cost.rounded(), cap.rounded())
        }
        CandidateVerdict::NoSubstitute => {
            "is left out, because it outranks a costlier workload of its queue or is in the preemptor's own queue"
                .into()
        }
        CandidateVerdict::ShareTooLow { strategy, ours, our_share, theirs, their_share } => {
            let share = shares_apart(&[*our_share, *their_share]);
            let verb =
                if *strategy == PreemptionStrategy::LessThanInitialShare { "has only" } else { "would keep only" };
            format!(
                "fails {strategy}: {ours} would have {}, and {theirs} {verb} {}",
                share(*our_share),
                share(*their_share)
            )
        }
        CandidateVerdict::LookAheadGuard { ours, our_share, theirs, their_share } => {
            let share = shares_apart(&[*our_share, *their_share]);
            format!(
                "fails the look-ahead guard: {ours} would soon have {}, and {theirs} only {}",
                share(*our_share),
                share(*their_share)
            )
        }
    }
}
