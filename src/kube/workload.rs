//! Reads a Workload of Kueue, and what its conditions still tell of its past (rule M9).

use std::{collections::BTreeMap, sync::Arc};

use uuid::Uuid;

use super::sighting::time;
use crate::model::{
    Admission, DEFAULT_NAMESPACE, EvictionReason, FlavorName, FlavorResource, LocalName, NamespaceName, Outcome,
    PodSet, PodSetAssignment, PodSetName, PreemptionReason, Quantity, QueueName, ResourceName, Submission, Time,
    WorkloadKey,
    parse::{Field, MAX_POD_SETS, PodTemplate, read_labels},
};

const MAX_ITEMS: usize = 1000;
const MAX_MESSAGE_CHARS: usize = 1000;
/// How a preemption's message gives its reason. It outlives the condition's own, which turns to `QuotaReserved`.
const CAUSES: [(&str, PreemptionReason); 4] = [
    ("prioritization in the ClusterQueue", PreemptionReason::InClusterQueue),
    ("reclamation within the cohort while borrowing", PreemptionReason::InCohortReclaimWhileBorrowing),
    ("reclamation within the cohort", PreemptionReason::InCohortReclamation),
    ("Fair Sharing within the cohort", PreemptionReason::InCohortFairSharing),
];
const NOT_MODELLED: [&[&str]; 4] = [
    &["spec", "maximumExecutionTimeSeconds"],
    &["spec", "preemptionGates"],
    &["status", "admissionChecks"],
    &["status", "reclaimablePods"],
];

#[derive(Debug, Clone)]
pub(super) struct KueueWorkload {
    pub submission: Arc<Submission>,
    pub created: Time,
    pub reservation: Option<Reservation>,
    /// The last one.
    pub eviction: Option<Eviction>,
    /// When it last gave its quota back.
    pub released: Option<Time>,
    pub finished: Option<(Time, Outcome)>,
}

#[derive(Debug, Clone)]
pub(super) struct Reservation {
    /// Some versions turn the condition off at the finish.
    pub time: Option<Time>,
    pub admission: Arc<Admission>,
}

#[derive(Debug, Clone)]
pub(super) struct Eviction {
    pub time: Time,
    /// False once it has quota again. The time is then only that of its release.
    pub is_current: bool,
    pub cause: Cause,
    /// Kueue's reason and words.
    pub message: Arc<str>,
}

#[derive(Debug, Clone)]
pub(super) enum Cause {
    Preempted { reason: PreemptionReason, by: Option<Uuid>, by_queue: Option<QueueName>, queue: Option<QueueName> },
    Other(EvictionReason),
}

struct Condition<'a> {
    holds: bool,
    time: Time,
    reason: &'a str,
    message: &'a str,
}

impl KueueWorkload {
    pub fn read(root: &Field<'_>) -> Option<Self> {
        let required =
            |path: &[&str]| root.below(path).or_else(|| root.refuse(format_args!("it has no {}", path.join("."))));
        let namespace: NamespaceName =
            root.peek(&["metadata", "namespace"]).unwrap_or(DEFAULT_NAMESPACE).parse().ok()?;
        let key = WorkloadKey::new(namespace.as_str(), &required(&["metadata", "name"])?.parse()?);
        let (uid, created) =
            (required(&["metadata", "uid"])?.uid()?, required(&["metadata", "creationTimestamp"])?.parse()?);
        let queue = root.peek(&["spec", "queueName"]).and_then(|name| name.parse().ok());
        let pod_sets: Arc<[PodSet]> = required(&["spec", "podSets"])?.list(0, MAX_POD_SETS, |it| pod_set(&it)).into();
        for field in NOT_MODELLED.iter().filter_map(|path| root.below(path)) {
            if !field.is_list() || !field.items(0, MAX_ITEMS).is_empty() {
                field.warn("this is not modelled");
            }
        }
        let submission = Submission {
            priority: Some(root.below(&["spec", "priority"]).and_then(|field| field.int32()).unwrap_or(0)),
            priority_class_name: priority_class(root).and_then(|name| name.parse().ok()),
            active: root.peek(&["spec", "active"]) != Some("false"),
            labels: read_labels(root),
            owner: owner(root).and_then(|owner| owner.parse().ok()),
            grace_period: None,
            ..Submission::plain(key, uid, queue.unwrap_or_else(|| LocalName::trusted("none")), pod_sets)
        };

        let listed = root.below(&["status", "conditions"]).map(|list| list.items(0, MAX_ITEMS)).unwrap_or_default();
        let conditions: BTreeMap<&str, Condition<'_>> = listed.iter().filter_map(condition).collect();
        let time_if = |kind, holds| conditions.get(kind).filter(|it| it.holds == holds).map(|it| it.time);
        let admission =
            root.below(&["status", "admission"]).and_then(|admission| read_admission(&admission, &submission));
        // `Requeued` stays true, and so keeps the time of the first release. A later one is known only by the run after it.
        let counts = root
            .below(&["status", "schedulingStats", "evictions"])
            .map(|list| list.list(0, MAX_ITEMS, |it| count(&it, "count")));
        let evictions = counts.into_iter().flatten().fold(0, u32::saturating_add);
        let requeued = conditions.get(if evictions > 1 { "Evicted" } else { "Requeued" }).map(|it| it.time);
        let released = time_if("QuotaReserved", false).or(requeued);
        let outcome = |reason| match reason {
            "Succeeded" | "JobFinished" => Outcome::Succeeded,
            "OwnerNotFound" | "OutOfSync" | "WorkloadSliceReplaced" => Outcome::Deleted,
            _ => Outcome::Failed,
        };
        Some(Self {
            created,
            reservation: admission.map(|admission| Reservation {
                time: time_if("QuotaReserved", true).or(time_if("Admitted", true)),
                admission,
            }),
            eviction: conditions
                .get("Evicted")
                .map(|evicted| eviction(evicted, conditions.get("Preempted"), released, evictions)),
            released,
            finished: conditions.get("Finished").filter(|it| it.holds).map(|it| (it.time, outcome(it.reason))),
            submission: Arc::new(submission),
        })
    }
}

