//! Reads a trace: which searches for victims there were, and what each made of its candidates.

use std::collections::{BTreeMap, HashMap};

use crate::{
    api::{VerdictGroup, VerdictKind},
    model::{FlavorResource, Millis, Time, WorkloadKey},
    scheduler::{CandidateStep, CandidateVerdict, RecordedStep, TraceStep},
};

/// One search for victims, as a trace shows it.
pub(super) struct TracedSearch<'a> {
    /// Whether the search only ranked a flavor (rule F7).
    pub is_trial: bool,
    /// The highest cost of a candidate, in a search for cheaper victims (rule W2).
    pub cost_cap: Option<Millis>,
    /// The flavor resources in which room was needed.
    pub contested: &'a [FlavorResource],
    /// Whether rule L1 forbade the search.
    pub out_of_tries: bool,
    /// Each candidate with its last verdict.
    pub candidates: HashMap<&'a WorkloadKey, &'a CandidateStep>,
    /// Empty if the search failed.
    pub victims: &'a [WorkloadKey],
}

/// The searches among some steps, in order.
pub(super) fn searches(steps: &[RecordedStep]) -> Vec<TracedSearch<'_>> {
    let mut searches = Vec::<TracedSearch<'_>>::new();
    for recorded in steps {
        match (&recorded.step, searches.last_mut()) {
            (TraceStep::SearchBegan { trial, contested, cost_cap, .. }, _) => searches.push(TracedSearch {
                is_trial: *trial,
                cost_cap: *cost_cap,
                contested,
                out_of_tries: false,
                candidates: HashMap::new(),
                victims: &[],
            }),
            (TraceStep::OutOfTries { .. }, Some(search)) => search.out_of_tries = true,
            (TraceStep::Candidate(candidate), Some(search)) => {
                search.candidates.insert(&candidate.workload, candidate);
            }
            (TraceStep::SearchEnded { victims }, Some(search)) => search.victims = victims,
            _ => {}
        }
    }
    searches
}

impl TracedSearch<'_> {
    /// The candidates that were not taken, grouped by the reason. The most telling reason comes first.
    pub fn passed_over(&self) -> Vec<VerdictGroup> {
        let mut by_kind = BTreeMap::<VerdictKind, Vec<&CandidateStep>>::new();
        for candidate in self.candidates.values().filter(|candidate| candidate.verdict != CandidateVerdict::Taken) {
            by_kind.entry(VerdictKind::from(&candidate.verdict)).or_default().push(candidate);
        }
        by_kind.values().filter_map(|members| group(members)).collect()
    }
}

fn group(members: &[&CandidateStep]) -> Option<VerdictGroup> {
    let example = members
        .iter()
        .min_by_key(|member| (protected_until(member), cost(member), member.priority, &member.workload))?;
    Some(VerdictGroup { count: members.len(), example: (*example).clone(), summary: String::new() })
}

/// When the protection that a candidate was passed over for ends, if it is one that ends.
pub(super) fn protected_until(candidate: &CandidateStep) -> Option<Time> {
    match candidate.verdict {
        CandidateVerdict::Protected { until } | CandidateVerdict::ProtectedByLoss { until, .. } => Some(until),
        _ => None,
    }
}

/// What stopping a candidate would have cost, if it was passed over for that.
pub(super) fn cost(candidate: &CandidateStep) -> Option<Millis> {
    match candidate.verdict {
        CandidateVerdict::TooCostly { cost, .. } | CandidateVerdict::AboveCostCap { cost, .. } => Some(cost),
        _ => None,
    }
}
