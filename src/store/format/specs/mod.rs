//! The stored form of objects' specs and of pod sets' placements: JSON, with Kubernetes' field names.
//!
//! These types belong to the store, so renaming a field of the model changes no stored byte. Entries of every version
//! use them. A field may only be added, as an optional one. An unknown field is an error, and is never passed over.

mod convert;

use std::{collections::BTreeMap, sync::Arc};

use bincode::{Decode, Encode};
use convert::{
    Emptiable, Loaded, StoredAs, UnlessDefault, stored_as, stored_enums, stored_names, stored_structs, stored_unchanged,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Undecodable, v1::stored_keywords};
use crate::model::{self, Kind, Spec, is_default};

type Labels = BTreeMap<String, String>;

/// The JSON in which a spec is stored.
pub fn spec_to_json(spec: &Spec) -> String {
    match spec {
        Spec::Configuration(spec) => to_json::<Configuration, _>(&**spec),
        Spec::Namespace(labels) => to_json::<Labels, _>(&**labels),
        Spec::ResourceFlavor(spec) => to_json::<FlavorSpec, _>(&**spec),
        Spec::WorkloadPriorityClass(spec) => to_json::<PriorityClassSpec, _>(&**spec),
        Spec::Cohort(spec) => to_json::<CohortSpec, _>(&**spec),
        Spec::ClusterQueue(spec) => to_json::<QueueSpec, _>(&**spec),
        Spec::LocalQueue(spec) => to_json::<LocalQueueSpec, _>(&**spec),
        Spec::ConcurrencyPool(spec) => to_json::<PoolSpec, _>(&**spec),
        Spec::PriorityLevelConfiguration(spec) => to_json::<PriorityLevelSpec, _>(&**spec),
    }
}

/// Reads the stored spec of an object of the given kind.
pub fn spec_from_json(kind: Kind, json: &str) -> Loaded<Spec> {
    Ok(match kind {
        Kind::Configuration => Spec::Configuration(Arc::new(from_json::<Configuration, _>(json)?)),
        Kind::Namespace => Spec::Namespace(Arc::new(from_json::<Labels, _>(json)?)),
        Kind::ResourceFlavor => Spec::ResourceFlavor(Arc::new(from_json::<FlavorSpec, _>(json)?)),
        Kind::WorkloadPriorityClass => Spec::WorkloadPriorityClass(Arc::new(from_json::<PriorityClassSpec, _>(json)?)),
        Kind::Cohort => Spec::Cohort(Arc::new(from_json::<CohortSpec, _>(json)?)),
        Kind::ClusterQueue => Spec::ClusterQueue(Arc::new(from_json::<QueueSpec, _>(json)?)),
        Kind::LocalQueue => Spec::LocalQueue(Arc::new(from_json::<LocalQueueSpec, _>(json)?)),
        Kind::ConcurrencyPool => Spec::ConcurrencyPool(Arc::new(from_json::<PoolSpec, _>(json)?)),
        Kind::PriorityLevelConfiguration => {
            Spec::PriorityLevelConfiguration(Arc::new(from_json::<PriorityLevelSpec, _>(json)?))
        }
    })
}

/// The JSON in which a pod set's node selector, tolerations and affinity are stored.
pub fn placement_to_json(placement: &model::Placement) -> String {
    to_json::<Placement, _>(placement)
}

/// Reads a stored placement.
pub fn placement_from_json(json: &str) -> Loaded<model::Placement> {
    from_json::<Placement, _>(json)
}

fn to_json<S: StoredAs<M> + Serialize, M>(value: &M) -> String {
    serde_json::to_string(&S::store(value)).expect("stored maps have strings for keys")
}

fn from_json<S: StoredAs<M> + DeserializeOwned, M>(json: &str) -> Loaded<M> {
    serde_json::from_str::<S>(json).map_err(unreadable)?.load()
}

fn unreadable(cause: impl std::fmt::Display) -> Undecodable {
    Undecodable::Malformed(format!("a stored spec cannot be read ({cause})"))
}

stored_unchanged!(bool, i32, i64, u32, String);
stored_names!(CohortName, FlavorName, LabelKey, LabelValue, LevelName, QueueName, ResourceName);
stored_as!(String: model::Quantity, model::Millis, model::Time; ToString::to_string, |text| text.parse().map_err(unreadable));
stored_as!(f64: model::UsageWeight; |weight| weight.0, |number| Ok(model::UsageWeight(number)));

stored_enums! {
    AdmissionMode { UsageBasedAdmissionFairSharing, NoAdmissionFairSharing }
    FlavorPreference { BorrowingOverPreemption, PreemptionOverBorrowing }
    FlavorSearch { MayStopSearch, TryNextFlavor }
    PreemptionPolicy { Never, LowerPriority, LowerOrNewerEqualPriority, Any }
    PreemptionStrategy { LessThanOrEqualToFinalShare, LessThanInitialShare }
    QueueingStrategy { BestEffortFIFO, StrictFIFO }
    SelectorOperator { In, NotIn, Exists, DoesNotExist, Gt, Lt }
    ShareStrategy { Borrowing, HistoricalBorrowing }
    StopPolicy { None, Hold, HoldAndDrain }
    TaintEffect { NoSchedule, NoExecute, PreferNoSchedule }
    TolerationOperator { Equal, Exists, Lt, Gt }
}

