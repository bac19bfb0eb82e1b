//! What a queue can offer to a shape: names and labels resolved once, so that judging it is arithmetic.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::{CellId, QuotaNodeRef, State};
use crate::model::{
    Amount, FlavorName, FlavorResource, FlavorSpec, LabelKey, Placement, PodSet, ResourceGroup, ResourceName,
    TaintEffect,
};

/// One entry for each pod set. A cycle reads every queue's menus, so a usual one lies in one piece of memory.
#[derive(Debug)]
pub struct FlavorOptions(pub SmallVec<[PodSetOptions; 1]>);

#[derive(Debug)]
pub struct PodSetOptions {
    /// A resource that it asks for and the queue does not cover (rule F2).
    pub uncovered: Option<ResourceName>,
    /// The fewest pods with which it can run.
    pub fewest: u32,
    /// The resource groups that it touches.
    pub groups: SmallVec<[ResourceGroupOptions; 1]>,
}

#[derive(Debug)]
pub struct ResourceGroupOptions {
    pub per_pod: SmallVec<[Amount; 3]>,
    /// In the queue's order.
    pub flavors: SmallVec<[FlavorOption; 1]>,
}

#[derive(Debug)]
pub struct FlavorOption {
    pub name: FlavorName,
    pub mismatch: Option<FlavorMismatch>,
    /// One for each of the group's `per_pod`.
    pub cells: SmallVec<[CellId; 4]>,
}

/// Why a flavor is not eligible for a pod set (rule F4).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "reason")]
pub enum FlavorMismatch {
    UntoleratedTaint { key: LabelKey },
    NodeSelector { key: LabelKey },
    NodeAffinity,
}

impl State {
    pub fn options(&self, queue: QuotaNodeRef<'_>, pod_sets: &[PodSet]) -> FlavorOptions {
        let groups = queue.queue().map_or(&[][..], |queue| &queue.spec.resource_groups);
        let covered = |resource| groups.iter().any(|group| group.covered_resources.contains(resource));
        let excluded = |resource: &ResourceName| {
            self.policy.excluded_prefixes.iter().any(|prefix| resource.as_str().starts_with(prefix.as_str()))
        };
        let pod_sets = pod_sets.iter().map(|pod_set| {
            let requests: Vec<_> = pod_set.requests.iter().filter(|(resource, _)| !excluded(resource)).collect();
            let uncovered = requests.iter().find(|(resource, per_pod)| *per_pod > 0 && !covered(resource));
            let groups = groups.iter().filter_map(|group| self.group_menu(queue, group, &requests, &pod_set.placement));
            PodSetOptions {
                uncovered: uncovered.map(|(resource, _)| resource.clone()),
                fewest: pod_set.fewest(),
                groups: groups.collect(),
            }
        });
        FlavorOptions(pod_sets.collect())
    }

    fn group_menu(
        &self,
        queue: QuotaNodeRef<'_>,
        group: &ResourceGroup,
        requests: &[&(ResourceName, Amount)],
        placement: &Placement,
    ) -> Option<ResourceGroupOptions> {
        let per_pod = |resource: &ResourceName| match requests.iter().find(|(asked, _)| asked == resource) {
            _ if resource.as_str() == "pods" => Some(1),
            request => request.map(|(_, per_pod)| *per_pod),
        };
        let (resources, per_pod): (Vec<&ResourceName>, SmallVec<_>) =
            group.covered_resources.iter().filter_map(|resource| Some((resource, per_pod(resource)?))).unzip();
        let offer = |name: &FlavorName| {
            let cell = |resource: &&ResourceName| {
                let flavor_resource = FlavorResource { flavor: name.clone(), resource: (*resource).clone() };
                queue.tree_state.tree.cell_named(queue.place.node, &flavor_resource)
            };
            let cells = resources.iter().map(cell).collect::<Option<_>>()?;
            Some(FlavorOption { name: name.clone(), mismatch: mismatch(self.objects.flavor(name)?, placement), cells })
        };
        let flavors = || group.flavors.iter().filter_map(|flavor| offer(&flavor.name)).collect();
        (!per_pod.is_empty()).then(|| ResourceGroupOptions { flavors: flavors(), per_pod })
    }
}

fn mismatch(flavor: &FlavorSpec, placement: &Placement) -> Option<FlavorMismatch> {
    let tolerations = || placement.tolerations.iter().chain(&flavor.tolerations);
    let mut taints = flavor.node_taints.iter().filter(|taint| taint.effect != TaintEffect::PreferNoSchedule);
    if let Some(taint) = taints.find(|taint| !tolerations().any(|toleration| toleration.tolerates(taint))) {
        return Some(FlavorMismatch::UntoleratedTaint { key: taint.key.clone() });
    }
    let labels = &flavor.node_labels;
    if let Some((key, _)) =
        placement.node_selector.iter().find(|(key, value)| labels.get(*key).is_some_and(|own| own != *value))
    {
        return Some(FlavorMismatch::NodeSelector { key: key.clone() });
    }
    let terms = &placement.affinity.as_ref()?.node_affinity.required.node_selector_terms;
    let matches = terms.iter().any(|term| {
        term.match_expressions
            .iter()
            .all(|wanted| labels.get(&wanted.key).is_none_or(|own| wanted.allows(Some(own.as_str()))))
    });
    (!matches).then_some(FlavorMismatch::NodeAffinity)
}
