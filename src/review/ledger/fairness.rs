//! How far the split of borrowed hours was from the weights. `docs/usage.md` defines the measure.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{NodeKey, ResourceName, Sample, Time},
    state::{NodeRef, State},
};

pub(super) struct Fairness {
    from: Time,
    /// The nodes that had work waiting at the last sample.
    waiting: BTreeSet<NodeKey>,
    pub splits: BTreeMap<(ResourceName, NodeKey), Split>,
}

/// Areas of borrowing while a node and at least one sibling both wanted more.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Split {
    pub got: f64,
    pub due: f64,
}

fn waiting(state: &State) -> BTreeSet<NodeKey> {
    let waits = |node: &NodeRef<'_>| !node.workloads().line.is_empty() || node.workloads().claims > 0;
    state.nodes().filter(waits).flat_map(NodeRef::path).map(|node| node.key().clone()).collect()
}

impl Fairness {
    pub fn new(state: &State, from: Time) -> Self {
        Self { from, waiting: waiting(state), splits: BTreeMap::new() }
    }

    pub fn observe(&mut self, sample: &Sample, time: Time, state: &State) {
        let before = std::mem::replace(&mut self.waiting, waiting(state));
        let mut contests = BTreeMap::<&NodeKey, Vec<NodeRef<'_>>>::new();
        for node in self.waiting.intersection(&before).filter_map(|key| state.node(key)) {
            if let Some(parent) = node.parent() {
                contests.entry(parent.key()).or_default().push(node);
            }
        }
        // The first sample can reach back to before the span.
        let inside = ((time - self.from).0 as f64 / sample.elapsed.0 as f64).min(1.0);
        for rivals in contests.values().filter(|rivals| rivals.len() > 1) {
            let mut borrowed = BTreeMap::<&ResourceName, Vec<f64>>::new();
            for (place, rival) in rivals.iter().enumerate() {
                let own = sample.nodes[sample.nodes.partition_point(|(node, _, _)| node < rival.key())..].iter();
                for (_, pair, area) in
                    own.take_while(|(node, _, _)| node == rival.key()).filter(|(_, _, area)| area.borrowing > 0)
                {
                    borrowed.entry(&pair.resource).or_insert_with(|| vec![0.0; rivals.len()])[place] +=
                        area.borrowing as f64 * inside;
                }
            }
            let weights: f64 = rivals.iter().map(|rival| rival.node().formula.weight).sum();
            for (resource, areas) in borrowed.into_iter().filter(|_| weights > 0.0) {
                let all: f64 = areas.iter().sum();
                for (rival, got) in rivals.iter().zip(areas) {
                    let split = self.splits.entry((resource.clone(), rival.key().clone())).or_default();
                    split.got += got;
                    split.due += all * rival.node().formula.weight / weights;
                }
            }
        }
    }

    /// The part of all contested borrowing that went to the wrong node, from 0 to 1.
    pub fn error(&self, resource: &ResourceName) -> Option<f64> {
        let splits = || self.splits.iter().filter(|((own, _), _)| own == resource).map(|(_, split)| split);
        let all: f64 = splits().map(|split| split.got).sum();
        (all > 0.0).then(|| splits().map(|split| (split.got - split.due).abs()).sum::<f64>() / (2.0 * all))
    }
}
