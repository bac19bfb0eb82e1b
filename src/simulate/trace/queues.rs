//! Turns a trace's jobs into a script, and makes the queues that the manifests lack.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    str::FromStr,
    sync::Arc,
};

use super::{Purpose, TraceFile, TraceJob, TraceOptions, reading, table::TraceTable};
use crate::{
    model::{
        CohortName, CohortSpec, DEFAULT_NAMESPACE, FlavorName, FlavorQuotas, Invalid, Kind, LabelSelector, LocalName,
        LocalQueueKey, Millis, NamespaceName, Object, ObjectKey, Objects, PodSet, PreemptionPolicy, PreemptionSettings,
        Quantity, QueueName, QueueSpec, ResourceGroup, ResourceName, ResourceQuota, Spec, Submission, Weighting,
        WorkloadKey, quoted,
    },
    simulate::{
        job_names::{self, PARTITION_LABEL},
        load::recorded_peaks,
        policies::completed,
        script::{Script, ScriptStep, SimulatedJob, nth_uid},
    },
};

/// The name of the cohort that holds `--capacity`, and of its flavor.
pub const CAPACITY_COHORT: &str = "pool";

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

/// The capacity that the files state or record, which is never empty, and a sentence that says so.
pub(super) fn default_capacity(
    files: &[TraceFile],
    options: &TraceOptions,
) -> Result<(Vec<Capacity>, String), Invalid> {
    let mut capacity = Vec::new();
    let mut figures = Vec::new();
    let mut add = |resource: ResourceName, amount: Quantity, source: &str| {
        figures.push(format!("{amount} {resource} ({source})"));
        capacity.push(Capacity { resource, amount });
    };
    let stated =
        files.iter().filter_map(|file| TraceTable::find(file, options, &Purpose::History).ok()?.stated_capacity);
    if let Some(Capacity { resource, amount }) = stated.max_by_key(|capacity| capacity.amount) {
        add(resource, amount, "as the file states");
    } else if let Ok(reading) = reading::read(files, options, &Purpose::History) {
        for own in recorded_peaks(&reading.history) {
            add(own.resource, own.capacity, "the recorded peak");
        }
    }
    if capacity.is_empty() {
        let fix = "add --capacity RESOURCE=AMOUNT, such as --capacity nvidia.com/gpu=64, or define queues with -f";
        return Err(Invalid(format!("there is no quota to play this trace on; {fix}")));
    }
    Ok((capacity, format!("the capacity is taken to be {}; give another with --capacity", figures.join(" and "))))
}

