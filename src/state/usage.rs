//! Quota arithmetic over the usage of one tree (rules Q3 to Q9).

use std::ops::Index;

use smallvec::{SmallVec, smallvec};

use super::{CellId, FlavorResourceId, QuotaNodeId, QuotaTree, WideAmount};
use crate::model::{Admission, Amount};

/// An amount in one pair of a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellAmount {
    pub cell: CellId,
    pub flavor_resource: FlavorResourceId,
    pub amount: Amount,
}

/// What one workload uses in one queue. A pair comes once, and its amount may be 0 (rule F2).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVector(SmallVec<[CellAmount; 3]>);

impl ResourceVector {
    /// `None` if the queue lacks one of the grant's pairs.
    pub fn of(admission: &Admission, tree: &QuotaTree, queue: QuotaNodeId) -> Option<Self> {
        let mut resources = Self::default();
        for (flavor_resource, amount) in admission.usage() {
            resources.add(tree, tree.cell_named(queue, flavor_resource)?, *amount);
        }
        Some(resources)
    }

    pub fn single(tree: &QuotaTree, cell: CellId, amount: Amount) -> Self {
        Self(smallvec![CellAmount { cell, flavor_resource: tree[cell].flavor_resource, amount }])
    }

    pub fn add(&mut self, tree: &QuotaTree, cell: CellId, amount: Amount) {
        match self.0.iter_mut().find(|item| item.cell == cell) {
            Some(item) => item.amount = item.amount.saturating_add(amount),
            None => self.0.push(CellAmount { cell, flavor_resource: tree[cell].flavor_resource, amount }),
        }
    }

    pub fn amount(&self, cell: CellId) -> Amount {
        self.iter().find(|item| item.cell == cell).map_or(0, |item| item.amount)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, CellAmount> {
        self.0.iter()
    }

    pub fn positive(&self) -> impl Iterator<Item = &CellAmount> {
        self.iter().filter(|item| item.amount > 0)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|item| item.amount <= other.amount(item.cell))
    }

    pub fn among(&self, flavor_resources: &[FlavorResourceId]) -> impl Iterator<Item = &CellAmount> {
        self.iter().filter(|item| flavor_resources.contains(&item.flavor_resource))
    }

    pub fn uses_any(&self, flavor_resources: &[FlavorResourceId]) -> bool {
        self.among(flavor_resources).next().is_some()
    }
}

impl FromIterator<CellAmount> for ResourceVector {
    fn from_iter<I: IntoIterator<Item = CellAmount>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

/// The usage of every cell of a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeUsage(Vec<WideAmount>);

impl Index<CellId> for TreeUsage {
    type Output = WideAmount;

    fn index(&self, cell: CellId) -> &WideAmount {
        &self.0[cell.index()]
    }
}

impl TreeUsage {
    pub fn idle(tree: &QuotaTree) -> Self {
        Self(vec![0; tree.cells.len()])
    }

    pub fn add(&mut self, tree: &QuotaTree, resources: &ResourceVector) {
        resources.iter().for_each(|item| self.shift(tree, item.cell, item.amount.into()));
    }

    pub fn remove(&mut self, tree: &QuotaTree, resources: &ResourceVector) {
        resources.iter().for_each(|item| self.shift(tree, item.cell, -WideAmount::from(item.amount)));
    }

    /// Looks at the usage with a charge added, and leaves it as it was.
    pub fn with<T>(&mut self, tree: &QuotaTree, resources: &ResourceVector, look: impl FnOnce(&Self) -> T) -> T {
        self.add(tree, resources);
        let seen = look(self);
        self.remove(tree, resources);
        seen
    }

    /// Looks at the usage with a charge taken out, and leaves it as it was.
    pub fn without<T>(&mut self, tree: &QuotaTree, resources: &ResourceVector, look: impl FnOnce(&Self) -> T) -> T {
        self.without_all(tree, std::iter::once(resources), look)
    }

    /// Looks at the usage with several charges taken out, and leaves it as it was.
    pub fn without_all<'a, T>(
        &mut self,
        tree: &QuotaTree,
        charges: impl Iterator<Item = &'a ResourceVector> + Clone,
        look: impl FnOnce(&Self) -> T,
    ) -> T {
        for resources in charges.clone() {
            self.remove(tree, resources);
        }
        let seen = look(self);
        for resources in charges {
            self.add(tree, resources);
        }
        seen
    }

