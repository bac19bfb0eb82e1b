//! Usage samples, and the history that is folded from them (rules H2 and H3).

use std::collections::BTreeMap;

use super::{AverageStep, CellId, Charge, State, TreeBook};
use crate::model::{Area, NodeKey, Pair, Sample, Time};

/// What a node remembers about one pair.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Memory {
    pub history: f64,
    /// Since the last sample.
    pub area: Area,
}

/// Adds up a cell's usage lazily: only when it changes, or is read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Meter {
    pub area: Area,
    pub until: Time,
}

impl TreeBook {
    fn area(&self, cell: CellId, now: Time) -> Area {
        let Meter { area, until } = self.meters[cell.index()];
        let grown = |area: u128, amount: i128| {
            area.saturating_add(amount.unsigned_abs().saturating_mul((now - until).0.max(0) as u128))
        };
        let used = self.present[cell];
        Area { usage: grown(area.usage, used), borrowing: grown(area.borrowing, self.tree[cell].borrowed(used)) }
    }

    /// Brings the meters up to date before a charge changes the present usage.
    pub(super) fn meter(&mut self, charge: &Charge, now: Time) {
        for item in charge.iter() {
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
    fn remembered(&self, now: Time, keep: impl Fn(&Memory) -> bool) -> Vec<(NodeKey, Pair, Memory)> {
        let dormant = self.dormant.iter().map(|((node, pair), memory)| (node, pair, *memory));
        let live = self.nodes().flat_map(|node| {
            let book = node.book;
            book.tree.cell_ids(node.place.node).map(move |cell| {
                (
                    node.key(),
                    book.tree.pair_of(cell),
                    Memory { history: book.history[cell.index()], area: book.area(cell, now) },
                )
            })
        });
        let mut all: Vec<_> = live.chain(dormant).filter(|(_, _, memory)| keep(memory)).collect();
        all.sort_by_key(|(node, pair, _)| (*node, *pair));
        all.into_iter().map(|(node, pair, memory)| (node.clone(), pair.clone(), memory)).collect()
    }

    pub fn memories(&self) -> BTreeMap<(NodeKey, Pair), Memory> {
        let all = self.remembered(self.time, |memory| *memory != Memory::default());
        all.into_iter().map(|(node, pair, memory)| ((node, pair), memory)).collect()
    }

    /// The sample that would be taken at `now`.
    pub fn sample(&self, now: Time) -> Sample {
        let elapsed = match self.sampled {
            Some(sampled) => now - sampled,
            None => (now - self.started).max(self.policy.sampling_interval),
        };
        let used = self.remembered(now, |memory| memory.area != Area::default());
        let consumed = self
            .consumption(now)
            .into_iter()
            .filter(|(_, consumed)| consumed.area > 0 && self.local_half_life().is_some());
        Sample {
            elapsed,
            nodes: used.into_iter().map(|(node, pair, memory)| (node, pair, memory.area)).collect(),
            local_queues: consumed.map(|((local, resource), consumed)| (local, resource, consumed.area)).collect(),
        }
    }

    /// Takes a sample into every node's history (rule H3).
    pub(super) fn fold_sample(&mut self, sample: &Sample) {
        let step = AverageStep::new(sample.elapsed, self.policy.half_life, self.rules);
        let borrowed = || sample.nodes.iter().filter(|(_, _, area)| area.borrowing > 0);
        let updated: Vec<f64> =
            borrowed().map(|(node, pair, area)| step.next(*self.history_mut(node, pair), area.borrowing)).collect();
        for book in &mut self.trees {
            for history in &mut book.history {
                *history = step.next(*history, 0);
            }
            book.meters.fill(Meter { area: Area::default(), until: self.time });
        }
        self.dormant.retain(|_, memory| {
            *memory = Memory { history: step.next(memory.history, 0), area: Area::default() };
            memory.history > 0.0
        });
        for ((node, pair, _), history) in borrowed().zip(updated) {
            *self.history_mut(node, pair) = history;
        }
        self.sampled = Some(self.time);
    }

    fn history_mut(&mut self, node: &NodeKey, pair: &Pair) -> &mut f64 {
        let in_tree = self.places.get(node).and_then(|place| {
            let cell = self.trees[place.tree.index()].tree.cell_named(place.node, pair)?;
            Some((place.tree, cell))
        });
        match in_tree {
            Some((tree, cell)) => &mut self.trees[tree.index()].history[cell.index()],
            None => &mut self.dormant.entry((node.clone(), pair.clone())).or_default().history,
        }
    }
}
