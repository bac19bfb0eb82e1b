//! All that the controller needs to know about a kind of job.

use serde_json::Value;

use super::edit::FieldEdit;
use crate::{
    kube::client::Collection,
    model::{FlavorSpec, Outcome},
};

/// How to read and change the jobs of one Kubernetes kind. Each `job` is a whole object, as JSON.
pub(crate) trait JobKind: Send + Sync {
    /// Where the API server keeps jobs of this kind.
    fn collection(&self) -> Collection;

    /// The groups of identical pods that a job asks for.
    fn pod_sets(&self, job: &Value) -> Vec<JobPodSet>;

    /// Whether a job is suspended, has pods, or has ended.
    fn status(&self, job: &Value) -> JobStatus;

    /// The edit that suspends a job.
    fn suspend(&self) -> FieldEdit;

    /// The edit that lets a suspended job run.
    fn resume(&self) -> FieldEdit;

    /// The edits that make a job's pods match an admission, which is given in the order of the job's pod sets.
    fn apply_admission(&self, job: &Value, pod_sets: &[AdmittedPodSet<'_>]) -> Vec<FieldEdit>;

    /// The patch that a job's status needs before its pod template can be changed, if it needs one.
    fn unlock_patch(&self, job: &Value) -> Option<Value>;

    /// A label selector for the pods of the job with this uid. `job` is `None` if the job is gone.
    fn pod_selector(&self, uid: &str, job: Option<&Value>) -> String;
}

/// A group of identical pods, as a job describes it.
pub(crate) struct JobPodSet {
    pub name: String,
    pub count: u32,
    /// The fewest pods with which the job can run, if it allows partial admission.
    pub min_count: Option<u32>,
    /// The `spec` of the pod template.
    pub pod_spec: Value,
}

/// How far a job has got.
#[derive(Debug, Clone, Copy)]
pub(crate) struct JobStatus {
    pub suspended: bool,
    /// Whether the job's own status counts any pods. That count can lag.
    pub has_pods: bool,
    /// How the job ended, if it has.
    pub outcome: Option<Outcome>,
}

/// What an admission gives to one pod set.
pub(crate) struct AdmittedPodSet<'a> {
    pub count: u32,
    pub flavors: Vec<&'a FlavorSpec>,
}
