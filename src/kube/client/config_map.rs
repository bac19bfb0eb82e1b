//! Finds the ConfigMap that holds Kueue's Configuration.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

use super::{Cluster, Collection, FromApiObject, ListError, cluster::REQUEST_TIMEOUT};
use crate::{
    kube::KubeError,
    model::{Kind, Object, WorkloadKey},
};

const WORKLOAD_CRD: &str = "workloads.kueue.x-k8s.io";
/// Where Kueue's release manifests put it.
const USUAL_CONFIG_MAP: &str = "kueue-system/kueue-manager-config";

/// An object of which only the existence matters.
struct Present;

impl FromApiObject for Present {
    fn from_api_object(_: DynamicObject) -> Option<Self> {
        Some(Self)
    }
}

impl Cluster {
    /// The ConfigMap that the user has `given`, or else the one that is found.
    ///
    /// If none is found, this returns where one may yet appear, and warns unless a Configuration is `supplied`.
    pub async fn config_map_to_watch(
        &self,
        given: Option<WorkloadKey>,
        supplied: &[Object],
    ) -> Result<WorkloadKey, KubeError> {
        if let Some(given) = given {
            return Ok(given);
        }
        let found = self.find_kueue_config_map().await;
        let Err(error @ KubeError::NoConfigMap { expected, .. }) = &found else { return found };
        if supplied.iter().all(|object| object.key.kind != Kind::Configuration) {
            tracing::warn!("{error}");
        }
        Ok(expected.clone())
    }

    /// The namespace and name of Kueue's ConfigMap, which exists and may be read.
    ///
    /// The Workload CRD names the Service of Kueue's webhooks, and Kueue's installers give that and the ConfigMap the
    /// same namespace and prefix. So this needs the right to get one CRD, and none to search namespaces.
    pub async fn find_kueue_config_map(&self) -> Result<WorkloadKey, KubeError> {
        let (expected, basis) = match self.workload_crd().await {
            Ok(crd) => match config_map_beside_webhooks(&crd) {
                Some(name) => (name, "it is named after Kueue's webhook Service"),
                None => (USUAL_CONFIG_MAP.into(), "that is its usual name, and Kueue's CRD names no webhook Service"),
            },
            Err(ListError::Forbidden) => {
                (USUAL_CONFIG_MAP.into(), "that is its usual name, and Kueue's CRD may not be read")
            }
            Err(ListError::NotInstalled) => {
                (USUAL_CONFIG_MAP.into(), "that is its usual name, and Kueue's CRD is missing")
            }
            // To guess after a passing failure could lead to the wrong Configuration.
            Err(failure) => return Err(self.list_failure(&Collection::WORKLOADS, &failure)),
        };
        let expected: WorkloadKey =
            expected.parse().map_err(|invalid| KubeError::Call(format!("{invalid}; give --config-map")))?;
        let collection = Collection::config_map(expected.namespace(), expected.name());
        let problem = match self.list::<Present>(&collection).await {
            Ok(listing) if !listing.items.is_empty() => {
                tracing::info!(config_map = %expected, "found Kueue's ConfigMap");
                return Ok(expected);
            }
            Ok(_) | Err(ListError::NotInstalled) => "does not exist",
            Err(ListError::Forbidden) => "may not be read",
            Err(failure) => return Err(self.list_failure(&collection, &failure)),
        };
        Err(KubeError::NoConfigMap { expected, problem, basis })
    }

    async fn workload_crd(&self) -> Result<DynamicObject, ListError> {
        let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
        let api = kube::Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::from_gvk(&kind));
        let crd = tokio::time::timeout(REQUEST_TIMEOUT, api.get(WORKLOAD_CRD)).await;
        Ok(crd.map_err(|_| ListError::Failed("it does not answer".into()))??)
    }
}

/// The chart's `fairlog.kueueConfigMap` follows the same rule, to grant the right to read it.
fn config_map_beside_webhooks(crd: &DynamicObject) -> Option<String> {
    let service = crd.data.pointer("/spec/conversion/webhook/clientConfig/service")?;
    let (namespace, name) = (service["namespace"].as_str()?, service["name"].as_str()?);
    Some(format!("{namespace}/{}-manager-config", name.strip_suffix("-webhook-service").unwrap_or(name)))
}
