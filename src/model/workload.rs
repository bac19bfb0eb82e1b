//! What a workload asks for, and what it is given.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Amount, FlavorName, FlavorResource, Invalid, Labels, LocalName, LocalQueueKey, Millis, Owner, Placement,
    PodSetName, PriorityClassName, Quantity, QueueName, ResourceName, WorkloadKey, is_default, keywords,
};

/// A workload as it was submitted. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submission {
    #[serde(rename = "workload")]
    pub key: WorkloadKey,
    pub uid: Uuid,
    /// A LocalQueue of the workload's namespace.
    pub queue: LocalName,
    /// The priority that was asked for, if any. It goes before that of the class.
    #[serde(skip)]
    pub priority: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority_class_name: Option<PriorityClassName>,
    pub active: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>, required = false)]
    pub labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
    /// How long it keeps its quota once evicted. Without a limit, it waits for its owner's release.
    pub grace_period: Option<Millis>,
    /// It ends unless its owner renews it this often.
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<Millis>,
    /// Its owner's promise that it saves its work at least this often.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_interval: Option<Millis>,
    #[schema(value_type = Vec<PodSet>)]
    pub pod_sets: Arc<[PodSet]>,
}

pub const DEFAULT_GRACE_PERIOD: Millis = Millis::SECOND.times(30);

/// How long the daemon waits for a renewal. The last fifth is the owner's, to stop its job once the lease has run out.
pub fn lease_with_margin(lease: Millis) -> std::time::Duration {
    lease.duration() * 5 / 4
}

impl Submission {
    /// With every optional field at its default.
    pub fn plain(key: WorkloadKey, uid: Uuid, queue: LocalName, pod_sets: Arc<[PodSet]>) -> Self {
        let (labels, grace_period) = (Labels::new(), Some(DEFAULT_GRACE_PERIOD));
        Self {
            key,
            uid,
            queue,
            priority: None,
            priority_class_name: None,
            active: true,
            labels,
            owner: None,
            grace_period,
            lease: None,
            checkpoint_interval: None,
            pod_sets,
        }
    }

    pub fn local_queue(&self) -> LocalQueueKey {
        LocalQueueKey::new(self.key.namespace(), &self.queue)
    }

    /// Whether two submissions are the same but for their uids.
    pub fn same_body(&self, other: &Self) -> bool {
        *self == Self { uid: self.uid, ..other.clone() }
    }

    /// What all its pods ask for together.
    pub fn total_requests(&self) -> BTreeMap<ResourceName, Amount> {
        let mut total = BTreeMap::<_, Amount>::new();
        for pod_set in self.pod_sets.iter() {
            for (resource, per_pod) in &pod_set.requests {
                let sum = total.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(per_pod.saturating_mul(pod_set.count.into()));
            }
        }
        total
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSet {
    #[schema(required = false)]
    pub name: PodSetName,
    #[schema(required = false)]
    pub count: u32,
    /// The fewest pods with which it can run. It allows partial admission.
    #[serde(skip_serializing_if = "is_default")]
    pub min_count: Option<u32>,
    /// For each pod, in order of name.
    #[serde(serialize_with = "as_quantities", deserialize_with = "from_quantities")]
    #[schema(value_type = BTreeMap<String, Quantity>, required = false)]
    pub requests: Vec<(ResourceName, Amount)>,
    #[serde(flatten)]
    pub placement: Placement,
}

impl PodSet {
    /// The fewest pods with which it can run.
    pub fn fewest(&self) -> u32 {
        self.min_count.unwrap_or(self.count)
    }

    /// A pod set named `main` that can run anywhere.
    pub fn simple(count: u32, mut requests: Vec<(ResourceName, Amount)>) -> Self {
        requests.sort();
        Self { name: PodSetName::trusted("main"), count, min_count: None, requests, placement: Placement::default() }
    }
}

fn as_quantities<S: Serializer>(amounts: &[(ResourceName, Amount)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(amounts.iter().map(|(resource, amount)| (resource, Quantity::of(resource, *amount))))
}

fn from_quantities<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(ResourceName, Amount)>, D::Error> {
    let quantities = BTreeMap::<ResourceName, Quantity>::deserialize(deserializer)?;
    Ok(quantities.iter().map(|(resource, quantity)| (resource.clone(), quantity.amount(resource))).collect())
}

/// The quota that a workload holds or claims.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    pub cluster_queue: QueueName,
    #[schema(value_type = Vec<PodSetAssignmentJson>)]
    pub pod_sets: Vec<PodSetAssignment>,
}

impl Admission {
    /// The usage of each pod set in turn. A pair can come more than once.
    pub fn usage(&self) -> impl Iterator<Item = &(FlavorResource, Amount)> {
        self.pod_sets.iter().flat_map(|pod_set| &pod_set.usage)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "PodSetAssignmentJson", try_from = "PodSetAssignmentJson")]
pub struct PodSetAssignment {
    pub name: PodSetName,
    pub count: u32,
    /// For all its pods together.
    pub usage: SmallVec<[(FlavorResource, Amount); 1]>,
}

/// The flavors and the number of pods that a pod set was given.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = PodSetAssignment)]
struct PodSetAssignmentJson {
    name: PodSetName,
    count: u32,
    flavors: BTreeMap<ResourceName, FlavorName>,
    resource_usage: BTreeMap<ResourceName, Quantity>,
}

impl From<PodSetAssignment> for PodSetAssignmentJson {
    fn from(PodSetAssignment { name, count, usage }: PodSetAssignment) -> Self {
        let quantity = |(flavor_resource, amount): &(FlavorResource, Amount)| {
            (flavor_resource.resource.clone(), Quantity::of(&flavor_resource.resource, *amount))
        };
        Self {
            name,
            count,
            flavors: usage
                .iter()
                .map(|(flavor_resource, _)| (flavor_resource.resource.clone(), flavor_resource.flavor.clone()))
                .collect(),
            resource_usage: usage.iter().map(quantity).collect(),
        }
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

keywords!(Phase { Pending, Admitted, Stopping, Finished });
keywords!(
    /// How a workload ended.
    #[derive(Default)]
    Outcome { #[default] Succeeded, Failed, Deleted, LeaseExpired }
);
