//! Quota arithmetic over the usage of one tree (rules Q3 to Q9).

use std::ops::Index;

use super::{
    ids::{CellId, FlavorResourceId, QuotaNodeId},
    quota_tree::QuotaTree,
    renumbering::Renumbering,
    resources::{CellAmount, ResourceVector, UsageSum},
};
use crate::{model::Amount, state::amount::WideAmount};

/// The usage of every cell of a tree. Each method must be given the tree that the usage was made for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeUsage(Vec<WideAmount>);

impl Index<CellId> for TreeUsage {
    type Output = WideAmount;

    fn index(&self, cell: CellId) -> &WideAmount {
        &self.0[cell.index()]
    }
}

impl TreeUsage {
    /// The usage of a tree in which nothing runs.
    pub(crate) fn idle(tree: &QuotaTree) -> Self {
        Self(vec![0; tree.cells.len()])
    }

    /// Adds a workload's resources to its queue, and to the Cohorts above.
    pub(crate) fn add(&mut self, tree: &QuotaTree, resources: &ResourceVector) {
        for item in resources.iter() {
            self.change(tree, item.cell, item.amount.into());
        }
    }

    /// The reverse of adding a workload's resources.
    pub fn remove(&mut self, tree: &QuotaTree, resources: &ResourceVector) {
        for item in resources.iter() {
            self.change(tree, item.cell, -WideAmount::from(item.amount));
        }
    }

    /// Adds what several workloads use together.
    pub(crate) fn add_sum(&mut self, tree: &QuotaTree, sum: &UsageSum) {
        for (cell, amount) in sum.iter() {
            self.change(tree, cell, amount);
        }
    }

    /// The reverse of [`Self::add_sum`].
    pub(crate) fn remove_sum(&mut self, tree: &QuotaTree, sum: &UsageSum) {
        for (cell, amount) in sum.iter() {
            self.change(tree, cell, -amount);
        }
    }

    /// Adds the usage that some cells of a queue had in an earlier build of the trees.
    pub(in crate::state) fn add_renumbered(
        &mut self,
        earlier: &Self,
        old_cells: impl Iterator<Item = CellId>,
        renumbering: &Renumbering<'_>,
    ) {
        for cell in old_cells {
            self.change(renumbering.tree, renumbering.cell(cell), earlier[cell]);
        }
    }

    /// Measures the usage with a workload's resources added, and leaves it as it was.
    pub(crate) fn with<T>(
        &mut self,
        tree: &QuotaTree,
        resources: &ResourceVector,
        measure: impl FnOnce(&Self) -> T,
    ) -> T {
        self.add(tree, resources);
        let result = measure(self);
        self.remove(tree, resources);
        result
    }

    /// Measures the usage with a workload's resources taken out, and leaves it as it was.
    pub(crate) fn without<T>(
        &mut self,
        tree: &QuotaTree,
        resources: &ResourceVector,
        measure: impl FnOnce(&Self) -> T,
    ) -> T {
        self.without_all(tree, std::iter::once(resources), measure)
    }

