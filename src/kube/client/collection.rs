//! The kinds of Kubernetes object that fairlog uses, and where the API server keeps them.

use kube::api::{ApiResource, GroupVersionKind};

use crate::model::Kind;

/// A kind of Kubernetes object that fairlog reads or writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ApiKind {
    /// A kind that fairlog's log has under the same name, such as ClusterQueue.
    Object(Kind),
    /// The ConfigMap that holds Kueue's Configuration.
    ConfigMap,
    Workload,
    Lease,
    LimitRange,
    RuntimeClass,
    Job,
    Pod,
    Event,
}

impl ApiKind {
    /// The name in an object's `kind` field.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Object(kind) => kind.as_str(),
            Self::ConfigMap => "ConfigMap",
            Self::Workload => "Workload",
            Self::Lease => "Lease",
            Self::LimitRange => "LimitRange",
            Self::RuntimeClass => "RuntimeClass",
            Self::Job => "Job",
            Self::Pod => "Pod",
            Self::Event => "Event",
        }
    }

    /// The kind of object that this becomes in fairlog's log, if it becomes one.
    pub fn logged_as(self) -> Option<Kind> {
        match self {
            Self::Object(kind) => Some(kind),
            Self::ConfigMap => Some(Kind::Configuration),
            _ => None,
        }
    }
}

/// The objects of one kind on the API server, perhaps narrowed by namespace, name or label.
#[derive(Debug, Clone)]
pub(crate) struct Collection {
    pub kind: ApiKind,
    /// The name in the collection's URL.
    pub plural: &'static str,
    pub group: &'static str,
    /// The API versions to try, the preferred one first.
    pub versions: &'static [&'static str],
    /// Narrows the collection to one namespace.
    pub namespace: Option<String>,
    /// Narrows the collection to the objects of one name.
    pub name: Option<String>,
    /// Narrows the collection to the objects that have this label, with any value.
    pub label: Option<&'static str>,
    /// Narrows the collection by a field selector.
    pub fields: Option<&'static str>,
}

impl Collection {
    /// Kueue's Workloads.
    pub const WORKLOADS: Self = Self::kueue(ApiKind::Workload, "workloads");
    /// The Leases, of which one says which log schedules the cluster.
    pub const LEASES: Self = Self::v1("coordination.k8s.io", ApiKind::Lease, "leases");
    /// The cluster's pods.
    pub const PODS: Self = Self::v1("", ApiKind::Pod, "pods");
    /// The Kubernetes Events that `kubectl describe` shows.
    pub const EVENTS: Self = Self::v1("", ApiKind::Event, "events");

    /// Everything that describes queues and quota, except for Kueue's Configuration.
    pub const OBJECTS: [Self; 6] = [
        Self::v1("", ApiKind::Object(Kind::Namespace), "namespaces"),
        Self::kueue(ApiKind::Object(Kind::ResourceFlavor), "resourceflavors"),
        Self::kueue(ApiKind::Object(Kind::WorkloadPriorityClass), "workloadpriorityclasses"),
        Self::kueue(ApiKind::Object(Kind::Cohort), "cohorts"),
        Self::kueue(ApiKind::Object(Kind::ClusterQueue), "clusterqueues"),
        Self::kueue(ApiKind::Object(Kind::LocalQueue), "localqueues"),
    ];

    /// All objects of a kind whose only API version is `v1`. The core group's name is empty.
    pub const fn v1(group: &'static str, kind: ApiKind, plural: &'static str) -> Self {
        Self { kind, plural, group, versions: &["v1"], namespace: None, name: None, label: None, fields: None }
    }

    const fn kueue(kind: ApiKind, plural: &'static str) -> Self {
        let versions = &["v1beta2", "v1beta1", "v1alpha1"];
        Self { kind, plural, group: "kueue.x-k8s.io", versions, namespace: None, name: None, label: None, fields: None }
    }

    /// A single ConfigMap.
    pub fn config_map(namespace: &str, name: &str) -> Self {
        let all = Self::v1("", ApiKind::ConfigMap, "configmaps");
        Self { namespace: Some(namespace.into()), name: Some(name.into()), ..all }
    }

    /// The client library's description of this collection in the preferred API version.
    pub(super) fn preferred_resource(&self) -> ApiResource {
        self.resource(self.versions[0])
    }

    /// The client library's description of this collection in one API version.
    pub(super) fn resource(&self, version: &str) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group, version, self.kind.as_str()), self.plural)
    }

    /// The field selector for a list or a watch.
    pub(super) fn field_selector(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}")).or(self.fields.map(String::from))
    }

    /// The label selector for a list or a watch.
    pub(super) fn label_selector(&self) -> Option<String> {
        self.label.map(String::from)
    }
}
