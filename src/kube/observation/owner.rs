//! The jobs that own a Workload, and the labels that the Workload inherits from them.

use super::MAX_ITEMS;
use crate::model::{
    LabelKey, Labels, OWNER_KIND_LABEL, OWNER_NAME_LABEL,
    parse::{Field, read_labels},
};

/// How many owners above a Workload are followed. A Deployment is the third.
const MAX_OWNERS: usize = 5;
/// The annotation that names a Workload's job where the job's pods own the Workload too.
const JOB_NAME: &str = "kueue.x-k8s.io/job-owner-name";

/// One item of `metadata.ownerReferences`.
#[derive(Debug, Clone)]
pub(crate) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl OwnerReference {
    /// A Workload's controller, or else the owner that Kueue names as its job, or else its first owner.
    pub(super) fn of_workload(workload: &Field<'_>) -> Option<Self> {
        let references = references(workload);
        let job_name = workload.peek(&["metadata", "annotations", JOB_NAME]);
        let named = || references.iter().find(|reference| reference.peek(&["name"]) == job_name);
        Self::read(references.iter().find(|reference| is_controller(reference)).or_else(named).or(references.first())?)
    }

    fn read(reference: &Field<'_>) -> Option<Self> {
        let text = |key| reference.peek(&[key]).map(String::from);
        Some(Self {
            api_version: text("apiVersion").unwrap_or_default(),
            kind: text("kind")?,
            name: text("name")?,
            uid: text("uid").unwrap_or_default(),
        })
    }
}

fn references<'a>(object: &Field<'a>) -> Vec<Field<'a>> {
    object.below(&["metadata", "ownerReferences"]).map(|list| list.items(0, MAX_ITEMS)).unwrap_or_default()
}

fn is_controller(reference: &Field<'_>) -> bool {
    reference.peek(&["controller"]) == Some("true")
}

/// What counts of an object, of any kind, that owns a Workload or owns such an owner.
#[derive(Debug, Clone)]
pub(crate) struct OwnerMetadata {
    labels: Labels,
    controller: Option<OwnerReference>,
}

impl OwnerMetadata {
    /// Reads the metadata of an object.
    pub fn read(object: &Field<'_>) -> Self {
        let controller = references(object).into_iter().find(is_controller);
        Self { labels: read_labels(object), controller: controller.as_ref().and_then(OwnerReference::read) }
    }
}

/// A walk from a Workload up through its owners. The caller looks up each owner that `next_owner` names.
pub(crate) struct OwnerWalk {
    labels: Labels,
    outermost: OwnerReference,
    owners_left: usize,
}

impl OwnerWalk {
    /// Begins with a Workload's own labels and its owner.
    pub fn new(labels: Labels, owner: OwnerReference) -> Self {
        Self { labels, outermost: owner, owners_left: MAX_OWNERS }
    }

    /// The owner whose metadata is needed, unless the walk is over.
    pub fn next_owner(&self) -> Option<&OwnerReference> {
        (self.owners_left > 0).then_some(&self.outermost)
    }

    /// Takes that owner's metadata, or `None` if it cannot be had. Of two labels with one key, the nearer counts.
    pub fn visit(&mut self, metadata: Option<OwnerMetadata>) {
        let controller = metadata.and_then(|OwnerMetadata { mut labels, controller }| {
            labels.append(&mut self.labels);
            self.labels = labels;
            controller
        });
        self.owners_left = if controller.is_some() { self.owners_left.saturating_sub(1) } else { 0 };
        if let Some(controller) = controller {
            self.outermost = controller;
        }
    }

    /// All the labels, with two that name the outermost owner. A name that is too long for a label is left out.
    pub fn into_labels(mut self) -> Labels {
        for (key, value) in [(OWNER_KIND_LABEL, &self.outermost.kind), (OWNER_NAME_LABEL, &self.outermost.name)] {
            match value.parse() {
                Ok(value) => self.labels.insert(LabelKey::trusted(key), value),
                Err(_) => self.labels.remove(key),
            };
        }
        self.labels
    }
}
