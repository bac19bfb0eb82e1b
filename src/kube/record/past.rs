//! Lists the Kubernetes Events and the Jobs from which a gap in a live record is filled.

use std::collections::HashSet;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use uuid::Uuid;

use super::reader::Omissions;
use crate::{
    kube::{
        client::{ApiKind, Cluster, Collection, FromApiObject, ListError},
        observation::{ClusterPast, Observation},
    },
    model::parse::{DocumentNode, Field, ProblemReport},
};

/// The field selectors of the Events that [`ClusterPast`] reads.
const EVENTS: [&str; 3] = ["involvedObject.kind=Workload", "reason=FinishedWorkload", "reason=Completed"];

/// An Event or a Job, without the parts that are large and say nothing of the past.
struct Trimmed(Value);

impl FromApiObject for Trimmed {
    fn from_api_object(DynamicObject { types, metadata, data }: DynamicObject) -> Option<Self> {
        let Value::Object(mut fields) = data else { return None };
        fields.shift_remove("spec");
        fields.insert("kind".into(), types?.kind.into());
        fields.insert("metadata".into(), json!({"uid": metadata.uid}));
        Some(Self(fields.into()))
    }
}

/// Only the uid of an object.
struct Uid(Uuid);

impl FromApiObject for Uid {
    fn from_api_object(object: DynamicObject) -> Option<Self> {
        object.metadata.uid?.parse().ok().map(Self)
    }
}

/// What the cluster still tells of the time before the Workloads were `listed`. A list that fails is named, and the rest
/// is used.
pub(super) async fn list_past(cluster: &Cluster, omissions: &Omissions, listed: &[Observation]) -> ClusterPast {
    let events = EVENTS.map(|fields| Collection { fields: Some(fields), ..Collection::EVENTS });
    let mut past = ClusterPast::default();
    for collection in events.into_iter().chain([Collection::v1("batch", ApiKind::Job, "jobs")]) {
        match cluster.list::<Trimmed>(&collection).await {
            Ok(listing) => {
                for Trimmed(object) in listing.items {
                    past.read(&Field::root(&DocumentNode::from(&object), &ProblemReport::default()));
                }
            }
            Err(error) => {
                tracing::warn!("{}. Gaps are filled without them", cluster.list_failure(&collection, &error));
                if matches!(error, ListError::Forbidden) {
                    omissions.add(format!("the {} that the recorder may not list", collection.plural));
                }
            }
        }
    }
    forget_new_workloads(&mut past, cluster, listed).await;
    past
}

/// A Workload that has Events but was not listed is taken for deleted, so those that were created since are left to the watch.
async fn forget_new_workloads(past: &mut ClusterPast, cluster: &Cluster, listed: &[Observation]) {
    let listed: HashSet<Uuid> =
        listed.iter().filter_map(Observation::as_workload).map(|workload| workload.submission.uid).collect();
    if past.workloads().all(|uid| listed.contains(&uid)) {
        return;
    }
    match cluster.list::<Uid>(&Collection::WORKLOADS).await {
        Ok(listing) => {
            listing.items.into_iter().filter(|Uid(uid)| !listed.contains(uid)).for_each(|Uid(uid)| past.forget(uid));
        }
        Err(error) => tracing::warn!("{}", cluster.list_failure(&Collection::WORKLOADS, &error)),
    }
}
