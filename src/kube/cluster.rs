//! Reaches an API server, and lists what it holds.

use std::{path::Path, time::Duration};

use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, TypeMeta},
    config::{KubeConfigOptions, Kubeconfig},
};

use super::{KubeError, Result};
use crate::model::Kind;

const PAGE: u32 = 500;
pub(super) const PATIENCE: Duration = Duration::from_secs(75);
const KUEUE_GROUP: &str = "kueue.x-k8s.io";

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    url: String,
}

/// One collection of the API server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Source {
    pub kind: &'static str,
    pub plural: &'static str,
    pub group: &'static str,
    /// The first that the server has counts.
    pub versions: &'static [&'static str],
    /// Each of these narrows it.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label: Option<&'static str>,
}

/// What is kept of a listed or watched object.
pub(super) trait Seen: Sized {
    fn of(object: DynamicObject) -> Option<Self>;
}

impl Source {
    const fn kueue(kind: &'static str, plural: &'static str) -> Self {
        Self {
            kind,
            plural,
            group: KUEUE_GROUP,
            versions: &["v1beta2", "v1beta1", "v1alpha1"],
            namespace: None,
            name: None,
            label: None,
        }
    }

    pub const fn v1(group: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { kind, plural, group, versions: &["v1"], namespace: None, name: None, label: None }
    }

    pub const WORKLOADS: Self = Self::kueue("Workload", "workloads");

    pub const LEASES: Self = Self::v1("coordination.k8s.io", "Lease", "leases");

    /// All that describes the queues, but for the Configuration.
    pub const OBJECTS: [Self; 6] = [
        Self::v1("", "Namespace", "namespaces"),
        Self::kueue("ResourceFlavor", "resourceflavors"),
        Self::kueue("WorkloadPriorityClass", "workloadpriorityclasses"),
        Self::kueue("Cohort", "cohorts"),
        Self::kueue("ClusterQueue", "clusterqueues"),
        Self::kueue("LocalQueue", "localqueues"),
    ];

    pub fn config_map((namespace, name): (&str, &str)) -> Self {
        Self { namespace: Some(namespace.into()), name: Some(name.into()), ..Self::v1("", "ConfigMap", "configmaps") }
    }

    /// The kind of object that it yields.
    pub fn yields(&self) -> Option<Kind> {
        if self.kind == "ConfigMap" { Some(Kind::Configuration) } else { self.kind.parse().ok() }
    }

    fn resource(&self, version: &str) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group, version, self.kind), self.plural)
    }

    pub fn api_version(&self) -> String {
        self.resource(self.versions[0]).api_version
    }

    pub fn field_selector(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}"))
    }
}

/// A collection as of one resource version, from which a watch goes on.
pub(super) struct Listing<T> {
    pub api: Api<DynamicObject>,
    pub version: String,
    pub items: Vec<T>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unlisted {
    #[error("fairlog may not read them; apply its RBAC manifests")]
    Forbidden,
    #[error("it has none; is Kueue installed?")]
    Absent,
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for Unlisted {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden,
            kube::Error::Api(status) if status.code == 404 => Self::Absent,
            other => Self::Failed(cause(other)),
        }
    }
}

pub(super) fn cause(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        other => anyhow::Error::from(other).root_cause().to_string(),
    }
}

impl Cluster {
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Self> {
        let unusable = |error: &dyn std::error::Error| KubeError::NoCluster(error.to_string());
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let config = match kubeconfig {
            None if options.context.is_none() => Config::infer().await.map_err(|error| unusable(&error))?,
            _ => {
                let file = kubeconfig
                    .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
                    .map_err(|error| unusable(&error))?;
                Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unusable(&error))?
            }
        };
        let url = config.cluster_url.to_string();
        Ok(Self { client: Client::try_from(config).map_err(|error| unusable(&error))?, url })
    }

    pub(super) fn failed(&self, source: &Source, cause: &Unlisted) -> KubeError {
        KubeError::List { url: self.url.clone(), plural: source.plural, cause: cause.to_string() }
    }

    fn api(&self, source: &Source, version: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &source.resource(version)),
            None => Api::all_with(self.client.clone(), &source.resource(version)),
        }
    }

    pub(super) fn within(&self, source: &Source, namespace: &str) -> Api<DynamicObject> {
        self.api(source, source.versions[0], Some(namespace))
    }

    pub(super) async fn list<T: Seen>(&self, source: &Source) -> std::result::Result<Listing<T>, Unlisted> {
        for version in source.versions {
            match self.list_in(source, version).await {
                Err(Unlisted::Absent) => {}
                listed => return listed,
            }
        }
        Err(Unlisted::Absent)
    }

    /// All pages are of the first one's resource version. If its token expires, the list fails and is begun again.
    async fn list_in<T: Seen>(&self, source: &Source, version: &str) -> std::result::Result<Listing<T>, Unlisted> {
        let (resource, api) = (source.resource(version), self.api(source, version, source.namespace.as_deref()));
        let (field_selector, label_selector) = (source.field_selector(), source.label.map(Into::into));
        let mut query = ListParams { field_selector, label_selector, ..ListParams::default().limit(PAGE) };
        // The items of Kubernetes' own kinds do not say what they are.
        let types = TypeMeta { api_version: resource.api_version.clone(), kind: resource.kind.clone() };
        let mut items = Vec::new();
        loop {
            let page = tokio::time::timeout(PATIENCE, api.list(&query)).await;
            let page = page.map_err(|_| Unlisted::Failed("it does not answer".into()))??;
            let typed = page.items.into_iter().map(|item| DynamicObject { types: Some(types.clone()), ..item });
            items.extend(typed.filter_map(T::of));
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(Listing { api, version: page.metadata.resource_version.unwrap_or_default(), items });
            }
        }
    }
}
