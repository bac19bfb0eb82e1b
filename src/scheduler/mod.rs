//! Order, flavors and preemption. `docs/scheduling.md` has the rules that the comments cite.
//!
//! The scheduler keeps nothing between two cycles: it reads the state and the time, and records events.

mod claims;
mod classical;
mod cycle;
mod evidence;
mod examine;
mod fair;
mod heads;
mod judge;
mod nomination;
mod order;
mod reach;
mod recorder;
mod rivals;
mod search;
mod seats;
mod shut_out;
mod targets;
mod turns;

pub use cycle::run_cycle;
pub use examine::*;
pub use recorder::*;
pub use search::MAX_TRIES;
pub use seats::*;

/// Goes up whenever the same state and commands could be decided differently.
pub const RULES_VERSION: u32 = 1;
