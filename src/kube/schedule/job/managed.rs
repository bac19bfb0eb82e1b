//! A job of any kind, and the patches that start, suspend and restore it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    QUEUE_LABEL,
    edit::{FieldEdit, merge_patch},
    kind::{AdmittedPodSet, JobKind, JobStatus},
    pod_defaults::PodDefaults,
    submission,
};
use crate::{
    model::{Objects, PodSetAssignment, Submission},
    state::Workload,
};

const ADMISSION_ANNOTATION: &str = "fairlog/admission";

/// The annotation on a job that fairlog has started: under which admission it runs, and how to undo the start.
#[derive(Serialize, Deserialize)]
struct AdmissionAnnotation {
    workload: Uuid,
    attempt: u32,
    /// The edits that the start made, each with the value that its field had before.
    edits: Vec<(FieldEdit, Value)>,
}

/// A job as it was read from the cluster, with the knowledge of its kind.
#[derive(Clone, Copy)]
pub(crate) struct ManagedJob<'a> {
    pub kind: &'a dyn JobKind,
    pub object: &'a Value,
}

impl ManagedJob<'_> {
    /// Whether the job names a LocalQueue.
    pub fn has_queue_label(&self) -> bool {
        self.queue_label().is_some()
    }

    /// Whether the job is suspended, has pods, or has ended.
    pub fn status(&self) -> JobStatus {
        self.kind.status(self.object)
    }

    /// Whether the job has been deleted, and only waits for its finalizers.
    pub fn is_being_deleted(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    /// Whether the job's status counts any pods. The count is not trusted once the job has ended or been deleted.
    pub fn reports_pods(&self) -> bool {
        let status = self.status();
        status.has_pods && status.outcome.is_none() && !self.is_being_deleted()
    }

    /// Whether an earlier run has left changes in the job that must be undone before the next.
    pub fn needs_restoring(&self) -> bool {
        self.annotation_text().is_some() || self.unlock_patch().is_some()
    }

    /// Whether the job was started under the workload's current admission, and asks for no more than that gives.
    pub fn matches_admission(&self, workload: &Workload) -> bool {
        let Some(annotation) = self.annotation() else { return false };
        let Some(admission) = workload.held() else { return false };
        let pod_sets = self.kind.pod_sets(self.object);
        annotation.workload == workload.submission.uid
            && annotation.attempt == workload.attempt
            && self.queue_label() == Some(workload.submission.queue.as_str())
            && pod_sets.len() == admission.pod_sets.len()
            && pod_sets.iter().zip(&admission.pod_sets).all(|(wanted, admitted)| wanted.count <= admitted.count)
    }

    /// The workload that the job asks for, with a nil uid, or else what is wrong with the job.
    ///
    /// The job must not need restoring, or its last admission would be read as part of its request.
    pub fn submission(&self, defaults: &PodDefaults) -> Result<Submission, String> {
        submission::for_job(self.object, &self.kind.pod_sets(self.object), defaults)
    }

    /// The patch that starts the job on the flavors of the workload's admission, and notes how to undo that.
    pub fn start_patch(&self, workload: &Workload, objects: &Objects) -> Value {
        let assignments = workload.held().into_iter().flat_map(|admission| &admission.pod_sets);
        let pod_sets: Vec<_> = assignments.map(|assignment| admitted_pod_set(assignment, objects)).collect();
        let mut edits = self.kind.apply_admission(self.object, &pod_sets);
        let annotation = AdmissionAnnotation {
            workload: workload.submission.uid,
            attempt: workload.attempt,
            edits: edits.iter().map(|edit| (edit.clone(), edit.current_value(self.object).clone())).collect(),
        };
        edits.push(set_annotation(json!(annotation).to_string()));
        edits.push(self.kind.resume());
        self.conditional_patch(edits)
    }

    /// The patch that suspends the job.
    pub fn suspend_patch(&self) -> Value {
        self.conditional_patch(vec![self.kind.suspend()])
    }

    /// The patch that the job's status needs before `restore_patch` can be applied, if it needs one.
    pub fn unlock_patch(&self) -> Option<Value> {
        self.kind.unlock_patch(self.object)
    }

    /// The patch that undoes the job's start. A field that the job's owner has changed since then is left alone.
    pub fn restore_patch(&self) -> Value {
        let mut edits = Vec::new();
        for (edit, original) in self.annotation().map(|annotation| annotation.edits).unwrap_or_default() {
            if *edit.current_value(self.object) == edit.value {
                edits.push(FieldEdit { path: edit.path, value: original });
            }
        }
        edits.push(set_annotation(Value::Null));
        edits.push(self.kind.suspend());
        self.conditional_patch(edits)
    }

    /// A merge patch that fails with a conflict if the job has changed since it was read.
    fn conditional_patch(&self, mut edits: Vec<FieldEdit>) -> Value {
        let resource_version = self.object["metadata"]["resourceVersion"].clone();
        edits.push(FieldEdit::new(&["metadata", "resourceVersion"], resource_version));
        merge_patch(edits)
    }

    fn queue_label(&self) -> Option<&str> {
        self.object["metadata"]["labels"][QUEUE_LABEL].as_str()
    }

    fn annotation_text(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][ADMISSION_ANNOTATION].as_str()
    }

    fn annotation(&self) -> Option<AdmissionAnnotation> {
        serde_json::from_str(self.annotation_text()?).ok()
    }
}

