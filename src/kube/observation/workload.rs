//! Reads a Kueue Workload: what it asks for, and the quota that it has been given.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    MAX_ITEMS,
    conditions::{KueueEviction, KueueFinish, WorkloadConditions, shortened},
    count_at,
    owner::OwnerReference,
};
use crate::model::{
    Admission, Amount, DEFAULT_NAMESPACE, FlavorName, FlavorResource, Labels, LocalName, Millis, NamespaceName,
    PodCounts, PodSet, PodSetAssignment, PodSetName, Quantity, ResourceName, Submission, Time, WorkloadKey,
    parse::{Field, MAX_POD_SETS, PodTemplate, read_labels},
};

/// The fields of a Workload that affect Kueue's decisions, and that fairlog has no model of.
const NOT_MODELLED: [&[&str]; 2] = [&["spec", "preemptionGates"], &["status", "admissionChecks"]];
/// The annotation that names the controllers which hold a Workload back.
const GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
/// The annotation that names the slice of an elastic job which a Workload is to replace.
const REPLACES: &str = "kueue.x-k8s.io/workload-slice-replacement-for";

/// What one pod of each pod set asks for, in order of resource name.
pub(crate) type PodRequests = BTreeMap<PodSetName, Vec<(ResourceName, Amount)>>;

/// A Kueue Workload, with as much of its past as its status still tells. All times are by Kueue's clock.
#[derive(Debug, Clone)]
pub(crate) struct KueueWorkload {
    /// What the Workload's spec asks for. An elastic job lowers the counts in it.
    pub submission: Arc<Submission>,
    /// How many pods each pod set still needs: those of the spec, less the reclaimable ones.
    pub counts: PodCounts,
    /// Why Kueue would not admit the Workload whatever the quota, as a clause that can follow "because".
    pub withheld: Option<Arc<str>>,
    pub is_backing_off: bool,
    /// Why the Workload does not run, in Kueue's words: why it has no quota, or else which admission checks it awaits.
    pub wait: Option<Arc<str>>,
    /// What Kueue's scheduler counted for each pod when it last found no room. It is empty if the status does not say.
    pub pending_requests: PodRequests,
    pub owner: Option<OwnerReference>,
    /// The slice of the same elastic job that ends when this one is admitted.
    pub replaces: Option<WorkloadKey>,
    pub created: Time,
    pub reservation: Option<QuotaReservation>,
    /// The Workload's last eviction.
    pub eviction: Option<KueueEviction>,
    /// When the Workload last gave its quota back.
    pub released: Option<Time>,
    pub finished: Option<KueueFinish>,
}

/// The quota that Kueue has reserved for a Workload.
#[derive(Debug, Clone)]
pub(crate) struct QuotaReservation {
    /// When the quota was reserved. Some versions of Kueue lose this when the Workload finishes.
    pub time: Option<Time>,
    /// The quota as the queue's `flavorsUsage` counts it, which is only that of the pods that are still needed.
    pub admission: Arc<Admission>,
    /// The quota as it was reserved.
    pub granted: Arc<Admission>,
    /// When the Workload was let run, if it has admission checks and they have passed.
    pub checks_passed: Option<Time>,
}

impl QuotaReservation {
    /// What Kueue counted for each pod.
    pub fn requests(&self) -> PodRequests {
        let per_pod = |pod_set: &PodSetAssignment| {
            let totals = pod_set.usage.iter().map(|(used, amount)| (used.resource.clone(), *amount));
            Some((pod_set.name.clone(), per_pod(totals, pod_set.count)?))
        };
        self.granted.pod_sets.iter().filter_map(per_pod).collect()
    }
}

