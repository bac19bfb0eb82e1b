//! The pods that Kueue has started and that still occupy a node. A victim's quota is free only when it has none.

use std::collections::HashMap;

use kube::api::DynamicObject;
use serde_json::Value;

use super::annotations;
use crate::{
    kube::client::{Collection, FromApiObject},
    model::WorkloadKey,
};

/// Kueue gives this label to every pod that it starts.
const POD_SET_LABEL: &str = "kueue.x-k8s.io/podset";
const WORKLOAD: &str = "kueue.x-k8s.io/workload";
/// The slices of an elastic job and all their pods have the name of the first slice here.
const SLICE_NAME: &str = "kueue.x-k8s.io/workload-slice-name";

/// What ties a pod to a Workload.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Link {
    /// The Workload's namespace and name, or those of its first slice.
    Named(String, String),
    /// The uid of one of the Workload's owners, for a pod that Kueue has not annotated.
    Owner(String),
}

/// All that is kept of a pod.
pub(super) struct Pod {
    uid: String,
    links: Vec<Link>,
}

impl Pod {
    /// Reads a pod of [`Pods::COLLECTION`].
    pub fn read(pod: DynamicObject) -> Self {
        let metadata = pod.metadata;
        let uid = metadata.uid.unwrap_or_default();
        let annotations = metadata.annotations.unwrap_or_default();
        let links = if metadata.deletion_grace_period_seconds == Some(0) {
            // The kubelet is done with it, and only a finalizer keeps it.
            Vec::new()
        } else if let Some(name) = annotations.get(SLICE_NAME).or(annotations.get(WORKLOAD)) {
            vec![Link::Named(metadata.namespace.unwrap_or_default(), name.clone())]
        } else {
            let owners = metadata.owner_references.into_iter().flatten().map(|owner| owner.uid);
            owners.chain([uid.clone()]).map(Link::Owner).collect()
        };
        Self { uid, links }
    }
}

/// How many pods each Workload has on the nodes.
#[derive(Default)]
pub(super) struct Pods {
    by_uid: HashMap<String, Vec<Link>>,
    counts: HashMap<Link, usize>,
}

impl Pods {
    /// A pod that has no node, or has ended, occupies nothing.
    pub const COLLECTION: Collection = {
        let mut pods = Collection::PODS;
        pods.label = Some(POD_SET_LABEL);
        pods.fields = Some("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
        pods
    };

    /// Adds or replaces a pod.
    pub fn insert(&mut self, pod: Pod) {
        self.remove(&pod);
        for link in &pod.links {
            *self.counts.entry(link.clone()).or_default() += 1;
        }
        self.by_uid.insert(pod.uid, pod.links);
    }

    /// Removes a pod.
    pub fn remove(&mut self, pod: &Pod) {
        for link in self.by_uid.remove(&pod.uid).into_iter().flatten() {
            match self.counts.get_mut(&link) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.counts.remove(&link)),
            }
        }
    }

    /// Whether a Workload has any pod left. `raw` is `None` if the Workload was deleted unseen.
    pub fn any_of(&self, key: &WorkloadKey, raw: Option<&Value>) -> bool {
        let name = raw.and_then(|raw| annotations::value(raw, SLICE_NAME)).unwrap_or(key.name());
        let owners = raw.and_then(|raw| raw["metadata"]["ownerReferences"].as_array()).into_iter().flatten();
        let owners = owners.filter_map(|owner| Some(Link::Owner(owner["uid"].as_str()?.into())));
        owners.chain([Link::Named(key.namespace().into(), name.into())]).any(|link| self.counts.contains_key(&link))
    }
}

/// An object that only the scheduler watches: a pod, a LimitRange or a RuntimeClass.
pub(super) enum PodObject {
    Pod(Pod),
    Defaults(Value),
}

impl FromApiObject for PodObject {
    fn from_api_object(object: DynamicObject) -> Option<Self> {
        if object.types.as_ref().is_some_and(|types| types.kind == "Pod") {
            return Some(Self::Pod(Pod::read(object)));
        }
        serde_json::to_value(object).ok().map(Self::Defaults)
    }
}
