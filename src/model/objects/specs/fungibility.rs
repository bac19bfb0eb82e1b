//! The settings that say how a ClusterQueue chooses among its flavors (rules F8 and F10).

use serde::Serialize;

use crate::model::{is_default, keywords};

/// The `flavorFungibility` block of a ClusterQueue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorFungibility {
    /// What the search does at a flavor in which the workload fits by borrowing.
    pub when_can_borrow: FlavorSearch,
    /// What the search does at a flavor in which the workload fits by preempting.
    pub when_can_preempt: FlavorSearch,
    /// How flavors are ranked if the search never stops.
    #[serde(skip_serializing_if = "is_default")]
    pub preference: Option<FlavorPreference>,
}

impl Default for FlavorFungibility {
    fn default() -> Self {
        Self {
            when_can_borrow: FlavorSearch::MayStopSearch,
            when_can_preempt: FlavorSearch::TryNextFlavor,
            preference: None,
        }
    }
}

keywords! {
    /// Whether the search for a flavor goes on after one in which the workload must borrow or preempt.
    FlavorSearch {
        /// The search may settle for that flavor.
        MayStopSearch,
        /// The search goes on, in case a later flavor is better.
        TryNextFlavor,
    }
}

keywords! {
    /// Which is better, a flavor in which the workload must borrow or one in which it must preempt.
    FlavorPreference {
        /// Borrowing is better.
        BorrowingOverPreemption,
        /// Preempting is better.
        PreemptionOverBorrowing,
    }
}
