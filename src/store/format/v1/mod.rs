//! An entry of version 1. These types never change, and golden bytes pin them. Their serde form is that of an export.
//!
//! Version 2 still uses most of them, so those also convert to and from the model's types.

mod events;

use std::{borrow::Cow, sync::Arc};

use bincode::{BorrowDecode, Decode, Encode};
pub use events::{Event, Preempted, Wide};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Undecodable, json, specs};
use crate::model::{
    self, CohortName, Figure, FlavorName, LabelKey, LabelValue, LocalName, Millis, Owner, Placement, PodSetName,
    PriorityClassName, QueueName, ResourceName, WorkloadKey,
};

/// A stored copy of one of the model's keyword enums, whose order is then free to change.
macro_rules! stored_keywords {
    ($($type:ident { $($variant:ident),+ })+) => {$(
        #[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
        #[allow(clippy::enum_variant_names, reason = "the names are the model's")]
        pub enum $type { $($variant),+ }

        impl From<model::$type> for $type {
            fn from(value: model::$type) -> Self {
                match value { $(model::$type::$variant => Self::$variant),+ }
            }
        }

        impl From<$type> for model::$type {
            fn from(value: $type) -> Self {
                match value { $($type::$variant => Self::$variant),+ }
            }
        }
    )+};
}

pub(super) use stored_keywords;

stored_keywords! {
    LogMode { Scheduling, Observing }
    Kind {
        Configuration, Namespace, ResourceFlavor, WorkloadPriorityClass, Cohort, ClusterQueue, LocalQueue,
        ConcurrencyPool, PriorityLevelConfiguration
    }
    PoolRule { PL4, PL5, PL6, PL7 }
    Outcome { Succeeded, Failed, Deleted, LeaseExpired }
    Role { Viewer, Submitter, Admin }
    UpdateCause { Owner, PriorityClassChanged }
    ReleaseCause { Owner, GracePeriodEnded }
    EvictionReason { ClusterQueueStopped, LocalQueueStopped, Deactivated, Other }
    GapCause { FilledIn, Downtime, Disconnected }
    PreemptionReason { InClusterQueue, InCohortReclamation, InCohortReclaimWhileBorrowing, InCohortFairSharing, Other }
    AdmissionRule { Fit, ClaimServed, Preemption, RoomComing }
    VictimRule {
        WithinClusterQueue, WithinNominalQuota, WithinSubtreeQuota, Outranked, LessThanOrEqualToFinalShare,
        LessThanInitialShare
    }
}

#[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
pub enum LapseReason {
    NotQueued,
    FlavorRemoved,
    QuotaGone,
}

/// The start of an entry of any version, which is enough to find the entry and to pick its decoder.
#[derive(Encode, Decode, Serialize, Deserialize)]
pub struct Header {
    #[serde(rename = "format")]
    pub version: u8,
    pub first: u64,
    pub count: u64,
    #[serde(with = "json::time")]
    pub time: i64,
}

/// An entry of version 1.
pub type Entry<'a> = EntryOf<'a, Event<'a>>;

/// An entry whose events are of the type `E`. Each event comes with its cycle.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a, E: Deserialize<'de>"), rename_all = "camelCase")]
pub struct EntryOf<'a, E> {
    #[serde(flatten)]
    pub header: Header,
    pub source_time: Option<i64>,
    pub actor: &'a str,
    pub message: Option<&'a str>,
    pub rules: u32,
    pub events: Vec<(u32, E)>,
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct Object<'a> {
    kind: Kind,
    name: &'a str,
    #[serde(with = "json::embedded")]
    spec: Cow<'a, str>,
}

impl<'a> From<&'a model::Object> for Object<'a> {
    fn from(object: &'a model::Object) -> Self {
        Self { kind: object.key.kind.into(), name: &object.key.name, spec: specs::spec_to_json(&object.spec).into() }
    }
}

