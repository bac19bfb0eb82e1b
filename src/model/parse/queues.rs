//! Reads the specs of flavors, cohorts and queues (rules M3 to M6, and M8).

use std::collections::BTreeSet;

use super::{Field, Fields, labels, manifest::Version, submission};
use crate::model::{
    AdmissionScope, BorrowWithinCohort, CohortName, CohortSpec, FlavorFungibility, FlavorName, FlavorQuotas,
    FlavorSearch, FlavorSpec, FlavorWeights, LocalQueueSpec, Preemption, PreemptionPolicy, Quantity, QueueSpec,
    ResourceGroup, ResourceName, ResourceQuota, Weighting, WorkloadDefaults, not_one_of,
};

const MAX_FLAVOR_ENTRIES: usize = 8;
const MAX_GROUPS: usize = 16;
const MAX_PER_GROUP: usize = 64;
const MAX_PER_QUEUE: usize = 256;
const MAX_PAIRS_PER_GROUP: usize = 512;

pub(super) fn flavor(fields: &mut Fields<'_, '_>) -> Option<FlavorSpec> {
    fields.not_honoured(&["topologyName"]);
    let mut seen = BTreeSet::new();
    let unique_taint = |field: Field<'_>| match labels::taint(&field)? {
        taint if seen.insert((taint.key.clone(), taint.effect)) => Some(taint),
        _ => field.refuse("an earlier taint has this key and effect; remove one"),
    };
    let weight = |_: &ResourceName, field: Field<'_>| match field.parse()? {
        Quantity::ZERO => field.refuse("a flavor's weight must be above 0; remove it for the default of 1"),
        weight => Some(weight),
    };
    let resource_weights =
        fields.nested("fairSharing", |fields| Some(fields.get("resourceWeights")?.map(MAX_PER_QUEUE, weight)));
    Some(FlavorSpec {
        node_labels: labels::labels(fields, "nodeLabels", MAX_FLAVOR_ENTRIES),
        node_taints: fields.list("nodeTaints", MAX_FLAVOR_ENTRIES, unique_taint),
        tolerations: fields.list("tolerations", MAX_FLAVOR_ENTRIES, |field| labels::toleration(&field, false)),
        fair_sharing: FlavorWeights { resource_weights: resource_weights.unwrap_or_default() },
    })
}

pub(super) fn cohort(fields: &mut Fields<'_, '_>, version: Version) -> Option<CohortSpec> {
    let (parent_name, has_parent) = match version {
        Version::V1Alpha1 => parent(fields, "parent", "parentName"),
        _ => parent(fields, "parentName", "parent"),
    };
    let resource_groups = Groups::new(has_parent, false).read(fields);
    Some(CohortSpec { parent_name, resource_groups, fair_sharing: weighting(fields) })
}

pub(super) fn cluster_queue(fields: &mut Fields<'_, '_>, version: Version) -> Option<QueueSpec> {
    let (cohort_name, has_parent) = if version == Version::V1Beta1 {
        fields.not_honoured(&["admissionChecksStrategy", "admissionChecks"]);
        parent(fields, "cohort", "cohortName")
    } else {
        fields.not_honoured(&["admissionChecksStrategy", "concurrentAdmissionPolicy"]);
        parent(fields, "cohortName", "cohort")
    };
    Some(QueueSpec {
        cohort_name,
        namespace_selector: fields.nested("namespaceSelector", labels::selector),
        resource_groups: Groups::new(has_parent, true).read(fields),
        fair_sharing: weighting(fields),
        queueing_strategy: fields.parse("queueingStrategy").unwrap_or_default(),
        preemption: fields.nested("preemption", preemption).unwrap_or_default(),
        flavor_fungibility: fields
            .nested("flavorFungibility", |fields| fungibility(fields, version))
            .unwrap_or_default(),
        stop_policy: fields.parse("stopPolicy").unwrap_or_default(),
        admission_scope: fields.nested("admissionScope", |fields| {
            Some(AdmissionScope { admission_mode: fields.required("admissionMode")? })
        }),
        workload_defaults: fields
            .nested("workloadDefaults", |fields| {
                Some(WorkloadDefaults { checkpoint_interval: submission::checkpoint_interval(fields) })
            })
            .unwrap_or_default(),
    })
}

