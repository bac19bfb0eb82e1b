//! Concurrency pools, which share the seats of a server among priority levels. `docs/pools.md` has their rules.
//!
//! Pools have nothing to do with quota or workloads. This module has all their logic: what is remembered of each level's
//! demand, and how seats are divided by it. The other modules only carry samples in and limits out.

mod allocation;
mod state;

pub use allocation::{LevelAllocation, PoolAllocation};
pub use state::{LevelState, PoolState};
