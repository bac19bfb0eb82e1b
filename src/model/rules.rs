//! The versions of the scheduling rules.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A version of the scheduling rules. It goes up whenever the same state and commands could be decided differently.
///
/// There is only one scheduler, and it follows the current version. Applying events follows the version that was in
/// force when they were logged, so that an upgrade changes no past state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct RulesVersion(pub u32);

/// The methods list the ways in which applying an event differs between versions.
impl RulesVersion {
    /// The version that this build decides by.
    pub const CURRENT: Self = Self(2);

    /// Whether `HistoricalBorrowing` turns work protection on without being asked.
    pub fn protects_work_by_default(self) -> bool {
        self.0 >= 2
    }

    /// Whether a moving average that has all but decayed becomes 0 (rule H3).
    pub fn drops_negligible_history(self) -> bool {
        self.0 >= 2
    }
}

impl Default for RulesVersion {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl fmt::Display for RulesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
