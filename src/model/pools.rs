//! Concurrency pools: the seats of a server, shared among priority levels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kind, LevelName, Objects, PoolName, Spec, is_default, keywords};

pub const DEFAULT_LEVEL_SHARES: u32 = 30;
pub const DEFAULT_LEVEL_WEIGHT: u32 = 30;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct PoolSpec {
    pub seats: u32,
    /// Without any, the pool has every PriorityLevelConfiguration.
    #[serde(skip_serializing_if = "is_default")]
    pub levels: Vec<Level>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Level {
    pub name: LevelName,
    #[serde(skip_serializing_if = "is_default")]
    pub exempt: bool,
    #[serde(flatten)]
    pub terms: LevelTerms,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LevelTerms {
    pub nominal_concurrency_shares: u32,
    pub lendable_percent: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_limit_percent: Option<u32>,
    pub weight: u32,
}

/// The spec of a Kubernetes PriorityLevelConfiguration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type")]
pub enum PriorityLevelSpec {
    Limited { limited: LevelTerms },
    Exempt { exempt: LevelTerms },
}

impl Objects {
    /// A pool's levels: its own, or else those of the PriorityLevelConfigurations.
    pub fn levels(&self, pool: &PoolSpec) -> Vec<Level> {
        let configured = self.of_kind(Kind::PriorityLevelConfiguration).filter_map(|object| {
            let Spec::PriorityLevelConfiguration(spec) = &object.spec else { return None };
            let (PriorityLevelSpec::Limited { limited: terms } | PriorityLevelSpec::Exempt { exempt: terms }) = **spec;
            Some(Level {
                name: LevelName::trusted(object.key.name.clone()),
                exempt: matches!(**spec, PriorityLevelSpec::Exempt { .. }),
                terms,
            })
        });
        if pool.levels.is_empty() { configured.collect() } else { pool.levels.clone() }
    }

    pub fn pools(&self) -> impl Iterator<Item = (PoolName, &PoolSpec)> {
        self.of_kind(Kind::ConcurrencyPool).filter_map(|object| match &object.spec {
            Spec::ConcurrencyPool(spec) => Some((PoolName::trusted(object.key.name.clone()), &**spec)),
            _ => None,
        })
    }
}

/// The seats that a level's requests wanted over one period, running or waiting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LevelDemand {
    /// The most at any instant.
    pub high: f64,
    /// Time-weighted.
    pub mean: f64,
    pub stdev: f64,
}

/// A level that is left out had no demand.
pub type Demands = BTreeMap<LevelName, LevelDemand>;

pub type Limits = BTreeMap<LevelName, u64>;

keywords!(
    /// The rule that set a pool's limits.
    #[derive(Default)]
    PoolRule {
        /// Starved: exempt demand has left no more than the minimums.
        PL4,
        /// Scarce: there is not enough for every floor.
        PL5,
        /// There is room to borrow.
        PL6,
        /// No sample has come yet, so each level has its nominal seats.
        #[default]
        PL7,
    }
);
