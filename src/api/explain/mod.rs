//! The answers of `explain` and `replay`: why a workload waits, runs or was preempted.

pub(super) mod opinion;
pub(super) mod preemption;
pub(super) mod remedy;
pub(super) mod replay;
pub(super) mod verdicts;
pub(super) mod waiting;
pub(super) mod workload;
