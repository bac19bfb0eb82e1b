//! The link between a Kubernetes job and its workload in the log.

use serde_json::Value;

use crate::model::{Submission, WorkloadKey};

/// The label on a workload that holds the uid of its job.
pub(super) const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";
/// How much of a job's name goes into its workload's name.
const NAME_CHARS: usize = 200;
/// How much of a job's uid goes into its workload's name.
const UID_CHARS: usize = 5;

/// Identifies a job on the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct JobRef {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl JobRef {
    /// The reference to a job, given as JSON.
    pub fn of_object(job: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            kind: text(&job["kind"]),
            namespace: text(&job["metadata"]["namespace"]),
            name: text(&job["metadata"]["name"]),
            uid: text(&job["metadata"]["uid"]),
        }
    }

    /// The job that a workload stands for. A workload from fairlog's API stands for none, whatever its labels say.
    pub fn of_workload(submission: &Submission) -> Option<Self> {
        if !submission.is_from_kubernetes() {
            return None;
        }
        let uid = submission.labels.get(JOB_UID_LABEL)?;
        let (kind, name) = submission.owner.as_ref()?.as_str().split_once('/')?;
        Some(Self {
            kind: kind.into(),
            namespace: submission.key.namespace().into(),
            name: name.into(),
            uid: uid.to_string(),
        })
    }

    /// The key of the job's workload, such as `vision/job-train-0a1b2`.
    ///
    /// The part of the uid tells the job from an earlier one of the same name, whose pods may still be ending.
    pub fn workload_key(&self) -> Option<WorkloadKey> {
        let name: String = self.name.chars().take(NAME_CHARS).collect();
        let uid: String = self.uid.chars().take(UID_CHARS).collect();
        format!("{}/{}-{name}-{uid}", self.namespace, self.kind.to_lowercase()).parse().ok()
    }
}
