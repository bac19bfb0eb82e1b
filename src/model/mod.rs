//! Plain, validated data, with no I/O and no scheduling. Every other module builds on it.
//!
//! - `values`: names, quantities, durations and times.
//! - `labels`: Kubernetes' labels, selectors and taints.
//! - `objects`: what manifests describe, such as ClusterQueues and Cohorts.
//! - `workload`: what a workload asks for, and what it is given.
//! - `events`: the facts that the log records.
//! - [`parse`]: reads users' YAML and JSON into these types.

mod access;
mod events;
mod invalid;
mod labels;
mod macros;
mod objects;
pub mod parse;
mod read_back;
mod rules;
mod values;
mod workload;

pub use access::{Role, TokenBounds, TokenGrant};
pub use events::{
    AdmissionEvidence, AdmissionRule, Backfill, Cycle, Entry, Event, EventType, EvictionReason, GapCause, LapseReason,
    LevelDemand, LevelDemands, LevelLimits, LogMode, PoolRule, Preempted, PreemptionReason, ReleaseCause, RunnerUp,
    ShareChange, UpdateCause, UsageIntegral, UsageSample, VictimEvidence, VictimRule, VictimWork,
};
pub(crate) use invalid::not_one_of;
pub use invalid::{Invalid, closest, quoted};
pub use labels::{
    Affinity, LabelSelector, Labels, NodeAffinity, NodeSelector, NodeSelectorTerm, Placement, Requirement,
    SelectorOperator, Taint, TaintEffect, Toleration, TolerationOperator,
};
pub(crate) use macros::{as_string, keywords};
pub use objects::{
    AdmissionFairSharing, AdmissionMode, AdmissionScope, BorrowWithinCohort, CohortSpec, Configuration,
    DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, DEFAULT_SAMPLING_INTERVAL, FairSharing, FlavorFungibility,
    FlavorPreference, FlavorQuotas, FlavorSearch, FlavorSpec, FlavorWeights, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, Kind, LevelTerms, LocalQueueSpec, Object, ObjectKey, Objects, PoolLevel, PoolSpec,
    PreemptionPolicy, PreemptionSettings, PreemptionStrategy, PriorityClassSpec, PriorityLevelSpec, QueueSpec,
    QueueingStrategy, ResourceGroup, ResourceQuota, ResourceSettings, ShareStrategy, Spec, StopPolicy, UsageWeight,
    Weighting, WorkProtection, WorkloadDefaults, WorkloadLimits, quotas,
};
pub use rules::RulesVersion;
pub use values::{
    Actor, Amount, CohortName, DEFAULT_NAMESPACE, Figure, Figures, FlavorName, FlavorResource, LabelKey, LabelValue,
    LevelName, LocalName, LocalQueueKey, Millis, NamespaceName, Owner, PodSetName, PoolName, PriorityClassName,
    Quantity, QueueName, QuotaNodeKey, ResourceName, Seq, Time, TokenName, WorkloadKey,
};
pub use workload::{
    Admission, CommandReport, DEFAULT_GRACE_PERIOD, LeaseExpiry, OWNER_KIND_LABEL, OWNER_NAME_LABEL, Outcome, Phase,
    PodCounts, PodSet, PodSetAssignment, Submission, lease_with_margin,
};

/// Whether a field has its default value, and so is left out of the JSON.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
