//! What one workload uses, with its flavor resources resolved to the cells of its queue.

use smallvec::{SmallVec, smallvec};

use super::{
    ids::{CellId, FlavorResourceId, QuotaNodeId},
    quota_tree::QuotaTree,
    renumbering::Renumbering,
};
use crate::{
    model::{Admission, Amount},
    state::amount::WideAmount,
};

/// An amount in one flavor resource of a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellAmount {
    /// The queue's cell for the flavor resource.
    pub cell: CellId,
    /// The flavor resource, by which amounts of different queues are compared.
    pub flavor_resource: FlavorResourceId,
    /// The amount, in the resource's stored unit.
    pub amount: Amount,
}

/// What one workload uses in one queue. A flavor resource comes once, and its amount may be 0 (rule F2).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVector(SmallVec<[CellAmount; 3]>);

impl ResourceVector {
    /// The usage of an admission. Returns `None` if the queue lacks one of the admission's flavor resources.
    pub fn of(admission: &Admission, tree: &QuotaTree, queue: QuotaNodeId) -> Option<Self> {
        let mut resources = Self::default();
        for (flavor_resource, amount) in admission.usage() {
            resources.add(tree, tree.cell_named(queue, flavor_resource)?, *amount);
        }
        Some(resources)
    }

    /// An amount in one cell, and nothing else.
    pub(crate) fn single(tree: &QuotaTree, cell: CellId, amount: Amount) -> Self {
        Self(smallvec![CellAmount { cell, flavor_resource: tree[cell].flavor_resource, amount }])
    }

    /// The positive ones among the amounts of some distinct cells.
    pub(crate) fn of_cells(tree: &QuotaTree, amounts: impl Iterator<Item = (CellId, Amount)>) -> Self {
        let positive = amounts.filter(|(_, amount)| *amount > 0);
        positive
            .map(|(cell, amount)| CellAmount { cell, flavor_resource: tree[cell].flavor_resource, amount })
            .collect()
    }

    /// Adds to the amount in a cell.
    pub fn add(&mut self, tree: &QuotaTree, cell: CellId, amount: Amount) {
        match self.0.iter_mut().find(|item| item.cell == cell) {
            Some(item) => item.amount = item.amount.saturating_add(amount),
            None => self.0.push(CellAmount { cell, flavor_resource: tree[cell].flavor_resource, amount }),
        }
    }

    /// The amount in a cell, or 0.
    pub(crate) fn amount(&self, cell: CellId) -> Amount {
        self.iter().find(|item| item.cell == cell).map_or(0, |item| item.amount)
    }

    /// All amounts, those of 0 included.
    pub fn iter(&self) -> std::slice::Iter<'_, CellAmount> {
        self.0.iter()
    }

    /// The amounts above 0.
    pub fn positive(&self) -> impl Iterator<Item = &CellAmount> {
        self.iter().filter(|item| item.amount > 0)
    }

    /// Whether no amount is greater than the other vector's amount in the same cell.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|item| item.amount <= other.amount(item.cell))
    }

    /// Whether both vectors list the same cells, in the same order.
    pub(crate) fn has_same_cells(&self, other: &Self) -> bool {
        self.iter().map(|item| item.cell).eq(other.iter().map(|item| item.cell))
    }

    /// Lowers each amount to the other vector's amount in the same cell, if that is less.
    pub(crate) fn lower_to(&mut self, other: &Self) {
        for item in &mut self.0 {
            item.amount = item.amount.min(other.amount(item.cell));
        }
    }

    /// Takes the ids that the cells have in a new build of the trees.
    pub(in crate::state) fn renumber(&mut self, renumbering: &Renumbering<'_>) {
        for item in &mut self.0 {
            item.cell = renumbering.cell(item.cell);
            item.flavor_resource = renumbering.tree[item.cell].flavor_resource;
        }
    }

    /// The amounts in some flavor resources.
    pub(crate) fn among(&self, flavor_resources: &[FlavorResourceId]) -> impl Iterator<Item = &CellAmount> {
        self.iter().filter(|item| flavor_resources.contains(&item.flavor_resource))
    }

    /// Whether there is an amount, even of 0, in any of these flavor resources.
    pub(crate) fn uses_any(&self, flavor_resources: &[FlavorResourceId]) -> bool {
        self.among(flavor_resources).next().is_some()
    }
}

impl FromIterator<CellAmount> for ResourceVector {
    fn from_iter<I: IntoIterator<Item = CellAmount>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

/// What several workloads of one queue use together. It may be more than one workload could ask for.
#[derive(Debug, Clone, Default)]
pub struct UsageSum(SmallVec<[(CellId, WideAmount); 2]>);

impl UsageSum {
    /// Adds a workload's resources.
    pub fn add(&mut self, resources: &ResourceVector) {
        for item in resources.positive() {
            self.change(item.cell, item.amount.into());
        }
    }

    /// The reverse of [`Self::add`].
    pub fn remove(&mut self, resources: &ResourceVector) {
        for item in resources.positive() {
            self.change(item.cell, -WideAmount::from(item.amount));
        }
    }

    /// Adds what other workloads use together.
    pub fn add_sum(&mut self, other: &Self) {
        for (cell, amount) in other.iter() {
            self.change(cell, amount);
        }
    }

    fn change(&mut self, cell: CellId, change: WideAmount) {
        match self.0.iter_mut().find(|(known, _)| *known == cell) {
            Some((_, amount)) => *amount += change,
            None => self.0.push((cell, change)),
        }
    }

    /// Whether nothing is used.
    pub fn is_zero(&self) -> bool {
        self.iter().all(|(_, amount)| amount == 0)
    }

    /// The amount in a cell, or 0.
    pub fn amount(&self, cell: CellId) -> WideAmount {
        self.iter().find(|(known, _)| *known == cell).map_or(0, |(_, amount)| amount)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (CellId, WideAmount)> {
        self.0.iter().copied()
    }
}
