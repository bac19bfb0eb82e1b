//! A job of any kind: the workload that it asks for, and the patches that start, stop and restore it.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    defaults::PodDefaults,
    kind::{Assignment, Edit, JobKind, Pods, Progress},
};
use crate::{
    model::{
        LabelKey, LabelValue, Objects, PodSet, PodSetAssignment, Submission, WorkloadKey,
        parse::{Field, PodTemplate, read_labels, read_one},
    },
    state::Workload,
};

pub(super) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";
const MARK: &str = "fairlog/admission";

/// Which job a workload stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Identity {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Identity {
    pub fn of_object(object: &Value) -> Self {
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|key| object["metadata"][key].as_str().unwrap_or_default().into());
        Self { kind: object["kind"].as_str().unwrap_or_default().into(), namespace, name, uid }
    }

    /// The API's clients cannot do without a grace period, so none of theirs passes for a job's.
    pub fn of_workload(submission: &Submission) -> Option<Self> {
        let uid = submission.labels.get(JOB_UID_LABEL).filter(|_| submission.grace_period.is_none())?;
        let (kind, name) = submission.owner.as_ref()?.as_str().split_once('/')?;
        Some(Self {
            kind: kind.into(),
            namespace: submission.key.namespace().into(),
            name: name.into(),
            uid: uid.to_string(),
        })
    }

    /// Some of the uid tells a job from an earlier one of its name, whose pods may still be ending.
    pub fn key(&self) -> Option<WorkloadKey> {
        let (name, uid): (String, String) = (self.name.chars().take(200).collect(), self.uid.chars().take(5).collect());
        format!("{}/{}-{name}-{uid}", self.namespace, self.kind.to_lowercase()).parse().ok()
    }
}

/// On a job that fairlog has started: under which admission, and how to undo it.
#[derive(Serialize, Deserialize)]
struct Mark {
    workload: Uuid,
    attempt: u32,
    /// Each with the value before it.
    edits: Vec<(Edit, Value)>,
}

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub kind: &'a dyn JobKind,
    pub object: &'a Value,
}

impl Job<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.object["metadata"]["labels"][key].as_str()
    }

    pub fn is_labelled(&self) -> bool {
        self.label(QUEUE_LABEL).is_some()
    }

    pub fn progress(&self) -> Progress {
        self.kind.progress(self.object)
    }

    pub fn is_being_deleted(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    fn marked(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][MARK].as_str()
    }

    fn mark(&self) -> Option<Mark> {
        serde_json::from_str(self.marked()?).ok()
    }

    /// Whether it bears the traces of a run.
    pub fn has_run(&self) -> bool {
        self.marked().is_some() || self.kind.unlock(self.object).is_some()
    }

    /// Whether it was started under this very admission, and asks for no more than that.
    pub fn runs_under(&self, workload: &Workload) -> bool {
        let (mark, pod_sets) = (self.mark(), self.kind.pod_sets(self.object));
        let covers = |granted: &[PodSetAssignment]| {
            granted.len() == pod_sets.len()
                && granted.iter().zip(&pod_sets).all(|(granted, pods)| pods.count <= granted.count)
        };
        mark.is_some_and(|mark| (mark.workload, mark.attempt) == (workload.submission.uid, workload.attempt))
            && self.label(QUEUE_LABEL) == Some(workload.submission.queue.as_str())
            && workload.held().is_some_and(|admission| covers(&admission.pod_sets))
    }

    /// With a nil uid. It must not have the traces of a run.
    pub fn submission(&self, defaults: &PodDefaults) -> Result<Submission, String> {
        let (identity, pod_sets) = (Identity::of_object(self.object), self.kind.pod_sets(self.object));
        let specs: Vec<Value> =
            pod_sets.iter().map(|pods| defaults.filled_in(&identity.namespace, pods.spec.clone())).collect();
        let read = |root: Field<'_>| {
            let pod_set = |(pods, spec): (&Pods, Field<'_>)| {
                let PodTemplate { requests, placement } = PodTemplate::read(&spec);
                Some(PodSet {
                    name: pods.name.parse().ok()?,
                    count: pods.count,
                    min_count: pods.min_count,
                    requests,
                    placement,
                })
            };
            let read: Arc<[PodSet]> =
                pod_sets.iter().zip(root.below(&["pods"])?.items(0, usize::MAX)).map(pod_set).collect::<Option<_>>()?;
            let label = |key| root.below(&["metadata", "labels", key]);
            let priority_class_name = label(PRIORITY_LABEL).and_then(|field| field.parse());
            let mut labels = read_labels(&root);
            labels.insert(LabelKey::trusted(JOB_UID_LABEL), LabelValue::trusted(&*identity.uid));
            Some(Submission {
                priority: specs
                    .first()
                    .filter(|_| priority_class_name.is_none())
                    .and_then(|spec| defaults.priority(spec)),
                priority_class_name,
                labels,
                owner: format!("{}/{}", identity.kind, identity.name).parse().ok(),
                grace_period: None,
                ..Submission::plain(identity.key()?, Uuid::nil(), label(QUEUE_LABEL)?.parse()?, read)
            })
        };
        let text = json!({"metadata": {"labels": self.object["metadata"]["labels"]}, "pods": specs}).to_string();
        read_one(&text, read).map(|read| read.value).map_err(|problems| problems.to_string().replace("line 1: ", ""))
    }

    pub fn start(&self, workload: &Workload, objects: &Objects) -> Value {
        let assignment = |granted: &PodSetAssignment| {
            let names: BTreeSet<_> = granted.usage.iter().map(|(flavor_resource, _)| &flavor_resource.flavor).collect();
            Assignment {
                count: granted.count,
                flavors: names.into_iter().filter_map(|name| Some(&**objects.flavor(name)?)).collect(),
            }
        };
        let assignments: Vec<_> =
            workload.held().iter().flat_map(|admission| &admission.pod_sets).map(assignment).collect();
        let edits = self.kind.assign(self.object, &assignments);
        let undo = edits.iter().map(|edit| (edit.clone(), edit.found_in(self.object).clone())).collect();
        let mark =
            json!(Mark { workload: workload.submission.uid, attempt: workload.attempt, edits: undo }).to_string();
        self.patch(edits.into_iter().chain([Edit::new(&["metadata", "annotations", MARK], mark)]), false)
    }

    pub fn stop(&self) -> Value {
        self.patch([], true)
    }

    /// What its owner has changed since the start stays.
    pub fn restore(&self) -> Value {
        let mark = self.mark();
        let edits =
            mark.into_iter().flat_map(|mark| mark.edits).filter(|(edit, _)| *edit.found_in(self.object) == edit.value);
        let undo = edits.map(|(edit, value)| Edit { value, ..edit });
        self.patch(undo.chain([Edit::new(&["metadata", "annotations", MARK], Value::Null)]), true)
    }

    /// It fails if the job has changed since it was read.
    fn patch(&self, edits: impl IntoIterator<Item = Edit>, suspended: bool) -> Value {
        let version = Edit::new(&["metadata", "resourceVersion"], self.object["metadata"]["resourceVersion"].clone());
        Edit::merged(edits.into_iter().chain([self.kind.set_suspended(suspended), version]))
    }
}
