//! Decides who is admitted and who is preempted. `docs/scheduling.md` has the rules that the comments cite.
//!
//! The scheduler keeps nothing between two cycles: it reads the state and the time, and records events.
//!
//! - `cycle` picks each queue's head, orders the heads, and lets them take effect.
//! - `nomination` works out what one workload would get: its flavors, its number of pods and its victims.
//! - `preemption` chooses the victims.
//! - `pruning` and `prefilter` skip work that cannot change a decision. They hold no rule.
//! - `trace` notes the scheduler's steps, for explanations.

mod context;
mod cycle;
mod nomination;
mod preemption;
mod prefilter;
mod pruning;
mod queries;
mod trace;
mod view;

pub use cycle::run_cycle;
pub use preemption::MAX_TRIES;
pub use pruning::Pruning;
pub use queries::{
    ClaimBlockers, Examination, Exposure, ProspectiveAdmission, WaitAnomaly, could_act, examine, examine_idle,
    reclaimable_workloads, wait_anomalies, would_get,
};
pub use trace::{
    AssignmentMode, CandidateStep, CandidateVerdict, DecisionTrace, FlavorTrial, FlavorVerdict, RecordedStep,
    TraceFocus, TraceStep, TurnOutcome,
};