pub(super) fn local_queue(fields: &mut Fields<'_, '_>) -> Option<LocalQueueSpec> {
    let (stop_policy, fair_sharing) = (fields.parse("stopPolicy").unwrap_or_default(), weighting(fields));
    Some(LocalQueueSpec { cluster_queue: fields.required("clusterQueue")?, stop_policy, fair_sharing })
}

/// The parent, and whether one was meant: a mistake in it should not also condemn every limit.
fn parent(fields: &mut Fields<'_, '_>, key: &'static str, other: &'static str) -> (Option<CohortName>, bool) {
    fields.misplaced(other, &format!("in this apiVersion the field is called {key}; rename it"));
    let field = fields.non_empty(key);
    let meant = field.is_some() || fields.whole().peek(&[other]).is_some();
    (field.and_then(|field| field.parse()), meant)
}

fn weighting(fields: &mut Fields<'_, '_>) -> Weighting {
    let read = |fields: &mut Fields<'_, '_>| {
        let field = fields.get("weight")?;
        match field.parse()? {
            Quantity::NANO => field.refuse("a weight must be 0, or above 1e-9"),
            weight => Some(Weighting { weight }),
        }
    };
    fields.nested("fairSharing", read).unwrap_or_default()
}

fn preemption(fields: &mut Fields<'_, '_>) -> Option<Preemption> {
    let policy = |fields: &mut Fields<'_, '_>, key, allowed: &[&str]| {
        let read = |text: &str| if allowed.contains(&text) { text.parse() } else { Err(not_one_of(text, allowed)) };
        fields.non_empty(key).map_or(Some(PreemptionPolicy::Never), |field| field.parse_with(read))
    };
    let within = policy(fields, "withinClusterQueue", &["Never", "LowerPriority", "LowerOrNewerEqualPriority"]);
    let reclaim = policy(fields, "reclaimWithinCohort", &["Never", "LowerPriority", "Any"]);
    let borrow = fields.nested("borrowWithinCohort", |fields| {
        let max_priority_threshold = fields.get("maxPriorityThreshold").and_then(|field| field.int32());
        let policy = policy(fields, "policy", &["Never", "LowerPriority"])?;
        if policy != PreemptionPolicy::Never && reclaim == Some(PreemptionPolicy::Never) {
            let fix = "set that to LowerPriority or Any, or this policy to Never";
            fields
                .whole()
                .error(format_args!("the policy {policy} is invalid while reclaimWithinCohort is Never; {fix}"));
        }
        Some(BorrowWithinCohort { policy, max_priority_threshold })
    });
    Some(Preemption {
        within_cluster_queue: within?,
        reclaim_within_cohort: reclaim?,
        borrow_within_cohort: borrow.unwrap_or_default(),
    })
}

fn fungibility(fields: &mut Fields<'_, '_>, version: Version) -> Option<FlavorFungibility> {
    let mut search = |key, older: &str, default| match fields.non_empty(key) {
        None => Some(default),
        Some(field) if field.peek(&[]) != Some(older) => field.parse(),
        Some(_) if version == Version::V1Beta1 => Some(FlavorSearch::MayStopSearch),
        Some(field) => field.refuse(format_args!("{older} is the v1beta1 spelling; write MayStopSearch")),
    };
    let defaults = FlavorFungibility::default();
    let when_can_borrow = search("whenCanBorrow", "Borrow", defaults.when_can_borrow);
    let when_can_preempt = search("whenCanPreempt", "Preempt", defaults.when_can_preempt);
    let preference = fields.non_empty("preference").and_then(|field| {
        if [when_can_borrow, when_can_preempt].contains(&Some(FlavorSearch::MayStopSearch)) {
            field.error("a preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor");
        }
        field.parse()
    });
    Some(FlavorFungibility { when_can_borrow: when_can_borrow?, when_can_preempt: when_can_preempt?, preference })
}

