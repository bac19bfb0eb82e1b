//! The answers that are about a span of the log.

pub(super) mod audit;
pub(super) mod diff;
pub(super) mod history;
pub(super) mod usage;
pub(super) mod verify;
pub(super) mod whatif;
