//! Reads the specs of flavors, cohorts and queues (rules M3 to M6, and M8).

use std::collections::BTreeSet;

use super::{
    KueueApiVersion,
    quota::{QuotaOwner, TreePosition, read_resource_groups},
};
use crate::model::{
    AdmissionScope, BorrowWithinCohort, CohortName, CohortSpec, FlavorFungibility, FlavorSearch, FlavorSpec,
    FlavorWeights, LocalQueueSpec, PreemptionPolicy, PreemptionSettings, Quantity, QueueSpec, Taint, Weighting,
    WorkloadDefaults, WorkloadLimits, not_one_of,
    parse::{
        Field, Fields,
        labels::{self, Comparisons},
        submission::MAX_REQUESTS,
        values,
    },
};

/// How many node labels, taints and tolerations a flavor may have, of each.
const MAX_FLAVOR_ENTRIES: usize = 8;
const MAX_FLAVOR_WEIGHTS: usize = 256;

/// Reads the `spec` of a ResourceFlavor (rule M3).
pub(super) fn read_flavor(fields: &mut Fields<'_, '_>) -> Option<FlavorSpec> {
    fields.not_honoured(&["topologyName"]);
    Some(FlavorSpec {
        fair_sharing: fields.nested("fairSharing", read_flavor_weights).unwrap_or_default(),
        node_labels: labels::read_label_map(fields, "nodeLabels", MAX_FLAVOR_ENTRIES),
        node_taints: read_node_taints(fields),
        tolerations: labels::read_tolerations(fields, MAX_FLAVOR_ENTRIES, Comparisons::Refused),
        drain_from: fields.parse("drainFrom"),
    })
}

fn read_flavor_weights(fields: &mut Fields<'_, '_>) -> Option<FlavorWeights> {
    let resource_weights = fields.get("resourceWeights")?.map(MAX_FLAVOR_WEIGHTS, |_, field| match field.parse()? {
        Quantity::ZERO => field.refuse("a flavor's weight must be above 0; remove it for the default of 1"),
        weight => Some(weight),
    });
    Some(FlavorWeights { resource_weights })
}

fn read_node_taints(fields: &mut Fields<'_, '_>) -> Vec<Taint> {
    let mut seen = BTreeSet::new();
    fields.list("nodeTaints", MAX_FLAVOR_ENTRIES, |item| {
        let taint = item.fields(labels::read_taint)?;
        if !seen.insert((taint.key.clone(), taint.effect)) {
            return item.refuse("an earlier taint has this key and effect; remove one");
        }
        Some(taint)
    })
}

/// Reads the `spec` of a Cohort (rule M4).
pub(super) fn read_cohort(fields: &mut Fields<'_, '_>, version: KueueApiVersion) -> Option<CohortSpec> {
    let (parent_name, position) = match version {
        KueueApiVersion::V1Alpha1 => read_parent(fields, "parent", "parentName"),
        KueueApiVersion::V1Beta1 | KueueApiVersion::V1Beta2 => read_parent(fields, "parentName", "parent"),
    };
    let resource_groups = read_resource_groups(fields, QuotaOwner::Cohort, position);
    Some(CohortSpec { parent_name, resource_groups, fair_sharing: read_weighting(fields) })
}

/// Reads the `spec` of a ClusterQueue (rules M4 and M5).
pub(super) fn read_cluster_queue(fields: &mut Fields<'_, '_>, version: KueueApiVersion) -> Option<QueueSpec> {
    let (cohort_name, position) = if version == KueueApiVersion::V1Beta1 {
        fields.not_honoured(&["admissionChecksStrategy", "admissionChecks"]);
        read_parent(fields, "cohort", "cohortName")
    } else {
        fields.not_honoured(&["admissionChecksStrategy", "concurrentAdmissionPolicy"]);
        read_parent(fields, "cohortName", "cohort")
    };
    let workload_limits = fields.nested("workloadLimits", read_workload_limits).unwrap_or_default();
    Some(QueueSpec {
        cohort_name,
        namespace_selector: fields.nested("namespaceSelector", labels::read_selector),
        resource_groups: read_resource_groups(fields, QuotaOwner::ClusterQueue, position),
        fair_sharing: read_weighting(fields),
        queueing_strategy: fields.parse("queueingStrategy").unwrap_or_default(),
        preemption: fields.nested("preemption", read_preemption).unwrap_or_default(),
        flavor_fungibility: fields
            .nested("flavorFungibility", |fields| read_flavor_fungibility(fields, version))
            .unwrap_or_default(),
        stop_policy: fields.parse("stopPolicy").unwrap_or_default(),
        admission_scope: fields.nested("admissionScope", read_admission_scope),
        workload_defaults: fields
            .nested("workloadDefaults", |fields| read_workload_defaults(fields, workload_limits))
            .unwrap_or_default(),
        workload_limits,
        overtaking_limit: fields.parse("overtakingLimit"),
        handed_over: fields.get("handedOver").and_then(|field| field.boolean()).unwrap_or_default(),
    })
}

/// Reads the `spec` of a LocalQueue (rule M6).
pub(super) fn read_local_queue(fields: &mut Fields<'_, '_>) -> Option<LocalQueueSpec> {
    let stop_policy = fields.parse("stopPolicy").unwrap_or_default();
    let fair_sharing = read_weighting(fields);
    let usage_limit = fields
        .get("usageLimit")
        .map(|field| field.map(MAX_REQUESTS, |resource, limit| values::resource_quantity(&limit, resource)))
        .unwrap_or_default();
    Some(LocalQueueSpec { cluster_queue: fields.required("clusterQueue")?, stop_policy, fair_sharing, usage_limit })
}

