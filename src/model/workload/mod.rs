//! Workloads: what one asks for, what it is given, and the phases that it goes through.

mod admission;
mod command;
mod lifecycle;
mod submission;

pub use admission::{Admission, PodSetAssignment};
pub use command::CommandReport;
pub use lifecycle::{LeaseExpiry, Outcome, Phase};
pub use submission::{
    DEFAULT_GRACE_PERIOD, OWNER_KIND_LABEL, OWNER_NAME_LABEL, PodCounts, PodSet, Submission, lease_with_margin,
};
