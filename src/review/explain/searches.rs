//! Reads the recorder's steps: which searches for victims there were, and what each made of its candidates.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{FlavorResource, Millis, Time, WorkloadKey},
    review::{steps, words::count},
    scheduler::{CandidateStep, CandidateVerdict, RecordedStep, TraceStep},
};

pub(super) struct Search<'a> {
    pub trial: bool,
    /// The highest cost of a candidate, in a search for cheaper victims.
    pub cost_cap: Option<Millis>,
    pub contested: &'a [FlavorResource],
    pub out_of_tries: Option<u32>,
    /// Each with its last verdict.
    pub candidates: HashMap<&'a WorkloadKey, &'a CandidateStep>,
    pub victims: &'a [WorkloadKey],
}

pub(super) fn searches(steps: &[RecordedStep]) -> Vec<Search<'_>> {
    let mut searches = Vec::<Search<'_>>::new();
    for noted in steps {
        match (&noted.step, searches.last_mut()) {
            (TraceStep::SearchBegan { trial, contested, cost_cap, .. }, _) => {
                searches.push(Search {
                    trial: *trial,
                    cost_cap: *cost_cap,
                    contested,
                    out_of_tries: None,
                    candidates: HashMap::new(),
                    victims: &[],
                });
            }
            (TraceStep::OutOfTries { tries }, Some(search)) => search.out_of_tries = Some(*tries),
            (TraceStep::Candidate(candidate), Some(search)) => {
                _ = search.candidates.insert(&candidate.workload, candidate)
            }
            (TraceStep::SearchEnded { victims }, Some(search)) => search.victims = victims,
            _ => {}
        }
    }
    searches
}

/// The holders of contested quota that came to the same verdict.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct VerdictGroup {
    pub count: usize,
    /// One of them: the one whose protection ends first, or else the cheapest.
    pub example: CandidateStep,
    pub summary: String,
}

impl Search<'_> {
    /// Those that were not taken, the most telling verdict first.
    pub fn passed_over(&self) -> Vec<VerdictGroup> {
        let mut groups = BTreeMap::<VerdictKind, Vec<&CandidateStep>>::new();
        for candidate in self.candidates.values().filter(|candidate| candidate.verdict != CandidateVerdict::Taken) {
            groups.entry(VerdictKind::of(&candidate.verdict)).or_default().push(candidate);
        }
        groups.into_values().filter_map(|group| VerdictGroup::new(&group)).collect()
    }
}

/// Verdicts that are reported together, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum VerdictKind {
    MinRunTime,
    PreemptorMustWait,
    ProtectedByLoss,
    TooCostly,
    AboveCostCap,
    LookAheadGuard,
    ShareTooLow,
    Guarded,
    ExcludedInOtherQueue,
    ExcludedInOwnQueue,
    NoSubstitute,
    NotEnough,
    Spared,
    NotReached,
    NotBorrowing,
}

impl VerdictKind {
    fn of(verdict: &CandidateVerdict) -> Self {
        match verdict {
            CandidateVerdict::Protected { .. } => Self::MinRunTime,
            CandidateVerdict::PreemptorMustWait { .. } => Self::PreemptorMustWait,
            CandidateVerdict::ProtectedByLoss { .. } => Self::ProtectedByLoss,
            CandidateVerdict::TooCostly { .. } => Self::TooCostly,
            CandidateVerdict::AboveCostCap { .. } => Self::AboveCostCap,
            CandidateVerdict::LookAheadGuard { .. } => Self::LookAheadGuard,
            CandidateVerdict::ShareTooLow { .. } => Self::ShareTooLow,
            CandidateVerdict::Guarded => Self::Guarded,
            CandidateVerdict::ExcludedByPolicy { same_queue: false, .. } => Self::ExcludedInOtherQueue,
            CandidateVerdict::ExcludedByPolicy { same_queue: true, .. } => Self::ExcludedInOwnQueue,
            CandidateVerdict::NoSubstitute => Self::NoSubstitute,
            CandidateVerdict::GivenBack | CandidateVerdict::Taken => Self::NotEnough,
            CandidateVerdict::Spared => Self::Spared,
            CandidateVerdict::Listed => Self::NotReached,
            CandidateVerdict::NotBorrowing => Self::NotBorrowing,
        }
    }

    /// What holds for all workloads with this verdict, to follow their number.
    fn description(self) -> &'static str {
        match self {
            Self::MinRunTime => "under the minimum run time",
            Self::PreemptorMustWait => "safe until the preemptor has waited long enough",
            Self::ProtectedByLoss => "protected for the work already lost",
            Self::TooCostly => "with more unsaved work than a fairer share is worth",
            Self::AboveCostCap => "that would have lost more work",
            Self::LookAheadGuard => "kept by the look-ahead guard",
            Self::ShareTooLow => "on a side whose share is not high enough",
            Self::Guarded => "safe from a workload that borrows",
            Self::ExcludedInOtherQueue => "in other queues, beyond what the queue's policy allows",
            Self::ExcludedInOwnQueue => "in the preemptor's own queue, beyond what its policy allows",
            Self::NoSubstitute => "of higher priority or in the preemptor's own queue",
            Self::NotEnough => "within reach, but not enough to make room fairly",
            Self::Spared => "considered, but not needed",
            Self::NotReached => "not reached by the search",
            Self::NotBorrowing => "on a side that is within its own quota",
        }
    }

    /// Whether one workload's verdict has figures that the description lacks.
    fn needs_example(self) -> bool {
        self < Self::NoSubstitute && self != Self::Guarded
    }
}

/// When the protection that a candidate was passed over for ends, if it is one that ends.
pub(super) fn protected_until(candidate: &CandidateStep) -> Option<Time> {
    match candidate.verdict {
        CandidateVerdict::Protected { until } | CandidateVerdict::ProtectedByLoss { until, .. } => Some(until),
        _ => None,
    }
}

fn cost(candidate: &CandidateStep) -> Option<Millis> {
    match candidate.verdict {
        CandidateVerdict::TooCostly { cost, .. } | CandidateVerdict::AboveCostCap { cost, .. } => Some(cost),
        _ => None,
    }
}

impl VerdictGroup {
    fn new(group: &[&CandidateStep]) -> Option<Self> {
        let example =
            *group.iter().min_by_key(|candidate| (protected_until(candidate), cost(candidate), &candidate.workload))?;
        let kind = VerdictKind::of(&example.verdict);
        let mut summary = format!("{} {}", count(group.len(), "workload"), kind.description());
        if kind.needs_example() {
            summary += &format!(" ({} {})", example.workload, steps::candidate(&example.verdict));
        }
        Some(Self { count: group.len(), example: example.clone(), summary })
    }
}
