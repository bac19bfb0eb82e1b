//! The spec of a ResourceFlavor (rule M3).

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Labels, Quantity, ResourceName, Taint, Time, Toleration, is_default};

/// One kind of machine, such as a model of GPU or spot capacity.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorSpec {
    /// The labels of the flavor's machines, with which a pod set's selector and affinity must agree.
    #[serde(skip_serializing_if = "is_default")]
    pub node_labels: Labels,
    /// The taints of the flavor's machines, which a pod set must tolerate.
    #[serde(skip_serializing_if = "is_default")]
    pub node_taints: Vec<Taint>,
    /// The tolerations that every pod set gains on this flavor.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// How much borrowing this flavor counts in a share.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: FlavorWeights,
    /// Nothing starts on the flavor that might still run at this time (rule T8). Kueue has no such field.
    #[serde(skip_serializing_if = "is_default")]
    pub drain_from: Option<Time>,
}

/// How much a flavor's resources count in a share, beside those of other flavors (rule S3).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorWeights {
    /// The weight of each resource. One that is left out has the weight 1.
    pub resource_weights: BTreeMap<ResourceName, Quantity>,
}
