//! Notes the steps of the scheduler's reasoning, for those who ask. A trace never changes a decision.

mod steps;

pub use steps::{
    AssignmentMode, CandidateStep, CandidateVerdict, FlavorTrial, FlavorVerdict, RecordedStep, TraceStep, TurnOutcome,
};

use crate::model::{Cycle, WorkloadKey};

/// The most steps that one question can make the daemon hold. Candidates are left out from half of it on.
const MAX_STEPS: usize = 200_000;

/// Collects the scheduler's steps. The default one notes nothing, and costs one branch for each step.
#[derive(Debug, Default)]
pub struct DecisionTrace {
    focus: Option<TraceFocus>,
    cycle: Cycle,
    /// Whether the workload that is being judged is in focus.
    detailed: bool,
    steps: Vec<RecordedStep>,
    truncated: bool,
}

/// Which steps to note. A field that is `None` takes in everything.
#[derive(Debug, Clone, Default)]
pub struct TraceFocus {
    /// The workload whose flavors and candidates are noted. The turns of all heads are noted in any case.
    pub workload: Option<WorkloadKey>,
    /// The only cycle of which anything is noted.
    pub cycle: Option<Cycle>,
}

impl DecisionTrace {
    /// A trace that notes the steps in focus.
    pub fn new(focus: TraceFocus) -> Self {
        Self { focus: Some(focus), ..Self::default() }
    }

    /// The steps, and whether more were left out.
    pub fn into_steps(self) -> (Vec<RecordedStep>, bool) {
        (self.steps, self.truncated)
    }

    /// Sets the cycle that the following steps belong to.
    pub(super) fn begin_cycle(&mut self, cycle: Cycle) {
        self.cycle = cycle;
    }

    /// Sets the workload that the following details are about.
    pub(super) fn begin_workload(&mut self, key: &WorkloadKey) {
        let wanted = self.focus.as_ref().and_then(|focus| focus.workload.as_ref());
        self.detailed = self.is_on() && wanted.is_none_or(|wanted| wanted == key);
    }

    /// Whether steps of the present cycle are noted.
    pub(super) fn is_on(&self) -> bool {
        let Some(focus) = &self.focus else { return false };
        self.steps.len() < MAX_STEPS && focus.cycle.is_none_or(|cycle| cycle == self.cycle)
    }

    /// Whether details of the workload that is being judged are noted.
    pub(super) fn is_detailed(&self) -> bool {
        self.detailed
    }

    /// Notes a step about the workload that is being judged.
    #[inline]
    pub(super) fn detail(&mut self, step: impl FnOnce() -> TraceStep) {
        if self.detailed {
            self.push(step());
        }
    }

    /// Notes a step of the cycle as a whole.
    #[inline]
    pub(super) fn note(&mut self, step: impl FnOnce() -> TraceStep) {
        if self.is_on() {
            self.push(step());
        }
    }

    #[cold]
    fn push(&mut self, step: TraceStep) {
        let limit = if matches!(step, TraceStep::Candidate(_)) { MAX_STEPS / 2 } else { MAX_STEPS };
        if self.steps.len() < limit {
            self.steps.push(RecordedStep { cycle: self.cycle, step });
        } else {
            self.truncated = true;
        }
    }
}