stored_structs! {
    Configuration {} optional {
        fair_sharing: Option<FairSharing>,
        work_protection: Option<WorkProtection>,
        admission_fair_sharing: Option<AdmissionFairSharing>,
        overtaking_limit: Option<String>,
        resources: UnlessDefault<ResourceSettings>,
        feature_gates: BTreeMap<String, bool>
    };
    FairSharing { preemption_strategies: Vec<PreemptionStrategy>, strategy: ShareStrategy } optional {
        min_admit_duration: Option<String>,
        historical_borrowing: UnlessDefault<HistoricalBorrowing>
    };
    HistoricalBorrowing {} optional {
        borrowing_half_life_time: Option<String>,
        borrowing_sampling_interval: Option<String>,
        preemption_projection_horizon: Option<String>,
        present_weight: Option<f64>
    };
    WorkProtection {} optional {
        enable: Option<bool>,
        lost_work_allowance: Option<String>,
        preemption_delay: Option<String>,
        hold_after: Option<String>
    };
    AdmissionFairSharing { usage_half_life_time: String, usage_sampling_interval: String } optional {
        resource_weights: BTreeMap<String, f64>
    };
    ResourceSettings { exclude_resource_prefixes: Vec<String> };

    FlavorSpec {} optional {
        node_labels: Labels,
        node_taints: Vec<Taint>,
        tolerations: Vec<Toleration>,
        fair_sharing: UnlessDefault<FlavorWeights>,
        drain_from: Option<String>
    };
    FlavorWeights { resource_weights: BTreeMap<String, String> };
    PriorityClassSpec { value: i32 } optional { description: String };

    CohortSpec { fair_sharing: Weighting } optional { parent_name: Option<String>, resource_groups: Vec<ResourceGroup> };
    QueueSpec {
        fair_sharing: Weighting,
        queueing_strategy: QueueingStrategy,
        preemption: PreemptionSettings,
        flavor_fungibility: FlavorFungibility,
        stop_policy: StopPolicy
    } optional {
        cohort_name: Option<String>,
        namespace_selector: Option<LabelSelector>,
        resource_groups: Vec<ResourceGroup>,
        admission_scope: Option<AdmissionScope>,
        workload_defaults: UnlessDefault<WorkloadDefaults>,
        workload_limits: UnlessDefault<WorkloadLimits>,
        overtaking_limit: Option<String>,
        handed_over: UnlessDefault<bool>
    };
    LocalQueueSpec { cluster_queue: String, stop_policy: StopPolicy, fair_sharing: Weighting } optional {
        usage_limit: UnlessDefault<BTreeMap<String, String>>
    };
    Weighting { weight: String };
    ResourceGroup { covered_resources: Vec<String>, flavors: Vec<FlavorQuotas> };
    FlavorQuotas { name: String, resources: Vec<ResourceQuota> };
    ResourceQuota { name: String, nominal_quota: String } optional {
        borrowing_limit: Option<String>,
        lending_limit: Option<String>
    };
    PreemptionSettings {
        within_cluster_queue: PreemptionPolicy,
        reclaim_within_cohort: PreemptionPolicy,
        borrow_within_cohort: BorrowWithinCohort
    };
    BorrowWithinCohort { policy: PreemptionPolicy } optional { max_priority_threshold: Option<i32> };
    FlavorFungibility { when_can_borrow: FlavorSearch, when_can_preempt: FlavorSearch } optional {
        preference: Option<FlavorPreference>
    };
    AdmissionScope { admission_mode: AdmissionMode };
    WorkloadDefaults {} optional { checkpoint_interval: Option<String>, max_run_time: Option<String> };
    WorkloadLimits {} optional { max_run_time: Option<String> };

    LabelSelector {} optional { match_labels: Labels, match_expressions: Vec<Requirement> };
    Requirement { key: String, operator: SelectorOperator } optional { values: Vec<String> };
    Taint { key: String, effect: TaintEffect } optional { value: String };
    Toleration { operator: TolerationOperator } optional {
        key: Option<String>,
        value: String,
        effect: Option<TaintEffect>,
        toleration_seconds: Option<i64>
    };
    Placement {} optional { node_selector: Labels, tolerations: Vec<Toleration>, affinity: Option<Affinity> };
    Affinity { node_affinity: NodeAffinity };
    NodeAffinity { #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")] required: NodeSelector };
    NodeSelector { node_selector_terms: Vec<NodeSelectorTerm> };
    NodeSelectorTerm { match_expressions: Vec<Requirement> };

    PoolSpec { seats: u32 } optional { levels: Vec<PoolLevel> };
    LevelTerms { nominal_concurrency_shares: u32, lendable_percent: u32, weight: u32 } optional {
        borrowing_limit_percent: Option<u32>
    };
}

/// A level of a concurrency pool, with its terms beside its name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PoolLevel {
    name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    exempt: bool,
    #[serde(flatten)]
    terms: LevelTerms,
}

stored_as!(
    PoolLevel: model::PoolLevel;
    |level| Self { name: level.name.to_string(), exempt: level.exempt, terms: LevelTerms::store(&level.terms) },
    |level| Ok(model::PoolLevel { name: level.name.load()?, exempt: level.exempt, terms: level.terms.load()? })
);

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum PriorityLevelSpec {
    Limited { limited: LevelTerms },
    Exempt { exempt: LevelTerms },
}

stored_as!(
    PriorityLevelSpec: model::PriorityLevelSpec;
    |spec| match spec {
        model::PriorityLevelSpec::Limited { limited } => Self::Limited { limited: LevelTerms::store(limited) },
        model::PriorityLevelSpec::Exempt { exempt } => Self::Exempt { exempt: LevelTerms::store(exempt) },
    },
    |spec| Ok(match spec {
        Self::Limited { limited } => model::PriorityLevelSpec::Limited { limited: limited.load()? },
        Self::Exempt { exempt } => model::PriorityLevelSpec::Exempt { exempt: exempt.load()? },
    })
);