/// Reads `resourceGroups`, remembering what the object has listed so far.
struct Groups {
    has_parent: bool,
    is_queue: bool,
    resources: BTreeSet<ResourceName>,
    flavors: BTreeSet<FlavorName>,
}

impl Groups {
    fn new(has_parent: bool, is_queue: bool) -> Self {
        Self { has_parent, is_queue, resources: BTreeSet::new(), flavors: BTreeSet::new() }
    }

    fn read(mut self, fields: &mut Fields<'_, '_>) -> Vec<ResourceGroup> {
        let groups = fields.list("resourceGroups", MAX_GROUPS, |field| field.fields(|fields| self.group(fields)));
        if self.is_queue && self.resources.len().max(self.flavors.len()) > MAX_PER_QUEUE {
            fields
                .whole()
                .error(format_args!("a queue may list at most {MAX_PER_QUEUE} flavors and as many resources"));
        }
        groups
    }

    fn group(&mut self, fields: &mut Fields<'_, '_>) -> Option<ResourceGroup> {
        let (covered, flavors) = (fields.require("coveredResources"), fields.require("flavors"));
        let covered_resources = covered?.list(1, MAX_PER_GROUP, |field| once(&field, &mut self.resources));
        let flavors =
            flavors?.list(1, MAX_PER_GROUP, |field| field.fields(|fields| self.flavor(fields, &covered_resources)));
        if self.is_queue && covered_resources.len() * flavors.len() > MAX_PAIRS_PER_GROUP {
            let limit =
                format!("a group may have at most {MAX_PAIRS_PER_GROUP} pairs of flavor and resource; split it");
            fields.whole().error(limit);
        }
        Some(ResourceGroup { covered_resources, flavors })
    }

    fn flavor(&mut self, fields: &mut Fields<'_, '_>, covered: &[ResourceName]) -> Option<FlavorQuotas> {
        let name = fields.require("name").and_then(|field| once(&field, &mut self.flavors));
        let list = fields.require("resources")?;
        let read: Vec<_> = list.list(1, MAX_PER_GROUP, |field| Some(field.fields(|fields| self.quota(fields))));
        let resources: Vec<ResourceQuota> = read.into_iter().collect::<Option<_>>()?;
        if !resources.iter().map(|quota| &quota.name).eq(covered) {
            let wanted = covered.iter().map(ResourceName::as_str).collect::<Vec<_>>().join(", ");
            list.error(format_args!("list exactly the group's coveredResources, in their order: {wanted}"));
        }
        Some(FlavorQuotas { name: name?, resources })
    }

    fn quota(&self, fields: &mut Fields<'_, '_>) -> Option<ResourceQuota> {
        let (name, nominal) = (fields.required("name"), fields.required::<Quantity>("nominalQuota"));
        let mut limit = |key| match fields.get(key)? {
            field if self.has_parent => field.parse().map(|limit: Quantity| (field, limit)),
            field => field.refuse("a limit needs a cohort above this object; name one, or remove the limit"),
        };
        let (borrowing, lending) = (limit("borrowingLimit"), limit("lendingLimit"));
        let nominal_quota = nominal?;
        if let Some((field, limit)) = lending.as_ref().filter(|(_, limit)| self.is_queue && *limit > nominal_quota) {
            let fix = "lower it, or remove it to lend everything";
            field.error(format_args!("{limit} is above the nominalQuota of {nominal_quota}; {fix}"));
        }
        Some(ResourceQuota {
            name: name?,
            nominal_quota,
            borrowing_limit: borrowing.map(|(_, limit)| limit),
            lending_limit: lending.map(|(_, limit)| limit),
        })
    }
}

/// Reads a name that may be given only once.
pub(super) fn once<T>(field: &Field<'_>, seen: &mut BTreeSet<T>) -> Option<T>
where
    T: std::str::FromStr<Err = crate::model::Invalid> + Ord + Clone + std::fmt::Display,
{
    let name: T = field.parse()?;
    if !seen.insert(name.clone()) {
        field.error(format_args!("{name} is listed twice in this object; keep one"));
    }
    Some(name)
}
