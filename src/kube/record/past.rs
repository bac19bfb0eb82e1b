//! Lists the Kubernetes Events and the Jobs from which a gap in a live record is filled.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::reader::Omissions;
use crate::{
    kube::{
        client::{ApiKind, Cluster, Collection, FromApiObject, ListError},
        observation::ClusterPast,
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

/// What the cluster still tells of its past. A list that fails is named, and the rest is used.
pub(super) async fn list_past(cluster: &Cluster, omissions: &Omissions) -> ClusterPast {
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
    past
}