fn priority_class<'a>(root: &Field<'a>) -> Option<&'a str> {
    match (root.peek(&["spec", "priorityClassRef", "kind"]), root.peek(&["spec", "priorityClassSource"])) {
        (Some("WorkloadPriorityClass"), _) => root.peek(&["spec", "priorityClassRef", "name"]),
        (_, Some("kueue.x-k8s.io/workloadpriorityclass")) => root.peek(&["spec", "priorityClassName"]),
        _ => None,
    }
}

fn owner(root: &Field<'_>) -> Option<String> {
    let owners = root.below(&["metadata", "ownerReferences"])?.items(0, usize::MAX);
    let owner = owners.iter().find(|owner| owner.peek(&["controller"]) == Some("true")).or(owners.first())?;
    Some(format!("{}/{}", owner.peek(&["kind"])?, owner.peek(&["name"])?))
}

fn pod_set_name(field: &Field<'_>) -> Option<PodSetName> {
    field.below(&["name"]).map_or(Some(PodSetName::trusted("main")), |name| name.parse())
}

fn count(field: &Field<'_>, key: &str) -> Option<u32> {
    field.below(&[key])?.integer(0, i32::MAX as u32)
}

fn pod_set(field: &Field<'_>) -> Option<PodSet> {
    let template = field.below(&["template", "spec"]).map(|spec| PodTemplate::read(&spec));
    let (PodTemplate { requests, placement }, pods) =
        (template.unwrap_or_default(), count(field, "count").unwrap_or(1));
    let min_count = count(field, "minCount").filter(|min| (1..=pods).contains(min));
    Some(PodSet { name: pod_set_name(field)?, count: pods, min_count, requests, placement })
}

fn read_admission(admission: &Field<'_>, submission: &Submission) -> Option<Arc<Admission>> {
    let pod_set = |field: Field<'_>| {
        let name = pod_set_name(&field)?;
        let flavors = field.below(&["flavors"]).map(|it| it.map(MAX_ITEMS, |_, flavor| flavor.parse::<FlavorName>()));
        let usage = flavors.into_iter().flatten().map(|(resource, flavor): (ResourceName, _)| {
            let used = field.below(&["resourceUsage", resource.as_str()]).and_then(|it| it.parse::<Quantity>());
            let amount = used.map_or(0, |quantity| quantity.amount(&resource));
            (FlavorResource { flavor, resource }, amount)
        });
        let asked = || submission.pod_sets.iter().find(|own| own.name == name).map(|own| own.count);
        Some(PodSetAssignment { count: count(&field, "count").or_else(asked)?, usage: usage.collect(), name })
    };
    let pod_sets = admission.below(&["podSetAssignments"])?.list(0, MAX_POD_SETS, pod_set);
    Some(Arc::new(Admission { cluster_queue: admission.below(&["clusterQueue"])?.parse()?, pod_sets }))
}

fn condition<'a>(field: &Field<'a>) -> Option<(&'a str, Condition<'a>)> {
    let [reason, message] = ["reason", "message"].map(|key| field.peek(&[key]).unwrap_or_default());
    let (holds, time) = (field.peek(&["status"]) == Some("True"), time(field, &["lastTransitionTime"])?);
    Some((field.peek(&["type"])?, Condition { holds, time, reason, message }))
}

fn eviction(
    evicted: &Condition<'_>,
    preempted: Option<&Condition<'_>>,
    released: Option<Time>,
    evictions: u32,
) -> Eviction {
    let words = evicted.message.trim_start_matches("Previously: ");
    let after = |label: &str| words.split_once(label).and_then(|(_, rest)| rest.split([',', ')', ';']).next());
    let queue = |label: &str| after(label)?.rsplit('/').next()?.trim().parse().ok();
    let cause = if evicted.reason == "Preempted" || words.starts_with("Preempted to accommodate") {
        let named = preempted.and_then(|condition| condition.reason.parse().ok());
        let worded = || CAUSES.iter().find(|(cause, _)| words.contains(cause)).map(|(_, reason)| *reason);
        Cause::Preempted {
            reason: named.or_else(worded).unwrap_or(PreemptionReason::Other),
            by: after("(UID: ").and_then(|uid| uid.parse().ok()),
            by_queue: queue("preemptor path: "),
            queue: queue("preemptee path: "),
        }
    } else if evicted.reason.starts_with("Deactivated") || evicted.reason.starts_with("InactiveWorkload") {
        Cause::Other(EvictionReason::Deactivated)
    } else {
        Cause::Other(evicted.reason.parse().unwrap_or(EvictionReason::Other))
    };
    let reason = match evictions {
        _ if evicted.holds => format!("{}: ", evicted.reason),
        0 | 1 => String::new(),
        _ => format!("The last of {evictions} evictions, at or before this time: "),
    };
    Eviction {
        time: released.filter(|_| !evicted.holds).map_or(evicted.time, |released| released.min(evicted.time)),
        is_current: evicted.holds,
        cause,
        message: reason.chars().chain(words.chars()).take(MAX_MESSAGE_CHARS).collect::<String>().into(),
    }
}