impl KueueWorkload {
    /// Reads a Workload. Returns `None` if it lacks a field without which it cannot be logged.
    pub fn read(root: &Field<'_>) -> Option<Self> {
        let namespace: NamespaceName =
            root.peek(&["metadata", "namespace"]).unwrap_or(DEFAULT_NAMESPACE).parse().ok()?;
        let key = WorkloadKey::new(namespace.as_str(), &required(root, &["metadata", "name"])?.parse()?);
        let uid = required(root, &["metadata", "uid"])?.uid()?;
        let created = required(root, &["metadata", "creationTimestamp"])?.parse()?;
        let queue = root.peek(&["spec", "queueName"]).and_then(|name| name.parse().ok());
        let queue = queue.unwrap_or_else(|| LocalName::trusted("none"));
        let pod_sets = required(root, &["spec", "podSets"])?.list(0, MAX_POD_SETS, |field| read_pod_set(&field));
        warn_of_fields_not_modelled(root);
        let owner = OwnerReference::of_workload(root);
        let submission = Submission {
            priority: Some(root.below(&["spec", "priority"]).and_then(|field| field.int32()).unwrap_or(0)),
            priority_class_name: priority_class(root).and_then(|name| name.parse().ok()),
            active: root.peek(&["spec", "active"]) != Some("false"),
            labels: read_labels(root),
            owner: owner.as_ref().and_then(|owner| format!("{}/{}", owner.kind, owner.name).parse().ok()),
            // See `Submission::is_from_kubernetes`.
            grace_period: None,
            max_run_time: (root.below(&["spec", "maximumExecutionTimeSeconds"]).and_then(|field| field.int32()))
                .map(|seconds| Millis::SECOND.times(seconds.max(1).into())),
            ..Submission::plain(key, uid, queue, pod_sets.into())
        };

        let admission = root.below(&["status", "admission"]).and_then(|field| read_admission(&field, &submission));
        let counts = remaining_counts(root, &submission);
        let conditions = WorkloadConditions::read(root);
        let checks =
            root.below(&["status", "admissionChecks"]).map(|list| list.items(0, MAX_ITEMS)).unwrap_or_default();
        let reservation = admission.map(|granted| QuotaReservation {
            time: conditions.reserved_at(),
            admission: Arc::new(granted.shrunk_to(&counts)),
            granted: Arc::new(granted),
            checks_passed: conditions.admitted_at().filter(|_| !checks.is_empty()),
        });
        Some(Self {
            withheld: withheld(root, &conditions),
            is_backing_off: conditions.is_backing_off(),
            wait: match &reservation {
                None => conditions.why_pending(),
                Some(reservation) if checks.is_empty() || reservation.checks_passed.is_some() => None,
                Some(_) => Some(awaited_checks(&checks)),
            },
            pending_requests: pending_requests(root, &counts),
            counts,
            owner,
            replaces: root.peek(&["metadata", "annotations", REPLACES]).and_then(|key| key.parse().ok()),
            submission: Arc::new(submission),
            created,
            reservation,
            eviction: conditions.eviction(),
            released: conditions.released_at(),
            finished: conditions.finish(),
        })
    }

    /// Adds the labels of the Workload's owners to its own, in place of any with the same key.
    pub fn add_labels(&mut self, labels: &Labels) {
        Arc::make_mut(&mut self.submission).labels.extend(labels.clone());
    }

    /// The Workload's last eviction, unless the Workload has been given quota again since.
    pub fn current_eviction(&self) -> Option<&KueueEviction> {
        self.eviction.as_ref().filter(|eviction| eviction.is_current)
    }

    /// The latest time that the Workload mentions.
    pub fn latest_time(&self) -> Time {
        let reserved = self.reservation.as_ref().and_then(|reservation| reservation.time);
        let evicted = self.eviction.as_ref().map(|eviction| eviction.time);
        let finished = self.finished.map(|finish| finish.time);
        [reserved, evicted, self.released, finished].into_iter().flatten().fold(self.created, Time::max)
    }
}

fn required<'a>(root: &Field<'a>, path: &[&str]) -> Option<Field<'a>> {
    root.below(path).or_else(|| root.refuse(format_args!("it has no {}", path.join("."))))
}

fn remaining_counts(root: &Field<'_>, submission: &Submission) -> PodCounts {
    let mut counts = submission.pod_counts();
    for reclaimable in root.below(&["status", "reclaimablePods"]).iter().flat_map(|list| list.items(0, MAX_ITEMS)) {
        if let Some(count) = pod_set_name(&reclaimable).and_then(|name| counts.get_mut(&name)) {
            // Just after a scale-down, more pods can be reclaimable than the spec has.
            *count = count.saturating_sub(count_at(&reclaimable, "count").unwrap_or(0));
        }
    }
    counts
}

fn withheld(root: &Field<'_>, conditions: &WorkloadConditions<'_>) -> Option<Arc<str>> {
    match root.peek(&["metadata", "annotations", GATED_BY]).filter(|gates| !gates.is_empty()) {
        Some(gates) => Some(shortened(&format!("its admission is gated by {gates}"))),
        None => conditions.hold().map(Into::into),
    }
}

