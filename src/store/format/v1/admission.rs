//! The stored form of an admission, and of the evidence for a decision.

use std::sync::Arc;

use bincode::{BorrowDecode, Encode};
use serde::{Deserialize, Serialize};

use super::AdmissionRule;
use crate::{
    model::{self, CohortName, Figure, FlavorName, PodSetName, QueueName, ResourceName, WorkloadKey},
    store::format::json,
};

/// A flavor's name and a resource's name.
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

/// The name of a Cohort or of a ClusterQueue.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "PascalCase")]
pub enum QuotaNodeKey<'a> {
    Cohort(&'a str),
    Queue(&'a str),
}

impl<'a> From<&'a model::QuotaNodeKey> for QuotaNodeKey<'a> {
    fn from(node: &'a model::QuotaNodeKey) -> Self {
        match node {
            model::QuotaNodeKey::Cohort(name) => Self::Cohort(name.as_str()),
            model::QuotaNodeKey::Queue(name) => Self::Queue(name.as_str()),
        }
    }
}

impl From<QuotaNodeKey<'_>> for model::QuotaNodeKey {
    fn from(node: QuotaNodeKey<'_>) -> Self {
        match node {
            QuotaNodeKey::Cohort(name) => Self::Cohort(CohortName::trusted(name)),
            QuotaNodeKey::Queue(name) => Self::Queue(QueueName::trusted(name)),
        }
    }
}

/// The quota that a workload was given or has claimed.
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

/// A quota node's share before and after a decision.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct ShareChange<'a> {
    node: QuotaNodeKey<'a>,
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

/// Why a workload was chosen for admission.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct AdmissionEvidence<'a> {
    rule: AdmissionRule,
    borrowing_height: u32,
    ours: Option<ShareChange<'a>>,
    /// The runner-up: its workload, and the change of its share.
    rival: Option<(&'a str, ShareChange<'a>)>,
}

impl<'a> From<&'a model::AdmissionEvidence> for AdmissionEvidence<'a> {
    fn from(
        model::AdmissionEvidence { rule, borrowing_height, ours, rival, .. }: &'a model::AdmissionEvidence,
    ) -> Self {
        let rival = rival.as_ref().map(|rival| (rival.workload.as_str(), (&rival.share).into()));
        Self { rule: (*rule).into(), borrowing_height: *borrowing_height, ours: ours.as_ref().map(Into::into), rival }
    }
}

impl From<AdmissionEvidence<'_>> for Box<model::AdmissionEvidence> {
    fn from(AdmissionEvidence { rule, borrowing_height, ours, rival }: AdmissionEvidence<'_>) -> Self {
        let rival = rival
            .map(|(workload, share)| model::RunnerUp { workload: WorkloadKey::trusted(workload), share: share.into() });
        Self::new(model::AdmissionEvidence {
            rule: rule.into(),
            borrowing_height,
            ours: ours.map(Into::into),
            rival,
            backfill: None,
        })
    }
}
