//! The facts that the log records, and the evidence for the decisions among them.

mod causes;
mod entry;
mod event;
mod event_type;
mod evidence;
mod pool;
mod preempted;
mod sample;
#[cfg(test)]
mod tests;

pub use causes::{EvictionReason, GapCause, LapseReason, LogMode, ReleaseCause, UpdateCause};
pub use entry::{Cycle, Entry};
pub use event::Event;
pub use event_type::EventType;
pub use evidence::{
    AdmissionEvidence, AdmissionRule, Backfill, RunnerUp, ShareChange, VictimEvidence, VictimRule, VictimWork,
};
pub use pool::{LevelDemand, LevelDemands, LevelLimits, PoolRule};
pub use preempted::{Preempted, PreemptionReason};
pub use sample::{UsageIntegral, UsageSample};
