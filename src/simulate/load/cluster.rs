//! The objects of a loaded log: one cohort that owns the capacity, a ClusterQueue for each account, and a LocalQueue for
//! each of its users.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rustc_hash::FxHashSet;

use super::{
    LoadOptions,
    capacity::{KnownCapacity, LoadedCapacity},
};
use crate::{
    engine::check_objects,
    model::{
        Configuration, DEFAULT_SAMPLING_INTERVAL, FlavorName, FlavorSpec, Invalid, Kind, Labels, Millis, Object,
        ObjectKey, Objects, Placement, PriorityClassName, QueueName, Spec, Weighting,
    },
    simulate::{
        BuiltInPolicy,
        job_names::{self, PARTITION_LABEL},
        policies::sampled_every,
        trace::{CAPACITY_COHORT, Capacity, RecordedJob, add_capacity_cohort},
    },
};

/// The most flavors, resources and pairs of the two that one resource group may have.
const MAX_FLAVORS: usize = 64;
const MAX_RESOURCES: usize = 64;
const MAX_FLAVOR_RESOURCES: usize = 512;
/// A history whose samples would hold more figures than this is sampled every hour, lest they outweigh its jobs.
const MAX_SAMPLED_FIGURES: i64 = 1_000_000;

/// The set-up under which a history is logged.
pub struct Cluster {
    /// Every object of the log.
    pub objects: Objects,
    /// The quota of the cohort.
    pub capacity: Vec<LoadedCapacity>,
    partitions_are_flavors: bool,
}

impl Cluster {
    /// The set-up for some runs that span `length`. What the options do not say stays as it is in `stored`.
    pub fn new(
        runs: &[RecordedJob],
        length: Millis,
        stated: &[Capacity],
        stored: &Objects,
        options: &LoadOptions,
    ) -> Result<Self, Invalid> {
        let is_partition =
            |object: &Object| matches!(&object.spec, Spec::ResourceFlavor(flavor) if !flavor.node_labels.is_empty());
        let partitions_are_flavors = options.partitions_are_flavors || stored.iter().any(is_partition);
        if partitions_are_flavors && !options.capacity.is_empty() {
            return Err(Invalid(
                "--capacity is for the whole cluster, but each partition is a flavor with its own peak".into(),
            ));
        }
        let mut cluster = Self { objects: kept_objects(stored, options), capacity: Vec::new(), partitions_are_flavors };
        let known = KnownCapacity {
            given: &options.capacity,
            stated: if partitions_are_flavors { &[] } else { stated },
            stored,
        };
        cluster.capacity = known.of_runs(runs, |run| cluster.flavor(run));
        cluster.check_capacity(&options.capacity)?;
        cluster.add_accounts(runs, options)?;
        cluster.add_users(runs);

        let samples = length.0 / DEFAULT_SAMPLING_INTERVAL.0;
        if samples.saturating_mul(cluster.objects.iter().count() as i64) > MAX_SAMPLED_FIGURES {
            cluster.objects.insert(sampled_every(Millis::HOUR, Configuration::default()).into());
        }
        for object in BuiltInPolicy::Slurm.objects(&cluster.objects) {
            cluster.objects.insert(object);
        }
        check_objects(&cluster.objects).map_err(|refusal| Invalid(refusal.to_string()))?;
        Ok(cluster)
    }

    /// The flavor on which a run holds its resources.
    pub fn flavor(&self, run: &RecordedJob) -> FlavorName {
        match &run.partition {
            Some(partition) if self.partitions_are_flavors => {
                FlavorName::trusted(job_names::distinct(job_names::label_value(partition).as_str()))
            }
            _ => FlavorName::trusted(CAPACITY_COHORT),
        }
    }

    /// What keeps a job on its partition in a what-if.
    pub fn placement(&self, run: &RecordedJob) -> Placement {
        let node_selector = if self.partitions_are_flavors { node_labels(&self.flavor(run)) } else { Labels::new() };
        Placement { node_selector, ..Placement::default() }
    }

