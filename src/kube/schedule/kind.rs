//! All that the controller needs to know about a kind of job.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    kube::cluster::Source,
    model::{FlavorSpec, Outcome},
};

pub(super) trait JobKind: Send + Sync {
    fn source(&self) -> Source;

    fn pod_sets(&self, job: &Value) -> Vec<Pods>;

    fn progress(&self, job: &Value) -> Progress;

    fn set_suspended(&self, suspended: bool) -> Edit;

    /// What makes a job's pods match an admission, given in the order of its pod sets.
    fn assign(&self, job: &Value, assignments: &[Assignment<'_>]) -> Vec<Edit>;

    /// A patch of its status, if one must come before its template can be changed.
    fn unlock(&self, job: &Value) -> Option<Value>;

    /// A label selector for its pods. The job may be gone.
    fn pod_selector(&self, uid: &str, job: Option<&Value>) -> String;
}

pub(super) struct Pods {
    pub name: String,
    pub count: u32,
    pub min_count: Option<u32>,
    /// A pod's `spec`.
    pub spec: Value,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    pub suspended: bool,
    /// By its own status, which can lag.
    pub has_pods: bool,
    pub outcome: Option<Outcome>,
}

pub(super) struct Assignment<'a> {
    pub count: u32,
    pub flavors: Vec<&'a FlavorSpec>,
}

/// A new value for one field. `null` removes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    pub path: Vec<String>,
    pub value: Value,
}

impl Edit {
    pub fn new(path: &[&str], value: impl Into<Value>) -> Self {
        Self { path: path.iter().map(|key| (*key).into()).collect(), value: value.into() }
    }

    pub fn found_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.path.iter().fold(object, |value, key| &value[key])
    }

    /// As one JSON merge patch. A later edit wins.
    pub fn merged(edits: impl IntoIterator<Item = Self>) -> Value {
        let mut patch = Value::Null;
        for Self { path, value } in edits {
            let place = path.iter().fold(&mut patch, |place, key| {
                if !place.is_object() {
                    *place = Value::Null;
                }
                &mut place[key]
            });
            *place = value;
        }
        patch
    }
}
