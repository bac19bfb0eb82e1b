//! Order, flavors and preemption. `docs/scheduling.md` has the rules that the comments cite.
//!
//! The scheduler keeps nothing between two cycles: it reads the state and the time, and records events.

mod claims;
mod classical;
mod cycle;
mod evidence;
mod fair;
mod judge;
mod nomination;
mod order;
mod recorder;
mod rivals;
mod search;
mod targets;
mod turns;

pub use cycle::{examine, examine_idle, run_cycle};
pub use recorder::*;

/// Goes up whenever the same state and commands could be decided differently.
pub const RULES_VERSION: u32 = 1;
