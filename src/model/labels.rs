//! Labels, selectors, taints and affinity, in Kubernetes' own JSON form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LabelKey, LabelValue, is_default, keywords};

pub type Labels = BTreeMap<LabelKey, LabelValue>;

keywords!(SelectorOperator { In, NotIn, Exists, DoesNotExist, Gt, Lt });

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Requirement {
    pub key: LabelKey,
    pub operator: SelectorOperator,
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

impl Requirement {
    /// Whether a label with this value, or a missing one, meets the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|allowed| allowed == value));
        let compared = || compare_integers(value?, self.values.first()?);
        match self.operator {
            SelectorOperator::In => listed,
            SelectorOperator::NotIn => !listed,
            SelectorOperator::Exists => value.is_some(),
            SelectorOperator::DoesNotExist => value.is_none(),
            SelectorOperator::Gt => compared().is_some_and(|order| order.is_gt()),
            SelectorOperator::Lt => compared().is_some_and(|order| order.is_lt()),
        }
    }
}

fn compare_integers(left: &str, right: &str) -> Option<std::cmp::Ordering> {
    Some(left.parse::<i64>().ok()?.cmp(&right.parse().ok()?))
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key.as_str()) == Some(value.as_str()))
            && self.match_expressions.iter().all(|requirement| requirement.allows(label(requirement.key.as_str())))
    }
}

keywords!(TaintEffect { NoSchedule, NoExecute, PreferNoSchedule });

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: LabelKey,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    pub effect: TaintEffect,
}

keywords!(
    #[derive(Default)]
    TolerationOperator {
        #[default]
        Equal,
        Exists,
        Lt,
        Gt
    }
);

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Toleration {
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<LabelKey>,
    pub operator: TolerationOperator,
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<TaintEffect>,
    #[serde(skip_serializing_if = "is_default")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let order = || compare_integers(&taint.value, &self.value);
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && match self.operator {
                TolerationOperator::Exists => true,
                TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Lt => order().is_some_and(|order| order.is_lt()),
                TolerationOperator::Gt => order().is_some_and(|order| order.is_gt()),
            }
    }
}

/// Which nodes a pod set can run on.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Placement {
    #[serde(skip_serializing_if = "is_default")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub node_selector: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Option<Affinity>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: NodeSelector,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    /// Alternatives.
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    #[serde(default)]
    pub match_expressions: Vec<Requirement>,
}
