//! Shares over time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Continue, Result, Review, ReviewError, ShareFigures, Span, When,
    nodes::{no_such_node, parse_nodes},
    page::checked_limit,
};
use crate::{
    model::{Millis, NodeKey, Time},
    state::Share,
    store::archive::NodeSeries,
};

pub const MAX_POINTS: usize = 500_000;
const DEFAULT_SERIES: usize = 100;
const DEFAULT_POINTS: i64 = 500;
const STEPS_IN_SECONDS: [i64; 14] =
    [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800, 2_592_000];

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
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<Continue>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Series {
    pub node: NodeKey,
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

/// Turns the conditions that a node passed through into points.
struct Plotter<'a> {
    times: &'a [Time],
    /// The end of the condition before, which is when the present one began.
    began: Time,
    extremes: Option<(Share, Share)>,
    points: Vec<HistoryPoint>,
}

impl Plotter<'_> {
    fn held_until(&mut self, until: Time, node: &NodeSeries, from: Time) {
        let began = std::mem::replace(&mut self.began, until);
        if until < from || (until == from && began < from) || self.times.is_empty() {
            return;
        }
        let share = node.exists().then(|| node.share());
        let alone = share.map(|share| (share, share));
        self.extremes = self
            .extremes
            .zip(share)
            .map(|((min, max), share)| (min.min(share), max.max(share)))
            .or(self.extremes)
            .or(alone);
        while let Some((&time, later)) = self.times.split_first().filter(|(time, _)| **time < until) {
            self.times = later;
            let Some((min, max)) = std::mem::replace(&mut self.extremes, alone) else { continue };
            let pairs = node.pairs().map(|pair| (pair.pair, pair.usage, pair.borrowing, pair.history));
            let share = ShareFigures::new(node.share_parts(), pairs);
            self.points.push(HistoryPoint {
                time,
                share,
                min_weighted_share: min.rounded(),
                max_weighted_share: max.rounded(),
            });
        }
    }
}

/// The times from `from` to `to`, a step apart but for the last. `series` of them must fit the limit.
pub(super) fn grid(from: Time, to: Time, step: Option<Span>, series: usize) -> Result<(Millis, Vec<Time>)> {
    let length = (to - from).0;
    let round = STEPS_IN_SECONDS
        .into_iter()
        .map(|seconds| Millis::SECOND.times(seconds))
        .find(|step| length / step.0 < DEFAULT_POINTS);
    let step = Span::positive(step, "step")?.or(round).unwrap_or(Millis(length / DEFAULT_POINTS + 1));
    let points = (length / step.0) as u128 + 1;
    if points * series.max(1) as u128 > MAX_POINTS as u128 {
        let fix = "use a longer step, a shorter span or fewer series";
        return Err(ReviewError::invalid(
            "step",
            format!("{series} series of {points} points are more than {MAX_POINTS} points; {fix}"),
        ));
    }
    let times = std::iter::successors(Some(from), |time| Some(*time + step)).take_while(|time| *time < to);
    Ok((step, times.chain([to]).collect()))
}

impl Review<'_> {
    pub fn history(&self, query: &HistoryQuery) -> Result<History> {
        let (from, to) = self.span(query.from.as_ref(), query.to.as_ref(), Some(Millis::DAY))?;
        let mut nodes = match &query.node {
            Some(list) => parse_nodes(list)?,
            None => {
                let states = [self.view.state_at(from.seq)?, self.view.state_at(to.seq)?];
                states.iter().flat_map(|state| state.nodes().map(|node| node.key().clone())).collect()
            }
        };
        let (after, limit) =
            (Continue::after::<NodeKey>(query.next.as_ref())?, checked_limit(query.limit, DEFAULT_SERIES)?);
        nodes.sort();
        nodes.dedup();
        nodes.retain(|node| Some(node) > after.as_ref());
        let next = (nodes.len() > limit).then(|| Continue { at: to, after: nodes[limit - 1].to_string() });
        nodes.truncate(limit);

        let (step, times) = grid(from.time, to.time, query.step, nodes.len())?;
        let plotter = |_| Plotter { times: &times, began: Time(i64::MIN), extremes: None, points: Vec::new() };
        let mut plotters: Vec<Plotter<'_>> = nodes.iter().map(plotter).collect();
        let half_life = Span::positive(query.half_life, "halfLife")?;
        let plot = |place: usize, until, node: &NodeSeries| plotters[place].held_until(until, node, from.time);
        self.view.play_series(&nodes, from.time..=to.time, half_life, plot, || self.cancel.check())?;

        let series: Vec<Series> =
            nodes.into_iter().zip(plotters).map(|(node, plotter)| Series { node, points: plotter.points }).collect();
        let latest = self.view.latest();
        match series.iter().find(|series| series.points.is_empty() && latest.node(&series.node).is_none()) {
            Some(unknown) if query.node.is_some() => Err(no_such_node(latest, &unknown.node)),
            _ => Ok(History { from: from.time, to: to.time, step, series, next }),
        }
    }
}
