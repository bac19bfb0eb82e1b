//! Questions about the log: any past state, history, events, explanations and reports.
//!
//! Each question is a function that takes a [`Review`], which is the log as that one question sees it. The answers are the
//! types of `api`, with all their data and none of their sentences. `render` adds those.

mod audit;
mod diff;
mod error;
mod explain;
mod history;
mod loaded;
mod moments;
mod paging;
mod query;
mod reader;
mod replay;
mod runs;
mod usage;
mod visibility;

pub use audit::{audit, waits_within_quota};
pub use diff::diff;
pub use error::{Cancel, Result, ReviewError};
pub use explain::{explain, explain_uid, explain_wait, never_fits};
pub use history::{pool_history, refolded, share_history};
pub use loaded::{LOADER, LoadedHistory};
pub use moments::Moment;
pub use query::{
    applied::{applied, dry_run},
    changes::object_action,
    deactivation::{Activation, activation},
    events::{decision, events, preemptions},
    namesakes::{Namesake, namesakes, uid_at},
    objects::{object, objects, state},
    offers::queue_offers,
    pools::{pool, pool_view, pools},
    quota::{QuotaNodeViews, quota_node, quota_nodes},
    search::{SEARCH_DEPTH, search_workloads, workloads_named},
    timeline::{Apply, capacity, decision_beside, has_existed, latest_applies, next_change, preemption_counts},
    workloads::{
        live_workloads, no_such_workload, selects, workload, workload_by_uid, workload_events, workload_view,
        workloads, workloads_with_names,
    },
};
pub use reader::Review;
pub use replay::{replay, verify};
pub use runs::{Run, RunPreemption, Runs, runs};
pub use usage::{
    cost::{PreemptionCost, WorkKept},
    dimension::Dimension,
    ledger::{Ledger, LedgerReport},
    usage,
};
pub use visibility::Visibility;
