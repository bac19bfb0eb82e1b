//! History folded again from the samples, with other half-lives (rules H3 and A2).

use std::{collections::BTreeMap, sync::Arc};

use super::{AverageStep, State};
use crate::model::{FlavorResource, LocalQueueKey, Millis, QuotaNodeKey, ResourceName, RulesVersion, Sample};

/// What is not given another half-life stays as it is.
pub struct Refold {
    nodes: Option<Averages<(QuotaNodeKey, FlavorResource)>>,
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

    fn add(&mut self, elapsed: Millis, rules: RulesVersion, areas: impl Iterator<Item = (K, u128)>) {
        let step = AverageStep::new(elapsed, self.half_life, rules);
        let mut updated = Vec::new();
        for (key, area) in areas.filter(|(_, area)| *area > 0) {
            let average = step.next(self.values.get(&key).copied().unwrap_or(0.0), area);
            updated.push((key, average));
        }
        for average in self.values.values_mut() {
            *average = step.next(*average, 0);
        }
        self.values.extend(updated);
    }
}

impl Refold {
    /// `None` if there is nothing to fold again.
    pub fn new(of_nodes: Option<Millis>, of_local_queues: Option<Millis>) -> Option<Self> {
        of_nodes
            .or(of_local_queues)
            .map(|_| Self { nodes: of_nodes.map(Averages::new), local_queues: of_local_queues.map(Averages::new) })
    }

    /// Takes in a sample that was logged under a version of the rules.
    pub fn add(&mut self, sample: &Sample, rules: RulesVersion) {
        if let Some(averages) = &mut self.nodes {
            averages.add(
                sample.elapsed,
                rules,
                sample
                    .nodes
                    .iter()
                    .map(|(node, flavor_resource, area)| ((node.clone(), flavor_resource.clone()), area.borrowing)),
            );
        }
        if let Some(averages) = &mut self.local_queues {
            averages.add(
                sample.elapsed,
                rules,
                sample.local_queues.iter().map(|(local, resource, area)| ((local.clone(), resource.clone()), *area)),
            );
        }
    }

    /// A copy of the state with this history, and with the nodes' half-life in its Configuration.
    pub fn replace_history_of(self, state: &State) -> State {
        let mut snapshot = state.snapshot();
        if let Some(Averages { half_life, values }) = self.nodes {
            snapshot.memories.values_mut().for_each(|memory| memory.history = 0.0);
            values.into_iter().for_each(|(key, history)| snapshot.memories.entry(key).or_default().history = history);
            let mut configuration = Arc::unwrap_or_clone(snapshot.objects.configuration());
            if let Some(sharing) = &mut configuration.fair_sharing {
                sharing.historical_borrowing.borrowing_half_life_time = Some(half_life);
                Arc::make_mut(&mut snapshot.objects).insert(configuration.into());
            }
        }
        if let Some(Averages { values, .. }) = self.local_queues {
            snapshot.consumption.values_mut().for_each(|consumed| consumed.average = 0.0);
            values
                .into_iter()
                .for_each(|(key, average)| snapshot.consumption.entry(key).or_default().average = average);
        }
        snapshot.into()
    }
}
