//! Reads manifests: which kind each is, and the small kinds.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Checked, ConfigurationPatch, Field, Fields, Problem, Problems, Report, configuration, documents, labels, pools,
    queues,
};
use crate::model::{
    DEFAULT_NAMESPACE, Kind, Labels, LocalName, LocalQueueKey, NamespaceName, Object, ObjectKey, PriorityClassSpec,
    Spec, closest, quoted,
};

const MAX_LIST_ITEMS: usize = 100_000;
const KUEUE_GROUP: &str = "kueue.x-k8s.io";
const KINDS_NOT_HONOURED: [&str; 6] =
    ["AdmissionCheck", "Topology", "ProvisioningRequestConfig", "MultiKueueConfig", "MultiKueueCluster", "Workload"];
/// The rest of Kubernetes' `ObjectMeta`. It is listed so that a misspelt `namespace` is caught.
const OTHER_METADATA: [&str; 13] = [
    "labels",
    "annotations",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
    "generateName",
    "selfLink",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1Alpha1,
    V1Beta1,
    V1Beta2,
}

/// The objects of some manifests. Of two with one name the later counts, as with `kubectl apply`.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    objects: Vec<Object>,
    places: BTreeMap<ObjectKey, usize>,
    /// Each Configuration as it was written, in order.
    patches: Vec<ConfigurationPatch>,
}

pub fn read_manifests(text: &str) -> Result<Checked<Manifests>, Problems> {
    let nodes = documents(text)?;
    if nodes.is_empty() {
        return Err(Problem::at_line(1, "there are no manifests here; give at least one").into());
    }
    let (report, mut manifests) = (Report::default(), Manifests::default());
    nodes.iter().for_each(|node| manifests.read(Field::root(node, &report)));
    report.finish(Some(manifests))
}

impl Manifests {
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn into_objects(self) -> Vec<Object> {
        self.objects
    }

    /// The objects other than the Configuration, and each Configuration as a change to only the settings that it names.
    pub fn into_changes(mut self) -> (Vec<Object>, Vec<ConfigurationPatch>) {
        self.objects.retain(|object| object.key.kind != Kind::Configuration);
        (self.objects, self.patches)
    }

    /// Adds the objects of later manifests, and returns the keys of those that replaced different ones.
    pub fn append(&mut self, later: Self) -> Vec<ObjectKey> {
        self.patches.extend(later.patches);
        let mut replaced = Vec::new();
        for object in later.objects {
            let key = object.key.clone();
            if self.add(object) {
                replaced.push(key);
            }
        }
        replaced
    }

    /// Adds an object. Returns whether it replaced a different one.
    pub fn add(&mut self, object: Object) -> bool {
        let place = *self.places.entry(object.key.clone()).or_insert(self.objects.len());
        match self.objects.get_mut(place) {
            Some(earlier) => std::mem::replace(earlier, object.clone()) != object,
            None => {
                self.objects.push(object);
                false
            }
        }
    }

    /// Reads a manifest, a `kind: List` or a plain list of manifests.
    pub fn read(&mut self, field: Field<'_>) {
        if field.is_list() {
            return field.items(0, MAX_LIST_ITEMS).into_iter().for_each(|item| self.read(item));
        }
        let kind = field.peek(&["kind"]).unwrap_or("manifest");
        if kind.strip_suffix("List").is_some_and(|of| of.is_empty() || of.parse::<Kind>().is_ok()) {
            field.fields(|fields| {
                fields.ignore(&["apiVersion", "kind", "metadata"]);
                fields.get("items").map(|items| self.read(items))
            });
            return;
        }
        let namespace = field.peek(&["metadata", "namespace"]).unwrap_or(DEFAULT_NAMESPACE);
        let title = match field.peek(&["metadata", "name"]) {
            Some(name) if kind == "LocalQueue" => format!("{kind}/{namespace}/{name}"),
            Some(name) => format!("{kind}/{name}"),
            None => kind.into(),
        };
        let field = field.of_object(&title);
        let Some(object) = field.fields(object) else { return };
        if object.key.kind == Kind::Configuration {
            self.patches.push(ConfigurationPatch::new(field.node(), &object));
        }
        if self.add(object) {
            field.warn("this object is given twice, and the later one counts");
        }
    }
}

