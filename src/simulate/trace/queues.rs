//! Turns a trace's jobs into a script, and makes the queues that the manifests lack.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    str::FromStr,
    sync::Arc,
};

use super::TraceJob;
use crate::{
    model::{
        CohortName, CohortSpec, DEFAULT_NAMESPACE, FlavorName, FlavorQuotas, Invalid, Kind, LabelSelector, LocalName,
        LocalQueueKey, LocalQueueSpec, Millis, NamespaceName, Object, ObjectKey, Objects, PodSet, PreemptionPolicy,
        PreemptionSettings, Quantity, QueueName, QueueSpec, ResourceGroup, ResourceName, ResourceQuota, Spec,
        Submission, WorkloadKey, quoted,
    },
    simulate::script::{Script, ScriptStep, SimulatedJob, nth_uid},
};

/// The name of the cohort that holds `--capacity`, and of its flavor.
const CAPACITY_COHORT: &str = "pool";

/// One `--capacity RESOURCE=AMOUNT`.
#[derive(Debug, Clone)]
pub struct Capacity {
    /// The resource.
    pub resource: ResourceName,
    /// How much of the resource the queues share.
    pub amount: Quantity,
}

impl FromStr for Capacity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid(format!("{} is not RESOURCE=AMOUNT; write it like nvidia.com/gpu=8", quoted(text)));
        let (resource, amount) = text.split_once('=').ok_or_else(malformed)?;
        let resource: ResourceName = resource.trim().parse()?;
        let amount: Quantity = amount.trim().parse()?;
        if amount.is_fraction_of_device(&resource) {
            return Err(Invalid(format!(
                "{amount} is a fraction, but {resource} cannot be divided; use a whole number"
            )));
        }
        Ok(Self { resource, amount })
    }
}

/// The script that submits `jobs`, which are in order of time and not empty.
pub(super) fn script(jobs: &[TraceJob], capacity: &[Capacity], manifests: &[Object]) -> Result<Script, Invalid> {
    let queues: BTreeSet<&QueueName> = jobs.iter().map(|job| &job.queue).collect();
    let mut objects: Objects = manifests.iter().cloned().collect();
    if !capacity.is_empty() {
        add_capacity_cohort(&mut objects, capacity, &queues)?;
    }
    let local_queues = choose_local_queues(&mut objects, queues);

    let mut steps = Vec::<ScriptStep>::new();
    let mut used_keys = HashSet::new();
    for (index, job) in jobs.iter().enumerate() {
        let local_queue = &local_queues[&job.queue];
        let key = unique_workload_key(job, local_queue.namespace(), &mut used_keys);
        let pod_sets = [PodSet::simple(1, job.requests.clone())];
        let plain = Submission::plain(key, nth_uid(index), LocalName::trusted(local_queue.name()), pod_sets.into());
        let submission = Submission {
            priority: job.priority,
            max_run_time: job.max_run_time,
            grace_period: Some(Millis::ZERO),
            ..plain
        };
        let simulated = SimulatedJob { submission: Arc::new(submission), run_for: Some(job.duration) };
        match steps.last_mut() {
            Some(step) if step.time == job.submit => step.submit.push(simulated),
            _ => steps.push(ScriptStep { time: job.submit, submit: vec![simulated], ..ScriptStep::default() }),
        }
    }
    Ok(Script { start: jobs[0].submit, until: None, setup: objects.iter().cloned().collect(), steps })
}

/// The job's name, with its line added if the name is missing or taken.
fn unique_workload_key(job: &TraceJob, namespace: &str, used_keys: &mut HashSet<WorkloadKey>) -> WorkloadKey {
    let key_of = |name: String| WorkloadKey::new(namespace, &LocalName::trusted(name));
    let mut key = key_of(job.name.clone().unwrap_or_else(|| format!("line-{}", job.line)));
    while !used_keys.insert(key.clone()) {
        key = key_of(format!("{}-line-{}", key.name(), job.line));
    }
    key
}

