//! The commands that ask about the past.

mod audit;
mod diff;
mod events;
mod explain;
mod report;
mod shares;
mod usage;
mod whatif;

pub use audit::AuditCommand;
pub use diff::DiffCommand;
pub use events::{EventsCommand, PreemptionsCommand};
pub use explain::{ExplainCommand, ReplayCommand};
pub use report::ReportCommand;
pub use shares::SharesCommand;
pub use usage::UsageCommand;
pub use whatif::WhatIfCommand;
