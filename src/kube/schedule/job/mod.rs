//! Kubernetes jobs as data: the workload that one asks for, and the patches that start and stop it.
//!
//! There is no I/O here.

mod batch;
mod edit;
#[cfg(test)]
pub(super) mod fixtures;
mod kind;
mod managed;
mod pod_defaults;
mod reference;
mod submission;

pub(super) use kind::JobKind;
pub(super) use managed::ManagedJob;
pub(super) use pod_defaults::PodDefaults;
pub(super) use reference::JobRef;

use crate::kube::client::ApiKind;

/// The label that names a job's LocalQueue. Jobs without it are left alone.
pub(super) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// The kinds of job that fairlog schedules. Another needs an entry here, an `ApiKind`, and rules in `deploy/schedule/`.
pub(super) const JOB_KINDS: [&dyn JobKind; 1] = [&batch::BatchJob];

/// The kind of job that a watched collection holds.
pub(super) fn job_kind_of(kind: ApiKind) -> Option<&'static dyn JobKind> {
    JOB_KINDS.into_iter().find(|job_kind| job_kind.collection().kind == kind)
}

/// The kind of job that an owner reference or a workload's owner names, such as `Job`.
pub(super) fn job_kind_named(name: &str) -> Option<&'static dyn JobKind> {
    JOB_KINDS.into_iter().find(|job_kind| job_kind.collection().kind.as_str() == name)
}
