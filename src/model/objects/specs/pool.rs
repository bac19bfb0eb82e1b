//! The specs of concurrency pools, which share a server's seats among priority levels. A seat is room for one request
//! in flight.

use serde::Serialize;

use crate::model::{LevelName, is_default};

/// The `nominalConcurrencyShares` of a limited level that sets none, as in Kubernetes.
pub const DEFAULT_LEVEL_SHARES: u32 = 30;

/// The `weight` of a level that sets none.
pub const DEFAULT_LEVEL_WEIGHT: u32 = 30;

/// A ConcurrencyPool: the seats of one server, and the priority levels that share them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PoolSpec {
    /// How many requests the server can have in flight.
    pub seats: u32,
    /// The pool's own levels. Without any, it has a level for every PriorityLevelConfiguration.
    #[serde(skip_serializing_if = "is_default")]
    pub levels: Vec<PoolLevel>,
}

/// A priority level: one class of requests that has a concurrency limit of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PoolLevel {
    /// The name of the level.
    pub name: LevelName,
    /// Whether the level gets whatever it demands.
    #[serde(skip_serializing_if = "is_default")]
    pub exempt: bool,
    /// The level's share of the seats, and how much it lends and borrows.
    #[serde(flatten)]
    pub terms: LevelTerms,
}

/// A priority level's share of a pool's seats, and how much it lends and borrows (rule PL1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LevelTerms {
    /// The level's part of the seats, beside the shares of the other levels.
    pub nominal_concurrency_shares: u32,
    /// How much of the level's own seats others may use while it does not.
    pub lendable_percent: u32,
    /// How much the level may borrow, as a percentage of its own seats. Without it, there is no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_limit_percent: Option<u32>,
    /// A heavier level gains more of a surplus, and gives up less in a shortage.
    pub weight: u32,
}

/// The spec of a Kubernetes PriorityLevelConfiguration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type")]
pub enum PriorityLevelSpec {
    /// A level whose seats are limited.
    Limited {
        /// The level's share of the seats, and how much it lends and borrows.
        limited: LevelTerms,
    },
    /// A level that gets whatever it demands.
    Exempt {
        /// The level's share of the seats, and how much it lends.
        exempt: LevelTerms,
    },
}

impl PriorityLevelSpec {
    /// The level of a pool that this spec describes.
    pub(in crate::model) fn level(&self, name: LevelName) -> PoolLevel {
        match *self {
            Self::Limited { limited } => PoolLevel { name, exempt: false, terms: limited },
            Self::Exempt { exempt } => PoolLevel { name, exempt: true, terms: exempt },
        }
    }
}
