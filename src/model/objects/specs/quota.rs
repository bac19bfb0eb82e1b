//! The quota and the weight that both ClusterQueues and Cohorts have (rule M4), and the spec of a Cohort.

use serde::Serialize;

use crate::model::{CohortName, FlavorName, FlavorResource, Quantity, ResourceName, is_default};

/// A group of ClusterQueues and other Cohorts that lend each other their unused quota.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CohortSpec {
    /// The Cohort above this one. The root of a quota tree has none.
    #[serde(skip_serializing_if = "is_default")]
    pub parent_name: Option<CohortName>,
    /// The quota that the Cohort has in addition to that of its children.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_groups: Vec<ResourceGroup>,
    /// The Cohort's weight beside its siblings.
    pub fair_sharing: Weighting,
}

/// Resources that a pod set must take from one flavor, such as the CPUs and the memory of a machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceGroup {
    /// The resources of the group.
    pub covered_resources: Vec<ResourceName>,
    /// The quota in each flavor, in the order in which the flavors are tried.
    pub flavors: Vec<FlavorQuotas>,
}

/// The quota in one flavor for each resource of a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FlavorQuotas {
    /// The name of the flavor.
    pub name: FlavorName,
    /// The quota of each resource, in the order of the group's covered resources.
    pub resources: Vec<ResourceQuota>,
}

/// The quota of one flavor resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceQuota {
    /// The name of the resource.
    pub name: ResourceName,
    /// How much the quota node owns.
    pub nominal_quota: Quantity,
    /// The most that the quota node may use beyond its own quota. Without it, there is no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_limit: Option<Quantity>,
    /// The most of the quota node's quota that others may use. Without it, there is no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub lending_limit: Option<Quantity>,
}

/// Every flavor resource that the groups list, with its quota.
pub fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (FlavorResource, &ResourceQuota)> {
    groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| {
        flavor
            .resources
            .iter()
            .map(|quota| (FlavorResource { flavor: flavor.name.clone(), resource: quota.name.clone() }, quota))
    })
}

/// The `fairSharing` block of a ClusterQueue, a Cohort or a LocalQueue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Weighting {
    /// How much the object deserves beside its siblings. Its share, or a LocalQueue's usage, is divided by this.
    pub weight: Quantity,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { weight: Quantity::ONE }
    }
}
