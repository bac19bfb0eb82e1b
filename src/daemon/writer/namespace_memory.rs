//! The limit on the memory that the live workloads of one namespace take.

use std::collections::HashMap;

use smol_str::SmolStr;

use crate::{
    daemon::WriteError,
    model::{Labels, PodSet, Requirement, Submission},
    state::State,
};

/// What a workload takes without its lists. The figures are fixed, so that the limit means the same in every build.
const WORKLOAD_BYTES: u64 = 256;
/// What an item of a list or a map takes without its text.
const ITEM_BYTES: u64 = 64;

/// How many bytes the submissions of each namespace's live workloads take.
pub(super) struct NamespaceMemory {
    max_mib: u32,
    /// A namespace without live workloads has no entry.
    bytes: HashMap<SmolStr, u64>,
}

impl NamespaceMemory {
    /// Counts the workloads of a state. A namespace that is already over the limit keeps them.
    pub fn of(state: &State, max_mib: u32) -> Self {
        let mut memory = Self { max_mib, bytes: HashMap::new() };
        for workload in state.workloads().iter() {
            memory.add(&workload.submission);
        }
        memory
    }

    /// Refuses a new workload that its namespace has no room for.
    pub fn check(&self, submission: &Submission) -> Result<(), WriteError> {
        let namespace = submission.key.namespace();
        if self.bytes.get(namespace).unwrap_or(&0) + submission_bytes(submission) > u64::from(self.max_mib) << 20 {
            return Err(WriteError::NamespaceFull { namespace: namespace.into(), max_mib: self.max_mib });
        }
        Ok(())
    }

    /// Counts a workload that has become live.
    pub fn add(&mut self, submission: &Submission) {
        *self.bytes.entry(submission.key.namespace().into()).or_default() += submission_bytes(submission);
    }

    /// Gives back what a finished workload took.
    pub fn remove(&mut self, submission: &Submission) {
        let namespace = submission.key.namespace();
        let Some(bytes) = self.bytes.get_mut(namespace) else { return };
        *bytes = bytes.saturating_sub(submission_bytes(submission));
        if *bytes == 0 {
            self.bytes.remove(namespace);
        }
    }
}

fn submission_bytes(submission: &Submission) -> u64 {
    let Submission { key, queue, priority_class_name, owner, labels, pod_sets, .. } = submission;
    let names = key.as_str().len()
        + queue.as_str().len()
        + priority_class_name.as_ref().map_or(0, |name| name.as_str().len())
        + owner.as_ref().map_or(0, |owner| owner.as_str().len());
    WORKLOAD_BYTES + names as u64 + label_bytes(labels) + pod_sets.iter().map(pod_set_bytes).sum::<u64>()
}

fn pod_set_bytes(PodSet { name, requests, placement, .. }: &PodSet) -> u64 {
    let requests = requests.iter().map(|(resource, _)| item_bytes(&[resource.as_str()]));
    let tolerations = placement
        .tolerations
        .iter()
        .map(|toleration| item_bytes(&[toleration.key.as_ref().map_or("", |key| key.as_str()), &toleration.value]));
    let terms = placement.affinity.iter().flat_map(|affinity| &affinity.node_affinity.required.node_selector_terms);
    let terms = terms.map(|term| ITEM_BYTES + term.match_expressions.iter().map(requirement_bytes).sum::<u64>());
    let lists: u64 = requests.chain(tolerations).chain(terms).sum();
    item_bytes(&[name.as_str()]) + label_bytes(&placement.node_selector) + lists
}

fn requirement_bytes(Requirement { key, values, .. }: &Requirement) -> u64 {
    item_bytes(&[key.as_str()]) + values.iter().map(|value| item_bytes(&[value])).sum::<u64>()
}

fn label_bytes(labels: &Labels) -> u64 {
    labels.iter().map(|(key, value)| item_bytes(&[key.as_str(), value.as_str()])).sum()
}

fn item_bytes(texts: &[&str]) -> u64 {
    ITEM_BYTES + texts.iter().map(|text| text.len() as u64).sum::<u64>()
}
