//! The usage by which LocalQueues are ordered inside their ClusterQueue, over time.

use std::collections::{BTreeMap, BTreeSet};

use super::plot::{Grid, Plotter, for_each_state};
use crate::{
    api::{LocalQueuePoint, LocalQueueSeries, LogPoint},
    model::{Entry, Event, Figure, LocalQueueKey, QueueName},
    review::{
        error::Result,
        query::quota::{local_queue_figures, present_usage},
        reader::Review,
    },
    state::LocalQueueUsage,
};

/// A series for each of some LocalQueues, which come with their ClusterQueues. It is made by folding the span again.
pub(super) fn local_queue_series(
    review: &Review<'_>,
    wanted: BTreeSet<(QueueName, LocalQueueKey)>,
    (from, to): (LogPoint, LogPoint),
    grid: &Grid,
) -> Result<Vec<LocalQueueSeries>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut by_cluster_queue = BTreeMap::<QueueName, Vec<_>>::new();
    for (cluster_queue, key) in wanted {
        by_cluster_queue.entry(cluster_queue).or_default().push((key, Plotter::new(grid)));
    }
    for_each_state(review, from, to, |state, until, entry| {
        for (cluster_queue, plotters) in &mut by_cluster_queue {
            if entry.is_some_and(|entry| !changes_usage(entry, cluster_queue)) {
                continue;
            }
            for (key, plotter) in plotters {
                let measure = || state.objects().local_queue(key).map(|_| present_usage(state, key));
                plotter.held_until(until, measure, |time, min: LocalQueueUsage, max| LocalQueuePoint {
                    time,
                    figures: local_queue_figures(state, key),
                    min_fair_sharing_usage: Figure(min.value()),
                    max_fair_sharing_usage: Figure(max.value()),
                });
            }
        }
    })?;
    let mut series = Vec::new();
    for (cluster_queue, plotters) in by_cluster_queue {
        for (local_queue, plotter) in plotters {
            series.push(LocalQueueSeries { local_queue, cluster_queue: cluster_queue.clone(), points: plotter.points });
        }
    }
    Ok(series)
}

/// Whether an entry can change the usage of a ClusterQueue's LocalQueues.
fn changes_usage(entry: &Entry, queue: &QueueName) -> bool {
    entry.events.iter().any(|(_, event)| {
        matches!(event, Event::UsageSampled(_)) || event.object().is_some() || event.charged_queue() == Some(queue)
    })
}
