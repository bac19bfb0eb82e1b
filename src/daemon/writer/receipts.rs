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

/// The result of any kind of command.
#[derive(Debug)]
pub enum Receipt {
    /// What a change did to the objects.
    Objects(Applied),
    /// A concurrency pool after a sample.
    Pool(Box<PoolView>),
    /// A workload after a command about it.
    Workload {
        /// See [`WorkloadReceipt::view`].
        view: Box<WorkloadView>,
        /// See [`WorkloadReceipt::changed`].
        changed: bool,
    },
}

impl From<WorkloadReceipt> for Receipt {
    fn from(WorkloadReceipt { view, changed }: WorkloadReceipt) -> Self {
        Self::Workload { view: Box::new(view), changed }
    }
}
