//! The commands that copy and check a store.

mod backtest;
mod backup;
mod restore;
mod salvage;
mod verify;

pub use backtest::BacktestCommand;
pub use backup::{BackupCommand, ExportCommand};
pub use restore::{NamedTokens, RestoreCommand};
pub use salvage::SalvageCommand;
pub use verify::VerifyCommand;