fn object(fields: &mut Fields<'_, '_>) -> Option<Object> {
    let Some((kind, version)) = kind_and_version(fields) else {
        fields.ignore_others();
        return None;
    };
    fields.ignore(&["status"]);
    let (key, labels) = if kind == Kind::Configuration {
        fields.ignore(&["metadata"]);
        (ObjectKey::new(kind, "").ok(), Default::default())
    } else {
        fields
            .require("metadata")
            .and_then(|field| field.fields(|fields| Some(metadata(fields, kind))))
            .unwrap_or_default()
    };
    let spec = match kind {
        Kind::Configuration => Spec::Configuration(Arc::new(configuration::read(fields, version))),
        Kind::Namespace => {
            fields.ignore(&["spec"]);
            Spec::Namespace(Arc::new(labels))
        }
        Kind::WorkloadPriorityClass => Spec::WorkloadPriorityClass(Arc::new(priority_class(fields)?)),
        Kind::ResourceFlavor => {
            Spec::ResourceFlavor(Arc::new(fields.nested("spec", queues::flavor).unwrap_or_default()))
        }
        Kind::Cohort => {
            Spec::Cohort(Arc::new(fields.nested("spec", |spec| queues::cohort(spec, version)).unwrap_or_default()))
        }
        Kind::ClusterQueue => {
            let spec = fields.nested("spec", |spec| queues::cluster_queue(spec, version)).unwrap_or_default();
            if spec.namespace_selector.is_none() {
                let fix = "add `namespaceSelector: {}` to its spec to serve all";
                fields.whole().warn(format_args!("it selects no namespace, so it admits nothing; {fix}"));
            }
            Spec::ClusterQueue(Arc::new(spec))
        }
        Kind::ConcurrencyPool => Spec::ConcurrencyPool(Arc::new(fields.require("spec")?.fields(pools::pool)?)),
        Kind::PriorityLevelConfiguration => Spec::PriorityLevelConfiguration(Arc::new(pools::priority_level(fields)?)),
        Kind::LocalQueue => Spec::LocalQueue(Arc::new(fields.require("spec")?.fields(queues::local_queue)?)),
    };
    Some(Object { key: key?, spec })
}

fn kind_and_version(fields: &mut Fields<'_, '_>) -> Option<(Kind, Version)> {
    let (kind_field, version_field) = (fields.require("kind"), fields.require("apiVersion"));
    let (kind_field, version_field) = (kind_field?, version_field?);
    let (name, api_version) = (kind_field.text()?, version_field.text()?);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let Ok(kind) = name.parse::<Kind>() else {
        let misspelt =
            closest(name, Kind::ALL.iter().map(|kind| kind.as_str())).is_some_and(|meant| meant == "Namespace");
        if name == "Workload" {
            kind_field
                .warn("Workload manifests are skipped; submit workloads with `fairlog submit` or POST /v1/workloads");
        } else if KINDS_NOT_HONOURED.contains(&name) {
            kind_field.warn("Kueue knows this kind, but fairlog does not honour it; it is skipped");
        } else if group.ends_with(KUEUE_GROUP) || group == "fairlog.dev" || (group.is_empty() && misspelt) {
            kind_field.parse::<Kind>();
        } else {
            kind_field.warn("this kind says nothing about quota; it is skipped");
        }
        return None;
    };
    let wanted = kind.api_version();
    match (kind, version) {
        _ if api_version == wanted => Some((kind, Version::V1Beta2)),
        (_, "v1beta1") if wanted.strip_suffix("/v1beta2") == Some(group) => Some((kind, Version::V1Beta1)),
        (Kind::Cohort, "v1alpha1") if group == KUEUE_GROUP => Some((kind, Version::V1Alpha1)),
        _ => version_field.refuse(format_args!("{} is not a version of {kind}; use {wanted}", quoted(api_version))),
    }
}

fn metadata(fields: &mut Fields<'_, '_>, kind: Kind) -> (Option<ObjectKey>, Labels) {
    fields.ignore(&OTHER_METADATA);
    let name = fields.require("name");
    let namespace = fields.parse::<NamespaceName>("namespace");
    let labels =
        if kind == Kind::Namespace { labels::labels(fields, "labels", labels::MAX_LABELS) } else { Default::default() };
    let key = name.and_then(|name| {
        name.parse_with(|name| match kind {
            Kind::LocalQueue => {
                let namespace = namespace.as_ref().map_or(DEFAULT_NAMESPACE, NamespaceName::as_str);
                ObjectKey::new(kind, LocalQueueKey::new(namespace, &name.parse::<LocalName>()?).as_str())
            }
            _ => ObjectKey::new(kind, name),
        })
    });
    (key, labels)
}

fn priority_class(fields: &mut Fields<'_, '_>) -> Option<PriorityClassSpec> {
    fields.misplaced("spec", "a WorkloadPriorityClass has no spec; put value and description at the top level");
    let description = fields.get("description").and_then(|field| field.short_text(2048)).unwrap_or_default();
    Some(PriorityClassSpec { value: fields.require("value")?.int32()?, description })
}
