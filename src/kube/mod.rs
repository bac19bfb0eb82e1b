//! Kubernetes in, commands and events out.

mod cluster;
mod record;
mod sighting;
mod watch;
mod workload;

pub use cluster::Cluster;
pub use record::{Recorder, Saved};

use crate::{daemon::WriteError, review::ReviewError};

#[derive(Debug, thiserror::Error)]
pub enum KubeError {
    #[error("no cluster is configured ({0}); give --kubeconfig, or set KUBECONFIG")]
    NoCluster(String),
    #[error("the API server at {url} did not list {plural}: {cause}")]
    List { url: String, plural: &'static str, cause: String },
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Review(#[from] ReviewError),
}

pub type Result<T> = std::result::Result<T, KubeError>;
