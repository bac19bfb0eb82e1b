//! The quota that a workload is given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use crate::model::{
    Amount, FlavorName, FlavorResource, Invalid, PodCounts, PodSetName, Quantity, QueueName, ResourceName,
};

/// The quota that a workload holds, or that is set aside for it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// The ClusterQueue to which the quota is charged.
    pub cluster_queue: QueueName,
    /// What each of the workload's pod sets was given.
    #[schema(value_type = Vec<PodSetAssignmentJson>)]
    pub pod_sets: Vec<PodSetAssignment>,
}

impl Admission {
    /// The usage of each pod set in turn. A flavor resource comes once for each pod set that uses it.
    pub fn usage(&self) -> impl Iterator<Item = &(FlavorResource, Amount)> {
        self.pod_sets.iter().flat_map(|pod_set| &pod_set.usage)
    }

    /// The same admission with at most these numbers of pods. A pod set's usage falls in proportion to its pods.
    pub fn shrunk_to(&self, counts: &PodCounts) -> Self {
        let mut shrunk = self.clone();
        for pod_set in &mut shrunk.pod_sets {
            let Some(&count) = counts.get(&pod_set.name).filter(|count| **count < pod_set.count) else { continue };
            for (_, amount) in &mut pod_set.usage {
                *amount = *amount / Amount::from(pod_set.count) * Amount::from(count);
            }
            pod_set.count = count;
        }
        shrunk
    }
}

/// The flavors and the number of pods that a pod set was given.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "PodSetAssignmentJson", try_from = "PodSetAssignmentJson")]
pub struct PodSetAssignment {
    /// The name of the pod set.
    pub name: PodSetName,
    /// The number of pods, which is below the number asked for after a partial admission.
    pub count: u32,
    /// What all the pods use together of each flavor resource.
    pub usage: SmallVec<[(FlavorResource, Amount); 1]>,
}

/// The flavors and the number of pods that a pod set was given.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = PodSetAssignment)]
struct PodSetAssignmentJson {
    /// The name of the pod set.
    name: PodSetName,
    /// The number of pods that may run. It can be below the number asked for if the pod set has a `minCount`.
    count: u32,
    /// The flavor, or kind of machine, that was chosen for each resource.
    flavors: BTreeMap<ResourceName, FlavorName>,
    /// What all the pods use together of each resource.
    resource_usage: BTreeMap<ResourceName, Quantity>,
}

impl From<PodSetAssignment> for PodSetAssignmentJson {
    fn from(PodSetAssignment { name, count, usage }: PodSetAssignment) -> Self {
        let mut flavors = BTreeMap::new();
        let mut resource_usage = BTreeMap::new();
        for (FlavorResource { flavor, resource }, amount) in usage {
            resource_usage.insert(resource.clone(), Quantity::of(&resource, amount));
            flavors.insert(resource, flavor);
        }
        Self { name, count, flavors, resource_usage }
    }
}

impl TryFrom<PodSetAssignmentJson> for PodSetAssignment {
    type Error = Invalid;

    /// The usage comes back in order of resource name, because the JSON keeps no other order.
    fn try_from(mut json: PodSetAssignmentJson) -> Result<Self, Invalid> {
        let mut usage = SmallVec::new();
        for (resource, quantity) in json.resource_usage {
            let Some(flavor) = json.flavors.remove(&resource) else {
                return Err(Invalid(format!("the pod set {} uses {resource}, but has no flavor for it", json.name)));
            };
            let amount = quantity.amount(&resource);
            usage.push((FlavorResource { flavor, resource }, amount));
        }
        Ok(Self { name: json.name, count: json.count, usage })
    }
}
