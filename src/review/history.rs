//! Shares over time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Continue, Gap, LocalSeries, Result, Review, ShareFigures, Span, When,
    local_queues::ordered_by_usage,
    nodes::{no_such_node, parse_nodes},
    page::checked_limit,
    plot::{Plotter, grid},
};
use crate::{
    model::{Millis, QuotaNodeKey, Time},
    store::projections::Passage,
};

const DEFAULT_SERIES: usize = 100;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// Nodes, separated by commas. Without it, all that exist at `from` or at `to`.
    pub node: Option<String>,
    /// The first point. By default a day before `to`, or the start of the log if that is later.
    pub from: Option<When>,
    /// The last point. By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// By default a round step that gives at most 500 points.
    pub step: Option<Span>,
    /// Folds the history again with this half-life.
    pub half_life: Option<Span>,
    /// Series to a page; 100 by default.
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct History {
    pub from: Time,
    pub to: Time,
    pub step: Millis,
    pub series: Vec<Series>,
    /// Of those queues that order their line by the usage of LocalQueues.
    #[serde(rename = "localQueues")]
    pub local_queues: Vec<LocalSeries>,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<Continue>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Series {
    pub node: QuotaNodeKey,
    /// Steps in which the node did not exist have none.
    pub points: Vec<HistoryPoint>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryPoint {
    pub time: Time,
    #[serde(flatten)]
    pub share: ShareFigures,
    /// The lowest share since the point before.
    pub min_weighted_share: i64,
    /// The highest share since the point before.
    pub max_weighted_share: i64,
}

impl Review<'_> {
    pub fn history(&self, query: &HistoryQuery) -> Result<History> {
        let (from, to) = self.span(query.from.as_ref(), query.to.as_ref(), Some(Millis::DAY))?;
        let ends = [self.view.state_at(from.seq)?, self.view.state_at(to.seq)?];
        let mut nodes = match &query.node {
            Some(list) => parse_nodes(list)?,
            None => ends.iter().flat_map(|state| state.nodes().map(|node| node.key().clone())).collect(),
        };
        let (after, limit) =
            (Continue::after::<QuotaNodeKey>(query.next.as_ref())?, checked_limit(query.limit, DEFAULT_SERIES)?);
        nodes.sort();
        nodes.dedup();
        nodes.retain(|node| Some(node) > after.as_ref());
        let next = (nodes.len() > limit).then(|| Continue { at: to, after: nodes[limit - 1].to_string() });
        nodes.truncate(limit);

        let local_queues: BTreeSet<_> = (ends.iter().flat_map(|state| ordered_by_usage(state)))
            .filter(|(queue, _)| nodes.binary_search(&QuotaNodeKey::Queue(queue.clone())).is_ok())
            .flat_map(|(queue, keys)| keys.into_iter().map(move |key| (queue.clone(), key)))
            .collect();

        let (step, times) = grid(from.time, to.time, query.step, nodes.len() + local_queues.len())?;
        let mut plotters: Vec<Plotter<'_, i64, HistoryPoint>> = nodes.iter().map(|_| Plotter::new(&times)).collect();
        let plot = |place: usize, passage: Passage<'_>| match passage {
            Passage::Between(min, max) => plotters[place].ranged(min, max),
            Passage::Held(until, node) => {
                let point = |time, min_weighted_share, max_weighted_share| {
                    let flavor_resources =
                        node.flavor_resources().map(|it| (it.flavor_resource, it.usage, it.borrowing, it.history));
                    HistoryPoint {
                        time,
                        share: ShareFigures::new(node.share_parts(), flavor_resources),
                        min_weighted_share,
                        max_weighted_share,
                    }
                };
                plotters[place].held_until(until, || node.exists().then(|| node.share().rounded()), point);
            }
        };
        self.view
            .play_series(&nodes, &times, Span::positive(query.half_life, "halfLife")?, plot, || self.cancel.check())?;
        let local_queues = self.local_series(local_queues, (from, to), &times)?;

        let series: Vec<Series> =
            nodes.into_iter().zip(plotters).map(|(node, plotter)| Series { node, points: plotter.points }).collect();
        let latest = self.view.latest();
        match series.iter().find(|series| series.points.is_empty() && latest.node(&series.node).is_none()) {
            Some(unknown) if query.node.is_some() => Err(no_such_node(latest, &unknown.node)),
            _ => Ok(History {
                from: from.time,
                to: to.time,
                step,
                series,
                local_queues,
                gaps: self.gaps(from.time, to.time)?,
                next,
            }),
        }
    }
}
