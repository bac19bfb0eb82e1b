//! The console's pages. Each page is a function that renders the content inside the frame.

pub(super) mod audit;
pub(super) mod decision;
pub(super) mod diff;
pub(super) mod explain;
pub(super) mod lost;
pub(super) mod mine;
pub(super) mod overview;
pub(super) mod pools;
pub(super) mod preemptions;
pub(super) mod shares;
pub(super) mod timeline;
pub(super) mod usage;
pub(super) mod whatif;
pub(super) mod workloads;
