//! What is particular to a `batch/v1` Job. `docs/kubernetes.md` lists what this relies on.

use serde_json::{Value, json};

use super::{
    edit::FieldEdit,
    kind::{AdmittedPodSet, JobKind, JobPodSet, JobStatus},
};
use crate::{
    kube::client::{ApiKind, Collection},
    model::Outcome,
};

const MIN_PARALLELISM_ANNOTATION: &str = "kueue.x-k8s.io/job-min-parallelism";

/// Kubernetes' built-in Job.
pub(super) struct BatchJob;

impl JobKind for BatchJob {
    fn collection(&self) -> Collection {
        Collection::v1("batch", ApiKind::Job, "jobs")
    }

    fn pod_sets(&self, job: &Value) -> Vec<JobPodSet> {
        let count = pod_count(job);
        let min_count = job["metadata"]["annotations"][MIN_PARALLELISM_ANNOTATION]
            .as_str()
            .and_then(|text| text.parse().ok())
            .filter(|min| (1..count).contains(min));
        vec![JobPodSet { name: "main".into(), count, min_count, pod_spec: job["spec"]["template"]["spec"].clone() }]
    }

    fn status(&self, job: &Value) -> JobStatus {
        JobStatus {
            suspended: job["spec"]["suspend"] == true,
            has_pods: ["active", "terminating"].iter().any(|key| job["status"][key].as_u64().unwrap_or(0) > 0),
            outcome: job["status"]["conditions"].as_array().into_iter().flatten().find_map(outcome_of_condition),
        }
    }

    fn suspend(&self) -> FieldEdit {
        FieldEdit::new(&["spec", "suspend"], true)
    }

    fn resume(&self) -> FieldEdit {
        FieldEdit::new(&["spec", "suspend"], false)
    }

    fn apply_admission(&self, job: &Value, pod_sets: &[AdmittedPodSet<'_>]) -> Vec<FieldEdit> {
        let mut edits = Vec::new();
        let Some(admitted) = pod_sets.first() else { return edits };
        for (key, value) in admitted.flavors.iter().flat_map(|flavor| &flavor.node_labels) {
            edits.push(FieldEdit::new(&["spec", "template", "spec", "nodeSelector", key.as_str()], value.as_str()));
        }
        // A merge patch replaces a list whole, so the edit must repeat the job's own tolerations.
        let mut tolerations = job["spec"]["template"]["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
        for toleration in admitted.flavors.iter().flat_map(|flavor| &flavor.tolerations) {
            let toleration = json!(toleration);
            if !tolerations.contains(&toleration) {
                tolerations.push(toleration);
            }
        }
        if !tolerations.is_empty() {
            edits.push(FieldEdit::new(&["spec", "template", "spec", "tolerations"], tolerations));
        }
        if admitted.count < pod_count(job) {
            edits.push(FieldEdit::new(&["spec", "parallelism"], admitted.count));
        }
        edits
    }

    fn unlock_patch(&self, job: &Value) -> Option<Value> {
        job["status"]["startTime"].is_string().then(|| json!({"status": {"startTime": null}}))
    }

    fn pod_selector(&self, uid: &str, job: Option<&Value>) -> String {
        match job.and_then(|job| job["spec"]["selector"]["matchLabels"].as_object()) {
            Some(labels) if !labels.is_empty() => {
                let terms = labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
                terms.collect::<Vec<_>>().join(",")
            }
            _ => format!("batch.kubernetes.io/controller-uid={uid}"),
        }
    }
}

/// How many pods a Job runs at once: its `parallelism`, or its `completions` if that is less.
fn pod_count(job: &Value) -> u32 {
    let parallelism = job["spec"]["parallelism"].as_u64().unwrap_or(1);
    let completions = job["spec"]["completions"].as_u64().unwrap_or(u64::MAX);
    parallelism.min(completions).try_into().unwrap_or(u32::MAX)
}

fn outcome_of_condition(condition: &Value) -> Option<Outcome> {
    if condition["status"] != "True" {
        return None;
    }
    match condition["type"].as_str()? {
        "Complete" => Some(Outcome::Succeeded),
        "Failed" => Some(Outcome::Failed),
        _ => None,
    }
}
