//! Reads the API server's address and the credentials for it, from a kubeconfig or from the pod's service account.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Config,
    config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::proxy::ProxySettings;
use crate::kube::KubeError;

/// The settings of a client, with its proxy. With no file and no context, a pod's service account is the last resort.
pub(super) async fn load(path: Option<&Path>, context: Option<String>) -> Result<Config, KubeError> {
    let is_chosen = path.is_some() || context.is_some();
    let (mut config, proxy_url) = match from_kubeconfig(path, context).await {
        Err(KubeError::NoCluster(cause)) if !is_chosen => {
            let in_pod = Config::incluster().map_err(|error| no_cluster(format!("{cause}; as a pod: {error}")))?;
            (in_pod, None)
        }
        loaded => loaded?,
    };
    config.proxy_url = ProxySettings::from_environment(proxy_url).choose(&config.cluster_url)?;
    Ok(config)
}

/// The error for a kubeconfig that cannot be used.
pub(super) fn no_cluster(cause: impl ToString) -> KubeError {
    KubeError::NoCluster(cause.to_string())
}

/// Also returns the cluster's `proxy-url`.
async fn from_kubeconfig(path: Option<&Path>, context: Option<String>) -> Result<(Config, Option<String>), KubeError> {
    let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(no_cluster)?;
    let (cluster, user) = cluster_and_user(&file, context.as_ref()).unwrap_or_default();
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let config = match Config::from_custom_kubeconfig(file, &options).await {
        // The library gives up on settings that kubectl accepts, such as a `NO_PROXY` that ends in a comma.
        Err(KubeconfigError::ParseNoProxy(_) | KubeconfigError::ParseProxyUrl(_)) => {
            without_proxy(&cluster, user).map_err(no_cluster)?
        }
        loaded => loaded.map_err(no_cluster)?,
    };
    Ok((config, cluster.proxy_url))
}

fn cluster_and_user(file: &Kubeconfig, context: Option<&String>) -> Option<(Cluster, AuthInfo)> {
    let name = context.or(file.current_context.as_ref())?;
    let context = file.contexts.iter().find(|named| named.name == *name)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster)?.cluster.clone()?;
    let user = file.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    Some((cluster, user.and_then(|named| named.auth_info.clone()).unwrap_or_default()))
}

fn without_proxy(cluster: &Cluster, mut user: AuthInfo) -> anyhow::Result<Config> {
    let mut config = Config::new(cluster.server.as_deref().unwrap_or_default().parse()?);
    let authorities = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data.trim())?),
        (None, path) => path.as_ref().map(std::fs::read).transpose()?,
    };
    if let Some(pem) = authorities {
        let certificates = CertificateDer::pem_slice_iter(&pem).map(|read| read.map(|der| der.to_vec()));
        config.root_cert = Some(certificates.collect::<Result<_, _>>()?);
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into()?);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.auth_info = user;
    Ok(config)
}