    /// The class that stands for a job's quality of service, with its priority.
    pub fn priority_class(&self, run: &RecordedJob) -> Option<(PriorityClassName, i32)> {
        let name = job_names::priority_class(run.qos.as_deref()?);
        let value = self.objects.priority_class(&name)?.value;
        Some((name, value))
    }

    fn check_capacity(&self, given: &[Capacity]) -> Result<(), Invalid> {
        let resources: BTreeSet<&str> = self.capacity.iter().map(|capacity| capacity.resource.as_str()).collect();
        let flavors = self.capacity.iter().map(|capacity| &capacity.flavor).collect::<BTreeSet<_>>().len();
        if resources.is_empty() {
            return Err(Invalid("no job has both a start and a resource, so there is no history to load".into()));
        }
        if let Some(unused) = given.iter().find(|given| !resources.contains(given.resource.as_str())) {
            let held = Vec::from_iter(resources).join(", ");
            return Err(Invalid(format!("--capacity names {}, but the jobs held only {held}", unused.resource)));
        }
        if flavors > MAX_FLAVORS || resources.len() > MAX_RESOURCES || flavors * resources.len() > MAX_FLAVOR_RESOURCES
        {
            return Err(Invalid(format!(
                "the jobs held {} resources on {flavors} flavors; a queue may have {MAX_RESOURCES} resources, \
                 {MAX_FLAVORS} flavors and {MAX_FLAVOR_RESOURCES} pairs of the two",
                resources.len()
            )));
        }
        Ok(())
    }

    fn add_accounts(&mut self, runs: &[RecordedJob], options: &LoadOptions) -> Result<(), Invalid> {
        let accounts: BTreeSet<&QueueName> = runs.iter().map(|run| &run.queue).collect();
        for object in options.accounts.iter().flatten().chain(&options.priority_classes) {
            self.objects.insert(object.clone());
        }
        let mut flavors = BTreeMap::<FlavorName, Vec<Capacity>>::new();
        for LoadedCapacity { flavor, resource, capacity, .. } in &self.capacity {
            flavors.entry(flavor.clone()).or_default().push(Capacity { resource: resource.clone(), amount: *capacity });
        }
        for flavor in flavors.keys().filter(|_| self.partitions_are_flavors) {
            let spec = FlavorSpec { node_labels: node_labels(flavor), ..FlavorSpec::default() };
            let key = ObjectKey { kind: Kind::ResourceFlavor, name: flavor.as_str().into() };
            self.objects.insert(Object { key, spec: Spec::ResourceFlavor(Arc::new(spec)) });
        }
        add_capacity_cohort(&mut self.objects, &flavors, &accounts)?;
        for weight in &options.weights {
            self.objects.insert(weight.object(&self.objects)?);
        }
        Ok(())
    }

    fn add_users(&mut self, runs: &[RecordedJob]) {
        for (account, user) in runs.iter().map(|run| (&run.queue, run.user.as_deref())).collect::<FxHashSet<_>>() {
            let key = job_names::local_queue(account, user);
            if self.objects.local_queue(&key).is_none() {
                self.objects.insert(job_names::local_queue_object(&key, account, Weighting::default()));
            }
        }
    }
}

/// The objects of an earlier load, without what follows from its capacity and its length, or what the options replace.
fn kept_objects(stored: &Objects, options: &LoadOptions) -> Objects {
    let is_kept = |object: &&Object| match object.key.kind {
        Kind::Configuration | Kind::ResourceFlavor => false,
        Kind::Cohort | Kind::ClusterQueue | Kind::LocalQueue if options.accounts.is_some() => false,
        Kind::Cohort => &*object.key.name != CAPACITY_COHORT,
        _ => true,
    };
    let without_quota = |mut object: Object| {
        if let Spec::ClusterQueue(queue) = &mut object.spec {
            Arc::make_mut(queue).resource_groups.clear();
        }
        object
    };
    stored.iter().filter(is_kept).cloned().map(without_quota).collect()
}

fn node_labels(flavor: &FlavorName) -> Labels {
    job_names::labels([(PARTITION_LABEL, Some(flavor.as_str()))])
}
