//! What the scheduling rules say about a workload or a queue, for explanations and audits. Nothing here takes effect.
//!
//! Reports ask these questions here, so that none of them restates a rule and then drifts from it.

mod claim_blockers;
mod examine;
mod exposure;
mod waits;

pub use claim_blockers::ClaimBlockers;
pub use examine::{Examination, ProspectiveAdmission};
pub use exposure::{Exposure, reclaimable_workloads};
pub use waits::{WaitAnomaly, wait_anomalies};
