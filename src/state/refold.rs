//! History folded again from the samples, with other half-lives (rules H3 and A2).

use std::{collections::BTreeMap, sync::Arc};

use super::{Blend, State, mean};
use crate::model::{LocalQueueKey, Millis, NodeKey, Pair, ResourceName, Sample};

/// What is not given another half-life stays as it is.
pub struct Refold {
    nodes: Option<Averages<(NodeKey, Pair)>>,
    local_queues: Option<Averages<(LocalQueueKey, ResourceName)>>,
}

struct Averages<K> {
    half_life: Millis,
    values: BTreeMap<K, f64>,
}

impl<K: Ord> Averages<K> {
    fn new(half_life: Millis) -> Self {
        Self { half_life, values: BTreeMap::new() }
    }

    fn add(&mut self, elapsed: Millis, areas: impl Iterator<Item = (K, u128)>) {
        let blend = Blend::after(elapsed, self.half_life);
        self.values.values_mut().for_each(|value| *value = blend.mix(*value, 0.0));
        areas
            .filter(|(_, area)| *area > 0)
            .for_each(|(key, area)| *self.values.entry(key).or_default() += blend.mix(0.0, mean(area, elapsed)));
    }
}

impl Refold {
    /// `None` if there is nothing to fold again.
    pub fn new(of_nodes: Option<Millis>, of_local_queues: Option<Millis>) -> Option<Self> {
        of_nodes
            .or(of_local_queues)
            .map(|_| Self { nodes: of_nodes.map(Averages::new), local_queues: of_local_queues.map(Averages::new) })
    }

    pub fn add(&mut self, sample: &Sample) {
        if let Some(averages) = &mut self.nodes {
            averages.add(
                sample.elapsed,
                sample.nodes.iter().map(|(node, pair, area)| ((node.clone(), pair.clone()), area.borrowing)),
            );
        }
        if let Some(averages) = &mut self.local_queues {
            averages.add(
                sample.elapsed,
                sample.local_queues.iter().map(|(local, resource, area)| ((local.clone(), resource.clone()), *area)),
            );
        }
    }

    /// A copy of the state with this history, and with the nodes' half-life in its Configuration.
    pub fn replace_history_of(self, state: &State) -> State {
        let mut image = state.image();
        if let Some(Averages { half_life, values }) = self.nodes {
            image.memories.values_mut().for_each(|memory| memory.history = 0.0);
            values.into_iter().for_each(|(key, history)| image.memories.entry(key).or_default().history = history);
            let mut configuration = Arc::unwrap_or_clone(image.objects.configuration());
            if let Some(sharing) = &mut configuration.fair_sharing {
                sharing.historical_borrowing.borrowing_half_life_time = Some(half_life);
                Arc::make_mut(&mut image.objects).insert(configuration.into());
            }
        }
        if let Some(Averages { values, .. }) = self.local_queues {
            image.consumption.values_mut().for_each(|consumed| consumed.average = 0.0);
            values.into_iter().for_each(|(key, average)| image.consumption.entry(key).or_default().average = average);
        }
        image.into()
    }
}
