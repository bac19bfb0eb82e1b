//! Connects fairlog to a Kubernetes cluster that runs Kueue, in one of two roles.
//!
//! - `record` logs what Kueue decides, and changes nothing on the cluster.
//! - `schedule` does the same, and takes the decisions itself in the trees that are handed over.
//!
//! Both reach the API server through `client`, and read Kueue's objects through `observation`.

mod client;
mod observation;
mod record;
mod schedule;

pub use client::Cluster;
pub use record::{FileRecorder, Recorder};
pub use schedule::{ClusterSettings, Controller, DaemonLog, Direction, HandOver, PlayedUnder, QueuePatch};

use crate::{daemon::WriteError, model::WorkloadKey, review::ReviewError, store::StoreError};

/// Why recording or scheduling a cluster failed.
#[derive(Debug, thiserror::Error)]
pub enum KubeError {
    /// No usable kubeconfig or service account was found.
    #[error("no cluster is configured ({0}); give --kubeconfig, or set KUBECONFIG")]
    NoCluster(String),
    /// The setting that is named does not hold a proxy that can be used.
    #[error("{0} is not a proxy's address; write it like http://HOST:3128, or with https:// or socks5://")]
    BadProxy(&'static str),
    /// The ConfigMap with Kueue's Configuration was not found.
    #[error(
        "Kueue's ConfigMap was not found: {expected} {problem} ({basis}); name it with --config-map NAMESPACE/NAME, or with the chart's kueue.configMap"
    )]
    NoConfigMap {
        /// Where it should have been.
        expected: WorkloadKey,
        /// What is wrong with that ConfigMap.
        problem: &'static str,
        /// Why it was looked for there.
        basis: &'static str,
    },
    /// A collection could not be listed at the start.
    #[error("the API server at {url} did not list {plural}: {cause}")]
    List {
        /// The API server's address.
        url: String,
        /// The collection's name, such as `clusterqueues`.
        plural: &'static str,
        /// What went wrong.
        cause: String,
    },
    /// The name that was given picks no single tree of quota. The text says what to do.
    #[error("{0}")]
    NoSuchTree(String),
    /// A daemon with another log holds the leader lease, whose name is given.
    #[error(
        "a fairlog with another log schedules this cluster, and holds the Lease {0}; stop it, or share its log with --log"
    )]
    AnotherLog(String),
    /// A request to the API server failed.
    #[error("{0}")]
    Call(String),
    /// The store could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The daemon could not write to the log.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// A query of the log failed.
    #[error(transparent)]
    Review(#[from] ReviewError),
}

impl From<kube::Error> for KubeError {
    fn from(error: kube::Error) -> Self {
        Self::Call(client::describe_error(error))
    }
}

/// The result of recording or scheduling a cluster.
pub type Result<T> = std::result::Result<T, KubeError>;
