//! The objects that manifests describe, and the set of them that configures a cluster.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::{Value, json};

use super::{
    CohortName, CohortSpec, Configuration, FlavorName, FlavorSpec, Invalid, LabelValue, Labels, LocalQueueKey,
    LocalQueueSpec, NamespaceName, PoolName, PoolSpec, PriorityClassName, PriorityClassSpec, PriorityLevelSpec,
    QueueName, QueueSpec, QuotaNodeKey, as_string, keywords,
    parse::{Field, Manifests, Problems, Report, documents},
    quoted,
};

keywords!(Kind {
    Configuration,
    Namespace,
    ResourceFlavor,
    WorkloadPriorityClass,
    Cohort,
    ClusterQueue,
    LocalQueue,
    ConcurrencyPool,
    PriorityLevelConfiguration
});

impl Kind {
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Configuration => "config.kueue.x-k8s.io/v1beta2",
            Self::Namespace => "v1",
            Self::ConcurrencyPool => "fairlog.dev/v1",
            Self::PriorityLevelConfiguration => "flowcontrol.apiserver.k8s.io/v1",
            _ => "kueue.x-k8s.io/v1beta2",
        }
    }

    /// Reads a kind as people type it: in any letter case, in the plural, or by a short name.
    pub fn from_typed(text: &str) -> Result<Self, Invalid> {
        let lower = text.to_lowercase();
        let names = |kind: Self| -> &[&str] {
            match kind {
                Self::Configuration => &["config"],
                Self::Namespace => &["ns"],
                Self::ResourceFlavor => &["flavor", "rf"],
                Self::WorkloadPriorityClass => &["priorityclass", "wpc"],
                Self::Cohort => &[],
                Self::ClusterQueue => &["queue", "cq"],
                Self::LocalQueue => &["lq"],
                Self::ConcurrencyPool => &["pool"],
                Self::PriorityLevelConfiguration => &["prioritylevel"],
            }
        };
        let is_named = |kind: &&Self| {
            let mut names = names(**kind).iter().copied().chain([kind.as_str()]);
            names.any(|name| matches!(lower.strip_prefix(&name.to_lowercase()), Some("" | "s" | "es")))
        };
        Self::ALL.iter().find(is_named).map_or_else(|| text.parse(), |kind| Ok(*kind))
    }
}

/// What tells one object from another. There is one Configuration, and it has no name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: Kind,
    /// `namespace/name` for a LocalQueue.
    pub name: Arc<str>,
}

as_string!(ObjectKey, "`Kind/name`, `LocalQueue/namespace/name` or `Configuration`");

impl ObjectKey {
    /// The key of the one Configuration.
    pub fn configuration() -> Self {
        Self { kind: Kind::Configuration, name: "".into() }
    }

    pub fn new(kind: Kind, name: &str) -> Result<Self, Invalid> {
        let name = match kind {
            Kind::Configuration => "".into(),
            Kind::Namespace => name.parse::<NamespaceName>()?.as_str().into(),
            Kind::LocalQueue => LocalQueueKey::or_default_namespace(name)?.as_str().into(),
            _ => name.parse::<QueueName>()?.as_str().into(),
        };
        Ok(Self { kind, name })
    }

