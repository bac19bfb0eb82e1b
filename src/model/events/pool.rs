//! The demand that is reported for a concurrency pool, and the limits that are set in answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{LevelName, keywords};

/// How many seats a priority level's requests, running or waiting, wanted over one period. A seat is room for one
/// request in flight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LevelDemand {
    /// The most seats that were wanted at any instant.
    pub high: f64,
    /// The mean of the seats that were wanted, weighted by time.
    pub mean: f64,
    /// The standard deviation of the seats that were wanted, weighted by time.
    pub stdev: f64,
}

/// The demand of each priority level of a pool. A level that is left out had none.
pub type LevelDemands = BTreeMap<LevelName, LevelDemand>;

/// How many requests each priority level of a pool may have in flight.
pub type LevelLimits = BTreeMap<LevelName, u64>;

keywords! {
    /// The rule that set a concurrency pool's limits. `PL4`: the pool is starved, and each level gets only its minimum.
    /// `PL5`: seats are scarce, and not every level gets the seats of its own that it wants. `PL6`: there are seats to
    /// borrow. `PL7`: no demand has been reported yet, and each level has its own seats.
    #[derive(Default)]
    PoolRule {
        /// Starved: the demand of exempt levels has left no more than the other levels' minimums.
        PL4,
        /// Scarce: there are not enough seats for every level to have those of its own that it wants.
        PL5,
        /// Borrowing: every level has the seats of its own that it wants, and the rest are shared by demand and weight.
        PL6,
        /// No sample: no demand has been reported yet, so each level has its nominal seats.
        #[default]
        PL7,
    }
}
