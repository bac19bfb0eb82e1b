//! What is particular to a `batch/v1` Job. `docs/kubernetes.md` lists what this relies on.

use serde_json::{Value, json};

use super::kind::{Assignment, Edit, JobKind, Pods, Progress};
use crate::{kube::cluster::Source, model::Outcome};

const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";

pub(super) struct BatchJob;

fn count(job: &Value) -> u32 {
    let [parallelism, completions] = ["parallelism", "completions"].map(|key| job["spec"][key].as_u64());
    parallelism.unwrap_or(1).min(completions.unwrap_or(u64::MAX)).try_into().unwrap_or(u32::MAX)
}

impl JobKind for BatchJob {
    fn source(&self) -> Source {
        Source::v1("batch", "Job", "jobs")
    }

    fn pod_sets(&self, job: &Value) -> Vec<Pods> {
        let min_count = job["metadata"]["annotations"][MIN_PARALLELISM].as_str().and_then(|text| text.parse().ok());
        let min_count = min_count.filter(|min| (1..count(job)).contains(min));
        vec![Pods { name: "main".into(), count: count(job), min_count, spec: job["spec"]["template"]["spec"].clone() }]
    }

    fn progress(&self, job: &Value) -> Progress {
        let ending = |condition: &Value| match condition["type"].as_str().filter(|_| condition["status"] == "True")? {
            "Complete" => Some(Outcome::Succeeded),
            "Failed" => Some(Outcome::Failed),
            _ => None,
        };
        Progress {
            suspended: job["spec"]["suspend"] == true,
            has_pods: ["active", "terminating"].iter().any(|key| job["status"][key].as_u64() > Some(0)),
            outcome: job["status"]["conditions"].as_array().into_iter().flatten().find_map(ending),
        }
    }

    fn set_suspended(&self, suspended: bool) -> Edit {
        Edit::new(&["spec", "suspend"], suspended)
    }

    fn assign(&self, job: &Value, assignments: &[Assignment<'_>]) -> Vec<Edit> {
        let Some(Assignment { count: granted, flavors }) = assignments.first() else { return Vec::new() };
        let labels = flavors.iter().flat_map(|flavor| &flavor.node_labels);
        let labels = labels
            .map(|(key, value)| Edit::new(&["spec", "template", "spec", "nodeSelector", key.as_str()], value.as_str()));
        let mut tolerations = job["spec"]["template"]["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
        for toleration in flavors.iter().flat_map(|flavor| &flavor.tolerations).map(|it| json!(it)) {
            if !tolerations.contains(&toleration) {
                tolerations.push(toleration);
            }
        }
        let tolerations =
            (!tolerations.is_empty()).then(|| Edit::new(&["spec", "template", "spec", "tolerations"], tolerations));
        let fewer = (*granted < count(job)).then(|| Edit::new(&["spec", "parallelism"], *granted));
        labels.chain(tolerations).chain(fewer).collect()
    }

    fn unlock(&self, job: &Value) -> Option<Value> {
        job["status"]["startTime"].is_string().then(|| json!({"status": {"startTime": null}}))
    }

    fn pod_selector(&self, uid: &str, job: Option<&Value>) -> String {
        let own =
            job.and_then(|job| job["spec"]["selector"]["matchLabels"].as_object()).filter(|labels| !labels.is_empty());
        let term = |(key, value): (&String, &Value)| format!("{key}={}", value.as_str().unwrap_or_default());
        own.map_or_else(
            || format!("batch.kubernetes.io/controller-uid={uid}"),
            |labels| labels.iter().map(term).collect::<Vec<_>>().join(","),
        )
    }
}
