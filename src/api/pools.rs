//! Concurrency pools, at one moment and over time. `docs/pools.md` has their rules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    page::ContinueToken,
    time::{Span, When},
};
use crate::model::{Figure, LevelDemand, LevelLimits, LevelName, Millis, PoolName, PoolRule, Time};

/// A concurrency pool: the seats of a server, shared among priority levels.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolView {
    /// The pool's name.
    pub name: PoolName,
    /// The limit that the server is to enforce for each level.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub limits: LevelLimits,
    /// The rule that set the limits.
    pub rule: PoolRule,
    /// How many seats the pool has.
    pub seats: u32,
    /// The sum of the levels' nominal seats, which rounding up can put a few above `seats`.
    pub total: u64,
    /// What the exempt levels leave of `total`.
    pub left: Figure,
    /// When the server last reported its demand.
    pub sampled_at: Option<Time>,
    /// Each level's bounds, demand and limit.
    pub levels: Vec<LevelView>,
    /// Who lends to whom. Seats are alike, so each borrower is taken to draw on all lenders in proportion.
    pub loans: Vec<Loan>,
}

/// One priority level of a pool. Amounts are seats.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelView {
    /// The level's name.
    pub name: LevelName,
    /// Whether the level's requests never wait.
    pub exempt: bool,
    /// How strongly the level competes for spare seats.
    pub weight: u32,
    /// What the level never lends.
    pub min: u64,
    /// What the level owns.
    pub nominal: u64,
    /// The most that the level may have by borrowing.
    pub max: u64,
    /// The demand of the last sample.
    pub demand: LevelDemand,
    /// The demand, smoothed over many samples.
    pub smoothed_demand: Figure,
    /// What the level is sure to get, given its demand.
    pub floor: Figure,
    /// What the level would like to have.
    pub target: Figure,
    /// What the level got.
    pub limit: u64,
}

/// Seats that one level lends to another.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Loan {
    /// The lender.
    pub from: LevelName,
    /// The borrower.
    pub to: LevelName,
    /// How many seats are lent.
    pub seats: Figure,
}

/// The query of `GET /v1/pools`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolsQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}

/// The query of a pool's history.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PoolHistoryQuery {
    /// The first point. By default a day before `to`, or the start of the log if that is later.
    pub from: Option<When>,
    /// The last point. By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The time between two points. By default a round step that gives at most 500 points.
    pub step: Option<Span>,
}

/// A pool's demand and limits over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PoolHistory {
    /// The time of the first point.
    pub from: Time,
    /// The time of the last point.
    pub to: Time,
    /// The time between two points.
    pub step: Millis,
    /// A series for each level that the pool has at `from` or at `to`.
    pub series: Vec<LevelSeries>,
}

/// One level's demand and limit over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LevelSeries {
    /// The level's name.
    pub level: LevelName,
    /// The points, in order of time.
    pub points: Vec<LevelPoint>,
}

/// One level at one time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelPoint {
    /// The time of the point.
    pub time: Time,
    /// The level's limit at that time.
    pub limit: u64,
    /// The rule that set the limit.
    pub rule: PoolRule,
    /// The demand of the last sample.
    pub demand: LevelDemand,
    /// The demand, smoothed over many samples.
    pub smoothed_demand: Figure,
    /// The lowest limit since the point before.
    pub min_limit: u64,
    /// The highest limit since the point before.
    pub max_limit: u64,
    /// The highest demand since the point before.
    pub max_demand: Figure,
}

/// How a level's limit moved between two moments.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LimitDiff {
    /// The pool that the level is in.
    pub pool: PoolName,
    /// The level's name.
    pub level: LevelName,
    /// The earlier limit, or `null` if the level did not exist.
    pub from: Option<u64>,
    /// The later limit, or `null` if the level no longer exists.
    pub to: Option<u64>,
}

/// What one level wanted and got, as means over the samples of a span.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LevelOutcome {
    /// How many samples there were.
    pub samples: u64,
    /// The mean of each sample's highest demand.
    pub mean_demand: Figure,
    /// The mean of the limit that each sample led to.
    pub mean_limit: Figure,
    /// The mean of the demand beyond that limit.
    pub mean_shortfall: Figure,
}

/// The outcome of each level of each pool.
pub type PoolOutcomes = BTreeMap<PoolName, BTreeMap<LevelName, LevelOutcome>>;
