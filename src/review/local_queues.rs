//! The usage by which LocalQueues are ordered inside their ClusterQueue, now and over time.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::{Point, Result, Review, plot::Plotter};
use crate::{
    model::{Entry, Event, Figure, Figures, Kind, LocalQueueKey, QueueName, Spec, Time},
    state::{LocalQueueUsage, State, figure},
};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalFigures {
    /// The lower goes first (rule A4). `null` is infinite.
    pub fair_sharing_usage: Figure,
    pub usage: Figures,
    /// The moving average of usage.
    pub consumed: Figures,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueView {
    pub local_queue: LocalQueueKey,
    pub weight: Figure,
    #[serde(flatten)]
    pub figures: LocalFigures,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalSeries {
    pub local_queue: LocalQueueKey,
    pub cluster_queue: QueueName,
    pub points: Vec<LocalPoint>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalPoint {
    pub time: Time,
    #[serde(flatten)]
    pub figures: LocalFigures,
    pub min_fair_sharing_usage: Figure,
    pub max_fair_sharing_usage: Figure,
}

fn shown_usage(state: &State, key: &LocalQueueKey) -> LocalQueueUsage {
    state.local_usage(key, |tab| tab.present)
}

impl LocalFigures {
    fn of(state: &State, key: &LocalQueueKey) -> Self {
        let tabs = || state.tabs(key).filter(|(_, tab)| tab.present > 0 || tab.consumed.average > 0.0);
        Self {
            fair_sharing_usage: Figure(shown_usage(state, key).value()),
            usage: tabs().map(|(resource, tab)| (resource.clone(), figure(resource, tab.present))).collect(),
            consumed: tabs()
                .map(|(resource, tab)| (resource.clone(), resource.natural(tab.consumed.average)))
                .collect(),
        }
    }
}

/// The LocalQueues of each ClusterQueue that orders its line by their usage.
pub(super) fn ordered_by_usage(state: &State) -> BTreeMap<QueueName, Vec<LocalQueueKey>> {
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    for object in state.objects().of_kind(Kind::LocalQueue).take_while(|_| state.policy().local_sharing.is_some()) {
        if let Spec::LocalQueue(spec) = &object.spec
            && state.queue(&spec.cluster_queue).and_then(|node| node.queue()).is_some_and(|queue| queue.orders_by_usage)
        {
            queues.entry(spec.cluster_queue.clone()).or_default().push(LocalQueueKey::trusted(object.key.name.clone()));
        }
    }
    queues
}

impl LocalQueueView {
    pub(super) fn of(state: &State, key: &LocalQueueKey) -> Self {
        let weight = Figure(state.objects().local_queue(key).map_or(1.0, |spec| spec.fair_sharing.weight.to_f64()));
        Self { local_queue: key.clone(), weight, figures: LocalFigures::of(state, key) }
    }
}

/// Whether an entry can change the usage of a queue's LocalQueues.
fn moves(entry: &Entry, queue: &QueueName) -> bool {
    entry.events.iter().any(|(_, event)| {
        matches!(event, Event::UsageSampled(_)) || event.object().is_some() || event.charged_queue() == Some(queue)
    })
}

impl Review<'_> {
    pub(super) fn local_series(
        &self,
        wanted: BTreeSet<(QueueName, LocalQueueKey)>,
        (from, to): (Point, Point),
        times: &[Time],
    ) -> Result<Vec<LocalSeries>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut queues = BTreeMap::<QueueName, Vec<_>>::new();
        wanted.into_iter().for_each(|(queue, key)| queues.entry(queue).or_default().push((key, Plotter::new(times))));
        self.sweep(from, to, |until, state, entry| {
            for (key, plotter) in queues
                .iter_mut()
                .filter(|(queue, _)| entry.is_none_or(|entry| moves(entry, queue)))
                .flat_map(|(_, plotters)| plotters)
            {
                let point = |time, min: LocalQueueUsage, max: LocalQueueUsage| LocalPoint {
                    time,
                    figures: LocalFigures::of(state, key),
                    min_fair_sharing_usage: Figure(min.value()),
                    max_fair_sharing_usage: Figure(max.value()),
                };
                plotter.held_until(until, || state.objects().local_queue(key).map(|_| shown_usage(state, key)), point);
            }
        })?;
        let series = queues.into_iter().flat_map(|(queue, plotters)| {
            plotters.into_iter().map(move |(local_queue, plotter)| LocalSeries {
                local_queue,
                cluster_queue: queue.clone(),
                points: plotter.points,
            })
        });
        Ok(series.collect())
    }
}
