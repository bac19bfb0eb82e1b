//! Connects to an API server, and lists its collections.

use std::{path::Path, time::Duration};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, TypeMeta},
    discovery::{Scope, pinned_kind},
};

use super::{collection::Collection, config, proxy};
use crate::kube::KubeError;

const PAGE_SIZE: u32 = 500;
/// How long the API server may stay silent before a request counts as failed.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// A connection to the API server of a Kubernetes cluster.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    /// The address to show in errors, with the proxy if there is one.
    url: String,
}

/// The form in which a caller keeps the objects that it lists or watches.
pub(crate) trait FromApiObject: Sized {
    /// Converts an object, or returns `None` to skip it.
    fn from_api_object(object: DynamicObject) -> Option<Self>;
}

/// The contents of a collection at one resource version.
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    pub position: WatchPosition,
}

/// The point from which a watch of a collection goes on.
pub(crate) struct WatchPosition {
    /// The collection's endpoint, in the API version that the server turned out to have.
    pub api: Api<DynamicObject>,
    /// An opaque token, which is only ever handed back to the server.
    pub resource_version: String,
}

/// Why a collection could not be listed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ListError {
    #[error("fairlog may not read them; apply its RBAC manifests")]
    Forbidden,
    #[error("it has none; is Kueue installed?")]
    NotInstalled,
    #[error("{0}")]
    Failed(String),
}

impl From<kube::Error> for ListError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden,
            kube::Error::Api(status) if status.code == 404 => Self::NotInstalled,
            other => Self::Failed(describe_error(other)),
        }
    }
}

/// The API server's own message, or else the root cause of a failed request.
pub(crate) fn describe_error(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        other => anyhow::Error::from(other).root_cause().to_string(),
    }
}

impl Cluster {
    /// Prepares a client from a kubeconfig file and context. With neither, it uses `KUBECONFIG`, `~/.kube/config` or
    /// the pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<String>) -> Result<Self, KubeError> {
        let config = config::load(kubeconfig, context).await?;
        let url = match &config.proxy_url {
            Some(proxy) => format!("{} (through the proxy {})", config.cluster_url, proxy::address(proxy)),
            None => config.cluster_url.to_string(),
        };
        let client = Client::try_from(config).map_err(config::no_cluster)?;
        Ok(Self { client, url })
    }

    /// The error to show for a failed list, which names the server and the collection.
    pub(crate) fn list_failure(&self, collection: &Collection, cause: &ListError) -> KubeError {
        KubeError::List { url: self.url.clone(), plural: collection.plural, cause: cause.to_string() }
    }

    /// The endpoint of a collection within one namespace, in the preferred API version.
    pub(crate) fn namespaced_api(&self, collection: &Collection, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &collection.preferred_resource())
    }

    /// Asks the server where it keeps a kind, and whether that is in namespaces.
    pub(crate) async fn discover(&self, api_version: &str, kind: &str) -> Result<(ApiResource, Scope), ListError> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (resource, capabilities) = pinned_kind(&self.client, &GroupVersionKind::gvk(group, version, kind)).await?;
        Ok((resource, capabilities.scope))
    }

    /// The metadata of one object of a kind that `discover` found.
    pub(crate) async fn metadata(
        &self,
        (resource, scope): &(ApiResource, Scope),
        namespace: &str,
        name: &str,
    ) -> Result<ObjectMeta, ListError> {
        let api: Api<DynamicObject> = match scope {
            Scope::Namespaced => Api::namespaced_with(self.client.clone(), namespace, resource),
            Scope::Cluster => Api::all_with(self.client.clone(), resource),
        };
        Ok(api.get_metadata(name).await?.metadata)
    }

    /// Lists a collection in the first of its API versions that the server has.
    pub(crate) async fn list<T: FromApiObject>(&self, collection: &Collection) -> Result<Listing<T>, ListError> {
        for version in collection.versions {
            match self.list_version(collection, version).await {
                Err(ListError::NotInstalled) => continue,
                result => return result,
            }
        }
        Err(ListError::NotInstalled)
    }

    /// Reads every page, all at the resource version of the first. If the continue token expires, the whole list fails.
    async fn list_version<T: FromApiObject>(
        &self,
        collection: &Collection,
        version: &str,
    ) -> Result<Listing<T>, ListError> {
        let resource = collection.resource(version);
        let api: Api<DynamicObject> = match &collection.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let mut query = ListParams {
            field_selector: collection.field_selector(),
            label_selector: collection.label_selector(),
            ..ListParams::default().limit(PAGE_SIZE)
        };
        // In a list of one of Kubernetes' built-in kinds, the items have no `kind` or `apiVersion`.
        let types = TypeMeta { api_version: resource.api_version, kind: resource.kind };
        let mut items = Vec::new();
        loop {
            let page = tokio::time::timeout(REQUEST_TIMEOUT, api.list(&query)).await;
            let page = page.map_err(|_| ListError::Failed("it does not answer".into()))??;
            let typed = page.items.into_iter().map(|item| DynamicObject { types: Some(types.clone()), ..item });
            items.extend(typed.filter_map(T::from_api_object));
            query.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                let resource_version = page.metadata.resource_version.unwrap_or_default();
                return Ok(Listing { items, position: WatchPosition { api, resource_version } });
            }
        }
    }
}
