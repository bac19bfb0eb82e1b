//! Records, node by node, the few things that a share depends on, over one block of entries.

use std::collections::BTreeMap;

use super::deltas::{
    BlockPosition, CellConfig, NodeConfig, NodeDelta, NodeDeltas, PresentWeight, ResourceConfig, SamplePoint,
    TimedDelta,
};
use crate::{
    model::{Entry, Event, FlavorResource, Millis, QuotaNodeKey, RulesVersion, Time, UsageSample},
    state::{QuotaNodeRef, SchedulingPolicy, State, TreeGeneration, WideAmount},
};

/// A block of a series while it is recorded.
#[derive(Clone)]
pub(super) struct SeriesBlock {
    /// The time of the entry before the block, from which its times are counted.
    pub start: Time,
    pub samples: Vec<SamplePoint>,
    nodes: BTreeMap<QuotaNodeKey, NodeRecorder>,
    /// The quota trees as last seen. A change of objects replaces them.
    trees: TreeGeneration,
    /// The position of the last entry that was recorded.
    position: BlockPosition,
}

impl SeriesBlock {
    /// A block that begins after `state`, and describes every quota node as it is there.
    pub fn after(state: &State) -> Self {
        let position = BlockPosition::default();
        let mut block = Self {
            start: state.time(),
            samples: Vec::new(),
            nodes: BTreeMap::new(),
            trees: TreeGeneration::default(),
            position,
        };
        block.record_all_nodes(state);
        for ((node, flavor_resource), borrowed) in state.borrowing_histories() {
            if borrowed.history > 0.0 {
                let recorder = block.nodes.entry(node).or_default();
                let flavor_resource = recorder.index_of(&flavor_resource);
                recorder.push(position, NodeDelta::History { flavor_resource, history: borrowed.history });
            }
        }
        block
    }

    /// Records what an entry changed. `state` is the state after the entry.
    pub fn record(&mut self, entry: &Entry, state: &State) {
        self.position = BlockPosition { entry: self.position.entry + 1, millis: (entry.time - self.start).0 };
        if self.trees != state.tree_generation() {
            self.record_all_nodes(state);
        }
        for (_, event) in &entry.events {
            if let Some(queue) = event.charged_queue().and_then(|name| state.queue(name)) {
                self.record_usage_up_to_root(queue);
            }
            if let Event::UsageSampled(sample) = event {
                self.record_sample(sample, state.policy().half_life, entry.rules);
            }
        }
    }

    /// The time of the block's last entry.
    pub fn end(&self) -> Time {
        self.start + Millis(self.position.millis)
    }

    /// Every quota node that the block knows, with its deltas.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&QuotaNodeKey, &NodeDeltas)> {
        self.nodes.iter().map(|(node, recorder)| (node, &recorder.recorded))
    }

    /// A copy of one quota node's deltas. A node that the block does not know has none.
    pub fn deltas_of(&self, node: &QuotaNodeKey) -> NodeDeltas {
        self.nodes.get(node).map(|recorder| recorder.recorded.clone()).unwrap_or_default()
    }

    fn record_all_nodes(&mut self, state: &State) {
        self.trees = state.tree_generation();
        for (key, recorder) in &mut self.nodes {
            if state.node(key).is_none() {
                recorder.record_config(self.position, None);
            }
        }
        for node in state.nodes() {
            let recorder = self.nodes.entry(node.key().clone()).or_default();
            let config = recorder.config_of(node, state.policy());
            recorder.record_config(self.position, Some(config));
            recorder.record_usage(self.position, node);
        }
    }

    fn record_usage_up_to_root(&mut self, queue: QuotaNodeRef<'_>) {
        for node in queue.path() {
            if let Some(recorder) = self.nodes.get_mut(node.key()) {
                recorder.record_usage(self.position, node);
            }
        }
    }

    fn record_sample(&mut self, sample: &UsageSample, half_life: Millis, rules: RulesVersion) {
        let position = self.position;
        self.samples.push(SamplePoint { position, elapsed: sample.elapsed.0, half_life: half_life.0, rules: rules.0 });
        for (node, flavor_resource, integral) in &sample.nodes {
            if integral.borrowing > 0 {
                let recorder = self.nodes.entry(node.clone()).or_default();
                let flavor_resource = recorder.index_of(flavor_resource);
                recorder.push(position, NodeDelta::Borrowed { flavor_resource, integral: integral.borrowing });
            }
        }
    }
}

/// One quota node's deltas so far, and what they add up to, so that only differences are recorded.
#[derive(Clone, Default)]
struct NodeRecorder {
    recorded: NodeDeltas,
    config: Option<NodeConfig>,
    /// The usage of each cell of `config`.
    used: Vec<WideAmount>,
    last_delta: BlockPosition,
}

impl NodeRecorder {
    /// The index by which deltas refer to a flavor resource, which is added to the list if it is new.
    fn index_of(&mut self, wanted: &FlavorResource) -> usize {
        let names = &mut self.recorded.flavor_resources;
        let is_wanted = |(flavor, resource): &(String, String)| {
            flavor == wanted.flavor.as_str() && resource == wanted.resource.as_str()
        };
        if let Some(index) = names.iter().position(is_wanted) {
            return index;
        }
        names.push((wanted.flavor.as_str().into(), wanted.resource.as_str().into()));
        names.len() - 1
    }

    fn push(&mut self, position: BlockPosition, delta: NodeDelta) {
        self.recorded.deltas.push(TimedDelta {
            entries_later: position.entry - self.last_delta.entry,
            millis_later: position.millis - self.last_delta.millis,
            delta,
        });
        self.last_delta = position;
    }

    fn config_of(&mut self, node: QuotaNodeRef<'_>, policy: &SchedulingPolicy) -> NodeConfig {
        let present_weight = match policy.fixed_present_weight {
            Some(weight) => PresentWeight::Fixed(weight),
            None => PresentWeight::OfOneSample { interval: policy.sampling_interval.0, half_life: policy.half_life.0 },
        };
        let cells = node.all_flavor_resources().map(|status| CellConfig {
            flavor_resource: self.index_of(status.flavor_resource),
            listed: status.is_listed,
            borrows_beyond: status.borrows_beyond,
        });
        let formula = node.share_formula();
        let resources = formula.terms.iter().map(|term| ResourceConfig {
            resource: term.resource.to_string(),
            lendable: term.lendable,
            flavors: term.flavors.to_vec(),
        });
        NodeConfig { present_weight, cells: cells.collect(), weight: formula.weight, resources: resources.collect() }
    }

    fn record_config(&mut self, position: BlockPosition, config: Option<NodeConfig>) {
        if config != self.config {
            self.used = vec![0; config.as_ref().map_or(0, |config| config.cells.len())];
            self.config.clone_from(&config);
            self.push(position, NodeDelta::Configured(config.map(Box::new)));
        }
    }

    fn record_usage(&mut self, position: BlockPosition, node: QuotaNodeRef<'_>) {
        for (cell, status) in node.all_flavor_resources().enumerate() {
            let used = status.present_usage;
            if used != self.used[cell] {
                self.used[cell] = used;
                self.push(position, NodeDelta::Usage { cell, used });
            }
        }
    }
}
