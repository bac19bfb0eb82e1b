//! What a pod set demands of the machines that it runs on (rule F4).

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Labels, Requirement, Toleration, is_default};

/// Which machines a pod set can run on, and so which flavors it can be given.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    /// The labels that the machines must have. A key that a flavor's `nodeLabels` lack does not rule the flavor out.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub node_selector: Labels,
    /// The taints that the pods tolerate.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    /// Further conditions on the labels of the machines.
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Option<Affinity>,
}

/// The part of a Kubernetes pod's affinity that bears on the choice of a flavor.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Affinity {
    /// Conditions on the labels of the machines.
    pub node_affinity: NodeAffinity,
}

/// Conditions on the labels of the machines that a pod runs on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct NodeAffinity {
    /// The conditions that must be met.
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: NodeSelector,
}

/// Alternative sets of conditions on the labels of a machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    /// The alternatives, of which at least one must be met.
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

/// One set of conditions on the labels of a machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    /// The conditions, all of which must be met.
    #[serde(default)]
    pub match_expressions: Vec<Requirement>,
}
