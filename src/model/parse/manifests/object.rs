//! Reads what every manifest has (its kind, version and name), and passes the rest to the reader of that kind.

use std::sync::Arc;

use super::{ConfigurationForm, KueueApiVersion, configuration, pools, queues};
use crate::model::{
    DEFAULT_NAMESPACE, Kind, Labels, LocalName, LocalQueueKey, NamespaceName, Object, ObjectKey, PriorityClassSpec,
    Spec, closest,
    parse::{Field, Fields, labels},
    quoted,
};

const KUEUE_GROUP: &str = "kueue.x-k8s.io";
const FAIRLOG_GROUP: &str = "fairlog.dev";
const MAX_DESCRIPTION_CHARS: usize = 2048;
const KINDS_NOT_HONOURED: [&str; 5] =
    ["AdmissionCheck", "Topology", "ProvisioningRequestConfig", "MultiKueueConfig", "MultiKueueCluster"];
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

/// What is used of a manifest's `metadata`.
#[derive(Default)]
struct ManifestMetadata {
    /// The object's key, or `None` if its name is missing or invalid.
    key: Option<ObjectKey>,
    /// The labels of a Namespace. Those of other kinds do not bear on scheduling.
    labels: Labels,
}

/// Reads one manifest. Gives `None` for one that is invalid, and for one whose kind is skipped with a warning.
pub(super) fn read_object(fields: &mut Fields<'_, '_>, form: ConfigurationForm) -> Option<Object> {
    let Some((kind, version)) = read_kind_and_version(fields) else {
        fields.ignore_others();
        return None;
    };
    fields.ignore(&["status"]);
    let metadata = read_metadata(fields, kind).unwrap_or_default();
    let spec = match kind {
        Kind::Configuration => Spec::Configuration(Arc::new(configuration::read_configuration(fields, version, form))),
        Kind::Namespace => {
            fields.ignore(&["spec"]);
            Spec::Namespace(Arc::new(metadata.labels))
        }
        Kind::WorkloadPriorityClass => Spec::WorkloadPriorityClass(Arc::new(read_priority_class(fields)?)),
        Kind::ResourceFlavor => {
            Spec::ResourceFlavor(Arc::new(fields.nested("spec", queues::read_flavor).unwrap_or_default()))
        }
        Kind::Cohort => {
            Spec::Cohort(Arc::new(fields.nested("spec", |spec| queues::read_cohort(spec, version)).unwrap_or_default()))
        }
        Kind::ClusterQueue => {
            let spec = fields.nested("spec", |spec| queues::read_cluster_queue(spec, version)).unwrap_or_default();
            // A queue without quota may be a simulation's change to a queue, such as of its weight alone.
            if spec.namespace_selector.is_none() && !spec.resource_groups.is_empty() {
                let fix = "add `namespaceSelector: {}` to its spec to serve all";
                fields.whole().warn(format_args!("it selects no namespace, so it admits nothing; {fix}"));
            }
            Spec::ClusterQueue(Arc::new(spec))
        }
        Kind::LocalQueue => Spec::LocalQueue(Arc::new(fields.require("spec")?.fields(queues::read_local_queue)?)),
        Kind::ConcurrencyPool => Spec::ConcurrencyPool(Arc::new(fields.require("spec")?.fields(pools::read_pool)?)),
        Kind::PriorityLevelConfiguration => {
            Spec::PriorityLevelConfiguration(Arc::new(pools::read_priority_level(fields)?))
        }
    };
    Some(Object { key: metadata.key?, spec })
}

fn read_kind_and_version(fields: &mut Fields<'_, '_>) -> Option<(Kind, KueueApiVersion)> {
    let kind_field = fields.require("kind");
    let version_field = fields.require("apiVersion")?;
    let kind_field = kind_field?;
    let kind_name = kind_field.text()?;
    let api_version = version_field.text()?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = read_kind(&kind_field, kind_name, group)?;

    let latest = kind.api_version();
    if api_version == latest {
        Some((kind, KueueApiVersion::V1Beta2))
    } else if version == "v1beta1" && latest.strip_suffix("/v1beta2") == Some(group) {
        Some((kind, KueueApiVersion::V1Beta1))
    } else if version == "v1alpha1" && kind == Kind::Cohort && group == KUEUE_GROUP {
        Some((kind, KueueApiVersion::V1Alpha1))
    } else {
        version_field.refuse(format_args!("{} is not a version of {kind}; use {latest}", quoted(api_version)))
    }
}

/// An unknown kind is an error if its API group suggests a typo. Otherwise it is skipped, so that a folder of
/// manifests can be applied as it is.
fn read_kind(field: &Field<'_>, name: &str, group: &str) -> Option<Kind> {
    let invalid = match name.parse() {
        Ok(kind) => return Some(kind),
        Err(invalid) => invalid,
    };
    let is_misspelt_namespace =
        group.is_empty() && closest(name, Kind::ALL.iter().map(|kind| kind.as_str())) == Some("Namespace");
    if name == "Workload" {
        field.warn("Workload manifests are skipped; submit workloads with `fairlog submit` or POST /v1/workloads");
    } else if KINDS_NOT_HONOURED.contains(&name) {
        field.warn("Kueue knows this kind, but fairlog does not honour it; it is skipped");
    } else if group.ends_with(KUEUE_GROUP) || group == FAIRLOG_GROUP || is_misspelt_namespace {
        field.error(invalid);
    } else {
        field.warn("this kind says nothing about quota; it is skipped");
    }
    None
}

fn read_metadata(manifest: &mut Fields<'_, '_>, kind: Kind) -> Option<ManifestMetadata> {
    if kind == Kind::Configuration {
        // There is only one Configuration, and it has no name.
        manifest.ignore(&["metadata"]);
        return Some(ManifestMetadata { key: ObjectKey::new(kind, "").ok(), labels: Labels::default() });
    }
    manifest.require("metadata")?.fields(|fields| {
        fields.ignore(&OTHER_METADATA);
        let name = fields.require("name");
        let namespace = fields.parse::<NamespaceName>("namespace");
        let labels = if kind == Kind::Namespace {
            labels::read_label_map(fields, "labels", labels::MAX_LABELS)
        } else {
            Labels::default()
        };
        let key = name.and_then(|name| read_key(&name, kind, namespace.as_ref()));
        Some(ManifestMetadata { key, labels })
    })
}

/// Only a LocalQueue's key includes its namespace.
fn read_key(name: &Field<'_>, kind: Kind, namespace: Option<&NamespaceName>) -> Option<ObjectKey> {
    if kind != Kind::LocalQueue {
        return name.parse_with(|name| ObjectKey::new(kind, name));
    }
    let namespace = namespace.map_or(DEFAULT_NAMESPACE, NamespaceName::as_str);
    name.parse_with(|name| ObjectKey::new(kind, LocalQueueKey::new(namespace, &name.parse::<LocalName>()?).as_str()))
}

fn read_priority_class(fields: &mut Fields<'_, '_>) -> Option<PriorityClassSpec> {
    fields.misplaced("spec", "a WorkloadPriorityClass has no spec; put value and description at the top level");
    let description = fields.get("description").and_then(|field| field.short_text(MAX_DESCRIPTION_CHARS));
    Some(PriorityClassSpec { value: fields.require("value")?.int32()?, description: description.unwrap_or_default() })
}
