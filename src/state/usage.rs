//! Quota arithmetic over the usage of one tree (rules Q3 to Q9).

use std::ops::Index;

use smallvec::{SmallVec, smallvec};

use super::{CellId, NodeId, PairId, Total, Tree};
use crate::model::{Amount, Grant};

/// An amount in one pair of a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub cell: CellId,
    pub pair: PairId,
    pub amount: Amount,
}

/// What one workload uses in one queue. A pair comes once, and its amount may be 0 (rule F2).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Charge(SmallVec<[Item; 3]>);

impl Charge {
    /// `None` if the queue lacks one of the grant's pairs.
    pub fn of(grant: &Grant, tree: &Tree, queue: NodeId) -> Option<Self> {
        let mut charge = Self::default();
        for (pair, amount) in grant.usage() {
            charge.add(tree, tree.cell_named(queue, pair)?, *amount);
        }
        Some(charge)
    }

    pub fn single(tree: &Tree, cell: CellId, amount: Amount) -> Self {
        Self(smallvec![Item { cell, pair: tree[cell].pair, amount }])
    }

    pub fn add(&mut self, tree: &Tree, cell: CellId, amount: Amount) {
        match self.0.iter_mut().find(|item| item.cell == cell) {
            Some(item) => item.amount = item.amount.saturating_add(amount),
            None => self.0.push(Item { cell, pair: tree[cell].pair, amount }),
        }
    }

    pub fn amount(&self, cell: CellId) -> Amount {
        self.iter().find(|item| item.cell == cell).map_or(0, |item| item.amount)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Item> {
        self.0.iter()
    }

    pub fn positive(&self) -> impl Iterator<Item = &Item> {
        self.iter().filter(|item| item.amount > 0)
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.iter().all(|item| item.amount <= other.amount(item.cell))
    }

    pub fn among(&self, pairs: &[PairId]) -> impl Iterator<Item = &Item> {
        self.iter().filter(|item| pairs.contains(&item.pair))
    }

    pub fn uses_any(&self, pairs: &[PairId]) -> bool {
        self.among(pairs).next().is_some()
    }
}

impl FromIterator<Item> for Charge {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

/// The usage of every cell of a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Usage(Vec<Total>);

impl Index<CellId> for Usage {
    type Output = Total;

    fn index(&self, cell: CellId) -> &Total {
        &self.0[cell.index()]
    }
}

impl Usage {
    pub fn idle(tree: &Tree) -> Self {
        Self(vec![0; tree.cells.len()])
    }

    pub fn add(&mut self, tree: &Tree, charge: &Charge) {
        charge.iter().for_each(|item| self.shift(tree, item.cell, item.amount.into()));
    }

    pub fn remove(&mut self, tree: &Tree, charge: &Charge) {
        charge.iter().for_each(|item| self.shift(tree, item.cell, -Total::from(item.amount)));
    }

    /// Looks at the usage with a charge added, and leaves it as it was.
    pub fn with<T>(&mut self, tree: &Tree, charge: &Charge, look: impl FnOnce(&Self) -> T) -> T {
        self.add(tree, charge);
        let seen = look(self);
        self.remove(tree, charge);
        seen
    }

    /// Looks at the usage with a charge taken out, and leaves it as it was.
    pub fn without<T>(&mut self, tree: &Tree, charge: &Charge, look: impl FnOnce(&Self) -> T) -> T {
        self.without_all(tree, std::iter::once(charge), look)
    }

    /// Looks at the usage with several charges taken out, and leaves it as it was.
    pub fn without_all<'a, T>(
        &mut self,
        tree: &Tree,
        charges: impl Iterator<Item = &'a Charge> + Clone,
        look: impl FnOnce(&Self) -> T,
    ) -> T {
        for charge in charges.clone() {
            self.remove(tree, charge);
        }
        let seen = look(self);
        for charge in charges {
            self.add(tree, charge);
        }
        seen
    }

    /// Only usage beyond a node's kept quota climbs (rule Q3).
    fn shift(&mut self, tree: &Tree, mut id: CellId, mut change: Total) {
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
    pub fn available(&self, tree: &Tree, cell: CellId) -> Total {
        self.balance(tree, cell).max(0)
    }

    /// Whether a queue, or a cohort above it, has given out more than there is.
    pub fn is_overdrawn(&self, tree: &Tree, cell: CellId) -> bool {
        self.balance(tree, cell) < 0
    }

    /// What a node could take now, which is negative where more is in use than there is (rule Q4).
    pub fn balance(&self, tree: &Tree, id: CellId) -> Total {
        let cell = &tree[id];
        let Some(parent) = cell.parent else { return cell.total - self[id] };
        let beyond_kept = self[id] - cell.kept;
        (-beyond_kept).max(0) + self.balance(tree, parent).min(cell.draw_limit - beyond_kept.max(0))
    }

    pub fn fits(&self, tree: &Tree, charge: &Charge) -> bool {
        charge.positive().all(|item| self.has_room_for(tree, item))
    }

    /// Whether a queue could take this amount now.
    pub fn has_room_for(&self, tree: &Tree, item: &Item) -> bool {
        Total::from(item.amount) <= self.available(tree, item.cell)
    }

    /// Whether a queue would still be within its nominal quota in this pair.
    pub fn stays_within_nominal(&self, tree: &Tree, item: &Item) -> bool {
        self[item.cell] + Total::from(item.amount) <= tree[item.cell].nominal
    }

    /// The pair's cell at each node from the queue up, and whether that node's quota covers the amount (rule Q8).
    fn covers<'a>(&'a self, tree: &'a Tree, cell: CellId, amount: Amount) -> impl Iterator<Item = (CellId, bool)> {
        let mut rest = Total::from(amount);
        std::iter::successors(Some(cell), |id| tree[*id].parent).map(move |id| {
            let covered = self[id] + rest <= tree[id].total;
            rest = (rest - (tree[id].kept - self[id]).max(0)).max(0);
            (id, covered)
        })
    }

    /// Rule Q8.
    pub fn borrowing_height(&self, tree: &Tree, cell: CellId, amount: Amount) -> u32 {
        let cover = self.covers(tree, cell, amount).find(|(_, covered)| *covered);
        cover.map_or(tree[Tree::ROOT].height, |(id, _)| tree[id].height)
    }

    /// Rule Q9.
    pub fn covered_below_root(&self, tree: &Tree, cell: CellId, amount: Amount) -> bool {
        self.covers(tree, cell, amount).any(|(id, covered)| covered && tree[id].parent.is_some())
    }

    /// The lowest node from the queue up whose quota covers the whole charge (rule CP2).
    pub fn cover(&self, tree: &Tree, queue: NodeId, charge: &Charge) -> Option<NodeId> {
        let covers_at = |level| {
            charge
                .iter()
                .all(|item| self.covers(tree, item.cell, item.amount).nth(level).is_some_and(|(_, covered)| covered))
        };
        tree.path(queue).enumerate().find(|(level, _)| covers_at(*level)).map(|(_, node)| node)
    }

    /// Whether a node is over quota in any of these pairs (rule Q6).
    pub fn over_quota(&self, tree: &Tree, node: NodeId, pairs: impl IntoIterator<Item = PairId>) -> bool {
        pairs.into_iter().filter_map(|pair| tree.cell(node, pair)).any(|cell| self[cell] > tree[cell].total)
    }

    /// Rule S1.
    pub fn borrows(&self, tree: &Tree, node: NodeId) -> bool {
        tree.cell_ids(node).any(|cell| tree[cell].borrowed(self[cell]) > 0)
    }
}
