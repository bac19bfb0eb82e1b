//! Reads the recorder's steps: which searches for victims there were, and what each made of its candidates.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{Pair, Time, WorkloadKey},
    review::{steps, words::count},
    scheduler::{CandidateStep, CandidateVerdict, Noted, Step},
};

pub(super) struct Search<'a> {
    pub trial: bool,
    pub contested: &'a [Pair],
    pub out_of_tries: Option<u32>,
    /// Each with its last verdict.
    pub candidates: HashMap<&'a WorkloadKey, &'a CandidateStep>,
    pub victims: &'a [WorkloadKey],
}

pub(super) fn searches(steps: &[Noted]) -> Vec<Search<'_>> {
    let mut searches = Vec::<Search<'_>>::new();
    for noted in steps {
        match (&noted.step, searches.last_mut()) {
            (Step::SearchBegan { trial, contested, .. }, _) => {
                searches.push(Search {
                    trial: *trial,
                    contested,
                    out_of_tries: None,
                    candidates: HashMap::new(),
                    victims: &[],
                });
            }
            (Step::OutOfTries { tries }, Some(search)) => search.out_of_tries = Some(*tries),
            (Step::Candidate(candidate), Some(search)) => _ = search.candidates.insert(&candidate.workload, candidate),
            (Step::SearchEnded { victims }, Some(search)) => search.victims = victims,
            _ => {}
        }
    }
    searches
}

/// The holders of contested quota that came to the same verdict.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct VerdictGroup {
    pub count: usize,
    /// One of them. Of those under protection, the one whose protection ends first.
    pub example: CandidateStep,
    pub summary: String,
}

impl Search<'_> {
    /// Those that were not taken, the most telling verdict first.
    pub fn passed_over(&self) -> Vec<VerdictGroup> {
        let mut groups = BTreeMap::<u8, Vec<&CandidateStep>>::new();
        for candidate in self.candidates.values().filter(|candidate| candidate.verdict != CandidateVerdict::Taken) {
            groups.entry(kind(&candidate.verdict).0).or_default().push(candidate);
        }
        groups.into_values().filter_map(|group| VerdictGroup::new(&group)).collect()
    }
}

/// A verdict's place among the others, and what holds for all that share it.
fn kind(verdict: &CandidateVerdict) -> (u8, &'static str) {
    match verdict {
        CandidateVerdict::Protected { .. } => (0, "under the minimum run time"),
        CandidateVerdict::LookAheadGuard { .. } => (1, "kept by the look-ahead guard"),
        CandidateVerdict::ShareTooLow { .. } => (2, "on a side whose share is not high enough"),
        CandidateVerdict::Guarded => (3, "safe from a workload that borrows"),
        CandidateVerdict::ExcludedByPolicy { same_queue: false, .. } => {
            (4, "in other queues, beyond what the queue's policy allows")
        }
        CandidateVerdict::ExcludedByPolicy { .. } => (5, "in the preemptor's own queue, beyond what its policy allows"),
        CandidateVerdict::GivenBack | CandidateVerdict::Taken => {
            (6, "within reach, but not enough to make room fairly")
        }
        CandidateVerdict::Spared => (7, "considered, but not needed"),
        CandidateVerdict::Listed => (8, "not reached by the search"),
        CandidateVerdict::NotBorrowing => (9, "on a side that is within its own quota"),
    }
}

pub(super) fn protected_until(candidate: &CandidateStep) -> Option<Time> {
    match candidate.verdict {
        CandidateVerdict::Protected { until } => Some(until),
        _ => None,
    }
}

impl VerdictGroup {
    fn new(group: &[&CandidateStep]) -> Option<Self> {
        let example = *group.iter().min_by_key(|candidate| (protected_until(candidate), &candidate.workload))?;
        let (place, all) = kind(&example.verdict);
        let detail = if place < 3 || place == 4 || place == 5 {
            format!(" ({} {})", example.workload, steps::candidate(&example.verdict))
        } else {
            String::new()
        };
        Some(Self {
            count: group.len(),
            example: example.clone(),
            summary: format!("{} {all}{detail}", count(group.len(), "workload")),
        })
    }
}
