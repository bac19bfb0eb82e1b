//! What changed between two moments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    api::{
        events::EventView,
        objects::{ChangeKind, FieldChange, ObjectChange},
        page::RecordGap,
        pools::LimitDiff,
        quota::ShareFigures,
        time::{LogPoint, When},
    },
    model::{ObjectKey, QueueName, QuotaNodeKey},
};

/// The query of `GET /v1/diff`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// The earlier moment. By default it is before the log began.
    pub from: Option<When>,
    /// The later moment. By default it is now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The most events to list of each kind; 100 by default. The counts are of all.
    pub limit: Option<usize>,
}

/// What changed between two moments.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    /// The earlier moment.
    pub from: LogPoint,
    /// The later moment.
    pub to: LogPoint,
    /// Every object that was touched, even if it ended as it began.
    pub objects: Vec<ObjectDiff>,
    /// The queues and cohorts whose share, usage or history moved.
    pub shares: Vec<ShareDiff>,
    /// The levels of pools whose limit moved.
    pub limits: Vec<LimitDiff>,
    /// The admissions between the two moments.
    pub admitted: EventTally,
    /// The preemptions between the two moments.
    pub preempted: EventTally,
    /// The workloads that finished between the two moments.
    pub finished: EventTally,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
}

/// How one object changed between two moments.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ObjectDiff {
    /// The object's kind and name.
    pub object: ObjectKey,
    /// How the object differs between the two moments.
    pub action: ChangeKind,
    /// The fields that differ between the two moments.
    pub fields: Vec<FieldChange>,
    /// Each change on the way, with who made it.
    pub changes: Vec<ObjectChange>,
}

/// How the share of one queue or cohort moved between two moments.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ShareDiff {
    /// `ClusterQueue/name` or `Cohort/name`.
    pub node: QuotaNodeKey,
    /// The earlier figures, or `null` if the queue or cohort did not exist.
    pub from: Option<ShareFigures>,
    /// The later figures, or `null` if the queue or cohort no longer exists.
    pub to: Option<ShareFigures>,
}

/// The events of one type in a span.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventTally {
    /// How many events there were.
    pub count: usize,
    /// How many there were in each queue. Workloads that finish without holding quota are in no queue's count.
    pub by_queue: BTreeMap<QueueName, usize>,
    /// The first of the events.
    pub items: Vec<EventView>,
}
