//! Labels, and the selectors that match them.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{LabelKey, LabelValue, is_default, keywords};

/// The labels of a workload, a namespace or a machine, by key.
pub type Labels = BTreeMap<LabelKey, LabelValue>;

keywords! {
    /// How a requirement tests a label.
    SelectorOperator {
        /// The label has one of the values.
        In,
        /// The label is missing, or has none of the values.
        NotIn,
        /// The label is present, with any value.
        Exists,
        /// The label is missing.
        DoesNotExist,
        /// The label is an integer above the one value.
        Gt,
        /// The label is an integer below the one value.
        Lt,
    }
}

/// A test of one label, as in a Kubernetes selector.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Requirement {
    /// The key of the label to test.
    pub key: LabelKey,
    /// How the label is tested.
    pub operator: SelectorOperator,
    /// The values to compare with: some for `In` and `NotIn`, one integer for `Gt` and `Lt`, and otherwise none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

impl Requirement {
    /// Whether a label with this value, or a missing one, meets the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|allowed| allowed == value));
        let order = || compare_integers(value?, self.values.first()?);
        match self.operator {
            SelectorOperator::In => is_listed,
            SelectorOperator::NotIn => !is_listed,
            SelectorOperator::Exists => value.is_some(),
            SelectorOperator::DoesNotExist => value.is_none(),
            SelectorOperator::Gt => order().is_some_and(Ordering::is_gt),
            SelectorOperator::Lt => order().is_some_and(Ordering::is_lt),
        }
    }
}

/// Compares two texts as integers. Returns `None` if either is not one.
pub(super) fn compare_integers(left: &str, right: &str) -> Option<Ordering> {
    let left: i64 = left.parse().ok()?;
    let right: i64 = right.parse().ok()?;
    Some(left.cmp(&right))
}

/// A Kubernetes label selector. All of its parts must match, so an empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LabelSelector {
    /// The labels that must have exactly these values.
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: Labels,
    /// The further tests that the labels must pass.
    #[serde(skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    /// Whether the selector matches the labels that `value_of` looks up by key.
    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| value_of(key.as_str()) == Some(value.as_str()))
            && self.match_expressions.iter().all(|requirement| requirement.allows(value_of(requirement.key.as_str())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requirement(operator: SelectorOperator, values: &[&str]) -> Requirement {
        Requirement {
            key: LabelKey::trusted("tier"),
            operator,
            values: values.iter().map(ToString::to_string).collect(),
        }
    }

    #[test]
    fn m1_m5_each_operator_allows_what_it_does_in_kubernetes() {
        use SelectorOperator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
        let labels = [None, Some("9"), Some("10"), Some("11"), Some("gold")];
        let table = [
            (requirement(In, &["10", "gold"]), vec![Some("10"), Some("gold")]),
            (requirement(NotIn, &["10", "gold"]), vec![None, Some("9"), Some("11")]),
            (requirement(Exists, &[]), vec![Some("9"), Some("10"), Some("11"), Some("gold")]),
            (requirement(DoesNotExist, &[]), vec![None]),
            (requirement(Gt, &["10"]), vec![Some("11")]),
            (requirement(Lt, &["10"]), vec![Some("9")]),
        ];
        for (requirement, expected) in table {
            let allowed: Vec<_> = labels.into_iter().filter(|label| requirement.allows(*label)).collect();
            assert_eq!(allowed, expected, "{requirement:?}");
        }
    }

    #[test]
    fn m1_m5_a_selector_needs_all_its_parts_and_an_empty_one_selects_everything() {
        let selector = LabelSelector {
            match_labels: [(LabelKey::trusted("team"), LabelValue::trusted("vision"))].into(),
            match_expressions: vec![requirement(SelectorOperator::Exists, &[])],
        };
        let matches = |labels: &[(&'static str, &'static str)]| {
            selector.matches(|wanted| labels.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value))
        };
        assert!(matches(&[("team", "vision"), ("tier", "1")]));
        assert!(!matches(&[("team", "vision")]));
        assert!(!matches(&[("team", "speech"), ("tier", "1")]));
        assert!(LabelSelector::default().matches(|_| None));
    }
}
