//! The cluster-wide Configuration (rule M2), with the settings of shares that remember.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Millis, Quantity, ResourceName, is_default, keywords};

/// The one feature gate that fairlog honours (rule M8).
pub const IMPLICIT_PREFERENCE_GATE: &str = "FlavorFungibilityImplicitPreferenceDefault";
pub const DEFAULT_SAMPLING_INTERVAL: Millis = Millis::MINUTE.times(5);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Configuration {
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
    #[serde(skip_serializing_if = "is_default")]
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: ResourceSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
}

impl Configuration {
    /// There is one sampling clock (rule A1).
    pub fn sampling_interval(&self) -> Millis {
        let of_history = self.history().and_then(|history| history.borrowing_sampling_interval);
        let of_local_queues = self.admission_fair_sharing.as_ref().map(|sharing| sharing.usage_sampling_interval);
        of_history.or(of_local_queues).unwrap_or(DEFAULT_SAMPLING_INTERVAL)
    }

    pub fn half_life(&self) -> Millis {
        self.history().and_then(|history| history.borrowing_half_life_time).unwrap_or(Millis::DAY)
    }

    pub fn projection_horizon(&self) -> Millis {
        let set = self.history().and_then(|history| history.preemption_projection_horizon);
        set.unwrap_or(self.sampling_interval().times(3))
    }

    fn history(&self) -> Option<&HistoricalBorrowing> {
        self.fair_sharing.as_ref().map(|sharing| &sharing.historical_borrowing)
    }
}

keywords!(PreemptionStrategy { LessThanOrEqualToFinalShare, LessThanInitialShare });
keywords!(
    #[derive(Default)]
    ShareStrategy {
        #[default]
        Borrowing,
        HistoricalBorrowing
    }
);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FairSharing {
    pub preemption_strategies: Vec<PreemptionStrategy>,
    pub strategy: ShareStrategy,
    #[serde(skip_serializing_if = "is_default")]
    pub min_admit_duration: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub historical_borrowing: HistoricalBorrowing,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HistoricalBorrowing {
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_half_life_time: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_sampling_interval: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub preemption_projection_horizon: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionFairSharing {
    pub usage_half_life_time: Millis,
    pub usage_sampling_interval: Millis,
    /// Floats, as in Kueue: a weight for bytes is often far below a quantity's billionth.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource_weights: BTreeMap<ResourceName, UsageWeight>,
}

/// A finite number that is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UsageWeight(pub f64);

impl Eq for UsageWeight {}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ResourceSettings {
    pub exclude_resource_prefixes: Vec<String>,
}

/// How much of its cohort's spare quota a node deserves beside its siblings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weighting {
    pub weight: Quantity,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { weight: Quantity::ONE }
    }
}
