//! Questions about the log: any past state, history, events and usage. Its answers are the API's JSON.

mod applied;
mod audit;
mod changes;
mod diff;
mod events;
mod explain;
mod history;
mod landmarks;
pub mod ledger;
mod local_queues;
mod moment;
mod nodes;
mod observed;
mod older_rules;
mod page;
mod plot;
mod pools;
mod replay;
mod steps;
mod usage;
mod verify;
pub mod words;
mod workloads;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

pub use applied::{Action, Applied, ObjectAction};
pub use audit::{Audit, AuditFormat, AuditQuery, Check, Finding, FindingKind, waits_within_quota};
pub use changes::{FieldChange, ObjectChange};
pub use diff::{Diff, DiffQuery, Happenings, ObjectDiff, ShareDiff};
pub use events::{DecisionView, EventView, EventsQuery, PreemptionView, PreemptionsQuery};
pub use explain::{Explanation, Overtaken, Precedence, PreemptionStory, Remedy, Waiting};
pub use history::{History, HistoryPoint, HistoryQuery, Series};
pub use landmarks::{SEARCH_DEPTH, reclaimable};
pub use local_queues::{LocalFigures, LocalPoint, LocalQueueView, LocalSeries};
pub use moment::{Moment, Point, Span, When};
pub use nodes::{
    AtQuery, Counts, FlavorResourceView, Manifest, NodesQuery, ObjectsQuery, QuotaNodeView, ShareFigures, StateView,
};
pub use observed::{Gap, Opinion};
pub use page::{Continue, DEFAULT_LIMIT, MAX_LIMIT, Order, Page};
pub use plot::MAX_POINTS;
pub use pools::{
    LevelPoint, LevelSeries, LevelView, LimitDiff, Loan, PoolHistory, PoolHistoryQuery, PoolView, PoolsQuery,
};
pub use replay::{Difference, Replay, ReplayQuery, StepView};
pub use steps::candidate as candidate_verdict;
pub use usage::{Period, Usage, UsageFormat, UsageItem, UsageQuery, time_zone};
pub use verify::{Verdict, Verification, VerifyQuery};
pub use workloads::{WorkloadView, WorkloadsQuery, never_fits, no_such_workload};

use crate::{
    model::{Entry, Seq, Time},
    store::{StoreError, projections::LogReader},
};

pub type Result<T> = std::result::Result<T, ReviewError>;

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("{0}")]
    NotFound(String),
    #[error("{field}: {message}")]
    Invalid { field: &'static str, message: String },
    #[error("the question was withdrawn, or took too long; ask about a shorter span")]
    Cancelled,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ReviewError {
    pub fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::Invalid { field, message: message.to_string() }
    }
}

/// Stops a long question when nobody waits for it any more.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(ReviewError::Cancelled) } else { Ok(()) }
    }
}

/// The log as one question sees it.
pub struct Review<'a> {
    pub view: LogReader<'a>,
    /// The daemon's time, or the last entry's where nothing writes.
    pub now: Time,
    /// Whether anything writes the log.
    pub is_live: bool,
    pub cancel: Cancel,
}

impl<'a> Review<'a> {
    pub fn new(view: LogReader<'a>, now: Option<Time>, cancel: Cancel) -> Self {
        let last = view.latest().time();
        Self { now: now.map_or(last, |now| now.max(last)), is_live: now.is_some(), view, cancel }
    }

    /// The entries that hold the events `from` to `to`, for as long as the question stands.
    pub fn entries(&self, from: Seq, to: Seq) -> impl Iterator<Item = Result<Entry>> {
        self.checked(self.view.log().entries(from, to.min(self.view.latest().seq())))
    }

    fn checked<T>(&self, items: impl Iterator<Item = crate::store::Result<T>>) -> impl Iterator<Item = Result<T>> {
        items.map(|item| self.cancel.check().and_then(|()| Ok(item?)))
    }
}