impl TryFrom<Object<'_>> for model::Object {
    type Error = Undecodable;

    fn try_from(Object { kind, name, spec }: Object<'_>) -> Result<Self, Undecodable> {
        let key = model::ObjectKey { kind: kind.into(), name: name.into() };
        Ok(Self { spec: specs::spec_from_json(key.kind, &spec)?, key })
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct Submission<'a> {
    key: &'a str,
    #[serde(with = "hex")]
    uid: [u8; 16],
    queue: &'a str,
    priority: Option<i32>,
    priority_class: Option<&'a str>,
    active: bool,
    labels: Vec<(&'a str, &'a str)>,
    owner: Option<&'a str>,
    grace_period: Option<i64>,
    lease: Option<i64>,
    pod_sets: Vec<PodSet<'a>>,
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct PodSet<'a> {
    name: &'a str,
    count: u32,
    min_count: Option<u32>,
    requests: Vec<(&'a str, i64)>,
    placement: Option<Cow<'a, str>>,
}

impl<'a> From<&'a model::PodSet> for PodSet<'a> {
    fn from(pod_set: &'a model::PodSet) -> Self {
        Self {
            name: pod_set.name.as_str(),
            count: pod_set.count,
            min_count: pod_set.min_count,
            requests: pod_set.requests.iter().map(|(resource, amount)| (resource.as_str(), *amount)).collect(),
            placement: (pod_set.placement != Placement::default())
                .then(|| specs::placement_to_json(&pod_set.placement).into()),
        }
    }
}

pub fn pod_sets(stored: &[PodSet<'_>]) -> Result<Arc<[model::PodSet]>, Undecodable> {
    let pod_set = |PodSet { name, count, min_count, requests, placement }: &PodSet<'_>| {
        Ok(model::PodSet {
            name: PodSetName::trusted(name),
            count: *count,
            min_count: *min_count,
            requests: requests.iter().map(|(resource, amount)| (ResourceName::trusted(resource), *amount)).collect(),
            placement: placement.as_deref().map(specs::placement_from_json).transpose()?.unwrap_or_default(),
        })
    };
    stored.iter().map(pod_set).collect()
}

impl<'a> From<&'a model::Submission> for Submission<'a> {
    fn from(submission: &'a model::Submission) -> Self {
        Self { pod_sets: submission.pod_sets.iter().map(Into::into).collect(), ..Self::without_pod_sets(submission) }
    }
}

impl TryFrom<Submission<'_>> for model::Submission {
    type Error = Undecodable;

    fn try_from(stored: Submission<'_>) -> Result<Self, Undecodable> {
        Ok(stored.with_pod_sets(pod_sets(&stored.pod_sets)?))
    }
}

/// A snapshot keeps the pod sets apart, for many workloads have the same.
impl<'a> Submission<'a> {
    pub fn without_pod_sets(submission: &'a model::Submission) -> Self {
        Self {
            key: submission.key.as_str(),
            uid: submission.uid.into_bytes(),
            queue: submission.queue.as_str(),
            priority: submission.priority,
            priority_class: submission.priority_class_name.as_ref().map(PriorityClassName::as_str),
            active: submission.active,
            labels: submission.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect(),
            owner: submission.owner.as_ref().map(Owner::as_str),
            grace_period: submission.grace_period.map(|span| span.0),
            lease: submission.lease.map(|span| span.0),
            pod_sets: Vec::new(),
        }
    }

    pub fn with_pod_sets(&self, pod_sets: Arc<[model::PodSet]>) -> model::Submission {
        let labels = self.labels.iter().map(|(key, value)| (LabelKey::trusted(key), LabelValue::trusted(value)));
        model::Submission {
            key: WorkloadKey::trusted(self.key),
            uid: Uuid::from_bytes(self.uid),
            queue: LocalName::trusted(self.queue),
            priority: self.priority,
            priority_class_name: self.priority_class.map(PriorityClassName::trusted),
            active: self.active,
            labels: labels.collect(),
            owner: self.owner.map(Owner::trusted),
            grace_period: self.grace_period.map(Millis),
            lease: self.lease.map(Millis),
            checkpoint_interval: None,
            pod_sets,
        }
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct FlavorResource<'a>(&'a str, &'a str);

impl<'a> From<&'a model::FlavorResource> for FlavorResource<'a> {
    fn from(flavor_resource: &'a model::FlavorResource) -> Self {
        Self(flavor_resource.flavor.as_str(), flavor_resource.resource.as_str())
    }
}

impl From<FlavorResource<'_>> for model::FlavorResource {
    fn from(FlavorResource(flavor, resource): FlavorResource<'_>) -> Self {
        Self { flavor: FlavorName::trusted(flavor), resource: ResourceName::trusted(resource) }
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "PascalCase")]
pub enum Node<'a> {
    Cohort(&'a str),
    Queue(&'a str),
}

impl<'a> From<&'a model::QuotaNodeKey> for Node<'a> {
    fn from(node: &'a model::QuotaNodeKey) -> Self {
        match node {
            model::QuotaNodeKey::Cohort(name) => Self::Cohort(name.as_str()),
            model::QuotaNodeKey::Queue(name) => Self::Queue(name.as_str()),
        }
    }
}

