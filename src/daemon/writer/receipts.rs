//! What the writer tells a caller about a write. All views are as of the write's own entry.

pub(in crate::daemon) use crate::api::{Applied, PoolView, WorkloadView};

/// The result of submitting or changing a workload.
#[derive(Debug)]
pub struct WorkloadReceipt {
    /// The workload after the write, and after the scheduling that followed it.
    pub view: WorkloadView,
    /// Whether an entry was logged. A repeated write logs none.
    pub changed: bool,
}
