//! Kubernetes in, commands and events out.

mod cluster;
mod record;
mod schedule;
mod sighting;
mod watch;
mod workload;

pub use cluster::Cluster;
pub use record::{Recorder, Saved};
pub use schedule::Controller;

use crate::{daemon::WriteError, review::ReviewError, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum KubeError {
    #[error("no cluster is configured ({0}); give --kubeconfig, or set KUBECONFIG")]
    NoCluster(String),
    #[error("the API server at {url} did not list {plural}: {cause}")]
    List { url: String, plural: &'static str, cause: String },
    #[error(
        "Kueue schedules this cluster's Jobs ({0}), and two schedulers would fight over them; stop Kueue and delete its Workloads, or use `fairlog kube record`"
    )]
    KueueRuns(String),
    #[error(
        "a fairlog with another log schedules this cluster, and holds the Lease {0}; stop it and wait 30s, or share its log with --log"
    )]
    AnotherLog(String),
    #[error("{0}")]
    Call(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Review(#[from] ReviewError),
}

pub type Result<T> = std::result::Result<T, KubeError>;
