//! Reads labels, selectors, taints, tolerations and affinity, with the checks that Kubernetes makes.

use super::Fields;
use crate::model::{
    Affinity, LabelSelector, LabelValue, Labels, NodeAffinity, NodeSelector, NodeSelectorTerm, Placement, Requirement,
    SelectorOperator, Taint, TaintEffect, Toleration, TolerationOperator,
};

/// How many labels an object, a workload or a selector may have.
pub(super) const MAX_LABELS: usize = 256;
const MAX_TERMS: usize = 64;
const MAX_VALUES: usize = 1024;
const MAX_VALUE_CHARS: usize = 253;

/// Whether the operators `Gt` and `Lt` may be used. Only a pod's node affinity and tolerations have them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparisons {
    Allowed,
    Refused,
}

/// Reads the optional map of at most `max` labels under `key`.
pub(super) fn read_label_map(fields: &mut Fields<'_, '_>, key: &'static str, max: usize) -> Labels {
    fields.get(key).map(|field| field.map(max, |_, value| value.parse())).unwrap_or_default()
}

/// Reads a label selector, such as a ClusterQueue's `namespaceSelector`.
pub(super) fn read_selector(fields: &mut Fields<'_, '_>) -> Option<LabelSelector> {
    Some(LabelSelector {
        match_labels: read_label_map(fields, "matchLabels", MAX_LABELS),
        match_expressions: read_match_expressions(fields, Comparisons::Refused),
    })
}

fn read_match_expressions(fields: &mut Fields<'_, '_>, comparisons: Comparisons) -> Vec<Requirement> {
    fields.list("matchExpressions", MAX_TERMS, |item| item.fields(|fields| read_requirement(fields, comparisons)))
}

fn read_requirement(fields: &mut Fields<'_, '_>, comparisons: Comparisons) -> Option<Requirement> {
    let key = fields.required("key");
    let operator = fields.required("operator");
    let values = fields.list("values", MAX_VALUES, |value| value.short_text(MAX_VALUE_CHARS));
    let operator = operator?;
    if let Some(fault) = requirement_fault(operator, &values, comparisons) {
        return fields.whole().refuse(fault);
    }
    Some(Requirement { key: key?, operator, values })
}

/// Why the values do not suit the operator, if they do not.
fn requirement_fault(operator: SelectorOperator, values: &[String], comparisons: Comparisons) -> Option<&'static str> {
    use SelectorOperator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
    let is_one_integer = matches!(values, [only] if only.parse::<i64>().is_ok());
    match operator {
        In | NotIn if values.is_empty() => Some("In and NotIn need values; add at least one"),
        Exists | DoesNotExist if !values.is_empty() => Some("Exists and DoesNotExist take no values; remove them"),
        Gt | Lt if comparisons == Comparisons::Refused => Some("Gt and Lt are only for node affinity; use In or NotIn"),
        Gt | Lt if !is_one_integer => Some("Gt and Lt need exactly one value, a whole number"),
        In | NotIn | Exists | DoesNotExist | Gt | Lt => None,
    }
}

/// Reads the optional `value` of a taint or a toleration.
fn read_taint_value(fields: &mut Fields<'_, '_>) -> String {
    fields.parse::<LabelValue>("value").map(|value| value.to_string()).unwrap_or_default()
}

/// Reads one of a flavor's `nodeTaints`.
pub(super) fn read_taint(fields: &mut Fields<'_, '_>) -> Option<Taint> {
    fields.not_honoured(&["timeAdded"]);
    let key = fields.required("key");
    let value = read_taint_value(fields);
    let effect = fields.required("effect");
    Some(Taint { key: key?, value, effect: effect? })
}

/// Reads the optional list of at most `max` `tolerations` of a pod set or a flavor.
pub(super) fn read_tolerations(fields: &mut Fields<'_, '_>, max: usize, comparisons: Comparisons) -> Vec<Toleration> {
    fields.list("tolerations", max, |item| item.fields(|fields| read_toleration(fields, comparisons)))
}

fn read_toleration(fields: &mut Fields<'_, '_>, comparisons: Comparisons) -> Option<Toleration> {
    use TolerationOperator::{Exists, Gt, Lt};
    let key = fields.parse("key");
    let operator: TolerationOperator = fields.parse("operator").unwrap_or_default();
    let value = read_taint_value(fields);
    let effect = fields.parse("effect");
    let toleration_seconds = fields.get("tolerationSeconds").and_then(|field| field.integer(i64::MIN, i64::MAX));

    // A key that is written but invalid has had its own error, and must not be called missing too.
    let has_key = fields.whole().peek(&["key"]).is_some_and(|key| !key.is_empty());
    let is_comparison = matches!(operator, Lt | Gt);
    let fault = if is_comparison && comparisons == Comparisons::Refused {
        "a flavor's toleration takes the operator Equal or Exists"
    } else if is_comparison && value.parse::<i64>().is_err() {
        "Lt and Gt need a value that is a whole number"
    } else if operator == Exists && !value.is_empty() {
        "Exists allows no value; remove it, or use Equal"
    } else if operator != Exists && !has_key {
        "a toleration without a key needs the operator Exists"
    } else if toleration_seconds.is_some() && effect != Some(TaintEffect::NoExecute) {
        "tolerationSeconds needs the effect NoExecute"
    } else {
        return Some(Toleration { key, operator, value, effect, toleration_seconds });
    };
    fields.whole().refuse(fault)
}

/// Reads the fields of a pod set, or of a pod's spec, that say which flavors it may use.
pub(super) fn read_placement(fields: &mut Fields<'_, '_>) -> Placement {
    Placement {
        node_selector: read_label_map(fields, "nodeSelector", MAX_LABELS),
        tolerations: read_tolerations(fields, MAX_TERMS, Comparisons::Allowed),
        affinity: fields.nested("affinity", read_affinity),
    }
}

/// Only required node affinity can rule a flavor out (rule F4). The rest is for whoever places the pods.
fn read_affinity(fields: &mut Fields<'_, '_>) -> Option<Affinity> {
    fields.ignore(&["podAffinity", "podAntiAffinity"]);
    Some(Affinity { node_affinity: fields.nested("nodeAffinity", read_node_affinity)? })
}

fn read_node_affinity(fields: &mut Fields<'_, '_>) -> Option<NodeAffinity> {
    fields.ignore(&["preferredDuringSchedulingIgnoredDuringExecution"]);
    let required = fields.nested("requiredDuringSchedulingIgnoredDuringExecution", read_node_selector)?;
    Some(NodeAffinity { required })
}

fn read_node_selector(fields: &mut Fields<'_, '_>) -> Option<NodeSelector> {
    let terms = fields.require("nodeSelectorTerms")?;
    Some(NodeSelector { node_selector_terms: terms.list(1, MAX_TERMS, |term| term.fields(read_node_selector_term)) })
}

fn read_node_selector_term(fields: &mut Fields<'_, '_>) -> Option<NodeSelectorTerm> {
    fields.ignore(&["matchFields"]);
    Some(NodeSelectorTerm { match_expressions: read_match_expressions(fields, Comparisons::Allowed) })
}
