//! The console's pages. Each page is a function that renders the content inside the frame.

pub(super) mod decision;
pub(super) mod explain;
pub(super) mod overview;
pub(super) mod pools;
pub(super) mod preemptions;
pub(super) mod reports;
pub(super) mod shares;
pub(super) mod whatif;
pub(super) mod workloads;
