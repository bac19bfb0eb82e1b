//! Makes the queues that a trace needs, and its script.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    str::FromStr,
    sync::Arc,
};

use super::Row;
use crate::{
    model::{
        CohortName, CohortSpec, DEFAULT_NAMESPACE, FlavorName, FlavorQuotas, Invalid, Kind, LabelSelector, LocalName,
        LocalQueueKey, LocalQueueSpec, Millis, NamespaceName, Object, ObjectKey, Objects, PodSet, Preemption,
        PreemptionPolicy, Quantity, QueueName, QueueSpec, ResourceGroup, ResourceName, ResourceQuota, Spec, Submission,
        WorkloadKey, quoted,
    },
    simulate::script::{Script, ScriptStep, SimulatedJob, nth_uid},
};

/// The name of the cohort that holds `--capacity`, and of its flavor.
pub const POOL: &str = "pool";

/// `RESOURCE=AMOUNT`.
#[derive(Debug, Clone)]
pub struct Capacity {
    pub resource: ResourceName,
    pub amount: Quantity,
}

impl FromStr for Capacity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid(format!("{} is not RESOURCE=AMOUNT; write it like nvidia.com/gpu=8", quoted(text)));
        let (resource, amount) = text.split_once('=').ok_or_else(malformed)?;
        Ok(Self { resource: resource.trim().parse()?, amount: amount.trim().parse()? })
    }
}

fn key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey { kind, name: name.into() }
}

fn groups(capacity: &[Capacity], quota: impl Fn(Quantity) -> Quantity) -> Vec<ResourceGroup> {
    let amounts: BTreeMap<ResourceName, Quantity> =
        capacity.iter().map(|it| (it.resource.clone(), quota(it.amount))).collect();
    let covered_resources = amounts.keys().cloned().collect();
    let resources = amounts.into_iter().map(|(name, nominal_quota)| ResourceQuota {
        name,
        nominal_quota,
        borrowing_limit: None,
        lending_limit: None,
    });
    vec![ResourceGroup {
        covered_resources,
        flavors: vec![FlavorQuotas { name: FlavorName::trusted(POOL), resources: resources.collect() }],
    }]
}

/// The manifests, with the pool and a queue in it for every name that they do not define.
fn with_pool(given: &[Object], capacity: &[Capacity], queues: &BTreeSet<&QueueName>) -> Result<Objects, Invalid> {
    let mut objects: Objects = given.iter().cloned().collect();
    if capacity.is_empty() {
        return Ok(objects);
    }
    if objects.get(&key(Kind::Cohort, POOL)).is_some() {
        return Err(Invalid(format!(
            "--capacity makes Cohort/{POOL}, and a manifest defines it too; keep one of the two"
        )));
    }
    let cohort = CohortSpec { resource_groups: groups(capacity, |amount| amount), ..CohortSpec::default() };
    let queue = Arc::new(QueueSpec {
        cohort_name: Some(CohortName::trusted(POOL)),
        namespace_selector: Some(LabelSelector::default()),
        resource_groups: groups(capacity, |_| Quantity::ZERO),
        preemption: Preemption { reclaim_within_cohort: PreemptionPolicy::Any, ..Preemption::default() },
        ..QueueSpec::default()
    });
    let made =
        queues.iter().map(|name| (key(Kind::ClusterQueue, name.as_str()), Spec::ClusterQueue(queue.clone()))).chain([
            (key(Kind::Cohort, POOL), Spec::Cohort(Arc::new(cohort))),
            (key(Kind::ResourceFlavor, POOL), Spec::ResourceFlavor(Arc::default())),
        ]);
    for (key, spec) in made {
        if objects.get(&key).is_none() {
            objects.insert(Object { key, spec });
        }
    }
    Ok(objects)
}

/// A LocalQueue that leads to the queue: one of the manifests, or else a new one in a namespace that it selects.
fn local_queue(objects: &mut Objects, existing: &[LocalQueueKey], name: &QueueName) -> LocalQueueKey {
    let selected = |namespace: &str| objects.queue(name).is_some_and(|queue| objects.selects(queue, namespace));
    if let Some(found) = existing.iter().find(|key| selected(key.namespace())) {
        return found.clone();
    }
    let declared = objects.of_kind(Kind::Namespace).map(|namespace| &*namespace.key.name);
    let own = name.as_str().parse::<NamespaceName>().ok();
    let namespaces = own.iter().map(|own| own.as_str()).chain([DEFAULT_NAMESPACE]).chain(declared);
    let namespace = namespaces.into_iter().find(|namespace| selected(namespace)).unwrap_or(DEFAULT_NAMESPACE);
    let names = (1..).map(|n| if n == 1 { name.to_string() } else { format!("{name}-{n}") });
    let mut keys = names.map(|name| LocalQueueKey::new(namespace, &LocalName::trusted(name)));
    let made = keys.find(|key| objects.local_queue(key).is_none()).expect("the names never run out");
    let spec = LocalQueueSpec {
        cluster_queue: name.clone(),
        stop_policy: Default::default(),
        fair_sharing: Default::default(),
    };
    objects.insert(Object { key: key(Kind::LocalQueue, made.as_str()), spec: Spec::LocalQueue(Arc::new(spec)) });
    made
}

/// `rows` must not be empty, and are in order of time.
pub(super) fn script(rows: &[Row], capacity: &[Capacity], given: &[Object]) -> Result<Script, Invalid> {
    let queues: BTreeSet<&QueueName> = rows.iter().map(|row| &row.queue).collect();
    let mut objects = with_pool(given, capacity, &queues)?;
    let mut existing = BTreeMap::<QueueName, Vec<LocalQueueKey>>::new();
    for object in objects.of_kind(Kind::LocalQueue) {
        if let Spec::LocalQueue(spec) = &object.spec {
            existing
                .entry(spec.cluster_queue.clone())
                .or_default()
                .push(LocalQueueKey::trusted(object.key.name.clone()));
        }
    }
    let local_queues: BTreeMap<&QueueName, LocalQueueKey> = queues
        .into_iter()
        .map(|name| (name, local_queue(&mut objects, existing.get(name).map_or(&[], Vec::as_slice), name)))
        .collect();

    let (mut steps, mut names) = (Vec::<ScriptStep>::new(), HashSet::new());
    for (index, row) in rows.iter().enumerate() {
        let local = &local_queues[&row.queue];
        let named = |name: String| WorkloadKey::new(local.namespace(), &LocalName::trusted(name));
        let mut key = named(row.name.clone().unwrap_or_else(|| format!("line-{}", row.line)));
        while !names.insert(key.clone()) {
            key = named(format!("{}-line-{}", key.name(), row.line));
        }
        let pod_sets = [PodSet::simple(1, row.requests.clone())];
        let plain = Submission::plain(key, nth_uid(index), LocalName::trusted(local.name()), pod_sets.into());
        let submission = Submission { priority: row.priority, grace_period: Some(Millis::ZERO), ..plain };
        let job = SimulatedJob { submission: Arc::new(submission), run_for: Some(row.duration) };
        match steps.last_mut().filter(|step| step.time == row.submit) {
            Some(step) => step.submit.push(job),
            None => steps.push(ScriptStep { time: row.submit, submit: vec![job], ..ScriptStep::default() }),
        }
    }
    Ok(Script { start: rows[0].submit, until: None, setup: objects.iter().cloned().collect(), steps })
}
