//! The flavors that a queue can offer to a workload. Names and labels are resolved once for a whole equivalence class,
//! so that judging it in each cycle is only arithmetic.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use crate::{
    model::{
        Amount, FlavorName, FlavorResource, FlavorSpec, LabelKey, Objects, Placement, PodSet, ResourceGroup,
        ResourceName, TaintEffect, Time,
    },
    state::{
        policy::SchedulingPolicy,
        tree::{CellId, QuotaNode, QuotaNodeId, QuotaTree},
    },
};

/// The options of each of a workload's pod sets. A cycle reads those of every queue, so the usual case of one pod set
/// and one flavor lies in one piece of memory.
#[derive(Debug)]
pub struct FlavorOptions(pub SmallVec<[PodSetOptions; 1]>);

/// What a queue can offer to one pod set.
#[derive(Debug)]
pub struct PodSetOptions {
    /// A resource that the pod set asks for, and that the queue does not cover (rule F2).
    pub uncovered: Option<ResourceName>,
    /// The fewest pods with which the pod set can run.
    pub(crate) min_count: u32,
    /// The queue's resource groups that the pod set touches. It needs one flavor of each (rule F3).
    pub groups: SmallVec<[ResourceGroupOptions; 1]>,
}

/// What one resource group can offer to one pod set.
#[derive(Debug)]
pub struct ResourceGroupOptions {
    /// What one pod asks for of each of the group's resources that the pod set names.
    pub per_pod: SmallVec<[Amount; 3]>,
    /// The group's flavors, in the queue's order.
    pub flavors: SmallVec<[FlavorOption; 1]>,
}

/// One flavor of a resource group.
#[derive(Debug)]
pub struct FlavorOption {
    pub(crate) name: FlavorName,
    /// Why the pod set may not use the flavor, if that is so.
    pub mismatch: Option<FlavorMismatch>,
    /// For each amount in the group's `per_pod`, the offset among the queue's cells. Unlike ids, offsets outlast changes
    /// to other queues.
    pub(super) cell_offsets: SmallVec<[u32; 4]>,
}

impl FlavorOption {
    /// The queue's cell for each amount in the group's `per_pod`.
    pub fn cells(&self, queue: &QuotaNode) -> impl Iterator<Item = CellId> + use<'_> {
        let first = queue.cells.start;
        self.cell_offsets.iter().map(move |offset| CellId::new(first + *offset as usize))
    }
}

/// Why a flavor is not eligible for a pod set (rule F4).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason")]
pub enum FlavorMismatch {
    /// The flavor has a taint that nothing tolerates.
    UntoleratedTaint {
        /// The taint's key.
        key: LabelKey,
    },
    /// One of the flavor's node labels differs from the pod set's node selector.
    NodeSelector {
        /// The label's key.
        key: LabelKey,
    },
    /// The flavor's node labels meet no term of the pod set's required node affinity.
    NodeAffinity,
    /// The flavor is drained, and the workload might not have ended by then (rule T8).
    Drained {
        /// The time from which the flavor is to be empty.
        from: Time,
    },
}

impl FlavorOptions {
    /// What a queue can offer to these pod sets.
    pub(in crate::state) fn new(
        objects: &Objects,
        policy: &SchedulingPolicy,
        tree: &QuotaTree,
        queue: QuotaNodeId,
        pod_sets: &[PodSet],
    ) -> Self {
        let resolver = FlavorResolver { objects, policy, tree, queue };
        Self(pod_sets.iter().map(|pod_set| resolver.pod_set_options(pod_set)).collect())
    }
}

struct FlavorResolver<'a> {
    objects: &'a Objects,
    policy: &'a SchedulingPolicy,
    tree: &'a QuotaTree,
    queue: QuotaNodeId,
}

