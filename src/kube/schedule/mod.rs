//! Schedules a cluster's jobs in Kueue's place. The log is written first, and the cluster is then made to match it.
//!
//! This is an ordinary Kubernetes controller. Watches fill the `cache`. A change to a job or to its workload puts the
//! job in the `work_queue`. The `controller` takes it from there, and `reconcile` carries out its next `action`.

mod action;
mod cache;
mod controller;
mod events;
mod job;
mod job_client;
mod leader_lease;
mod objects;
mod reconcile;
mod work_queue;

pub use controller::Controller;

use crate::engine::Origin;

/// The name under which the controller writes to the cluster.
const FIELD_MANAGER: &str = "fairlog";

/// The actor under which the controller writes to the log.
fn origin() -> Origin {
    Origin::new("kubernetes")
}
