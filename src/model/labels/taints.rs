//! Taints, which keep workloads off a flavor, and the tolerations that let them on (rule F4).

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::selector::compare_integers;
use crate::model::{LabelKey, is_default, keywords};

keywords! {
    /// What a taint does to the pods that do not tolerate it.
    TaintEffect {
        /// Such pods cannot use the flavor.
        NoSchedule,
        /// Such pods cannot use the flavor. For admission, it is the same as `NoSchedule`.
        NoExecute,
        /// Such pods can still use the flavor.
        PreferNoSchedule,
    }
}

/// A mark on a flavor's machines that keeps off the pods that do not tolerate it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    /// The name of the taint.
    pub key: LabelKey,
    /// The value of the taint, which may be empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// What the taint does to the pods that do not tolerate it.
    pub effect: TaintEffect,
}

keywords! {
    /// How a toleration compares its value with a taint's.
    #[derive(Default)]
    TolerationOperator {
        /// The two values are the same.
        #[default]
        Equal,
        /// The taint may have any value.
        Exists,
        /// The taint's value is an integer below the toleration's.
        Lt,
        /// The taint's value is an integer above the toleration's.
        Gt,
    }
}

/// Permission for pods to run on machines that have a matching taint, as in Kubernetes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Toleration {
    /// The key of the taints to tolerate. Without it, every key matches.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<LabelKey>,
    /// How `value` is compared with the taint's value.
    pub operator: TolerationOperator,
    /// The value to compare with the taint's.
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
    /// The effect of the taints to tolerate. Without it, every effect matches.
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<TaintEffect>,
    /// How long Kubernetes lets a pod stay on a machine that becomes tainted. It has no bearing on admission.
    #[serde(skip_serializing_if = "is_default")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    /// Whether this toleration lets a pod ignore the taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let effect_matches = self.effect.is_none_or(|effect| effect == taint.effect);
        let key_matches = self.key.as_ref().is_none_or(|key| *key == taint.key);
        effect_matches && key_matches && self.allows_value(&taint.value)
    }

    fn allows_value(&self, value: &str) -> bool {
        match self.operator {
            TolerationOperator::Exists => true,
            TolerationOperator::Equal => value == self.value,
            TolerationOperator::Lt => compare_integers(value, &self.value).is_some_and(Ordering::is_lt),
            TolerationOperator::Gt => compare_integers(value, &self.value).is_some_and(Ordering::is_gt),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f4_a_toleration_must_match_in_every_field_that_it_sets() {
        let taint = Taint { key: LabelKey::trusted("sla"), value: "95".into(), effect: TaintEffect::NoSchedule };
        let table = [
            (r#"{"operator": "Exists"}"#, true),
            (r#"{"key": "sla", "value": "95", "effect": "NoSchedule"}"#, true),
            (r#"{"key": "sla", "value": "99"}"#, false),
            (r#"{"key": "spot", "operator": "Exists"}"#, false),
            (r#"{"operator": "Exists", "effect": "NoExecute"}"#, false),
            (r#"{"key": "sla", "operator": "Gt", "value": "90"}"#, true),
            (r#"{"key": "sla", "operator": "Lt", "value": "90"}"#, false),
        ];
        for (json, expected) in table {
            let toleration: Toleration = serde_json::from_str(json).unwrap();
            assert_eq!(toleration.tolerates(&taint), expected, "{json}");
        }
    }
}
