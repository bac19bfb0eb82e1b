//! The objects that manifests describe, and the set of them that configures a cluster.

mod key;
mod object;
mod set;
mod specs;

pub use key::{Kind, ObjectKey};
pub use object::{Object, Spec};
pub use set::Objects;
pub use specs::{
    AdmissionFairSharing, AdmissionMode, AdmissionScope, BorrowWithinCohort, CohortSpec, Configuration,
    DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, DEFAULT_SAMPLING_INTERVAL, FairSharing, FlavorFungibility,
    FlavorPreference, FlavorQuotas, FlavorSearch, FlavorSpec, FlavorWeights, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, LevelTerms, LocalQueueSpec, PoolLevel, PoolSpec, PreemptionPolicy, PreemptionSettings,
    PreemptionStrategy, PriorityClassSpec, PriorityLevelSpec, QueueSpec, QueueingStrategy, ResourceGroup,
    ResourceQuota, ResourceSettings, ShareStrategy, StopPolicy, UsageWeight, Weighting, WorkProtection,
    WorkloadDefaults, WorkloadLimits, quotas,
};
