//! The requests and the answers of the REST API, as types.
//!
//! The server, the CLI, the console and the OpenAPI document all use these, so a renamed field fails to compile.
//!
//! An answer is made in two steps. `review` fills in its data, and leaves every sentence empty. At the edge, `render` makes
//! the sentences from that data. A field that is marked `#[serde(skip)]` is data that only a sentence needs.

mod caller;
mod estimates;
mod events;
mod explain;
mod objects;
mod page;
mod pools;
mod quota;
mod reports;
mod requests;
mod service;
mod time;
mod workloads;

pub use caller::{CallerQuery, CallerView, FlavorOffer, QueueOffer};
pub use estimates::{Backtest, BacktestCase, ForecastBasis, StartEstimate, StartOutlook, SubmissionPreview};
pub use events::{DecisionView, EventView, EventsQuery, PreemptionView, PreemptionsQuery};
pub use explain::{
    opinion::{Judgement, Opinion},
    preemption::{CostlierVictim, FreedQuota, HeldPriority, Outranking, PreemptionExplanation, VictimChoice},
    remedy::{QuotaIncrease, Remedy, RemedyChange, RemedyKind},
    replay::{Difference, Replay, ReplayQuery, StepView},
    verdicts::{VerdictGroup, VerdictKind},
    waiting::{Holder, OtherLocalQueue, Precedence, Shortage, WaitExplanation, WaitReason},
    workload::{Explanation, Milestones, Overtaken},
};
pub use objects::{Applied, ChangeKind, FieldChange, Manifest, ObjectAction, ObjectChange, ObjectsQuery};
pub use page::{ContinueToken, DEFAULT_LIMIT, ListOrder, MAX_LIMIT, Page, RecordGap};
pub use pools::{
    LevelOutcome, LevelPoint, LevelSeries, LevelView, LimitDiff, Loan, PoolHistory, PoolHistoryQuery, PoolOutcomes,
    PoolView, PoolsQuery,
};
pub use quota::{
    FlavorResourceView, LocalQueueFigures, LocalQueueView, QuotaNodeView, QuotaNodesQuery, ShareFigures, StateView,
    WorkloadCounts,
};
pub use reports::{
    audit::{
        Audit, AuditCheck, AuditFormat, AuditQuery, AuditThresholds, Finding, FindingDetails, FindingKind, WaitEnd,
    },
    diff::{Diff, DiffQuery, EventTally, ObjectDiff, ShareDiff},
    history::{HistoryQuery, LocalQueuePoint, LocalQueueSeries, ShareHistory, SharePoint, ShareSeries},
    usage::{
        ContestedHours, DurationStats, Period, RecordSource, ResourceUsage, SizeWaits, UsageFormat, UsageItem,
        UsageQuery, UsageReport, UsageRow,
    },
    verify::{Verification, VerifyDetails, VerifyQuery, VerifyVerdict},
    whatif::{
        Agreement, Baseline, Divergence, PolicyOutcome, ReasonCount, SimulatedUsage, SimulationSummary, WhatIfAnswer,
    },
};
pub use requests::{
    ApplyQuery, BoostRequest, CancelRequest, CommandRequest, DeleteQuery, DemandSample, FinishRequest, ManifestList,
    ObjectQuery, PatchRequest, PodSetRequest, Precondition, RenewQuery, RequeueRequest, ResizeRequest, SubmitRequest,
    TokenRequest, WhatIfBody, WhatIfChanges, WhatIfPolicy, WorkloadQuery,
};
pub use service::{LogView, ProblemDocument, TokenList, TokenView};
pub use time::{AtQuery, LogPoint, RecentTime, Span, When, time_zone};
pub use workloads::{CancelledWorkloads, NeverFits, WorkloadView, WorkloadsQuery};