    pub fn node(&self) -> Option<QuotaNodeKey> {
        match self.kind {
            Kind::Cohort => Some(QuotaNodeKey::Cohort(CohortName::trusted(self.name.clone()))),
            Kind::ClusterQueue => Some(QuotaNodeKey::Queue(QueueName::trusted(self.name.clone()))),
            _ => None,
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { self.kind.fmt(f) } else { write!(f, "{}/{}", self.kind, self.name) }
    }
}

impl FromStr for ObjectKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (kind, name) = text.split_once('/').unwrap_or((text, ""));
        match Kind::from_typed(kind)? {
            kind if name.is_empty() && kind != Kind::Configuration => {
                Err(Invalid(format!("{} lacks a name; write {kind}/NAME", quoted(text))))
            }
            kind => Self::new(kind, name),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Spec {
    Configuration(Arc<Configuration>),
    Namespace(Arc<Labels>),
    ResourceFlavor(Arc<FlavorSpec>),
    WorkloadPriorityClass(Arc<PriorityClassSpec>),
    Cohort(Arc<CohortSpec>),
    ClusterQueue(Arc<QueueSpec>),
    LocalQueue(Arc<LocalQueueSpec>),
    ConcurrencyPool(Arc<PoolSpec>),
    PriorityLevelConfiguration(Arc<PriorityLevelSpec>),
}

/// An object with its defaults filled in, so that two spellings of it are equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub key: ObjectKey,
    pub spec: Spec,
}

impl Object {
    /// The manifest that describes this object, in the newest spelling.
    pub fn manifest(&self) -> Value {
        let ObjectKey { kind, name } = &self.key;
        let mut manifest = json!({"apiVersion": kind.api_version(), "kind": kind});
        match name.split_once('/') {
            Some((namespace, name)) => manifest["metadata"] = json!({"name": name, "namespace": namespace}),
            None if name.is_empty() => {}
            None => manifest["metadata"] = json!({"name": name}),
        }
        match (kind, json!(self.spec)) {
            (Kind::Configuration | Kind::WorkloadPriorityClass, Value::Object(fields)) => {
                fields.into_iter().for_each(|(field, value)| manifest[field] = value);
            }
            (Kind::Namespace, labels) => manifest["metadata"]["labels"] = labels,
            (_, spec) => manifest["spec"] = spec,
        }
        manifest
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.manifest().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    /// Reads a manifest that fairlog wrote. A broken rule does not refuse it, because an object that was recorded from
    /// a live cluster, or applied under older rules, is in the log all the same. Input from users goes through
    /// [`read_manifests`](crate::model::parse::read_manifests) instead.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = serde_json::Map::deserialize(deserializer).map(Value::Object)?.to_string();
        let report = Report::default();
        let mut manifests = Manifests::default();
        for document in documents(&text).map_err(D::Error::custom)? {
            manifests.read(Field::root(&document, &report));
        }
        manifests.into_objects().pop().ok_or_else(|| D::Error::custom(Problems(report.take_problems())))
    }
}

/// Everything that has been applied and not deleted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Objects(BTreeMap<Kind, BTreeMap<Arc<str>, Object>>);

macro_rules! getter {
    ($function:ident, $name:ty, $variant:ident, $spec:ty) => {
        pub fn $function(&self, name: &$name) -> Option<&Arc<$spec>> {
            match self.spec(Kind::$variant, name.as_str())? {
                Spec::$variant(spec) => Some(spec),
                _ => None,
            }
        }
    };
}

impl Objects {
    getter!(flavor, FlavorName, ResourceFlavor, FlavorSpec);
    getter!(cohort, CohortName, Cohort, CohortSpec);
    getter!(queue, QueueName, ClusterQueue, QueueSpec);
    getter!(local_queue, LocalQueueKey, LocalQueue, LocalQueueSpec);
    getter!(pool, PoolName, ConcurrencyPool, PoolSpec);
    getter!(priority_class, PriorityClassName, WorkloadPriorityClass, PriorityClassSpec);

    pub fn configuration(&self) -> Arc<Configuration> {
        match self.spec(Kind::Configuration, "") {
            Some(Spec::Configuration(configuration)) => configuration.clone(),
            _ => Arc::default(),
        }
    }

    /// Whether the queue's `namespaceSelector` takes the namespace, which need not have a manifest.
    pub fn selects(&self, queue: &QueueSpec, namespace: &str) -> bool {
        let label = |key: &str| match self.spec(Kind::Namespace, namespace) {
            _ if key == "kubernetes.io/metadata.name" => Some(namespace),
            Some(Spec::Namespace(labels)) => labels.get(key).map(LabelValue::as_str),
            _ => None,
        };
        queue.namespace_selector.as_ref().is_some_and(|selector| selector.matches(label))
    }

    pub fn parent(&self, node: &QuotaNodeKey) -> Option<&CohortName> {
        match node {
            QuotaNodeKey::Queue(name) => self.queue(name)?.cohort_name.as_ref(),
            QuotaNodeKey::Cohort(name) => self.cohort(name)?.parent_name.as_ref(),
        }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.0.get(&key.kind)?.get(&key.name)
    }

    fn spec(&self, kind: Kind, name: &str) -> Option<&Spec> {
        Some(&self.0.get(&kind)?.get(name)?.spec)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Object> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn insert(&mut self, object: Object) {
        self.0.entry(object.key.kind).or_default().insert(object.key.name.clone(), object);
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.0.entry(key.kind).or_default().remove(&key.name);
        self.0.retain(|_, objects| !objects.is_empty());
    }
}

impl FromIterator<Object> for Objects {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut all = Self::default();
        objects.into_iter().for_each(|object| all.insert(object));
        all
    }
}

impl From<Configuration> for Object {
    fn from(configuration: Configuration) -> Self {
        Self { key: ObjectKey::configuration(), spec: Spec::Configuration(Arc::new(configuration)) }
    }
}

impl From<&QuotaNodeKey> for ObjectKey {
    fn from(node: &QuotaNodeKey) -> Self {
        Self {
            kind: if matches!(node, QuotaNodeKey::Queue(_)) { Kind::ClusterQueue } else { Kind::Cohort },
            name: node.name().into(),
        }
    }
}