/// Adds a cohort that owns the capacity, and for each undefined queue a ClusterQueue that borrows from the cohort.
fn add_capacity_cohort(
    objects: &mut Objects,
    capacity: &[Capacity],
    queues: &BTreeSet<&QueueName>,
) -> Result<(), Invalid> {
    if objects.get(&object_key(Kind::Cohort, CAPACITY_COHORT)).is_some() {
        return Err(Invalid(format!(
            "--capacity makes Cohort/{CAPACITY_COHORT}, and a manifest defines it too; keep one of the two"
        )));
    }
    let cohort = CohortSpec { resource_groups: resource_groups(capacity, |amount| amount), ..CohortSpec::default() };
    let queue = Arc::new(QueueSpec {
        cohort_name: Some(CohortName::trusted(CAPACITY_COHORT)),
        namespace_selector: Some(LabelSelector::default()),
        resource_groups: resource_groups(capacity, |_| Quantity::ZERO),
        preemption: PreemptionSettings {
            reclaim_within_cohort: PreemptionPolicy::Any,
            ..PreemptionSettings::default()
        },
        ..QueueSpec::default()
    });
    let mut add_if_missing = |kind: Kind, name: &str, spec: Spec| {
        let key = object_key(kind, name);
        if objects.get(&key).is_none() {
            objects.insert(Object { key, spec });
        }
    };
    for name in queues {
        add_if_missing(Kind::ClusterQueue, name.as_str(), Spec::ClusterQueue(queue.clone()));
    }
    add_if_missing(Kind::Cohort, CAPACITY_COHORT, Spec::Cohort(Arc::new(cohort)));
    add_if_missing(Kind::ResourceFlavor, CAPACITY_COHORT, Spec::ResourceFlavor(Arc::default()));
    Ok(())
}

/// One group with one flavor, which covers the capacity's resources. `quota` turns an amount into a nominal quota.
fn resource_groups(capacity: &[Capacity], quota: impl Fn(Quantity) -> Quantity) -> Vec<ResourceGroup> {
    let quotas: BTreeMap<ResourceName, Quantity> =
        capacity.iter().map(|Capacity { resource, amount }| (resource.clone(), quota(*amount))).collect();
    let covered_resources = quotas.keys().cloned().collect();
    let resources = quotas
        .into_iter()
        .map(|(name, nominal_quota)| ResourceQuota { name, nominal_quota, borrowing_limit: None, lending_limit: None })
        .collect();
    let flavor = FlavorQuotas { name: FlavorName::trusted(CAPACITY_COHORT), resources };
    vec![ResourceGroup { covered_resources, flavors: vec![flavor] }]
}

/// The LocalQueue through which each ClusterQueue gets its jobs: a usable one of the manifests, or else a new one.
fn choose_local_queues<'a>(
    objects: &mut Objects,
    queues: BTreeSet<&'a QueueName>,
) -> BTreeMap<&'a QueueName, LocalQueueKey> {
    let mut usable = BTreeMap::<QueueName, LocalQueueKey>::new();
    for object in objects.of_kind(Kind::LocalQueue) {
        let Spec::LocalQueue(spec) = &object.spec else { continue };
        let key = LocalQueueKey::trusted(object.key.name.clone());
        if selects_namespace(objects, &spec.cluster_queue, key.namespace()) {
            usable.entry(spec.cluster_queue.clone()).or_insert(key);
        }
    }
    let mut chosen = BTreeMap::new();
    for queue in queues {
        chosen.insert(queue, usable.remove(queue).unwrap_or_else(|| add_local_queue(objects, queue)));
    }
    chosen
}

/// Adds a LocalQueue that is named after its ClusterQueue, with a number if that name is taken.
fn add_local_queue(objects: &mut Objects, queue: &QueueName) -> LocalQueueKey {
    let namesake = queue.as_str().parse::<NamespaceName>().ok();
    let declared = objects.of_kind(Kind::Namespace).map(|namespace| &*namespace.key.name);
    let namespace = (namesake.iter().map(NamespaceName::as_str).chain([DEFAULT_NAMESPACE]).chain(declared))
        .find(|namespace| selects_namespace(objects, queue, namespace))
        .unwrap_or(DEFAULT_NAMESPACE);

    let mut key = LocalQueueKey::new(namespace, &LocalName::trusted(queue.as_str()));
    let mut number = 1;
    while objects.local_queue(&key).is_some() {
        number += 1;
        key = LocalQueueKey::new(namespace, &LocalName::trusted(format!("{queue}-{number}")));
    }
    let spec = LocalQueueSpec {
        cluster_queue: queue.clone(),
        stop_policy: Default::default(),
        fair_sharing: Default::default(),
        usage_limit: Default::default(),
    };
    objects.insert(Object { key: object_key(Kind::LocalQueue, key.as_str()), spec: Spec::LocalQueue(Arc::new(spec)) });
    key
}

fn selects_namespace(objects: &Objects, queue: &QueueName, namespace: &str) -> bool {
    objects.queue(queue).is_some_and(|queue| objects.queue_selects_namespace(queue, namespace))
}

fn object_key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey { kind, name: name.into() }
}
