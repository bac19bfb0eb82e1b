//! Makes the submission of a workload from a job.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    QUEUE_LABEL,
    kind::JobPodSet,
    pod_defaults::PodDefaults,
    reference::{JOB_UID_LABEL, JobRef},
};
use crate::model::{
    LabelKey, LabelValue, PodSet, Submission,
    parse::{DocumentNode, Field, PodTemplate, read_document, read_labels},
};

const PRIORITY_CLASS_LABEL: &str = "kueue.x-k8s.io/priority-class";

/// Returns the submission for a job with these pod sets, with a nil uid, or else what is wrong with the job.
pub(super) fn for_job(job: &Value, pod_sets: &[JobPodSet], defaults: &PodDefaults) -> Result<Submission, String> {
    let job_ref = JobRef::of_object(job);
    let pod_specs: Vec<Value> =
        pod_sets.iter().map(|pod_set| defaults.apply(&job_ref.namespace, pod_set.pod_spec.clone())).collect();
    let pod_priority = pod_specs.first().and_then(|pod_spec| defaults.priority(pod_spec));
    let document = json!({"metadata": {"labels": job["metadata"]["labels"]}, "pods": pod_specs});
    read_document(&DocumentNode::from(&document), |root| read(&root, &job_ref, pod_sets, pod_priority))
        .map(|checked| checked.value)
        .map_err(|problems| problems.to_string())
}

/// Reads a document that holds the job's labels, and under `pods` the pod spec of each pod set.
fn read(root: &Field<'_>, job: &JobRef, pod_sets: &[JobPodSet], pod_priority: Option<i32>) -> Option<Submission> {
    let pod_specs = root.below(&["pods"])?.items(0, usize::MAX);
    let pod_sets: Arc<[PodSet]> =
        pod_sets.iter().zip(&pod_specs).map(|(pod_set, spec)| read_pod_set(pod_set, spec)).collect::<Option<_>>()?;
    let label = |key| root.below(&["metadata", "labels", key]);
    let priority_class_name = label(PRIORITY_CLASS_LABEL).and_then(|field| field.parse());
    let mut labels = read_labels(root);
    labels.insert(LabelKey::trusted(JOB_UID_LABEL), LabelValue::trusted(&*job.uid));
    Some(Submission {
        priority: if priority_class_name.is_some() { None } else { pod_priority },
        priority_class_name,
        labels,
        owner: format!("{}/{}", job.kind, job.name).parse().ok(),
        // See `Submission::is_from_kubernetes`.
        grace_period: None,
        ..Submission::plain(job.workload_key()?, Uuid::nil(), label(QUEUE_LABEL)?.parse()?, pod_sets)
    })
}

fn read_pod_set(pod_set: &JobPodSet, pod_spec: &Field<'_>) -> Option<PodSet> {
    let PodTemplate { requests, placement } = PodTemplate::read(pod_spec);
    let name = pod_set.name.parse().ok()?;
    Some(PodSet { name, count: pod_set.count, min_count: pod_set.min_count, requests, placement })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        kube::{
            client::ApiKind,
            schedule::job::fixtures::{managed, new_job, patched},
        },
        model::DEFAULT_GRACE_PERIOD,
    };

    #[test]
    fn a_workload_leads_back_to_its_job_unless_it_came_through_the_api() {
        let job = new_job();
        let submission = managed(&job).submission(&PodDefaults::default()).unwrap();
        assert_eq!(submission.key.to_string(), "vision/job-train-0a1b2");
        assert_eq!(JobRef::of_workload(&submission), Some(JobRef::of_object(&job)));
        assert_eq!(JobRef::of_workload(&Submission { grace_period: Some(DEFAULT_GRACE_PERIOD), ..submission }), None);
    }

    #[test]
    fn the_priority_class_label_overrides_the_priority_of_the_pods() {
        let mut defaults = PodDefaults::default();
        defaults
            .insert(ApiKind::PriorityClass, json!({"metadata": {"name": "low"}, "value": 7, "globalDefault": true}));
        assert_eq!(managed(&new_job()).submission(&defaults).unwrap().priority, Some(7));

        let job = patched(&new_job(), &json!({"metadata": {"labels": {PRIORITY_CLASS_LABEL: "urgent"}}}));
        let submission = managed(&job).submission(&defaults).unwrap();
        assert_eq!(submission.priority, None);
        assert_eq!(submission.priority_class_name.unwrap().as_str(), "urgent");
    }
}
