//! Shares over time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    api::{
        page::{ContinueToken, RecordGap},
        quota::{LocalQueueFigures, ShareFigures},
        time::{Span, When},
    },
    model::{Figure, LocalQueueKey, Millis, QueueName, QuotaNodeKey, Time},
};

/// The query of `GET /v1/shares/history`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// Queues and cohorts, separated by commas. By default all that exist at `from` or at `to`.
    pub node: Option<String>,
    /// The first point. By default a day before `to`, or the start of the log if that is later.
    pub from: Option<When>,
    /// The last point. By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The time between two points. By default a round step that gives at most 500 points.
    pub step: Option<Span>,
    /// Works the history out again with this half-life.
    pub half_life: Option<Span>,
    /// Whether LocalQueues have series too, as they do by default. A long span is read far faster without them.
    pub local_queues: Option<bool>,
    /// The most series on a page; 100 by default.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}

/// The shares of some queues and cohorts over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareHistory {
    /// The time of the first point.
    pub from: Time,
    /// The time of the last point.
    pub to: Time,
    /// The time between two points.
    pub step: Millis,
    /// A series for each queue or cohort.
    pub series: Vec<ShareSeries>,
    /// A series for each LocalQueue of those queues that order their pending workloads by the usage of LocalQueues.
    pub local_queues: Vec<LocalQueueSeries>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
    /// Present while there are more series. Pass it back with the same query.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<ContinueToken>,
}

/// The share of one queue or cohort over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShareSeries {
    /// `ClusterQueue/name` or `Cohort/name`.
    pub node: QuotaNodeKey,
    /// The points, in order of time. A step in which the queue or cohort did not exist has none.
    pub points: Vec<SharePoint>,
}

/// The share of one queue or cohort at one time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SharePoint {
    /// The time of the point.
    pub time: Time,
    /// The figures at that time.
    #[serde(flatten)]
    pub share: ShareFigures,
    /// The lowest share since the point before.
    pub min_weighted_share: i64,
    /// The highest share since the point before.
    pub max_weighted_share: i64,
}

/// The usage of one LocalQueue over time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueSeries {
    /// The LocalQueue, as `namespace/name`.
    pub local_queue: LocalQueueKey,
    /// The ClusterQueue that the LocalQueue points to.
    pub cluster_queue: QueueName,
    /// The points, in order of time.
    pub points: Vec<LocalQueuePoint>,
}

/// The usage of one LocalQueue at one time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueuePoint {
    /// The time of the point.
    pub time: Time,
    /// The figures at that time.
    #[serde(flatten)]
    pub figures: LocalQueueFigures,
    /// The lowest `fairSharingUsage` since the point before.
    pub min_fair_sharing_usage: Figure,
    /// The highest `fairSharingUsage` since the point before.
    pub max_fair_sharing_usage: Figure,
}
