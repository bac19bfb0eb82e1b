//! Past usage, kept as moving averages: what quota nodes have borrowed, and what LocalQueues have consumed.

mod average;
mod borrowing;
mod local_queues;
mod refold;

pub use average::{AverageStep, Smoothing};
pub(super) use borrowing::UsageMeter;
pub use borrowing::{BorrowingHistories, BorrowingHistory};
pub(super) use local_queues::LocalQueueMeters;
pub use local_queues::{
    AdmissionSharingPolicy, Consumed, LocalQueueHistory, LocalQueueMeter, LocalQueueResourceStatus, LocalQueueUsage,
    UsageBasis,
};
pub use refold::Refold;