fn awaited_checks(checks: &[Field<'_>]) -> Arc<str> {
    let describe = |check: &Field<'_>| {
        let [name, state, message] = ["name", "state", "message"].map(|key| check.peek(&[key]).unwrap_or_default());
        let separator = if message.is_empty() { "" } else { ": " };
        (state != "Ready").then(|| format!("the admission check {name} is {state}{separator}{message}"))
    };
    let awaited: Vec<String> = checks.iter().filter_map(describe).collect();
    if awaited.is_empty() {
        "its admission checks are Ready, but it is not admitted yet".into()
    } else {
        shortened(&awaited.join("; "))
    }
}

fn pending_requests(root: &Field<'_>, counts: &PodCounts) -> PodRequests {
    let read = |field: Field<'_>| {
        let name = pod_set_name(&field)?;
        let totals = field
            .below(&["resources"])?
            .map(MAX_ITEMS, |resource, total| Some(total.parse::<Quantity>()?.amount(resource)));
        let requests = per_pod(totals.into_iter(), *counts.get(&name)?)?;
        Some((name, requests))
    };
    let lists = root.below(&["status", "resourceRequests"]).map(|list| list.list(0, MAX_POD_SETS, read));
    lists.into_iter().flatten().collect()
}

/// Divides what some pods need together by their number. The resource `pods` is no request, but only counts them.
fn per_pod(totals: impl Iterator<Item = (ResourceName, Amount)>, count: u32) -> Option<Vec<(ResourceName, Amount)>> {
    let requested = totals.filter(|(resource, total)| *total > 0 && resource.as_str() != "pods");
    (count > 0).then(|| requested.map(|(resource, total)| (resource, total / Amount::from(count))).collect())
}

fn warn_of_fields_not_modelled(root: &Field<'_>) {
    for field in NOT_MODELLED.iter().filter_map(|path| root.below(path)) {
        let is_empty_list = field.is_list() && field.items(0, MAX_ITEMS).is_empty();
        if !is_empty_list {
            field.warn("this is not modelled");
        }
    }
}

/// The name of the WorkloadPriorityClass, in the spelling of v1beta2 or of v1beta1.
fn priority_class<'a>(root: &Field<'a>) -> Option<&'a str> {
    if root.peek(&["spec", "priorityClassRef", "kind"]) == Some("WorkloadPriorityClass") {
        root.peek(&["spec", "priorityClassRef", "name"])
    } else if root.peek(&["spec", "priorityClassSource"]) == Some("kueue.x-k8s.io/workloadpriorityclass") {
        root.peek(&["spec", "priorityClassName"])
    } else {
        None
    }
}

fn pod_set_name(field: &Field<'_>) -> Option<PodSetName> {
    field.below(&["name"]).map_or(Some(PodSetName::trusted("main")), |name| name.parse())
}

fn read_pod_set(field: &Field<'_>) -> Option<PodSet> {
    let template = field.below(&["template", "spec"]).map(|spec| PodTemplate::read(&spec));
    let PodTemplate { requests, placement } = template.unwrap_or_default();
    let count = count_at(field, "count").unwrap_or(1);
    let min_count = count_at(field, "minCount").filter(|min| (1..=count).contains(min));
    Some(PodSet { name: pod_set_name(field)?, count, min_count, requests, placement })
}

fn read_admission(admission: &Field<'_>, submission: &Submission) -> Option<Admission> {
    let assignments = admission.below(&["podSetAssignments"])?;
    let pod_sets = assignments.list(0, MAX_POD_SETS, |field| read_assignment(&field, submission));
    let cluster_queue = admission.below(&["clusterQueue"])?.parse()?;
    Some(Admission { cluster_queue, pod_sets })
}

fn read_assignment(field: &Field<'_>, submission: &Submission) -> Option<PodSetAssignment> {
    let name = pod_set_name(field)?;
    let flavors = field.below(&["flavors"]).map(|map| map.map(MAX_ITEMS, |_, flavor| flavor.parse::<FlavorName>()));
    let requested_count = || submission.pod_sets.iter().find(|pod_set| pod_set.name == name).map(|set| set.count);
    let count = count_at(field, "count").or_else(requested_count)?;
    let usage = flavors.into_iter().flatten().map(|(resource, flavor): (ResourceName, FlavorName)| {
        let used = field.below(&["resourceUsage", resource.as_str()]).and_then(|used| used.parse::<Quantity>());
        let amount = used.map_or(0, |quantity| quantity.amount(&resource));
        (FlavorResource { flavor, resource }, amount)
    });
    Some(PodSetAssignment { name, count, usage: usage.collect() })
}
