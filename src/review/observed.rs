//! What is particular to a log of Kueue's decisions: its gaps, its owners' names, and whether our rules agree.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Result, Review,
    words::{self, listed},
};
use crate::{
    model::{Admission, Event, EventType, GapCause, LogMode, Seq, Time},
    scheduler::{DecisionTrace, ProspectiveAdmission, RecordedStep, TraceFocus, would_get},
    state::WorkloadStatus,
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// A stretch in which the record may be incomplete.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Gap {
    pub from: Time,
    pub to: Time,
    pub cause: GapCause,
    pub summary: String,
}

/// What the current rules make of a decision that Kueue or an older version of the rules took.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Opinion {
    pub agrees: bool,
    pub summary: String,
}

impl Review<'_> {
    pub fn is_observed(&self) -> bool {
        self.view.latest().mode() == LogMode::Observing
    }

    fn all_of(&self, kind: EventType, from: Seq) -> impl Iterator<Item = Result<LoggedEvent>> {
        let end = if self.is_observed() { self.view.latest().seq() } else { Seq(0) };
        self.checked(self.view.find(IndexTerm::Type(kind), from..=end, Direction::OldestFirst))
    }

    /// The gaps that touch a span. One that was marked again while it lasted counts once.
    pub fn gaps(&self, from: Time, to: Time) -> Result<Vec<Gap>> {
        let mut gaps = Vec::<Gap>::new();
        for found in self.all_of(EventType::GapRecorded, Seq::FIRST) {
            let found = found?;
            let &Event::GapRecorded { since, cause } = found.event() else { continue };
            if since <= to && from <= found.time() {
                gaps.pop_if(|last| (last.from, last.cause) == (since, cause));
                let summary = words::gap(since, &found.time().whole_seconds().to_string(), cause);
                gaps.push(Gap { from: since, to: found.time(), cause, summary });
            }
        }
        Ok(gaps)
    }

    pub fn not_modelled(&self) -> Result<Vec<String>> {
        let feature = |found: LoggedEvent| match found.event() {
            Event::FeatureNotModelled { feature } => Some(feature.clone()),
            _ => None,
        };
        self.all_of(EventType::FeatureNotModelled, Seq::FIRST)
            .filter_map(|found| found.map(feature).transpose())
            .collect()
    }

    /// Judges the admitted workload or the preemptor as if its turn had come. Also gives the steps.
    pub(super) fn opinion(&self, decision: &LoggedEvent) -> Result<(Opinion, Vec<RecordedStep>)> {
        let (key, granted, victim) = match decision.event() {
            Event::WorkloadAdmitted { workload, admission, .. } => (Some(workload), Some(&**admission), None),
            Event::WorkloadPreempted(it) => (Some(&it.by), None, Some(&it.workload)),
            _ => (None, None, None),
        };
        let state = self.view.state_at(decision.entry().first.previous())?;
        let waiting =
            key.and_then(|key| state.workload(key)).filter(|workload| workload.status == WorkloadStatus::Waiting);
        let victim_runs = victim.is_none_or(|victim| state.workload(victim).is_some_and(|it| it.held().is_some()));
        let opinion =
            |agrees, words: String| Opinion { agrees, summary: format!("Kueue took this decision. {words}.") };
        let Some(workload) = waiting.filter(|_| victim_runs) else {
            return Ok((opinion(false, "The record lacks too much to judge it by fairlog's rules".into()), Vec::new()));
        };
        let (key, mut trace) = (workload.key(), DecisionTrace::new(TraceFocus::default()));
        let differs = |why: String| opinion(false, format!("fairlog's rules do not agree: {why}"));
        let ours = match state.queueing(workload) {
            (Some(queue), None) => would_get(&state, decision.time(), workload, queue.place, &mut trace),
            (_, withheld) => {
                let why = withheld.as_ref().map(words::withheld).unwrap_or_default();
                return Ok((differs(format!("they would not let {key} start, for {why}")), Vec::new()));
            }
        };
        let flavors = |admission: &Admission| {
            admission
                .usage()
                .map(|(flavor_resource, _)| flavor_resource.clone())
                .collect::<std::collections::BTreeSet<_>>()
        };
        let opinion = match (ours, victim) {
            (None, _) => differs(format!("they find no room for {key}, and nobody whom it may preempt")),
            (Some(ProspectiveAdmission { victims, .. }), Some(victim)) if victims.contains(victim) => {
                opinion(true, format!("fairlog's rules agree: they too would preempt {victim} for {key}"))
            }
            (Some(ProspectiveAdmission { victims, .. }), _) if !victims.is_empty() => {
                differs(format!("they would preempt {} for {key}", listed(victims)))
            }
            (Some(ProspectiveAdmission { admission: ours, .. }), None)
                if granted.map(flavors) == Some(flavors(&ours)) =>
            {
                opinion(true, format!("fairlog's rules agree: {key} fits on those flavors"))
            }
            (Some(ProspectiveAdmission { admission: ours, .. }), _) => {
                differs(format!("they would give {key} {}, and preempt nobody", words::usage(ours.usage())))
            }
        };
        Ok((opinion, trace.into_steps().0))
    }
}
