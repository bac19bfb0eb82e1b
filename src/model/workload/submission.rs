//! What a workload asks for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::{
    Amount, Labels, LeaseExpiry, LocalName, LocalQueueKey, Millis, Owner, Placement, PodSetName, PriorityClassName,
    Quantity, ResourceName, WorkloadKey, is_default,
};

/// How long an evicted workload keeps its quota, unless its submission says otherwise.
pub const DEFAULT_GRACE_PERIOD: Millis = Millis::SECOND.times(30);

/// The label that names the outermost owner of a workload from Kubernetes, such as the Deployment above a Pod.
pub const OWNER_NAME_LABEL: &str = "fairlog.dev/owner-name";
/// The label that gives the kind of that owner.
pub const OWNER_KIND_LABEL: &str = "fairlog.dev/owner-kind";

/// A number of pods for each of some pod sets.
pub type PodCounts = BTreeMap<PodSetName, u32>;

/// A workload as it was submitted. A workload is a job that is given all of its quota at once, or none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submission {
    /// The workload's namespace and name.
    #[serde(rename = "workload")]
    pub key: WorkloadKey,
    /// An identifier that tells this workload from earlier and later ones of the same name.
    pub uid: Uuid,
    /// The LocalQueue to which the workload was submitted, in the workload's namespace.
    pub queue: LocalName,
    /// The priority that the submitter asked for, which overrides that of the priority class. It is not in the JSON,
    /// where an event gives the resulting priority instead, so it is `None` after reading JSON back.
    #[serde(skip)]
    pub priority: Option<i32>,
    /// The WorkloadPriorityClass from which the workload takes its priority, unless it has one of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_class_name: Option<PriorityClassName>,
    /// Whether the workload may be admitted. An inactive workload waits until it is activated.
    pub active: bool,
    /// Labels by which the workload can be found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>, required = false)]
    pub labels: Labels,
    /// Who or what the workload belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
    /// How long the workload keeps its quota after it is preempted or evicted, so that it can stop. With `null`, it
    /// keeps the quota until its owner releases it.
    pub grace_period: Option<Millis>,
    /// How often the workload's owner must renew it.
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<Millis>,
    /// What becomes of the workload if it is not renewed in time.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(required = false)]
    pub on_lease_expiry: LeaseExpiry,
    /// The owner's promise that the workload saves its work at least this often.
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint_interval: Option<Millis>,
    /// How long each run of the workload may last (rule T1).
    #[serde(skip_serializing_if = "is_default")]
    pub max_run_time: Option<Millis>,
    /// The groups of identical pods that make up the workload.
    #[schema(value_type = Vec<PodSet>)]
    pub pod_sets: Arc<[PodSet]>,
}

impl Submission {
    /// A submission with every optional field at its default.
    pub fn plain(key: WorkloadKey, uid: Uuid, queue: LocalName, pod_sets: Arc<[PodSet]>) -> Self {
        Self {
            key,
            uid,
            queue,
            priority: None,
            priority_class_name: None,
            active: true,
            labels: Labels::new(),
            owner: None,
            grace_period: Some(DEFAULT_GRACE_PERIOD),
            lease: None,
            on_lease_expiry: LeaseExpiry::Finish,
            checkpoint_interval: None,
            max_run_time: None,
            pod_sets,
        }
    }

    /// The full name of the LocalQueue to which the workload was submitted.
    pub fn local_queue(&self) -> LocalQueueKey {
        LocalQueueKey::new(self.key.namespace(), &self.queue)
    }

    /// Whether the workload came from a Kubernetes cluster, rather than from a client of fairlog's API.
    ///
    /// The log has no field for this, so the grace period tells. A workload from Kubernetes has none, because it holds
    /// its quota until its last pod is gone. The API gives every workload one, so no client can pass for a Kubernetes job.
    pub fn is_from_kubernetes(&self) -> bool {
        self.grace_period.is_none()
    }

    /// The names by which people know the workload's job: its owner's, and that of the outermost owner if it differs.
    pub fn owner_names(&self) -> impl Iterator<Item = &str> {
        let own = self.owner.as_ref().map(Owner::name);
        let outermost = self.labels.get(OWNER_NAME_LABEL).map(|name| name.as_str());
        own.into_iter().chain(outermost.filter(|name| Some(*name) != own))
    }

    /// A number that is the same for run-time limits between the same two powers of two (rule P3).
    pub fn run_time_class(&self) -> Option<u32> {
        self.max_run_time.and_then(|limit| limit.0.checked_ilog2())
    }

    /// Whether two submissions are the same but for their uids.
    pub fn same_body(&self, other: &Self) -> bool {
        *self == Self { uid: self.uid, ..other.clone() }
    }

    /// How many pods each pod set asks for.
    pub fn pod_counts(&self) -> PodCounts {
        self.pod_sets.iter().map(|pod_set| (pod_set.name.clone(), pod_set.count)).collect()
    }

    /// The same submission with other numbers of pods. A `minCount` is lowered with its count.
    pub fn resized(&self, counts: &PodCounts) -> Self {
        let pod_sets = self.pod_sets.iter().map(|pod_set| {
            let count = counts.get(&pod_set.name).copied().unwrap_or(pod_set.count);
            let min_count = pod_set.min_count.map(|min| min.min(count)).filter(|min| *min > 0);
            PodSet { count, min_count, ..pod_set.clone() }
        });
        Self { pod_sets: pod_sets.collect(), ..self.clone() }
    }

    /// What all the workload's pods ask for together.
    pub fn total_requests(&self) -> BTreeMap<ResourceName, Amount> {
        PodSet::total_requests(&self.pod_sets)
    }
}

/// How long the daemon waits for the renewal of a lease. The extra quarter gives the owner time to stop its job once
/// the lease has run out.
pub fn lease_with_margin(lease: Millis) -> Duration {
    lease.duration() * 5 / 4
}

/// A group of identical pods within a workload. A pod is one unit of work that runs on one machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSet {
    /// The name of the pod set within its workload.
    #[schema(required = false)]
    pub name: PodSetName,
    /// The number of pods.
    #[schema(required = false)]
    pub count: u32,
    /// The fewest pods with which the workload can run. If it is set, the workload may be admitted with fewer than
    /// `count`.
    #[serde(skip_serializing_if = "is_default")]
    pub min_count: Option<u32>,
    /// The resources that each pod needs, in order of name.
    #[serde(serialize_with = "as_quantities", deserialize_with = "from_quantities")]
    #[schema(value_type = BTreeMap<String, Quantity>, required = false)]
    pub requests: Vec<(ResourceName, Amount)>,
    /// Which machines the pods can run on.
    #[serde(flatten)]
    pub placement: Placement,
}

impl PodSet {
    /// The fewest pods with which the pod set can run.
    pub fn min_pods(&self) -> u32 {
        self.min_count.unwrap_or(self.count)
    }

    /// What all the pods of some pod sets ask for together.
    pub fn total_requests(pod_sets: &[Self]) -> BTreeMap<ResourceName, Amount> {
        let mut total = BTreeMap::<_, Amount>::new();
        for pod_set in pod_sets {
            for (resource, per_pod) in &pod_set.requests {
                let sum = total.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(per_pod.saturating_mul(pod_set.count.into()));
            }
        }
        total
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
