//! Usage samples, and the history that is folded from them (rules H2 and H3).

use std::collections::BTreeMap;

use super::{AverageStep, CellId, ResourceVector, State, TreeState};
use crate::model::{FlavorResource, QuotaNodeKey, Sample, Time, UsageIntegral};

/// What a node remembers about one pair.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct BorrowingHistory {
    pub history: f64,
    /// Since the last sample.
    pub area: UsageIntegral,
}

/// Adds up a cell's usage lazily: only when it changes, or is read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Meter {
    pub area: UsageIntegral,
    pub until: Time,
}

impl TreeState {
    fn area(&self, cell: CellId, now: Time) -> UsageIntegral {
        let Meter { area, until } = self.meters[cell.index()];
        let grown = |area: u128, amount: i128| {
            area.saturating_add(amount.unsigned_abs().saturating_mul((now - until).0.max(0) as u128))
        };
        let used = self.present[cell];
        UsageIntegral {
            usage: grown(area.usage, used),
            borrowing: grown(area.borrowing, self.tree[cell].borrowed(used)),
        }
    }

    /// Brings the meters up to date before a charge changes the present usage.
    pub(super) fn meter(&mut self, resources: &ResourceVector, now: Time) {
        for item in resources.iter() {
            let mut next = Some(item.cell);
            while let Some(cell) = next {
                self.meters[cell.index()] = Meter { area: self.area(cell, now), until: now };
                next = self.tree[cell].parent;
            }
        }
    }
}

impl State {
    /// Everything that is remembered as of `now`, in order of node and pair.
    fn remembered(
        &self,
        now: Time,
        keep: impl Fn(&BorrowingHistory) -> bool,
    ) -> Vec<(QuotaNodeKey, FlavorResource, BorrowingHistory)> {
        let dormant = self.dormant.iter().map(|((node, flavor_resource), memory)| (node, flavor_resource, *memory));
        let live = self.nodes().flat_map(|node| {
            let tree_state = node.tree_state;
            tree_state.tree.cell_ids(node.place.node).map(move |cell| {
                (
                    node.key(),
                    tree_state.tree.flavor_resource_of(cell),
                    BorrowingHistory { history: tree_state.history[cell.index()], area: tree_state.area(cell, now) },
                )
            })
        });
        let mut all: Vec<_> = live.chain(dormant).filter(|(_, _, memory)| keep(memory)).collect();
        all.sort_by_key(|(node, flavor_resource, _)| (*node, *flavor_resource));
        all.into_iter().map(|(node, flavor_resource, memory)| (node.clone(), flavor_resource.clone(), memory)).collect()
    }

    pub fn memories(&self) -> BTreeMap<(QuotaNodeKey, FlavorResource), BorrowingHistory> {
        let all = self.remembered(self.time, |memory| *memory != BorrowingHistory::default());
        all.into_iter().map(|(node, flavor_resource, memory)| ((node, flavor_resource), memory)).collect()
    }

    /// The sample that would be taken at `now`.
    pub fn sample(&self, now: Time) -> Sample {
        let elapsed = match self.sampled {
            Some(sampled) => now - sampled,
            None => (now - self.started).max(self.policy.sampling_interval),
        };
        let used = self.remembered(now, |memory| memory.area != UsageIntegral::default());
        let consumed = self
            .consumption(now)
            .into_iter()
            .filter(|(_, consumed)| consumed.area > 0 && self.local_half_life().is_some());
        Sample {
            elapsed,
            nodes: used
                .into_iter()
                .map(|(node, flavor_resource, memory)| (node, flavor_resource, memory.area))
                .collect(),
            local_queues: consumed.map(|((local, resource), consumed)| (local, resource, consumed.area)).collect(),
        }
    }

    /// Takes a sample into every node's history (rule H3).
    pub(super) fn fold_sample(&mut self, sample: &Sample) {
        let step = AverageStep::new(sample.elapsed, self.policy.half_life, self.rules);
        let borrowed = || sample.nodes.iter().filter(|(_, _, area)| area.borrowing > 0);
        let updated: Vec<f64> = borrowed()
            .map(|(node, flavor_resource, area)| step.next(*self.history_mut(node, flavor_resource), area.borrowing))
            .collect();
        for tree_state in &mut self.trees {
            for history in &mut tree_state.history {
                *history = step.next(*history, 0);
            }
            tree_state.meters.fill(Meter { area: UsageIntegral::default(), until: self.time });
        }
        self.dormant.retain(|_, memory| {
            *memory = BorrowingHistory { history: step.next(memory.history, 0), area: UsageIntegral::default() };
            memory.history > 0.0
        });
        for ((node, flavor_resource, _), history) in borrowed().zip(updated) {
            *self.history_mut(node, flavor_resource) = history;
        }
        self.sampled = Some(self.time);
    }

    fn history_mut(&mut self, node: &QuotaNodeKey, flavor_resource: &FlavorResource) -> &mut f64 {
        let in_tree = self.places.get(node).and_then(|place| {
            let cell = self.trees[place.tree.index()].tree.cell_named(place.node, flavor_resource)?;
            Some((place.tree, cell))
        });
        match in_tree {
            Some((tree, cell)) => &mut self.trees[tree.index()].history[cell.index()],
            None => &mut self.dormant.entry((node.clone(), flavor_resource.clone())).or_default().history,
        }
    }
}
