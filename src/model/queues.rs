//! The specs of flavors, cohorts and queues (rules M3 to M6). Their JSON is that of Kueue's v1beta2.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    CohortName, FlavorName, FlavorResource, LabelSelector, Labels, Millis, Quantity, QueueName, ResourceName, Taint,
    Toleration, Weighting, is_default, keywords,
};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub node_labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub node_taints: Vec<Taint>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: FlavorWeights,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorWeights {
    pub resource_weights: BTreeMap<ResourceName, Quantity>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<ResourceName>,
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FlavorQuotas {
    pub name: FlavorName,
    /// In the order of the group's covered resources.
    pub resources: Vec<ResourceQuota>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceQuota {
    pub name: ResourceName,
    pub nominal_quota: Quantity,
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_limit: Option<Quantity>,
    #[serde(skip_serializing_if = "is_default")]
    pub lending_limit: Option<Quantity>,
}

/// Every pair that the groups list, with its quota.
pub fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (FlavorResource, &ResourceQuota)> {
    groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| {
        flavor
            .resources
            .iter()
            .map(|quota| (FlavorResource { flavor: flavor.name.clone(), resource: quota.name.clone() }, quota))
    })
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CohortSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub parent_name: Option<CohortName>,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_groups: Vec<ResourceGroup>,
    pub fair_sharing: Weighting,
}

keywords!(
    #[derive(Default)]
    QueueingStrategy {
        #[default]
        BestEffortFIFO,
        StrictFIFO
    }
);
keywords!(
    #[derive(Default)]
    StopPolicy {
        #[default]
        None,
        Hold,
        HoldAndDrain
    }
);
keywords!(
    /// Which workloads may be victims (rule V2).
    #[derive(Default)]
    PreemptionPolicy { #[default] Never, LowerPriority, LowerOrNewerEqualPriority, Any }
);
keywords!(FlavorSearch { MayStopSearch, TryNextFlavor });
keywords!(FlavorPreference { BorrowingOverPreemption, PreemptionOverBorrowing });
keywords!(AdmissionMode { UsageBasedAdmissionFairSharing, NoAdmissionFairSharing });

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    #[serde(skip_serializing_if = "is_default")]
    pub cohort_name: Option<CohortName>,
    /// Without one, the queue serves no namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_groups: Vec<ResourceGroup>,
    pub fair_sharing: Weighting,
    pub queueing_strategy: QueueingStrategy,
    pub preemption: Preemption,
    pub flavor_fungibility: FlavorFungibility,
    pub stop_policy: StopPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub admission_scope: Option<AdmissionScope>,
    #[serde(skip_serializing_if = "is_default")]
    pub workload_defaults: WorkloadDefaults,
}

/// What holds for a ClusterQueue's workloads where their submissions are silent. Kueue has no such field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadDefaults {
    /// The longest time for which a workload runs without saving its work (rule W1).
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_interval: Option<Millis>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    pub within_cluster_queue: PreemptionPolicy,
    pub reclaim_within_cohort: PreemptionPolicy,
    pub borrow_within_cohort: BorrowWithinCohort,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BorrowWithinCohort {
    pub policy: PreemptionPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub max_priority_threshold: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorFungibility {
    pub when_can_borrow: FlavorSearch,
    pub when_can_preempt: FlavorSearch,
    #[serde(skip_serializing_if = "is_default")]
    pub preference: Option<FlavorPreference>,
}

impl Default for FlavorFungibility {
    fn default() -> Self {
        Self {
            when_can_borrow: FlavorSearch::MayStopSearch,
            when_can_preempt: FlavorSearch::TryNextFlavor,
            preference: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionScope {
    pub admission_mode: AdmissionMode,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueSpec {
    pub cluster_queue: QueueName,
    pub stop_policy: StopPolicy,
    pub fair_sharing: Weighting,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PriorityClassSpec {
    pub value: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
}
