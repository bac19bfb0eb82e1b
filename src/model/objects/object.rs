//! An object, and the manifest that it is written as.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::model::{
    CohortSpec, Configuration, FlavorSpec, Kind, Labels, LocalQueueSpec, ObjectKey, PoolSpec, PriorityClassSpec,
    PriorityLevelSpec, QueueSpec,
};

/// An object that a manifest describes, with its defaults filled in, so that two spellings of one object are equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    /// The kind and the name of the object.
    pub key: ObjectKey,
    /// The settings of the object, in the variant for its kind.
    pub spec: Spec,
}

/// The settings of an object of any kind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Spec {
    /// The settings of the whole cluster.
    Configuration(Arc<Configuration>),
    /// The labels of a namespace.
    Namespace(Arc<Labels>),
    /// The labels, taints and weights of a flavor.
    ResourceFlavor(Arc<FlavorSpec>),
    /// The value of a priority class.
    WorkloadPriorityClass(Arc<PriorityClassSpec>),
    /// The parent, quota and weight of a Cohort.
    Cohort(Arc<CohortSpec>),
    /// The quota and the policies of a ClusterQueue.
    ClusterQueue(Arc<QueueSpec>),
    /// The ClusterQueue, stop policy and weight of a LocalQueue.
    LocalQueue(Arc<LocalQueueSpec>),
    /// The seats and the levels of a pool.
    ConcurrencyPool(Arc<PoolSpec>),
    /// A priority level for the pools that list none of their own.
    PriorityLevelConfiguration(Arc<PriorityLevelSpec>),
}

impl Object {
    /// The manifest that describes this object, in the newest spelling.
    pub fn manifest(&self) -> Value {
        let ObjectKey { kind, name } = &self.key;
        let mut manifest = json!({"apiVersion": kind.api_version(), "kind": kind});
        match name.split_once('/') {
            Some((namespace, name)) => manifest["metadata"] = json!({"name": name, "namespace": namespace}),
            None if name.is_empty() => {}
            None => manifest["metadata"] = json!({"name": name}),
        }
        match (kind, json!(self.spec)) {
            (Kind::Configuration | Kind::WorkloadPriorityClass, Value::Object(fields)) => {
                // These kinds have their settings at the top level, and no `spec`.
                for (field, value) in fields {
                    manifest[field] = value;
                }
            }
            (Kind::Namespace, labels) => manifest["metadata"]["labels"] = labels,
            (_, spec) => manifest["spec"] = spec,
        }
        manifest
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.manifest().serialize(serializer)
    }
}

impl From<Configuration> for Object {
    fn from(configuration: Configuration) -> Self {
        Self { key: ObjectKey::configuration(), spec: Spec::Configuration(Arc::new(configuration)) }
    }
}
