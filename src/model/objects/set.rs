//! The set of objects that configures a cluster.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{
    CohortName, CohortSpec, Configuration, FlavorName, FlavorSpec, Kind, LabelValue, LevelName, LocalQueueKey,
    LocalQueueSpec, Object, ObjectKey, PoolLevel, PoolName, PoolSpec, PriorityClassName, PriorityClassSpec, QueueName,
    QueueSpec, QuotaNodeKey, Spec,
};

/// The label that Kubernetes gives every namespace, with the namespace's name as its value.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Every object that has been applied and not deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Objects(BTreeMap<Kind, BTreeMap<Arc<str>, Object>>);

/// Declares a method that finds the spec of one kind of object by name.
macro_rules! getter {
    ($function:ident, $name:ty, $variant:ident, $spec:ty) => {
        #[doc = concat!("The spec of the ", stringify!($variant), " that has this name, if there is one.")]
        pub fn $function(&self, name: &$name) -> Option<&Arc<$spec>> {
            match self.spec(Kind::$variant, name.as_str())? {
                Spec::$variant(spec) => Some(spec),
                _ => None,
            }
        }
    };
}

impl Object {
    /// Gives a flavor that names no drain the one that it has among the present objects.
    pub fn keep_drain_of(&mut self, present: &Objects) {
        if let Spec::ResourceFlavor(flavor) = &mut self.spec
            && let Some(Spec::ResourceFlavor(applied)) = present.get(&self.key).map(|applied| &applied.spec)
            && flavor.drain_from.is_none()
        {
            Arc::make_mut(flavor).drain_from = applied.drain_from;
        }
    }
}

impl Objects {
    getter!(flavor, FlavorName, ResourceFlavor, FlavorSpec);
    getter!(cohort, CohortName, Cohort, CohortSpec);
    getter!(queue, QueueName, ClusterQueue, QueueSpec);
    getter!(local_queue, LocalQueueKey, LocalQueue, LocalQueueSpec);
    getter!(pool, PoolName, ConcurrencyPool, PoolSpec);
    getter!(priority_class, PriorityClassName, WorkloadPriorityClass, PriorityClassSpec);

    /// The Configuration, or the default one if none has been applied.
    pub fn configuration(&self) -> Arc<Configuration> {
        match self.spec(Kind::Configuration, "") {
            Some(Spec::Configuration(configuration)) => configuration.clone(),
            _ => Arc::default(),
        }
    }

    /// Whether the queue's `namespaceSelector` takes the namespace, which need not have a manifest.
    pub fn queue_selects_namespace(&self, queue: &QueueSpec, namespace: &str) -> bool {
        let label = |key: &str| {
            if key == NAMESPACE_NAME_LABEL {
                return Some(namespace);
            }
            match self.spec(Kind::Namespace, namespace) {
                Some(Spec::Namespace(labels)) => labels.get(key).map(LabelValue::as_str),
                _ => None,
            }
        };
        queue.namespace_selector.as_ref().is_some_and(|selector| selector.matches(label))
    }

    /// The Cohort directly above a quota node, if there is one.
    pub fn parent(&self, node: &QuotaNodeKey) -> Option<&CohortName> {
        match node {
            QuotaNodeKey::Queue(name) => self.queue(name)?.cohort_name.as_ref(),
            QuotaNodeKey::Cohort(name) => self.cohort(name)?.parent_name.as_ref(),
        }
    }

    /// The levels of a pool: its own, or else one for each PriorityLevelConfiguration.
    pub fn levels(&self, pool: &PoolSpec) -> Vec<PoolLevel> {
        if !pool.levels.is_empty() {
            return pool.levels.clone();
        }
        let mut levels = Vec::new();
        for object in self.of_kind(Kind::PriorityLevelConfiguration) {
            if let Spec::PriorityLevelConfiguration(spec) = &object.spec {
                levels.push(spec.level(LevelName::trusted(&object.key.name)));
            }
        }
        levels
    }

    /// Every concurrency pool, in order of name.
    pub fn pools(&self) -> impl Iterator<Item = (PoolName, &PoolSpec)> {
        self.of_kind(Kind::ConcurrencyPool).filter_map(|object| match &object.spec {
            Spec::ConcurrencyPool(spec) => Some((PoolName::trusted(&object.key.name), &**spec)),
            _ => None,
        })
    }

    /// The object that has this key, if there is one.
    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.0.get(&key.kind)?.get(&key.name)
    }

    fn spec(&self, kind: Kind, name: &str) -> Option<&Spec> {
        Some(&self.0.get(&kind)?.get(name)?.spec)
    }

    /// Every object, in order of kind and then of name.
    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// Every object of one kind, in order of name.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    /// Adds an object, or replaces the one that has its key.
    pub fn insert(&mut self, object: Object) {
        self.0.entry(object.key.kind).or_default().insert(object.key.name.clone(), object);
    }

    /// Removes the object that has this key, if there is one.
    pub fn remove(&mut self, key: &ObjectKey) {
        self.0.entry(key.kind).or_default().remove(&key.name);
        // An empty map would make two sets of the same objects unequal.
        self.0.retain(|_, objects| !objects.is_empty());
    }
}

impl FromIterator<Object> for Objects {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut all = Self::default();
        for object in objects {
            all.insert(object);
        }
        all
    }
}
