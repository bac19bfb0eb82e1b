//! History worked out again from the usage samples, with other half-lives (rules H3 and A2).

use std::{collections::BTreeMap, sync::Arc};

use super::average::AverageStep;
use crate::{
    model::{FlavorResource, LocalQueueKey, Millis, QuotaNodeKey, ResourceName, RulesVersion, UsageSample},
    state::State,
};

/// Folds a log's samples again. History that is not given another half-life stays as it is.
pub struct Refold {
    nodes: Option<MovingAverages<(QuotaNodeKey, FlavorResource)>>,
    local_queues: Option<MovingAverages<(LocalQueueKey, ResourceName)>>,
}

impl Refold {
    /// Takes the half-lives for quota nodes and for LocalQueues. Returns `None` if neither is given.
    pub fn new(node_half_life: Option<Millis>, local_queue_half_life: Option<Millis>) -> Option<Self> {
        if node_half_life.is_none() && local_queue_half_life.is_none() {
            return None;
        }
        Some(Self {
            nodes: node_half_life.map(MovingAverages::new),
            local_queues: local_queue_half_life.map(MovingAverages::new),
        })
    }

    /// Takes in a sample that was logged under a version of the rules.
    pub fn add(&mut self, sample: &UsageSample, rules: RulesVersion) {
        if let Some(averages) = &mut self.nodes {
            let integrals = sample
                .nodes
                .iter()
                .map(|(node, flavor_resource, integral)| ((node.clone(), flavor_resource.clone()), integral.borrowing));
            averages.add(sample.elapsed, rules, integrals);
        }
        if let Some(averages) = &mut self.local_queues {
            let integrals = sample
                .local_queues
                .iter()
                .map(|(local_queue, resource, integral)| ((local_queue.clone(), resource.clone()), *integral));
            averages.add(sample.elapsed, rules, integrals);
        }
    }

    /// A copy of the state with this history, and with the quota nodes' half-life in its Configuration.
    pub fn replace_history_of(self, state: &State) -> State {
        let mut snapshot = state.snapshot();
        if let Some(MovingAverages { half_life, values }) = self.nodes {
            for borrowing in snapshot.borrowing_histories.values_mut() {
                borrowing.history = 0.0;
            }
            for (key, history) in values {
                snapshot.borrowing_histories.entry(key).or_default().history = history;
            }
            let mut configuration = Arc::unwrap_or_clone(snapshot.objects.configuration());
            if let Some(sharing) = &mut configuration.fair_sharing {
                sharing.historical_borrowing.borrowing_half_life_time = Some(half_life);
                Arc::make_mut(&mut snapshot.objects).insert(configuration.into());
            }
        }
        if let Some(MovingAverages { values, .. }) = self.local_queues {
            for consumed in snapshot.local_queue_history.values_mut() {
                consumed.average = 0.0;
            }
            for (key, average) in values {
                snapshot.local_queue_history.entry(key).or_default().average = average;
            }
        }
        snapshot.into()
    }
}

/// Moving averages with one half-life.
struct MovingAverages<K> {
    half_life: Millis,
    values: BTreeMap<K, f64>,
}

impl<K: Ord> MovingAverages<K> {
    fn new(half_life: Millis) -> Self {
        Self { half_life, values: BTreeMap::new() }
    }

    fn add(&mut self, elapsed: Millis, rules: RulesVersion, integrals: impl Iterator<Item = (K, u128)>) {
        let step = AverageStep::new(elapsed, self.half_life, rules);
        let mut sampled = Vec::new();
        for (key, integral) in integrals.filter(|(_, integral)| *integral > 0) {
            let average = step.next(self.values.get(&key).copied().unwrap_or(0.0), integral);
            sampled.push((key, average));
        }
        for average in self.values.values_mut() {
            *average = step.next(*average, 0);
        }
        self.values.extend(sampled);
    }
}