impl From<Node<'_>> for model::QuotaNodeKey {
    fn from(node: Node<'_>) -> Self {
        match node {
            Node::Cohort(name) => Self::Cohort(CohortName::trusted(name)),
            Node::Queue(name) => Self::Queue(QueueName::trusted(name)),
        }
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct Admission<'a> {
    cluster_queue: &'a str,
    pod_sets: Vec<PodSetAssignment<'a>>,
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
struct PodSetAssignment<'a> {
    name: &'a str,
    count: u32,
    usage: Vec<(FlavorResource<'a>, i64)>,
}

impl<'a> From<&'a Arc<model::Admission>> for Admission<'a> {
    fn from(admission: &'a Arc<model::Admission>) -> Self {
        let pod_set = |model::PodSetAssignment { name, count, usage }: &'a model::PodSetAssignment| PodSetAssignment {
            name: name.as_str(),
            count: *count,
            usage: usage.iter().map(|(flavor_resource, amount)| (flavor_resource.into(), *amount)).collect(),
        };
        Self {
            cluster_queue: admission.cluster_queue.as_str(),
            pod_sets: admission.pod_sets.iter().map(pod_set).collect(),
        }
    }
}

impl From<Admission<'_>> for Arc<model::Admission> {
    fn from(Admission { cluster_queue, pod_sets }: Admission<'_>) -> Self {
        let pod_set = |PodSetAssignment { name, count, usage }: PodSetAssignment<'_>| model::PodSetAssignment {
            name: PodSetName::trusted(name),
            count,
            usage: usage.into_iter().map(|(flavor_resource, amount)| (flavor_resource.into(), amount)).collect(),
        };
        Self::new(model::Admission {
            cluster_queue: QueueName::trusted(cluster_queue),
            pod_sets: pod_sets.into_iter().map(pod_set).collect(),
        })
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct ShareChange<'a> {
    node: Node<'a>,
    #[serde(with = "json::float")]
    before: f64,
    #[serde(with = "json::float")]
    after: f64,
    #[serde(with = "json::float")]
    from_history: f64,
}

impl<'a> From<&'a model::ShareChange> for ShareChange<'a> {
    fn from(model::ShareChange { node, before, after, from_history }: &'a model::ShareChange) -> Self {
        Self { node: node.into(), before: before.0, after: after.0, from_history: from_history.0 }
    }
}

impl From<ShareChange<'_>> for model::ShareChange {
    fn from(ShareChange { node, before, after, from_history }: ShareChange<'_>) -> Self {
        Self { node: node.into(), before: Figure(before), after: Figure(after), from_history: Figure(from_history) }
    }
}

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct AdmissionEvidence<'a> {
    rule: AdmissionRule,
    borrowing_height: u32,
    ours: Option<ShareChange<'a>>,
    rival: Option<(&'a str, ShareChange<'a>)>,
}

impl<'a> From<&'a model::AdmissionEvidence> for AdmissionEvidence<'a> {
    fn from(model::AdmissionEvidence { rule, borrowing_height, ours, rival }: &'a model::AdmissionEvidence) -> Self {
        let rival = rival.as_ref().map(|rival| (rival.workload.as_str(), (&rival.share).into()));
        Self { rule: (*rule).into(), borrowing_height: *borrowing_height, ours: ours.as_ref().map(Into::into), rival }
    }
}

impl From<AdmissionEvidence<'_>> for Box<model::AdmissionEvidence> {
    fn from(AdmissionEvidence { rule, borrowing_height, ours, rival }: AdmissionEvidence<'_>) -> Self {
        let rival = rival
            .map(|(workload, share)| model::RunnerUp { workload: WorkloadKey::trusted(workload), share: share.into() });
        Self::new(model::AdmissionEvidence { rule: rule.into(), borrowing_height, ours: ours.map(Into::into), rival })
    }
}
