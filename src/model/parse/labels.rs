//! Reads labels, selectors, taints, tolerations and affinity.

use super::{Field, Fields};
use crate::model::{
    Affinity, LabelSelector, LabelValue, Labels, NodeAffinity, NodeSelector, NodeSelectorTerm, Placement, Requirement,
    SelectorOperator, Taint, TaintEffect, Toleration, TolerationOperator,
};

pub(super) const MAX_LABELS: usize = 256;
const MAX_TERMS: usize = 64;
const MAX_VALUES: usize = 1024;

pub(super) fn labels(fields: &mut Fields<'_, '_>, key: &'static str, max: usize) -> Labels {
    fields.get(key).map(|field| field.map(max, |_, value| value.parse())).unwrap_or_default()
}

pub(super) fn selector(fields: &mut Fields<'_, '_>) -> Option<LabelSelector> {
    Some(LabelSelector {
        match_labels: labels(fields, "matchLabels", MAX_LABELS),
        match_expressions: fields.list("matchExpressions", MAX_TERMS, |field| requirement(&field, false)),
    })
}

fn requirement(field: &Field<'_>, may_compare: bool) -> Option<Requirement> {
    use SelectorOperator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
    field.fields(|fields| {
        let (key, operator) = (fields.required("key"), fields.required("operator"));
        let values = fields.list("values", MAX_VALUES, |value| value.short_text(253));
        let problem = match (operator?, values.as_slice()) {
            (Gt | Lt, _) if !may_compare => "Gt and Lt are only for node affinity; use In or NotIn",
            (In | NotIn, []) => "In and NotIn need values; add at least one",
            (Exists | DoesNotExist, [_, ..]) => "Exists and DoesNotExist take no values; remove them",
            (Gt | Lt, values) if !matches!(values, [one] if one.parse::<i64>().is_ok()) => {
                "Gt and Lt need exactly one value, a whole number"
            }
            (operator, _) => return Some(Requirement { key: key?, operator, values }),
        };
        field.refuse(problem)
    })
}

fn label_value(fields: &mut Fields<'_, '_>) -> String {
    fields.parse::<LabelValue>("value").map(|value| value.to_string()).unwrap_or_default()
}

pub(super) fn taint(field: &Field<'_>) -> Option<Taint> {
    field.fields(|fields| {
        fields.not_honoured(&["timeAdded"]);
        let (key, value, effect) = (fields.required("key"), label_value(fields), fields.required("effect"));
        Some(Taint { key: key?, value, effect: effect? })
    })
}

pub(super) fn toleration(field: &Field<'_>, may_compare: bool) -> Option<Toleration> {
    use TolerationOperator::{Exists, Gt, Lt};
    field.fields(|fields| {
        let toleration = Toleration {
            key: fields.parse("key"),
            operator: fields.parse("operator").unwrap_or_default(),
            value: label_value(fields),
            effect: fields.parse("effect"),
            toleration_seconds: fields.get("tolerationSeconds").and_then(|field| field.integer(i64::MIN, i64::MAX)),
        };
        let Toleration { operator, value, effect, toleration_seconds, .. } = &toleration;
        let problem = match operator {
            Lt | Gt if !may_compare => "a flavor's toleration takes the operator Equal or Exists",
            Lt | Gt if value.parse::<i64>().is_err() => "Lt and Gt need a value that is a whole number",
            Exists if !value.is_empty() => "Exists allows no value; remove it, or use Equal",
            _ if *operator != Exists && field.peek(&["key"]).is_none_or(str::is_empty) => {
                "a toleration without a key needs the operator Exists"
            }
            _ if toleration_seconds.is_some() && *effect != Some(TaintEffect::NoExecute) => {
                "tolerationSeconds needs the effect NoExecute"
            }
            _ => return Some(toleration),
        };
        field.refuse(problem)
    })
}

pub(super) fn placement(fields: &mut Fields<'_, '_>) -> Placement {
    Placement {
        node_selector: labels(fields, "nodeSelector", MAX_LABELS),
        tolerations: fields.list("tolerations", MAX_TERMS, |field| toleration(&field, true)),
        affinity: fields.nested("affinity", affinity),
    }
}

/// Only required node affinity can rule a flavor out (rule F4). The rest is for whoever places the pods.
fn affinity(fields: &mut Fields<'_, '_>) -> Option<Affinity> {
    fields.ignore(&["podAffinity", "podAntiAffinity"]);
    let node_selector_terms = fields.nested("nodeAffinity", |fields| {
        fields.ignore(&["preferredDuringSchedulingIgnoredDuringExecution"]);
        fields.nested("requiredDuringSchedulingIgnoredDuringExecution", |fields| {
            Some(fields.require("nodeSelectorTerms")?.list(1, MAX_TERMS, |term| term.fields(selector_term)))
        })
    })?;
    Some(Affinity { node_affinity: NodeAffinity { required: NodeSelector { node_selector_terms } } })
}

fn selector_term(fields: &mut Fields<'_, '_>) -> Option<NodeSelectorTerm> {
    fields.ignore(&["matchFields"]);
    let match_expressions = fields.list("matchExpressions", MAX_TERMS, |field| requirement(&field, true));
    Some(NodeSelectorTerm { match_expressions })
}