    /// Only usage beyond a node's kept quota climbs (rule Q3).
    fn shift(&mut self, tree: &QuotaTree, mut id: CellId, mut change: WideAmount) {
        while change != 0 {
            let (cell, used) = (&tree[id], &mut self.0[id.index()]);
            let beyond_kept = *used - cell.kept;
            *used += change;
            change = (beyond_kept + change).max(0) - beyond_kept.max(0);
            let Some(parent) = cell.parent else { return };
            id = parent;
        }
    }

    /// What a queue could take now (rule Q4).
    pub fn available(&self, tree: &QuotaTree, cell: CellId) -> WideAmount {
        self.balance(tree, cell).max(0)
    }

    /// Whether a queue, or a cohort above it, has given out more than there is.
    pub fn is_overdrawn(&self, tree: &QuotaTree, cell: CellId) -> bool {
        self.balance(tree, cell) < 0
    }

    /// What a node could take now, which is negative where more is in use than there is (rule Q4).
    pub fn balance(&self, tree: &QuotaTree, id: CellId) -> WideAmount {
        let cell = &tree[id];
        let Some(parent) = cell.parent else { return cell.total - self[id] };
        let beyond_kept = self[id] - cell.kept;
        (-beyond_kept).max(0) + self.balance(tree, parent).min(cell.draw_limit - beyond_kept.max(0))
    }

    pub fn fits(&self, tree: &QuotaTree, resources: &ResourceVector) -> bool {
        resources.positive().all(|item| self.has_room_for(tree, item))
    }

    /// Whether a queue could take this amount now.
    pub fn has_room_for(&self, tree: &QuotaTree, item: &CellAmount) -> bool {
        WideAmount::from(item.amount) <= self.available(tree, item.cell)
    }

    /// Whether a queue would still be within its nominal quota in this pair.
    pub fn stays_within_nominal(&self, tree: &QuotaTree, item: &CellAmount) -> bool {
        self[item.cell] + WideAmount::from(item.amount) <= tree[item.cell].nominal
    }

    /// The pair's cell at each node from the queue up, and whether that node's quota covers the amount (rule Q8).
    fn covers<'a>(&'a self, tree: &'a QuotaTree, cell: CellId, amount: Amount) -> impl Iterator<Item = (CellId, bool)> {
        let mut rest = WideAmount::from(amount);
        std::iter::successors(Some(cell), |id| tree[*id].parent).map(move |id| {
            let covered = self[id] + rest <= tree[id].total;
            rest = (rest - (tree[id].kept - self[id]).max(0)).max(0);
            (id, covered)
        })
    }

    /// Rule Q8.
    pub fn borrowing_height(&self, tree: &QuotaTree, cell: CellId, amount: Amount) -> u32 {
        let cover = self.covers(tree, cell, amount).find(|(_, covered)| *covered);
        cover.map_or(tree[QuotaTree::ROOT].height, |(id, _)| tree[id].height)
    }

    /// Rule Q9.
    pub fn covered_below_root(&self, tree: &QuotaTree, cell: CellId, amount: Amount) -> bool {
        self.covers(tree, cell, amount).any(|(id, covered)| covered && tree[id].parent.is_some())
    }

    /// The lowest node from the queue up whose quota covers the whole charge (rule CP2).
    pub fn cover(&self, tree: &QuotaTree, queue: QuotaNodeId, resources: &ResourceVector) -> Option<QuotaNodeId> {
        let covers_at = |level| {
            resources
                .iter()
                .all(|item| self.covers(tree, item.cell, item.amount).nth(level).is_some_and(|(_, covered)| covered))
        };
        tree.path(queue).enumerate().find(|(level, _)| covers_at(*level)).map(|(_, node)| node)
    }

    /// Whether a node is over quota in any of these pairs (rule Q6).
    pub fn over_quota(
        &self,
        tree: &QuotaTree,
        node: QuotaNodeId,
        flavor_resources: impl IntoIterator<Item = FlavorResourceId>,
    ) -> bool {
        flavor_resources
            .into_iter()
            .filter_map(|flavor_resource| tree.cell(node, flavor_resource))
            .any(|cell| self[cell] > tree[cell].total)
    }

    /// Rule S1.
    pub fn borrows(&self, tree: &QuotaTree, node: QuotaNodeId) -> bool {
        tree.cell_ids(node).any(|cell| tree[cell].borrowed(self[cell]) > 0)
    }
}
