//! When a waiting workload is expected to start, and how well such estimates have held.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::workloads::WorkloadView;
use crate::model::{Millis, Time, WorkloadKey};

/// When a pending workload is expected to start. It is a forecast, and no promise.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartEstimate {
    /// Whether there is an expected start, or why not.
    pub outlook: StartOutlook,
    /// The median of the starts in the futures that were played.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Time>,
    /// The beginning of the likely range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest: Option<Time>,
    /// The end of the likely range. It is left out if some future ended before the workload started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Time>,
    /// With `AfterForecast`: the time up to which the workload waited in most futures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast_end: Option<Time>,
    /// The estimate in a sentence.
    pub summary: String,
    /// What the estimate assumes, in sentences. Lists leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// The data that `assumptions` is made from.
    #[serde(skip)]
    pub basis: Option<ForecastBasis>,
}

impl StartEstimate {
    /// An estimate that names no time.
    pub fn without_time(outlook: StartOutlook) -> Self {
        Self {
            outlook,
            expected: None,
            earliest: None,
            latest: None,
            forecast_end: None,
            summary: String::new(),
            assumptions: Vec::new(),
            basis: None,
        }
    }
}

/// Whether a pending workload has an expected start, or why not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum StartOutlook {
    /// The workload has an expected start.
    Estimated,
    /// In most futures, the forecast ended before the workload started.
    AfterForecast,
    /// Nothing says how long the workloads in its way will run.
    NoBasis,
    /// The workload is further back in its queue than a forecast looks.
    TooFarBack,
    /// The workload is withheld, or would not fit even in an idle cluster.
    Blocked,
}

/// What a forecast rests on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ForecastBasis {
    /// How many futures were played.
    pub plays: usize,
    /// How much of the log was read.
    pub past: Millis,
    /// How many of the tree's jobs ran and finished in that time.
    pub finished: usize,
    /// How many submissions there were to replay.
    pub arrivals: usize,
    /// For want of a history: how many workloads are taken to run until their limits.
    pub to_their_limit: usize,
    /// For want of a history and of a limit: how many workloads are taken never to end.
    pub endless: usize,
    /// How many workloads at the back of the lines were not played.
    pub left_out: usize,
}

/// What would come of a submission. Nothing has been logged.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmissionPreview {
    /// Whether the same submission was made before, so that making it again would change nothing.
    pub already_submitted: bool,
    /// The workload as it would be, with its estimated start if it would wait.
    pub workload: WorkloadView,
}

/// How the estimates of past moments compare with the starts that followed.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backtest {
    /// How many moments were sampled, whether or not anything waited then.
    pub moments: u32,
    /// The cases that were given no expected start.
    pub without_estimate: usize,
    /// The cases that were given one, but were withdrawn or still wait at the end of the log.
    pub never_started: usize,
    /// The other cases, which all further figures are about.
    pub judged: usize,
    /// The cases whose true start lay in the range.
    pub in_range: usize,
    /// The cases whose range had both ends.
    pub closed: usize,
    /// Those of them whose true start lay in the range.
    pub in_closed_range: usize,
    /// The median width of the ranges that had both ends.
    pub median_width: Millis,
    /// The cases in which the expected start was closer to the truth than the naive guess.
    pub closer_than_naive: usize,
    /// The median distance between the expected start and the true one.
    pub median_error: Millis,
    /// The mean of that distance.
    pub mean_error: Millis,
    /// The median distance between the naive guess and the true start.
    pub naive_median_error: Millis,
    /// The mean of that distance.
    pub naive_mean_error: Millis,
    /// Every case.
    pub cases: Vec<BacktestCase>,
}

/// One waiting workload at one past moment.
#[derive(Debug, Serialize)]
pub struct BacktestCase {
    /// The moment.
    pub time: Time,
    /// The workload.
    pub workload: WorkloadKey,
    /// Whether it had an expected start.
    pub outlook: StartOutlook,
    /// Its expected start.
    pub expected: Option<Time>,
    /// The beginning of its range.
    pub earliest: Option<Time>,
    /// The end of its range.
    pub latest: Option<Time>,
    /// When it would have waited for its queue's recent median wait, or the moment itself if that is later.
    pub naive: Time,
    /// When it did start.
    pub started: Option<Time>,
}