/// Reads the name of the parent cohort from `key`. Other versions of the API call that field `other_key`.
///
/// A parent that is misnamed or invalid still counts for the position, so that one mistake does not condemn every limit.
fn read_parent(
    fields: &mut Fields<'_, '_>,
    key: &'static str,
    other_key: &'static str,
) -> (Option<CohortName>, TreePosition) {
    fields.misplaced(other_key, &format!("in this apiVersion the field is called {key}; rename it"));
    match fields.non_empty(key) {
        Some(field) => (field.parse(), TreePosition::Child),
        None if fields.whole().peek(&[other_key]).is_some() => (None, TreePosition::Child),
        None => (None, TreePosition::Root),
    }
}

fn read_weighting(fields: &mut Fields<'_, '_>) -> Weighting {
    let weighting = fields.nested("fairSharing", |fields| {
        let field = fields.get("weight")?;
        match field.parse()? {
            // Every smaller weight above 0 has been rounded up to this one.
            Quantity::NANO => field.refuse("a weight must be 0, or above 1e-9"),
            weight => Some(Weighting { weight }),
        }
    });
    weighting.unwrap_or_default()
}

fn read_admission_scope(fields: &mut Fields<'_, '_>) -> Option<AdmissionScope> {
    Some(AdmissionScope { admission_mode: fields.required("admissionMode")? })
}

fn read_workload_defaults(fields: &mut Fields<'_, '_>, limits: WorkloadLimits) -> Option<WorkloadDefaults> {
    let max_run_time = values::max_run_time(fields);
    if let Some((default, cap)) = max_run_time.zip(limits.max_run_time)
        && default > cap
    {
        fields.whole().error(format_args!(
            "the default maxRunTime of {default} is above the {cap} of workloadLimits; lower the one or raise the other"
        ));
    }
    Some(WorkloadDefaults { checkpoint_interval: values::checkpoint_interval(fields), max_run_time })
}

fn read_workload_limits(fields: &mut Fields<'_, '_>) -> Option<WorkloadLimits> {
    Some(WorkloadLimits { max_run_time: values::max_run_time(fields) })
}

fn read_preemption(fields: &mut Fields<'_, '_>) -> Option<PreemptionSettings> {
    let within = read_policy(fields, "withinClusterQueue", &["Never", "LowerPriority", "LowerOrNewerEqualPriority"]);
    let reclaim = read_policy(fields, "reclaimWithinCohort", &["Never", "LowerPriority", "Any"]);
    let borrow = fields.nested("borrowWithinCohort", |fields| read_borrow_within_cohort(fields, reclaim));
    Some(PreemptionSettings {
        within_cluster_queue: within?,
        reclaim_within_cohort: reclaim?,
        borrow_within_cohort: borrow.unwrap_or_default(),
    })
}

fn read_borrow_within_cohort(
    fields: &mut Fields<'_, '_>,
    reclaim_within_cohort: Option<PreemptionPolicy>,
) -> Option<BorrowWithinCohort> {
    let max_priority_threshold = fields.get("maxPriorityThreshold").and_then(|field| field.int32());
    let policy = read_policy(fields, "policy", &["Never", "LowerPriority"])?;
    if policy != PreemptionPolicy::Never && reclaim_within_cohort == Some(PreemptionPolicy::Never) {
        let fix = "set that to LowerPriority or Any, or this policy to Never";
        fields.whole().error(format_args!("the policy {policy} is invalid while reclaimWithinCohort is Never; {fix}"));
    }
    Some(BorrowWithinCohort { policy, max_priority_threshold })
}

/// Reads a preemption policy that must be one of `allowed`, and is `Never` by default.
fn read_policy(fields: &mut Fields<'_, '_>, key: &'static str, allowed: &[&str]) -> Option<PreemptionPolicy> {
    let Some(field) = fields.non_empty(key) else { return Some(PreemptionPolicy::Never) };
    field.parse_with(|text| if allowed.contains(&text) { text.parse() } else { Err(not_one_of(text, allowed)) })
}

fn read_flavor_fungibility(fields: &mut Fields<'_, '_>, version: KueueApiVersion) -> Option<FlavorFungibility> {
    let defaults = FlavorFungibility::default();
    let when_can_borrow = match fields.non_empty("whenCanBorrow") {
        Some(field) => read_flavor_search(&field, version, "Borrow"),
        None => Some(defaults.when_can_borrow),
    };
    let when_can_preempt = match fields.non_empty("whenCanPreempt") {
        Some(field) => read_flavor_search(&field, version, "Preempt"),
        None => Some(defaults.when_can_preempt),
    };
    let preference = fields.non_empty("preference").and_then(|field| {
        if [when_can_borrow, when_can_preempt].contains(&Some(FlavorSearch::MayStopSearch)) {
            field.error("a preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor");
        }
        field.parse()
    });
    Some(FlavorFungibility { when_can_borrow: when_can_borrow?, when_can_preempt: when_can_preempt?, preference })
}

/// `old_spelling` is what v1beta1 calls `MayStopSearch` in this field (rule M8).
fn read_flavor_search(field: &Field<'_>, version: KueueApiVersion, old_spelling: &str) -> Option<FlavorSearch> {
    if field.text()? != old_spelling {
        field.parse()
    } else if version == KueueApiVersion::V1Beta1 {
        Some(FlavorSearch::MayStopSearch)
    } else {
        field.refuse(format_args!("{old_spelling} is the v1beta1 spelling; write MayStopSearch"))
    }
}