fn set_annotation(value: impl Into<Value>) -> FieldEdit {
    FieldEdit::new(&["metadata", "annotations", ADMISSION_ANNOTATION], value)
}

fn admitted_pod_set<'a>(assignment: &PodSetAssignment, objects: &'a Objects) -> AdmittedPodSet<'a> {
    let names: BTreeSet<_> = assignment.usage.iter().map(|(flavor_resource, _)| &flavor_resource.flavor).collect();
    let flavors = names.into_iter().filter_map(|name| objects.flavor(name)).map(|flavor| &**flavor).collect();
    AdmittedPodSet { count: assignment.count, flavors }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        kube::schedule::job::fixtures::{managed, new_job, objects, patched, started_job, workload},
        model::Phase,
    };

    fn start(job: &Value) -> Value {
        patched(job, &managed(job).start_patch(&workload(Phase::Admitted), &objects()))
    }

    fn restore(job: &Value) -> Value {
        patched(job, &managed(job).restore_patch())
    }

    fn with_pod_spec(job: &Value, pod_spec: Value) -> Value {
        patched(job, &json!({"spec": {"template": {"spec": pod_spec}}}))
    }

    #[test]
    fn a_start_adds_the_flavors_node_labels_and_tolerations_to_the_jobs_own() {
        let job = with_pod_spec(&new_job(), json!({"nodeSelector": {"zone": "a"}, "tolerations": [{"key": "own"}]}));
        let started = start(&job);
        let pod_spec = &started["spec"]["template"]["spec"];
        assert_eq!(pod_spec["nodeSelector"], json!({"zone": "a", "gpu": "a100"}));
        let tolerated: Vec<_> = pod_spec["tolerations"].as_array().unwrap().iter().map(|item| &item["key"]).collect();
        assert_eq!(tolerated, ["own", "reserved"]);
        assert_eq!(started["spec"]["suspend"], false);
    }

    #[test]
    fn a_restore_undoes_a_start_with_partial_admission() {
        let job = patched(&new_job(), &json!({"spec": {"parallelism": 9}}));
        let job = with_pod_spec(&job, json!({"nodeSelector": {"zone": "a"}}));
        let started = start(&job);
        assert_eq!(started["spec"]["parallelism"], 4);
        assert!(managed(&started).needs_restoring());
        assert_eq!(restore(&started)["spec"], job["spec"]);
        assert!(!managed(&restore(&started)).needs_restoring());
    }

    #[test]
    fn a_restore_keeps_what_the_owner_has_changed_since_the_start() {
        let started = start(&patched(&new_job(), &json!({"spec": {"parallelism": 9}})));
        let scaled = patched(&started, &json!({"spec": {"parallelism": 2}}));
        assert_eq!(restore(&scaled)["spec"]["parallelism"], 2);
    }

    #[test]
    fn the_annotation_of_a_job_that_is_already_running_stays_readable() {
        let annotation = format!(
            r#"{{"workload":"{}","attempt":1,"edits":[[{{"path":["spec","parallelism"],"value":4}},9]]}}"#,
            workload(Phase::Admitted).submission.uid
        );
        let job = patched(&new_job(), &json!({"metadata": {"annotations": {ADMISSION_ANNOTATION: annotation}}}));
        assert!(managed(&job).matches_admission(&workload(Phase::Admitted)));
        assert_eq!(restore(&job)["spec"]["parallelism"], 9);
    }

    #[test]
    fn a_job_that_has_started_must_have_its_start_time_cleared() {
        assert_eq!(managed(&new_job()).unlock_patch(), None);
        let job = patched(&new_job(), &json!({"status": {"startTime": "2026-01-05T09:00:00Z"}}));
        assert!(managed(&job).needs_restoring());
        assert_eq!(managed(&job).unlock_patch(), Some(json!({"status": {"startTime": null}})));
    }

    #[test]
    fn every_patch_of_the_spec_names_the_resource_version_that_was_read() {
        let job = started_job();
        let job = managed(&job);
        assert_eq!(job.suspend_patch(), json!({"spec": {"suspend": true}, "metadata": {"resourceVersion": "17"}}));
        for patch in [job.start_patch(&workload(Phase::Admitted), &objects()), job.restore_patch()] {
            assert_eq!(patch["metadata"]["resourceVersion"], "17");
        }
    }
}
