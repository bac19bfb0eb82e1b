//! Shares over time. They are read from the stored series, and need no fold of the log.

use std::{collections::BTreeSet, fmt, str::FromStr};

use super::{
    local_queues::local_queue_series,
    plot::{Grid, Plotter},
};
use crate::{
    api::{ContinueToken, HistoryQuery, LogPoint, ShareHistory, SharePoint, ShareSeries},
    model::{Millis, QuotaNodeKey, Seq},
    review::query::timeline::deleted_objects,
    review::{
        error::{Result, ReviewError},
        moments::positive,
        paging::{checked_limit, last_key, list_point},
        query::quota::{ShareInput, local_queues_ordered_by_usage, no_such_node, parse_nodes, sum_share_figures},
        reader::Review,
    },
    store::projections::SeriesSpan,
};

/// How many series a page has unless the query says otherwise.
const DEFAULT_SERIES: usize = 100;

/// Where a page of a history ended. It holds the span's start, because one such as `1h ago` would move between pages.
struct HistoryCursor {
    from: LogPoint,
    last_listed: QuotaNodeKey,
}

impl fmt::Display for HistoryCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}~{}~{}", self.from.seq.0, self.from.time, self.last_listed)
    }
}

impl FromStr for HistoryCursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let [seq, time, node] = text.split('~').collect::<Vec<_>>()[..] else { anyhow::bail!("not three parts") };
        Ok(Self { from: LogPoint { seq: Seq(seq.parse()?), time: time.parse()? }, last_listed: node.parse()? })
    }
}

/// One page of the share series of some queues and cohorts.
pub fn share_history(review: &Review<'_>, query: &HistoryQuery) -> Result<ShareHistory> {
    let cursor = last_key::<HistoryCursor>(query.next.as_ref())?;
    let (from, to) = history_span(review, query, cursor.as_ref())?;
    let ends = [review.reader.state_at(from.seq)?, review.reader.state_at(to.seq)?];
    let mut nodes = match &query.node {
        Some(list) => parse_nodes(list)?,
        None => {
            let deleted =
                deleted_objects(review, from, to)?.into_iter().filter_map(|(key, _)| key.to_string().parse().ok());
            ends.iter().flat_map(|state| state.nodes().map(|node| node.key().clone())).chain(deleted).collect()
        }
    };
    let last_listed = cursor.map(|cursor| cursor.last_listed);
    let limit = checked_limit(query.limit, DEFAULT_SERIES)?;
    nodes.sort();
    nodes.dedup();
    nodes.retain(|node| Some(node) > last_listed.as_ref());
    let next = (nodes.len() > limit).then(|| ContinueToken {
        at: to,
        after: HistoryCursor { from, last_listed: nodes[limit - 1].clone() }.to_string(),
    });
    nodes.truncate(limit);

    let mut local_queues = BTreeSet::new();
    let with_local_queues = ends.iter().filter(|_| query.local_queues != Some(false));
    for (queue, keys) in with_local_queues.flat_map(|state| local_queues_ordered_by_usage(state)) {
        if nodes.binary_search(&QuotaNodeKey::Queue(queue.clone())).is_ok() {
            local_queues.extend(keys.into_iter().map(|key| (queue.clone(), key)));
        }
    }
    let grid = Grid::new(from.time, to.time, query.step, nodes.len() + local_queues.len())?;
    let series = share_series(review, nodes, &grid, positive(query.half_life, "halfLife")?)?;
    let latest = review.latest();
    if query.node.is_some()
        && let Some(unknown) =
            series.iter().find(|series| series.points.is_empty() && latest.node(&series.node).is_none())
    {
        return Err(no_such_node(latest, &unknown.node));
    }
    Ok(ShareHistory {
        from: from.time,
        to: to.time,
        step: grid.step,
        series,
        local_queues: local_queue_series(review, local_queues, (from, to), &grid)?,
        gaps: review.gaps(from.time, to.time)?,
        next,
    })
}

/// The span of a page, which is that of the first page.
fn history_span(
    review: &Review<'_>,
    query: &HistoryQuery,
    cursor: Option<&HistoryCursor>,
) -> Result<(LogPoint, LogPoint)> {
    let Some(&HistoryCursor { from, .. }) = cursor else {
        return review.span(query.from.as_ref(), query.to.as_ref(), Some(Millis::DAY));
    };
    let to = list_point(review, None, query.next.as_ref())?;
    if from.seq > to.seq || from.time > to.time {
        return Err(ReviewError::invalid("continue", ContinueToken::FOREIGN));
    }
    Ok((from, to))
}

fn share_series(
    review: &Review<'_>,
    nodes: Vec<QuotaNodeKey>,
    grid: &Grid,
    half_life: Option<Millis>,
) -> Result<Vec<ShareSeries>> {
    let mut plotters: Vec<Plotter<'_, i64, SharePoint>> = nodes.iter().map(|_| Plotter::new(grid)).collect();
    let plot = |index: usize, passage: SeriesSpan<'_>| match passage {
        SeriesSpan::Between(min, max) => plotters[index].ranged(min, max),
        SeriesSpan::Held(until, node) => {
            let measure = || node.exists().then(|| node.share().rounded());
            plotters[index].held_until(until, measure, |time, min_weighted_share, max_weighted_share| {
                let inputs = node.flavor_resources().map(|series| ShareInput {
                    resource: &series.flavor_resource.resource,
                    usage: series.usage,
                    borrowing: series.borrowing,
                    history: series.history,
                });
                let share = sum_share_figures(node.share_parts(), inputs);
                SharePoint { time, share, min_weighted_share, max_weighted_share }
            });
        }
    };
    review.reader.play_series(&nodes, &grid.times, half_life, plot, || review.cancel.check())?;
    Ok(nodes.into_iter().zip(plotters).map(|(node, plotter)| ShareSeries { node, points: plotter.points }).collect())
}
