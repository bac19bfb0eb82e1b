//! The settings of each kind of object. For Kueue's kinds, their JSON is that of Kueue's v1beta2.

mod configuration;
mod flavor;
mod fungibility;
mod pool;
mod preemption;
mod queues;
mod quota;

pub use configuration::{
    AdmissionFairSharing, Configuration, DEFAULT_SAMPLING_INTERVAL, FairSharing, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, PreemptionStrategy, ResourceSettings, ShareStrategy, UsageWeight, WorkProtection,
};
pub use flavor::{FlavorSpec, FlavorWeights};
pub use fungibility::{FlavorFungibility, FlavorPreference, FlavorSearch};
pub use pool::{DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, LevelTerms, PoolLevel, PoolSpec, PriorityLevelSpec};
pub use preemption::{BorrowWithinCohort, PreemptionPolicy, PreemptionSettings};
pub use queues::{
    AdmissionMode, AdmissionScope, LocalQueueSpec, PriorityClassSpec, QueueSpec, QueueingStrategy, StopPolicy,
    WorkloadDefaults, WorkloadLimits,
};
pub use quota::{CohortSpec, FlavorQuotas, ResourceGroup, ResourceQuota, Weighting, quotas};
