//! Reads the objects and Workloads that a cluster holds into fairlog's model.
//!
//! They are already in force on the cluster, so a field that cannot be read is named and left out, not refused.

mod conditions;
mod owner;
mod past;
mod workload;

use std::{collections::BTreeSet, sync::Arc};

pub(super) use conditions::{EvictionCause, KueueEviction};
use kube::{ResourceExt, api::DynamicObject};
pub(super) use owner::{OwnerMetadata, OwnerReference, OwnerWalk};
pub(super) use past::{ClusterPast, DecisionKind, EVENT_DELAY, JobEnd, PastDecision};
use serde_json::Value;
pub(super) use workload::{KueueWorkload, PodRequests};

use super::client::FromApiObject;
use crate::model::{
    Actor, Kind, Labels, Object, Time,
    parse::{DocumentNode, Field, Manifests, OPERATIONAL_FIELDS, Problem, ProblemReport, documents},
};

/// The key under which Kueue's ConfigMap holds the Configuration.
pub(super) const CONFIGURATION_KEY: &str = "controller_manager_config.yaml";
/// The most items that are read of any list in an object.
const MAX_ITEMS: usize = 1000;

/// One object or Workload, as the cluster showed it at one moment.
#[derive(Debug, Clone)]
pub(super) struct Observation {
    pub resource: ObservedResource,
    pub created: Option<Time>,
    /// The fields that were left out, such as `ResourceFlavor spec.topologyName`.
    pub not_modelled: Vec<String>,
    /// The whole object, if it came from an API server.
    pub raw: Option<Arc<Value>>,
}

/// What an observation is of.
#[derive(Debug, Clone)]
pub(super) enum ObservedResource {
    Object(ObservedObject),
    Workload(Box<KueueWorkload>),
}

/// A queue, a flavor or another object that describes quota, with its metadata from the cluster.
#[derive(Debug, Clone)]
pub(super) struct ObservedObject {
    pub object: Object,
    pub uid: Option<String>,
    pub last_write: Option<LastWrite>,
}

/// The last write to anything but an object's status.
#[derive(Debug, Clone)]
pub(super) struct LastWrite {
    pub time: Time,
    /// The field manager, which is a program's own name for itself. It does not tell who ran the program.
    pub manager: Actor,
}

/// An object that cannot be read, in words that name it and say why.
#[derive(Debug)]
pub(super) struct Unreadable(pub String);

impl FromApiObject for Result<Observation, Unreadable> {
    fn from_api_object(mut object: DynamicObject) -> Option<Self> {
        // They are half of a Workload, and only those of other objects are read.
        if object.types.as_ref().is_some_and(|types| types.kind == "Workload") {
            object.metadata.managed_fields = None;
        }
        match serde_json::to_value(&object) {
            Ok(raw) => Observation::try_of_raw(raw).transpose(),
            Err(error) => Some(Err(Unreadable(format!("{}, which cannot be read: {error}", object.name_any())))),
        }
    }
}

impl Observation {
    /// Reads an object that came from an API server, and keeps it. It warns of one that cannot be read.
    pub fn of_raw(raw: Value) -> Option<Self> {
        Self::try_of_raw(raw).inspect_err(|Unreadable(what)| tracing::warn!("skipped {what}")).ok()?
    }

    fn try_of_raw(raw: Value) -> Result<Option<Self>, Unreadable> {
        let node = DocumentNode::from(&raw);
        match Self::read(&node) {
            Ok(observation) => Ok(observation.map(|observation| Self { raw: Some(Arc::new(raw)), ..observation })),
            Err(problems) => Err(Unreadable::new(&node, &problems)),
        }
    }

    /// The observed Workload, if one was observed.
    pub fn as_workload(&self) -> Option<&KueueWorkload> {
        match &self.resource {
            ObservedResource::Workload(workload) => Some(workload),
            ObservedResource::Object(_) => None,
        }
    }

    /// Gives an observed Workload the labels of its owners, also in `raw`, so that reading that again keeps them.
    pub fn add_labels(&mut self, labels: &Labels) {
        let ObservedResource::Workload(workload) = &mut self.resource else { return };
        workload.add_labels(labels);
        if let Some(raw) = &mut self.raw
            && let Some(Value::Object(metadata)) = Arc::make_mut(raw).get_mut("metadata")
        {
            metadata.insert("labels".into(), serde_json::json!(workload.submission.labels));
        }
    }

