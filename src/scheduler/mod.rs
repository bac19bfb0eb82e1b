//! Decides who is admitted and who is preempted. `docs/scheduling.md` has the rules that the comments cite.
//!
//! The scheduler keeps nothing between two cycles: it reads the state and the time, and records events. A cycle
//! ([`run_cycle`]) runs in one quota tree, and answers these questions in turn:
//!
//! | question | where it is answered |
//! | --- | --- |
//! | Which claims have their room now? | `cycle/claims.rs` |
//! | Can a boosted workload go first? | `cycle/boosts.rs` |
//! | Which workload does each ClusterQueue put forward as its *head*? | `cycle/heads.rs`, `cycle/line.rs` |
//! | For whom is room held, and who may use it meanwhile? | `cycle/overtaking.rs`, `cycle/backfill.rs` |
//! | Which flavors, and how many pods, would that workload get? | `nomination/` |
//! | **Which running workloads are its victims?** | `preemption/`: start at `find_victims` in its `mod.rs` |
//! | Which head goes first? | `cycle/order.rs` |
//! | Does a head still fit after those before it? | `cycle/turns.rs` |
//! | Which events follow? | `cycle/mod.rs` |
//!
//! The other modules decide nothing:
//!
//! - `view`, `context` and `room_limit` hold what a cycle reads, and its working copies of the usage.
//! - `pruning` skips work that cannot change a decision.
//! - `trace` notes the scheduler's steps, for explanations.
//! - `queries` tells reports what the rules say about a workload.

mod context;
mod cycle;
mod nomination;
mod preemption;
mod pruning;
mod queries;
mod room_limit;
mod trace;
mod view;

pub use cycle::run_cycle;
pub use preemption::MAX_TRIES;
pub use pruning::Pruning;
pub use queries::{
    ClaimBlockers, Examination, Exposure, ProspectiveAdmission, WaitAnomaly, reclaimable_workloads, wait_anomalies,
};
pub use trace::{
    AssignmentMode, CandidateStep, CandidateVerdict, DecisionTrace, FlavorTrial, FlavorVerdict, RecordedStep,
    TraceFocus, TraceStep, TurnOutcome,
};
