//! The stored form of a submitted workload.

use std::{borrow::Cow, sync::Arc};

use bincode::{BorrowDecode, Encode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    model::{
        self, LabelKey, LabelValue, LocalName, Millis, Owner, Placement, PodSetName, PriorityClassName, ResourceName,
        WorkloadKey,
    },
    store::format::{Undecodable, specs},
};

/// A workload as it was submitted. Fields that came after version 1 are stored beside it, as options.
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

/// A pod set of a submission.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct PodSet<'a> {
    name: &'a str,
    count: u32,
    min_count: Option<u32>,
    requests: Vec<(&'a str, i64)>,
    /// The placement as JSON, unless it is the default.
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

/// Converts stored pod sets to the model's.
pub fn decode_pod_sets(stored: &[PodSet<'_>]) -> Result<Arc<[model::PodSet]>, Undecodable> {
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
        Ok(stored.with_pod_sets(decode_pod_sets(&stored.pod_sets)?))
    }
}

impl<'a> Submission<'a> {
    /// The stored form of a submission, but with no pod sets. A snapshot keeps those apart, since many workloads share them.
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

    /// The model's submission, with the given pod sets in place of any stored ones.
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
            on_lease_expiry: model::LeaseExpiry::Finish,
            checkpoint_interval: None,
            max_run_time: None,
            pod_sets,
        }
    }
}