    /// Reads a Kubernetes object. Returns `None` for a kind that says nothing about quota.
    pub fn read(node: &DocumentNode) -> Result<Option<Self>, Vec<Problem>> {
        let report = ProblemReport::default();
        let root = Field::root(node, &report);
        let mut kind = root.peek(&["kind"]).unwrap_or_default();
        let mut manifests = Manifests::default();
        let resource = if kind == "Workload" {
            read_workload(&root)
        } else if kind == "ConfigMap"
            && let Some(text) = root.peek(&["data", CONFIGURATION_KEY])
        {
            kind = Kind::Configuration.as_str();
            for node in &documents(text).map_err(|problem| vec![problem])? {
                manifests.read(Field::root(node, &report));
            }
            last_object(manifests, &root)
        } else if kind.parse::<Kind>().is_ok() {
            manifests.read(root.clone());
            last_object(manifests, &root)
        } else {
            return Ok(None);
        };
        let problems = report.take_problems();
        let Some(resource) = resource else { return Err(problems) };
        let created = time_at(&root, &["metadata", "creationTimestamp"]);
        Ok(Some(Self { resource, created, not_modelled: fields_not_modelled(kind, problems), raw: None }))
    }

    /// Whether this is an observation of a Workload.
    pub fn is_workload(&self) -> bool {
        matches!(self.resource, ObservedResource::Workload(_))
    }

    /// The observed object, unless a Workload was observed.
    pub fn as_object(&self) -> Option<&ObservedObject> {
        match &self.resource {
            ObservedResource::Object(object) => Some(object),
            ObservedResource::Workload(_) => None,
        }
    }

    /// The latest time that the object or Workload mentions.
    pub fn latest_time(&self) -> Option<Time> {
        match &self.resource {
            ObservedResource::Object(object) => self.created.max(object.last_write.as_ref().map(|write| write.time)),
            ObservedResource::Workload(workload) => Some(workload.latest_time()),
        }
    }
}

impl Unreadable {
    /// Names an object, with the first of its problems.
    pub fn new(object: &DocumentNode, problems: &[Problem]) -> Self {
        let report = ProblemReport::default();
        let root = Field::root(object, &report);
        let paths: [&[&str]; 3] = [&["kind"], &["metadata", "namespace"], &["metadata", "name"]];
        let name = paths.iter().filter_map(|path| root.peek(path)).collect::<Vec<_>>().join("/");
        let why = problems.first().map(|problem| format!(": {}", problem.message)).unwrap_or_default();
        Self(conditions::shortened(&format!("{name}, which cannot be read{why}")).to_string())
    }
}

/// The timestamp at a path below a field, if there is a valid one.
pub(super) fn time_at(field: &Field<'_>, path: &[&str]) -> Option<Time> {
    field.peek(path)?.parse().ok()
}

/// The count under a key of a field, if there is a valid one.
fn count_at(field: &Field<'_>, key: &str) -> Option<u32> {
    field.below(&[key])?.integer(0, i32::MAX as u32)
}

fn read_workload(root: &Field<'_>) -> Option<ObservedResource> {
    let namespace = root.peek(&["metadata", "namespace"]).unwrap_or_default();
    let name = root.peek(&["metadata", "name"]).unwrap_or_default();
    let workload = KueueWorkload::read(&root.clone().of_object(&format!("Workload/{namespace}/{name}")))?;
    Some(ObservedResource::Workload(Box::new(workload)))
}

/// The last object of `manifests`, with the metadata of `root`. For a Configuration, `root` is its ConfigMap.
fn last_object(manifests: Manifests, root: &Field<'_>) -> Option<ObservedResource> {
    Some(ObservedResource::Object(ObservedObject {
        object: manifests.into_objects().pop()?,
        uid: root.peek(&["metadata", "uid"]).map(String::from),
        last_write: last_write(root),
    }))
}

/// Names the fields that had problems, except those that cannot affect scheduling.
fn fields_not_modelled(kind: &str, problems: Vec<Problem>) -> Vec<String> {
    problems
        .into_iter()
        .filter_map(|problem| problem.field)
        .filter(|field| !field.starts_with("metadata") && !OPERATIONAL_FIELDS.contains(&&**field))
        .map(|field| format!("{kind} {}", without_indexes(&field)))
        .collect()
}

/// Turns `spec.podSets[0].name` into `spec.podSets.name`.
fn without_indexes(path: &str) -> String {
    path.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

fn last_write(object: &Field<'_>) -> Option<LastWrite> {
    let entries = object.below(&["metadata", "managedFields"])?.items(0, MAX_ITEMS);
    let writes: BTreeSet<(Time, &str)> = entries
        .iter()
        .filter(|entry| manages_more_than_status(entry))
        .filter_map(|entry| Some((time_at(entry, &["time"])?, entry.peek(&["manager"])?)))
        .collect();
    // Times are whole seconds, so several managers may have written last.
    let &(time, _) = writes.last()?;
    let managers: Vec<&str> = writes.range((time, "")..).map(|(_, manager)| *manager).collect();
    let manager = format!("field manager {}", managers.join(" or ")).parse().ok()?;
    Some(LastWrite { time, manager })
}

/// Whether an entry of `managedFields` covers any field that fairlog reads.
fn manages_more_than_status(entry: &Field<'_>) -> bool {
    const PATHS: [&[&str]; 4] = [&["f:spec"], &["f:data"], &["f:value"], &["f:metadata", "f:labels"]];
    entry.below(&["fieldsV1"]).is_some_and(|fields| PATHS.iter().any(|path| fields.below(path).is_some()))
}
