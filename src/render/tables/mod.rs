//! Tables as plain data, which the CLI prints as text and the console draws as HTML.

pub mod cells;
mod diff;
mod simulation;
mod table;
mod usage;

pub use diff::{limit_changes, share_changes};
pub use simulation::{policy_comparison, pool_comparison, queue_names, simulated_queues, used_resources};
pub use table::{ColumnKind, ReportTable, TableBuilder, TableColumn};
pub use usage::{UsageGrouping, resource_usage, waits_by_size};