    /// Measures the usage with the resources of several workloads taken out, and leaves it as it was.
    pub(crate) fn without_all<'a, T>(
        &mut self,
        tree: &QuotaTree,
        taken_out: impl Iterator<Item = &'a ResourceVector> + Clone,
        measure: impl FnOnce(&Self) -> T,
    ) -> T {
        for resources in taken_out.clone() {
            self.remove(tree, resources);
        }
        let result = measure(self);
        for resources in taken_out {
            self.add(tree, resources);
        }
        result
    }

    /// Changes a cell's usage. A parent sees only the usage beyond what its child keeps to itself (rule Q3).
    fn change(&mut self, tree: &QuotaTree, mut id: CellId, mut change: WideAmount) {
        while change != 0 {
            let cell = &tree[id];
            let used = &mut self.0[id.index()];
            let beyond_kept = *used - cell.kept;
            *used += change;
            change = (beyond_kept + change).max(0) - beyond_kept.max(0);
            let Some(parent) = cell.parent else { return };
            id = parent;
        }
    }

    /// What a quota node could take now: its unused kept quota, plus what its parent has and its limits let it draw
    /// (rule Q4). The balance is negative where more is in use than there is.
    pub fn balance(&self, tree: &QuotaTree, id: CellId) -> WideAmount {
        let cell = &tree[id];
        let Some(parent) = cell.parent else { return cell.subtree_quota - self[id] };
        let unused_kept = (cell.kept - self[id]).max(0);
        let drawn = (self[id] - cell.kept).max(0);
        unused_kept + self.balance(tree, parent).min(cell.draw_limit - drawn)
    }

    /// What a queue could take now, which is never negative (rule Q4).
    pub(crate) fn available(&self, tree: &QuotaTree, cell: CellId) -> WideAmount {
        self.balance(tree, cell).max(0)
    }

    /// Whether a queue, or a Cohort above it, has given out more than there is.
    pub fn is_overdrawn(&self, tree: &QuotaTree, cell: CellId) -> bool {
        self.balance(tree, cell) < 0
    }

    /// Whether a queue could take all these resources now.
    pub(crate) fn fits(&self, tree: &QuotaTree, resources: &ResourceVector) -> bool {
        resources.positive().all(|item| self.has_room_for(tree, item))
    }

    /// Whether a queue could take this amount now.
    pub fn has_room_for(&self, tree: &QuotaTree, item: &CellAmount) -> bool {
        WideAmount::from(item.amount) <= self.available(tree, item.cell)
    }

    /// Whether a queue that took this amount would still be within its nominal quota.
    pub fn stays_within_nominal(&self, tree: &QuotaTree, item: &CellAmount) -> bool {
        self[item.cell] + WideAmount::from(item.amount) <= tree[item.cell].nominal
    }

    /// The cells from a queue up to the root, each with whether its subtree quota has room for a new amount. What a
    /// quota node can pay from its unused kept quota is not asked of those above it (rule Q8).
    fn coverage<'a>(
        &'a self,
        tree: &'a QuotaTree,
        cell: CellId,
        amount: Amount,
    ) -> impl Iterator<Item = (CellId, bool)> {
        let mut rest = WideAmount::from(amount);
        tree.cell_path(cell).map(move |id| {
            let is_covered = self[id] + rest <= tree[id].subtree_quota;
            let unused_kept = (tree[id].kept - self[id]).max(0);
            rest = (rest - unused_kept).max(0);
            (id, is_covered)
        })
    }

    /// How far up the tree a queue must go to borrow an amount: 0 within its own quota, 1 within that of its siblings,
    /// and so on. An amount that nothing covers has the root's height (rule Q8).
    pub(crate) fn borrowing_height(&self, tree: &QuotaTree, cell: CellId, amount: Amount) -> u32 {
        match self.coverage(tree, cell, amount).find(|(_, is_covered)| *is_covered) {
            Some((id, _)) => tree[id].height,
            None => tree[QuotaTree::ROOT].height,
        }
    }

    /// Whether the subtree quota of some quota node other than the root has room for an amount (rule Q9).
    pub(crate) fn covered_below_root(&self, tree: &QuotaTree, cell: CellId, amount: Amount) -> bool {
        self.coverage(tree, cell, amount).any(|(id, is_covered)| is_covered && tree[id].parent.is_some())
    }

    /// The lowest quota node, from the queue up, whose subtree quota has room for all these resources (rule CP2).
    pub(crate) fn covering_node(
        &self,
        tree: &QuotaTree,
        queue: QuotaNodeId,
        resources: &ResourceVector,
    ) -> Option<QuotaNodeId> {
        let is_covered_at = |level: usize, item: &CellAmount| {
            self.coverage(tree, item.cell, item.amount).nth(level).is_some_and(|(_, is_covered)| is_covered)
        };
        for (level, node) in tree.path(queue).enumerate() {
            if resources.iter().all(|item| is_covered_at(level, item)) {
                return Some(node);
            }
        }
        None
    }

    /// Whether a quota node uses more than its subtree quota in any of these flavor resources (rule Q6).
    pub fn over_quota(
        &self,
        tree: &QuotaTree,
        node: QuotaNodeId,
        flavor_resources: impl IntoIterator<Item = FlavorResourceId>,
    ) -> bool {
        flavor_resources
            .into_iter()
            .filter_map(|flavor_resource| tree.cell(node, flavor_resource))
            .any(|cell| self[cell] > tree[cell].subtree_quota)
    }

    /// Whether a quota node borrows any flavor resource from its parent (rule S1).
    pub fn borrows(&self, tree: &QuotaTree, node: QuotaNodeId) -> bool {
        tree.cell_ids(node).any(|cell| tree[cell].borrowed(self[cell]) > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{
        State,
        fixtures::{cluster, cohort, gpus, queue},
    };

    /// `root` holds the queue `c` and the Cohort `lab`, which holds the queues `a` and `b`.
    struct Example {
        state: State,
        usage: TreeUsage,
    }

    impl Example {
        fn using(amounts: &[(&str, Amount)]) -> Self {
            let state = cluster(&[
                cohort("lab", "root", "nominalQuota: 2"),
                queue("a", "lab", "nominalQuota: 8, lendingLimit: 3"),
                queue("b", "lab", "nominalQuota: 4, borrowingLimit: 6"),
                queue("c", "root", "nominalQuota: 10"),
            ]);
            let tree = &state.trees()[0].tree;
            let mut usage = TreeUsage::idle(tree);
            for (name, amount) in amounts {
                usage.add(tree, &ResourceVector::single(tree, cell_of(tree, name), *amount));
            }
            Self { state, usage }
        }

        fn tree(&self) -> &QuotaTree {
            &self.state.trees()[0].tree
        }

        fn cell(&self, name: &str) -> CellId {
            cell_of(self.tree(), name)
        }

        fn available(&self, name: &str) -> WideAmount {
            self.usage.available(self.tree(), self.cell(name))
        }
    }

    fn node_of(tree: &QuotaTree, name: &str) -> QuotaNodeId {
        tree.node_ids().find(|node| tree[*node].key.name() == name).unwrap()
    }

    fn cell_of(tree: &QuotaTree, name: &str) -> CellId {
        tree.cell_named(node_of(tree, name), &gpus()).unwrap()
    }

    #[test]
    fn q1_q2_q5_q7_quota_climbs_but_for_what_is_kept() {
        let example = Example::using(&[]);
        // The quota node, its subtree quota, what it keeps, its potential, and its height.
        let expected =
            [("a", 8, 5, 24, 0), ("b", 4, 0, 10, 0), ("lab", 9, 0, 19, 1), ("c", 10, 0, 19, 0), ("root", 19, 0, 19, 2)];
        for row in expected {
            let cell = &example.tree()[example.cell(row.0)];
            assert_eq!((row.0, cell.subtree_quota, cell.kept, cell.potential, cell.height), row);
        }
    }

    #[test]
    fn q3_a_cohort_sees_only_the_usage_beyond_what_its_child_keeps() {
        for (used, seen) in [(4, 0), (5, 0), (7, 2)] {
            let example = Example::using(&[("a", used)]);
            assert_eq!(example.usage[example.cell("lab")], seen);
            assert_eq!(example.usage[example.cell("root")], seen);
        }
    }

    #[test]
    fn q4_kept_quota_stays_available_when_the_rest_of_the_tree_is_full() {
        let example = Example::using(&[("a", 1), ("c", 19)]);
        assert_eq!(example.available("a"), 4);
        assert_eq!(example.available("b"), 0);
    }

    #[test]
    fn q4_a_borrowing_limit_caps_what_is_available() {
        assert_eq!(Example::using(&[("b", 7)]).available("b"), 3);
    }

    #[test]
    fn q4_an_overdrawn_queue_has_nothing_available() {
        let example = Example::using(&[("c", 21)]);
        assert_eq!(example.usage.balance(example.tree(), example.cell("b")), -2);
        assert_eq!(example.available("b"), 0);
    }

    #[test]
    fn q6_a_queue_can_be_over_quota_while_its_cohort_is_not() {
        let example = Example::using(&[("b", 5), ("c", 10)]);
        let tree = example.tree();
        let is_over = |name| example.usage.over_quota(tree, node_of(tree, name), [FlavorResourceId::FIRST]);
        assert_eq!(["b", "lab", "c"].map(is_over), [true, false, false]);
    }

    #[test]
    fn q8_q9_an_amount_borrows_from_the_lowest_cohort_that_covers_it() {
        let example = Example::using(&[]);
        // The queue, the amount, its borrowing height, and whether it is covered below the root.
        let expected = [
            ("b", 4, 0, true),
            ("b", 9, 1, true),
            ("b", 10, 2, false),
            ("a", 14, 1, true),
            ("a", 15, 2, false),
            ("c", 99, 2, false),
        ];
        for (name, amount, height, is_covered) in expected {
            let cell = example.cell(name);
            assert_eq!(example.usage.borrowing_height(example.tree(), cell, amount), height, "{name} {amount}");
            assert_eq!(example.usage.covered_below_root(example.tree(), cell, amount), is_covered, "{name} {amount}");
        }
    }
}