/// The script that submits `jobs`, which are in order of time and not empty.
pub(super) fn script(jobs: &[TraceJob], capacity: &[Capacity], manifests: &[Object]) -> Result<Script, Invalid> {
    let queues: BTreeSet<&QueueName> = jobs.iter().map(|job| &job.queue).collect();
    let mut objects: Objects = manifests.iter().cloned().collect();
    let is_defined = |queue: &QueueName| objects.queue(queue).is_some_and(|queue| !queue.resource_groups.is_empty());
    let defined: BTreeSet<&QueueName> = queues.iter().copied().filter(|queue| is_defined(queue)).collect();
    if !capacity.is_empty() {
        add_capacity_cohort(
            &mut objects,
            &[(FlavorName::trusted(CAPACITY_COHORT), capacity.to_vec())].into(),
            &queues,
        )?;
    }
    let mut user_queues = HashMap::new();
    let mut without_user_queue = BTreeSet::new();
    for (queue, user) in jobs.iter().map(|job| (&job.queue, job.user.as_deref())).collect::<BTreeSet<_>>() {
        let key = job_names::local_queue(queue, user);
        if user.is_some()
            && !defined.contains(queue)
            && selects_namespace(&objects, queue, key.namespace())
            && objects.local_queue(&key).is_none()
        {
            objects.insert(job_names::local_queue_object(&key, queue, Weighting::default()));
        }
        if user.is_some() && objects.local_queue(&key).is_some_and(|own| own.cluster_queue == *queue) {
            user_queues.insert((queue, user), key);
        } else {
            without_user_queue.insert(queue);
        }
    }
    let manifests_own: BTreeSet<&ObjectKey> = manifests.iter().map(|object| &object.key).collect();
    let local_queues = choose_local_queues(&mut objects, &manifests_own, without_user_queue);
    let has_partitions = manifests.iter().any(|object| matches!(&object.spec, Spec::ResourceFlavor(flavor) if flavor.node_labels.contains_key(PARTITION_LABEL)));

    let mut steps = Vec::<ScriptStep>::new();
    let mut used_keys = HashSet::new();
    for (index, job) in jobs.iter().enumerate() {
        let local_queue =
            user_queues.get(&(&job.queue, job.user.as_deref())).unwrap_or_else(|| &local_queues[&job.queue]);
        let key = unique_workload_key(job, local_queue.namespace(), &mut used_keys);
        let mut pod_set = PodSet::simple(1, job.requests.clone());
        if has_partitions {
            pod_set.placement.node_selector = job_names::labels([(PARTITION_LABEL, job.partition.as_deref())]);
        }
        let class =
            job.qos.as_deref().map(job_names::priority_class).filter(|class| objects.priority_class(class).is_some());
        let plain = Submission::plain(key, nth_uid(index), LocalName::trusted(local_queue.name()), [pod_set].into());
        let submission = Submission {
            priority: job.priority.filter(|_| class.is_none()),
            priority_class_name: class,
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
/// A ClusterQueue that lists no quota is given the same.
pub fn add_capacity_cohort(
    objects: &mut Objects,
    capacity: &BTreeMap<FlavorName, Vec<Capacity>>,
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
    for mut object in objects.of_kind(Kind::ClusterQueue).cloned().collect::<Vec<_>>() {
        if let Spec::ClusterQueue(partial) = &mut object.spec {
            *partial = Arc::new(completed(partial, &queue));
        }
        objects.insert(object);
    }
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
    for flavor in capacity.keys() {
        add_if_missing(Kind::ResourceFlavor, flavor.as_str(), Spec::ResourceFlavor(Arc::default()));
    }
    Ok(())
}

/// One group, which covers the capacity's resources. `quota` turns an amount into a nominal quota.
fn resource_groups(
    capacity: &BTreeMap<FlavorName, Vec<Capacity>>,
    quota: impl Fn(Quantity) -> Quantity,
) -> Vec<ResourceGroup> {
    let covered: BTreeSet<ResourceName> =
        capacity.values().flatten().map(|capacity| capacity.resource.clone()).collect();
    let flavors = capacity.iter().map(|(flavor, amounts)| {
        let resources = covered.iter().map(|name| {
            let amount = amounts.iter().rfind(|capacity| capacity.resource == *name).map(|capacity| capacity.amount);
            let nominal_quota = quota(amount.unwrap_or_default());
            ResourceQuota { name: name.clone(), nominal_quota, borrowing_limit: None, lending_limit: None }
        });
        FlavorQuotas { name: flavor.clone(), resources: resources.collect() }
    });
    vec![ResourceGroup { flavors: flavors.collect(), covered_resources: covered.into_iter().collect() }]
}

/// The LocalQueue through which each ClusterQueue gets its jobs: a usable one of the manifests, or else a new one.
fn choose_local_queues<'a>(
    objects: &mut Objects,
    manifests: &BTreeSet<&ObjectKey>,
    queues: BTreeSet<&'a QueueName>,
) -> BTreeMap<&'a QueueName, LocalQueueKey> {
    let mut usable = BTreeMap::<QueueName, LocalQueueKey>::new();
    for object in objects.of_kind(Kind::LocalQueue).filter(|object| manifests.contains(&object.key)) {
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
    objects.insert(job_names::local_queue_object(&key, queue, Weighting::default()));
    key
}

fn selects_namespace(objects: &Objects, queue: &QueueName, namespace: &str) -> bool {
    objects.queue(queue).is_some_and(|queue| objects.queue_selects_namespace(queue, namespace))
}

fn object_key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey { kind, name: name.into() }
}