impl FlavorResolver<'_> {
    fn pod_set_options(&self, pod_set: &PodSet) -> PodSetOptions {
        let groups = self.tree[self.queue].queue.as_ref().map_or(&[][..], |queue| &queue.spec.resource_groups);
        let is_covered = |resource| groups.iter().any(|group| group.covered_resources.contains(resource));
        let uncovered = self.requests(pod_set).find(|(resource, per_pod)| *per_pod > 0 && !is_covered(resource));
        PodSetOptions {
            uncovered: uncovered.map(|(resource, _)| resource.clone()),
            min_count: pod_set.min_pods(),
            groups: groups.iter().filter_map(|group| self.group_options(group, pod_set)).collect(),
        }
    }

    /// The requests of a pod set that need quota.
    fn requests<'p>(&self, pod_set: &'p PodSet) -> impl Iterator<Item = &'p (ResourceName, Amount)> {
        pod_set.requests.iter().filter(|(resource, _)| !self.policy.excludes(resource))
    }

    /// What one pod asks for of a resource. Every pod counts as one of the resource `pods` (rule F1).
    fn per_pod(&self, pod_set: &PodSet, resource: &ResourceName) -> Option<Amount> {
        if resource.as_str() == "pods" {
            return Some(1);
        }
        self.requests(pod_set).find(|(requested, _)| requested == resource).map(|(_, per_pod)| *per_pod)
    }

    /// Returns `None` if the pod set asks for none of the group's resources.
    fn group_options(&self, group: &ResourceGroup, pod_set: &PodSet) -> Option<ResourceGroupOptions> {
        let mut resources = Vec::new();
        let mut per_pod = SmallVec::new();
        for resource in &group.covered_resources {
            if let Some(amount) = self.per_pod(pod_set, resource) {
                resources.push(resource);
                per_pod.push(amount);
            }
        }
        if resources.is_empty() {
            return None;
        }
        let flavors = group.flavors.iter().filter_map(|flavor| self.flavor_option(&flavor.name, &resources, pod_set));
        Some(ResourceGroupOptions { per_pod, flavors: flavors.collect() })
    }

    /// Returns `None` if the flavor does not exist.
    fn flavor_option(&self, name: &FlavorName, resources: &[&ResourceName], pod_set: &PodSet) -> Option<FlavorOption> {
        let mut cell_offsets = SmallVec::new();
        for &resource in resources {
            let flavor_resource = FlavorResource { flavor: name.clone(), resource: resource.clone() };
            let cell = self.tree.cell_named(self.queue, &flavor_resource)?;
            cell_offsets.push((cell.index() - self.tree[self.queue].cells.start) as u32);
        }
        let mismatch = mismatch(self.objects.flavor(name)?, &pod_set.placement);
        Some(FlavorOption { name: name.clone(), mismatch, cell_offsets })
    }
}

/// Why pods with this placement may not use a flavor. Labels that the flavor lacks rule nothing out (rule F4).
fn mismatch(flavor: &FlavorSpec, placement: &Placement) -> Option<FlavorMismatch> {
    for taint in flavor.node_taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule) {
        let mut tolerations = placement.tolerations.iter().chain(&flavor.tolerations);
        if !tolerations.any(|toleration| toleration.tolerates(taint)) {
            return Some(FlavorMismatch::UntoleratedTaint { key: taint.key.clone() });
        }
    }
    let labels = &flavor.node_labels;
    for (key, wanted) in &placement.node_selector {
        if labels.get(key).is_some_and(|value| value != wanted) {
            return Some(FlavorMismatch::NodeSelector { key: key.clone() });
        }
    }
    let terms = &placement.affinity.as_ref()?.node_affinity.required.node_selector_terms;
    let meets_a_term = terms.iter().any(|term| {
        term.match_expressions
            .iter()
            .all(|wanted| labels.get(&wanted.key).is_none_or(|value| wanted.allows(Some(value.as_str()))))
    });
    if meets_a_term { None } else { Some(FlavorMismatch::NodeAffinity) }
}
