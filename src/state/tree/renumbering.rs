//! Carries the ids of one ClusterQueue over from one build of the quota trees to the next.

use super::{
    ids::{CellId, NodeLocation, QuotaNodeId},
    quota_tree::{QueueNode, QuotaTree},
};

/// The new ids of a ClusterQueue whose workloads need not be indexed again.
pub(in crate::state) struct Renumbering<'a> {
    /// The queue's new tree.
    pub tree: &'a QuotaTree,
    /// Where the queue is now.
    pub location: NodeLocation,
    first_old_cell: usize,
}

impl<'a> Renumbering<'a> {
    /// Returns `None` if the queue has changed in anything that the indexes of its workloads follow from. Its amounts of
    /// quota, its weight and its Cohort are not among those things.
    pub fn between(
        old_tree: &QuotaTree,
        old: QuotaNodeId,
        tree: &'a QuotaTree,
        location: NodeLocation,
    ) -> Option<Self> {
        let old_cells = old_tree.cell_ids(old).map(|cell| old_tree.flavor_resource_of(cell));
        let cells = tree.cell_ids(location.node).map(|cell| tree.flavor_resource_of(cell));
        let is_alike = indexes_alike(old_tree[old].queue.as_ref()?, tree[location.node].queue.as_ref()?);
        (is_alike && old_cells.eq(cells)).then_some(Self { tree, location, first_old_cell: old_tree[old].cells.start })
    }

    /// The new id of one of the queue's cells.
    pub fn cell(&self, old: CellId) -> CellId {
        CellId::new(old.index() - self.first_old_cell + self.tree[self.location.node].cells.start)
    }
}

fn indexes_alike(old: &QueueNode, new: &QueueNode) -> bool {
    let (old_groups, groups) = (&old.spec.resource_groups, &new.spec.resource_groups);
    let has_same_groups = old_groups.len() == groups.len()
        && old_groups.iter().zip(groups).all(|(old, new)| {
            old.covered_resources == new.covered_resources
                && old.flavors.iter().map(|flavor| &flavor.name).eq(new.flavors.iter().map(|flavor| &flavor.name))
        });
    has_same_groups
        && old.inactive.is_some() == new.inactive.is_some()
        && old.orders_by_usage == new.orders_by_usage
        && old.spec.namespace_selector == new.spec.namespace_selector
        && old.spec.workload_defaults == new.spec.workload_defaults
        && old.spec.workload_limits == new.spec.workload_limits
}
